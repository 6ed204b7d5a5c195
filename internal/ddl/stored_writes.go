package ddl

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// storedWrite is a statement of a trigger, a routine or an event, from its verb on.
type storedWrite struct {
	classify.Tokens
	// quoted is set if it stands in a string, and so may be only the start of one.
	quoted bool
}

// writesTo reports whether the body of a trigger or routine may change the rows of a table.
func writesTo(d dialect.Dialect, body classify.Tokens, table string) bool {
	return writesOf(d, body, table) != nil
}

// writesOf lists the statements by which it may do so. It reads its strings as SQL too.
func writesOf(d dialect.Dialect, body classify.Tokens, table string) (writes []storedWrite) {
	for i, t := range body {
		if t.Kind == sqltext.String && strings.Contains(strings.ToLower(t.Text), strings.ToLower(table)) {
			for _, w := range writesOf(d, sqltext.Tokens(d.Syntax, d.Value(t)), table) {
				writes = append(writes, storedWrite{w.Tokens, true})
			}
		} else if startsWrite(body, i) && targets(body[i:], table) {
			writes = append(writes, storedWrite{Tokens: firstStatement(body[i:])})
		}
	}
	return writes
}

func firstStatement(tokens classify.Tokens) classify.Tokens {
	if end := tokens.Index(";"); end >= 0 {
		return tokens[:end]
	}
	return tokens
}

// startsWrite tells a verb from the same word as a function, as a trigger's event, or in a clause.
func startsWrite(body classify.Tokens, i int) bool {
	last, next := body.At(i-1), body.At(i+1)
	isVerb := body[i].Is("UPDATE") || body[i].IsAny("INSERT", "REPLACE", "DELETE", "TRUNCATE") && !next.Is("(")
	return isVerb && !next.IsAny("ON", "OF") &&
		!last.IsAny("KEY", "ON", "BEFORE", "AFTER", "OF") && !body.At(i-2).Is("CREATE") && (!last.Is("FOR") || body.Has("STATEMENT"))
}

// targets reports whether a table is among the names that follow a verb.
func targets(write classify.Tokens, table string) bool {
	depth, query := 0, 0 // the depth at which a derived table has begun
	for _, t := range write[1:] {
		switch {
		case t.Is(";"), t.Is("(") && !write[0].IsAny("UPDATE", "DELETE"):
			return false
		case t.Is("("):
			depth++
		case t.Is(")"):
			if depth--; depth < query {
				query = 0
			}
		case query > 0:
		case t.Is("SELECT") && depth > 0:
			query = depth
		case t.IsAny("SET", "WHERE", "SELECT", "VALUES"):
			return false
		case t.IsName() && strings.EqualFold(t.Unquoted(), table):
			return true
		}
	}
	return false
}

// assigned lists what stands left of the assignments of every SET and upsert.
func assigned(body classify.Tokens) (lefts []classify.Tokens) {
	for i, t := range body {
		if last := body.At(i - 1); t.Is("SET") && !last.Is("CHARACTER") || t.Is("UPDATE") && last.Is("KEY") {
			for _, item := range firstStatement(body[i+1:]).Items() {
				lefts = append(lefts, item[:max(0, item.Index("=", ":="))])
			}
		}
	}
	return lefts
}

func (w storedWrite) deletes() bool { return w.At(0).IsAny("DELETE", "TRUNCATE", "REPLACE") }
func (w storedWrite) inserts() bool { return w.At(0).IsAny("INSERT", "REPLACE") }

// updates reports whether it may change one of some columns in a row that is there. Nil stands for all columns.
func (w storedWrite) updates(columns []string) bool {
	at := w.Index("UPDATE")
	if at < 0 {
		return false
	} else if at > 0 {
		at-- // the KEY of an upsert
	}
	return columns == nil || w.quoted || slices.ContainsFunc(slices.Concat(assigned(w.Tokens[at:])...), func(t sqltext.Token) bool {
		return t.IsName() && (hasName(columns, t.Unquoted()) || dialect.NamesRowID(t.Unquoted()))
	})
}

// NewRowColumns lists the columns of NEW that a trigger's body sets, or hands to a procedure that could.
func NewRowColumns(body classify.Tokens) (columns []string) {
	for _, left := range assigned(body) {
		if left.StartsWith("NEW", ".") {
			columns = append(columns, left.At(2).Unquoted())
		}
	}
	calling := false
	for i, t := range body {
		calling = t.Is("CALL") || calling && !t.Is(";")
		if next := body.At(i + 3); t.Is("NEW") && body.At(i+1).Is(".") &&
			(next.Is(":=") || calling && body.At(i-1).IsAny("(", ",") && next.IsAny(",", ")")) {
			columns = append(columns, body.At(i+2).Unquoted())
		}
	}
	return columns
}

// precedes returns INSERT, UPDATE or DELETE for a trigger that runs before such a write of a table, and else no token.
// The trigger is a CREATE TRIGGER, or the text of a server's dialect.Dependent.
func precedes(trigger classify.Tokens, table string) (event sqltext.Token) {
	at := trigger.Index("BEFORE", "AFTER")
	on := at - 1
	if trigger.At(at + 2).Is("ON") {
		if on = at + 3; trigger.At(on + 1).Is(".") {
			on += 2
		}
	}
	if trigger.At(at).Is("BEFORE") && strings.EqualFold(trigger.At(on).Unquoted(), table) {
		return trigger.At(at + 1)
	}
	return event
}
