package mint_test

import (
	"context"
	"slices"
	"testing"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog/mint"
)

// counter makes 100 × shard + 1, 2, 3…
type counter struct{ calls int }

func (c *counter) Fill(_ context.Context, shard int, ids []idgen.ID) error {
	c.calls++
	for i := range ids {
		ids[i] = idgen.ID(100*shard + i + 1)
	}
	return nil
}

func TestFillAsksOnceForEachShardAndKeepsTheOrderOfRows(t *testing.T) {
	const no, spread = mint.NoShard, mint.AnyShard
	for _, c := range []struct {
		shards         []int
		want           []idgen.ID
		calls, spreads int
	}{
		{[]int{}, []idgen.ID{}, 0, 0},
		{[]int{no, no}, []idgen.ID{0, 0}, 0, 0},
		{[]int{2, 2}, []idgen.ID{201, 202}, 1, 0},
		{[]int{spread, spread}, []idgen.ID{301, 302}, 1, 1},
		{[]int{3, no, 0, spread, 0, spread}, []idgen.ID{301, 0, 1, 302, 2, 303}, 2, 1},
	} {
		source, spreads, ids := &counter{}, 0, make([]idgen.ID, len(c.shards))
		err := mint.Fill(t.Context(), source, func() (int, error) { spreads++; return 3, nil }, slices.Clone(c.shards), ids)
		if err != nil || !slices.Equal(ids, c.want) || source.calls != c.calls || spreads != c.spreads {
			t.Errorf("shards %v: got %v, %v in %d calls and %d spreads; want %v in %d and %d",
				c.shards, ids, err, source.calls, spreads, c.want, c.calls, c.spreads)
		}
	}
}
