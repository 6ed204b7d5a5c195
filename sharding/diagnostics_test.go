package sharding_test

import (
	"fmt"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

func (s *shop) insertID(on runner, query string) int64 {
	s.Helper()
	result, err := on.ExecContext(s.Context(), query)
	s.ok(err)
	id, err := result.LastInsertId()
	s.ok(err)
	return id
}

func TestLastInsertIDIsTheLatestRowsWhereverItLies(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "events")
		asks, key := []string{"LAST_INSERT_ID()", "@@last_insert_id", "@@SESSION.identity"}, "BIGINT AUTO_INCREMENT"
		if k == testserver.SQLite {
			asks, key = []string{"last_insert_rowid()"}, "INTEGER"
		}
		s.exec(s.db, "CREATE TABLE notes (id "+key+" PRIMARY KEY, about BIGINT)")
		conn := s.pinned()
		expect := func(ask string, want int64) {
			t.Helper()
			if got := s.number(conn, "SELECT "+ask); got != want {
				t.Errorf("%s is %d, want %d", ask, got, want)
			}
		}
		const event, note = "INSERT INTO events (n) VALUES (1)", "INSERT INTO notes (about) VALUES (0)"
		const mixed = "INSERT INTO events VALUES (NULL, 1), (?, 1)"
		for _, ask := range asks {
			expect(ask, s.insertID(conn, note))
			id := s.insertID(conn, event)
			s.exec(conn, "UPDATE events SET n = 2")
			s.query(conn, "SELECT * FROM notes")
			expect(ask, id)
			expect(ask, id)

			id = s.insertID(conn, event)
			expect(ask, s.insertID(conn, "INSERT INTO notes (about) VALUES ("+ask+")"))
			expect("about FROM notes ORDER BY id DESC", id)

			expect(ask, s.insertID(conn, event+", (1)"))
			s.exec(conn, mixed, s.id(0, 0))
			s.refused(conn, "Cluster.NewID", "SELECT "+ask)
			expect(ask, s.insertID(conn, note))
		}
		if k == testserver.SQLite {
			return
		}
		// An ID that is given, not generated, changes nothing.
		id := s.insertID(conn, event)
		s.exec(conn, "INSERT INTO events VALUES (?, 1)", s.id(1, 0))
		s.exec(conn, "INSERT INTO notes VALUES (900, 1)")
		expect(asks[0], id)
		s.exec(conn, mixed, s.id(2, 0))
		s.exec(conn, "INSERT INTO notes VALUES (901, 1)")
		s.refused(conn, "Cluster.NewID", "SELECT LAST_INSERT_ID()")
		for _, set := range []string{"SELECT LAST_INSERT_ID(7)", "SET last_insert_id = 7"} {
			s.exec(conn, event)
			s.exec(conn, set)
			expect(asks[0], 7)
		}
		s.refused(conn, "pass it as an argument", "UPDATE events SET n = @@identity")
	})
}

