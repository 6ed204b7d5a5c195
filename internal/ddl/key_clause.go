package ddl

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// keyClause is a foreign key as DDL has it. Its Name is empty if it is given none, and its Parent if that lies in another schema.
type keyClause struct {
	catalog.ForeignKey
	// tokens run from its first word, after any ADD, through its last.
	tokens reference
	// index is the name for an index on its columns, if it needs one.
	index string
	// inline is set if it is part of a column's definition, and conditional by MariaDB's IF NOT EXISTS.
	inline, conditional bool
	// unsupported names a part that cannot be enforced across databases.
	unsupported string
}

// keyClauses reads the foreign keys of a CREATE TABLE or an ALTER TABLE.
func (s statement) keyClauses(d dialect.Dialect) (keys []keyClause) {
	for i, t := range s.tokens {
		parent, ok := s.referenceAt(i + 1)
		if !t.Is("REFERENCES") || !ok || len(s.tables) == 0 {
			continue
		}
		k := keyClause{tokens: reference{i, parent.last}}
		k.Table, k.Parent = s.table(d, s.tables[0]), s.table(d, parent)
		if s.at(parent.last + 1).Is("(") {
			k.References, k.tokens.last = s.nameList(parent.last+1), s.skip(parent.last+1)-1
		}
		s.readKeyHead(&k)
		s.readKeyTail(&k)
		keys = append(keys, k)
	}
	return keys
}

// nameList reads the first word of each item between the parentheses that open at a token.
func (s statement) nameList(open int) (names []string) {
	for i, end := open+1, s.skip(open)-1; i < end; i = s.skip(i) {
		if s.at(i-1).IsAny("(", ",") {
			names = append(names, s.at(i).Unquoted())
		}
	}
	return names
}

// itemStart is the first token of the column, constraint or clause that holds a token.
func (s statement) itemStart(i int) int {
	for depth := 0; i > s.tables[0].last+1; i-- {
		switch t := s.at(i - 1); {
		case depth == 0 && t.IsAny("(", ","):
			return i
		case t.Is(")"):
			depth++
		case t.Is("("):
			depth--
		}
	}
	return i
}

// readKeyHead reads what stands before REFERENCES.
func (s statement) readKeyHead(k *keyClause) {
	references, start := k.tokens.first, s.itemStart(k.tokens.first)
	foreign := references - 1
	for foreign >= start && !s.at(foreign).IsAny("FOREIGN", "REFERENCES") {
		foreign--
	}
	if k.inline = foreign < start || !s.at(foreign).Is("FOREIGN"); k.inline {
		for s.at(start).IsAny("ADD", "COLUMN", "IF", "NOT", "EXISTS", "MODIFY") {
			start++
		}
		k.Columns = []string{s.at(start).Unquoted()}
	} else {
		k.tokens.first = foreign
		at := foreign + 2
		if k.conditional = s.at(at).Is("IF"); k.conditional {
			at += 3
		}
		if !s.at(at).Is("(") {
			k.index, at = s.at(at).Unquoted(), at+1
		}
		k.Columns = s.nameList(at)
	}
	if first := k.tokens.first; s.at(first - 1).Is("CONSTRAINT") {
		k.tokens.first--
	} else if s.at(first - 2).Is("CONSTRAINT") {
		k.tokens.first, k.Name, k.index = first-2, s.at(first-1).Unquoted(), s.at(first-1).Unquoted()
	}
}

