package compile

import (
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
	load *operator.Materialize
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
			f.load(r.load)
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
	r, err := compileResult(c, s)
	if c.results == nil {
		c.results = map[*plan.Scope]*result{}
	}
	if err == nil {
		c.results[s] = r
	}
	return r, err
}

func compileResult(c *compiler, s *plan.Scope) (*result, error) {
	list := &selectList{c: c, scope: s, want: want{most: operator.All}}
	switch {
	case s.Exists():
		list.want.most = 1
	case s.Outputs == nil || len(s.Query.Arms) == 1:
		return nil, nil
	default:
		if err := list.describe(s.Outputs); err != nil || !list.carriesExactly() {
			return nil, err
		}
		if s.Scalar() {
			list.want.most = 2 // enough for the server to complain of more than one
		}
	}
	r, err := list.load(resultName(s))
	if err == nil && s.Role == plan.Subquery && len(list.columns) == 1 && list.constants[0] == nil {
		r.Literal = comparesAsLiterals(c, s, list.columns[0].Type)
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
func comparesAsLiterals(c *compiler, s *plan.Scope, t dialect.Type) bool {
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
