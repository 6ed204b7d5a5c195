package sharding_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// serverCode is the number of an error that came bare from a server, or 0.
func serverCode(err error) uint16 {
	if bare, ok := err.(*mysql.MySQLError); ok {
		return bare.Number
	}
	return 0
}

// controls returns, sorted and without XIDs, the transaction statements sent since the last look.
func (s *shop) controls() string {
	sent := s.trace.take(`: (BEGIN|COMMIT|ROLLBACK|SAVEPOINT|XA|INSERT INTO snowshard)`)
	slices.Sort(sent)
	return regexp.MustCompile(` '[^ ]*'[^ ;]*| \(xid[^;]*`).ReplaceAllString(strings.Join(sent, ";"), "")
}

func TestSecondPhaseOnlyForSeveralWriters(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "events")
		expect := func(what, want string) {
			t.Helper()
			if got := s.controls(); got != want {
				t.Errorf("%s sent %q, want %q", what, got, want)
			}
		}
		s.ok(s.begin().Commit())
		s.exec(s.db, "INSERT INTO events VALUES (?, 1)", s.id(2, 0))
		expect("an empty transaction and a write to one table", "")
		s.ok(s.writeEach(2, 2, 2).Commit())
		expect("a transaction on one database", "db2: BEGIN;db2: COMMIT")
		s.exec(s.db, "INSERT INTO events VALUES (?, 1), (?, 1)", s.id(1, 0), s.id(1, 1))
		expect("a write to two tables of one database", "db1: BEGIN;db1: COMMIT")

		tx := s.begin()
		s.query(tx, "SELECT * FROM events WHERE id = ?", s.id(0, 0))
		s.exec(tx, "INSERT INTO events VALUES (?, 3)", s.id(1, 0))
		s.ok(tx.Commit())
		expect("a reader and a writer", "db0: BEGIN;db0: COMMIT;"+map[testserver.Kind]string{
			testserver.MySQL:   "db1: XA COMMIT ONE PHASE;db1: XA END;db1: XA START",
			testserver.MariaDB: "db1: XA COMMIT;db1: XA END;db1: XA PREPARE;db1: XA START",
		}[k])

		// The first database records the decision even if it was only read.
		tx = s.begin()
		s.query(tx, "SELECT * FROM events WHERE id = ?", s.id(0, 0))
		s.exec(tx, "INSERT INTO events VALUES (?, 4), (?, 4)", s.id(1, 0), s.id(2, 0))
		s.ok(tx.Commit())
		if sent := s.controls(); strings.Count(sent, "XA PREPARE") != 2 || !strings.Contains(sent, "db0: INSERT INTO snowshard_decisions") {
			t.Errorf("a reader and two writers sent %q", sent)
		}
		s.ok(s.writeEach(5, 0, 1, 2).Rollback())

		// A server must also commit a branch whose write changed nothing.
		tx = s.begin()
		s.query(tx, "SELECT * FROM events WHERE id = ?", s.id(0, 0))
		s.exec(tx, "DELETE FROM events WHERE id = ?", s.id(1, 0))
		s.ok(tx.Commit())
		if got := fmt.Sprint(s.holders(2), s.holders(3), s.holders(4), s.holders(5)); got != "[2] [1] [1 2] []" {
			t.Errorf("the transactions are stored in %s", got)
		}
	}, servers...)
}

func TestOptionsReachLateJoiners(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "events")
		s.db.SetMaxOpenConns(1) // so that a level which outlived its transaction would show
		ids := []any{s.id(0, 0), s.id(1, 0), s.id(2, 0)}
		s.exec(s.db, "INSERT INTO events VALUES (?, 0), (?, 0), (?, 0)", ids...)
		for _, level := range []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelDefault} {
			tx := s.begin(sql.TxOptions{Isolation: level})
			for database, id := range ids {
				before := s.number(tx, "SELECT n FROM events WHERE id = ?", id)
				s.exec(s.direct[database], "UPDATE events_202501 SET n = n + 1")
				if sees := s.number(tx, "SELECT n FROM events WHERE id = ?", id) != before; sees != (level == sql.LevelReadCommitted) {
					t.Errorf("%v on db%d: sees a later commit: %v", level, database, sees)
				}
			}
			s.ok(tx.Commit())
		}
		tx := s.begin(sql.TxOptions{ReadOnly: true})
		for _, id := range ids {
			if _, err := tx.Exec("DELETE FROM events WHERE id = ?", id); serverCode(err) != 1792 {
				t.Errorf("a read-only transaction's write returned %v", err)
			}
		}
		s.ok(tx.Commit())
		if _, err := s.db.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelLinearizable}); !errors.Is(err, sharding.ErrUnsupported) {
			t.Errorf("an unknown level gave %v", err)
		}
	}, servers...)
}

