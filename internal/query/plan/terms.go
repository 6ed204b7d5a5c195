package plan

import (
	"slices"

	"github.com/snowshard/snowshard/internal/sql/parse"
)

// term is one of the conditions that a WHERE or an ON joins with AND.
type term struct {
	*parse.Expr // nil for the equality of a USING
	// left and right are set if it equates two columns.
	left, right Ref
	// strict is set if the source that has the term cannot be NULL-extended where it
	// is evaluated. Otherwise it filters the source's rows only if it rejects NULLs.
	strict bool
}

func (p *Plan) conjuncts(list []term, e *parse.Expr) []term {
	if e == nil {
		return list
	}
	e = e.Bare()
	switch {
	case e.Kind == parse.And:
		for _, arg := range e.Args {
			list = p.conjuncts(list, arg)
		}
		return list
	case e.Kind == parse.Compare && (e.Name == "=" || e.Name == "=="):
		return append(list, term{Expr: e, left: p.Ref(e.Args[0]), right: p.Ref(e.Args[1])})
	}
	return append(list, term{Expr: e})
}

// assignTerms gives each source of a scope the terms that its rows must meet to affect the result.
func (p *Plan) assignTerms(s *Scope) {
	joins := s.Joins
	if s.Irregular {
		joins = nil
		for _, source := range s.From {
			source.Nullable = true
		}
	}
	own := make([][]term, len(joins))
	for n, j := range joins {
		own[n] = p.conjuncts(slices.Clone(s.merged[j]), j.On)
		for i := j.Start; i < j.End; i++ {
			if !j.Preserves(i) {
				s.From[i].addTerms(own[n])
			}
			s.From[i].Nullable = s.From[i].Nullable || j.Extends(i)
		}
	}
	s.confines = p.conjuncts(nil, s.Where)
	for _, source := range s.From {
		source.addTerms(s.confines)
	}
	for n, j := range joins {
		if j.Kind == parse.InnerJoin && slices.ContainsFunc(s.From[j.Start:j.End], func(f *Source) bool { return !f.Nullable }) {
			s.confines = append(s.confines, own[n]...)
		}
	}
}

func (s *Source) addTerms(terms []term) {
	for _, t := range terms {
		t.strict = !s.Nullable
		s.terms = append(s.terms, t)
	}
}

// allTerms adds those of the derived tables that the source is read through.
func (s *Source) allTerms() []term {
	terms, seen := s.terms, []*Source{s} // CTEs may name each other in a cycle
	for at := s.Scope; len(at.References) == 1 && !slices.Contains(seen, at.References[0]); at = at.References[0].Scope {
		terms, seen = slices.Concat(terms, at.References[0].terms), append(seen, at.References[0])
	}
	return terms
}

// filtered is Origin for a column that a condition is on. It gives none unless
// leaving out the table's rows that fail the condition changes nothing else.
func (p *Plan) filtered(r Ref) Ref {
	for r.Source != nil && !r.Source.IsTable() {
		derived, inner := r.Source.Derived, p.Inner(r)
		if inner.Source == nil || inner.Source.Scope != derived || len(derived.References) != 1 || !p.partitionedBy(derived, inner) {
			return Ref{}
		}
		r = inner
	}
	return r
}

// partitionedBy reports whether a query's rows with one value of a column come only from input rows with that value.
func (p *Plan) partitionedBy(s *Scope, column Ref) bool {
	q := s.Query
	switch {
	case q.Limit != nil || s.Whole != "" || s.UnknownCalls != nil:
		return false
	case !s.Aggregated && !q.Distinct:
		return true
	case !p.Origin(column).integer():
		return false // equal texts may differ under another collation
	}
	return !s.Aggregated || slices.ContainsFunc(q.GroupBy, func(e *parse.Expr) bool {
		if n, ok := Position(e); ok && n < len(s.Outputs) {
			e = s.Outputs[n].Expr
		}
		return p.Ref(e).Is(column)
	})
}

func (r Ref) integer() bool {
	f := r.Field()
	return r.Routing() == ID || r.Routing() == Parent || f != nil && f.Type.Integer()
}

// pushable reports whether a term reads no other source and gives the same answer twice.
// A subquery in it is left to the caller.
func (p *Plan) pushable(source *Source, t term) bool {
	if t.Expr == nil || !t.strict && !p.rejectsNulls(t.Expr) {
		return false
	}
	return !t.Contains(func(e *parse.Expr) bool { return p.reachesBeyond(e, source) })
}

// DependsOnlyOn reports whether an expression has one value for each row of a table, and needs nothing else.
func (p *Plan) DependsOnlyOn(e *parse.Expr, source *Source) bool {
	return !e.Contains(func(e *parse.Expr) bool { return e.Query != nil || p.reachesBeyond(e, source) })
}

// Repeats reports whether an expression in a statement on one table gives the same answer twice.
func (p *Plan) Repeats(e *parse.Expr, source *Source) bool {
	return !e.Contains(func(e *parse.Expr) bool {
		return e.Query != nil || e.Kind != parse.Column && p.reachesBeyond(e, source)
	})
}

func (p *Plan) reachesBeyond(e *parse.Expr, source *Source) bool {
	switch e.Kind {
	case parse.Column:
		return p.owners[e] != source
	case parse.Call:
		effect := effects[e.Name]
		return !slices.Contains(source.Native, e) && (len(e.Mentions) > 0 || e.Aggregates() || e.Window || effect != pure && effect != fallible)
	}
	return e.Kind == parse.Variable
}

// rejectsNulls reports whether e fails whenever the column on its left is NULL.
func (p *Plan) rejectsNulls(e *parse.Expr) bool {
	compares := e.Kind == parse.Compare && e.Name != "<=>" || e.Kind == parse.Between || e.Kind == parse.In && !e.Negated
	return compares && e.Args[0].Bare().Kind == parse.Column && !e.Contains(func(e *parse.Expr) bool { return e.Query != nil })
}

// OnlyFilters reports whether a MATCH picks the same rows of its table whatever other rows there are.
func (p *Plan) OnlyFilters(s *Scope, match *parse.Expr) bool {
	return match.Boolean && s.Where != nil && isTruthValue(s.Where, match)
}

func isTruthValue(condition, e *parse.Expr) bool {
	condition = condition.Bare()
	logical := condition.Kind == parse.And || condition.Kind == parse.Or || condition.Kind == parse.Not
	return condition == e || logical && slices.ContainsFunc(condition.Args, func(arg *parse.Expr) bool { return isTruthValue(arg, e) })
}
