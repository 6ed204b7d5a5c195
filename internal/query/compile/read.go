package compile

import (
	"database/sql/driver"
	"slices"

	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

// read is a query that a write needs first, and whose values it stores.
type read struct {
	*result
	c *compiler
}

// read compiles a query made of the write's own text. It declines one whose values a column would take otherwise once they are carried.
// Numeric reports whether a column of the query is stored only in numbers.
func (w writing) read(of string, query splice.Func, numeric func(column int) bool) (read, error) {
	sql := (&fragment{c: w.compiler, scope: w.plan.Root}).splicer().Write(splice.Site{Logical: true}, query)
	p, err := w.in.Planner.Read(w.plan, sql.Text)
	if err != nil {
		return read{}, err
	}
	sub := &compiler{in: w.in, program: w.program, dialect: w.dialect, plan: p, args: sql.Args, lock: w.lock}
	if err := sub.resolve(); err != nil {
		return read{}, err
	}
	root := sub.plan.Root
	if root.Outputs == nil {
		return read{}, operator.ErrDeclined
	}
	list := &selectList{c: sub, scope: root, want: want{most: operator.All}}
	if err := list.describe(root.Outputs); err != nil {
		return read{}, err
	}
	if !storable(sub, list, numeric) {
		return read{}, operator.ErrDeclined
	}
	r, err := list.load(of)
	return read{r, sub}, err
}

// storable accepts the columns of tables, and computed values that are all that their types show. It
// accepts one quotient, with its hidden digits, for a number: as text, it would show how it was computed.
func storable(c *compiler, list *selectList, numeric func(int) bool) bool {
	exact := c.exactness()
	for _, i := range list.computed {
		e, t := list.exprs[i], list.columns[i].Type
		switch {
		case c.dialect.SQLite:
		case !exact.survives(e, t), e != nil && isCondition(e) && !c.dialect.MariaDB:
			return false // MySQL tells a condition from a number in a JSON column
		case e == nil && t.Is("DECIMAL") && list.scope.HasWithin(isQuotient):
			return false
		case !exact.hidesDigits(e, t):
		case t.FixedPoint(), exact.traitsOf(e).quotients > 1, !numeric(i), !isQuotient(e) && e.Bare().Kind != parse.Column, !list.widen(i):
			return false
		}
	}
	uncarried := func(column dialect.Carried) bool { return !c.dialect.Carrier().Carries(column.Type) }
	return !slices.ContainsFunc(list.columns, uncarried) && !dialect.NeedsHome(list.columns)
}

func isNumber(f *plan.Field) bool { return f != nil && f.Type.Number() }

func isQuotient(e *parse.Expr) bool {
	e = e.Bare()
	return e.Divisions > 0 || e.Kind == parse.Call && e.Name == "AVG"
}

// column writes a column of the read, for a statement in which its rows stand as carried ones.
func (r read) column(i int) splice.Part {
	return r.c.fragment(r.c.plan.Root).splicer().Write(splice.Site{Logical: true}, func(w *splice.Writer) { w.Column(r.Result, i) })
}

// binds reports whether a column holds integers, text or bytes, which mean the same as an argument.
func (r read) binds(i int) bool {
	if constant := r.Constants[i]; constant != nil {
		_, known := r.c.router(route.Inputs{}).Value(constant)
		return known
	}
	t := r.Table.Columns[i].Type
	return r.c.dialect.SQLite || t.Integer() || !t.Number() && !t.Temporal() && !t.NeedsDeclaration()
}

// value is that of a column in the read's only row. Before the read has run, it is one that fits any column.
func (r read) value(column int) driver.Value {
	if !r.Table.Loaded() {
		return int64(0)
	}
	v := r.Table.Rows()[0][column]
	if text, ok := v.([]byte); ok && r.Table.Columns[column].Type.Collation != "" {
		return string(text)
	}
	return v
}
