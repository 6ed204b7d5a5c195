package splice

import (
	"slices"

	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

// Carried rows and unions of periods are derived tables, which MySQL indexes by itself. Some of its
// lookups in such an index give wrong answers. A guard is text that changes no meaning, and keeps it from making them.

func (s *Splicer) addGuards(scope *plan.Scope) {
	if p := s.Router.Plan; !p.Resolved || p.Statement.Executable || s.Dialect.NoIndexLookup() == "" {
		return
	}
	if s.needsLookupGuard(scope) {
		// A HAVING would keep the server from dropping a needless GROUP BY.
		span := parse.At(scope.Query.From.End)
		if scope.IgnoresGroupBy() {
			span = scope.Query.Grouping
		}
		s.add(span, always(func(w *Writer) { w.Text(s.Dialect.NoIndexLookup()) }))
	}
	for _, e := range scope.Exprs {
		e.Walk(func(e *parse.Expr) bool {
			if guard := s.guard(e); guard != nil {
				s.add(e.Span, always(guard))
			}
			return true
		})
	}
}

// needsLookupGuard reports whether a scope is an IN, ANY or ALL subquery that a lookup could answer wrongly.
func (s *Splicer) needsLookupGuard(scope *plan.Scope) bool {
	if scope.Role != plan.Subquery || scope.Scalar() || scope.Exists() || len(scope.Outputs) == 0 || len(scope.From) == 0 ||
		scope.Query.Having != nil || scope.Aggregated && !scope.IgnoresGroupBy() {
		return false
	}
	p := s.Router.Plan
	field := p.Origin(p.Ref(scope.Outputs[0].Expr)).Field()
	switch {
	case len(scope.Outputs) > 1, field != nil && field.Type.Is("BIT"):
		return true
	case len(scope.From) > 1:
		return false
	case scope.Where != nil && (scope.Correlated || scope.From[0].Derived != nil):
		// MySQL indexes a derived table by the WHERE's columns too, and then takes a NULL in any row for a match.
		// It may also drop the WHERE. A semijoin has neither fault, but hints and settings decide whether it makes one.
		return true
	case field == nil:
		return scope.Outputs[0].Expr.Bare().Kind == parse.Column
	}
	return !s.looksUpExactly(scope, field.Type)
}

// looksUpExactly reports whether the left side of an IN loses nothing as a key of its subquery's column.
func (s *Splicer) looksUpExactly(scope *plan.Scope, column dialect.Type) bool {
	if scope.Use.Kind != parse.In {
		return false
	}
	p := s.Router.Plan
	left := p.Origin(p.Ref(scope.Use.Args[0])).Field()
	return left != nil && column.Holds(left.Type)
}

// guard returns what stands for an expression that MySQL gets wrong on a derived table, or nil.
func (s *Splicer) guard(e *parse.Expr) Func {
	switch {
	case s.Dialect.NoIndexLookup() == "":
	case e.Kind == parse.Compare && (e.Name == "=" || e.Name == "<=>") && s.recollatesMember(e):
		// A lookup finds one member of an ENUM, where several may be equal.
		return func(w *Writer) {
			w.Text("((")
			w.Copy(e.Args[0].Span)
			w.Copy(parse.Span{Start: e.Args[0].End, End: e.End})
			w.Text(") + 0)")
		}
	case e.Kind == parse.Call && e.Distinct && len(e.Args) > 1 && e.Name == "COUNT" && slices.ContainsFunc(e.Args, s.isBit):
		// Beside a text, it compares a BIT with that of the last row read.
		return func(w *Writer) {
			var edits []Edit
			for _, arg := range e.Args {
				if s.isBit(arg) {
					edits = append(edits, Edit{parse.At(arg.End), Text(" + 0")})
				}
			}
			w.Copy(e.Span, edits...)
		}
	}
	return nil
}

func (s *Splicer) typeOf(e *parse.Expr) dialect.Type {
	p := s.Router.Plan
	if field := p.Origin(p.Ref(e)).Field(); field != nil {
		return field.Type
	}
	return dialect.Type{}
}

func (s *Splicer) isBit(e *parse.Expr) bool { return s.typeOf(e).Is("BIT") }

// recollatesMember reports whether a comparison may be of an ENUM or a SET, under another collation than its own.
func (s *Splicer) recollatesMember(comparison *parse.Expr) bool {
	return slices.ContainsFunc(comparison.Args, func(side *parse.Expr) bool {
		own := s.typeOf(side)
		return own.Ranked() && comparison.Contains(func(e *parse.Expr) bool {
			collation := s.typeOf(e).Collation
			return e.Name == "COLLATE" || e.Name == "CONVERT" || collation != "" && collation != own.Collation
		})
	})
}
