package operator

import (
	"cmp"
	"context"
	"database/sql/driver"
	"slices"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/catalog/mint"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Insert gives IDs to the new rows that lack one, and sends each row to its table, all or nothing.
type Insert struct {
	Catalog *catalog.Catalog
	Table   *catalog.Table
	// Rows reads the routing values, and Place finds and checks each row's table.
	Rows  func() ([]route.Row, error)
	Place func([]route.Row) error
	// Statement inserts those of the rows that are listed, which share a table.
	// If withID is set, it returns the ID after the columns of its RETURNING.
	Statement func(rows []route.Row, members []int, withID bool) (*session.Statement, error)
	// Preview stands for the source of IDs in Describe.
	Preview idgen.Source

	Returning bool
	// MaySkip is set if a row may be neither inserted nor returned.
	MaySkip bool
	// MayUpdate reports whether an upsert that affected so many rows may have met another row than its own.
	MayUpdate func(affected int64) bool
	// Unique is nil unless the table has directories.
	Unique *Unique
}

// placed is the rows of an Insert with their statements.
type placed struct {
	rows       []route.Row
	members    [][]int
	statements []*session.Statement
}

// Run implements Operator.
func (in Insert) Run(ctx context.Context, env *Env) (Result, error) {
	p, err := in.place(ctx, env.IDs, env.Session.Spread, env.WantsRows)
	if err != nil {
		return Result{}, err
	}
	env.Session.Inserted(p.rows[0].Shard)
	r, met, err := in.send(ctx, env, p)
	if err != nil || r.Write == nil || !slices.ContainsFunc(p.rows, func(row route.Row) bool { return row.Generated }) {
		return r, err
	}
	written := Written{Several: len(p.rows) > 1}
	written.Affected, err = r.Write.RowsAffected()
	if len(p.rows) == 1 && written.Affected > 0 && !met && !in.MayUpdate(written.Affected) {
		written.LastID = int64(p.rows[0].ID)
	} else if written.Several && !met {
		written.LastID = in.batchID(env, p.rows, written.Affected)
		written.Several = written.LastID == 0
	}
	return Result{Write: written}, err
}

// send runs the statements. Met is set if a row is known to have met another through a unique index.
func (in Insert) send(ctx context.Context, env *Env, p placed) (r Result, met bool, err error) {
	if len(p.statements) == 1 && in.Unique == nil {
		r, err = env.send(ctx, p.statements[0])
		return r, false, err
	}
	var o outcome
	err = env.Session.Atomically(func() (err error) {
		switch {
		case in.Unique == nil:
			err = in.apply(ctx, env, p, &o)
		case in.Unique.Given == nil:
			err = in.Unique.insert(ctx, env, p, &o)
		default:
			met, err = in.merge(ctx, env, p.rows, &o)
		}
		return err
	})
	if err == nil && in.Returning && env.WantsRows && len(p.statements) > 1 {
		if o.returned = [][][]driver.Value{p.inInputOrder(o.returned)}; !in.Table.NoID {
			o.columns = o.columns[:len(o.columns)-1]
		}
	}
	return o.result(env), met, err
}

func (in Insert) place(ctx context.Context, source idgen.Source, spread func() int, wantsRows bool) (p placed, err error) {
	if p.rows, err = in.Rows(); err != nil {
		return p, err
	}
	if !in.Table.NoID && slices.ContainsFunc(p.rows, func(row route.Row) bool { return row.ID == 0 }) {
		if err := in.generate(ctx, source, spread, p.rows); err != nil {
			return p, err
		}
	}
	if err := in.Place(p.rows); err != nil {
		return p, err
	}
	if in.Unique != nil && in.Unique.Given != nil {
		return p, nil // each row's statement is written once its table is known
	}
	p.members = ByPlace(len(p.rows), func(i int) catalog.Place { return p.rows[i].Place })
	merges := in.Returning && wantsRows && len(p.members) > 1
	if merges && in.Table.NoID && in.MaySkip {
		p.members = consecutive(p.members)
	}
	p.statements = make([]*session.Statement, len(p.members))
	for i, members := range p.members {
		if p.statements[i], err = in.Statement(p.rows, members, merges && !in.Table.NoID); err != nil {
			return p, err
		}
	}
	return p, nil
}

// consecutive cuts groups wherever their numbers leap. Whichever rows of such a
// group a statement returns, they need no ID to be put among those of the others.
func consecutive(groups [][]int) (runs [][]int) {
	for _, group := range groups {
		for start, end := 0, 1; start < len(group); end++ {
			if end == len(group) || group[end] != group[end-1]+1 {
				runs, start = append(runs, group[start:end]), end
			}
		}
	}
	return runs
}

// ByPlace groups the numbers below n by their physical tables, in the order of databases and periods.
func ByPlace(n int, place func(int) catalog.Place) (groups [][]int) {
	order := make([]int, n)
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int {
		a, b := place(i), place(j)
		return cmp.Or(cmp.Compare(a.Database, b.Database), cmp.Compare(a.Slot, b.Slot), cmp.Compare(i, j))
	})
	for start, end := 0, 1; start < n; end++ {
		if end == n || place(order[end]) != place(order[start]) {
			groups, start = append(groups, order[start:end]), end
		}
	}
	return groups
}

func (in Insert) generate(ctx context.Context, source idgen.Source, spread func() int, rows []route.Row) (err error) {
	shards, ids := make([]int, len(rows)), make([]idgen.ID, len(rows))
	for i, row := range rows {
		if row.ID != 0 {
			shards[i] = mint.NoShard
		} else if shards[i], err = mint.Shard(in.Catalog, in.Table, row.Key, row.Parent); err != nil {
			return err
		}
	}
	if err := mint.Fill(ctx, source, func() (int, error) { return spread(), nil }, shards, ids); err != nil {
		return err
	}
	if err := mint.MakeConsecutive(ctx, source, in.Catalog.IDLayout(), shards, ids); err != nil {
		return err
	}
	for i, shard := range shards {
		if shard != mint.NoShard {
			rows[i].ID, rows[i].Generated = ids[i], true
		}
	}
	return nil
}

// inInputOrder sorts the rows that the statements returned, each ending in its ID if it has one.
// One that returned fewer rows than it was sent has skipped some, so its rows are matched by ID.
func (p placed) inInputOrder(returned [][][]driver.Value) [][]driver.Value {
	byInput := make([][][]driver.Value, len(p.rows))
	for i, rows := range returned {
		sent, byID := p.members[i], map[idgen.ID]int{}
		for _, input := range slices.Backward(sent) {
			byID[p.rows[input].ID] = input
		}
		input := sent[0]
		for j, row := range rows {
			id, _ := catalog.Integer(row[len(row)-1])
			if len(rows) == len(sent) {
				input = sent[j]
			} else if matched, ok := byID[idgen.ID(id)]; ok && id != 0 {
				input = matched
			}
			byInput[input] = append(byInput[input], row)
		}
	}
	return slices.Concat(byInput...)
}

// Describe shows rows that nothing steers at home.
func (in Insert) Describe() (Description, error) {
	if u := in.Unique; u != nil {
		in.Unique = nil
		return describeAll(keeping(u.Table), in)
	}
	p, err := in.place(context.Background(), in.Preview, in.Catalog.HomeShard, false)
	d := Description{Statements: p.statements}
	if len(p.statements) > 1 {
		d.Text = "Insert into each table, all or nothing"
	}
	return d, err
}
