package foreignkey

import (
	"context"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// insertion is new rows whose values are known, or at least those that the keys need.
type insertion struct {
	write
	table string
	rows  operator.InsertedRows
	// whole writes them all.
	whole operator.Operator
}

// omitted stands for a value that a row leaves to its column.
type omitted struct{}

func (w write) planInsert(ctx context.Context) (operator.Operator, error) {
	stmt, table := w.plan.Statement.Insert, nameOf(w.plan.Write.Targets[0])
	in := insertion{write: w, table: table, whole: logical{w.Engine, w.request}}
	switch {
	case w.plan.Statement.Replace && stmt.Updates != nil:
		return nil, refusal.Statement.Errorf(table, "under its foreign keys a statement can replace rows or update them, but not both; use one")
	case stmt.Select != nil && w.catalog.KeysFrom(table) == nil && !in.meetsParents():
		return in.whole, nil
	case stmt.Select != nil:
		return guarded{w}, nil
	}
	listed, err := in.list(ctx)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(stmt.Rows, func(row parse.Row) bool { return len(row.Values) != len(listed.columns) }) {
		return in.whole, nil // which the server rejects
	}
	if unknown, err := listed.unknown(ctx); unknown != nil || err != nil {
		return evaluation{listed, unknown}, err
	}
	in.rows = operator.InsertedRows{Columns: listed.columns, Values: listed.values(), Writer: listed}
	op, err := in.operator(ctx)
	if w.Session.CommitsInTurn() && w.Session.Engaged() && w.catalog.KeysFrom(table) != nil {
		op = afterParents{op, w.Session}
	}
	if stmt.Upsert.Empty() && !w.plan.Statement.Ignore && !w.plan.Statement.Replace && w.Session.InTransaction() && w.isParent(table) {
		op = makingParents{op, in}
	}
	return op, err
}

// Insert implements operator.Guard.
func (w write) Insert(rows operator.InsertedRows) operator.Operator {
	return inTurn{insertion{write: w, table: nameOf(w.plan.Write.Targets[0]), rows: rows}}
}

func (in insertion) operator(ctx context.Context) (operator.Operator, error) {
	if in.meetsParents() || in.meetsChildren() {
		return inTurn{in}, nil
	}
	needs, err := in.needs(ctx)
	return checked{Statement: in.Statement, needs: needs, input: in.whole, otherwise: inTurn{in}}, err
}

// meetsParents reports whether the statement may delete a parent that is in its way, or change what refers to that.
func (in insertion) meetsParents() bool {
	stmt := in.plan.Statement
	return stmt.Replace && in.isParent(in.table) || assigns(stmt.Insert.Updates, in.tracked(in.table, false))
}

// meetsChildren reports whether an upsert may give a key other values than the row had, or than the new one has.
func (in insertion) meetsChildren() bool {
	set := in.plan.Statement.Insert.Updates
	return slices.ContainsFunc(in.ownKeys(in.table, set), func(k catalog.ForeignKey) bool {
		return slices.ContainsFunc(k.Columns, func(column string) bool {
			other := func(a parse.Assignment) bool {
				return strings.EqualFold(a.Column.Name, column) && !in.isNew(a.Value, column)
			}
			// Each of SQLite's clauses has assignments of its own.
			return lastValue(set, column) == nil || slices.ContainsFunc(set, other) ||
				len(k.Columns) > 1 && len(in.plan.Statement.Insert.Conflicts) > 1
		})
	})
}

// isNew reports whether an upsert's expression is the new row's value of a column.
func (in insertion) isNew(e *parse.Expr, column string) bool {
	e, alias := e.Bare(), in.plan.Statement.Insert.RowAlias
	if plan.IsNewValue(e) {
		return strings.EqualFold(e.Args[0].Name, column)
	}
	return e.Kind == parse.Column && alias != "" && strings.EqualFold(e.Qualifier, alias) && strings.EqualFold(e.Name, column)
}

// given is what a row gives a column, or else the column's default.
func (in insertion) given(ctx context.Context, row int, column string) (driver.Value, error) {
	if i := position(in.rows.Columns, column); i >= 0 {
		if _, is := in.rows.Values[row][i].(omitted); !is {
			return in.rows.Values[row][i], nil
		}
	}
	return in.byDefault(ctx, in.table, column)
}

// needs has a tuple for each row, under each of the table's keys.
func (in insertion) needs(ctx context.Context) (needs []need, err error) {
	for _, k := range in.catalog.KeysFrom(in.table) {
		n := need{k, make([]tuple, len(in.rows.Values))}
		for row := range n.tuples {
			for _, column := range k.Columns {
				v, err := in.given(ctx, row, column)
				if err == nil {
					v, err = in.stored(ctx, in.table, column, v)
				}
				if err != nil {
					return nil, err
				}
				n.tuples[row] = append(n.tuples[row], v)
			}
		}
		needs = append(needs, n)
	}
	return needs, nil
}

// afterParents has the databases that a transaction has written to commit before those of its new children, where there is no XA.
type afterParents struct {
	operator.Operator
	session *session.Session
}

// Run implements operator.Operator.
func (a afterParents) Run(ctx context.Context, env *operator.Env) (operator.Result, error) {
	before := a.session.Writes()
	r, err := a.Operator.Run(ctx, env)
	a.session.PreferOrder(before.Since(nil), a.session.Writes().Since(before))
	return r, err
}

// makingParents tells the transaction of the rows that a plain INSERT has made, so that their children need no read.
type makingParents struct {
	operator.Operator
	in insertion
}

// Run implements operator.Operator.
func (m makingParents) Run(ctx context.Context, env *operator.Env) (operator.Result, error) {
	r, err := m.Operator.Run(ctx, env)
	if err != nil {
		return r, err
	}
	if r.Rows != nil { // it may yet fail, as they are read
		if r, err = operator.Taken(env, r); err != nil {
			return r, err
		}
	}
	columns, rows := m.in.rows.Columns, m.in.rows.Values
	if made, ok := r.Write.(operator.Written); ok && len(rows) == 1 && made.LastID != 0 && m.in.plan.Write.Targets[0].Logical != nil {
		columns = append([]string{m.in.plan.Write.Targets[0].Logical.ID}, columns...)
		rows = []tuple{append(tuple{made.LastID}, rows[0]...)}
	}
	for _, k := range m.in.catalog.KeysTo(m.in.table) {
		if !m.storesAsGiven(ctx, k.References) {
			continue
		}
		for i := 0; i < len(rows) && len(union(columns, k.References)) == len(columns); i++ {
			if t := project(rows[i], columns, k.References); !slices.ContainsFunc(t, mayBeReplaced) {
				m.in.Session.Hold(heldName(k, t))
			}
		}
	}
	return r, nil
}

// storesAsGiven reports whether it is sure that no trigger sets one of some columns.
func (m makingParents) storesAsGiven(ctx context.Context, columns []string) bool {
	if m.in.plan.Write.Targets[0].Logical != nil || m.in.rules().InsertTriggers == "" {
		return true
	}
	def, err := m.in.define(ctx, m.in.table)
	return err == nil && !slices.ContainsFunc(columns, func(name string) bool { return position(def.triggered, name) >= 0 })
}

// mayBeReplaced reports whether a column may store something else for a value: a number for zero, or a text that is cut.
func mayBeReplaced(v driver.Value) bool {
	n, isInteger := catalog.Integer(v)
	_, isText := v.(string)
	_, isBytes := v.([]byte)
	return !isInteger || isText || isBytes || n == 0
}

// inTurn writes runs of rows whose parents exist, and each other row on its own, as a server would come to it.
type inTurn struct{ insertion }

// Run implements operator.Operator.
func (t inTurn) Run(ctx context.Context, env *operator.Env) (operator.Result, error) {
	var total operator.Total
	err := t.atomically(ctx, func() error {
		needs, err := t.needs(ctx)
		if err != nil {
			return err
		}
		doubtful, err := t.doubtful(ctx, needs)
		for start, end := 0, 0; err == nil && (start < len(doubtful) || end == 0); start = max(end, 1) {
			for end = start; end < len(doubtful) && !doubtful[end]; {
				end++
			}
			if end == start && start < len(doubtful) {
				end, err = end+1, t.writeAlone(ctx, env, &total, start, needs)
			} else {
				end, err = max(end, 1), t.writeRun(ctx, env, &total, start, end)
			}
			err = dialect.Renumber(err, func(row int) int { return start + row })
		}
		return err
	})
	return total.Result(env), err
}

// doubtful tells the rows that must go on their own.
func (t inTurn) doubtful(ctx context.Context, needs []need) ([]bool, error) {
	meets := t.meetsParents() || t.meetsChildren()
	doubtful := slices.Repeat([]bool{meets}, len(t.rows.Values))
	for i := 0; i < len(needs) && !meets; i++ {
		orphans, err := t.orphans(ctx, needs[i].key, needs[i].tuples)
		if err != nil {
			return nil, err
		}
		lacking := map[string]bool{}
		for _, orphan := range orphans {
			lacking[fingerprint(orphan)] = true
		}
		for row, values := range needs[i].tuples {
			doubtful[row] = doubtful[row] || lacking[fingerprint(values)]
		}
	}
	return doubtful, nil
}

func (t inTurn) writeRun(ctx context.Context, env *operator.Env, total *operator.Total, start, end int) error {
	members := make([]int, end-start)
	for i := range members {
		members[i] = start + i
	}
	part, err := operator.RunPart(ctx, env, t.rows.Writer, members)
	if err != nil {
		return err
	}
	return total.Add(env, part, 0)
}

func (t inTurn) writeAlone(ctx context.Context, env *operator.Env, total *operator.Total, number int, needs []need) error {
	row := newRow{insertion: t.insertion, number: number}
	done, err := t.unlessSkipped(ctx, func() error {
		inserted, err := row.write(ctx, env)
		for i := 0; i < len(needs) && inserted && err == nil; i++ {
			err = t.requireParents(ctx, needs[i].key, needs[i].tuples[number:number+1])
		}
		return err
	})
	if !done || err != nil {
		if row.updates && t.FoundRows {
			total.Found()
		}
		return err
	}
	return total.Add(env, row.part, row.replaced)
}

// Describe implements operator.Operator.
func (t inTurn) Describe() (d operator.Description, err error) {
	write := t.whole
	if write == nil {
		if write, err = t.rows.Writer.Write(nil); err != nil {
			return d, err
		}
	}
	for _, k := range t.catalog.KeysFrom(t.table) {
		d.Inputs = append(d.Inputs, operator.Description{Text: checking(k)})
	}
	written, err := write.Describe()
	d.Text, d.Inputs = "Foreign keys: write the rows in turn", append(d.Inputs, written)
	if set := t.plan.Statement.Insert.Updates; t.plan.Statement.Replace {
		d.Inputs = append(d.Inputs, t.describeActions(t.table, nil, nil)...)
	} else {
		d.Inputs = append(d.Inputs, t.describeActions(t.table, func(columns []string) bool { return assigns(set, columns) }, nil)...)
	}
	return d, err
}