func TestQuestionsAboutTheLastStatementAreAnsweredAsByOneTable(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "events", "users")
		s.db.SetMaxOpenConns(1)
		s.plain.SetMaxOpenConns(1)
		count := "ROW_COUNT()"
		if k == testserver.SQLite {
			count = "changes()"
		}
		ids := []any{s.id(0, 0), s.id(1, 0), s.id(2, 1)}
		s.both("INSERT INTO events VALUES (?, 0), (?, 0), (?, 0)", ids...)
		for i, ask := range []string{"SELECT %s", "SELECT 1, %s AS n", "SELECT %s n, 2"} {
			s.both("INSERT INTO users VALUES (?, 'a')", i)
			s.same(fmt.Sprintf(ask, count))
			s.both("UPDATE events SET n = n + 1")
			s.same(fmt.Sprintf(ask, count))
			s.same(fmt.Sprintf(ask, count))
			s.both("DELETE FROM events WHERE n < 0")
			s.same("SELECT * FROM events")
			s.same(fmt.Sprintf(ask, count))
		}
		s.both("UPDATE events SET n = n + 1")
		s.refused(s.db, "RowsAffected", "SELECT 1 + "+count)
		s.refused(s.db, "pass it as an argument", "UPDATE events SET n = "+count)
		if k == testserver.SQLite {
			s.refused(s.db, "RowsAffected", "SELECT total_changes()")
			return
		}

		for _, id := range ids {
			for _, ask := range []string{"SHOW WARNINGS", "SHOW COUNT(*) WARNINGS", "SELECT @@warning_count"} {
				s.same("SELECT n + '1x' FROM events WHERE id = ?", id)
				s.same(ask)
			}
			s.refused(s.db, "one physical table", "SELECT @@warning_count FROM users")
		}
		s.both("UPDATE events SET n = n + 1")
		s.refused(s.db, "one physical table", "SHOW WARNINGS")
		s.same("SELECT * FROM events")
		s.refused(s.db, "COUNT(*)", "SELECT FOUND_ROWS()")
		s.same("SELECT SQL_CALC_FOUND_ROWS id + '1x' FROM users ORDER BY id LIMIT 1")
		s.same("SHOW WARNINGS")
		s.same("SELECT SQL_CALC_FOUND_ROWS id FROM users ORDER BY id LIMIT 1")
		s.same("SELECT FOUND_ROWS()")
	})
}

func TestEveryErrorThatEndsABranchEndsTheTransaction(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "events")
		s.exec(s.db, "CREATE PROCEDURE fail(give_up BOOL, code INT) "+
			"BEGIN IF give_up THEN ROLLBACK; END IF; SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = code; END")
		for n, c := range []struct {
			order  []int
			giveUp bool
			code   int
		}{
			{[]int{0, 1}, true, 1644}, {[]int{0, 1}, false, 1644}, {[]int{1, 0}, false, 1644},
			// A handler that rolls back commonly passes on an everyday error.
			{[]int{0, 1}, true, 1062}, {[]int{0, 1}, true, 1205}, {[]int{0, 1}, false, 1062}, {[]int{1, 0}, false, 1205},
		} {
			tx := s.writeEach(n, c.order...)
			if _, err := tx.Exec("CALL fail(?, ?)", c.giveUp, c.code); int(serverCode(err)) != c.code {
				t.Errorf("%+v: got %v", c, err)
			}
			if err := tx.Commit(); (err != nil) != c.giveUp || (s.holders(n) == nil) != c.giveUp {
				t.Errorf("%+v: stored in %v, with %v", c, s.holders(n), err)
			}
		}
		s.exec(s.db, "CREATE PROCEDURE quietly(give_up BOOL) BEGIN IF give_up THEN ROLLBACK; END IF; SELECT give_up; END")
		for n, giveUp := range map[int]bool{20: true, 21: false} {
			tx := s.writeEach(n, 0, 1)
			s.query(tx, "CALL quietly(?)", giveUp)
			if err := tx.Commit(); (err != nil) != giveUp || (s.holders(n) == nil) != giveUp {
				t.Errorf("after a procedure that returned no error, stored in %v, with %v", s.holders(n), err)
			}
		}
		if k != testserver.MariaDB {
			return
		}
		x := s.id(1, 0)
		s.exec(s.db, "INSERT INTO events VALUES (?, -1)", x)
		for _, order := range [][]int{{1, 2}, {2, 1}} {
			tx := s.begin()
			s.exec(tx, "SET innodb_snapshot_isolation = ON")
			for _, database := range order {
				s.exec(tx, "INSERT INTO events VALUES (?, 9)", s.id(database, 0))
			}
			s.query(tx, "SELECT * FROM events WHERE id = ?", x)
			s.exec(s.direct[1], "UPDATE events_202501 SET n = n - 1 WHERE id = ?", x)
			if _, err := tx.Exec("UPDATE events SET n = 9 WHERE id = ?", x); serverCode(err) != 1020 {
				t.Errorf("got %v, want error 1020", err)
			}
			if err := tx.Commit(); !sharding.Retryable(err) || s.holders(9) != nil {
				t.Errorf("stored in %v, with %v", s.holders(9), err)
			}
		}
	}, servers...)
}
