package operator

import (
	"context"
	"database/sql/driver"
	"fmt"
	"iter"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/query/carry"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// ScratchTable is a sharded table that a Scratch writes to.
type ScratchTable struct {
	Target    route.Target
	Blueprint *dialect.Blueprint
	// Indexes is nil unless it has global ones.
	Indexes *index.Table
	// Name is the temporary table that stands for it, with these Keys.
	Name string
	Keys []dialect.BlueprintKey
	// Before keeps the rows that it begins with. It is empty for a plain INSERT, which begins with none.
	Before string
	// Probe, unless empty, has no keys. A first run on it shows the values of every new row, also of one that a later row replaces.
	Probe string
	// Rows are the rows that an UPDATE or a DELETE can touch. Each ends in its image.
	Rows *Materialize
	// Numbered is set if new rows take provisional IDs, and MeetsOthers if a row in the way of a unique value is no mere error.
	Numbered, MeetsOthers bool
	// Wanders is set if an upsert of several rows computes unique values. A row that it changes twice may then have had any in between.
	Wanders bool
	// Key lists the columns by which a row is found in its physical table. A row that changes in Identity is deleted and inserted
	// anew, so that every old unique value is given up before a new one is taken. Any other is updated in the Assigned columns.
	Key, Identity, Assigned []int
	// Deletes is set for a DELETE.
	Deletes bool
}

// prepare makes a target's tables on the host.
func (s *scratchRun) prepare(ctx context.Context, t *ScratchTable) error {
	var numbered string
	if t.Numbered {
		numbered = t.Target.Source.Logical.ID
	}
	err := s.create(ctx, t.Name, t.Blueprint.Create(t.Name, t.Keys, numbered)...)
	if err == nil && t.Probe != "" {
		err = s.create(ctx, t.Probe, t.Blueprint.CreateProbe(t.Probe, numbered))
	}
	if err == nil && t.Before != "" {
		err = s.create(ctx, t.Before, t.Blueprint.Create(t.Before, []dialect.BlueprintKey{t.Blueprint.KeyOn(t.Key)}, "")...)
	}
	if err != nil || t.Rows == nil {
		return err
	}
	first := len(t.Rows.Table.Columns) - len(t.Blueprint.Columns)
	err = s.spill.batches(ctx, t.Rows.Table, nil, func(rows [][]driver.Value) error {
		images := make([][]driver.Value, len(rows))
		for i, row := range rows {
			images[i] = row[first:]
		}
		return s.addBefore(ctx, t, images, false)
	})
	if dialect.IsDuplicate(err) {
		return t.errKeyless()
	}
	return err
}

func (t *ScratchTable) errKeyless() error { return Keyless(t.Target.Source.Logical) }

// Keyless refuses to change some of the rows that share an ID, key or parent, where nothing tells them apart.
func Keyless(t *catalog.Table) error {
	return refusal.Statement.Errorf(t.Name, "this statement must first read the rows of %s, which has no primary key to find them by; "+
		"give it one, or name one value of %s", t.Name, t.Address())
}

func (s *scratchRun) addBefore(ctx context.Context, t *ScratchTable, images [][]driver.Value, mayHave bool) error {
	address := t.Blueprint.Position(t.Target.Source.Logical.Address())
	for batch := range imageBatches(images) {
		// A unique key lets a row whose address is NULL in twice.
		nulls := slices.DeleteFunc(slices.Clone(batch), func(image []driver.Value) bool { return image[address] != nil })
		if mayHave && len(nulls) > 0 {
			sql, err := t.Blueprint.Delete(t.Before, t.Key, nulls)
			if err := s.execBound(ctx, sql, err); err != nil {
				return err
			}
		}
		sql, err := t.Blueprint.Insert(t.Before, batch, mayHave)
		if err := s.execBound(ctx, sql, err); err != nil {
			return err
		}
	}
	return nil
}

// imageBatches cuts images into lists that one statement takes.
func imageBatches(images [][]driver.Value) iter.Seq[[][]driver.Value] {
	const maxRows, maxValues = 200, 20_000
	return func(yield func([][]driver.Value) bool) {
		for start, end, bytes := 0, 0, 0; end < len(images); {
			for _, v := range images[end] {
				text, _ := v.([]byte)
				bytes += len(text)
			}
			end++
			if rows := end - start; end == len(images) || rows == maxRows || rows*len(images[0]) >= maxValues || bytes >= batchBytes {
				if !yield(images[start:end]) {
					return
				}
				start, bytes = end, 0
			}
		}
	}
}

// readImages reads the result of one of the Blueprint's queries on the host. The caller releases it.
func (s *scratchRun) readImages(ctx context.Context, t *ScratchTable, query string) (*Materialize, error) {
	s.reads++
	name := fmt.Sprint("_images", s.reads)
	table := &carry.Table{Name: name, Of: t.Target.Source.Logical.Name, Columns: t.Blueprint.Images(), Carrier: s.env.Dialect.Carrier()}
	m := &Materialize{Input: Send{{Database: s.host, SQL: query}}, Table: table, Most: All}
	_, err := m.load(ctx, s.env, s.env.MaxHeldBytes, s.spill)
	return m, err
}

// byPlace groups images by the physical tables of their rows, leaving out those that have none.
func (t *ScratchTable) byPlace(images [][]driver.Value) iter.Seq2[catalog.Place, [][]driver.Value] {
	var (
		held   [][]driver.Value
		places []catalog.Place
	)
	for _, image := range images {
		if at, err := t.Target.Locate(t.value(t.Target.Source.Logical.Address(), image)); err == nil {
			held, places = append(held, image), append(places, at)
		}
	}
	return func(yield func(catalog.Place, [][]driver.Value) bool) {
		for _, members := range ByPlace(len(held), func(i int) catalog.Place { return places[i] }) {
			if !yield(places[members[0]], pick(held, members)) {
				return
			}
		}
	}
}

func pick(rows [][]driver.Value, members []int) [][]driver.Value {
	picked := make([][]driver.Value, len(members))
	for i, member := range members {
		picked[i] = rows[member]
	}
	return picked
}

// value is that of the ID, the key or the parent in an image, or nil if the table has no such column.
func (t *ScratchTable) value(column string, image []driver.Value) driver.Value {
	if i := t.Blueprint.Position(column); i >= 0 {
		return t.Blueprint.Value(i, image[i])
	}
	return nil
}

// physical addresses SQL to one of the target's tables.
func (t *ScratchTable) physical(env *Env, at catalog.Place, sql dialect.Bound) (*session.Statement, error) {
	d, err := env.Member(at.Database)
	return &session.Statement{Database: d, SQL: sql.SQL, Args: named(sql.Args), Tables: t.Target.Source.Logical.Only(at.Slot)}, err
}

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
	c.values, err = c.readImages(ctx, t, t.Blueprint.Added(diff, t.Identity))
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
		if err := c.addBefore(ctx, t, found, true); err != nil {
			return err
		}
	}
	return nil
}

