package splice

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

func comment(hints string) string {
	if hints == "" {
		return ""
	}
	return "/*+ " + hints + " */ "
}

// addHints gives a query the optimizer hints that keep its meaning on other tables than it was written for.
func (s *Splicer) addHints(scope *plan.Scope) {
	if scope.Query == nil || scope.Query.Head.Empty() || s.Router.Plan.Statement.Executable {
		return
	}
	for _, option := range scope.Query.Outermost {
		s.add(option, always(func(*Writer) {}))
	}
	hints := s.semijoinHint(scope)
	if scope.Aggregated || scope.Whole != "" {
		hints = strings.TrimSpace(hints + " " + s.GroupHint)
	}
	if hints == "" {
		return
	}
	// A server reads only the first comment of hints, so they join the user's own.
	head := scope.Query.Head
	span, text := parse.Span{Start: head.Start, End: head.Start + len("SELECT")}, "SELECT "+comment(hints)
	if i := strings.Index(s.Router.Plan.Statement.Source(head), "/*+"); i >= 0 {
		span, text = parse.Span{Start: head.Start + i, End: head.Start + i + len("/*+")}, "/*+ "+hints+" "
	}
	s.add(span, func(site Site) Func {
		if site.Sample {
			return nil
		}
		return func(w *Writer) { w.Text(text) }
	})
}

// semijoinHint keeps MySQL from making a semijoin of a subquery on the optional
// side of an outer join, or is empty. There 8.4.2 may drop the subquery's WHERE, or
// repeat rows for carried duplicates; and physical tables get other plans than one would.
func (s *Splicer) semijoinHint(scope *plan.Scope) string {
	outerJoins := func(scope *plan.Scope) bool {
		return slices.ContainsFunc(scope.From, func(f *plan.Source) bool { return f.Nullable })
	}
	if scope.Role != plan.Subquery || scope.Scalar() || !mayBeOptional(scope) || !slices.ContainsFunc(s.Router.Plan.Scopes, outerJoins) {
		return ""
	}
	return s.Dialect.NoSemijoin()
}

// mayBeOptional reports whether a scope lies in an ON or in a derived table.
func mayBeOptional(s *plan.Scope) bool {
	for ; s.Parent != nil; s = s.Parent {
		inOn := func(j *parse.Join) bool { return j.On != nil && j.On.Encloses(s.Query.Span) }
		if s.Role == plan.Derived || slices.ContainsFunc(s.Parent.Joins, inOn) {
			return true
		}
	}
	return false
}
