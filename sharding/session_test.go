package sharding_test

import (
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

func (s *shop) pinned() *sql.Conn {
	s.Helper()
	conn, err := s.db.Conn(s.Context())
	s.ok(err)
	s.Cleanup(func() { conn.Close() })
	return conn
}

func TestSettingsHoldOnEveryDatabase(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "events")
		ids := []any{s.id(0, 0), s.id(1, 0), s.id(2, 0)}
		s.exec(s.db, "INSERT INTO events VALUES (?, 0), (?, 0), (?, 0)", ids...)
		s.refreshPool()
		conn := s.pinned()
		const hour = "SELECT HOUR(FROM_UNIXTIME(n)) FROM events WHERE id = ?"
		expect := func(want int64) {
			t.Helper()
			for database, id := range ids {
				if got := s.number(conn, hour, id); got != want {
					t.Errorf("db%d is at hour %d, want %d", database, got, want)
				}
			}
		}
		s.number(conn, hour, ids[1]) // db1 is open, and db2 joins later
		zone := []byte("+03:00")
		s.exec(conn, "SET time_zone = ?", zone)
		copy(zone, "+09:00")
		expect(3)

		s.exec(conn, "SET @@session.time_zone = '+04:00'")
		s.exec(conn, "SET SESSION time_zone = '+05:00'")
		s.exec(conn, "SET @@session.time_zone = '+04:00'")
		if _, err := conn.ExecContext(t.Context(), "SET time_zone = 'nowhere'"); serverCode(err) != 1298 {
			t.Errorf("a bad value gave %v", err)
		}
		expect(4)

		// New connections get the settings again.
		s.db.SetMaxOpenConns(1)
		s.sever(conn, 2)
		s.ok(conn.Close())
		conn = s.pinned()
		expect(4)
	}, servers...)
}

func TestSessionStatementsThatCannotHoldAreRefused(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, func(cfg *sharding.Config) { cfg.Databases[0].DSN += "&multiStatements=true" }, "events", "users")
		tx := s.writeEach(1, 0, 1)
		for advice, queries := range map[string][]string{
			"BeginTx": {
				"SELECT 1; COMMIT", "BEGIN", "start transaction", "/* c */ COMMIT", "/*!40000 COMMIT */", "ROLLBACK", "XA START 'a'",
				"SET autocommit = 1", "SET NAMES utf8mb4, @@SESSION.autocommit := 0", "SET @@`autocommit` = 0",
				"SET TRANSACTION READ ONLY", "SET @@transaction_isolation = 'SERIALIZABLE'", "SET sql_select_limit = 1",
			},
			"one database only": {"USE mysql", "LOCK TABLES users WRITE", "UNLOCK TABLES"},
			"send it alone":     {"SELECT 1; SET NAMES utf8mb4", "SET @a = 1; DELETE FROM users"},
			"whole server":      {"SET GLOBAL time_zone = '+00:00'", "SET @@global.time_zone = '+00:00'", "SET DEFAULT ROLE NONE TO nobody"},
			"literals":          {"SET time_zone = @zone", "SET time_zone = CONCAT('+', '00:00')", "SET @@session.`autocommit` = 0"},
			"in every DSN": {
				"SET sql_mode = 'ANSI_QUOTES'", "SET sql_mode = 'ANSI' '_QUOTES'", "SET sql_mode = _utf8mb4'ANSI'", "SET sql_mode = 4",
			},
			"use utf8mb4":   {"SET NAMES gbk", "SET character_set_client = 28"},
			"library's own": {"SAVEPOINT snowshard_statement"},
		} {
			for _, query := range queries {
				s.refused(tx, advice, query)
			}
		}
		s.refused(tx, "in every DSN", "SET time_zone = ?, sql_mode = ?", "+00:00", "NO_BACKSLASH_ESCAPES")
		s.refused(s.db, "needs a transaction", "SAVEPOINT a")
		s.exec(tx, "SET sql_mode = 'STRICT_ALL_TABLES', character_set_client = utf8mb4")
		if s.ok(tx.Rollback()); s.holders(1) != nil {
			t.Errorf("a refused statement committed the transaction in %v", s.holders(1))
		}
	}, servers...)
}

// A new connection would lack the variables, locks and temporary tables of the old.
func TestLostConnectionStateIsNotHidden(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "events")
		conn := s.pinned()
		s.exec(conn, "SET @a = 7")
		if a := s.number(conn, "SELECT @a"); a != 7 {
			t.Errorf("@a is %d", a)
		}
		s.sever(conn, 0)
		for range 2 {
			var broken *sharding.DatabaseError
			if got, err := read(conn.QueryContext(t.Context(), "SELECT @a")); !errors.As(err, &broken) || broken.Database != "db0" {
				t.Errorf("after the connection was lost, got %v, %v", got.rows, err)
			}
		}
		s.ok(conn.Close())
		s.number(s.db, "SELECT 1")
	}, servers...)
}

func TestOpenRowsBlockOnlyTheirOwnDatabase(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "events")
		tx := s.writeEach(1, 0, 1)
		rows, err := tx.Query("SELECT * FROM events WHERE id = ?", s.id(1, 0))
		s.ok(err)
		s.refused(tx, "close its rows", "INSERT INTO events VALUES (?, 2), (?, 2)", s.id(0, 0), s.id(1, 0))
		s.exec(tx, "INSERT INTO events VALUES (?, 1)", s.id(2, 0))
		s.ok(errors.Join(rows.Err(), rows.Close(), tx.Commit()))
		if got := fmt.Sprint(s.holders(1), s.holders(2)); got != "[0 1 2] []" {
			t.Errorf("stored in %s", got)
		}
	}, servers...)
}

func TestAWriteUnderSetStatementJoinsTheCommit(t *testing.T) {
	t.Parallel()
	s := newShop(t, testserver.MariaDB, nil, "events", "users")
	tx := s.begin()
	s.exec(tx, "INSERT INTO events VALUES (?, 0)", s.id(1, 0))
	s.exec(tx, "SET STATEMENT max_statement_time = 9 FOR INSERT INTO users VALUES (1, 'Ada')")
	s.ok(tx.Commit())
	if sent := s.trace.take("^db0: XA PREPARE"); len(sent) != 1 {
		t.Errorf("home was prepared %d times", len(sent))
	}
}
