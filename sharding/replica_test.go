package sharding_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// Each replica here is a copy of its database whose rows hold 100 where the primary's hold 1.
func TestReplicasAnswerOnlyWhenAskedAndSafe(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		var (
			copies  []string
			proxies []*testserver.Proxy
		)
		s := newShop(t, k, func(c *sharding.Config) {
			for i := range c.Databases {
				copies = append(copies, k.NewDatabase(t))
				dsn, err := mysql.ParseDSN(copies[i])
				if err != nil {
					t.Fatal(err)
				}
				proxies = append(proxies, testserver.NewProxy(t, dsn.Addr))
				dsn.Addr = proxies[i].Addr()
				c.Databases[i].Replicas = []string{dsn.FormatDSN()}
			}
		}, "events", "users")
		ids := []int64{s.id(0, 0), s.id(1, 1), s.id(2, 2)}
		s.both("INSERT INTO events VALUES (?, 1), (?, 1), (?, 1)", ids[0], ids[1], ids[2])
		s.both("INSERT INTO users VALUES (1, 'a')")
		for i, dsn := range copies {
			primary, err := mysql.ParseDSN(s.cfg.Databases[i].DSN)
			s.ok(err)
			replica := k.Open(t, dsn)
			for _, name := range s.query(s.direct[i], "SHOW TABLES") {
				s.exec(replica, fmt.Sprintf("CREATE TABLE %[1]s AS SELECT * FROM %[2]s.%[1]s", name[1:len(name)-2], primary.DBName))
			}
			s.exec(replica, fmt.Sprintf("UPDATE events_20250%d SET n = 100", i+1))
			if i == 0 {
				s.exec(replica, "UPDATE users SET id = 100")
			}
		}

		asked, byID := sharding.WithReplica(t.Context()), fmt.Sprint("SELECT n FROM events WHERE id = ", ids[1])
		expect := func(ctx context.Context, on runner, query, want string) {
			t.Helper()
			if got, err := read(on.QueryContext(ctx, query)); err != nil || fmt.Sprint(got.rows) != want {
				t.Errorf("%s gave %v, %v; want %s", query, got.rows, err, want)
			}
		}
		const sum, sorted = "SELECT CAST(SUM(n) AS SIGNED) FROM events", "SELECT n FROM events ORDER BY id"
		expect(t.Context(), s.db, byID, "[1|]")
		expect(t.Context(), s.db, sum, "[3|]")
		expect(asked, s.db, byID, "[100|]")
		expect(asked, s.db, sum, "[300|]")
		expect(asked, s.db, sorted, "[100| 100| 100|]")
		expect(asked, s.db, "SELECT id FROM users", "[100|]")

		expect(asked, s.db, byID+" FOR UPDATE", "[1|]")
		expect(asked, s.db, sum+" LOCK IN SHARE MODE", "[3|]")
		expect(asked, s.db, "SELECT id FROM users FOR UPDATE", "[1|]")
		tx := s.begin()
		expect(asked, tx, byID, "[1|]")
		expect(asked, tx, sum, "[3|]")
		s.ok(tx.Rollback())

		// A write, and what it reads first, go to the primary.
		_, err := s.db.ExecContext(asked, "UPDATE users SET name = (SELECT SUM(n) FROM events)")
		s.ok(err)
		expect(t.Context(), s.direct[0], "SELECT name FROM users", "['3'|]")

		// One replica lags behind a migration, and another goes down.
		s.exec(k.Open(t, copies[2]), "DROP TABLE events_202501")
		expect(asked, s.db, sum, "[201|]")
		proxies[1].Cut()
		expect(asked, s.db, byID, "[1|]")
		expect(asked, s.db, sum, "[102|]")
	}, servers...)
}
