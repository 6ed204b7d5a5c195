package schema

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sqltext"
)

// trialTable is where a statement is tried, at home, before it touches a user's table.
const trialTable = "snowshard_trial"

// naming says how one table names the indexes and checks whose names must be
// unique in a database: with its period's suffix, which is a stored format.
type naming struct{ logical, table string }

func (n naming) suffix() string {
	if n.table == trialTable {
		return "_on_trial" // as long as a day's
	}
	if suffix := n.table[len(n.logical):]; suffix != "_legacy" {
		return suffix
	}
	return ""
}

// MySQL calls an unnamed check <table>_chk_<n>, and renames it with its table.
const unnamedCheck = "_chk_"

func (n naming) toPhysical(name string) string {
	if number, ok := strings.CutPrefix(name, n.logical+unnamedCheck); ok {
		return n.table + unnamedCheck + number
	}
	return name + n.suffix()
}

func (n naming) toLogical(name string) string {
	if number, ok := strings.CutPrefix(name, n.table+unnamedCheck); ok {
		return n.logical + unnamedCheck + number
	}
	return strings.TrimSuffix(name, n.suffix())
}

// IndexName is what a physical table calls an index of its logical table.
func IndexName(f *fleet.Fleet, rule catalog.Rule, table, name string) string {
	if !f.Dialect.SharesIndexNames() {
		return name
	}
	return naming{rule.Name, table}.toPhysical(name)
}

// LogicalIndexName undoes IndexName.
func LogicalIndexName(f *fleet.Fleet, rule catalog.Rule, table, name string) string {
	if !f.Dialect.SharesIndexNames() {
		return name
	}
	return naming{rule.Name, table}.toLogical(name)
}

// CheckName is what a physical table calls a CHECK constraint of its logical table.
func CheckName(f *fleet.Fleet, rule catalog.Rule, table, name string) string {
	if !f.Dialect.SharesCheckNames() {
		return name
	}
	return naming{rule.Name, table}.toPhysical(name)
}

// moved rewrites a statement about one table for another. Checks are the names
// of the first one's CHECK constraints, which DROP CONSTRAINT does not tell from others.
func (s statement) moved(d dialect.Dialect, from, to naming, checks []string) string {
	replaced := map[int]string{}
	for _, r := range s.tables {
		for i := r.first; i < r.last; i++ {
			replaced[i] = ""
		}
		replaced[r.last] = sqltext.Quote(to.table)
	}
	for i, t := range s.tokens {
		if _, done := replaced[i]; done || !s.names(i) {
			continue
		}
		name, before, after := t.Unquoted(), s.at(i-1), s.at(i+1)
		changed := s.at(i-2).IsAny("DROP", "ALTER")
		check := before.Is("CONSTRAINT") && after.Is("CHECK") || changed && before.Is("CHECK") ||
			changed && before.Is("CONSTRAINT") && slices.ContainsFunc(checks, func(c string) bool { return strings.EqualFold(c, name) })
		switch {
		case after.Is(".") && strings.EqualFold(name, from.table):
			replaced[i] = sqltext.Quote(to.table)
		case i == s.index && i > 0 && d.SharesIndexNames(), check && d.SharesCheckNames():
			replaced[i] = sqltext.Quote(to.toPhysical(from.toLogical(name)))
		}
	}
	return s.splice(replaced)
}
