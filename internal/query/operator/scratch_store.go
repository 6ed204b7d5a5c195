package operator

import (
	"context"
	"database/sql/driver"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// store makes the physical tables differ from what they were as the scratch table does.
func (s *scratchRun) store(ctx context.Context, t *ScratchTable, ids *newIDs) error {
	wantsRows, tables := s.env.WantsRows, s.env.Tables
	defer func() { s.env.WantsRows, s.env.Tables = wantsRows, max(tables, s.env.Tables) }()
	s.env.WantsRows = false
	b, diff := t.Blueprint, t.difference()
	var err error
	if t.Before != "" {
		err = s.eachBatch(ctx, t, b.Removed(diff, t.Key), func(images [][]driver.Value) error { return s.change(ctx, t, images, true) })
	}
	if err == nil && len(t.Assigned) > 0 {
		query := b.Changed(diff, append(t.Assigned[:len(t.Assigned):len(t.Assigned)], t.Key...))
		err = s.eachBatch(ctx, t, query, func(images [][]driver.Value) error { return s.change(ctx, t, images, false) })
	}
	if err != nil || t.Deletes {
		return err
	}
	return s.eachBatch(ctx, t, b.Added(diff, b.All()), func(images [][]driver.Value) error {
		_, err := Insert{
			Catalog: t.Target.Router.Catalog, Table: t.Target.Source.Logical, Rows: imageRows{s.env, t, images, ids},
			Indexes: t.Indexes, Placement: t.Target,
		}.Run(ctx, s.env)
		return err
	})
}

func (s *scratchRun) eachBatch(ctx context.Context, t *ScratchTable, query string, write func([][]driver.Value) error) error {
	m, err := s.readImages(ctx, t, query)
	defer m.release(s.env)
	if err != nil {
		return err
	}
	return s.spill.batches(ctx, m.Table, nil, func(images [][]driver.Value) error {
		for batch := range imageBatches(images) {
			s.env.Tables = 0 // batches go to the same ones
			if err := write(batch); err != nil {
				return err
			}
		}
		return nil
	})
}

// change deletes or updates the rows of some images.
func (s *scratchRun) change(ctx context.Context, t *ScratchTable, images [][]driver.Value, deletes bool) error {
	logical := t.Target.Source.Logical
	var (
		statements Send
		owners     []driver.Value
	)
	for at, own := range t.byPlace(images) {
		st, err := t.changeAt(s.env, at, own, deletes)
		if err != nil {
			return err
		}
		st.Writes, statements = true, append(statements, st)
		for _, image := range own {
			owners = append(owners, t.value(logical.Address(), image))
		}
	}
	if len(owners) < len(images) {
		return t.Target.Astray()
	}
	var (
		o     outcome
		write Operator = statements
	)
	if t.Indexes != nil {
		write = Maintain{Table: t.Indexes, Owners: owners, Placement: t.Target, Input: write}
	}
	err := o.run(ctx, s.env, write)
	if err == nil && o.affected > int64(len(images)) {
		return t.errKeyless()
	}
	return err
}

func (t *ScratchTable) changeAt(env *Env, at catalog.Place, images [][]driver.Value, deletes bool) (*session.Statement, error) {
	logical := t.Target.Source.Logical
	var (
		sql dialect.Bound
		err error
	)
	if deletes {
		sql, err = t.Blueprint.Delete(logical.At(at.Slot), t.Key, images)
	} else {
		sql, err = t.Blueprint.Update(logical.At(at.Slot), t.Key, t.Assigned, images)
	}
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
