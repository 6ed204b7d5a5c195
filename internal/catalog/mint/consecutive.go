package mint

import (
	"context"
	"slices"

	"github.com/snowshard/snowshard/idgen"
)

// maxDraws bounds the search for a run, which only a shard at the limit of its rate can use up.
const maxDraws = 16

// MakeConsecutive replaces the IDs that Fill gave to a batch of one shard, if the end of a tick or of a block fell
// among them. Tools count up from LastInsertId. A batch larger than a tick, or from a source that does not count, stays as it is.
func MakeConsecutive(ctx context.Context, source idgen.Source, layout idgen.Layout, shards []int, ids []idgen.ID) error {
	n := len(ids)
	if n < 2 || n > layout.IDsPerTick() || slices.Min(shards) != slices.Max(shards) || shards[0] == NoShard || len(longestRun(ids)) == n {
		return nil
	}
	// Wherever one gap falls among these, n lie on one side of it.
	drawn := make([]idgen.ID, 2*n-1)
	for range maxDraws {
		if err := source.Fill(ctx, shards[0], drawn); err != nil {
			return err
		}
		if run := longestRun(drawn); len(run) >= n {
			copy(ids, run)
			break
		} else if len(run) == 1 {
			break
		}
	}
	return nil
}

func longestRun(ids []idgen.ID) (longest []idgen.ID) {
	for start, end := 0, 1; start < len(ids); end++ {
		if end == len(ids) || ids[end] != ids[end-1]+1 {
			if end-start > len(longest) {
				longest = ids[start:end]
			}
			start = end
		}
	}
	return longest
}
