package sharding_test

import (
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// newCountingShop has in each database a function that writes, though it declares otherwise, and a view that calls it.
func newCountingShop(t *testing.T, k testserver.Kind, change func(*sharding.Config)) *shop {
	s := newShop(t, k, change, "events", "users")
	for _, db := range s.direct {
		s.exec(db, "CREATE TABLE counter (n INT) SELECT 0 AS n")
		s.exec(db, "CREATE FUNCTION next_number() RETURNS INT READS SQL DATA "+
			"BEGIN UPDATE counter SET n = n + 1; RETURN (SELECT n FROM counter); END")
		s.exec(db, "CREATE VIEW numbers AS SELECT next_number() AS n")
	}
	return s
}

func TestACallOfAStoredFunctionCountsAsAWrite(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newCountingShop(t, k, nil)
		row := s.id(2, 0)
		s.exec(s.db, "INSERT INTO events VALUES (?, 0)", row)
		s.exec(s.db, "INSERT INTO users VALUES (1, 'a')")
		for _, c := range []struct {
			database int
			query    string
			args     []any
			writes   int64
		}{
			{0, "SELECT next_number()", nil, 1},
			{0, "SET @n = `next_number` ()", nil, 1},
			{0, "SELECT n FROM numbers", nil, 1},
			{0, "SELECT n FROM (SELECT 1 FROM users WHERE TRUE) AS u, numbers", nil, 1},
			{2, "SELECT next_number() FROM events WHERE id = ?", []any{row}, 1},
			{0, "SELECT SOUNDEX(name), COUNT(*) FROM users GROUP BY 1", nil, 0},
		} {
			for _, dies := range []bool{true, false} {
				count := func() (numbers, rows int64) {
					return s.number(s.direct[c.database], "SELECT n FROM counter FOR UPDATE"), s.number(s.db, "SELECT COUNT(*) FROM events")
				}
				numbers, rows := count()
				tx := s.begin()
				s.query(tx, c.query, c.args...)
				s.exec(tx, "INSERT INTO events VALUES (?, 1)", s.id(1, 0))
				if dies {
					s.sever(tx, c.database)
				}
				err := tx.Commit()
				if (err != nil) != (dies && c.writes > 0) {
					t.Errorf("%s: the connection dies: %v; Commit returned %v", c.query, dies, err)
				} else if err == nil {
					numbers, rows = numbers+c.writes, rows+1
				}
				if gotNumbers, gotRows := count(); gotNumbers != numbers || gotRows != rows {
					t.Errorf("%s: the counter is at %d with %d rows, want %d with %d", c.query, gotNumbers, gotRows, numbers, rows)
				}
			}
		}
		conn := s.pinned()
		s.sever(conn, 0)
		var broken *sharding.DatabaseError
		if _, err := conn.ExecContext(t.Context(), "SELECT next_number()"); !errors.As(err, &broken) || sharding.Retryable(err) {
			t.Errorf("outside a transaction, a call whose answer is lost gave %v", err)
		}
	}, servers...)
}

func TestAReadOfSeveralDatabasesCallsAWritingFunctionAtHome(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newCountingShop(t, k, nil)
		for i := range 6 {
			s.exec(s.db, "INSERT INTO events VALUES (?, ?)", s.id(i%3, i%4), i)
		}
		if sum := s.number(s.db, "SELECT SUM(next_number()) FROM events"); sum != 1+2+3+4+5+6 {
			t.Errorf("six calls add up to %d", sum)
		}
		s.query(s.db, "SELECT n FROM events WHERE n = (SELECT MAX(n) FROM events WHERE next_number() > 0)")
		if _, err := read(s.db.Query("SELECT next_number(), IF(n = 4, (SELECT n FROM events), 0) FROM events")); err == nil {
			t.Error("a subquery of several rows did not fail")
		}
		for database, want := range []int64{12, 0, 0} {
			if got := s.number(s.direct[database], "SELECT n FROM counter"); got != want {
				t.Errorf("the counter of db%d is at %d, want %d", database, got, want)
			}
		}
	}, servers...)
}

func TestUnderOneDatabaseALostCallFailsTheCommit(t *testing.T) {
	t.Parallel()
	s := newCountingShop(t, testserver.MariaDB, func(cfg *sharding.Config) { cfg.Commit = sharding.OneDatabase })
	tx := s.begin()
	s.query(tx, "SELECT next_number()")
	s.exec(tx, "INSERT INTO events VALUES (?, 1)", s.id(1, 0))
	s.sever(tx, 0)
	if err := tx.Commit(); err == nil || len(s.holders(1)) > 0 {
		t.Errorf("Commit returned %v, and the row is in %v", err, s.holders(1))
	}
}

func TestAStoredFunctionSeesTheLastInsertID(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "events")
		s.exec(s.db, "CREATE FUNCTION newest() RETURNS BIGINT NO SQL RETURN LAST_INSERT_ID()")
		conn := s.pinned()
		s.exec(conn, "INSERT INTO events (n) VALUES (1)")
		if got, want := s.number(conn, "SELECT newest()"), s.number(s.db, "SELECT id FROM events"); got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}, servers...)
}

func TestAProcedureThatCommitsDoesSoEverywhere(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "events")
		for n, body := range []string{"COMMIT", "BEGIN START TRANSACTION; COMMIT; END", "DO 1"} {
			ids := []int64{s.id(0, 0), s.id(1, 0), s.id(2, 0)}
			for _, db := range []*sql.DB{s.db, s.plain} {
				s.exec(db, fmt.Sprintf("CREATE PROCEDURE p%d() %s", n, body))
				tx, err := db.Begin()
				s.ok(err)
				s.exec(tx, "INSERT INTO events VALUES (?, ?), (?, ?)", ids[0], n, ids[1], n)
				s.exec(tx, fmt.Sprint("CALL p", n))
				s.exec(tx, "INSERT INTO events VALUES (?, ?)", ids[2], n)
				s.ok(tx.Rollback())
			}
			s.agrees("events")
		}
	}, servers...)
}
