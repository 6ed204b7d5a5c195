// Package wall keeps a client of the endpoint to the fleet's own tables. All clients share the DSNs' privileges,
// so nothing else stands between one and another schema, a file, a global setting or another session.
//
// It judges the text alone, and asks no server. A statement must be of a listed kind. It is refused for a
// forbidden word wherever that stands, and for a qualified name wherever that is not sure to be a column's.
package wall

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Denial is the error of whatever the wall refuses.
type Denial string

func (d Denial) Error() string { return string(d) }

func deny(format string, args ...any) error { return Denial(fmt.Sprintf(format, args...)) }

const goDirect = "use a direct connection to the server"

// Wall is safe for concurrent use.
type Wall struct {
	Dialect dialect.Dialect
}

// Client is what the wall must know of the sender.
type Client struct {
	Writes bool
	// Charset is that of its SQL.
	Charset string
}

// Admit returns the statement to run in place of a client's.
func (w *Wall) Admit(st classify.Statement, from Client) (classify.Statement, error) {
	if hasVersionedComment(st) {
		// Another server may be of another version, and a rewrite may cut a comment in two.
		st = classify.One(w.Dialect.Syntax, st.Joined())
	}
	at := places{level: level{inQuery: st.At(0).Is("(")}, mariaDB: w.Dialect.MariaDB}
	for i, t := range st.Tokens {
		err := checkSpelling(t, st.At(i+1), from.Charset)
		if err == nil && t.IsName() {
			err = w.checkName(st, i, from)
		}
		if err == nil && t.IsName() && st.At(i+1).Is(".") {
			err = w.checkQualifier(st, i, at.ofColumn(st, i))
		}
		if err != nil {
			return st, err
		}
		at.pass(st, i)
	}
	if err := w.checkKind(st); err != nil {
		return st, err
	}
	if text := w.confine(st); text != st.Text {
		st = classify.One(w.Dialect.Syntax, text)
	}
	return st, nil
}

func hasVersionedComment(st classify.Statement) bool {
	end := 0
	for i := 0; i <= len(st.Tokens); i++ {
		gap := st.Text[end:]
		if i < len(st.Tokens) {
			gap, end = st.Text[end:st.Tokens[i].Start], st.Tokens[i].End()
		}
		if len(gap) > 1 && (strings.Contains(gap, "/*!") || strings.Contains(gap, "/*M!")) {
			return true
		}
	}
	return false
}

// serverFunctions start the names of the plugins' functions that act on a whole server, or reach beyond it.
var serverFunctions = strings.Fields(`group_replication_ asynchronous_connection_failover_ keyring_ version_tokens_
	audit_log_filter_ audit_log_read audit_log_rotate audit_log_encryption_ audit_api_ service_get_ service_release_
	mysql_firewall_ set_firewall_ read_firewall_ load_rewrite_rules mysqlx_ spider_direct_ spider_bg_ spider_copy_ sys_exec sys_eval`)

// remoteEngines read other tables, other servers or files.
var remoteEngines = strings.Fields("FEDERATED CONNECT SPIDER SPHINX S3 MERGE MRG_MYISAM MRG_MARIA OQGRAPH")

