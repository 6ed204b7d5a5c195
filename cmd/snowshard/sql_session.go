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

	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/refusal"
	"github.com/snowshard/snowshard/internal/schema"
	"github.com/snowshard/snowshard/internal/sqltext"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

// sqlSession runs the statements of the sql command on one connection.
type sqlSession struct {
	dialect    dialect.Dialect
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
) (_ *sqlSession, err error) {
	s := &sqlSession{dialect: fleet.Of(cluster.DB()).Dialect, write: write,
		out: bufio.NewWriter(out), errOut: errOut, newPrinter: newPrinter}
	// The handle closes with the cluster.
	if s.conn, err = migrations.DB(cluster).Conn(ctx); err != nil || s.dialect.SQLite {
		return s, err
	}
	// A server gives up on a result that nobody reads for a minute. A slow reader does that to
	// every database, and an ordered merge to those whose rows come later. This is the most that every platform accepts.
	if _, err := s.conn.ExecContext(ctx, "SET SESSION net_write_timeout = 2147483"); err != nil {
		return nil, errors.Join(err, s.conn.Close())
	}
	return s, nil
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

func (t tokens) has(words ...string) bool {
	return slices.ContainsFunc(t, func(token sqltext.Token) bool { return token.IsAny(words...) })
}

func (t tokens) isQuery() bool {
	return t[0].IsAny("SELECT", "WITH", "(", "SHOW", "DESCRIBE", "DESC", "EXPLAIN", "TABLE", "VALUES")
}

// writes finds what can make a query write: WITH … UPDATE, WITH … DELETE, FOR UPDATE and any INTO.
func (t tokens) writes() bool {
	for i := 1; i < len(t); i++ {
		if t[i].IsAny("UPDATE", "DELETE", "INTO") && !t[i-1].Is(".") {
			return true
		}
	}
	return false
}

func (s *sqlSession) run(ctx context.Context, text string) error {
	t := tokens(sqltext.Tokens(s.dialect.Syntax, text))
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
	case t[0].IsAny("BEGIN", "START", "COMMIT"):
		return errors.New("write a plain BEGIN, COMMIT or ROLLBACK, with no options")
	case t[0].Is("DELIMITER"):
		return errors.New("DELIMITER is not supported, and a sharded table has no triggers; dump with --skip-triggers, and no routines")
	case t[0].Is("SET") && !t[:min(2, len(t))].are("SET", "STATEMENT"):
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
	ddl := schema.HasDDL(s.dialect, text)
	if ddl && (s.dialect.DDLCommits() || s.manual) {
		if err := s.end((*sql.Tx).Commit); err != nil {
			return err
		}
	}
	return s.within(ctx, s.manual && !ddl, func(q querier) error {
		if t.isQuery() && !t.writes() || t[0].IsAny("SELECT", "(", "EXPLAIN", "CALL", "PRAGMA") || !ddl && t.has("RETURNING", "FOR") {
			return s.query(ctx, q, text)
		}
		result, err := q.ExecContext(ctx, text)
		if err != nil || !t[0].IsAny("INSERT", "REPLACE", "UPDATE", "DELETE", "WITH") {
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

func (s *sqlSession) query(ctx context.Context, q querier, text string) error {
	rows, err := q.QueryContext(ctx, text)
	if err != nil {
		return err
	}
	defer rows.Close()
	return cmp.Or(printRows(rows, s.out, s.newPrinter), s.out.Flush())
}

func adviseAdoption(t tokens, err error) error {
	var refused *sharding.UnsupportedError
	if !t[0].IsAny("INSERT", "REPLACE") || !errors.As(err, &refused) ||
		refused.Reason != string(refusal.NoTable) && refused.Reason != string(refusal.Placement) {
		return err
	}
	return fmt.Errorf("%w\nIf this is a dump of a table with auto-increment IDs, its rows cannot be placed, but it can be adopted:\n"+
		"drop the sharded table that the dump made, load the dump into the home database with the mysql client,\n"+
		"then run snowshard adopt %s", err, refused.Table)
}
