package dialect

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Blueprint is a physical table's definition, taken apart so that scratch tables can be made like it.
// A scratch table is a temporary one on which a user's write runs as it was written.
type Blueprint struct {
	Columns []BlueprintColumn
	// Keys are its primary key and unique indexes.
	Keys []BlueprintKey
	// Schema is set by the caller for a table at home that lies in another, and Ignores if its rows are changed under IGNORE.
	Schema  string
	Ignores bool

	d       Dialect
	sqlMode string
	others  []clause // CHECK constraints and plain indexes
	options string
	// omitsIndexes is set if the table has one that a scratch table cannot.
	omitsIndexes bool
}

// BlueprintColumn is a column of a Blueprint.
type BlueprintColumn struct {
	Field
	// Computed is set for a generated column, and OnUpdate for one that any change of its row sets.
	Computed, OnUpdate bool
	// Routes is set by the caller for the key, whose image must be text that the router can hash.
	Routes bool

	clause
}

// BlueprintKey is a primary key or a unique index.
type BlueprintKey struct {
	Parts   []KeyPart
	Primary bool
	// Partial is set if its values depend on more than the columns of Parts.
	Partial bool

	sql      string // as a clause of CREATE TABLE or, if separate, what follows the table in CREATE UNIQUE INDEX
	separate bool
	name     string // on a server, quoted
	// expressions are its other parts, and tokens all that follows its name.
	expressions []clause
	tokens      []sqltext.Token
}

// clause is one item of a CREATE TABLE.
type clause struct {
	sql    string
	tokens []sqltext.Token
}

func (c clause) has(words ...string) bool {
	return slices.ContainsFunc(c.tokens, func(t sqltext.Token) bool { return t.IsAny(words...) })
}

func (c clause) names(column string) bool {
	return slices.ContainsFunc(c.tokens[1:], func(t sqltext.Token) bool { return t.IsName() && strings.EqualFold(t.Unquoted(), column) })
}

// computesFrom reports whether the expression after a column's AS or DEFAULT names another.
func (c BlueprintColumn) computesFrom(column string) bool {
	start := slices.IndexFunc(c.tokens, func(t sqltext.Token) bool { return t.IsAny("AS", "DEFAULT") })
	if start < 0 {
		return false
	}
	rest := c.tokens[start:]
	if end := slices.IndexFunc(rest, func(t sqltext.Token) bool { return t.IsAny("CHECK", "REFERENCES") }); end >= 0 {
		rest = rest[:end]
	}
	return clause{tokens: rest}.names(column)
}

// BlueprintQuery returns a query for the rows that NewBlueprint reads. A table that is being renamed may still have its former name.
func BlueprintQuery(d Dialect, schema, table, former string) (query string, args []string) {
	if d.SQLite {
		return "SELECT name, sql FROM sqlite_master WHERE tbl_name IN (?, ?) AND sql IS NOT NULL ORDER BY type DESC", []string{table, former}
	}
	return DefinitionQuery(schema, table), nil
}

// NewBlueprint reads the rows of BlueprintQuery, given the table's fields and the session's sql_mode.
func NewBlueprint(d Dialect, rows [][]string, fields []Field, sqlMode string) *Blueprint {
	b := &Blueprint{d: d, sqlMode: sqlMode}
	for i, row := range rows {
		text := asTyped(d, row[1])
		tokens := sqltext.Tokens(d.Syntax, text)
		open := slices.IndexFunc(tokens, func(t sqltext.Token) bool { return t.Is("(") })
		if open < 0 {
			continue
		}
		clauses, rest := enclosed(text, tokens[open:])
		if i == 0 {
			b.readTable(text, clauses, fields)
			if d.SQLite && (clause{tokens: rest}).has("STRICT") {
				b.options = " STRICT"
			}
		} else if tokens[1].Is("UNIQUE") {
			key := readKey(text, tokens[open:])
			key.sql, key.separate, key.Partial = text[tokens[open].Start:], true, key.Partial || len(rest) > 0
			b.Keys = append(b.Keys, key)
		}
	}
	return b
}

