package compile

import (
	"slices"

	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

// In "users LEFT JOIN orders … GROUP BY users.id" the sharded table is the optional one. Each
// physical table can still make partial groups: a user with no match there gives a row of
// NULLs, which makes the group and adds nothing to an aggregate of the orders' columns.

// optionalAnchor returns the group of a grouped query whose last join is such a one, or nil.
func (c *compiler) optionalAnchor(s *plan.Scope) []*plan.Source {
	if s.Query == nil || len(s.Query.GroupBy) == 0 || s.Irregular || len(s.Joins) == 0 {
		return nil
	}
	j := s.Joins[len(s.Joins)-1]
	anchor := s.From[len(s.From)-1]
	if j.Kind != parse.LeftJoin || j.Merges() || j.Mid != len(s.From)-1 || anchor.Logical == nil || c.mayRead(s.Where, anchor) {
		return nil
	}
	return []*plan.Source{anchor}
}

// mayRead reports whether an expression may depend on a source's row.
func (c *compiler) mayRead(e *parse.Expr, source *plan.Source) bool {
	return e.Contains(func(e *parse.Expr) bool {
		if e.Kind == parse.Column {
			owner := c.plan.Ref(e).Source
			return owner == nil || owner == source
		}
		return len(e.Mentions) > 0 || e.Query != nil && c.plan.Scope(e.Query).Correlated
	})
}

// ignoresUnmatched reports whether the rows of NULLs that an optional anchor adds change no value.
func (a *aggregation) ignoresUnmatched() bool {
	c, anchor := a.s.f.c, a.s.f.group[0]
	if !anchor.Nullable {
		return true
	}
	return !slices.ContainsFunc(a.partials, func(p partial) bool {
		if p.function == "" {
			return c.mayRead(p.expr, anchor)
		}
		return p.expr == nil || !c.nullWithout(p.expr, anchor)
	})
}

// nullWithout reports whether an expression is NULL when a source's columns are: it is one of them, or arithmetic on one.
func (c *compiler) nullWithout(e *parse.Expr, source *plan.Source) bool {
	e = e.Bare()
	if e.Arithmetic {
		return slices.ContainsFunc(e.Args, func(arg *parse.Expr) bool { return c.nullWithout(arg, source) })
	}
	return c.plan.Ref(e).Source == source
}
