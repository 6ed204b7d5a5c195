package classify

import (
	"iter"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Tables yields the schema, if any, and the name of all that stands where a table can, in a statement of any kind.
// It errs towards too many: an alias is among them, but a column is not.
func (s Statement) Tables() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		var (
			at    place
			outer []place
		)
		for i, t := range s.Tokens {
			qualified := s.At(i - 1).Is(".")
			switch {
			case t.Is("("):
				outer = append(outer, at)
				at = place{tables: at.tables && s.opensTables(i, at)}
			case t.Is(")") && len(outer) > 0:
				at, outer = outer[len(outer)-1], outer[:len(outer)-1]
			case !qualified && at.follow(s.Tokens, i):
			case at.tables && !s.At(i+1).Is(".") && (t.IsName() || t.Kind == sqltext.String && s.syntax.SQLite):
				schema := ""
				if qualified && s.At(i-2).End() > 0 && !s.At(i-2).IsAny(beforeTables...) {
					schema = s.At(i - 2).Unquoted()
				}
				if !yield(schema, t.Unquoted()) {
					return
				}
			}
		}
	}
}

// place is the part of a statement that a token lies in, at one depth of parentheses.
type place struct {
	tables    bool // names are those of tables
	joined    bool // past a JOIN, so that ON starts a condition
	condition bool // in that condition, which a comma ends
}

var beforeTables = []string{
	"FROM", "JOIN", "STRAIGHT_JOIN", "USING", "INTO", "INSERT", "REPLACE", "UPDATE", "DELETE", "TRUNCATE", "HANDLER",
	"TABLE", "TABLES", "VIEW", "SEQUENCE", "REFERENCES", "RENAME",
}

// follow moves past a token, and reports whether it starts another part.
func (p *place) follow(s Tokens, i int) bool {
	last, t, next := s.At(i-1), s.At(i), s.At(i+1)
	switch {
	case t.IsAny("INSERT", "REPLACE", "TRUNCATE") && next.Is("("), // functions
		t.IsAny("ORDER", "GROUP", "JOIN") && last.Is("FOR"): // index hints
	case t.IsAny(";", "SELECT", "SET", "WHERE", "VALUES", "ORDER", "GROUP", "HAVING", "RETURNING", "EACH"),
		t.IsAny("UPDATE", "DELETE") && last.IsAny("KEY", "ON"), t.Is("ON") && s[i+1:].StartsWith("DUPLICATE", "KEY"),
		t.IsAny("ADD", "DROP", "CHANGE", "ALTER", "COLUMN"), t.Is("MODIFY") && s.At(0).Is("ALTER"),
		t.Is("RENAME") && (next.IsAny("INDEX", "KEY") || !next.IsAny("TABLE", "TABLES") && s.At(i+2).Is("TO") && s.At(0).Is("ALTER")):
		*p = place{}
	case t.Is("ON") && p.joined:
		p.tables, p.condition = false, true
	case t.IsAny(beforeTables...), t.Is("ON"), t.Is(",") && p.condition, t.Is("LIKE") && last.Is("("):
		p.tables, p.condition = true, false
		p.joined = p.joined || t.IsAny("JOIN", "STRAIGHT_JOIN")
	default:
		return false
	}
	return true
}

// opensTables tells the parenthesis of UPDATE (a, b) from that of a list of columns, which follows a name or a join's USING.
func (s Statement) opensTables(i int, at place) bool {
	last := s.At(i - 1)
	if last.Is("USING") {
		return !at.joined
	}
	return !last.IsName() || last.IsAny(beforeTables...) || last.IsAny("IGNORE", "LOW_PRIORITY", "OJ")
}

// Dynamic returns the expression that gives a PREPARE or an EXECUTE IMMEDIATE its SQL, or nothing.
func (s Statement) Dynamic() Tokens {
	for i, t := range s.Tokens {
		if t.Is("FROM") && s.At(i-2).Is("PREPARE") || t.Is("IMMEDIATE") && s.At(i-1).Is("EXECUTE") {
			rest, depth := s.Tokens[i+1:], 0
			for n, t := range rest {
				depth += nesting(t)
				if depth == 0 && t.IsAny("USING", ";") {
					return rest[:n]
				}
			}
			return rest
		}
	}
	return nil
}

// nesting is what a token adds to the depth of parentheses.
func nesting(t sqltext.Token) int {
	switch {
	case t.Is("("):
		return 1
	case t.Is(")"):
		return -1
	}
	return 0
}
