package compile

import (
	"slices"

	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

// runsFirst reports whether a nested query is run on its own, and its rows carried. One that
// is not stays in the statement as it was written, and its tables are read in place or carried.
func (f *fragment) runsFirst(s *plan.Scope, how reach) bool {
	switch {
	case f.c.in.General, !standsAlone(f.c.plan, s), f.holdsGroup(s):
		return false
	case s.Role == plan.Derived && (len(s.From) == 0 || !s.Mergeable()) && s.HasWithin(plan.MayVary):
		return true // so that all databases see the same values
	case !s.Sharded && !s.Unsharded:
		return false
	case s.Role == plan.Subquery:
		return true
	case how == subqueries || how == shardedTables && !s.Sharded:
		return false
	case s.Role == plan.Arm:
		// The first arm of a recursive CTE gives its columns their exact types.
		return !s.Parent.Correlated && len(s.Parent.Query.Arms) > 1
	}
	// One that a server would merge is computed only for the rows that its parent keeps.
	return !s.Mergeable()
}

func (f *fragment) holdsGroup(s *plan.Scope) bool {
	return slices.ContainsFunc(f.group, func(member *plan.Source) bool { return s.Encloses(member.Scope) })
}

// standsAlone reports whether a nested query does as a statement of its own what it does in its place.
func standsAlone(p *plan.Plan, s *plan.Scope) bool {
	switch {
	case s.Correlated, p.Stateful != "" && (s.HasWithin(plan.IsStateful) || s.HasWithin(plan.MayWrite)):
		return false
	case s.Role != plan.Derived && drawsForEachRow(s), s.Quantified() && !keepsClauses(p, s):
		return false
	}
	return isAlwaysRun(s) || !s.HasWithin(plan.MayFail)
}

// drawsForEachRow reports whether a query has random values that a server draws again whenever it looks at the query.
func drawsForEachRow(s *plan.Scope) bool {
	return s.Has(plan.IsRandom) || slices.ContainsFunc(s.Children, func(child *plan.Scope) bool {
		return child.Role != plan.Derived && drawsForEachRow(child)
	})
}

// keepsClauses reports whether a quantified subquery has nothing that a server drops from one, where that could show.
func keepsClauses(p *plan.Plan, s *plan.Scope) bool {
	q := s.Query
	ungrouped := func(o plan.Output) bool {
		return !slices.ContainsFunc(q.GroupBy, func(e *parse.Expr) bool { return p.Ref(e).Is(p.Ref(o.Expr)) })
	}
	fails := func(item parse.Item) bool { return item.Expr.Contains(plan.MayFail) }
	switch {
	case s.IgnoresGroupBy() && !s.Exists() && (s.Outputs == nil || slices.ContainsFunc(s.Outputs, ungrouped)):
		return false
	case s.Exists() && slices.ContainsFunc(q.Items, fails), q.Limit != nil && q.Limit.Offset != nil:
		return false
	}
	return !slices.ContainsFunc(q.Arms, func(arm *parse.Query) bool { return !keepsClauses(p, p.Scope(arm)) })
}

// isAlwaysRun reports whether a server that has a row to look at runs a nested query, and so would meet its errors.
func isAlwaysRun(s *plan.Scope) bool {
	switch parent := s.Parent; {
	case parent == nil:
		return true
	case s.Role == plan.Derived && s.References == nil && parent.WithClause.Encloses(s.Query.Span):
		return false
	case s.Role == plan.Subquery && parent.Exists() && s.Use.End <= parent.Query.From.Start:
		return false
	case s.Role == plan.Subquery && !slices.ContainsFunc(parent.Exprs, func(e *parse.Expr) bool { return alwaysEvaluates(e, s.Use) }):
		return false
	default:
		return isAlwaysRun(parent)
	}
}

// alwaysEvaluates reports whether e needs the value of one of its parts, whatever those of the others are.
func alwaysEvaluates(e, part *parse.Expr) bool {
	args := e.Args
	if e.Kind == parse.Or || e.Kind == parse.And && mayBeNever(args[0]) ||
		slices.Contains([]string{"CASE", "IF", "IIF", "IFNULL", "COALESCE", "ELT"}, e.Name) {
		args = args[:min(len(args), 1)]
	}
	return e == part || slices.ContainsFunc(args, func(arg *parse.Expr) bool { return arg.Encloses(part.Span) && alwaysEvaluates(arg, part) })
}

// mayBeNever reports whether a condition is a constant, as the 1 = 0 of a query builder is, and is not its 1 = 1.
func mayBeNever(e *parse.Expr) bool {
	e = e.Bare()
	if e.Kind == parse.Compare && e.Name == "=" && e.Args[0].Kind == parse.Integer && e.Args[0].Name == e.Args[1].Name {
		return false
	}
	return !e.Contains(func(e *parse.Expr) bool { return e.Kind == parse.Column || e.Query != nil })
}

// drawsInPlace reports whether a query below s may give each statement other values, where one server would compute it once.
func (f *fragment) drawsInPlace(s *plan.Scope) bool {
	return slices.ContainsFunc(s.Children, func(child *plan.Scope) bool {
		once := !child.Correlated && !f.holdsGroup(child)
		return !f.inputs.Materialized(child) && (once && child.Has(plan.MayVary) || f.drawsInPlace(child))
	})
}
