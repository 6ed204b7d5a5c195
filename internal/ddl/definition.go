package ddl

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Definition is a table as its server would make it anew, under its logical
// name, with the ID and parent columns as a period needs them: 64 bits wide and
// not numbered by the server. An adopted table thus reads like its periods.
type Definition struct {
	dialect    dialect.Dialect
	rule       catalog.Rule
	statements []statement
	// parts are the columns, in order, then the rest, sorted; all spelled one way.
	parts   []string
	columns []string
	// narrow is set if the table itself has an ID or parent of fewer than 64 bits.
	narrow bool
	// numbered is set if the table itself has AUTO_INCREMENT on its ID, or on what places its rows instead.
	numbered bool
	// shares is set if the table has names that must be unique in its database, and alternate if they have that suffix of a naming.
	shares, alternate bool
}

// Define reads the definition of a physical table.
func Define(ctx context.Context, d dialect.Dialect, q dialect.Querier, rule catalog.Rule, table string) (Definition, error) {
	texts, err := d.DDL().Definition(ctx, q, table)
	if err != nil {
		return Definition{}, err
	}
	d = d.Printed()
	def := Definition{dialect: d, rule: rule}
	for _, text := range texts {
		printed := read(d, text)
		for _, name := range printed.sharedNames(d) {
			if !strings.HasPrefix(name, table+unnamedCheck) {
				def.shares, def.alternate = true, strings.HasSuffix(name, namesOf(rule.Name, table).alternately(true).suffix())
			}
		}
		s := read(d, printed.moved(d, namesOf(rule.Name, table), namesOf(rule.Name, rule.Name), nil))
		if s.verb == createTable {
			replaced := forPeriods(d, s, rule)
			for i, with := range replaced {
				def.narrow = def.narrow || with != "" && !s.at(i).Is(with)
				def.numbered = def.numbered || s.at(i).IsAny("AUTO_INCREMENT", "AUTOINCREMENT") && !s.at(i+1).Is("=")
			}
			s = read(d, s.splice(replaced))
		}
		def.statements = append(def.statements, s)
	}
	if len(texts) == 0 || def.statements[0].verb != createTable {
		return def, fmt.Errorf("%s is not an ordinary table", table)
	}
	def.columns, def.parts = def.normalize()
	return def, nil
}

// items cuts a CREATE TABLE into its columns and constraints, and last its options.
func items(s statement) (all []reference) {
	depth, first := 0, 0
	for i, t := range s.tokens {
		switch {
		case t.Is("("):
			depth++
			if depth == 1 {
				first = i + 1
			}
		case depth == 1 && t.IsAny(",", ")"):
			if all, first = append(all, reference{first, i - 1}), i+1; t.Is(")") {
				return append(all, reference{first, len(s.tokens) - 1})
			}
		case t.Is(")"):
			depth--
		}
	}
	return all
}

// column is the name of the column that an item declares, or empty.
func (s statement) column(item reference) string {
	if t := s.at(item.first); s.at(item.last+1).Kind != sqltext.End &&
		!t.IsAny("PRIMARY", "UNIQUE", "KEY", "INDEX", "FULLTEXT", "SPATIAL", "CONSTRAINT", "CHECK", "FOREIGN") {
		return t.Unquoted()
	}
	return ""
}

func forPeriods(d dialect.Dialect, s statement, rule catalog.Rule) map[int]string {
	replaced := map[int]string{}
	for _, item := range items(s) {
		name := s.column(item)
		id := name != "" && strings.EqualFold(name, rule.ID)
		for i := item.first; i <= item.last; i++ {
			switch t := s.at(i); {
			case name == "" && t.Is("AUTO_INCREMENT") && s.at(i+1).Is("="):
				replaced[i], replaced[i+1], replaced[i+2] = "", "", ""
			case name == "" && t.Is("TABLESPACE") && strings.HasPrefix(s.at(i+1).Unquoted(), "innodb_"):
				// MySQL starts to print its default placement once a table has been altered.
				replaced[i], replaced[i+1] = "", ""
			case strings.EqualFold(name, rule.Address()) && t.IsAny("AUTO_INCREMENT", "AUTOINCREMENT"):
				replaced[i] = ""
			}
		}
		bits := dialect.IntegerBits[s.at(item.first+1).Text]
		if holdsID := id || name != "" && strings.EqualFold(name, rule.Parent); holdsID && !d.SQLite && bits > 0 {
			replaced[item.first+1] = "bigint"
			if s.at(item.first + 2).Is("(") {
				replaced[item.first+2], replaced[item.first+3], replaced[item.first+4] = "", "", ""
			}
		}
	}
	return replaced
}

