package splice

import (
	"cmp"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// copyQuery is Copy for a span that holds q. It keeps the names of result columns
// that are called by their own text, where that text may change.
func (w *Writer) copyQuery(span parse.Span, q *parse.Query, edits ...Edit) {
	edits = w.names(slices.Clone(edits), w.splicer.Router.Plan.Scope(q))
	slices.SortStableFunc(edits, func(a, b Edit) int { return cmp.Compare(a.Start, b.Start) })
	w.Copy(span, edits...)
}

func (w *Writer) names(edits []Edit, s *plan.Scope) []Edit {
	for _, child := range s.Children {
		// A materialized query has its names already, and an edit within it would undo its rule.
		naming := child.Role == plan.Derived || child.Role == plan.Arm && child.Query == s.Query.Arms[0]
		if naming && !w.splicer.Router.Inputs.Materialized(child) {
			edits = w.names(edits, child)
		}
	}
	changes := func(e *parse.Expr) bool { return e.Query != nil || plan.IsNative(e) || w.splicer.guard(e) != nil }
	for _, item := range s.Query.Items {
		if item.Alias == "" && item.Expr.Contains(changes) {
			name := sqltext.Quote(w.splicer.columnName(item.Name))
			edits = append(edits, Edit{parse.At(item.End), Literal(" AS ", name)})
		}
	}
	return edits
}

// columnName cuts a name as the server does.
func (s *Splicer) columnName(name string) string {
	if most := s.Dialect.Grammar().MaxLabel; len(name) > most {
		return strings.ToValidUTF8(name[:most], "")
	}
	return name
}

// addStars lists the columns of a star, if a derived table shows columns that its table hides from one, or has another label.
func (s *Splicer) addStars(scope *plan.Scope) {
	differs := func(source *plan.Source) bool { return source.Hides() || source.StandIn != source.Label() }
	if scope.Query == nil || scope.Outputs == nil || !slices.ContainsFunc(scope.From, differs) {
		return
	}
	for i := range scope.Query.Items {
		item := &scope.Query.Items[i]
		if item.Expr.Kind != parse.Star || scope.Exists() {
			continue
		}
		own := slices.DeleteFunc(slices.Clone(scope.Outputs), func(o plan.Output) bool { return o.Item != item })
		s.add(item.Span, always(func(w *Writer) { w.List(len(own), func(i int) { w.Expr(own[i].Expr) }) }))
	}
}
