package operator

import (
	"cmp"
	"context"
	"database/sql/driver"
	"slices"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/catalog/mint"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Insert gives IDs to the new rows that lack one, and sends each row to its table, all or nothing.
type Insert struct {
	Catalog *catalog.Catalog
	Table   *catalog.Table
	Rows    NewRows
	// Indexes is nil unless the table has global ones. Only then is Placement needed.
	Indexes   *index.Table
	Placement Placement
	Conflict  Conflict
	// Preview stands for the source of IDs in Describe.
	Preview   idgen.Source
	Returning bool
	// TakesNull is set if the statement stores a column's zero for a NULL, as one of several rows does outside strict mode.
	TakesNull bool
}

// NewRows are the rows of an Insert.
type NewRows interface {
	// Read gives their routing values, and Place finds and checks each row's table.
	Read() ([]route.Row, error)
	Place([]route.Row) error
	// Statement inserts those of the rows that are listed, which share a table.
	// If withID is set, it returns the ID after the columns of its RETURNING.
	Statement(rows []route.Row, members []int, withID bool) (*session.Statement, error)
	// Value is what a row gives a column, or nil unless that is a literal or an argument.
	Value(number int, column string) driver.Value
	// Given writes the query for index.Probe.
	Given(row route.Row, number int) index.Statement
}

// placed is the rows of an Insert with their statements.
type placed struct {
	rows       []route.Row
	members    [][]int
	statements []*session.Statement
	takesNull  bool
	ignores    bool
	// met is the ID of a row that one of them has met, if that is known.
	met int64
}

// Run implements Operator.
func (in Insert) Run(ctx context.Context, env *Env) (Result, error) {
	p, err := in.place(ctx, env.IDs, env.Session.Spread, env.WantsRows)
	if err != nil {
		return Result{}, err
	}
	env.Session.Inserted(p.rows[0].Shard)
	if slices.ContainsFunc(p.rows, func(row route.Row) bool { return row.Astray }) {
		return Result{}, in.astray(ctx, env, &p)
	}
	send := in.send
	if in.Conflict.RevealsID && p.rows[0].Generated {
		send = in.sendRevealing
	}
	r, err := send(ctx, env, &p)
	if err != nil || r.Write == nil {
		return r, err
	}
	return in.written(env, &p, r.Write)
}

// astray is for rows of which one's old ID belongs to another database than its key or parent. Mostly a row there has that ID,
// which only a server can say. So the rows are sent, and taken back if they go in: the catalog must first allow for such a row.
func (in Insert) astray(ctx context.Context, env *Env, p *placed) error {
	if in.Conflict.Ignores || in.Conflict.Replaces || in.Conflict.Updates {
		return ErrDeclined
	}
	return env.Session.Atomically(func() error {
		return cmp.Or[error](p.apply(ctx, env, &outcome{}), &catalog.FirstOld{Table: in.Table.Name, Use: catalog.AstrayRow})
	})
}

func (in Insert) send(ctx context.Context, env *Env, p *placed) (Result, error) {
	maintains := in.maintains(p.rows)
	if len(p.statements) == 1 && !maintains {
		return env.send(ctx, p.statements[0])
	}
	var o outcome
	err := env.Session.Atomically(func() error {
		if maintains {
			return in.sendIndexed(ctx, env, p, &o)
		}
		return in.apply(ctx, env, p, &o)
	})
	if err == nil && in.Returning && env.WantsRows && len(p.statements) > 1 {
		o.returned = [][][]driver.Value{p.inInputOrder(o.returned)}
		if !in.Table.NoID {
			o.columns = o.columns[:len(o.columns)-1]
		}
	}
	return o.result(env), err
}

// apply sends the statements one after another.
func (p *placed) apply(ctx context.Context, env *Env, o *outcome) error {
	for i := range p.statements {
		if err := o.apply(ctx, env, p.statements[i:i+1]); err != nil {
			return p.blame(err, p.members[i])
		}
	}
	return nil
}

// blame makes the error of a statement for some of the rows that of the user's.
func (p *placed) blame(err error, members []int) error {
	if p.takesNull && len(members) == 1 && dialect.IsNullRefused(err) {
		return ErrDeclined // a row that is sent alone takes no NULL in any mode
	}
	if p.ignores && len(p.rows) > 1 && len(members) == 1 && dialect.IsCheckFailed(err) {
		return ErrDeclined // nor does MariaDB pass over it for a CHECK
	}
	return dialect.Renumber(err, func(row int) int { return members[min(row, len(members)-1)] })
}

func (in Insert) place(ctx context.Context, source idgen.Source, spread func() int, wantsRows bool) (p placed, err error) {
	p.takesNull, p.ignores = in.TakesNull, in.Conflict.Ignores
	if p.rows, err = in.Rows.Read(); err != nil {
		return p, err
	}
	if !in.Table.NoID && slices.ContainsFunc(p.rows, func(row route.Row) bool { return row.ID == 0 }) {
		if err := in.generate(ctx, source, spread, p.rows); err != nil {
			return p, err
		}
	}
	if err := in.Rows.Place(p.rows); err != nil || in.probes() {
		return p, err // a row that probes has its statement written once its table is known
	}
	p.members = ByPlace(len(p.rows), func(i int) catalog.Place { return p.rows[i].Place })
	merges := in.Returning && wantsRows && len(p.members) > 1
	if merges && in.Table.NoID && (in.Conflict.Ignores || in.Conflict.Updates) {
		p.members = consecutive(p.members)
	}
	p.statements = make([]*session.Statement, len(p.members))
	for i, members := range p.members {
		if p.statements[i], err = in.Rows.Statement(p.rows, members, merges && !in.Table.NoID); err != nil {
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
	if err := in.Catalog.Prefetch(in.Table.Old.Parents, len(rows), func(i int) driver.Value { return rows[i].Parent }); err != nil {
		return err
	}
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
	indexed := in
	in.Indexes = nil
	p, err := in.place(context.Background(), in.Preview, in.Catalog.HomeShard, false)
	d := Description{Statements: p.statements}
	if len(p.statements) > 1 {
		d.Text = "Insert into each table, all or nothing"
	}
	if indexed.maintains(p.rows) {
		d = Description{Text: maintaining(indexed.Indexes), Inputs: []Description{d}}
	}
	return d, err
}