// readKeyTail reads the actions.
func (s statement) readKeyTail(k *keyClause) {
	for {
		rest := s.tokens[min(k.tokens.last+1, len(s.tokens)):]
		switch {
		case rest.StartsWith("MATCH"), rest.StartsWith("NOT", "DEFERRABLE"), rest.StartsWith("INITIALLY", "IMMEDIATE"):
			k.tokens.last += 2
		case rest.StartsWith("INITIALLY", "DEFERRED"):
			k.tokens.last, k.unsupported = k.tokens.last+2, "INITIALLY DEFERRED"
		case rest.StartsWith("DEFERRABLE"):
			k.tokens.last++
		case rest.StartsWith("ON") && rest.At(1).IsAny("DELETE", "UPDATE") && rest.At(2).IsAny("CASCADE", "RESTRICT", "SET", "NO"):
			words := 1
			if rest.At(2).IsAny("SET", "NO") && len(rest) > 3 {
				words = 2
			}
			action := catalog.Action(strings.ToUpper(rest[2 : 2+words].Joined()))
			if !supported(action) {
				k.unsupported = string(action)
			}
			if k.tokens.last += 2 + words; rest.At(1).Is("DELETE") {
				k.OnDelete = action
			} else {
				k.OnUpdate = action
			}
		default:
			return
		}
	}
}

func supported(a catalog.Action) bool {
	return a == "" || a.Changes() || a == catalog.Restrict || a == catalog.NoAction
}

// without returns the text less some keys.
func (s statement) without(keys []keyClause) string {
	replaced := map[int]string{}
	for _, k := range keys {
		s.remove(replaced, k.tokens, !k.inline)
	}
	return s.splice(replaced)
}

// remove notes some tokens as removed. If they are an item of a list, its ADD and one of its commas go too.
func (s statement) remove(replaced map[int]string, r reference, item bool) {
	if item && s.at(r.first-1).Is("ADD") {
		r.first--
	}
	if _, gone := replaced[r.first-1]; item && s.at(r.first-1).Is(",") && !gone {
		r.first--
	} else if item && s.at(r.last+1).Is(",") {
		r.last++
	}
	for i := r.first; i <= r.last; i++ {
		replaced[i] = ""
	}
}

// indexed lists the columns of each index that a CREATE TABLE or an ALTER TABLE of a server defines. It leaves out prefixes of them.
func (s statement) indexed() (all [][]string) {
	for i, t := range s.tokens {
		if i <= s.tables[0].last || !t.IsAny("KEY", "INDEX", "UNIQUE") || s.at(i-1).IsAny("FOREIGN", "FULLTEXT", "SPATIAL", "UNIQUE", "DROP") {
			continue
		}
		start := s.itemStart(i)
		for s.at(start).IsAny("ADD", "COLUMN") {
			start++
		}
		if column := s.column(reference{start, 0}); column != "" {
			all = append(all, []string{column})
			continue
		}
		open := i
		for open < len(s.tokens) && !s.at(open).Is("(") {
			open++
		}
		if end := s.skip(open); end <= len(s.tokens) && !s.tokens[open+1:end].Has("(") {
			all = append(all, s.nameList(open))
		}
	}
	return all
}

// startsAny reports whether one of some lists of columns starts with these.
func startsAny(lists [][]string, columns []string) bool {
	return slices.ContainsFunc(lists, func(list []string) bool {
		return len(list) >= len(columns) && slices.EqualFunc(list[:len(columns)], columns, strings.EqualFold)
	})
}

func hasName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// indexClause is the index that a server makes for a key whose columns have none.
func (k keyClause) indexClause() string {
	if k.index == "" {
		return "KEY (" + catalog.QuoteAll(k.Columns) + ")"
	}
	return "KEY " + sqltext.Quote(k.index) + " (" + catalog.QuoteAll(k.Columns) + ")"
}

// WithKeys adds a table's foreign keys to its CREATE TABLE as a server prints it: after the indexes, and before the checks.
func WithKeys(d dialect.Dialect, text string, keys []catalog.ForeignKey) string {
	for _, k := range keys {
		s := read(d.Printed(), text)
		all := items(s)
		if len(all) < 2 {
			return text
		}
		before := slices.IndexFunc(all[1:], func(item reference) bool {
			return s.at(item.first).Is("CONSTRAINT") && (s.at(item.first+2).Is("CHECK") || s.at(item.first+1).Unquoted() > k.Name)
		})
		if before < 0 {
			before = len(all) - 2 // the last item is the table's options
		}
		at := s.at(all[before].last).End()
		text = text[:at] + ",\n  " + k.Printed(d) + text[at:]
	}
	return text
}
