package operator

import (
	"context"
	"database/sql/driver"
	"slices"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// store makes the physical tables differ from what they were as the scratch table does.
func (s *scratchRun) store(ctx context.Context, t *ScratchTable, run *outcome, ids *newIDs) error {
	wantsRows, tables := s.env.WantsRows, s.env.Tables
	defer func() { s.env.WantsRows, s.env.Tables = wantsRows, max(tables, s.env.Tables) }()
	s.env.WantsRows = false
	b, diff := t.Blueprint, t.difference()
	changing := func(deletes bool) func([][]driver.Value) error {
		return func(images [][]driver.Value) error {
			affected, err := s.changeGuarded(ctx, t, images, deletes)
			if t.Replays {
				run.affected += affected - int64(len(images))
			}
			return err
		}
	}
	if t.Marks != nil {
		return s.eachBatch(ctx, t, t.Copy, t.Copy.Marked(t.Name, t.Marks, slices.Concat(t.Assigned, t.Key)), changing(false))
	}
	var err error
	if t.Before != "" {
		err = s.eachBatch(ctx, t, b, b.Removed(diff, t.Key), changing(true))
	}
	if err == nil && len(t.Assigned) > 0 {
		err = s.eachBatch(ctx, t, b, b.Changed(diff, slices.Concat(t.Assigned, t.Key)), changing(false))
	}
	if err != nil || t.Deletes {
		return err
	}
	return s.eachBatch(ctx, t, b, b.Added(diff, b.All()), func(images [][]driver.Value) error {
		_, err := added{s.env, t, ids}.guarded(images).Run(ctx, s.env)
		return err
	})
}

func (s *scratchRun) eachBatch(ctx context.Context, t *ScratchTable, b *dialect.Blueprint, query string,
	write func([][]driver.Value) error) error {
	m, err := s.readImages(ctx, t, b, query)
	defer m.release(s.env)
	if err != nil {
		return err
	}
	return s.spill.batches(ctx, m.Table, nil, func(images [][]driver.Value) error {
		for batch := range dialect.ImageBatches(images) {
			s.env.Tables = 0 // batches go to the same ones
			if err := write(batch); err != nil {
				return err
			}
		}
		return nil
	})
}

// change deletes or updates the rows of some images, and counts those that it affects.
func (s *scratchRun) change(ctx context.Context, t *ScratchTable, images [][]driver.Value, deletes bool) (int64, error) {
	var (
		o     outcome
		write Operator
		err   error
	)
	if source := t.Target.Source; source.Unsharded {
		var sql dialect.Bound
		sql, err = t.changing(source.Name, images, deletes)
		write = Send{{Database: s.Home, SQL: sql.SQL, Args: named(sql.Args), Writes: true}}
	} else {
		write, err = t.changeShards(s.env, images, deletes)
	}
	if err == nil {
		err = o.run(ctx, s.env, write)
	}
	if err == nil && o.affected > int64(len(images)) {
		err = Keyless(t.Target.Source)
	}
	return o.affected, err
}

func (t *ScratchTable) changeShards(env *Env, images [][]driver.Value, deletes bool) (Operator, error) {
	var (
		statements Send
		owners     []driver.Value
		placed     int
	)
	address := t.Target.Source.Logical.Address()
	places, err := t.byPlace(images)
	if err != nil {
		return nil, err
	}
	for at, own := range places {
		st, err := t.changeAt(env, at, own, deletes)
		if err != nil {
			return nil, err
		}
		st.Writes, statements, placed = true, append(statements, st), placed+len(own)
		for _, image := range own {
			owners = append(owners, t.value(address, image))
			if t.Marks != nil {
				owners = append(owners, t.value(address, t.found(image)))
			}
		}
	}
	if placed < len(images) {
		return nil, t.Target.Astray()
	} else if t.Indexes == nil {
		return statements, nil
	}
	return Maintain{Table: t.Indexes, Owners: owners, Placement: t.Target, Input: statements}, nil
}

func (t *ScratchTable) changing(table string, images [][]driver.Value, deletes bool) (dialect.Bound, error) {
	if deletes {
		return t.Blueprint.Delete(table, t.Key, images)
	}
	found := make([][]driver.Value, len(images))
	for i, image := range images {
		found[i] = t.found(image)
	}
	return t.Blueprint.Update(table, t.Key, t.Assigned, found, images)
}

func (t *ScratchTable) changeAt(env *Env, at catalog.Place, images [][]driver.Value, deletes bool) (*session.Statement, error) {
	sql, err := t.changing(t.Target.Source.Logical.At(at.Slot), images, deletes)
	for i := 0; i < len(images) && err == nil && !deletes; i++ {
		for _, column := range t.Assigned {
			name := t.Blueprint.Columns[column].Name
			if err == nil && t.Target.Routes(name) {
				err = t.Target.Check(name, t.value(name, images[i]), at)
			}
		}
	}
	if err != nil {
		return nil, err
	}
	return t.physical(env, at, sql)
}

// added inserts the rows that a scratch table has gained.
type added struct {
	env   *Env
	table *ScratchTable
	ids   *newIDs
}

func (a added) insert(images [][]driver.Value) Operator {
	t := a.table
	return Insert{
		Catalog: t.Target.Router.Catalog, Table: t.Target.Source.Logical, Rows: imageRows{a.env, t, images, a.ids},
		Indexes: t.Indexes, Placement: t.Target,
	}
}

// imageRows are the NewRows that a scratch table has gained.
type imageRows struct {
	env    *Env
	table  *ScratchTable
	images [][]driver.Value
	ids    *newIDs
}

func (r imageRows) Read() ([]route.Row, error) {
	t, rows := r.table, make([]route.Row, len(r.images))
	logical := t.Target.Source.Logical
	for i, image := range r.images {
		row, err := t.Target.Row(t.value(logical.ID, image), t.value(logical.Key, image), t.value(logical.Parent, image))
		if err != nil {
			return nil, err
		}
		if t.Numbered && dialect.Provisional(int64(row.ID)) {
			row.ID = 0
		}
		if row.ID == 0 && t.Unnumbered != nil {
			return nil, t.Unnumbered
		}
		rows[i] = row
	}
	return rows, nil
}

// Place also puts the IDs that have been made into the images.
func (r imageRows) Place(rows []route.Row) error {
	column := r.table.Blueprint.Position(r.table.Target.Source.Logical.ID)
	for i, row := range rows {
		if row.Generated {
			provisional, _ := catalog.Integer(r.table.Blueprint.Value(column, r.images[i][column]))
			r.ids.add(provisional, row.ID)
			r.images[i][column] = r.table.Blueprint.IntegerImage(int64(row.ID))
		} else if r.ids.listed[row.ID] {
			r.ids.add(int64(row.ID), row.ID)
		}
	}
	return r.table.Target.Place(rows)
}

func (r imageRows) Statement(rows []route.Row, members []int, _ bool) (*session.Statement, error) {
	at := rows[members[0]].Place
	sql, err := r.table.Blueprint.Insert(r.table.Target.Source.Logical.At(at.Slot), pick(r.images, members), false)
	if err != nil {
		return nil, err
	}
	st, err := r.table.physical(r.env, at, sql)
	st.Writes = true
	return st, err
}

func (imageRows) Value(int, string) driver.Value { return nil }

// Given is never needed: the rows have met all that they clash with.
func (imageRows) Given(route.Row, int) index.Statement { return index.Statement{} }

// newIDs are those that replace a scratch table's provisional ones.
type newIDs struct {
	first, last idgen.ID
	leaps       bool
	// byProvisional is nil unless the statement returns rows.
	byProvisional map[int64]int64
	// listed are those that were made before the statement ran.
	listed map[idgen.ID]bool
}

func (n *newIDs) add(provisional int64, id idgen.ID) {
	if n.first == 0 {
		n.first = id
	} else if id != n.last+1 {
		n.leaps = true
	}
	n.last = id
	if n.byProvisional != nil {
		n.byProvisional[provisional] = int64(id)
	}
}

// result is that of the run on the scratch table, with the true IDs.
func (n *newIDs) result(env *Env, o *outcome, setsLastID bool) (Result, error) {
	if env.WantsRows {
		for _, row := range o.returned[0] {
			for i, v := range row {
				if provisional, _ := catalog.Integer(v); dialect.Provisional(provisional) {
					row[i] = n.byProvisional[provisional]
				}
			}
		}
		return o.result(env), nil
	}
	w := Written{LastID: int64(n.first), Affected: o.affected, Several: n.leaps}
	id, err := o.first.LastInsertId()
	switch {
	case env.ReportsLastID:
		w.LastID = int64(n.last)
	case n.first == 0 && !dialect.Provisional(id):
		w.LastID, w.Existing = id, !setsLastID
	}
	return Result{Write: w}, err
}
