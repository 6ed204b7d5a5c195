package migrations_test

import (
	"database/sql"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/mattn/go-sqlite3"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

const appVariable = "SNOWSHARD_TEST_APP"

// bound is a statement with its arguments.
type bound struct {
	SQL  string
	Args []any
}

func bind(statement string, args ...any) bound { return bound{statement, args} }

// reply is what some statements gave: a line for each count, header and row, and then the server's code for any error.
type reply struct {
	Lines     []string
	Code      int
	Message   string
	Retryable bool
}

func (r reply) equal(other reply) bool {
	return fmt.Sprint(r.Lines, r.Code) == fmt.Sprint(other.Lines, other.Code)
}

// replyOf runs statements, in a transaction if there are several.
func replyOf(db *sql.DB, statements ...bound) (r reply) {
	if len(statements) == 1 {
		return r.ending(r.add(db, statements[0]))
	}
	tx, err := db.Begin()
	if err != nil {
		return r.ending(err)
	}
	defer tx.Rollback()
	for _, st := range statements {
		if err := r.add(tx, st); err != nil {
			return r.ending(err)
		}
	}
	return r.ending(tx.Commit())
}

func (r *reply) add(q dialect.Querier, st bound) error {
	if !strings.HasPrefix(st.SQL, "SELECT") {
		result, err := q.ExecContext(ctx, st.SQL, st.Args...)
		if err != nil {
			return err
		}
		n, err := result.RowsAffected()
		r.Lines = append(r.Lines, fmt.Sprint(n))
		return err
	}
	rows, err := q.QueryContext(ctx, st.SQL, st.Args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	names, _ := rows.Columns()
	r.Lines = append(r.Lines, strings.Join(names, " "))
	values := make([]any, len(names))
	for i := range values {
		values[i] = new(sql.NullString)
	}
	for rows.Next() {
		if err := rows.Scan(values...); err != nil {
			return err
		}
		line := ""
		for _, v := range values {
			line += map[bool]string{true: v.(*sql.NullString).String, false: "NULL"}[v.(*sql.NullString).Valid] + "|"
		}
		r.Lines = append(r.Lines, line)
	}
	return rows.Err()
}

// ending gives the code -1 to an error that no server has made.
func (r *reply) ending(err error) reply {
	var (
		server *mysql.MySQLError
		file   sqlite3.Error
	)
	switch {
	case err == nil:
		return *r
	case errors.As(err, &server):
		r.Code = int(server.Number)
	case errors.As(err, &file):
		r.Code = int(file.Code)
	default:
		r.Code = -1
	}
	r.Message, r.Retryable = err.Error(), sharding.Retryable(err)
	return *r
}

// errand is what an app is asked to do. The first tells it how to reach the fleet.
type errand struct {
	Driver     string
	DSNs       []string
	Offset     time.Duration
	Statements []bound
}

// TestApp is the process that startApp starts. It makes no periods, and cleans up after no schema change.
func TestApp(t *testing.T) {
	if os.Getenv(appVariable) == "" {
		t.Skip("it is started by another test")
	}
	s := unopened(t, "", 0)
	in, out := gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout)
	for e := (errand{}); in.Decode(&e) == nil; e = (errand{}) {
		s.offset.Store(int64(e.Offset))
		if s.cluster == nil {
			s.cfg = sharding.Config{Driver: e.Driver, NoRollover: true, Now: s.cfg.Now}
			for i, dsn := range e.DSNs {
				s.cfg.Databases = append(s.cfg.Databases, sharding.Database{Name: fmt.Sprint("db", i), DSN: dsn})
			}
			s = s.reopen()
		}
		s.ok(out.Encode(replyOf(s.db, e.Statements...)))
	}
}

// app is another process, with its own catalog, caches and kept statements.
type app struct {
	site *site
	busy sync.Mutex // is for callers that ask from several goroutines
	in   *gob.Encoder
	out  *gob.Decoder
}

func (s *site) startApp() *app {
	cmd := exec.Command(os.Args[0], "-test.run=^TestApp$")
	cmd.Env, cmd.Stderr = append(os.Environ(), appVariable+"=1"), os.Stderr
	in, err := cmd.StdinPipe()
	s.ok(err)
	out, err := cmd.StdoutPipe()
	s.ok(err)
	exited, err := testserver.Spawn(cmd)
	s.ok(err)
	s.Cleanup(func() { _ = cmd.Process.Kill(); <-exited })
	return &app{site: s, in: gob.NewEncoder(in), out: gob.NewDecoder(out)}
}

func (a *app) ask(statements ...bound) (r reply) {
	e := errand{Driver: a.site.cfg.Driver, Offset: time.Duration(a.site.offset.Load()), Statements: statements}
	for _, d := range a.site.cfg.Databases {
		e.DSNs = append(e.DSNs, d.DSN)
	}
	if err := a.in.Encode(e); err != nil {
		return r.ending(err)
	}
	return r.ending(a.out.Decode(&r))
}
