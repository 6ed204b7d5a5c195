package plan

import (
	"maps"

	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// A planner keeps so many resolved plans, of statements of at most so many tokens.
const maxResolved, maxResolvedTokens = 256, 1000

// resolution is a plan that was resolved with certain columns.
type resolution struct {
	tables Tables
	plan   *Plan
}

// Resolve plans a statement again with its tables' columns known, so that every name has its source.
// That of a read is reused for as long as the very same lists of columns are given, which must never be changed.
// That of a write is the caller's own, and may be changed.
func (pl *Planner) Resolve(p *Plan, tables Tables) (*Plan, error) {
	same := func(a, b []dialect.Field) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }
	if last, ok := pl.resolved.Get(p); ok && maps.EqualFunc(last.tables, tables, same) {
		return last.plan, nil
	}
	resolved := &Plan{Result: p.Result, Resolved: true}
	err := pl.analyze(resolved, p.Statement, tables)
	if err == nil && resolved.Write == nil && p.Statement.Tokens <= maxResolvedTokens {
		pl.resolved.Add(p, resolution{tables, resolved})
	}
	return resolved, err
}
