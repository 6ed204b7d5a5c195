package operator

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/query/carry"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// clashes finds the stored rows that have a unique value which a run has given to a row of the scratch table.
type clashes struct {
	*scratchRun
	table  *ScratchTable
	probe  bool
	values *Materialize
	// unknown is set if the run may have given values that it has not kept. Any row may clash with those.
	unknown bool
}

func (s *scratchRun) newClashes(t *ScratchTable, probe bool) *clashes {
	return &clashes{scratchRun: s, table: t, probe: probe}
}

func (c *clashes) readValues(ctx context.Context, run *outcome) (err error) {
	t := c.table
	diff := t.difference()
	if c.probe {
		diff.Before, diff.After = "", t.Probe
	}
	c.values, err = c.readImages(ctx, t, t.Blueprint, t.Blueprint.Added(diff, t.Identity))
	if err == nil && t.Wanders && !c.probe {
		c.unknown, err = c.rewrote(ctx, run)
	}
	return err
}

// rewrote reports whether a run of an upsert may have written some row twice.
func (c *clashes) rewrote(ctx context.Context, run *outcome) (bool, error) {
	t, writes := c.table, run.affected
	diff := t.difference()
	diff.Identity = t.Blueprint.All()
	rows, err := c.env.fetch(ctx, &session.Statement{Database: c.host, SQL: t.Blueprint.CountAdded(diff)})
	if err != nil {
		return false, err
	}
	after, _ := catalog.Integer(rows[0][0])
	differing, _ := catalog.Integer(rows[0][1])
	before, err := c.count(ctx)
	if c.env.WantsRows {
		writes = int64(len(run.returned[0]))
	} else if !c.env.ReportsLastID { // a server counts an update twice
		writes = (writes + after - before) / updated
	}
	return writes > differing, err
}

func (c *clashes) release() { c.values.release(c.env) }

// fetch locks those rows, and adds them to Before. It reports whether any was new there.
func (c *clashes) fetch(ctx context.Context) (added bool, err error) {
	was, err := c.count(ctx)
	if err != nil {
		return false, err
	}
	err = c.spill.batches(ctx, c.values.Table, nil, func(images [][]driver.Value) (err error) {
		for i := 0; i < len(c.table.Keys) && err == nil; i++ {
			err = c.fetchBy(ctx, c.table.Keys[i], images)
		}
		return err
	})
	if err == nil && c.unknown {
		err = c.fetchAll(ctx)
	}
	if err != nil {
		return false, err
	}
	now, err := c.count(ctx)
	return now > was, err
}

func (c *clashes) count(ctx context.Context) (int64, error) {
	rows, err := c.env.fetch(ctx, &session.Statement{Database: c.host, SQL: "SELECT COUNT(*) FROM " + c.table.Before})
	if err != nil {
		return 0, err
	}
	n, _ := catalog.Integer(rows[0][0])
	return n, nil
}

// fetchAll takes physical tables that fit in memory, one at a time.
func (c *clashes) fetchAll(ctx context.Context) error {
	t, logical := c.table, c.table.Target.Source.Logical
	tooMany := c.env.MaxHeldBytes/(carry.ValueBytes*len(t.Blueprint.Columns)) + 1
	for _, at := range index.Places(t.Target.Router.Catalog, logical, c.env.Horizon) {
		st, err := t.physical(c.env, at, dialect.Bound{SQL: t.Blueprint.Whole(logical.At(at.Slot), tooMany)})
		if err != nil {
			return err
		}
		st.Locks = true
		rows, err := c.env.Session.Query(ctx, st, nil)
		if err != nil {
			return err
		}
		_, found, fits, err := c.env.collect(rows)
		if err != nil {
			return err
		} else if !fits || len(found) == tooMany {
			return refusal.Size.Errorf(logical.Name, "this upsert computes a unique value and may write one row twice, so it must read "+
				"the whole table, which is larger than MaxHeldBytes; send one row at a time")
		}
		found = slices.DeleteFunc(found, func(image []driver.Value) bool {
			return !slices.ContainsFunc(t.Keys, func(key dialect.BlueprintKey) bool { return t.hasValue(key, image) })
		})
		if err := c.keep(ctx, found); err != nil {
			return err
		}
	}
	return nil
}

func (c *clashes) fetchBy(ctx context.Context, key dialect.BlueprintKey, images [][]driver.Value) error {
	t := c.table
	logical := t.Target.Source.Logical
	images = slices.DeleteFunc(slices.Clone(images), func(image []driver.Value) bool { return !t.hasValue(key, image) })
	places, err := t.byPlace(images)
	if err != nil {
		return err
	}
	if !key.Has(logical.Address()) {
		places = func(yield func(catalog.Place, [][]driver.Value) bool) {
			for _, at := range index.Places(t.Target.Router.Catalog, logical, c.env.Horizon) {
				if !yield(at, images) {
					return
				}
			}
		}
	}
	for at, own := range places {
		for batch := range dialect.ImageBatches(own) {
			if err := c.fetchAt(ctx, at, key, batch); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *clashes) fetchAt(ctx context.Context, at catalog.Place, key dialect.BlueprintKey, images [][]driver.Value) error {
	if c.Peeks {
		// At this level another connection sees the transaction's own rows too, and no old snapshot. If it fails, all places are locked.
		_ = c.env.Session.Peek(sql.LevelReadUncommitted, func(side *session.Session) error {
			aside := *c.env
			aside.Session = side
			present, err := c.table.clashing(ctx, &aside, at, key, images, false)
			if err == nil {
				images = present
			}
			return err
		})
	}
	for batch := range dialect.ImageBatches(images) {
		found, err := c.table.clashing(ctx, c.env, at, key, batch, true)
		if err == nil {
			err = c.keep(ctx, found)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// clashing reads the rows of one physical table that equal some images in a key.
func (t *ScratchTable) clashing(ctx context.Context, env *Env, at catalog.Place, key dialect.BlueprintKey, images [][]driver.Value,
	locks bool) ([][]driver.Value, error) {
	query, err := t.Blueprint.Clashes(t.Target.Source.Logical.At(at.Slot), key, images)
	if err != nil {
		return nil, err
	}
	if locks {
		query.SQL += " " + env.Dialect.Locks().UpdateLock()
	}
	st, err := t.physical(env, at, query)
	if err != nil {
		return nil, err
	}
	st.Locks = locks
	return env.fetch(ctx, st)
}

// hasValue reports whether an image has no NULL in the columns of a key, and so can clash with another.
func (t *ScratchTable) hasValue(key dialect.BlueprintKey, image []driver.Value) bool {
	return !slices.ContainsFunc(key.Parts, func(p dialect.KeyPart) bool { return image[t.Blueprint.Position(p.Column)] == nil })
}

// keep adds rows to Before, unless they are there already.
func (c *clashes) keep(ctx context.Context, images [][]driver.Value) error {
	t := c.table
	for batch := range dialect.ImageBatches(images) {
		// A unique key lets a row with a NULL in twice.
		nulls := slices.DeleteFunc(slices.Clone(batch), func(image []driver.Value) bool { return !t.hasNullKey(image) })
		if len(nulls) > 0 {
			sql, err := t.Blueprint.Delete(t.Before, t.Key, nulls)
			if err := c.execBound(ctx, sql, err); err != nil {
				return err
			}
		}
		sql, err := t.Blueprint.Insert(t.Before, batch, true)
		if err := c.execBound(ctx, sql, err); err != nil {
			return err
		}
	}
	return nil
}
