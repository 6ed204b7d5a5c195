package compile

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

// result is a nested query that is run first.
type result struct {
	route.Result
	load     *operator.Materialize
	portable bool
}

// reach says which nested queries are run first.
type reach uint8

const (
	subqueries    reach = iota // those in expressions
	shardedTables              // and the derived tables, CTEs and arms that read a sharded table
	derivedTables              // and those that read any
)

// materialize adds to the inputs the outermost queries within s that can run alone, and
// whose values can be carried. The tables of any other are read in place, or carried themselves.
func (f *fragment) materialize(s *plan.Scope, how reach) error {
	var missing undescribed
	for _, child := range s.Children {
		if f.inputs.Materialized(child) || f.omits(child.Query.Span) {
			continue
		}
		var (
			r   *result
			err error
		)
		if f.runsFirst(child, how) {
			r, err = f.c.result(child)
		}
		if r != nil {
			f.load(r.load, r.portable)
			f.inputs.Queries[child] = r.Result
		} else if err == nil {
			err = f.materialize(child, how)
		}
		if missing.fatal(err) {
			break
		}
	}
	return missing.err
}

// result compiles a nested query once. It returns nil if its values cannot be carried exactly.
func (c *compiler) result(s *plan.Scope) (*result, error) {
	if r, ok := c.results[s]; ok {
		return r, nil
	}
	r, err := c.compileResult(s)
	if c.results == nil {
		c.results = map[*plan.Scope]*result{}
	}
	if err == nil {
		c.results[s] = r
	}
	return r, err
}

func (c *compiler) compileResult(s *plan.Scope) (*result, error) {
	list := &selectList{scope: s, portable: true, want: want{most: operator.All}}
	switch {
	case s.Exists():
		list.want.most = 1
	case s.Outputs == nil || len(s.Query.Arms) == 1:
		return nil, nil
	default:
		if err := c.describeList(list, s.Outputs); err != nil || !c.carriesExactly(list) {
			return nil, err
		}
		if s.Scalar() {
			list.want.most = 2 // enough for the server to complain of more than one
		}
	}
	r, err := c.load(list, resultName(s))
	if err == nil && s.Role == plan.Subquery && len(list.columns) == 1 && list.constants[0] == nil {
		r.Literal = c.comparesAsLiterals(s, list.columns[0].Type)
	}
	return r, err
}

func resultName(s *plan.Scope) string {
	switch {
	case s.Role == plan.Arm:
		return "an arm of a set operation"
	case len(s.References) > 0:
		return s.References[0].Label()
	}
	return "a subquery"
}

// comparesAsLiterals reports whether a subquery's integers mean the same when written out.
func (c *compiler) comparesAsLiterals(s *plan.Scope, t dialect.Type) bool {
	if !c.dialect.SQLite {
		return t.Integer() // YEAR, for one, arrives as an integer but does not compare as one
	}
	if s.Use.Kind != parse.In {
		return true
	}
	// A list has no affinity, so the left side must bring its own.
	field := c.plan.Ref(s.Use.Args[0]).Field()
	r := c.plan.Ref(s.Use.Args[0])
	return field != nil && field.Type.Integer() && (r.Routing() != plan.Key || r.Source.Logical.KeyType.Kind == catalog.IntegerKey)
}

// selectList is the columns of a query whose rows are carried.
type selectList struct {
	scope *plan.Scope
	// exprs has nil for a column that is not one expression's, such as a set operation's.
	exprs     []*parse.Expr
	columns   []dialect.Carried
	constants []*parse.Expr
	computed  []int
	portable  bool
	want      want
}

// describeList finds the types of a query's outputs. Only those of computed ones take a question.
func (c *compiler) describeList(list *selectList, outputs []plan.Output) error {
	s := list.scope
	for i, o := range outputs {
		var e, constant *parse.Expr
		if s.Query.Arms == nil && s.Query.Whole != "VALUES" {
			e = o.Expr
		}
		column, portable := dialect.Carried{Type: dialect.BigInt}, true
		switch stored := c.stored(e); {
		case stored.Field() != nil && !strings.Contains(s.Whole, "ROLLUP"):
			column, portable = c.storedColumn(stored, stored.Field().Type)
		case isConstant(e) && s.Whole == "" && (s.Role != plan.Top || plan.IsValue(e)):
			column.Type, constant = dialect.Type{Name: "NULL"}, e
		case e == nil || e.Bare().Name != "COUNT" || !e.Bare().Aggregates() || c.dialect.SQLite:
			list.computed = append(list.computed, i)
		}
		column.Name, list.portable = columnName(i), list.portable && portable
		list.exprs, list.columns, list.constants = append(list.exprs, e), append(list.columns, column), append(list.constants, constant)
	}
	types, err := c.types(s, body(s.Query), len(outputs), list.computed)
	for n, t := range types {
		list.columns[list.computed[n]].Type = c.withInstant(computed(t))
	}
	return err
}

// carriesExactly reports whether the rows of a nested query act the same once carried.
func (c *compiler) carriesExactly(list *selectList) bool {
	s := list.scope
	for _, i := range list.computed {
		e, t := list.exprs[i], list.columns[i].Type
		switch {
		case !c.survives(e, t), t.Coercible && (s.Role != plan.Derived || !c.onlyShown(s, i)):
			return false
		case s.Role == plan.Derived || !c.hidesDigits(e, t):
			// A server rounds what it stores in a derived table, too.
		case !s.Scalar() || len(list.columns) > 1 || t.FixedPoint() || c.traitsOf(e).quotients > 1 || !list.widen(i):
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
func (c *compiler) load(list *selectList, of string) (*result, error) {
	table := c.newTable(of, list.columns)
	if len(list.columns) > 0 {
		list.want.export = table.Types()
	}
	input, err := c.query(list.scope, list.want)
	if err != nil {
		return nil, err
	}
	load := &operator.Materialize{Input: input, Table: table, Most: list.want.most}
	return &result{route.Result{Table: table, Constants: list.constants}, load, list.portable}, nil
}
