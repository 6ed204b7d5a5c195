package wall

import "github.com/snowshard/snowshard/internal/sql/classify"

// clause is what a server expects at some place of a statement.
type clause uint8

const (
	tables      clause = iota // a.b may be a schema's table; every statement starts here
	condition                 // a join's ON, after which more tables can follow
	expressions               // a.b is a table's column
)

// level is a statement, or a pair of parentheses in it.
type level struct {
	clause clause
	// inQuery is false in the definitions of DDL, where ON, SET and BY open no expressions.
	inQuery bool
	// selects tells a query's FROM from that of EXTRACT(YEAR FROM o.made).
	selects bool
	// target is the head of an INSERT, REPLACE or LOAD DATA, whose parentheses hold no list of tables.
	target bool
}

// places follows a statement from token to token, to tell where a.b can only be a column. Nothing but a reserved word opens
// such a place, so grammar that it does not know leads to a refusal.
type places struct {
	level
	outer   []level
	mariaDB bool
}

// ofColumn reports whether a qualified name at the token, which is the next to pass, is sure to be a column's.
func (p *places) ofColumn(st classify.Statement, i int) bool {
	last, before := st.At(i-1), st.At(i-2)
	sequence := last.Is("FOR") && before.Is("VALUE") || last.Is("(") && before.IsAny("NEXTVAL", "LASTVAL", "SETVAL")
	return p.clause != tables && (!sequence || !p.mariaDB)
}

// pass must be given each token in turn.
func (p *places) pass(st classify.Statement, i int) {
	t := st.Tokens[i]
	switch {
	case t.Is("("):
		p.outer = append(p.outer, p.level)
		inner := level{clause: expressions, inQuery: p.inQuery}
		// In { OJ (a, b) } MariaDB takes any name for the OJ.
		call := isKeyword(st, i-1, "JSON_TABLE", "ROW", "VALUES", "CHECK", "AS") && !st.At(i-2).Is("{")
		if p.clause == tables && !p.target && !call {
			inner.clause = tables
		}
		p.level = inner
	case t.Is(")") && len(p.outer) > 0:
		p.level, p.outer = p.outer[len(p.outer)-1], p.outer[:len(p.outer)-1]
	case t.Is(",") && p.clause == condition:
		p.clause = tables
	case !t.IsName() || st.At(i-1).Is(".") && st.At(i-1).End() == t.Start: // o.from is a column
	case t.IsAny("TABLE", "JOIN"), t.Is("STRAIGHT_JOIN") && p.clause == condition, t.Is("FROM") && (p.selects || len(p.outer) == 0):
		p.clause = tables
	case isKeyword(st, i, "SELECT"):
		p.level = level{clause: expressions, inQuery: true, selects: true}
	case p.inQuery:
		p.passInQuery(st, i)
	case len(p.outer) == 0 && isKeyword(st, i, "INSERT", "REPLACE", "LOAD", "UPDATE", "DELETE") && !st.At(0).IsAny("CREATE", "ALTER"):
		p.inQuery, p.target = true, !t.IsAny("UPDATE", "DELETE")
	}
}

func (p *places) passInQuery(st classify.Statement, i int) {
	switch {
	case isKeyword(st, i, "ON") && p.clause == tables:
		p.clause = condition
	case isKeyword(st, i, "WHERE", "HAVING", "SET"),
		isKeyword(st, i, "BY") && !st.At(i-2).Is("FOR"), // USE INDEX FOR ORDER BY stands among tables
		isKeyword(st, i, "UPDATE") && st.At(i-1).Is("KEY"),
		isKeyword(st, i, "RETURNING") && p.mariaDB: // in MySQL it can be an alias
		p.clause = expressions
	}
}

// isKeyword leaves out a word that is part of a qualified name.
func isKeyword(st classify.Statement, i int, words ...string) bool {
	return st.At(i).IsAny(words...) && !st.At(i-1).Is(".") && !st.At(i+1).Is(".")
}
