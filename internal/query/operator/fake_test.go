package operator_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/query/carry"
	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
)

var (
	errServer = errors.New("the server failed")
	database  = &fleet.Database{Database: catalog.Database{Name: "db"}}
)

// fake is a session whose statements are their own answers: "3 1 2" reads those
// rows, "fail" fails, and a write affects as many rows as it has words after the first.
type fake struct {
	operator.Session // for the methods that no test reaches

	t   *testing.T
	env *operator.Env

	engaged, gaps bool
	// scanned answers the read of a temporary table.
	scanned string

	mu   sync.Mutex // guards the rest
	log  []string
	open int // results and forks
}

// newFake may hold ten values, and fails the test if anything is left open.
func newFake(t *testing.T) *fake {
	f := &fake{t: t}
	f.env = &operator.Env{
		Limits:  operator.Limits{MaxTables: 100, MaxHeldBytes: 10 * carry.ValueBytes, MaxSpillBytes: 100 * carry.ValueBytes},
		Session: f, Table: "orders", WantsRows: true,
		Fork: func() operator.Conn { f.opened(1); return fork{f} },
	}
	t.Cleanup(func() {
		if f.open != 0 {
			t.Errorf("%d results or forks are left", f.open)
		}
	})
	return f
}

func (f *fake) note(event string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.log = append(f.log, event)
}

func (f *fake) opened(n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.open += n
}

func (f *fake) Exec(_ context.Context, st *session.Statement) (driver.Result, error) {
	if f.note(st.SQL); st.SQL == "fail" {
		return nil, errServer
	}
	return driver.RowsAffected(len(strings.Fields(st.SQL)) - 1), nil
}

func (f *fake) Query(_ context.Context, st *session.Statement, _ func() (*session.Statement, error)) (session.Rows, error) {
	if f.note(st.SQL); st.SQL == "fail" {
		return nil, errServer
	}
	return f.rows(st.SQL), nil
}

// rows reads the integers of a text. Commas join those of one row.
func (f *fake) rows(text string) session.Rows {
	var rows [][]driver.Value
	columns := make([]describe.Column, 1)
	for word := range strings.FieldsSeq(text) {
		var row []driver.Value
		for field := range strings.SplitSeq(word, ",") {
			if n, ok := catalog.Integer(field); ok {
				row = append(row, n)
			} else if field == "NULL" {
				row = append(row, nil)
			}
		}
		if row != nil {
			rows, columns = append(rows, row), make([]describe.Column, len(row))
		}
	}
	f.opened(1)
	return counted{operator.Buffered(columns, rows), sync.OnceFunc(func() { f.opened(-1) })}
}

type counted struct {
	session.Rows
	closed func()
}

func (c counted) Close() error { c.closed(); return c.Rows.Close() }

func (f *fake) Atomically(do func() error) error {
	f.note("begin")
	if err := do(); err != nil {
		f.note("rollback")
		return err
	}
	f.note("commit")
	return nil
}

func (f *fake) Peek(_ sql.IsolationLevel, read func(*session.Session) error) error { return read(nil) }

func (f *fake) Engaged() bool         { return f.engaged }
func (f *fake) KeepsGapsLocked() bool { return f.gaps }
func (f *fake) Spread() int           { return 0 }
func (f *fake) Inserted(int)          {}
func (f *fake) ShareClock()           {}

// fork notes the first word of what it is sent.
type fork struct{ f *fake }

func (c fork) Exec(_ context.Context, st *session.Statement) (driver.Result, error) {
	c.f.note("fork " + strings.Fields(st.SQL)[0])
	return driver.RowsAffected(0), nil
}

func (c fork) Query(_ context.Context, st *session.Statement, _ func() (*session.Statement, error)) (session.Rows, error) {
	if c.f.note("fork " + strings.Fields(st.SQL)[0]); strings.HasPrefix(st.SQL, "SELECT") {
		return c.f.rows(c.f.scanned), nil
	}
	return c.f.rows(st.SQL), nil
}

func (c fork) Close() error { c.f.opened(-1); return nil }

