package plan

import (
	"slices"

	"github.com/snowshard/snowshard/internal/sql/parse"
)

// Reference is a join that finds at most one row of a table, by its primary key:
//
//	LEFT JOIN customers ON customers.id = orders.customer_id AND customers.deleted_at IS NULL
type Reference struct {
	// From is an integer column of an earlier source, and To is the key, which is an integer too.
	From, To Ref
}

// References returns one for each source after the first, or nil unless the scope of a resolved
// plan is no more than that: each condition is one of their equalities, or is Pushable to its table.
func (p *Plan) References(s *Scope) (references []Reference) {
	if s.Irregular || len(s.Joins) != len(s.From)-1 {
		return nil
	}
	for _, t := range p.conjuncts(nil, s.Where) {
		if !slices.ContainsFunc(s.From, func(source *Source) bool { return !source.Nullable && slices.Contains(source.Pushable, t.Expr) }) {
			return nil
		}
	}
	for n, j := range s.Joins {
		to := s.From[n+1]
		if j.Start != 0 || j.Mid != n+1 || j.End != n+2 || j.Merges() || j.Kind != parse.InnerJoin && j.Kind != parse.LeftJoin {
			return nil
		}
		terms := slices.DeleteFunc(p.conjuncts(nil, j.On), func(t term) bool { return slices.Contains(to.Pushable, t.Expr) })
		if len(terms) != 1 {
			return nil
		}
		r := Reference{terms[0].left, terms[0].right}
		if r.From.Source == to {
			r.From, r.To = r.To, r.From
		}
		if r.To.Source != to || !slices.Contains(s.From[:n+1], r.From.Source) || !r.From.integer() || !r.To.integer() || !r.To.Identifies() {
			return nil
		}
		references = append(references, r)
	}
	return references
}

// Identifies reports whether no two rows of a logical table are equal in a column.
func (r Ref) Identifies() bool {
	other := func(f *Field) bool { return f.Primary && f != r.Field() }
	return r.Field() != nil && r.Field().Primary && !slices.ContainsFunc(r.Source.Fields, other) &&
		(r.Source.Logical == nil || r.Routing() == ID || r.Routing() != NoColumn && r.Source.Logical.NoID)
}