// asTyped rewrites the strings of a printed definition, so that the session that printed it reads them back unchanged. A server
// escapes with backslashes in every sql_mode, and names a string's character set even once it has converted it to the session's.
func asTyped(d Dialect, definition string) string {
	if d.SQLite {
		return definition
	}
	printed := d.Syntax
	printed.NoBackslashEscapes = false
	var text strings.Builder
	tokens, copied := sqltext.Tokens(printed, definition), 0
	for i, t := range tokens {
		if t.Kind != sqltext.String {
			continue
		}
		start, literal := t.Start, t.Text
		if i > 0 && tokens[i-1].IsAny("_UTF8MB4", "_UTF8MB3") && !utf8.ValidString(literal) {
			start = tokens[i-1].Start
		}
		if d.NoBackslashEscapes {
			literal = "'" + strings.ReplaceAll(printed.Value(t), "'", "''") + "'"
		}
		text.WriteString(definition[copied:start] + literal)
		copied = t.End()
	}
	return text.String() + definition[copied:]
}

// enclosed cuts what the leading parentheses hold at its commas, and also returns the tokens after them.
func enclosed(text string, tokens []sqltext.Token) (clauses []clause, rest []sqltext.Token) {
	for i, start, depth := 0, 1, 0; i < len(tokens); i++ {
		if tokens[i].Is("(") {
			depth++
		} else if tokens[i].Is(")") {
			depth--
		}
		if i > start && (depth == 0 || depth == 1 && tokens[i].Is(",")) {
			clauses, start = append(clauses, clause{text[tokens[start].Start:tokens[i].Start], tokens[start:i]}), i+1
		}
		if depth == 0 {
			return clauses, tokens[i+1:]
		}
	}
	return clauses, nil
}

func (b *Blueprint) readTable(text string, clauses []clause, fields []Field) {
	var serversOwn bool // a generated invisible primary key, whose values repeat from table to table
	for _, c := range clauses {
		words := c.tokens
		if words[0].Is("CONSTRAINT") && len(words) > 2 {
			words = words[2:]
		}
		field := slices.IndexFunc(fields, func(f Field) bool { return strings.EqualFold(f.Name, c.tokens[0].Unquoted()) })
		switch {
		case words[0].Is("PRIMARY") && serversOwn, words[0].IsAny("FULLTEXT", "SPATIAL") && !b.d.SQLite:
			b.omitsIndexes = true
		case words[0].IsAny("PRIMARY", "UNIQUE"):
			open := slices.IndexFunc(words, func(t sqltext.Token) bool { return t.Is("(") })
			key := readKey(text, words[open:])
			key.sql, key.Primary, key.name = c.sql, words[0].Is("PRIMARY"), "PRIMARY"
			if !key.Primary {
				key.name = words[open-1].Text
			}
			b.Keys = append(b.Keys, key)
		case words[0].Is("CHECK"), words[0].Is("KEY") && !b.d.SQLite:
			b.others = append(b.others, c)
		case field < 0, words[0].Is("FOREIGN") && !b.d.SQLite:
		case c.has("AUTO_INCREMENT") && fields[field].Invisible:
			serversOwn = true
		default:
			b.readColumn(c, fields[field])
		}
	}
}

func readKey(text string, tokens []sqltext.Token) (key BlueprintKey) {
	parts, _ := enclosed(text, tokens)
	key.tokens = tokens
	for _, p := range parts {
		part, rest := KeyPart{Column: p.tokens[0].Unquoted()}, p.tokens[1:]
		if len(rest) > 2 && rest[0].Is("(") && rest[1].Kind == sqltext.Number && p.tokens[0].Kind == sqltext.Name {
			part.Prefix, _ = strconv.Atoi(rest[1].Text) // the server's own digits
			rest = rest[3:]
		}
		if len(rest) > 1 && rest[0].Is("COLLATE") {
			part.Collation, rest = rest[1].Text, rest[2:]
		}
		if p.tokens[0].IsName() && (len(rest) == 0 || rest[0].IsAny("ASC", "DESC", "AUTOINCREMENT")) {
			key.Parts = append(key.Parts, part)
		} else {
			key.Partial, key.expressions = true, append(key.expressions, p)
		}
	}
	return key
}

