package redisstore_test

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/redisstore"
	"github.com/snowshard/snowshard/idgen/sqlstore"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestMain(m *testing.M) {
	logging.Disable()
	testserver.Main(m)
}

// fleet is any number of processes on one Redis and one database. Their clock
// stands still unless a test moves it, which is the hardest case for uniqueness.
type fleet struct {
	tb     testing.TB
	server *testserver.Redis
	admin  *redis.Client
	cfg    redisstore.Config
	clock  atomic.Int64
	seen   sync.Map
}

func newFleet(tb testing.TB, k testserver.Kind, redisArgs ...string) *fleet {
	f := &fleet{tb: tb, server: testserver.StartRedis(tb, redisArgs...)}
	f.admin = connect(tb, f.server.Addr())
	f.clock.Store(time.Now().UnixMilli())
	f.cfg = redisstore.Config{
		Redis: f.admin, DB: k.Open(tb, k.NewDatabase(tb)), Driver: k.Driver(),
		Layout: idgen.Counter(), Now: f.now, Timeout: 10 * time.Second,
	}
	f.cfg.Layout.WorkerBits = 1 // so that all processes meet on one key, and on one SQL row
	return f
}

func connect(tb testing.TB, addr string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr, DialerRetries: 1, DialerRetryTimeout: time.Millisecond})
	tb.Cleanup(func() { client.Close() })
	return client
}

func (f *fleet) now() time.Time { return time.UnixMilli(f.clock.Load()) }

func (f *fleet) must(err error) {
	f.tb.Helper()
	if err != nil {
		f.tb.Fatal(err)
	}
}

func (f *fleet) start() *redisstore.Counter {
	f.tb.Helper()
	c, err := redisstore.New(f.tb.Context(), f.cfg)
	f.must(err)
	return c
}

// mint takes n IDs, checks that they are new and ascend, and returns the last.
func (f *fleet) mint(c *redisstore.Counter, n int) idgen.Parts {
	f.tb.Helper()
	const shard = 1
	ids := make([]idgen.ID, n)
	if err := c.Fill(f.tb.Context(), shard, ids); err != nil || !slices.IsSorted(ids) {
		f.tb.Errorf("Fill: %v; ascending: %v", err, slices.IsSorted(ids))
	}
	for _, id := range ids {
		if _, again := f.seen.LoadOrStore(id, true); again || c.Layout().Decode(id).Shard != shard {
			f.tb.Errorf("ID %d is a repeat or in another shard: %+v", id, c.Layout().Decode(id))
			break
		}
	}
	return c.Layout().Decode(ids[n-1])
}

func (f *fleet) fromRedis(p idgen.Parts) bool {
	workers := f.cfg.Layout.Workers()
	return p.Worker < workers-max(workers/4, 1)
}

func (f *fleet) mintFromRedis(c *redisstore.Counter) {
	f.tb.Helper()
	f.eventually("IDs come from Redis", func() bool {
		f.clock.Add(200) // past the life of a block
		return f.fromRedis(f.mint(c, 500))
	})
}

func (f *fleet) eventually(what string, ok func() bool) {
	f.tb.Helper()
	for deadline := time.Now().Add(30 * time.Second); !ok(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.tb.Fatalf("still waiting until %s", what)
		}
	}
}

func TestManyProcessesWithAndWithoutRedis(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		f := newFleet(t, k)
		f.cfg.Layout.SequenceBits = 6 // ticks fill up, and must carry
		partition := testserver.NewProxy(t, f.server.Addr())
		partition.Cut()
		var wg sync.WaitGroup
		for i := range 16 {
			seesRedis := i%2 == 0
			if f.cfg.Redis = f.admin; !seesRedis {
				f.cfg.Redis = connect(t, partition.Addr())
			}
			c := f.start()
			wg.Go(func() {
				for n := range 30 {
					if p := f.mint(c, n+1); f.fromRedis(p) != seesRedis {
						t.Errorf("a process that sees Redis: %v, got worker %d", seesRedis, p.Worker)
					}
				}
			})
		}
		wg.Wait()
	})
}

