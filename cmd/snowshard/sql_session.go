package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/querier"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

// sqlSession runs the statements of the sql command on one connection.
type sqlSession struct {
	dialect dialect.Dialect
	db      *sql.DB // closes with the cluster
	write   bool
	output  sqlOutput
	errOut  io.Writer

	conn    *sql.Conn
	tx      *sql.Tx // the user's open transaction, if any
	manual  bool    // autocommit is off
	dumped  bool    // mysqldump's own variable has been set
	loading bool    // a LOCK TABLES has been passed over
	depth   int     // of source commands
	done    int     // statements
	changed int64   // rows
}

func openSQLSession(ctx context.Context, cluster *sharding.Cluster, write bool, output sqlOutput, errOut io.Writer) (*sqlSession, error) {
	s := &sqlSession{dialect: fleet.Of(cluster.DB()).Dialect, db: migrations.DB(cluster), write: write, output: output, errOut: errOut}
	return s, s.connect(ctx)
}

func (s *sqlSession) connect(ctx context.Context) error {
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return err
	}
	s.conn = conn
	return nil
}

// close fails if that undoes a transaction.
func (s *sqlSession) close() (err error) {
	if s.tx != nil {
		err = s.end((*sql.Tx).Rollback)
		if s.write {
			err = errors.Join(errors.New("the input ended within a transaction, which was rolled back; end it with COMMIT"), err)
		}
	}
	return errors.Join(err, s.conn.Close())
}

func (s *sqlSession) end(how func(*sql.Tx) error) error {
	tx := s.tx
	s.tx = nil
	if tx == nil {
		return nil
	}
	return how(tx)
}

func (s *sqlSession) begin(ctx context.Context) (err error) {
	s.tx, err = s.conn.BeginTx(ctx, &sql.TxOptions{ReadOnly: !s.write})
	return err
}

func (s *sqlSession) run(ctx context.Context, st statement) error {
	s.output.vertical = st.vertical
	// Under a custom delimiter a text can hold several statements, and each must be judged.
	for _, part := range classify.Split(s.dialect.Syntax, st.text) {
		if match := sourceCommand.FindStringSubmatch(part.Text[part.At(0).Start:]); match != nil {
			return s.source(ctx, strings.Trim(match[1], " \t\n'\""))
		}
		if err := s.runOne(ctx, part); err != nil {
			return nameStray(err, s.dialect.Syntax, part.Text)
		}
		s.done++
	}
	return nil
}

func (s *sqlSession) runOne(ctx context.Context, st classify.Statement) error {
	for name := range st.Databases() {
		// A dump drops and makes its database before it uses it, so that is the place to stop.
		if name != s.dialect.Schema {
			return fmt.Errorf("the fleet is one database, %s, so the shell cannot use, make or drop %s; "+
				"take the line out, or dump without --databases", s.dialect.Schema, name)
		}
	}
	switch boundary, first := st.Boundary(), st.At(0); {
	case boundary == classify.Begin:
		if err := s.end((*sql.Tx).Commit); err != nil {
			return err
		}
		return s.begin(ctx)
	case boundary == classify.Commit:
		return s.end((*sql.Tx).Commit)
	case boundary == classify.Rollback:
		return s.end((*sql.Tx).Rollback)
	case st.Verb() == classify.Transact:
		return errors.New("write a plain BEGIN, COMMIT or ROLLBACK, with no options")
	case first.Is("DELIMITER"):
		return errors.New("write DELIMITER and its new value on a line of their own")
	case first.Is("USE") && len(st.Tokens) == 2 && st.At(1).IsName():
		return nil
	case first.Is("SET") && st.Verb() == classify.Set:
		return s.set(ctx, st)
	case !s.write && !st.IsPlainQuery():
		return fmt.Errorf("the statement that starts with %.20q is no plain query, and this session only reads; "+
			"to change or lock something, run snowshard sql with --write", first.Text)
	}
	if passed, err := s.passOver(st); passed || err != nil {
		return err
	}
	return adviseAdoption(st, s.send(ctx, st))
}

func (s *sqlSession) send(ctx context.Context, st classify.Statement) error {
	ddl, commits := st.IsDDL(), st.Verb() == classify.Define
	if commits && (s.dialect.Transactions().DDLCommits || s.manual) {
		if err := s.end((*sql.Tx).Commit); err != nil {
			return err
		}
	}
	return s.within(ctx, s.manual && !commits, func(q querier.Querier) error {
		if !ddl && (!st.ChangesRows() || st.Has("RETURNING")) {
			return s.query(ctx, q, st)
		}
		result, err := q.ExecContext(ctx, st.Text)
		if err != nil || ddl {
			return err
		}
		n, err := result.RowsAffected()
		s.changed += n
		return err
	})
}

// within runs do in the user's transaction, which it may begin. Without --write there is
// always a read-only one, so that the servers refuse what the text hides, such as a function that writes.
func (s *sqlSession) within(ctx context.Context, begins bool, do func(querier.Querier) error) error {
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

func (s *sqlSession) query(ctx context.Context, q querier.Querier, st classify.Statement) error {
	rows, err := q.QueryContext(ctx, st.Text)
	if err != nil {
		return err
	}
	defer rows.Close()
	// A procedure gives several results, and may fail after any of them.
	for more := true; more; more = rows.NextResultSet() {
		if err := cmp.Or(s.output.print(rows, st.At(0).IsAny("SHOW", "EXPLAIN")), s.output.out.Flush()); err != nil {
			return err
		}
	}
	return rows.Err()
}