// readColumn moves the keys that SQLite lets a column declare out of its text.
func (b *Blueprint) readColumn(c clause, field Field) {
	column := BlueprintColumn{Field: field, clause: c}
	text, offset := []byte(c.sql), c.tokens[0].Start
	for i, depth := 1, 0; i < len(c.tokens); i++ {
		switch t := c.tokens[i]; {
		case t.Is("("):
			depth++
		case t.Is(")"):
			depth--
		case depth > 0:
		case t.Is("AS"):
			column.Computed = true
		case t.Is("REFERENCES"): // a copy has no parents
			copy(text[t.Start-offset:], strings.Repeat(" ", c.tokens[endOfReference(c.tokens, i)].End()-t.Start))
		case t.Is("UPDATE"):
			column.OnUpdate = !b.d.SQLite
		case t.IsAny("PRIMARY", "UNIQUE", "AUTO_INCREMENT"):
			end, keyWords := i+1, []string{"KEY", "ASC", "DESC", "ON", "CONFLICT", "AUTOINCREMENT"}
			for end < len(c.tokens) && (c.tokens[end].IsAny(keyWords...) || c.tokens[end-1].Is("CONFLICT")) {
				end++
			}
			copy(text[t.Start-offset:], strings.Repeat(" ", c.tokens[end-1].End()-t.Start))
			if !t.Is("AUTO_INCREMENT") {
				b.Keys = append(b.Keys, newKey(t.Is("PRIMARY"), field.Name))
			}
		}
	}
	column.sql = string(text)
	b.Columns = append(b.Columns, column)
	if field.Type.Collation != "" && !b.d.SQLite && !field.Type.opaque && !c.has("CHARACTER", "COLLATE") {
		b.options = " DEFAULT COLLATE=" + field.Type.Collation
	}
}

func newKey(primary bool, columns ...string) BlueprintKey {
	key, names := BlueprintKey{Primary: primary, sql: "UNIQUE"}, make([]string, len(columns))
	if primary {
		key.sql = "PRIMARY KEY"
	}
	for i, column := range columns {
		key.Parts, names[i] = append(key.Parts, KeyPart{Column: column}), sqltext.Quote(column)
	}
	key.sql += " (" + strings.Join(names, ", ") + ")"
	return key
}

// KeyOn returns the table's key on some columns, or else a new one.
func (b *Blueprint) KeyOn(columns []int) BlueprintKey {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = b.Columns[column].Name
	}
	for _, key := range b.Keys {
		if !key.Partial && len(key.Parts) == len(names) && !slices.ContainsFunc(names, func(name string) bool { return !key.Has(name) }) {
			return key
		}
	}
	return newKey(false, names...)
}

// Has reports whether a column is one of the key's parts.
func (k BlueprintKey) Has(column string) bool {
	return slices.ContainsFunc(k.Parts, func(p KeyPart) bool { return strings.EqualFold(p.Column, column) })
}

// Reads reports whether the key's values depend on a column.
func (k BlueprintKey) Reads(column string) bool {
	return k.Has(column) || k.Partial && clause{tokens: k.tokens}.names(column)
}

// ReadBy lists the columns that some keys read.
func (b *Blueprint) ReadBy(keys ...BlueprintKey) []int {
	return slices.DeleteFunc(b.All(), func(i int) bool {
		return !slices.ContainsFunc(keys, func(k BlueprintKey) bool { return k.Reads(b.Columns[i].Name) })
	})
}

// Extended returns the blueprint with a last column more, which is of the type of another and which no star shows on a server.
func (b *Blueprint) Extended(name string, like BlueprintColumn) *Blueprint {
	column := BlueprintColumn{Field: Field{Name: name, Type: like.Type, Invisible: true}, Routes: like.Routes}
	column.sql = name + " " + like.Type.Declared
	if !like.Type.opaque {
		column.sql += like.Type.charset()
	}
	column.sql += b.d.pick(" NULL INVISIBLE", "")
	extended := *b
	extended.Columns = append(slices.Clip(b.Columns), column)
	return &extended
}

// Position finds a column, or gives -1.
func (b *Blueprint) Position(column string) int {
	return slices.IndexFunc(b.Columns, func(c BlueprintColumn) bool { return strings.EqualFold(c.Name, column) })
}
