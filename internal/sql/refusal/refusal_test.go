package refusal_test

import (
	"errors"
	"testing"

	"github.com/snowshard/snowshard/internal/sql/refusal"
)

func TestAdviceNeverStartsWithinAValue(t *testing.T) {
	inner := refusal.Schema.Errorf("t", "100%% of %q repeat; drop %s", "a; b", "c; d")
	for err, want := range map[error]string{
		inner: "drop c; d",
		refusal.Fleet.Errorf("", "database %s: %w", "a; b", inner):                            "drop c; d",
		refusal.Fleet.Errorf("", "%w; try %d times", inner, 2):                                "try 2 times",
		refusal.Value.Errorf("t", "the key %s %w", "a; b", errors.New("is long; shorten it")): "shorten it",
		refusal.Value.Errorf("t", "%s", "it is long; shorten it"):                             "shorten it",
		refusal.Value.Errorf("t", "the key %s is long", "a; b"):                               "",
	} {
		var refused *refusal.Error
		if !errors.As(err, &refused) || refused.Advice != want {
			t.Errorf("%v advises %q, want %q", err, refused.Advice, want)
		}
	}
}
