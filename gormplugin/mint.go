package gormplugin

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog/mint"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// fill gives an ID to each row that has none. When final, it also replaces IDs
// of its own making that no longer fit their row's key or parent.
func (c *creation) fill(final bool) error {
	var few [8]int
	shards := few[:0]
	if len(c.minted) > len(few) {
		shards = make([]int, 0, len(c.minted))
	}
	s := steering{creation: c, final: final}
	for i := range c.minted {
		shard, err := s.shardOf(i)
		if err != nil {
			return err
		}
		shards = append(shards, shard)
	}
	if !slices.ContainsFunc(shards, func(shard int) bool { return shard != mint.NoShard }) {
		return nil
	}
	ids := c.minted
	if final {
		ids = make([]idgen.ID, len(shards)) // If this fails, takeBack must still know the rows' present IDs.
	}
	if err := mint.Fill(c.stmt.Context, c.plugin.ids, c.spread, shards, ids); err != nil {
		return err
	}
	for i, shard := range shards {
		if shard != mint.NoShard {
			c.minted[i] = ids[i]
			c.rows.row(i).setID(c.stmt.Context, c.model.id, ids[i])
		}
	}
	return nil
}

// configured is a source with a shard of its own. Processes may differ in
// nothing but that shard, so the plugin must not choose another.
type configured interface {
	idgen.Source
	Next(context.Context) (idgen.ID, error)
	Layout() idgen.Layout
}

// ownShard fills in its source's own shard, whichever is asked for.
type ownShard struct{ configured }

func (o ownShard) Fill(ctx context.Context, _ int, ids []idgen.ID) (err error) {
	ids[0], err = o.Next(ctx)
	if err != nil || len(ids) == 1 {
		return err
	}
	return o.configured.Fill(ctx, o.Layout().Decode(ids[0]).Shard, ids[1:])
}

// checkUncopied refuses to replace an ID that a hook has copied into the row.
func (c *creation) checkUncopied(r row, id idgen.ID) error {
	if r.entries != nil || !c.hooked() {
		return nil
	}
	for _, name := range c.schema.DBNames {
		f := c.schema.FieldsByDBName[name]
		v, zero := f.ValueOf(c.stmt.Context, r.value)
		if !zero && f != c.model.id.field && strings.Contains(fmt.Sprint(reflect.Indirect(reflect.ValueOf(v))), id.String()) {
			return refusal.Placement.Errorf(c.stmt.Table,
				"%s: a hook copied the ID here, but the row's key or parent then changed, which takes another ID; "+
					"set the key or parent before Create",
				c.model.describe(column{name, f}))
		}
	}
	return nil
}

func errUnwritable(m *model) error {
	return fmt.Errorf("gormplugin: %s: the ID cannot be written to a struct that is passed by value; pass a pointer: %w",
		m.describe(m.id), gorm.ErrInvalidValue)
}
