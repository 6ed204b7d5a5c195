package foreignkey

import (
	"database/sql/driver"
	"slices"
	"strings"
	"testing"
)

func TestTuplesShareAFingerprintOnlyIfTheyHaveTheSameBytes(t *testing.T) {
	for _, c := range []struct {
		a, b tuple
		same bool
	}{
		{tuple{int64(7), "a"}, tuple{[]byte("7"), []byte("a")}, true}, // as the two protocols send them
		{tuple{uint64(7)}, tuple{int64(7)}, true},
		{tuple{"a"}, tuple{"A"}, false},
		{tuple{nil}, tuple{"null"}, false},
		{tuple{"a", "b"}, tuple{`a""b`}, false},
		{tuple{int64(1), int64(23)}, tuple{int64(12), int64(3)}, false},
	} {
		if same := fingerprint(c.a) == fingerprint(c.b); same != c.same {
			t.Errorf("%q and %q have the same fingerprint: %v", c.a, c.b, same)
		}
	}
}

func TestATupleWithANullRefersToNothing(t *testing.T) {
	if !refers(tuple{int64(0), ""}) || refers(tuple{int64(1), nil}) {
		t.Error("only a NULL should keep a tuple from referring")
	}
}

func TestConditionsBindEveryTupleOnceAndStayShort(t *testing.T) {
	for _, columns := range [][]string{{"a"}, {"a", "b`?", "c"}} {
		for _, count := range []int{0, 1, 2, tuplesAtOnce, 2*tuplesAtOnce + 1} {
			tuples := make([]tuple, count)
			for i := range tuples {
				tuples[i] = slices.Repeat(tuple{int64(i)}, len(columns))
			}
			var bound []driver.Value
			for condition, args := range matching(columns, tuples) {
				if places := strings.Count(strings.ReplaceAll(condition, "`b``?`", ""), "?"); places != len(args) || places > tuplesAtOnce {
					t.Errorf("%.80s has %d placeholders for %d arguments", condition, places, len(args))
				}
				bound = append(bound, args...)
			}
			if !slices.Equal(bound, slices.Concat(tuples...)) {
				t.Errorf("%d tuples of %q are bound as %v", count, columns, bound)
			}
		}
	}
}
