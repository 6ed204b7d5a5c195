// Package classify says what a statement is, from its tokens and without parsing it.
//
// Its verb is what it does: SELECT is a Read, and TRUNCATE a Define. It mentions a sharded table if that
// name stands where a table could, as in "DELETE FROM orders" but not "SELECT 'orders'"; only then is
// it parsed. Its facts are what it asks of earlier statements, as "SELECT LAST_INSERT_ID()" does.
package classify

import (
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Verb is what a statement does, by its first words.
type Verb uint8

// The verbs.
const (
	Other      Verb = iota // anything else, taken to write
	Read                   // SELECT, SHOW and the like
	Write                  // INSERT, REPLACE, UPDATE and DELETE
	Define                 // DDL, and whatever else commits a MySQL transaction
	Set                    // SET, and a PRAGMA that assigns
	Savepoint              // SAVEPOINT, ROLLBACK TO and RELEASE
	Transact               // a textual BEGIN, COMMIT, ROLLBACK or XA
	Connection             // USE, LOCK TABLES and ATTACH
)

// Result is what a scan found.
type Result struct {
	Text string
	Verb Verb
	// Routable is set for the statements that package parse reads.
	Routable bool
	// Locks is set if a read takes row locks.
	Locks bool
	// Mention is a sharded table's name that occurs where a table could stand.
	Mention string
	// Several is set if a statement that is not the only one of the text concerns the session.
	Several bool
	// Inspects is set if it asks about tables or plans: information_schema, SHOW, DESCRIBE and EXPLAIN.
	Inspects bool

	// Asks are the facts about earlier statements that it reads or sets.
	Asks Facts
	// Inserts is set for INSERT and REPLACE, and CountsRows for SQL_CALC_FOUND_ROWS.
	Inserts, CountsRows bool
	// NeedsHome is set if it may read a table or a user variable.
	NeedsHome bool
	// Clock is set if it reads the time, as NOW() does.
	Clock bool
	// ReleasesLocks is set if it calls RELEASE_ALL_LOCKS().
	ReleasesLocks bool
	// Stateful is set if it may keep something in its connection: it names a user variable, calls a function
	// that is not among the commonest, as GET_LOCK is not, or has a later statement such as CALL.
	Stateful bool
}

// Names is a set of table names, in any case.
type Names map[int][]string

// Add puts a name in the set.
func (n Names) Add(name string) { n[len(name)] = append(n[len(name)], name) }

func (n Names) find(name string) string {
	for _, known := range n[len(name)] {
		if strings.EqualFold(known, name) {
			return known
		}
	}
	return ""
}

// Scan reads text once. It allocates nothing.
func Scan(syntax sqltext.Syntax, text string, sharded Names) Result {
	var (
		r          = Result{Text: text}
		first      sqltext.Token
		last, past sqltext.Token // the two tokens before t
		columns    bool          // in DDL, where a bare name is most likely a column
		from       bool          // past a FROM, where a list may be one of tables
		session    bool
		statements int
	)
	lexer := sqltext.NewLexer(syntax, text)
	for t := lexer.Next(); t.Kind != sqltext.End; past, last, t = last, t, lexer.Next() {
		r.note(syntax, past, last, t, statements > 1)
		r.Inspects = r.Inspects || inspects(syntax, last, t)
		r.Stateful = r.Stateful || stateful(past, last, t)
		switch {
		case t.Is(";"):
		case statements == 0:
			statements, first = 1, t
			r.Verb, r.Routable = verb(t, lexer), t.IsAny("SELECT", "WITH", "(", "INSERT", "REPLACE", "UPDATE", "DELETE")
			session = r.Verb >= Set
		case last.Is(";") && !routine(first, columns):
			statements, first, columns = statements+1, t, false
			v := verb(t, lexer)
			session, r.Stateful = session || v >= Set, r.Stateful || v == Other
			if v == Define || r.Verb == Read && v != Read || r.Verb == Write && t.IsAny("PREPARE", "EXECUTE") {
				r.Verb = v
			}
		case t.IsAny("TABLE", "INDEX") && (last == first || past == first) && first.IsAny("CREATE", "ALTER"):
			columns = true
		case t.Is("SELECT"):
			columns = false
		case last.Is("FOR") && t.IsAny("UPDATE", "SHARE"), last.Is("SHARE") && t.Is("MODE"):
			r.Locks = true
		case r.Verb == Read && first.Is("WITH") && t.IsAny("UPDATE", "DELETE", "INTO"):
			r.Verb = Write
		case r.Mention != "":
		case t.Is("FROM"):
			from = r.Routable
		case t.IsName() && (!columns || namesTable(past, last)),
			t.Kind == sqltext.String && syntax.SQLite && namesTableAsString(past, last, from):
			r.Mention = sharded.find(t.Unquoted())
		case t.Kind == sqltext.String && (first.Is("PREPARE") || last.Is("IMMEDIATE")):
			r.Mention = Scan(syntax, syntax.Value(t), sharded).Mention
		}
	}
	if r.Verb == Define {
		r.Asks, r.Inspects = 0, false // the body of a trigger or routine asks later
	}
	r.Several = session && statements > 1
	return r
}

// Keyword returns the first word of a statement in capitals, or nothing if it starts otherwise.
func Keyword(syntax sqltext.Syntax, text string) string {
	lexer := sqltext.NewLexer(syntax, text)
	t := lexer.Next()
	for t.Is("(") {
		t = lexer.Next()
	}
	if t.Kind != sqltext.Word {
		return ""
	}
	return strings.ToUpper(t.Text)
}

// routine reports whether semicolons may lie within the body of what is being created.
func routine(first sqltext.Token, table bool) bool { return first.IsAny("CREATE", "ALTER") && !table }

func namesTable(past, last sqltext.Token) bool {
	return last.IsAny("TABLE", "EXISTS", "REFERENCES", "LIKE", "ON", "RENAME", ".") || past.Is("RENAME") && last.IsAny("TO", "AS")
}

// namesTableAsString reports whether SQLite may take the next string for a table's name.
func namesTableAsString(past, last sqltext.Token, from bool) bool {
	return last.IsAny("FROM", "JOIN", "INTO", "UPDATE", "TABLE", "IN", ".") || from && last.IsAny(",", "(") ||
		past.Is("OR") && last.IsAny("ABORT", "FAIL", "IGNORE", "REPLACE", "ROLLBACK")
}

// verb looks ahead in its own copy of the lexer.
func verb(t sqltext.Token, ahead sqltext.Lexer) Verb {
	// MariaDB's SET STATEMENT … FOR does what the statement after it does.
	for peek := ahead; t.Is("SET") && peek.Next().Is("STATEMENT"); peek = ahead {
		for !t.Is("FOR") && t.Kind != sqltext.End {
			t = ahead.Next()
		}
		t = ahead.Next()
	}
	switch {
	case t.IsAny("SELECT", "WITH", "(", "SHOW", "DESCRIBE", "DESC", "VALUES", "TABLE"):
		return Read
	case t.IsAny("INSERT", "REPLACE", "UPDATE", "DELETE"):
		return Write
	case t.IsAny("CREATE", "DROP"):
		if ahead.Next().Is("TEMPORARY") {
			return Other
		}
		return Define
	case t.IsAny("ALTER", "RENAME", "TRUNCATE", "GRANT", "REVOKE", "ANALYZE", "OPTIMIZE", "REPAIR",
		"CHECK", "FLUSH", "RESET", "INSTALL", "UNINSTALL"):
		return Define
	case t.Is("SET"):
		return Set
	case t.Is("PRAGMA"):
		ahead.Next() // its name
		if ahead.Next().Is("=") {
			return Set
		}
		return Read
	case t.IsAny("SAVEPOINT", "RELEASE"):
		return Savepoint
	case t.Is("ROLLBACK"):
		if second, third := ahead.Next(), ahead.Next(); second.Is("TO") || third.Is("TO") {
			return Savepoint
		}
		return Transact
	case t.Is("XA") && ahead.Next().Is("RECOVER"):
		return Read
	case t.IsAny("BEGIN", "START", "COMMIT", "END", "XA"):
		return Transact
	case t.IsAny("USE", "LOCK", "UNLOCK", "ATTACH", "DETACH"):
		return Connection
	}
	return Other
}
