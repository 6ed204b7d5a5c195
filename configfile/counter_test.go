package configfile_test

import (
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/configfile"
	"github.com/snowshard/snowshard/idgen"
)

func TestTheCounterIsReadAndNeverIgnored(t *testing.T) {
	t.Setenv("SHOP_DB0", "app@/shop")
	t.Setenv("SHOP_REDIS", "redis://redis.example")
	file, err := configfile.Read("testdata/counter.yaml")
	want := configfile.RedisCounter{URL: "redis://redis.example", Topology: "single", DSN: "app@/shop", Timeout: 100 * time.Millisecond}
	if err != nil || *file.RedisCounter != want || !file.Config.Layout.Equal(idgen.Counter()) {
		t.Fatalf("read %+v, %v", file, err)
	}
	for section, want := range map[string]string{
		"{url: a, dsn: b}":                   "redisconfig.Open",
		"{url: a}":                           "line 3: the key dsn is missing",
		"{url: a, dsn: b}\nlease_length: 5s": "lease_length",
	} {
		if _, err := load(t, "driver: mysql\ndatabases: []\nredis_counter: "+section); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", section, err, want)
		}
	}
}
