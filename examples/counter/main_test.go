package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9/logging"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestTheExampleRunsWithAndWithoutRedis(t *testing.T) {
	logging.Disable()
	redis := testserver.NewProxy(t, testserver.StartRedis(t).Addr())
	for _, source := range []string{"from Redis", "from SQL"} {
		var out strings.Builder
		if err := run(t.Context(), &out, redis.Addr(), ""); err != nil {
			t.Fatal(err)
		}
		allDistinct := fmt.Sprintf("of which %d are distinct", processes*idsEach)
		if !strings.Contains(out.String(), source) || !strings.Contains(out.String(), allDistinct) {
			t.Errorf("want IDs %s, %s; got:\n%s", source, allDistinct, &out)
		}
		redis.Cut()
	}
}
