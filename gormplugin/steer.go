package gormplugin

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/catalog/mint"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/control"
)

// steering is one pass over the rows of a creation, choosing their shards.
type steering struct {
	*creation
	// final is set once hooks have run and belongs-to associations are saved.
	final bool

	// catalog and table are read for the first row that needs them.
	catalog *catalog.Catalog
	table   *catalog.Table
	// previous is the last struct that was steered, and shard where to.
	previous reflect.Value
	shard    int
}

// shardOf returns the shard of the ID that row i is to get.
func (s *steering) shardOf(i int) (int, error) {
	r := s.rows.row(i)
	id, set := r.id(s.stmt.Context, s.model.id)
	switch {
	case set && id != s.minted[i], set && id == 0:
		return mint.NoShard, nil
	case !r.writable():
		return mint.NoShard, errUnwritable(s.model)
	}
	var err error
	if !s.repeats(r) {
		s.previous = r.value
		s.shard, err = s.steer(r)
	}
	shard := s.shard
	if !set || err != nil {
		return shard, err
	}
	if shard == mint.AnyShard || shard == s.catalog.Shard(id) {
		return mint.NoShard, nil
	}
	return shard, s.checkUncopied(r, id)
}

// repeats reports, at less cost than steering it, that a row goes where the one before went.
func (s *steering) repeats(r row) bool {
	if !s.previous.IsValid() || !r.value.IsValid() || len(s.schema.Relationships.BelongsTo) > 0 {
		return false
	}
	return s.equal(s.key, r) && s.equal(s.parent, r)
}

func (s *steering) equal(c column, r row) bool {
	if c.field == nil {
		return true
	}
	switch a, b := c.of(s.stmt.Context, s.previous), c.of(s.stmt.Context, r.value); {
	case c.field.Serializer != nil:
		return false
	case a.CanInt():
		return a.Int() == b.Int()
	case a.CanUint():
		return a.Uint() == b.Uint()
	default:
		return a.Kind() == reflect.String && a.String() == b.String()
	}
}

func (s *steering) steer(r row) (int, error) {
	f := s.plugin.fleet
	if f == nil {
		return mint.AnyShard, nil
	}
	if s.catalog == nil {
		var err error
		s.catalog, s.table, err = s.plugin.table(s.stmt, s.model)
		if err != nil {
			return mint.NoShard, err
		}
	}
	if s.table == nil {
		return s.catalog.HomeShard(), nil
	}
	key, known, err := s.value(r, s.key)
	if !known {
		return mint.NoShard, err
	}
	parent, known, err := s.value(r, s.parent)
	if !known {
		return mint.NoShard, err
	}
	shard, err := mint.Shard(s.catalog, s.table, key, parent)
	if errors.Is(err, catalog.ErrUnlocated) {
		shard, err = mint.Shard(s.locate(), s.table, key, parent)
	}
	if use := (*catalog.FirstOld)(nil); errors.As(err, &use) && !s.stmt.DryRun {
		if err := f.Locators.Admit(s.stmt.Context, use); err != nil {
			return mint.NoShard, err
		}
	} else if use != nil {
		return s.catalog.HomeShard(), nil
	}
	if err != nil {
		// The parent may lie in a database that was activated a moment ago, or its locator in one that is being split.
		if latest, reloadErr := f.View.ReloadForStatement(s.stmt.Context); reloadErr == nil && latest != s.catalog.Shared() {
			s.catalog = nil
			return s.steer(r)
		}
		if !s.final && s.hooked() {
			return mint.NoShard, nil // A hook may yet mend the value.
		}
		return mint.NoShard, err
	}
	return shard, nil
}

// locate gives the catalog a locator, once a row has an old parent, and reads the entries of all rows' parents together.
func (s *steering) locate() *catalog.Catalog {
	s.catalog = s.plugin.fleet.Locators.Reader(s.stmt.Context, s.catalog)
	_ = s.catalog.Prefetch(s.table.Old.Parents, len(s.minted), func(i int) driver.Value { // a failure comes again for the row
		parent, _, _ := s.value(s.rows.row(i), s.parent)
		return parent
	})
	return s.catalog
}

// value returns what a row will have in its key or parent. That is not known
// while it is to be copied from a belongs-to association that has no ID yet.
func (s *steering) value(r row, c column) (_ driver.Value, known bool, err error) {
	if c.name == "" {
		return nil, true, nil
	}
	ctx := s.stmt.Context
	v := r.get(ctx, c)
	if !s.final && r.entries == nil {
		for _, rel := range s.schema.Relationships.BelongsTo {
			for _, ref := range rel.References {
				if ref.ForeignKey != c.field {
					continue
				}
				if owner := rel.Field.ReflectValueOf(ctx, r.value); !owner.IsZero() {
					var zero bool
					v, zero = ref.PrimaryKey.ValueOf(ctx, reflect.Indirect(owner))
					if zero {
						return nil, false, nil
					}
				}
			}
		}
	}
	value, err := mint.Value(v)
	if err != nil {
		return nil, false, refusal.Placement.Errorf(s.stmt.Table, "%s: its value chooses the shard: %w; it must be an integer or a string",
			s.model.describe(c), err)
	}
	return value, true, nil
}

// table returns the statement's logical table, or nil for an unsharded model.
func (p *plugin) table(stmt *gorm.Statement, m *model) (*catalog.Catalog, *catalog.Table, error) {
	if m.unsharded {
		if _, sharded := p.fleet.View.Rule(stmt.Table); sharded {
			return nil, nil, errSharded(m, stmt.Table)
		}
		return p.fleet.View.Catalog(), nil, nil
	}
	if known := m.agreed.Load(); known != nil && known.catalog == p.fleet.View.Catalog() && known.table.Name == stmt.Table {
		return known.catalog, known.table, nil
	}
	cat, table, err := p.fleet.View.Table(stmt.Context, stmt.Table)
	if latest := p.fleet.View.Catalog(); err != nil && latest.Unsharded(stmt.Table) {
		return latest, nil, nil // while this statement ran
	}
	if err == nil {
		err = checkAgrees(m, table.Rule)
	}
	if err == nil {
		m.agreed.Store(&agreement{cat, table})
	}
	return cat, table, err
}

func checkAgrees(m *model, stored catalog.Rule) error {
	if err := stored.Agrees(m.rule); err != nil {
		return refusal.Schema.Errorf(stored.Name, "the tags of %s: %w", m.name, err)
	}
	return nil
}

func errSharded(m *model, table string) error {
	return refusal.Schema.Errorf(table, "%s: it is tagged unsharded, but the cluster shards the table; remove the option", m.describe(m.id))
}

// spread returns the shard for rows that nothing steers. All those of one
// transaction share a shard, which only its connection knows.
func (c *creation) spread() (int, error) {
	if c.plugin.fleet == nil {
		return 0, nil
	}
	if _, inTransaction := c.stmt.ConnPool.(gorm.TxCommitter); !inTransaction || c.stmt.DryRun {
		return c.plugin.fleet.View.Spread(), nil
	}
	var shard int
	err := control.Do(c.stmt.Context, c.stmt.ConnPool, func(s control.Session) error { shard = s.Spread(); return nil })
	if err != nil {
		return 0, fmt.Errorf("gormplugin: %s: choose the transaction's shard: %w", c.model.name, err)
	}
	return shard, nil
}
