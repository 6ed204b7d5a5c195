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
func optionalAnchor(p *plan.Plan, s *plan.Scope) []*plan.Source {
	if s.Query == nil || len(s.Query.GroupBy) == 0 || s.Irregular || len(s.Joins) == 0 {
		return nil
	}
	j := s.Joins[len(s.Joins)-1]
	anchor := s.From[len(s.From)-1]
	if j.Kind != parse.LeftJoin || j.Merges() || j.Mid != len(s.From)-1 || anchor.Logical == nil || mayRead(p, s.Where, anchor) {
		return nil
	}
	return []*plan.Source{anchor}
}

// mayRead reports whether an expression may depend on a source's row.
func mayRead(p *plan.Plan, e *parse.Expr, source *plan.Source) bool {
	return e.Contains(func(e *parse.Expr) bool {
		if e.Kind == parse.Column {
			owner := p.Ref(e).Source
			return owner == nil || owner == source
		}
		return len(e.Mentions) > 0 || e.Query != nil && p.Scope(e.Query).Correlated
	})
}

// ignoresUnmatched reports whether the rows of NULLs that an optional anchor adds change no value.
func (a *aggregation) ignoresUnmatched() bool {
	p, anchor := a.s.f.c.plan, a.s.f.group[0]
	if !anchor.Nullable {
		return true
	}
	return !slices.ContainsFunc(a.partials, func(column *partial) bool {
		if column.function == "" {
			return mayRead(p, column.expr, anchor)
		}
		return column.expr == nil || !nullWithout(p, column.expr, anchor)
	})
}

// nullWithout reports whether an expression is NULL when a source's columns are: it is one of them, or arithmetic on one.
func nullWithout(p *plan.Plan, e *parse.Expr, source *plan.Source) bool {
	e = e.Bare()
	if e.Arithmetic {
		return slices.ContainsFunc(e.Args, func(arg *parse.Expr) bool { return nullWithout(p, arg, source) })
	}
	return p.Ref(e).Source == source
}
