package ddl

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// trialTable is where a statement is tried, at home, before it touches a user's table.
const trialTable = "snowshard_trial"

// stagePrefix starts the name of the table in which a rebuild has rows converted.
const stagePrefix = catalog.ReservedPrefix + "stage_"

// naming says how one table names the indexes and checks whose names must be
// unique in a database: with its period's suffix, which is a stored format.
//
// A rebuilt table must lie beside the one that it replaces, and cannot rename them afterwards. So it
// takes the other of two suffixes: positive_202612 becomes positive$202612, and the next rebuild turns it back.
type naming struct {
	logical, table string
	alternate      bool
}

func namesOf(logical, table string) naming { return naming{logical: logical, table: table} }

func (n naming) suffix() string {
	switch {
	case n.table == n.logical, strings.HasPrefix(n.table, homeCopyPrefix):
		return ""
	case n.table == trialTable:
		return "_on_trial" // as long as a day's
	case strings.HasPrefix(n.table, stagePrefix):
		return "_on_stage"
	}
	switch suffix := catalog.InGeneration(n.table[max(strings.LastIndexByte(n.table, '_'), 0):], 0); {
	case n.alternate && suffix != "":
		return "$" + suffix[1:]
	case suffix == "_legacy":
		return ""
	default:
		return suffix
	}
}

func (n naming) alternately(is bool) naming {
	n.alternate = is
	return n
}

// inError gives a server's error the names that one plain table would have.
func (n naming) inError(d dialect.Dialect, err error) error {
	return dialect.WithLogicalNames(d, err, dialect.Renaming{Logical: n.logical, Physical: n.table, Suffix: n.suffix()})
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
	if logical, ok := strings.CutSuffix(name, n.alternately(true).suffix()); ok {
		return logical
	}
	return strings.TrimSuffix(name, n.suffix())
}

// IndexNames are the two names that a physical table of SQLite may have for an index of its logical table. They are equally long.
func IndexNames(rule catalog.Rule, table, name string) (plain, alternate string) {
	n := namesOf(rule.Name, table)
	return n.toPhysical(name), n.alternately(true).toPhysical(name)
}

// CheckName is what a physical table calls a CHECK constraint of its logical table.
func CheckName(f *fleet.Fleet, rule catalog.Rule, table, name string) string {
	if !f.Dialect.DDL().SharesCheckNames() {
		return name
	}
	return namesOf(rule.Name, table).toCheck(name)
}

// maxCheckName leaves room for the longest suffix within MySQL's 64 characters.
const maxCheckName = 64 - len("_20060102")

// toCheck is toPhysical for a CHECK constraint. A name that leaves no room for a suffix is cut, and ends
// in a hash of the whole; that is a stored format. An adopted table has no suffix, and keeps its names.
func (n naming) toCheck(name string) string {
	adopted := n.table != n.logical && n.suffix() == ""
	if letters := []rune(name); len(letters) > maxCheckName && !adopted && !strings.HasPrefix(name, n.logical+unnamedCheck) {
		hash := fmt.Sprintf("_%08x", crc32.ChecksumIEEE([]byte(strings.ToLower(name))))
		name = string(letters[:maxCheckName-len(hash)]) + hash
	}
	return n.toPhysical(name)
}

// on rewrites a statement about a logical table for a physical one that has a definition.
func (s statement) on(d dialect.Dialect, def Definition, table string) string {
	return s.moved(d, namesOf(def.rule.Name, def.rule.Name), namesOf(def.rule.Name, table).alternately(def.alternate), def.checks())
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
			changed && before.Is("CONSTRAINT") && slices.ContainsFunc(checks, func(c string) bool {
				return strings.EqualFold(c, name) || strings.EqualFold(c, from.toCheck(name))
			})
		switch {
		case after.Is(".") && strings.EqualFold(name, from.table):
			replaced[i] = sqltext.Quote(to.table)
		case i == s.index && i > 0 && d.DDL().SharesIndexNames():
			replaced[i] = sqltext.Quote(to.toPhysical(from.toLogical(name)))
		case check && d.DDL().SharesCheckNames():
			replaced[i] = sqltext.Quote(to.toCheck(from.toLogical(name)))
		}
	}
	return s.splice(replaced)
}
