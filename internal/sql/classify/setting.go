package classify

import (
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Setting reads a SET. It reports whether the statement must hold on every
// database; one that only sets user variables goes home. It refuses what could
// not be repeated on a connection that opens later, and what would break routing.
func Setting(d dialect.Dialect, text string, args []driver.NamedValue) (everywhere bool, err error) {
	if d.SQLite {
		return true, nil
	}
	tokens := sqltext.Tokens(d.Syntax, text)[1:]
	if len(tokens) == 0 || onlyUserVariables(tokens) {
		return false, nil
	}
	if tokens[0].Is("TRANSACTION") {
		return false, errNextTransaction
	}
	params := 0
	for i, t := range tokens {
		if t.Kind == sqltext.Param {
			params++
		} else if err := checkToken(d, tokens, i, args[min(params, len(args)):]); err != nil {
			return false, err
		}
	}
	return true, nil
}

// LeavesToServer reports a SET that may mean another value on each server, and so needs a dialect.Pin.
func LeavesToServer(d dialect.Dialect, text string, args []driver.NamedValue) bool {
	isSystem := func(arg driver.NamedValue) bool { return strings.EqualFold(fmt.Sprintf("%s", arg.Value), "SYSTEM") }
	isRelative := func(t sqltext.Token) bool {
		return t.IsAny("DEFAULT", "CHARACTER", "CHAR", "CHARSET") || strings.EqualFold(t.Unquoted(), "SYSTEM")
	}
	return !d.SQLite && (slices.ContainsFunc(args, isSystem) || slices.ContainsFunc(sqltext.Tokens(d.Syntax, text), isRelative))
}

// checkToken judges one token of a SET. Args are those of the placeholders after it.
func checkToken(d dialect.Dialect, tokens []sqltext.Token, i int, args []driver.NamedValue) error {
	t, assigned := tokens[i], i+2 < len(tokens) && tokens[i+1].IsAny("=", ":=")
	scope, name, scoped := strings.Cut(strings.Trim(strings.ToLower(t.Unquoted()), "@`\"'"), ".")
	if !scoped {
		name = scope
	}
	switch variable := t.Kind == sqltext.Variable; {
	case t.IsAny("GLOBAL", "PERSIST", "PERSIST_ONLY", "PASSWORD"), i == 0 && t.Is("DEFAULT"),
		scoped && variable && scope != "session" && scope != "local":
		return refusal.Session.Errorf("", "this SET changes a whole server; run it on each database under WithDatabase")
	case t.Is("("), variable && (!assigned || !strings.HasPrefix(t.Text, "@@")):
		return refusal.Session.Errorf("", "a SET is repeated on each database; its values must be literals or placeholders")
	case dialect.UnroutableCharset(name):
		return refusal.Session.Errorf("", "SQL in the character set %s cannot be routed; use utf8mb4", name)
	case !assigned:
		return nil
	case variable && !scoped && slices.Contains(transactionVariables, name):
		// Written so, it holds for the next transaction alone.
		return errNextTransaction
	}
	value, known := textValue(tokens[i+2:], args)
	alone := i+3 == len(tokens) || tokens[i+3].IsAny(",", ";")
	if name == "sql_auto_is_null" && alone && (tokens[i+2].Text == "0" || strings.EqualFold(value, "OFF") || tokens[i+2].Is("FALSE")) {
		return nil // it is off already, and many programs make sure
	}
	return checkAssignment(d, name, value, known, tokens[i+2].IsAny("DEFAULT", "NULL"))
}

// checkAssignment judges a variable's new value, which is known if it is one plain text.
func checkAssignment(d dialect.Dialect, name, value string, known, reset bool) error {
	switch {
	case dialect.IsRequired(name), name == "insert_id":
		return refusal.Session.Errorf("",
			"setting %s would change what routed statements mean; use BeginTx for transactions and LIMIT for limits",
			name)
	case name == "character_set_client", name == "character_set_results" && !reset:
		if !known || dialect.UnroutableCharset(value) {
			return refusal.Session.Errorf("", "this %s may change how SQL or its results are read; use utf8mb4", name)
		}
	case name != "sql_mode":
	case !known || d.WithMode(value) != d.Syntax:
		return refusal.Session.Errorf("", "this sql_mode may change how SQL is read; set it in every DSN")
	case dialect.UnroutableMode(value) != "":
		return refusal.Session.Errorf("", "SQL cannot be routed under the sql_mode %s; leave it out", dialect.UnroutableMode(value))
	}
	return nil
}

var transactionVariables = []string{"transaction_isolation", "transaction_read_only", "tx_isolation", "tx_read_only"}

var errNextTransaction = refusal.Session.Errorf("",
	"a setting for the next transaction would reach one database only; pass sql.TxOptions to BeginTx")

// textValue returns the assigned value that tokens begin with, if it is one plain text.
func textValue(tokens []sqltext.Token, args []driver.NamedValue) (text string, known bool) {
	switch t := tokens[0]; {
	case len(tokens) > 1 && !tokens[1].IsAny(",", ";"):
	case t.Kind == sqltext.Param && len(args) > 0:
		text, known = args[0].Value.(string)
	case t.IsName() && !t.Is("DEFAULT"), t.Kind == sqltext.String:
		text, known = t.Unquoted(), !strings.Contains(t.Text, `\`)
	}
	return text, known
}

func onlyUserVariables(tokens []sqltext.Token) bool {
	depth := 0
	for i, t := range tokens {
		starts := i == 0 || depth == 0 && tokens[i-1].Is(",")
		if starts && (t.Kind != sqltext.Variable || strings.HasPrefix(t.Text, "@@")) {
			return false
		}
		depth += nesting(t)
	}
	return true
}
