package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/session"
	"github.com/snowshard/snowshard/internal/txn/textual"
	"github.com/snowshard/snowshard/sharding"
)

// sqlSession runs the statements of the sql command on one connection.
type sqlSession struct {
	dialect dialect.Dialect
	db      *sql.DB
	write   bool
	output  sqlOutput
	errOut  io.Writer

	text    *textual.Session
	depth   int   // of source commands
	done    int   // statements
	changed int64 // rows
}

func openSQLSession(ctx context.Context, cluster *sharding.Cluster, write bool, output sqlOutput, errOut io.Writer) (*sqlSession, error) {
	s := &sqlSession{dialect: fleet.Of(cluster.DB()).Dialect, db: cluster.DB(), write: write, output: output, errOut: errOut}
	return s, s.connect(ctx)
}

func (s *sqlSession) connect(ctx context.Context) (err error) {
	s.text, err = textual.Open(ctx, s.db, textual.Options{ReadOnly: !s.write})
	return err
}

// close fails if that undoes a transaction.
func (s *sqlSession) close() (err error) {
	if s.write && s.text.InTransaction() {
		err = errors.New("the input ended within a transaction, which was rolled back; end it with COMMIT")
	}
	return errors.Join(err, s.text.Close(context.Background()))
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
	if st.At(0).Is("DELIMITER") {
		return errors.New("write DELIMITER and its new value on a line of their own")
	}
	if at := st.LocalFile(); at >= 0 {
		path := s.dialect.Value(st.Tokens[at])
		mysql.RegisterLocalFile(path) // the driver sends no other, whatever a server asks for
		defer mysql.DeregisterLocalFile(path)
	}
	result, err := s.text.Run(ctx, textual.Statement{Statement: st}, func(rows session.Rows) error {
		return cmp.Or(s.output.print(rows, st.At(0).IsAny("SHOW", "EXPLAIN")), s.output.out.Flush())
	})
	switch {
	case errors.Is(err, textual.ErrOnlyReads):
		return fmt.Errorf("%w; to change or lock something, run snowshard sql with --write", err)
	case err != nil || st.IsDDL():
		return adviseAdoption(st, err)
	}
	n, err := result.RowsAffected()
	s.changed += n
	return err
}