func TestRedisLosesItsData(t *testing.T) {
	ctx := context.Background()
	// Each fault is prepared, then more IDs are taken, then it strikes.
	for name, prepare := range map[string]func(f *fleet) (strike func()){
		"flushed": func(f *fleet) func() {
			return func() { f.must(f.admin.FlushAll(ctx).Err()) }
		},
		"killed": func(f *fleet) func() {
			return func() { f.server.Restart(f.tb) }
		},
		"restarted from an old snapshot": func(f *fleet) func() {
			f.must(f.admin.Save(ctx).Err())
			return func() { f.server.Restart(f.tb) }
		},
		"replaced by a lagging replica": func(f *fleet) func() {
			replica := f.laggingReplica()
			return func() { f.cfg.Redis = replica }
		},
		"failed over and back": func(f *fleet) func() {
			replica := f.laggingReplica()
			return func() { f.follow(f.admin, replica) } // the same run, with old data
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, testserver.SQLite, "--repl-diskless-sync-delay", "0")
			old := f.start()
			f.mintFromRedis(old)
			strike := prepare(f)
			f.mint(old, 5000)
			strike()
			if p := f.mint(f.start(), 5000); !f.fromRedis(p) || p.Time.Sub(f.now()) > 3*time.Second {
				t.Errorf("afterwards, at %v: %+v", f.now(), p)
			}
			f.mint(old, 20000)
		})
	}
}

func (f *fleet) laggingReplica() *redis.Client {
	replica := connect(f.tb, testserver.StartRedis(f.tb, "--repl-diskless-sync-delay", "0").Addr())
	f.follow(replica, f.admin)
	// Gaining its first replica changed the primary's replication ID; copy the key made since.
	f.mint(f.start(), 1)
	f.follow(replica, f.admin)
	return replica
}

// follow copies the primary's data to the replica, and promotes the replica.
func (f *fleet) follow(replica, primary *redis.Client) {
	ctx := f.tb.Context()
	host, port, _ := strings.Cut(primary.Options().Addr, ":")
	f.must(replica.Do(ctx, "REPLICAOF", host, port).Err())
	f.eventually("the replica has caught up", func() bool {
		return strings.Contains(replica.Info(ctx, "replication").Val(), "master_link_status:up")
	})
	f.must(replica.Do(ctx, "REPLICAOF", "NO", "ONE").Err())
}

func TestSQLTakesOverAndRedisComesBack(t *testing.T) {
	for name, fault := range map[string]func(*testserver.Proxy){
		"cut": (*testserver.Proxy).Cut, "black hole": (*testserver.Proxy).BlackHole, "replies lost": (*testserver.Proxy).DropReplies,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, testserver.SQLite)
			proxy := testserver.NewProxy(t, f.server.Addr())
			// This client would wait for ever.
			client := redis.NewClient(&redis.Options{Addr: proxy.Addr(), ReadTimeout: -1})
			defer client.Close()
			f.cfg.Redis, f.cfg.Timeout = client, 0
			c := f.start()
			f.mintFromRedis(c)
			fault(proxy)
			if p := f.mint(c, 2000); f.fromRedis(p) {
				t.Errorf("without Redis: %+v", p)
			}
			proxy.Restore()
			f.mintFromRedis(c)
		})
	}
}

func TestAKeyLostAgainAndAgainStaysNearRealTime(t *testing.T) {
	f := newFleet(t, testserver.SQLite)
	f.cfg.MaxAhead = time.Second
	for range 100 {
		f.must(f.admin.FlushAll(t.Context()).Err())
		if p := f.mint(f.start(), 10); time.Until(p.Time) > 4*time.Second {
			t.Fatalf("an ID is %v ahead", time.Until(p.Time))
		}
	}
}

func TestOnARedisCluster(t *testing.T) {
	f := newFleet(t, testserver.SQLite, "--cluster-enabled", "yes", "--cluster-announce-ip", "127.0.0.1")
	t.Parallel()
	f.must(f.admin.ClusterAddSlotsRange(t.Context(), 0, 16383).Err())
	f.eventually("the cluster is up", func() bool {
		return strings.Contains(f.admin.ClusterInfo(t.Context()).Val(), "cluster_state:ok")
	})
	cluster := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{f.server.Addr()}})
	defer cluster.Close()
	f.cfg.Redis = cluster
	if p := f.mint(f.start(), 100); !f.fromRedis(p) {
		t.Errorf("got %+v", p)
	}
}

func TestAnyLayout(t *testing.T) {
	epoch := time.Now().Truncate(time.Millisecond)
	for _, l := range []idgen.Layout{
		idgen.Classic(), idgen.Wide(), idgen.Counter(),
		{Epoch: epoch.AddDate(-30, 0, 0), Tick: time.Microsecond, TimeBits: 52, ShardBits: 1, WorkerBits: 1, SequenceBits: 9},
		{Epoch: epoch, Tick: 10 * time.Millisecond, TimeBits: 39, ShardBits: 1, WorkerBits: 15, SequenceBits: 8},
	} {
		f := newFleet(t, testserver.SQLite)
		f.cfg.Layout = l
		a, b := f.start(), f.start()
		for _, c := range []*redisstore.Counter{a, b, a, b} {
			if p := f.mint(c, 700); !f.fromRedis(p) || p.Time.Sub(f.now()).Abs() > 20*max(l.Tick, time.Millisecond) {
				t.Errorf("layout %v at %v: %+v", l, f.now(), p)
			}
		}
	}
}