func TestSavepointsActAsOnOneDatabase(t *testing.T) {
	t.Parallel()
	// A digit inserts a row in that database; "*" changes every table.
	scripts := []string{
		"1, SAVEPOINT a, 2, 0, ROLLBACK TO a, 0",
		"SAVEPOINT a, 0, SAVEPOINT b, 1, SAVEPOINT c, 2, ROLLBACK TO SAVEPOINT b, ROLLBACK TO c, 2, *",
		"SAVEPOINT a, SAVEPOINT b, RELEASE SAVEPOINT a, 2, ROLLBACK TO b, 1, ROLLBACK TO nowhere",
		"0, SAVEPOINT a, SAVEPOINT b, 0, SAVEPOINT `A`, 1, ROLLBACK TO a, 2, RELEASE SAVEPOINT a, ROLLBACK TO a, 1, ROLLBACK TO b",
		"2, SAVEPOINT a, *, SAVEPOINT b, *, ROLLBACK TO b, 1, ROLLBACK TO b, *, RELEASE SAVEPOINT a;, 0",
		"ROLLBACK TO a, SAVEPOINT, SAVEPOINT select, 1, 2",
	}
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "events")
		for _, script := range scripts {
			plain, err := s.plain.Begin()
			s.ok(err)
			tx := s.begin()
			for step := range strings.SplitSeq(script, ", ") {
				if step == "*" {
					step = "UPDATE events SET n = n + 1"
				} else if len(step) == 1 {
					step = fmt.Sprintf("INSERT INTO events VALUES (%d, 0)", s.id(int(step[0]-'0'), 0))
				}
				_, got := tx.Exec(step)
				if _, want := plain.Exec(step); (got == nil) != (want == nil) {
					t.Errorf("%s: %s gave %v, and on one database %v", script, step, got, want)
				}
			}
			s.ok(errors.Join(tx.Commit(), plain.Commit()))
			s.agrees("events")
		}
	})
}

func TestOneDatabaseModeRefusesASecondWriter(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, func(cfg *sharding.Config) { cfg.Commit = sharding.OneDatabase }, "events", "users")
		const advice = "Config.Commit forbids"
		s.refused(s.db, advice, "INSERT INTO events VALUES (?, 1), (?, 1)", s.id(0, 0), s.id(1, 0))
		tx := s.begin()
		s.refused(tx, advice, "INSERT INTO events VALUES (?, 1), (?, 1)", s.id(1, 0), s.id(2, 0))
		s.query(tx, "SELECT * FROM events")
		s.exec(tx, "INSERT INTO users VALUES (1, 'a')")
		s.refused(tx, advice, "INSERT INTO events VALUES (?, 1)", s.id(2, 0))
		s.exec(tx, "INSERT INTO events (n) VALUES (2)") // follows the first write
		s.ok(tx.Commit())
		if rows := s.stored("events"); len(rows) != 1 || s.number(s.direct[0], "SELECT n FROM events_202504") != 2 {
			t.Errorf("stored %v", rows)
		}
		if sent := s.trace.take("XA "); sent != nil {
			t.Errorf("sent %v", sent)
		}
	})
}

func TestDeadlockFailsTheWholeTransaction(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "events")
		x, y := s.id(1, 0), s.id(1, 0)
		s.exec(s.db, "INSERT INTO events VALUES (?, -1), (?, -1)", x, y)
		for n, c := range []struct {
			order []int // db1 is the plain branch, or an XA one
			query string
		}{
			{[]int{1, 2}, "DELETE FROM events WHERE id = ?"},
			{[]int{2, 1}, "DELETE FROM events WHERE id = ?"},
			{[]int{2, 1}, "DELETE FROM events WHERE id IN (?, " + fmt.Sprint(s.id(0, 0)) + ")"},
			{[]int{0, 1}, "SELECT * FROM events WHERE id IN (?, " + fmt.Sprint(s.id(2, 0), ",", s.id(1, 1)) + ") FOR UPDATE"},
		} {
			// The rival has written more, so the server picks our transaction as the victim.
			rival, err := s.direct[1].Begin()
			s.ok(err)
			for range 20 {
				s.exec(rival, "INSERT INTO events_202502 VALUES (?, -1)", s.id(1, 1))
			}
			s.query(rival, "SELECT * FROM events_202501 WHERE id = ? FOR UPDATE", y)
			tx := s.writeEach(n, c.order...)
			s.query(tx, "SELECT * FROM events WHERE id = ? FOR UPDATE", x)
			done := make(chan error)
			go func() {
				_, err := rival.Exec("DELETE FROM events_202501 WHERE id = ?", x)
				done <- errors.Join(err, rival.Rollback())
			}()
			if _, err := read(tx.Query(c.query, y)); serverCode(err) != 1213 {
				t.Fatalf("%+v: got %v, want a deadlock", c, err)
			}
			s.ok(<-done)
			_, later := tx.Exec("INSERT INTO events VALUES (?, ?)", s.id(2, 0), n)
			var cause *mysql.MySQLError
			if err := tx.Commit(); !errors.As(later, &cause) || !errors.As(err, &cause) || cause.Number != 1213 || s.holders(n) != nil {
				t.Errorf("%+v: a later write gave %v and Commit %v; stored in %v", c, later, err, s.holders(n))
			}
		}
		s.ok(s.writeEach(9, 0, 1, 2).Commit())
	}, servers...)
}

func TestDDLInATransaction(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "events", "users")
		tx := s.writeEach(1, 0, 1)
		s.refused(tx, "outside the transaction", "CREATE TABLE t (n INT)")
		s.ok(tx.Rollback())

		// At home alone it commits exactly when it would without a cluster.
		for i, ddl := range []string{
			"CREATE TABLE t (n INT)", "CREATE TABLE t (n INT)", "CREATE TABEL t", "DROP TABLE ``",
			"CREATE OR REPLACE TEMPORARY TABLE u (n INT)", "CREATE TABLE v AS SELECT ?",
		} {
			for _, db := range []*sql.DB{s.db, s.plain} {
				tx, err := db.BeginTx(context.Background(), nil)
				s.ok(err)
				s.exec(tx, "INSERT INTO users VALUES (?, 'before')", 2*i)
				_, _ = tx.Exec(ddl)
				s.exec(tx, "INSERT INTO users VALUES (?, 'after')", 2*i+1)
				s.ok(tx.Rollback())
			}
			s.same("SELECT * FROM users")
		}
	}, servers...)
}
