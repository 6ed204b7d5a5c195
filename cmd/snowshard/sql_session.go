package main

import (
	"bufio"
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

// sqlSession runs the statements of the sql command on one connection.
type sqlSession struct {
	dialect    dialect.Dialect
	db         *sql.DB // closes with the cluster
	write      bool
	out        *bufio.Writer
	errOut     io.Writer
	newPrinter func(*bufio.Writer, []string) printer

	conn    *sql.Conn
	tx      *sql.Tx // the user's open transaction, if any
	manual  bool    // autocommit is off
	dumped  bool    // mysqldump's own variable has been set
	changed int64   // rows
}

func openSQLSession(
	ctx context.Context, cluster *sharding.Cluster, write bool, out, errOut io.Writer, newPrinter func(*bufio.Writer, []string) printer,
) (*sqlSession, error) {
	s := &sqlSession{dialect: fleet.Of(cluster.DB()).Dialect, db: migrations.DB(cluster), write: write,
		out: bufio.NewWriter(out), errOut: errOut, newPrinter: newPrinter}
	return s, s.connect(ctx)
}

func (s *sqlSession) connect(ctx context.Context) error {
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return err
	}
	if s.conn = conn; s.dialect.SQLite {
		return nil
	}
	// A server gives up on a result that nobody reads for a minute. A slow reader does that to
	// every database, and an ordered merge to those whose rows come later. This is the most that every platform accepts.
	if _, err := conn.ExecContext(ctx, "SET SESSION net_write_timeout = 2147483"); err != nil {
		return errors.Join(err, conn.Close())
	}
	return nil
}

// close fails if that undoes a transaction.
func (s *sqlSession) close() (err error) {
	if s.tx != nil {
		if err = s.end((*sql.Tx).Rollback); s.write {
			err = errors.Join(errors.New("the input ended within a transaction, which was rolled back; end it with COMMIT"), err)
		}
	}
	return errors.Join(err, s.conn.Close())
}

func (s *sqlSession) end(how func(*sql.Tx) error) error {
	tx := s.tx
	if s.tx = nil; tx == nil {
		return nil
	}
	return how(tx)
}

func (s *sqlSession) begin(ctx context.Context) (err error) {
	s.tx, err = s.conn.BeginTx(ctx, &sql.TxOptions{ReadOnly: !s.write})
	return err
}

// tokens are a statement's.
type tokens []sqltext.Token

// are reports whether the tokens are exactly these words.
func (t tokens) are(words ...string) bool { return slices.EqualFunc(t, words, sqltext.Token.Is) }

func (t tokens) startsWith(words ...string) bool { return t[:min(len(words), len(t))].are(words...) }

func (t tokens) has(words ...string) bool {
	return slices.ContainsFunc(t, func(token sqltext.Token) bool { return token.IsAny(words...) })
}

func (t tokens) isQuery() bool {
	return t[0].IsAny("SELECT", "WITH", "(", "SHOW", "DESCRIBE", "DESC", "EXPLAIN", "TABLE", "VALUES")
}

// writes finds what can make a query write: WITH … UPDATE, WITH … DELETE, FOR UPDATE and any INTO.
func (t tokens) writes() bool {
	if t[0].Is("EXPLAIN") && !t.has("ANALYZE") {
		return false
	}
	for i := 1; i < len(t); i++ {
		if t[i].IsAny("UPDATE", "DELETE", "INTO") && !t[i-1].Is(".") {
			return true
		}
	}
	return false
}

// changesRows reports a statement whose result is a count.
func (t tokens) changesRows() bool {
	if !t[0].Is("WITH") {
		return t[0].IsAny("INSERT", "REPLACE", "UPDATE", "DELETE")
	}
	for i := 1; i < len(t); i++ {
		if t[i-1].Is(")") && t[i].IsAny("INSERT", "REPLACE", "UPDATE", "DELETE") {
			return true
		}
	}
	return false
}

func (s *sqlSession) run(ctx context.Context, text string) error {
	t := tokens(sqltext.Tokens(s.dialect.Syntax, text))
	if !t.has(";") {
		return s.runOne(ctx, text, t)
	}
	// Under a custom delimiter a text can hold several statements, and each must be judged.
	for _, part := range ddl.Split(s.dialect, text) {
		if err := s.runOne(ctx, part, sqltext.Tokens(s.dialect.Syntax, part)); err != nil {
			return err
		}
	}
	return nil
}

