package ddl

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

type verb uint8

const (
	other    verb = iota
	otherDDL      // about something else than a table
	createTable
	dropTable
	renameTable
	changeTable   // its definition or its indexes
	maintainTable // TRUNCATE, ANALYZE and OPTIMIZE, which leave the definition alone
)

// statement is DDL of which only the names are understood. A server judges the
// rest, on a trial table.
type statement struct {
	text   string
	tokens classify.Tokens
	verb   verb
	// conditional is set by IF EXISTS and IF NOT EXISTS.
	conditional bool
	tables      []reference
	// index is the token that names the index of a CREATE or DROP INDEX, or 0.
	index int
}

// reference is a table's name, from the token of its schema, if any, through its own.
type reference struct{ first, last int }

func read(d dialect.Dialect, text string) statement {
	whole := classify.One(d.Syntax, text)
	s := statement{text: text, tokens: whole.Tokens}
	if !whole.IsDDL() {
		return s
	}
	first, at := s.at(0), 1
	take := func(words ...string) bool {
		ok := s.at(at).IsAny(words...)
		if ok {
			at++
		}
		return ok
	}
	name := func() reference {
		if take("IF") {
			take("NOT")
			s.conditional = take("EXISTS")
		}
		r := reference{at, at}
		if s.at(at + 1).Is(".") {
			r.last += 2
		}
		at = r.last + 1
		return r
	}
	s.verb = otherDDL
	for take("OR", "REPLACE", "ONLINE", "IGNORE", "UNIQUE", "FULLTEXT", "SPATIAL", "LOCAL", "NO_WRITE_TO_BINLOG") {
	}
	switch {
	case first.IsAny("CREATE", "DROP") && take("INDEX"):
		s.verb, s.index = changeTable, name().last
		if take("USING") {
			at++
		}
		if take("ON") {
			s.tables = []reference{name()}
		}
	case take("TABLE", "TABLES"), first.IsAny("TRUNCATE", "ANALYZE"):
		s.verb = map[string]verb{"CREATE": createTable, "ALTER": changeTable, "DROP": dropTable, "RENAME": renameTable,
			"TRUNCATE": maintainTable, "ANALYZE": maintainTable, "OPTIMIZE": maintainTable}[strings.ToUpper(first.Text)]
		s.tables = []reference{name()}
		for !first.IsAny("CREATE", "ALTER") && take(",", "TO") {
			s.tables = append(s.tables, name())
		}
	}
	s.tables = slices.DeleteFunc(s.tables, func(r reference) bool { return !s.names(r.last) })
	return s
}

func (s statement) at(i int) sqltext.Token { return s.tokens.At(i) }

// names reports whether a token can be a name; SQLite takes a string for one.
func (s statement) names(i int) bool { return s.at(i).IsName() || s.at(i).Kind == sqltext.String }

// table is the name of a reference, or empty if it lies in another schema than home's.
func (s statement) table(d dialect.Dialect, r reference) string {
	if r.first != r.last && !strings.EqualFold(s.at(r.first).Unquoted(), d.Schema) {
		return ""
	}
	return s.at(r.last).Unquoted()
}

// splice returns the text with tokens replaced.
func (s statement) splice(replaced map[int]string) string {
	var out strings.Builder
	at := 0
	for i, t := range s.tokens {
		if with, ok := replaced[i]; ok {
			out.WriteString(s.text[at:t.Start] + with)
			at = t.End()
			if strings.HasPrefix(s.text[at:], "`") {
				out.WriteByte(' ') // or the two quotes would read as one
			}
		}
	}
	return out.String() + s.text[at:]
}

// unsupportedClause names a clause that cannot be repeated for each physical table, or nothing.
func (s statement) unsupportedClause() string {
	for i, t := range s.tokens {
		switch next := s.at(i + 1); {
		case s.index == 0 && i < s.tables[0].first && t.IsAny("REPLACE", "IGNORE"):
			return "OR REPLACE and IGNORE can lose rows; leave the word out"
		case t.Is("SELECT"):
			return "each row must be routed by its values; create the table, then insert the rows"
		case t.Is("REFERENCES"):
			return "a foreign key cannot come with this statement, or lead to another schema; " +
				"add it with ALTER TABLE … ADD FOREIGN KEY, or keep a plain table's with migrations.Adopt"
		case t.Is("RENAME") && !next.IsAny("COLUMN", "INDEX", "KEY") && !s.at(i+2).Is("TO"):
			return cannotRename
		case t.IsAny("EXCHANGE", "CONVERT") && next.IsAny("PARTITION", "TABLE"),
			t.IsAny("DISCARD", "IMPORT") && next.IsAny("TABLESPACE", "PARTITION"):
			return "rows that are moved this way are not routed; insert them instead"
		case t.Kind == sqltext.Param:
			return "DDL takes no arguments; write the values into it"
		}
	}
	return ""
}

// removedRoutingColumn names a routing column that the statement drops or renames, or nothing.
// The trial cannot show that if another column then takes the name.
func (s statement) removedRoutingColumn(rule catalog.Rule) string {
	for i, t := range s.tokens {
		if i == 0 || !t.IsAny("DROP", "CHANGE", "RENAME") {
			continue
		}
		for i++; s.at(i).IsAny("COLUMN", "IF", "EXISTS"); {
			i++
		}
		for _, column := range []string{rule.ID, rule.Key, rule.Parent} {
			is := func(i int) bool { return s.names(i) && strings.EqualFold(s.at(i).Unquoted(), column) }
			if kept := t.Is("CHANGE") && is(i+1) || t.Is("RENAME") && is(i+2); is(i) && !kept && !s.at(i).IsAny("KEY", "INDEX", "CHECK") {
				return column
			}
		}
	}
	return ""
}

const cannotRename = "a sharded table is renamed by a statement that does nothing else; " +
	"send RENAME TABLE a TO b, or ALTER TABLE a RENAME TO b"