// normalize leaves out what a server prints differently for equal tables: MySQL
// repeats a column's character set and collation once they have been stated.
func (def Definition) normalize() (names, parts []string) {
	create := def.statements[0]
	all := items(create)
	collation := ""
	if len(all) > 0 && !def.dialect.SQLite {
		collation = create.collation(all[len(all)-1])
	}
	words := func(s statement, item reference) string {
		var words []string
		for i := item.first; i <= item.last; i++ {
			switch t := s.at(i); {
			case t.Is("CHARACTER") && s.at(i+3).Is("COLLATE"):
				i += 2
			case t.Is("COLLATE") && collation != "" && s.at(i+1).Text == collation:
				i++
			default:
				if t.IsName() {
					t.Text = t.Unquoted()
				}
				words = append(words, t.Text)
			}
		}
		return strings.NewReplacer(" ( ", "(", "( ", "(", " )", ")", " ,", ",").Replace(strings.Join(words, " "))
	}
	var columns, rest []string
	for _, item := range all {
		if text := words(create, item); create.column(item) != "" {
			names, columns = append(names, create.column(item)), append(columns, text)
		} else if text != "" {
			rest = append(rest, text)
		}
	}
	for _, index := range def.statements[1:] {
		rest = append(rest, words(index, reference{0, len(index.tokens) - 1}))
	}
	slices.Sort(rest)
	return names, append(columns, rest...)
}

func (s statement) collation(item reference) string {
	for i, depth := item.first, 0; i < item.last; i++ {
		switch t := s.at(i); {
		case t.Is("("):
			depth++
		case t.Is(")"):
			depth--
		case t.Is("COLLATE") && depth == 0 && s.at(i+1).Is("="):
			return s.at(i + 2).Unquoted()
		case t.Is("COLLATE") && depth == 0:
			return s.at(i + 1).Unquoted()
		}
	}
	return ""
}

// collation is the one that a column's own text names.
func (def Definition) collation(column string) string {
	create := def.statements[0]
	for _, item := range items(create) {
		if strings.EqualFold(create.column(item), column) {
			return create.collation(item)
		}
	}
	return ""
}

func (def Definition) checks() (names []string) {
	for _, s := range def.statements {
		names = append(names, s.checks()...)
	}
	return names
}

func (s statement) checks() (names []string) {
	for i, t := range s.tokens {
		if t.Is("CONSTRAINT") && s.at(i+2).Is("CHECK") {
			names = append(names, s.at(i+1).Unquoted())
		}
	}
	return names
}

// sharedNames are those in a part of a definition that no other table of the database can have.
func (s statement) sharedNames(d dialect.Dialect) []string {
	switch {
	case d.DDL().SharesCheckNames():
		return s.checks()
	case d.DDL().SharesIndexNames() && s.index > 0:
		return []string{s.at(s.index).Unquoted()}
	}
	return nil
}

// indexNames lists MySQL's plain indexes, and those of SQLite that have a statement of their own.
func (def Definition) indexNames() (names []string) {
	create := def.statements[0]
	for _, item := range items(create) {
		if create.at(item.first).Is("KEY") {
			names = append(names, create.at(item.first+1).Unquoted())
		}
	}
	for _, s := range def.statements[1:] {
		names = append(names, s.at(s.index).Unquoted())
	}
	return names
}

func (def Definition) hasIndex(name string) bool {
	return slices.ContainsFunc(def.indexNames(), func(index string) bool { return strings.EqualFold(index, name) })
}

// plainlyNamed is the definition as a table has it that create has made.
func (def Definition) plainlyNamed() Definition {
	def.alternate = false
	return def
}

// Statements yields the definition's text, CREATE TABLE first. On SQLite each index follows, with its name.
func (def Definition) Statements() iter.Seq2[string, string] {
	return func(yield func(index, text string) bool) {
		for _, s := range def.statements {
			index := ""
			if s.index > 0 {
				index = s.at(s.index).Unquoted()
			}
			if !yield(index, s.text) {
				return
			}
		}
	}
}

// key is equal for equal definitions.
func (def Definition) key() string { return strings.Join(def.parts, "\n") }

// beyond lists the parts that def has and other lacks.
func (def Definition) beyond(other Definition) []string {
	return slices.DeleteFunc(slices.Clone(def.parts), func(part string) bool { return slices.Contains(other.parts, part) })
}

// Differences says how def departs from want, or nothing.
func (def Definition) Differences(want Definition) string {
	var found []string
	for _, part := range want.beyond(def) {
		found = append(found, "lacks "+part)
	}
	for _, part := range def.beyond(want) {
		found = append(found, "has "+part)
	}
	if found == nil && def.key() != want.key() {
		return "has its columns in another order"
	}
	return strings.Join(found, "; ")
}

// create makes a physical table with this definition.
func (def Definition) create(ctx context.Context, q dialect.Querier, table string) error {
	return def.createBeside(ctx, q, table, Definition{})
}

// createBeside is create for the copy of a physical table that has the definition original.
func (def Definition) createBeside(ctx context.Context, q dialect.Querier, table string, original Definition) error {
	to := namesOf(def.rule.Name, table).alternately(original.shares && !original.alternate)
	var texts []string
	for _, s := range def.statements {
		texts = append(texts, s.moved(def.dialect, namesOf(def.rule.Name, def.rule.Name), to, nil))
	}
	return def.dialect.DDL().ExecPrinted(ctx, q, texts)
}
