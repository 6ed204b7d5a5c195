package compile

import (
	"slices"

	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

// A TIMESTAMP is carried as local time, since no server takes it back in any other form. Where the clocks go
// back, 02:30 stands for two instants. Most SQL sees only the local time; the rest is refused for a row that has the other one.

// withInstant marks a TIMESTAMP whose instant the statement needs.
func (v *exactness) withInstant(t dialect.Type) dialect.Type {
	t.Instant = t.Is("TIMESTAMP") && v.needsInstants()
	return t
}

// needsInstants reports whether a resolved statement could tell two instants with one local time apart.
func (v *exactness) needsInstants() bool {
	if !v.plan.Resolved || !v.repeatsHours {
		return false
	}
	isTimestamp := func(e *parse.Expr) bool { return v.traitsOf(e).timestamp }
	return slices.ContainsFunc(v.plan.Scopes, func(s *plan.Scope) bool {
		shown := slices.ContainsFunc(s.Outputs, func(o plan.Output) bool { return isTimestamp(o.Expr) })
		sorts := func(o parse.Order) bool {
			_, position := plan.Position(o.Expr)
			return isTimestamp(o.Expr) || shown && (position || s.Aliased(o.Expr.Bare()) != nil || s.Query.Arms != nil)
		}
		// MariaDB also compares, groups and stores by the instant. MySQL stores by it unless it checks for zero dates.
		stored := v.stores && (shown || s.Query == nil && slices.ContainsFunc(s.Exprs, isTimestamp))
		grouped := s.Query != nil && (shown && (s.Query.Distinct || s.Role != plan.Top) || slices.ContainsFunc(s.Query.GroupBy, isTimestamp))
		return stored || v.dialect.MariaDB && grouped || slices.ContainsFunc(s.OrderBy, sorts) || s.Has(v.readsInstant)
	})
}

// readsInstant reports whether e itself takes more of a TIMESTAMP than its local time.
func (v *exactness) readsInstant(e *parse.Expr) bool {
	timestamps := 0
	for _, arg := range slices.Concat(e.Args, e.Mentions) {
		if v.traitsOf(arg).timestamp {
			timestamps++
		}
	}
	return timestamps > 0 && (e.Name == "UNIX_TIMESTAMP" || e.Window || e.Modified && e.Name != "CONVERT") ||
		v.dialect.MariaDB && (timestamps > 1 || timestamps > 0 && e.Aggregates())
}
