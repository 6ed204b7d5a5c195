package splice

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// TableLock is the locking clause for a read of one table of a scope. Of "FOR UPDATE OF a SKIP LOCKED",
// a gets "FOR UPDATE SKIP LOCKED". Another table gets none: with it, rows of that one would be skipped too.
func (s *Splicer) TableLock(source *plan.Source) string {
	lock := s.LockOf(source.Scope)
	tokens := sqltext.Tokens(s.Dialect.Syntax, lock)
	for start := 0; start+2 < len(tokens) && tokens[start+2].Is("OF"); {
		end, named := start+2, false
		for end+1 < len(tokens) && tokens[end].IsAny("OF", ",", ".") {
			end += 2
			isSchema := end < len(tokens) && tokens[end].Is(".")
			named = named || !isSchema && s.Dialect.SameTable(tokens[end-1].Unquoted(), source.Label())
		}
		own := "FOR " + strings.ToUpper(tokens[start+1].Text)
		for ; end < len(tokens) && tokens[end].IsAny("NOWAIT", "SKIP", "LOCKED"); end++ {
			own += " " + strings.ToUpper(tokens[end].Text)
		}
		if named {
			return own
		} else if end == len(tokens) {
			return s.Lock
		}
		start, lock = end, s.LockOf(source.Scope)[tokens[end].Start:]
	}
	return lock
}

// scopeLock is the locking clause of a scope at a site. An OF cannot name a table that stands
// there as a derived one, which has taken its locks already, so it is written anew for the others.
func (s *Splicer) scopeLock(scope *plan.Scope, site Site) string {
	lock := s.LockOf(scope)
	derived := func(source *plan.Source) bool { return source.IsTable() && s.derived(source, site) }
	if !slices.ContainsFunc(scope.From, derived) ||
		!slices.ContainsFunc(sqltext.Tokens(s.Dialect.Syntax, lock), func(t sqltext.Token) bool { return t.Is("OF") }) {
		return lock
	}
	var clauses []string
	for _, source := range scope.From {
		if own := strings.Fields(s.TableLock(source)); source.IsTable() && !derived(source) && len(own) > 1 && own[0] == "FOR" {
			clauses = slices.Concat(clauses, own[:2], []string{"OF", sqltext.Quote(source.Label())}, own[2:])
		}
	}
	return strings.Join(clauses, " ")
}
