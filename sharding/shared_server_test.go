package sharding_test

import (
	"database/sql"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

var guests = flag.Int("guest.processes", 9, "processes that share a server's prepared statements")

func TestProcessesLeaveRoomForPreparedStatements(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		const allowed = 400
		server := testserver.Start(t, k, fmt.Sprint("--max-prepared-stmt-count=", allowed))
		s := newShop(t, k, func(cfg *sharding.Config) {
			onServer(t, server)(cfg)
			cfg.LeaseLength = 3 * time.Second
		}, "events")
		row := s.id(1, 0)
		for range *guests {
			db := open(t, s.cfg).DB()
			for i := range allowed / 8 {
				s.query(db, fmt.Sprintf("SELECT n + %d FROM events WHERE id = ?", i), row)
			}
			if used := s.status(s.db, "db0", "Prepared_stmt_count"); used == 0 || used > allowed/2+5 {
				t.Fatalf("%d of %d statements are in use", used, allowed)
			}
		}

		s.exec(s.direct[0], "SET GLOBAL max_prepared_stmt_count = 0") // as if other programs had taken them all
		full := open(t, s.cfg)
		schema := migrations.DB(full)
		defer schema.Close()
		s.exec(schema, "CREATE TABLE orders (id BIGINT NOT NULL PRIMARY KEY, user_id BIGINT)")
		_, err := full.Recover(t.Context())
		s.ok(err)
		renewals := func() int64 { return s.number(s.direct[0], "SELECT SUM(version) FROM snowshard_id_workers") }
		s.ok(full.Fill(t.Context(), 0, make([]idgen.ID, 1)))
		first := renewals()
		eventually(t, "the lease is renewed", func() bool {
			s.ok(full.Fill(t.Context(), 0, make([]idgen.ID, 1)))
			return renewals() > first
		})
		eventually(t, "idle statements are closed", func() bool { return s.status(s.db, "db0", "Prepared_stmt_count") == 0 })
	}, servers...)
}

var defaultCaches = flag.Bool("guest.caches", false, "outgrow the servers' default table caches, rather than their smallest")

func TestStatementsOutgrowTheTableDefinitionCache(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		days, options := 104, []string{"--table-definition-cache=400", "--table-open-cache=64"}
		if *defaultCaches {
			days, options = 700, nil
		}
		server := testserver.Start(t, k, options...)
		s := newShop(t, k, func(cfg *sharding.Config) {
			onServer(t, server)(cfg)
			cfg.Now = func() time.Time { return january.AddDate(0, 0, days).Add(time.Since(started)) }
			cfg.Tables = []sharding.Table{{Name: "events", Period: sharding.Day}, {Name: "others", Period: sharding.Day}}
			for i := range cfg.Databases {
				cfg.Databases[i].DSN += "&loc=Asia%2FTokyo"
			}
		})
		s.create("CREATE TABLE others (id BIGINT NOT NULL PRIMARY KEY)")
		s.create("CREATE TABLE events (id BIGINT NOT NULL PRIMARY KEY, n BIGINT, name VARCHAR(20), data BLOB, at DATETIME(6), x DOUBLE)")
		s.plain = k.Open(t, s.cfg.Databases[0].DSN)
		s.exec(s.plain, "CREATE TABLE events_plain LIKE events_20250401")
		values := []any{`it's \ é?`, []byte{0xff, 0, '\''}, today.Add(123456 * time.Microsecond), 0.1 + 0.7}
		for i := range 9 {
			args := append([]any{s.id(i%3, i/3), i}, values...)
			s.exec(s.db, "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", args...)
			s.exec(s.plain, "INSERT INTO events_plain VALUES (?, ?, ?, ?, ?, ?)", args...)
		}
		// Other clients keep the cache full of tables that are in use.
		for _, db := range s.direct {
			names := s.query(db, "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name LIKE 'others%'")
			conn, err := db.Conn(t.Context())
			s.ok(err)
			defer conn.Close()
			s.exec(conn, "LOCK TABLES "+strings.NewReplacer("'", "", "|", " READ").Replace(strings.Join(names, ", ")))
		}
		const matches = " WHERE name = ? AND data = ? AND at = ? AND x = ?"
		tx := s.begin()
		for _, query := range []string{
			"SELECT * FROM events" + matches + " ORDER BY n",
			"UPDATE events SET n = n + 10" + matches,
			"SELECT a.n, COUNT(*) FROM events a JOIN (SELECT n FROM events" + matches + ") b ON a.n <= b.n GROUP BY a.n ORDER BY a.n",
			"DELETE FROM events" + matches + " ORDER BY n LIMIT 4",
			"SELECT n FROM events" + matches + " ORDER BY n FOR UPDATE",
		} {
			got, want := s.query(tx, query, values...), s.query(s.plain, strings.ReplaceAll(query, "events", "events_plain"), values...)
			if !slices.Equal(got, want) || len(want) == 0 && strings.HasPrefix(query, "SELECT") {
				t.Errorf("%s: got %q, want %q", query, got, want)
			}
		}
		s.ok(tx.Commit())
		// MariaDB knows a table that it has opened again for the same.
		const again = "SELECT variable_value FROM performance_schema.global_status WHERE variable_name = 'Com_stmt_reprepare'"
		if k == testserver.MySQL && s.number(s.plain, again) == 0 {
			t.Error("no statement lost its tables")
		}
	}, servers...)
}

func TestAJobQueueStaysWithinItsPlannedConnections(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		const pool = 16
		q := newQueue(t, k, 2*pool)
		q.db.SetMaxOpenConns(pool)
		q.db.SetMaxIdleConns(pool)
		var (
			workers errgroup.Group
			txs     []*sql.Tx
		)
		for range pool {
			tx := q.begin()
			txs = append(txs, tx)
			workers.Go(func() error {
				jobs, err := read(tx.Query("SELECT id FROM events ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED"))
				if len(jobs.rows) != 1 {
					t.Errorf("a worker got %q", jobs.rows)
				}
				return err
			})
		}
		q.ok(workers.Wait())
		if locked := q.locked(); locked != pool {
			t.Errorf("%d jobs are locked", locked)
		}
		for _, tx := range txs {
			q.ok(tx.Commit())
		}
		const open = "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()"
		eventually(t, "the pool has one connection more", func() bool { return q.number(q.direct[1], open) <= pool+1 })
	}, servers...)
}
