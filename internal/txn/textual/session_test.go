package textual_test

import (
	"context"
	"database/sql/driver"
	"slices"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/internal/txn/control"
	"github.com/snowshard/snowshard/internal/txn/session"
	"github.com/snowshard/snowshard/internal/txn/textual"
	"github.com/snowshard/snowshard/sharding/shardingtest"
)

// recorder is a connection that lists what it is asked, and answers every query with 1.
type recorder struct {
	textual.Conn
	fleet *fleet.Fleet
	calls []string
	open  bool
}

func (r *recorder) Control() control.Session { return steps{r: r} }

func (r *recorder) ExecContext(_ context.Context, text string, _ []driver.NamedValue) (driver.Result, error) {
	r.calls = append(r.calls, strings.TrimSpace(text))
	return driver.RowsAffected(0), nil
}

func (r *recorder) QueryContext(_ context.Context, text string, _ []driver.NamedValue) (driver.Rows, error) {
	r.calls = append(r.calls, strings.TrimSpace(text))
	return operator.Buffered([]describe.Column{{TypeName: "BIGINT"}}, [][]driver.Value{{int64(1)}}), nil
}

type steps struct {
	control.Session
	r *recorder
}

func (s steps) Fleet() *fleet.Fleet { return s.r.fleet }
func (s steps) InTransaction() bool { return s.r.open }

func (s steps) Begin(_ context.Context, options driver.TxOptions) error {
	call := map[bool]string{false: "begin", true: "begin read-only"}[options.ReadOnly]
	s.r.calls, s.r.open = append(s.r.calls, call+strings.Repeat("+", int(options.Isolation))), true
	return nil
}

func (s steps) end(how string) {
	if s.r.open {
		s.r.calls, s.r.open = append(s.r.calls, how), false
	}
}

func (s steps) Rollback(context.Context)     { s.end("rollback") }
func (s steps) Commit(context.Context) error { s.end("commit"); return nil }

func (s steps) CommitForDDL(ctx context.Context, _ string, _ []driver.NamedValue) error {
	return s.Commit(ctx)
}

// mysqlFleet has MySQL's syntax, and no servers.
func mysqlFleet(tb testing.TB) *fleet.Fleet {
	f := fleet.Of(shardingtest.New(tb).DB())
	settings := *f.Settings
	settings.Dialect.Syntax, settings.Dialect.Schema = sqltext.Syntax{Version: 80402}, "shop"
	return &fleet.Fleet{Settings: &settings, View: f.View}
}

func play(f *fleet.Fleet, options textual.Options, script string) []string {
	r := &recorder{fleet: f}
	s := textual.New(r, options)
	for _, st := range classify.Split(f.Dialect.Syntax, script) {
		_, err := s.Run(context.Background(), textual.Statement{Statement: st}, func(session.Rows) error { return nil })
		if err != nil {
			r.calls = append(r.calls, "error")
		}
	}
	return r.calls
}

// A plus counts the isolation level, as package sql numbers it.
var scripts = []struct {
	options      textual.Options
	script, want string
}{
	{script: "BEGIN; DO 1; START TRANSACTION READ ONLY; ROLLBACK", want: "begin; DO 1; commit; begin read-only; rollback"},
	{script: "COMMIT AND CHAIN; XA START 'a'", want: "error; error"},
	{script: "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; BEGIN; BEGIN", want: "begin++; commit; begin"},
	{script: "START TRANSACTION /*!40100 WITH CONSISTENT SNAPSHOT */; UNLOCK TABLES", want: "begin read-only+++++"},
	{
		script: "SET autocommit = OFF; SELECT @@autocommit; DO 1; DROP TABLE t; DO 2; SET @@session.autocommit = @saved",
		want:   "SELECT (0 + 0) AS `@@autocommit`; begin; DO 1; commit; DROP TABLE t; begin; DO 2; SELECT @saved; commit",
	},
	{
		script: "/*!40014 SET @old = @@UNIQUE_CHECKS, UNIQUE_CHECKS = 0, SESSION sql_notes = IF(1, 1, 0), NAMES latin1 */",
		want:   "SET @old = @@UNIQUE_CHECKS; SELECT IF(1, 1, 0); SET SESSION sql_notes = 1; SET NAMES latin1",
	},
	{script: "SET GLOBAL a = 1, b = 2; SET @a = 1, @b = @a", want: "SET GLOBAL a = 1, b = 2; SET @a = 1, @b = @a"},
	{script: "USE `shop`; USE other", want: "error"},
	{
		script: "LOCK TABLES t WRITE; ALTER TABLE t DISABLE KEYS; INSERT t VALUES (); DELETE FROM t; UNLOCK TABLES; DELETE FROM t",
		want:   "INSERT t VALUES (); error; DELETE FROM t",
	},
	{script: "LOCK TABLES a READ /*!32311 LOCAL */, b READ; COMMIT; TABLE a; UNLOCK TABLES", want: "begin read-only+++++; TABLE a; commit"},
	{
		script: "SET sql_select_limit = 5; SELECT (SELECT 1 LIMIT 1) FOR UPDATE; SELECT 1 LIMIT 9; SELECT 1 -- one",
		want:   "SELECT (SELECT 1 LIMIT 1)  LIMIT 5 FOR UPDATE; SELECT 1 LIMIT 9; SELECT 1 LIMIT 5  -- one",
	},
	{
		options: textual.Options{ReadOnly: true}, script: "SELECT 1; SELECT f(); SHOW WARNINGS; DELETE FROM t; START TRANSACTION READ WRITE",
		want: "SELECT 1; begin read-only; SELECT f(); rollback; error; error; begin read-only",
	},
	{
		options: textual.Options{Pooled: true}, script: "SET autocommit = 0; SET TRANSACTION READ ONLY; LOCK TABLES t READ",
		want: "SET autocommit = 0; SET TRANSACTION READ ONLY; LOCK TABLES t READ", // for the driver to refuse
	},
}

func TestTextBecomesTheDriversCalls(t *testing.T) {
	f := mysqlFleet(t)
	for _, c := range scripts {
		if got := strings.Join(play(f, c.options, c.script), "; "); got != c.want {
			t.Errorf("%s\n gave %s\n want %s", c.script, got, c.want)
		}
	}
}

// No text makes a session panic, begin a transaction that writes, or send a write.
func FuzzReadOnly(f *testing.F) {
	fleet := mysqlFleet(f)
	for _, c := range scripts {
		f.Add(c.script)
	}
	f.Fuzz(func(t *testing.T, script string) {
		calls := play(fleet, textual.Options{ReadOnly: true}, script)
		if slices.ContainsFunc(calls, func(call string) bool {
			st := classify.One(fleet.Dialect.Syntax, call)
			return strings.TrimRight(call, "+") == "begin" || st.Verb() == classify.Write || st.Verb() == classify.Define
		}) {
			t.Errorf("%q gave %q", script, calls)
		}
	})
}
