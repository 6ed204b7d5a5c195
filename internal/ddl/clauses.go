package ddl

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// clause is one of the changes in an ALTER TABLE, such as ADD COLUMN note TEXT.
type clause struct {
	classify.Tokens
	text string
}

// clauses cuts an ALTER TABLE at its commas. It leaves out WAIT, ALGORITHM and LOCK, which say how and not what.
// MySQL's DROP INDEX gives the clause that it stands for, and CREATE INDEX none.
func (s statement) clauses() (all []clause) {
	if s.index > 0 || len(s.tables) == 0 {
		if s.at(0).Is("DROP") {
			all = append(all, clause{s.tokens[:s.index+1], s.source(0, s.index)})
		}
		return all
	}
	first := s.tables[0].last + 1
	if s.at(first).Is("NOWAIT") {
		first++
	} else if s.at(first).Is("WAIT") {
		first += 2
	}
	for i := first; first < len(s.tokens); i = s.skip(i) {
		if i < len(s.tokens) && !s.at(i).IsAny(",", ";") {
			continue
		}
		if end := min(i, len(s.tokens)); end > first && !s.at(first).IsAny("ALGORITHM", "LOCK") {
			all = append(all, clause{s.tokens[first:end], s.source(first, end-1)})
		}
		first = i + 1
	}
	return all
}

// extensible is the statement in a form that takes more clauses after a comma, where the server has such.
func (s statement) extensible(d dialect.Dialect, table string) statement {
	if d.SQLite {
		return read(d, s.source(0, slices.IndexFunc(append(slices.Clip(s.tokens), sqltext.Token{}), ends)-1))
	}
	var texts []string
	for _, c := range s.clauses() {
		texts = append(texts, c.text)
	}
	return read(d, "ALTER TABLE "+sqltext.Quote(table)+" "+strings.Join(texts, ", "))
}

func ends(t sqltext.Token) bool { return t.Kind == sqltext.End || t.Is(";") }

func (s statement) every(test func(clause) bool) bool {
	return !slices.ContainsFunc(s.clauses(), func(c clause) bool { return !test(c) })
}

// addsIndexes reports a statement that does no more than add indexes which are not unique.
func (s statement) addsIndexes() bool {
	if s.index > 0 {
		return s.at(0).Is("CREATE") && !s.tokens[:s.index].Has("UNIQUE", "FULLTEXT", "SPATIAL", "REPLACE")
	}
	return s.every(func(c clause) bool { return c.At(0).Is("ADD") && c.At(1).IsAny("INDEX", "KEY") })
}

// rewritesRows reports a statement that has work to do even if it leaves the definition as it was.
func (s statement) rewritesRows() bool {
	return !s.every(clause.understood) || !s.every(func(c clause) bool { return !c.At(0).IsAny("FORCE", "ENGINE") })
}

// understood reports a clause that changes no row but through the columns that it adds, drops, renames or retypes.
func (c clause) understood() bool {
	known := c.At(0).IsAny("ADD", "DROP", "MODIFY", "CHANGE", "RENAME", "ALTER", "CONVERT", "FORCE", "ENGINE", "COMMENT", "DEFAULT",
		"CHARACTER", "CHARSET", "COLLATE", "ROW_FORMAT", "KEY_BLOCK_SIZE", "AUTO_INCREMENT")
	return known && !c.Has("PARTITION", "PARTITIONING", "VERSIONING", ".")
}

// changesOnlyMetadata reports a clause for which ALGORITHM=INPLACE touches no row, unless a column moves or changes what it allows.
func (c clause) changesOnlyMetadata() bool {
	if c.At(0).IsAny("MODIFY", "CHANGE") {
		return !c.Has("UNIQUE", "KEY", "AUTO_INCREMENT", "AS")
	}
	return c.At(0).IsAny("RENAME", "ALTER") || c.At(0).Is("COMMENT") && len(c.Tokens) <= 3 ||
		c.At(0).Is("DROP") && c.At(1).IsAny("INDEX", "KEY", "CONSTRAINT", "CHECK")
}

// takesAway returns the column that the clause drops or renames, if any, and its new name.
func (c clause) takesAway() (column, newName string) {
	at := 1
	if !c.At(at).Is("COLUMN") && len(c.Tokens) > 2 && !c.At(0).Is("CHANGE") &&
		c.At(at).IsAny("INDEX", "KEY", "PRIMARY", "FOREIGN", "CHECK", "CONSTRAINT") {
		return "", ""
	}
	for c.At(at).IsAny("COLUMN", "IF", "EXISTS") {
		at++
	}
	at = c.unqualified(at)
	switch verb := c.At(0); {
	case verb.Is("DROP"):
		return c.At(at).Unquoted(), ""
	case verb.Is("CHANGE"):
		return c.At(at).Unquoted(), c.At(c.unqualified(at + 1)).Unquoted()
	case verb.Is("RENAME"):
		return c.At(at).Unquoted(), c.At(at + 2).Unquoted()
	}
	return "", ""
}

// unqualified is the last token of the name that starts at one. MariaDB lets a column's have its table's before it.
func (c clause) unqualified(at int) int {
	for c.At(at + 1).Is(".") {
		at += 2
	}
	return at
}

// origin returns the column of a table from which one of the changed table takes its values. It is false for a new column.
func (s statement) origin(name string, before []dialect.Column) (dialect.Column, bool) {
	from := name
	for _, c := range s.clauses() {
		switch column, newName := c.takesAway(); {
		case !slices.ContainsFunc(before, named(column)):
		case strings.EqualFold(newName, name):
			return before[slices.IndexFunc(before, named(column))], true
		case strings.EqualFold(column, name):
			from = ""
		}
	}
	if i := slices.IndexFunc(before, named(from)); i >= 0 {
		return before[i], true
	}
	return dialect.Column{}, false
}
