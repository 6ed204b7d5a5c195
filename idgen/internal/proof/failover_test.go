//go:build unix

package proof

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/redisstore"
	"github.com/snowshard/snowshard/idgen/sqlstore"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

// app is the processes of one set of ID tables. Their clock stands still, which is the hardest case for uniqueness.
type app struct {
	t       *testing.T
	name    string
	db      *sql.DB
	redis   *redis.Client // nil for leases
	now     time.Time
	sources []idgen.Source
	seen    map[idgen.ID]bool
}

// apps has each kind of source twice: with a process started, and with no ID tables yet.
func apps(t *testing.T, k testserver.Kind, newDatabase func(testing.TB) string) (all []*app) {
	up, down := testserver.StartRedis(t), testserver.StartRedis(t)
	proxy := testserver.NewProxy(t, down.Addr())
	proxy.Cut()
	for name, addr := range map[string]string{"leases": "", "Redis": up.Addr(), "the SQL counter": proxy.Addr()} {
		for _, started := range []bool{true, false} {
			a := &app{t: t, name: fmt.Sprint(name, ", started: ", started), now: time.Now(), seen: map[idgen.ID]bool{}}
			a.db = k.Open(t, newDatabase(t))
			a.exec("CREATE TABLE orders (id BIGINT)")
			if addr != "" {
				a.redis = redis.NewClient(&redis.Options{Addr: addr, MaxRetries: -1})
				t.Cleanup(func() { a.redis.Close() })
			}
			if started {
				a.start()
			}
			all = append(all, a)
		}
	}
	return all
}

func (a *app) must(err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatalf("%s: %v", a.name, err)
	}
}

func (a *app) exec(statement string) {
	a.t.Helper()
	_, err := a.db.Exec(statement)
	a.must(err)
}

// start adds a process, and has all take IDs. Redis loses its keys first, so that the new process relies on SQL.
func (a *app) start() {
	a.t.Helper()
	ctx, cancel := context.WithTimeout(a.t.Context(), 30*time.Second)
	defer cancel()
	var source closingSource
	var err error
	layout, now := idgen.Classic(), func() time.Time { return a.now }
	if a.redis == nil {
		leases := sqlstore.Leases(a.db, sqlstore.Config{Driver: "mysql", Length: 10 * time.Minute})
		source, err = idgen.New(ctx, idgen.Config{Layout: layout, Now: now, Worker: leases})
	} else {
		a.redis.FlushAll(ctx) // which fails where Redis is meant to be down
		layout.WorkerBits = 1
		source, err = redisstore.New(ctx, redisstore.Config{Layout: layout, Now: now, DB: a.db, Driver: "mysql", Redis: a.redis})
	}
	a.must(err)
	a.t.Cleanup(func() { source.Close() })
	a.sources = append(a.sources, source)
	for _, source := range a.sources {
		ids := make([]idgen.ID, 500)
		a.must(source.Fill(ctx, 0, ids))
		for _, id := range ids {
			if a.seen[id] {
				a.t.Fatalf("%s: ID %d was issued twice", a.name, id)
			}
			a.seen[id] = true
		}
	}
}

func startAll(all []*app) {
	for _, a := range all {
		a.start()
	}
}

func TestNoIDRepeatsAfterAFailoverToALaggingReplica(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		pair := testserver.StartPair(t, k)
		all := apps(t, k, pair.NewDatabase)
		pair.StopReplication(t)
		startAll(all)
		pair.FailOver(t)
		startAll(all)
	}, testserver.MySQL, testserver.MariaDB)
}

// nextSecond waits for the servers' clock to move on, since they tell in whole seconds when they started and made a table.
func nextSecond() {
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(1100 * time.Millisecond)))
}

func TestNoIDRepeatsAfterARestoreInPlace(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		server := testserver.Start(t, k, testserver.BinlogArgs(k, 1)...)
		all := apps(t, k, server.NewDatabase)
		nextSecond()
		backup := testserver.BackUp(t, k, server)
		startAll(all)
		for range 2 { // the second time, the tables also lack all that the first restore led to
			nextSecond()
			backup.RestoreInPlace(t)
			startAll(all)
		}
	}, testserver.MySQL, testserver.MariaDB)
}

func TestNoIDRepeatsAfterADumpIsLoadedIntoTheRunningServer(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		copyTables := func(a *app, from, to string) {
			for _, table := range []string{"counters", "settings", "workers"} {
				a.exec("DROP TABLE IF EXISTS " + to + table)
				a.exec("CREATE TABLE " + to + table + " LIKE " + from + table)
				a.exec("INSERT INTO " + to + table + " SELECT * FROM " + from + table)
			}
		}
		all := apps(t, k, k.NewDatabase)
		for _, a := range all {
			a.start()
			copyTables(a, "snowshard_id_", "dump_")
			a.start()
		}
		nextSecond()
		for _, a := range all {
			copyTables(a, "dump_", "snowshard_id_")
			a.start()
		}
	}, testserver.MySQL, testserver.MariaDB)
}