// checkSpelling refuses what a server might cut into other tokens than the lexer has.
func checkSpelling(t, next sqltext.Token, charset string) error {
	switch {
	case t.Kind == sqltext.Unclosed:
		return deny("a quote or comment is never closed; close it")
	case t.Is(";"):
		return deny("this statement cannot hold others; %s", goDirect)
	case t.Kind == sqltext.Number && strings.Contains(t.Text, ".") && next.Start == t.End() && hasPrefixFold(next.Text, "e"):
		// Some servers drop 1.e from the text, and join what stands around it.
		return deny("%.20s%.20s is no number; put a space after the number", t.Text, next.Text)
	case t.Is(`\`) && next.Text != "N":
		// MariaDB reads \NFROM as NULL FROM.
		return deny(`a backslash stands outside a string; write NULL for \N`)
	case t.Kind == sqltext.String, isASCII(t.Text), t.Kind == sqltext.Name && !next.Is("."):
	case !strings.HasPrefix(charset, "utf8") || !utf8.ValidString(t.Text):
		// In latin1 a server takes the byte A0 for a space.
		return deny("the name %.40q can be read only as UTF-8; use the character set utf8mb4", t.Text)
	}
	return nil
}

func (w *Wall) checkName(st classify.Statement, i int, from Client) error {
	last, t, next, name := st.At(i-1), st.Tokens[i], st.At(i+1), st.Tokens[i].Unquoted()
	switch {
	case catalog.Reserved(name) && (name != w.Dialect.Schema || !next.Is(".") && !namesSchema(st, i)):
		return deny("names that start with %s are the library's own; use snowshard status", catalog.ReservedPrefix)
	case strings.EqualFold(name, "LOAD_FILE"), t.IsAny("OUTFILE", "DUMPFILE") && last.Is("INTO"),
		t.Is("DIRECTORY") && last.IsAny("DATA", "INDEX"), t.Is("TABLESPACE") && last.IsAny("IMPORT", "DISCARD"):
		return deny("%s would reach a server's files; have the client read or write the file", t.Text)
	case t.Is("START") && next.Is("TRANSACTION") && st.At(0).Is("CREATE"):
		return deny("CREATE TABLE … START TRANSACTION is for replicas; leave the last words out")
	case t.Is("ENGINE") && st.At(0).IsAny("CREATE", "ALTER"):
		if next.IsAny("=", ":=") {
			next = st.At(i + 2)
		}
		if engine := next.Unquoted(); strings.Contains(engine, `\`) || slices.Contains(remoteEngines, strings.ToUpper(engine)) {
			return deny("the engine %.20s reaches beyond the fleet; use InnoDB", engine)
		}
	case !next.Is("("):
	case !from.Writes && strings.EqualFold(name, "GET_LOCK"):
		return deny("a named lock can hold up writers, and this user only reads; give the user write")
	case slices.ContainsFunc(serverFunctions, func(prefix string) bool { return hasPrefixFold(name, prefix) }):
		return deny("%s acts on a whole server; %s", name, goDirect)
	}
	return nil
}

func hasPrefixFold(text, prefix string) bool {
	return len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix)
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

// checkQualifier judges the a of a.b. That is a schema in FROM mysql.user, and a table in SELECT orders.id, even if a schema has its name.
func (w *Wall) checkQualifier(st classify.Statement, i int, ofColumn bool) error {
	qualifier := st.Tokens[i].Unquoted()
	if qualifier == w.Dialect.Schema {
		return nil
	}
	verb := st.Verb()
	onRows := (verb == classify.Read || verb == classify.Write) && !st.At(0).IsAny("SHOW", "DESCRIBE", "DESC")
	if isDictionary(st.Tokens[i]) {
		// A view or CREATE TABLE … SELECT would read it at home, with the physical tables and the library's.
		if !onRows && !st.At(0).IsAny("EXPLAIN", "SET") {
			return deny("information_schema can only be queried; write a SELECT")
		}
		return nil
	}
	// A table's column is neither called nor qualified further.
	if st.At(i+2).Is("*") || ofColumn && !st.At(i+3).IsAny("(", ".") {
		return nil
	}
	return w.denySchema(qualifier)
}

func (w *Wall) denySchema(name string) error {
	return deny("the fleet is one database, so %.64s is out of reach; use %s", name, w.Dialect.Schema)
}

// settable are the session variables that need no privilege, and change only what the session's own statements do.
var settable = strings.Fields(`names character_set_client character_set_results character_set_connection collation_connection
	sql_mode time_zone lc_time_names lc_messages foreign_key_checks check_constraint_checks sql_safe_updates sql_auto_is_null sql_big_selects
	transaction_isolation tx_isolation innodb_lock_wait_timeout lock_wait_timeout max_execution_time max_statement_time
	group_concat_max_len div_precision_increment default_week_format block_encryption_mode max_sort_length
	cte_max_recursion_depth max_recursive_iterations optimizer_switch sql_notes note_verbosity sql_warnings
	sql_quote_show_create information_schema_stats_expiry terminology_use_previous show_create_table_skip_secondary_engine`)

// MaySet is for textual.Remote.
func MaySet(name string) error {
	if slices.Contains(settable, name) {
		return nil
	}
	return deny("SET %.64s could reach beyond this session; put it in the DSNs, or %s", name, goDirect)
}
