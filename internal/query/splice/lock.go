package splice

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// TableLock is the lock for a read of one table of a scope. Of "FOR UPDATE OF a SKIP LOCKED",
// a gets "FOR UPDATE SKIP LOCKED". Another table gets none: with it, rows of that one would be skipped too.
func (s *Splicer) TableLock(source *plan.Source) parse.Lock {
	q := source.Scope.Query
	if q == nil && slices.Contains(s.Router.Plan.Write.Targets, source) {
		return parse.Lock{Mode: parse.LockMode(s.Dialect.Locks().UpdateLock())}
	} else if q == nil {
		return parse.Lock{Mode: parse.LockMode(s.Dialect.Locks().ShareLock())}
	}
	names := func(label string) bool { return s.Dialect.SameTable(label, source.Label()) }
	for _, lock := range q.Locks {
		if lock.Of == nil || slices.ContainsFunc(lock.Of, names) {
			return lock
		}
	}
	return parse.Lock{Mode: parse.LockMode(s.Lock)}
}

// scopeLock is the locking clause of a scope at a site. An OF cannot name a table that stands
// there as a derived one, which has taken its locks already, so it is written anew for the others.
func (s *Splicer) scopeLock(scope *plan.Scope, site Site) string {
	derived := func(source *plan.Source) bool { return source.IsTable() && s.derived(source, site) }
	hasOf := func(lock parse.Lock) bool { return lock.Of != nil }
	if scope.Query == nil || !slices.ContainsFunc(scope.Query.Locks, hasOf) || !slices.ContainsFunc(scope.From, derived) {
		return s.LockOf(scope)
	}
	var clauses []string
	for _, source := range scope.From {
		if lock := s.TableLock(source); source.IsTable() && !derived(source) && hasOf(lock) {
			clauses = append(clauses, strings.TrimSpace(string(lock.Mode)+" OF "+sqltext.Quote(source.Label())+" "+lock.Option))
		}
	}
	return strings.Join(clauses, " ")
}
