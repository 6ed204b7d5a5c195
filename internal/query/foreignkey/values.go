package foreignkey

import (
	"context"
	"database/sql/driver"
	"slices"
	"sort"
	"strings"

	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// value is that of a literal or a placeholder.
func (w write) value(e *parse.Expr) (driver.Value, bool) {
	switch e = e.Bare(); e.Kind {
	case parse.Param:
		if b, ok := w.args[e.Index].([]byte); ok && b == nil {
			return nil, true
		}
		return w.args[e.Index], true
	case parse.Subquery:
		return nil, false
	}
	return (&route.Router{Plan: w.plan}).Value(e)
}

// listed is the rows of a VALUES or a SET.
type listed struct {
	insertion
	columns []string
}

func (in insertion) list(ctx context.Context) (listed, error) {
	stmt := in.plan.Statement.Insert
	l := listed{in, stmt.Columns}
	if !stmt.List.Empty() || stmt.Set || len(stmt.Rows) == 0 || len(stmt.Rows[0].Values) == 0 {
		return l, nil
	}
	def, err := in.define(ctx, in.table)
	if err != nil {
		return l, err
	}
	for _, c := range def.columns {
		if c.listed {
			l.columns = append(l.columns, c.Name)
		}
	}
	if len(l.columns) != len(stmt.Rows[0].Values) {
		return l, in.dialect().WrongValueCount(in.table, len(l.columns), len(stmt.Rows[0].Values))
	}
	return l, nil
}

// values has nil for an expression.
func (l listed) values() []tuple {
	rows := l.plan.Statement.Insert.Rows
	all := make([]tuple, max(1, len(rows))) // DEFAULT VALUES has no list
	for i, row := range rows {
		all[i] = make(tuple, len(row.Values))
		for j, e := range row.Values {
			if all[i][j], _ = l.value(e); e.Bare().Kind == parse.Default {
				all[i][j] = omitted{}
			}
		}
	}
	return all
}

// unknown lists, in the order of the text, the expressions whose values the keys need.
func (l listed) unknown(ctx context.Context) (exprs []*parse.Expr, err error) {
	stmt := l.plan.Statement
	var needed []string
	for _, k := range l.catalog.KeysFrom(l.table) {
		needed = union(needed, k.Columns)
	}
	meets := l.meetsParents() || stmt.Insert.Updates != nil && needed != nil
	for _, row := range stmt.Insert.Rows {
		for i, e := range row.Values {
			if _, known := l.value(e); known || e.Bare().Kind == parse.Default {
				continue
			}
			if meets { // by a unique value
				def, err := l.define(ctx, l.table)
				if err != nil {
					return nil, err
				}
				needed, meets = union(needed, def.uniqueColumns()), false
			}
			if position(needed, l.columns[i]) < 0 {
				continue
			}
			if e.Contains(func(e *parse.Expr) bool { return e.Kind == parse.Column || e.Kind == parse.Default }) {
				return nil, refusal.Statement.Errorf(l.table, "its foreign keys need the value of %s before the row is stored, "+
					"so it cannot be computed from another column; repeat that column's value", l.columns[i])
			}
			exprs = append(exprs, e)
		}
	}
	return exprs, nil
}

func (def *Definition) uniqueColumns() (columns []string) {
	for _, u := range def.uniques {
		for _, part := range u.Parts {
			columns = append(columns, part.Column)
		}
	}
	return columns
}

// columnOf names the column to which a row gives one of its values.
func (l listed) columnOf(value *parse.Expr) string {
	rows := l.plan.Statement.Insert.Rows
	row := rows[sort.Search(len(rows)-1, func(i int) bool { return rows[i].End >= value.End })]
	return l.columns[slices.Index(row.Values, value)]
}

// Write implements operator.RowWriter.
func (l listed) Write(members []int) (operator.Operator, error) {
	stmt := l.plan.Statement
	rows := stmt.Insert.Rows
	if len(members) >= len(rows) {
		return l.whole, nil
	}
	t := text{write: l.write}
	t.copy(0, rows[0].Start)
	for i, member := range members {
		if i > 0 {
			t.sql.WriteString(", ")
		}
		t.copy(rows[member].Start, rows[member].End)
	}
	t.copy(rows[len(rows)-1].End, len(stmt.Text))
	return logical{l.Engine, t.asRequest()}, nil
}

// text is a statement that is put together from pieces of another.
type text struct {
	write
	sql   strings.Builder
	bound tuple
}

func (t *text) copy(start, end int) {
	stmt := t.plan.Statement
	for i := sort.Search(len(stmt.Params), func(i int) bool { return stmt.Params[i].Start >= start }); i < len(stmt.Params); i++ {
		if stmt.Params[i].Start >= end {
			break
		}
		t.sql.WriteString(stmt.Text[start:stmt.Params[i].Start])
		t.bind(t.args[i])
		start = stmt.Params[i].End
	}
	t.sql.WriteString(stmt.Text[start:end])
}

func (t *text) bind(v driver.Value) {
	t.sql.WriteString("?")
	t.bound = append(t.bound, v)
}

func (t *text) asRequest() Request {
	return Request{SQL: t.sql.String(), Args: t.bound, Rows: t.request.Rows, Users: true}
}

// evaluation has a server compute some values of the new rows, and inserts those with the values in their places.
type evaluation struct {
	listed
	exprs []*parse.Expr
}

// evaluatedAtOnce keeps a select list within every server's limit.
const evaluatedAtOnce = 50

func (e evaluation) read(exprs []*parse.Expr) Request {
	t, with := text{write: e.write}, e.plan.Statement.Insert.WithClause
	t.copy(with.Start, with.End)
	separator := " SELECT "
	for _, expr := range exprs {
		t.sql.WriteString(separator)
		t.copy(expr.Start, expr.End)
		separator = ", "
	}
	req := t.asRequest()
	req.Rows = true
	return req
}

// Run implements operator.Operator.
func (e evaluation) Run(ctx context.Context, env *operator.Env) (r operator.Result, err error) {
	err = e.atomically(ctx, func() error {
		t, copied := text{write: e.write}, 0
		for exprs := range slices.Chunk(e.exprs, evaluatedAtOnce) {
			rows, err := e.query(ctx, e.table, e.read(exprs))
			if err != nil {
				return err
			}
			for i, expr := range exprs {
				v, err := e.asText(ctx, e.table, e.columnOf(expr), rows[0][i])
				if err != nil {
					return err
				}
				t.copy(copied, expr.Start)
				t.bind(v)
				copied = expr.End
			}
		}
		t.copy(copied, len(e.plan.Statement.Text))
		w, err := e.rewritten(t.asRequest())
		if err != nil {
			return err
		}
		op, err := w.planInsert(ctx)
		if err == nil {
			r, err = w.enclose(ctx, env, op)
		}
		return err
	})
	return r, err
}

// Describe implements operator.Operator.
func (e evaluation) Describe() (operator.Description, error) {
	read, err := e.Engine.Describe(e.read(e.exprs[:min(len(e.exprs), evaluatedAtOnce)]))
	if err != nil {
		return read, err
	}
	d, err := inTurn{e.insertion}.Describe()
	d.Text, d.Inputs = "Foreign keys: compute the new values, lock their parents, and write", append([]operator.Description{read}, d.Inputs...)
	return d, err
}
