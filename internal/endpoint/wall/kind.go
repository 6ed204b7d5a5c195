package wall

import (
	"strings"

	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// checkKind admits the statements that concern the fleet's tables or the client's own session.
// Routines, triggers, events and PREPARE are not among them, since they run SQL that the wall has not seen.
func (w *Wall) checkKind(st classify.Statement) error {
	for i := range st.Tokens {
		if name := st.Tokens[i].Unquoted(); namesSchema(st, i) && name != w.Dialect.Schema {
			return w.denySchema(name)
		}
	}
	first, second := st.At(0), st.At(1)
	admitted := false
	switch {
	case first.IsAny("SELECT", "WITH", "(", "VALUES", "TABLE", "INSERT", "REPLACE", "UPDATE", "DELETE", "DO", "CALL", "TRUNCATE",
		"COMMIT", "ROLLBACK", "SAVEPOINT", "RELEASE", "USE", "KILL"):
		admitted = true
	case first.Is("BEGIN"), first.Is("START"):
		admitted = st.Boundary() == classify.Begin
	case first.Is("SET"):
		admitted = !second.Is("STATEMENT") && !hasParam(st) // its variables are judged by MaySet
	case first.IsAny("EXPLAIN", "DESCRIBE", "DESC"):
		admitted = explainsOwn(st)
	case first.IsAny("LOCK", "UNLOCK", "RENAME", "CHECK", "CHECKSUM", "ANALYZE", "OPTIMIZE"):
		admitted = second.IsAny("TABLE", "TABLES")
	case first.IsAny("CREATE", "ALTER", "DROP"):
		admitted = object(st).IsAny("TABLE", "TABLES", "INDEX", "VIEW") ||
			st.StartsWith("CREATE", "DATABASE", "IF", "NOT", "EXISTS") && st.At(5).Unquoted() == w.Dialect.Schema // in a dump
	case first.Is("SHOW"):
		admitted = showsOwn(st)
	case first.Is("LOAD"):
		if st.LocalFile() < 0 {
			return deny("only LOAD DATA LOCAL INFILE is taken, since any other LOAD reads a server's file; add LOCAL")
		}
		admitted = true
	}
	if !admitted {
		return deny("%.40s … is none of the statements that keep to the fleet's tables; check its spelling, or %s",
			st.Tokens[:min(2, len(st.Tokens))].Joined(), goDirect)
	}
	return nil
}

func hasParam(st classify.Statement) bool {
	for _, item := range st.Tokens[1:].Items() {
		ofUser := item.At(0).Kind == sqltext.Variable && !strings.HasPrefix(item[0].Text, "@@")
		if !ofUser && Params(st.Tokens) > 0 {
			return true
		}
	}
	return false
}

// Params counts placeholders.
func Params(tokens classify.Tokens) (n int) {
	for _, t := range tokens {
		if t.Kind == sqltext.Param {
			n++
		}
	}
	return n
}

func explainsOwn(st classify.Statement) bool {
	for i, t := range st.Tokens {
		if t.Is("FOR") && st.At(i+1).IsAny("CONNECTION", "SCHEMA", "DATABASE") {
			return false
		}
	}
	return true
}

// object is what a CREATE, ALTER or DROP is of.
func object(st classify.Statement) sqltext.Token {
	for i := 1; ; i++ {
		switch t := st.At(i); {
		case t.IsAny("ALGORITHM", "DEFINER") && st.At(i+1).Is("="), t.Is("SQL") && st.At(i+1).Is("SECURITY"):
			i += 2
		case t.IsAny("OR", "REPLACE", "TEMPORARY", "UNIQUE", "FULLTEXT", "SPATIAL", "ONLINE", "IGNORE"),
			t.Kind == sqltext.Variable, t.IsAny("(", ")"): // the last two end a definer
		default:
			return t
		}
	}
}

// shown is the place of what a SHOW is of.
func shown(st classify.Statement) int {
	i := 1
	for st.At(i).IsAny("EXTENDED", "FULL", "GLOBAL", "SESSION", "LOCAL", "STORAGE") {
		i++
	}
	return i
}

func showsOwn(st classify.Statement) bool {
	what, next := st.At(shown(st)), st.At(shown(st)+1)
	if what.Is("CREATE") {
		return next.IsAny("TABLE", "VIEW", "TRIGGER", "PROCEDURE", "FUNCTION", "DATABASE", "SCHEMA")
	}
	return what.IsAny("TABLES", "COLUMNS", "FIELDS", "INDEX", "INDEXES", "KEYS", "TRIGGERS", "EVENTS", "DATABASES", "SCHEMAS",
		"VARIABLES", "STATUS", "WARNINGS", "ERRORS", "COUNT", "COLLATION", "CHARACTER", "CHARSET", "ENGINES") ||
		what.Is("TABLE") && next.Is("STATUS")
}

// namesSchema reports a token that is a schema's name on its own, as in USE shop or SHOW COLUMNS FROM orders FROM shop.
func namesSchema(st classify.Statement, i int) bool {
	if !st.At(0).Is("SHOW") {
		return i == 1 && st.At(0).Is("USE")
	}
	at := shown(st)
	if st.At(at).Is("CREATE") {
		return st.At(at+1).IsAny("DATABASE", "SCHEMA") && i > at+1 && !st.At(i).IsAny("IF", "NOT", "EXISTS")
	}
	if !st.At(i-1).IsAny("FROM", "IN") || i > at+8 { // which is past the longest head
		return false
	}
	for n := at; n < i; n++ {
		if st.At(n).IsAny("WHERE", "LIKE") && !st.At(n-1).Is(".") && !st.At(n+1).Is(".") {
			return false
		}
	}
	return i != at+2 || !st.At(at).IsAny("COLUMNS", "FIELDS", "INDEX", "INDEXES", "KEYS")
}
