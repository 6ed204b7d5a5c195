// Package mint makes the IDs of new rows, for the driver, the GORM plugin and Cluster.NewID alike.
package mint

import (
	"context"
	"database/sql/driver"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
)

// In place of a shard number, a row can have one of these.
const (
	NoShard  = -1 // it is to get no ID
	AnyShard = -2 // nothing steers it
)

// Shard returns the shard for a new row with this key and parent, either of which may be nil, or AnyShard.
func Shard(cat *catalog.Catalog, t *catalog.Table, key, parent driver.Value) (int, error) {
	shard, steered, err := cat.Steer(t, key, parent)
	switch {
	case err != nil:
		return NoShard, err
	case !steered:
		return AnyShard, nil
	}
	return shard, nil
}

// Fill sets ids[i] to a new ID in shards[i], unless that is NoShard. The rows of
// AnyShard share the shard that spread chooses, which replaces it in shards.
// The source is called once for each shard, and a shard's IDs rise in the order of the rows.
func Fill(ctx context.Context, source idgen.Source, spread func() (int, error), shards []int, ids []idgen.ID) error {
	if slices.Contains(shards, AnyShard) {
		chosen, err := spread()
		if err != nil {
			return err
		}
		for i, shard := range shards {
			if shard == AnyShard {
				shards[i] = chosen
			}
		}
	}
	if len(shards) == 0 || slices.Max(shards) == NoShard {
		return nil
	}
	if slices.Min(shards) == slices.Max(shards) {
		return source.Fill(ctx, shards[0], ids)
	}
	return fillEach(ctx, source, shards, ids)
}

func fillEach(ctx context.Context, source idgen.Source, shards []int, ids []idgen.ID) error {
	rows := map[int][]int{}
	for row, shard := range shards {
		if shard != NoShard {
			rows[shard] = append(rows[shard], row)
		}
	}
	made := make([]idgen.ID, len(shards))
	for _, shard := range slices.Sorted(maps.Keys(rows)) {
		if err := source.Fill(ctx, shard, made[:len(rows[shard])]); err != nil {
			return err
		}
		for i, row := range rows[shard] {
			ids[row] = made[i]
		}
	}
	return nil
}

// Preview is a source for Explain. It issues nothing: every row gets the lowest ID of its shard at Time.
type Preview struct {
	Layout idgen.Layout
	Time   time.Time
}

// Fill implements idgen.Source.
func (p Preview) Fill(_ context.Context, shard int, ids []idgen.ID) error {
	id, err := p.Layout.Compose(idgen.Parts{Time: p.Time, Shard: shard})
	for i := range ids {
		ids[i] = id
	}
	return err
}

// Value converts a key, a parent or an ID as a driver does.
func Value(v any) (driver.Value, error) {
	switch v.(type) {
	case nil, int64, uint64, string:
		return v, nil
	case driver.Valuer:
	default:
		// The default converter refuses what MySQL's BIGINT UNSIGNED can hold.
		if n := reflect.Indirect(reflect.ValueOf(v)); n.CanUint() {
			return n.Uint(), nil
		}
	}
	return driver.DefaultParameterConverter.ConvertValue(v)
}
