package sharding_test

import (
	"database/sql"
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

var (
	idleProcesses = flag.Int("idle", 8, "how many clusters TestWhatIdleProcessesCostEachServer opens")
	idleWindow    = flag.Duration("idle-for", 10*time.Second, "for how long it counts")
)

// load is what a server has been asked since it started.
type load struct{ dials, statements int64 }

func (s *shop) loadOf(server *sql.DB) (l load) {
	var name string
	s.ok(server.QueryRow("SHOW GLOBAL STATUS LIKE 'Connections'").Scan(&name, &l.dials))
	s.ok(server.QueryRow("SHOW GLOBAL STATUS LIKE 'Questions'").Scan(&name, &l.statements))
	return l
}

func TestWhatIdleProcessesCostEachServer(t *testing.T) {
	t.Parallel()
	const roomy = "--max-connections=1000"
	home, other := testserver.Start(t, testserver.MySQL, roomy), testserver.Start(t, testserver.MySQL, roomy)
	s := newShop(t, testserver.MySQL, func(cfg *sharding.Config) {
		cfg.Since, cfg.Now = time.Time{}, nil
		cfg.Databases = []sharding.Database{{Name: "db0", DSN: home.NewDatabase(t)}, {Name: "db1", DSN: other.NewDatabase(t)}}
	}, "events")
	use := func(c *sharding.Cluster) *sharding.Cluster {
		s.ok(c.Fill(t.Context(), 0, make([]idgen.ID, 1)))
		s.number(c.DB(), "SELECT COUNT(*) FROM events")
		return c
	}
	use(s.cluster)
	rested := use(open(t, s.cfg))
	for range *idleProcesses - 3 {
		use(open(t, s.cfg))
	}
	// The last process reaches db1 by a name that will move, and has no recovery whose dials could notice that.
	name, cfg := newBalancer(t, s.cfg.Databases[1].DSN), s.cfg
	cfg.Databases, cfg.NoRecovery = slices.Clone(cfg.Databases), true
	cfg.Databases[1] = sharding.Database{Name: "db1", Connector: name}
	follower := use(open(t, cfg))

	time.Sleep(28 * time.Second) // until they rest
	before, start := []load{s.loadOf(s.direct[0]), s.loadOf(s.direct[1])}, time.Now()
	time.Sleep(*idleWindow)
	after, elapsed := []load{s.loadOf(s.direct[0]), s.loadOf(s.direct[1])}, time.Since(start)

	// A slow machine makes fewer of each, so these are upper bounds.
	times := func(interval time.Duration) int64 { return int64(elapsed/interval) + 1 }
	processes, passes := int64(*idleProcesses), times(3*time.Second)
	readings, renewals := times(25*time.Second), times(10*time.Second)
	for i, most := range []load{
		{processes*(readings+2*renewals) + 3*passes, processes*(6*readings+12*renewals) + 21*passes},
		{2 * passes, 11*passes + 2},
	} {
		got := load{after[i].dials - before[i].dials, after[i].statements - before[i].statements}
		t.Logf("%d processes cost db%d %.1f dials and %.1f statements a second", processes, i,
			float64(got.dials)/elapsed.Seconds(), float64(got.statements)/elapsed.Seconds())
		if got.dials > most.dials || got.statements > most.statements || got.dials == 0 {
			t.Errorf("in %v db%d got %+v, want some but at most %+v", elapsed, i, got, most)
		}
	}

	// A resting process has not heard of a change, and reads the catalog before even a statement that goes home as written.
	s.create("CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT)")
	s.number(rested.DB(), "SELECT 1")
	if fleet.Of(rested.DB()).View.Catalog().Table("orders") == nil {
		t.Error("after a rest, a statement ran under an old catalog")
	}

	// The old primary stays writable, and no dial has seen the switchover. The next statement must not go there.
	promoted := home.NewDatabase(t)
	node := testserver.MySQL.Open(t, promoted)
	s.exec(node, "CREATE TABLE snowshard_identity AS SELECT 1 AS id, ? AS fleet, 'db1' AS name", fleet.Of(s.db).View.Catalog().Fleet)
	name.point(t, promoted)
	var port int64
	s.ok(follower.DB().QueryRowContext(sharding.WithDatabase(t.Context(), "db1"), "SELECT @@port").Scan(&port))
	if want := s.number(node, "SELECT @@port"); port != want {
		t.Errorf("after a rest, a statement went to port %d and not to the new primary's %d", port, want)
	}
}