// run gives an operator's rows as text, or how many it affected.
func (f *fake) run(op operator.Operator) (string, error) {
	r, err := op.Run(f.t.Context(), f.env)
	switch {
	case err != nil:
		return "", err
	case r.Rows == nil:
		n, err := r.Write.RowsAffected()
		return fmt.Sprint(n, " affected"), err
	}
	var rows [][]driver.Value
	for {
		row := make([]driver.Value, len(r.Rows.Columns()))
		if err := r.Rows.Next(row); errors.Is(err, io.EOF) {
			return text(rows), r.Rows.Close()
		} else if err != nil {
			return "", errors.Join(err, r.Rows.Close())
		}
		rows = append(rows, row)
	}
}

func (f *fake) gives(op operator.Operator, want string) {
	f.t.Helper()
	if got, err := f.run(op); err != nil || got != want {
		f.t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func (f *fake) fails(op operator.Operator, want error) {
	f.t.Helper()
	if got, err := f.run(op); !errors.Is(err, want) {
		f.t.Errorf("got %q, %v; want %v", got, err, want)
	}
}

func (f *fake) refuses(op operator.Operator, reason refusal.Reason, words string) {
	f.t.Helper()
	var r *refusal.Error
	if got, err := f.run(op); !errors.As(err, &r) || r.Reason != string(reason) || !strings.Contains(err.Error(), words) {
		f.t.Errorf("got %q, %v; want a refusal for %s that says %q", got, err, reason, words)
	}
}

// sent checks what has happened since its last call.
func (f *fake) sent(want ...string) {
	f.t.Helper()
	if !slices.Equal(f.log, want) {
		f.t.Errorf("sent %q, want %q", f.log, want)
	}
	f.log = nil
}

// draws checks an operator's description, which must send nothing.
func (f *fake) draws(op operator.Operator, lines ...string) {
	f.t.Helper()
	f.log = nil
	if d, err := op.Describe(); err != nil || d.String() != strings.Join(lines, "\n")+"\n" {
		f.t.Errorf("described as\n%v%v; want\n%s", d, err, strings.Join(lines, "\n"))
	}
	f.sent()
}

func text(rows [][]driver.Value) string {
	words := make([]string, len(rows))
	for i, row := range rows {
		words[i] = strings.ReplaceAll(strings.Trim(fmt.Sprint(row), "[]"), " ", ",")
	}
	return strings.Join(words, " ")
}

// upTo is the rows from 1 to n.
func upTo(n int64) string {
	var rows [][]driver.Value
	for i := range n {
		rows = append(rows, []driver.Value{i + 1})
	}
	return text(rows)
}

// statement is for one physical table, and writes if it starts with "write" or is "fail".
func statement(sql string) *session.Statement {
	writes := strings.HasPrefix(sql, "write") || sql == "fail"
	return &session.Statement{Database: database, SQL: sql, Tables: []string{"orders_all"}, Writes: writes}
}

// template is an operator.Template.
type template func() *session.Statement

func (t template) Write() (*session.Statement, error) { return t(), nil }

func send(sql string) operator.Route {
	return operator.Route{Statement: template(func() *session.Statement { return statement(sql) })}
}

// fanout is an operator.Fanout.
type fanout []operator.Read

func (f fanout) Reads() ([]operator.Read, error) { return f, nil }

func scatter(locks bool, sqls ...string) operator.Scatter {
	var reads fanout
	for _, sql := range sqls {
		st := statement(sql)
		st.Locks = locks
		reads = append(reads, operator.Read{First: st, Tables: 1})
	}
	return operator.Scatter{Reads: reads}
}

// materialize carries the rows of a statement, which has so many columns.
func materialize(of, sql string, width int) *operator.Materialize {
	table := &carry.Table{Name: "_" + of, Of: of, Columns: slices.Repeat([]dialect.Carried{{Type: dialect.BigInt}}, width)}
	return &operator.Materialize{Input: send(sql), Table: table, Most: operator.All}
}

// over is a statement that gives the rows which a table holds in memory when it is written.
func over(m *operator.Materialize) operator.Route {
	return operator.Route{Statement: template(func() *session.Statement {
		return statement(strings.TrimSpace("over " + text(m.Table.Rows())))
	})}
}

func (f *fake) InTransaction() bool                           { return f.Engaged() }
func (f *fake) Join(context.Context, []*fleet.Database) error { return nil }

func (f *fake) Parallel(_ context.Context, databases []*fleet.Database, do func(int) error) error {
	for i := range databases {
		if err := do(i); err != nil {
			return err
		}
	}
	return nil
}
