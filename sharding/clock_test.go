package sharding_test

import (
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// eventsEverywhere inserts an event in two periods of each database, in one statement.
func (s *shop) eventsEverywhere(on runner) (ids []any) {
	for i := range 6 {
		ids = append(ids, s.id(i%3, i%2))
	}
	s.exec(on, "INSERT INTO events (id) VALUES (?)"+strings.Repeat(", (?)", 5), ids...)
	return ids
}

func TestOneStatementHasOneNow(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, func(cfg *sharding.Config) { cfg.MaxHeldBytes = 4096 }, "events", "orders")
		s.db.SetMaxOpenConns(1) // so that a clock left standing would show
		const clock = "timestamp"
		s.eventsEverywhere(s.db)
		s.exec(s.db, "DELETE FROM events")
		if sent := s.trace.take(clock); sent != nil {
			t.Errorf("writes that cannot read the clock sent %q", sent)
		}

		s.create("ALTER TABLE events ADD made DATETIME(6) DEFAULT CURRENT_TIMESTAMP(6), " +
			"ADD changed DATETIME(6) ON UPDATE NOW(6), ADD at DATETIME(6)")
		oneValue := func(on runner, query string) string {
			t.Helper()
			rows := s.query(on, query)
			if len(rows) < 2 || strings.Count(strings.Join(rows, ""), rows[0]) != len(rows) || strings.Contains(rows[0], "<nil>") {
				t.Errorf("%s gave %.600q", query, rows)
			}
			return rows[0]
		}
		ids := s.eventsEverywhere(s.db)
		made := oneValue(s.db, "SELECT made FROM events")
		tx := s.begin()
		s.exec(tx, "UPDATE events SET n = 1")
		first := oneValue(tx, "SELECT changed FROM events")
		s.exec(tx, "UPDATE events SET at = NOW(6) ORDER BY id LIMIT 6")
		second := oneValue(tx, "SELECT changed FROM events UNION ALL SELECT at FROM events")
		s.ok(tx.Commit())
		read := oneValue(s.db, "SELECT NOW(6) FROM events")
		if made == first || first == second || second == read {
			t.Errorf("time stands still: %s %s %s %s", made, first, second, read)
		}
		oneValue(s.db, "SELECT UTC_TIMESTAMP(6) FROM events ORDER BY id")
		oneValue(s.db, "SELECT NOW(6) FROM events UNION ALL SELECT MAX(CURRENT_TIMESTAMP(6)) FROM events")

		s.exec(s.db, "INSERT INTO orders (user_id) VALUES (1), (2), (3)"+strings.Repeat(", (4), (5), (6)", 100))
		s.trace.take(clock)
		const spilled = "SELECT IF(at = NOW(6), 'same', 'other'), ROW_NUMBER() OVER () * 0 " +
			"FROM (SELECT id, NOW(6) AS at FROM orders LIMIT 999) AS o"
		if got := oneValue(s.db, spilled); !strings.Contains(got, "same") || s.trace.take("TEMPORARY") == nil {
			t.Errorf("rows that were to spill gave %s", got)
		}

		// A statement for one table pays nothing, neither for itself nor for the one before.
		for _, id := range ids {
			before := s.query(s.db, "SELECT NOW(6) FROM events WHERE id = ?", id)
			s.exec(s.db, "UPDATE events SET at = NOW(6) WHERE id = ?", id)
			if after := s.query(s.db, "SELECT at FROM events WHERE id = ?", id); after[0] == before[0] {
				t.Errorf("the clock stands at %s", after)
			}
		}
		s.exec(s.db, "INSERT INTO events (at) VALUES (NOW(6))")
		if sent := s.trace.take(clock); sent != nil {
			t.Errorf("statements for one table sent %q", sent)
		}

		// The connections that find a queue's candidates do not keep the time of an earlier claim.
		for _, db := range s.direct {
			s.exec(db, "CREATE FUNCTION tick() RETURNS DATETIME(6) NO SQL RETURN NOW(6)")
		}
		const claim = " LIMIT 6 FOR UPDATE SKIP LOCKED"
		s.query(s.db, "SELECT id FROM events WHERE at <= NOW(6)"+claim)
		s.exec(s.db, "UPDATE events SET at = NOW(6)")
		if due := s.query(s.db, "SELECT id FROM events WHERE at <= tick()"+claim); len(due) != 6 {
			t.Errorf("%d of 6 jobs are due", len(due))
		}

		conn, err := s.db.Conn(t.Context())
		s.ok(err)
		defer conn.Close()
		s.exec(conn, "SET timestamp = 1000000")
		for range 2 {
			if got := oneValue(conn, "SELECT UNIX_TIMESTAMP() FROM events"); !strings.Contains(got, "1000000") {
				t.Errorf("under the user's own timestamp, the time is %s", got)
			}
		}
	}, servers...)
}