func TestTheFirstIDIsNotZero(t *testing.T) {
	f := newFleet(t, testserver.SQLite)
	f.cfg.Layout.Epoch = f.now()
	if id, err := f.start().Next(t.Context()); id != 1 || err != nil {
		t.Errorf("got %d, %v", id, err)
	}
}

func TestBlocksFollowDemandAndTime(t *testing.T) {
	f := newFleet(t, testserver.SQLite)
	busy := f.start()
	for range 10000 {
		f.mint(busy, 1)
	}
	stats := f.admin.InfoMap(t.Context(), "commandstats").Item("Commandstats", "cmdstat_evalsha")
	if calls, _, _ := strings.Cut(strings.TrimPrefix(stats, "calls="), ","); len(calls) != 2 {
		t.Errorf("10,000 IDs took this many requests: %q, want tens", calls)
	}
	for range 3 {
		f.clock.Add(200)
		if p := f.mint(busy, 1); !p.Time.Equal(f.now()) {
			t.Errorf("at %v, an ID from %v", f.now(), p.Time)
		}
	}
	if p := f.mint(f.start(), 1); p.Sequence > 2 {
		t.Errorf("a process that went quiet still took a block of %d", p.Sequence)
	}
}

func TestAClockFarAheadIsRefusedAndPoisonsNothing(t *testing.T) {
	for _, redisUp := range []bool{true, false} {
		f := newFleet(t, testserver.SQLite)
		c := f.start()
		if !redisUp {
			f.server.Kill()
		}
		f.mint(c, 1)
		f.clock.Add(time.Hour.Milliseconds())
		if _, err := c.Next(t.Context()); !errors.Is(err, idgen.ErrClockAhead) {
			t.Errorf("an hour ahead: %v", err)
		}
		f.clock.Add(-time.Hour.Milliseconds())
		if p := f.mint(c, 1); !p.Time.Equal(f.now()) || f.fromRedis(p) != redisUp {
			t.Errorf("with the clock corrected to %v: %+v", f.now(), p)
		}
	}
}

func TestLeasesAndTheCounterDoNotMix(t *testing.T) {
	lease := func(f *fleet) error {
		g, err := idgen.New(t.Context(), idgen.Config{
			Layout: f.cfg.Layout, Worker: sqlstore.Leases(f.cfg.DB, sqlstore.Config{Driver: f.cfg.Driver}),
		})
		if err != nil {
			return err
		}
		return g.Close()
	}
	count := func(f *fleet) error {
		_, err := redisstore.New(t.Context(), f.cfg)
		return err
	}
	for _, order := range [][2]func(*fleet) error{{lease, count}, {count, lease}} {
		f := newFleet(t, testserver.SQLite)
		f.must(order[0](f))
		if err := order[1](f); !errors.Is(err, idgen.ErrMismatch) {
			t.Errorf("the second kind of source got: %v", err)
		}
	}
}

func TestFailuresAreExplained(t *testing.T) {
	f := newFleet(t, testserver.SQLite)
	for want, spoil := range map[string]func(*redisstore.Config){
		"Config.Redis": func(c *redisstore.Config) { c.Redis = nil },
		"sql.DB":       func(c *redisstore.Config) { c.DB = (*sql.DB)(nil) },
		"Driver":       func(c *redisstore.Config) { c.Driver = "" },
		"Timeout":      func(c *redisstore.Config) { c.Timeout = -1 },
		"shard 16":     func(c *redisstore.Config) { c.Shard = 16 },
		"worker bit":   func(c *redisstore.Config) { c.Layout.WorkerBits = 0 },
		"52 bits":      func(c *redisstore.Config) { c.Layout.TimeBits, c.Layout.SequenceBits = 53, 1 },
		"Epoch":        func(c *redisstore.Config) { c.Layout.Epoch = f.now().Add(time.Hour) },
	} {
		cfg := f.cfg
		spoil(&cfg)
		if _, err := redisstore.New(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a word on %s", err, want)
		}
	}
	c := f.start()
	if err := c.Fill(t.Context(), -1, make([]idgen.ID, 1)); err == nil {
		t.Error("shard -1 was accepted")
	}
	f.cfg.DB.Close()
	if _, err := c.Next(t.Context()); !errors.Is(err, idgen.ErrUnavailable) {
		t.Errorf("without SQL: %v", err)
	}
	c.Close()
	if _, err := c.Next(t.Context()); !errors.Is(err, idgen.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}
