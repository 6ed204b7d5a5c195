package sharding_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// balancer is a name with several DSNs behind it, which take the dials in turn.
type balancer struct {
	driver.Connector
	behind atomic.Pointer[[]driver.Connector]
	dials  atomic.Int64
}

func newBalancer(t *testing.T, dsns ...string) *balancer {
	b := &balancer{}
	b.point(t, dsns...)
	b.Connector = (*b.behind.Load())[0]
	return b
}

func (b *balancer) point(t *testing.T, dsns ...string) {
	var behind []driver.Connector
	for _, dsn := range dsns {
		connector, err := fleet.Connector("mysql", dsn)
		if err != nil {
			t.Fatal(err)
		}
		behind = append(behind, connector)
	}
	b.behind.Store(&behind)
}

func (b *balancer) Connect(ctx context.Context) (driver.Conn, error) {
	behind := *b.behind.Load()
	return behind[int(b.dials.Add(1))%len(behind)].Connect(ctx)
}

func TestEachNewConnectionIsChecked(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		one, other := testserver.Start(t, k), testserver.Start(t, k, "--server-id=2")
		t.Run("a SET GLOBAL changes no answer", func(t *testing.T) { globalsChangeNoAnswer(t, k, one) })
		t.Run("another database is refused", func(t *testing.T) { anotherDatabaseIsRefused(t, k, other) })
		t.Run("several primaries keep their transactions", func(t *testing.T) { severalPrimariesServe(t, k, other) })
	}, servers...)
}

func globalsChangeNoAnswer(t *testing.T, k testserver.Kind, server *testserver.Server) {
	s := newShop(t, k, func(cfg *sharding.Config) {
		for i := range cfg.Databases {
			cfg.Databases[i].DSN = server.NewDatabase(t)
		}
		cfg.Databases[1].Replicas = []string{cfg.Databases[1].DSN + "&net_read_timeout=11"}
	})
	s.create("CREATE TABLE events (id BIGINT NOT NULL PRIMARY KEY, n BIGINT, at TIMESTAMP NULL, note VARCHAR(9))")
	const query = `SELECT id, n / 3, at, UNIX_TIMESTAMP(at), MONTHNAME(at), note, "text" FROM events ORDER BY id`
	onReplica := func() []string {
		got, err := read(s.db.QueryContext(sharding.WithReplica(t.Context()), query))
		s.ok(err)
		return got.rows
	}
	onReplica()
	s.db.SetMaxIdleConns(0)
	s.exec(s.direct[0], "SET GLOBAL time_zone = '+09:00', GLOBAL autocommit = 0, GLOBAL sql_auto_is_null = 1, GLOBAL sql_select_limit = 1, "+
		"GLOBAL sql_mode = 'ANSI', GLOBAL lc_time_names = 'de_DE', GLOBAL div_precision_increment = 9, GLOBAL completion_type = 'RELEASE'")
	for i := range 6 {
		s.both("INSERT INTO events VALUES (?, ?, '2025-03-01 12:00:00', 'né')", s.id(i%3, 0), i)
	}
	s.both("INSERT INTO events SELECT id + 1, n, at, note FROM events")
	if s.same(query); !slices.Equal(onReplica(), s.query(s.plain, query)) {
		t.Errorf("with a replica, got %q", onReplica())
	}
	if s.number(s.db, "SELECT @@autocommit AND NOT @@sql_auto_is_null") != 1 {
		t.Error("a required setting has changed")
	}
	// The library's own connections are those of DDL, recovery and splits.
	const probe = "SELECT FROM_UNIXTIME(0), @@sql_mode UNION ALL SELECT NULL, NULL"
	if got, want := s.query(fleet.Of(s.db).Databases[2].Admin, probe), s.query(s.plain, probe); !slices.Equal(got, want) {
		t.Errorf("the library's own connection gives %q, want %q", got, want)
	}
}

func anotherDatabaseIsRefused(t *testing.T, k testserver.Kind, server *testserver.Server) {
	var name *balancer
	s := newShop(t, k, func(cfg *sharding.Config) {
		name = newBalancer(t, cfg.Databases[2].DSN)
		cfg.Databases[2] = sharding.Database{Name: "db2", Connector: name}
	}, "events")
	s.db.SetMaxIdleConns(0)
	stranger := server.NewDatabase(t)
	s.exec(k.Open(t, stranger), "CREATE TABLE events_202501 (id BIGINT NOT NULL PRIMARY KEY, n BIGINT)")
	name.point(t, stranger)
	_, err := s.db.Exec("INSERT INTO events VALUES (?, 1)", s.id(2, 0))
	for _, err := range []error{err, s.cluster.Health(t.Context())} {
		if err == nil || !strings.Contains(err.Error(), "not part of this fleet") {
			t.Errorf("got %v", err)
		}
	}
}

// severalPrimariesServe has a second server pass for a node of one cluster, by its identity.
func severalPrimariesServe(t *testing.T, k testserver.Kind, server *testserver.Server) {
	var name *balancer
	var first string
	s := newShop(t, k, func(cfg *sharding.Config) {
		first, name = cfg.Databases[2].DSN, newBalancer(t, cfg.Databases[2].DSN)
		cfg.Databases[2], cfg.NoRecovery = sharding.Database{Name: "db2", Connector: name}, true
	}, "events")
	second := server.NewDatabase(t)
	node := k.Open(t, second)
	s.exec(node, "CREATE TABLE snowshard_identity AS SELECT 1 AS id, ? AS fleet, 'db2' AS name", fleet.Of(s.db).View.Catalog().Fleet)

	open := []*sql.Tx{s.writeEach(1, 0, 2), s.writeEach(2, 2, 0), s.writeEach(3, 0, 2)}
	admin := fleet.Of(s.db).Databases[2].Admin
	name.point(t, second)
	s.ok(admin.Ping())
	name.point(t, second, second, first)
	s.ok(open[0].Commit())
	s.ok(errors.Join(admin.Ping(), admin.Ping(), open[1].Commit()))

	// Once one of them is taken out from behind the name, it is a former primary.
	name.point(t, second)
	eventually(t, "the transaction fails", func() bool {
		time.Sleep(100 * time.Millisecond)
		s.ok(admin.Ping())
		_, err := open[2].Exec("DELETE FROM events WHERE id = ?", s.id(2, 0))
		return sharding.Retryable(err)
	})
	if err := open[2].Commit(); err == nil || s.holders(3) != nil {
		t.Errorf("its commit returned %v, and the row is in %v", err, s.holders(3))
	}
}

func TestAMergeOutlastsNetWriteTimeout(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		s := newShop(t, k, func(cfg *sharding.Config) { *cfg = withOptions(*cfg, "net_write_timeout=1") }, "events")
		const rows = 200
		s.exec(s.db, "INSERT INTO events VALUES (?, 4)", s.id(0, 0))
		for range rows {
			s.exec(s.db, "INSERT INTO events VALUES (?, 0)", s.id(1, 0))
		}
		// While db0 sleeps, nobody reads the rows of db1, which are more than the network's buffers hold.
		result, err := s.db.Query("SELECT id, SLEEP(n), REPEAT('x', 150000) FROM events ORDER BY id")
		s.ok(err)
		defer result.Close()
		n := 0
		for ; result.Next(); n++ {
		}
		if result.Err() != nil || n != rows+1 {
			t.Errorf("got %d rows: %v", n, result.Err())
		}
	}, servers...)
}