func (c *clashes) fetchBy(ctx context.Context, key dialect.BlueprintKey, images [][]driver.Value) error {
	t := c.table
	logical := t.Target.Source.Logical
	images = slices.DeleteFunc(slices.Clone(images), func(image []driver.Value) bool {
		return slices.ContainsFunc(key.Parts, func(p dialect.KeyPart) bool { return image[t.Blueprint.Position(p.Column)] == nil })
	})
	places := t.byPlace(images)
	if !key.Has(logical.Address()) {
		places = func(yield func(catalog.Place, [][]driver.Value) bool) {
			for _, at := range index.Places(t.Target.Router.Catalog, logical, c.env.Horizon) {
				if len(key.Parts) == 0 || !yield(at, images) {
					return
				}
			}
		}
	}
	for at, own := range places {
		for batch := range imageBatches(own) {
			if err := c.fetchAt(ctx, at, key, batch); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *clashes) fetchAt(ctx context.Context, at catalog.Place, key dialect.BlueprintKey, images [][]driver.Value) error {
	t := c.table
	sql, err := t.Blueprint.Clashes(t.Target.Source.Logical.At(at.Slot), key, images)
	if err != nil {
		return err
	}
	st, err := t.physical(c.env, at, sql)
	if err != nil {
		return err
	}
	st.Locks = true
	found, err := c.env.fetch(ctx, st)
	if err != nil {
		return err
	}
	return c.addBefore(ctx, t, found, true)
}

func (t *ScratchTable) difference() dialect.Difference {
	return dialect.Difference{Before: t.Before, After: t.Name, Key: t.Key, Identity: t.Identity}
}
