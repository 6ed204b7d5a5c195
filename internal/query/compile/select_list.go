package compile

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

// selectList is the columns of a query whose rows are carried.
type selectList struct {
	c     *compiler
	scope *plan.Scope
	// exprs has nil for a column that is not one expression's, such as a set operation's.
	exprs     []*parse.Expr
	columns   []dialect.Carried
	constants []*parse.Expr
	computed  []int
	want      want
}

// describe finds the types of a query's outputs. Only those of computed ones take a question.
func (list *selectList) describe(outputs []plan.Output) error {
	c, s := list.c, list.scope
	for i, o := range outputs {
		var e, constant *parse.Expr
		if s.Query.Arms == nil && s.Query.Whole != "VALUES" {
			e = o.Expr
		}
		column := dialect.Carried{Type: dialect.BigInt}
		switch stored := c.exactness().stored(e); {
		case stored.Field() != nil && !strings.Contains(s.Whole, "ROLLUP"):
			column = c.storedColumn(stored, stored.Field().Type)
		case isConstant(e) && s.Whole == "" && (s.Role != plan.Top || plan.IsValue(e)):
			column.Type, constant = dialect.Type{Name: "NULL"}, e
		case e == nil || e.Bare().Name != "COUNT" || !e.Bare().Aggregates() || c.dialect.SQLite:
			list.computed = append(list.computed, i)
		}
		column.Name = columnName(i)
		list.exprs, list.columns, list.constants = append(list.exprs, e), append(list.columns, column), append(list.constants, constant)
	}
	types, err := c.types(s, body(s.Query), len(outputs), list.computed)
	for n, t := range types {
		list.columns[list.computed[n]].Type = c.exactness().withInstant(computed(t))
	}
	return err
}

// carriesExactly reports whether the rows of a nested query act the same once carried.
func (list *selectList) carriesExactly() bool {
	c, s := list.c, list.scope
	for _, i := range list.computed {
		e, t := list.exprs[i], list.columns[i].Type
		switch {
		case !c.exactness().survives(e, t), t.Coercible && (s.Role != plan.Derived || !c.exactness().onlyShown(s, i)):
			return false
		case s.Role == plan.Derived || !c.exactness().hidesDigits(e, t):
			// A server rounds what it stores in a derived table, too.
		case !s.Scalar() || len(list.columns) > 1 || t.FixedPoint() || c.exactness().traitsOf(e).quotients > 1 || !list.widen(i):
			return false
		}
	}
	return !slices.ContainsFunc(list.columns, func(column dialect.Carried) bool { return !c.dialect.Carrier().Carries(column.Type) })
}

// widen has a column's hidden digits read and carried, if that changes no group.
func (list *selectList) widen(i int) bool {
	q := list.scope.Query
	wrap, t := list.columns[i].Type.Widen()
	if wrap == (dialect.Wrap{}) || q.GroupBy != nil && !list.showsAggregate(i) || q.Distinct || list.exprs[i].Empty() {
		return false
	}
	if list.want.widen == nil {
		list.want.widen = map[int]dialect.Wrap{}
	}
	list.want.widen[i], list.columns[i].Type = wrap, t
	return true
}

// showsAggregate reports whether a column is computed from its group, and no HAVING can compare it by its alias.
func (list *selectList) showsAggregate(i int) bool {
	s := list.scope
	aliased := func(e *parse.Expr) bool { return s.Aliased(e) != nil && s.Aliased(e).Expr == list.exprs[i] }
	return list.exprs[i].Contains((*parse.Expr).Aggregates) && !s.Query.Having.Contains(aliased)
}

// load compiles a query to fill a carried table.
func (list *selectList) load(of string) (*result, error) {
	c := list.c
	table := c.newTable(of, list.columns)
	if len(list.columns) > 0 {
		list.want.export = table.Types()
	}
	input, err := c.query(list.scope, list.want)
	if err != nil {
		return nil, err
	}
	load := &operator.Materialize{Input: input, Table: table, Most: list.want.most}
	return &result{route.Result{Table: table, Constants: list.constants}, load}, nil
}