func (s *sqlSession) runOne(ctx context.Context, text string, t tokens) error {
	switch {
	case len(t) == 0:
		return nil
	case t.are("BEGIN"), t.are("BEGIN", "WORK"), t.are("BEGIN", "TRANSACTION"), t.are("START", "TRANSACTION"):
		if err := s.end((*sql.Tx).Commit); err != nil {
			return err
		}
		return s.begin(ctx)
	case t.are("COMMIT"), t.are("COMMIT", "WORK"):
		return s.end((*sql.Tx).Commit)
	case t.are("ROLLBACK"), t.are("ROLLBACK", "WORK"):
		return s.end((*sql.Tx).Rollback)
	case t[0].IsAny("BEGIN", "COMMIT"), t.startsWith("START", "TRANSACTION"):
		return errors.New("write a plain BEGIN, COMMIT or ROLLBACK, with no options")
	case t[0].Is("DELIMITER"):
		return errors.New("write DELIMITER and its new value on a line of their own")
	case len(t) == 2 && t[0].Is("USE"):
		if t[1].Unquoted() == s.dialect.Schema {
			return nil
		}
		return fmt.Errorf("the fleet is one database, %s, so USE cannot choose another; "+
			"take the line out, or dump without --databases", s.dialect.Schema)
	case t[0].Is("SET") && !t.startsWith("SET", "STATEMENT"):
		return s.set(ctx, text, t)
	case !s.write && (!t.isQuery() || t.writes()):
		return fmt.Errorf("the statement that starts with %.20q is no plain query, and this session only reads; "+
			"to change or lock something, run snowshard sql with --write", t[0].Text)
	case t.onlySpeedsUpADump():
		return nil
	}
	return adviseAdoption(t, s.send(ctx, text, t))
}

func (s *sqlSession) send(ctx context.Context, text string, t tokens) error {
	ddl := ddl.HasDDL(s.dialect, text)
	commits := ddl || t[0].IsAny("CHECK", "REPAIR", "GRANT", "REVOKE", "FLUSH", "RESET", "INSTALL", "UNINSTALL")
	if commits && (s.dialect.DDLCommits() || s.manual) {
		if err := s.end((*sql.Tx).Commit); err != nil {
			return err
		}
	}
	return s.within(ctx, s.manual && !commits, func(q querier) error {
		if !ddl && (!t.changesRows() || t.has("RETURNING")) {
			return s.query(ctx, q, text, t)
		}
		result, err := q.ExecContext(ctx, text)
		if err != nil || ddl {
			return err
		}
		n, err := result.RowsAffected()
		s.changed += n
		return err
	})
}

type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// within runs do in the user's transaction, which it may begin. Without --write there is
// always a read-only one, so that the servers refuse what the text hides, such as a function that writes.
func (s *sqlSession) within(ctx context.Context, begins bool, do func(querier) error) error {
	switch {
	case s.tx != nil:
		return do(s.tx)
	case s.write && !begins:
		return do(s.conn)
	}
	if err := s.begin(ctx); err != nil {
		return err
	}
	if begins {
		return do(s.tx)
	}
	return cmp.Or(do(s.tx), s.end((*sql.Tx).Rollback))
}

func (s *sqlSession) query(ctx context.Context, q querier, text string, t tokens) error {
	rows, err := q.QueryContext(ctx, text)
	if err != nil {
		return err
	}
	defer rows.Close()
	// A procedure gives several results, and may fail after any of them.
	for more := true; more; more = rows.NextResultSet() {
		if err := cmp.Or(printRows(rows, s.out, s.newPrinter, t[0].IsAny("SHOW", "EXPLAIN")), s.out.Flush()); err != nil {
			return err
		}
	}
	return rows.Err()
}

// adviseAdoption adds the way in for a dump whose IDs are refused, or already their column, as INT is.
func adviseAdoption(t tokens, err error) error {
	var refused *sharding.UnsupportedError
	if !errors.As(err, &refused) {
		return err
	}
	first := ""
	switch reason := refusal.Reason(refused.Reason); {
	case t.startsWith("CREATE", "TABLE") && t.has("AUTO_INCREMENT") && reason == refusal.Schema:
	case t[0].IsAny("INSERT", "REPLACE") && (reason == refusal.NoTable || reason == refusal.Placement):
		first = "drop the sharded table that the dump made, "
	default:
		return err
	}
	return fmt.Errorf("%w\nIf this is a dump of a table with auto-increment IDs, its rows cannot be placed, but it can be adopted:\n"+
		"%sload the dump into the home database with the mysql client,\n"+
		"mend there what adopt --dry-run lists, then run snowshard adopt %s", err, first, refused.Table)
}