// store is ID tables in SQLite, whose run a test can end.
type store struct {
	app
	leases idgen.Workers
}

func newStore(t *testing.T) *store {
	db := openSQLite(t)
	return &store{app{t: t, db: db}, sqlstore.Leases(db, sqlstore.Config{Driver: "sqlite3"})}
}

func tickAt(t time.Time) int64 { return t.Sub(idgen.Classic().Epoch).Milliseconds() }

func (s *store) grant(held idgen.Grant, tick int64) idgen.Grant {
	s.t.Helper()
	grant, err := s.leases.Grant(s.t.Context(), idgen.Classic(), held, tick)
	s.must(err)
	return grant
}

// forgetRun leaves the tables as a release that records no run writes them.
func (s *store) forgetRun() { s.exec("DELETE FROM snowshard_id_workers WHERE worker < 0") }

func TestTablesThatRecordNoRunGetAFloorAndKeepTheirHolders(t *testing.T) {
	s, now := newStore(t), tickAt(time.Now())
	holder := s.grant(idgen.Grant{}, now)
	s.forgetRun()
	if started := s.grant(idgen.Grant{}, now); started.First < now+89_990 || started.First > tickAt(time.Now())+90_002 {
		t.Errorf("at tick %d, a new process got %+v", now, started)
	}
	if renewed := s.grant(holder, now+1000); renewed.Token != holder.Token || renewed.Last != holder.Last+1000 {
		t.Errorf("%+v became %+v", holder, renewed)
	}
}

func TestAServerClockFarAheadSetsNoFloor(t *testing.T) {
	s, yearAgo := newStore(t), tickAt(time.Now().AddDate(-1, 0, 0))
	s.grant(idgen.Grant{}, yearAgo)
	s.forgetRun()
	if g := s.grant(idgen.Grant{}, yearAgo); g.First != yearAgo+120_001 {
		t.Errorf("with the server a year ahead of tick %d: %+v", yearAgo, g)
	}
	now := tickAt(time.Now())
	if g := s.grant(idgen.Grant{}, now); g.First < now+89_990 {
		t.Errorf("once a clock agrees with the server's, at tick %d: %+v", now, g)
	}
}

func TestAServerClockFarBehindSetsNoFloor(t *testing.T) {
	s, now := newStore(t), tickAt(time.Now())
	holder := s.grant(idgen.Grant{}, now)
	s.forgetRun()
	holder.Last += time.Hour.Milliseconds()
	if _, err := s.leases.Grant(t.Context(), idgen.Classic(), holder, holder.Last); !errors.Is(err, idgen.ErrClockAhead) {
		t.Errorf("a holder an hour ahead of the server got %v", err)
	}
	var records int
	s.must(s.db.QueryRow("SELECT COUNT(*) FROM snowshard_id_workers WHERE worker < 0").Scan(&records))
	if records != 0 {
		t.Error("the run was recorded")
	}
}

func TestALeaseFromAServerClockFarAheadDoesNotOutliveItsCorrection(t *testing.T) {
	s, now := newStore(t), tickAt(time.Now())
	killed := s.grant(idgen.Grant{}, now-60_000)
	s.exec("UPDATE snowshard_id_workers SET expires_ms = expires_ms + 365 * 86400000 WHERE worker = 0")
	if heir := s.grant(idgen.Grant{}, now); heir.Worker != killed.Worker || heir.First <= killed.Last {
		t.Errorf("after %+v: %+v", killed, heir)
	}
}

func TestAHolderThatMissesItsGrantSetsAFloorForAll(t *testing.T) {
	s, now := newStore(t), tickAt(time.Now())
	holder, other := s.grant(idgen.Grant{}, now), s.grant(idgen.Grant{}, now)
	s.exec("DELETE FROM snowshard_id_workers WHERE worker >= 0")
	for _, g := range []idgen.Grant{s.grant(holder, now), s.grant(idgen.Grant{}, now)} {
		if g.First <= other.Last {
			t.Errorf("%+v overlaps %+v", g, other)
		}
	}
}

func TestTwoCopiesOfAProcessShareNoLaterTick(t *testing.T) {
	s, now := newStore(t), tickAt(time.Now())
	snapshot := s.grant(idgen.Grant{}, now-40_000)
	if a, b := s.grant(snapshot, now), s.grant(snapshot, now); a.Worker == b.Worker && b.First <= a.Last {
		t.Errorf("the copies got %+v and %+v", a, b)
	}
}
