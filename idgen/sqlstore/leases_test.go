package sqlstore_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/sqlstore"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// store is an empty database for leases.
type store struct {
	t   *testing.T
	dsn string
	db  *sql.DB
	cfg sqlstore.Config
}

func eachStore(t *testing.T, f func(t *testing.T, s *store), kinds ...testserver.Kind) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		dsn := k.NewDatabase(t)
		f(t, &store{t: t, dsn: dsn, db: k.Open(t, dsn), cfg: sqlstore.Config{Driver: k.Driver()}})
	}, kinds...)
}

func (s *store) try(cfg idgen.Config) (*idgen.Generator, error) {
	cfg.Worker = sqlstore.Leases(s.db, s.cfg)
	g, err := idgen.New(s.t.Context(), cfg)
	if err == nil {
		s.t.Cleanup(func() { g.Close() })
	}
	return g, err
}

func (s *store) start(cfg idgen.Config) *idgen.Generator {
	s.t.Helper()
	g, err := s.try(cfg)
	if err != nil {
		s.t.Fatal(err)
	}
	return g
}

// reconnect returns the same store over a pool with other settings.
func (s *store) reconnect(change func(*mysql.Config)) *store {
	cfg, err := mysql.ParseDSN(s.dsn)
	if err != nil {
		s.t.Fatal(err)
	}
	change(cfg)
	other := *s
	other.db = testserver.MySQL.Open(s.t, cfg.FormatDSN())
	return &other
}

func (s *store) exec(statement string) {
	s.t.Helper()
	if _, err := s.db.Exec(statement); err != nil {
		s.t.Fatal(err)
	}
}

// expire ends every lease, as the passing of its length would.
func (s *store) expire() { s.exec("UPDATE snowshard_id_workers SET expires_ms = 1") }

func (s *store) holders() []sqlstore.Holder {
	s.t.Helper()
	holders, err := sqlstore.Holders(s.t.Context(), s.db, s.cfg.Driver)
	if err != nil {
		s.t.Fatal(err)
	}
	return holders
}

// issued fails the test when it is given an ID twice.
type issued struct{ seen sync.Map }

func (i *issued) mint(t *testing.T, g *idgen.Generator, n int) []idgen.ID {
	t.Helper()
	ids := make([]idgen.ID, n)
	if err := g.Fill(t.Context(), 1, ids); err != nil {
		t.Error(err)
		return ids
	}
	for _, id := range ids {
		if _, again := i.seen.LoadOrStore(id, true); again {
			t.Errorf("ID %d was issued twice: %+v", id, g.Layout().Decode(id))
			break
		}
	}
	return ids
}

// handClock moves only when it is set.
type handClock struct{ at atomic.Pointer[time.Time] }

func clockAt(t time.Time) *handClock {
	c := new(handClock)
	c.set(t)
	return c
}

func (c *handClock) set(t time.Time) { c.at.Store(&t) }
func (c *handClock) now() time.Time  { return *c.at.Load() }

func withWorkerBits(n int) idgen.Layout {
	l := idgen.Classic()
	l.WorkerBits = n
	return l
}

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !ok(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}

func TestProcessesWithOneConfigDoNotCollide(t *testing.T) {
	eachStore(t, func(t *testing.T, s *store) {
		clock := clockAt(time.Now())
		var all issued
		var wg sync.WaitGroup
		for range 12 { // at once, on a database without tables
			wg.Go(func() {
				g, err := s.try(idgen.Config{Now: clock.now})
				if err != nil {
					t.Error(err)
					return
				}
				for _, id := range all.mint(t, g, 100) {
					if p := g.Layout().Decode(id); p.Shard != 1 || !p.Time.Equal(clock.now().Truncate(time.Millisecond)) {
						t.Errorf("got %+v, want shard 1 at %v", p, clock.now())
					}
				}
			})
		}
		wg.Wait()
		if n := len(s.holders()); n != 12 {
			t.Errorf("12 processes use %d numbers", n)
		}
	})
}

func TestARestartWithTheClockBehindRepeatsNothing(t *testing.T) {
	for _, clean := range []bool{true, false} {
		t.Run(fmt.Sprint("clean=", clean), func(t *testing.T) {
			eachStore(t, func(t *testing.T, s *store) {
				start := time.Now().Add(-time.Hour)
				clock := clockAt(start)
				cfg := idgen.Config{Layout: withWorkerBits(0), Now: clock.now}
				var all issued
				var last idgen.ID
				for range 3 {
					clock.set(start)
					g := s.start(cfg)
					for range 2 {
						ids := all.mint(t, g, 1000)
						if ids[0] <= last {
							t.Errorf("ID %d follows %d", ids[0], last)
						}
						last = ids[len(ids)-1]
						clock.set(start.Add(time.Second))
					}
					if !clean {
						s.expire()
					} else if err := g.Close(); err != nil {
						t.Fatal(err)
					}
				}
			})
		})
	}
}

func TestWorkersRunOutOnlyWhileHeld(t *testing.T) {
	eachStore(t, func(t *testing.T, s *store) {
		var all issued
		cfg := idgen.Config{Layout: withWorkerBits(2), OnWait: func(time.Duration) { t.Error("a clean restart had to wait") }}
		for range 20 {
			g := s.start(cfg)
			if at := g.Layout().Decode(all.mint(t, g, 10)[0]).Time; time.Until(at) > time.Second {
				t.Errorf("a clean restart put IDs %v ahead", time.Until(at))
			}
			if err := g.Close(); err != nil {
				t.Fatal(err)
			}
		}
		for range 2 + 2*32 { // two whole numbers, and two in parts
			s.start(cfg)
		}
		_, err := s.try(cfg)
		if !errors.Is(err, idgen.ErrNoWorker) || !strings.Contains(err.Error(), "Wide") ||
			!strings.Contains(err.Error(), "shared counter") {
			t.Errorf("one process too many got: %v", err)
		}
	})
}

func TestAClockFarAheadIsRefusedAndPoisonsNothing(t *testing.T) {
	eachStore(t, func(t *testing.T, s *store) {
		start := time.Now()
		clock := clockAt(start.AddDate(1, 0, 0))
		cfg := idgen.Config{Layout: withWorkerBits(0), Now: clock.now}
		if _, err := s.try(cfg); !errors.Is(err, idgen.ErrClockAhead) {
			t.Fatalf("starting a year ahead: %v", err)
		}
		clock.set(start)
		g := s.start(cfg)
		clock.set(start.Add(time.Hour))
		if _, err := g.Next(t.Context()); !errors.Is(err, idgen.ErrClockAhead) {
			t.Fatalf("jumping an hour ahead: %v", err)
		}
		clock.set(start)
		if id, err := g.Next(t.Context()); err != nil || g.Layout().Decode(id).Time.After(start) {
			t.Errorf("with the clock corrected: %+v, %v", g.Layout().Decode(id), err)
		}
		if until := s.holders()[0].GrantedUntil; until.After(start.Add(time.Minute)) {
			t.Errorf("ticks are granted until %v", until)
		}
	})
}

func TestAClockInThePastIsFollowedThroughJumps(t *testing.T) {
	eachStore(t, func(t *testing.T, s *store) {
		present := time.Now().Truncate(time.Millisecond)
		layout := idgen.Classic()
		layout.Epoch = present.AddDate(-2, 0, 0)
		for range 2 { // the second process starts behind what the first has used
			clock := clockAt(layout.Epoch)
			g := s.start(idgen.Config{Layout: layout, Now: clock.now})
			for months := -12; months <= 0; months += 3 {
				clock.set(present.AddDate(0, months, 0))
				if id, err := g.Next(t.Context()); err != nil || !layout.Decode(id).Time.Equal(clock.now()) {
					t.Fatalf("at %v: %+v, %v", clock.now(), layout.Decode(id), err)
				}
			}
			g.Close()
		}
	})
}

func TestAHolderThatPausedMovesToAnotherNumber(t *testing.T) {
	eachStore(t, func(t *testing.T, s *store) {
		start := time.Now().Add(-time.Hour)
		slow := clockAt(start)
		var log strings.Builder
		paused := s.start(idgen.Config{Now: slow.now, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		var all issued
		all.mint(t, paused, 100)
		s.expire()
		clock := clockAt(start.Add(time.Minute))
		heir := s.start(idgen.Config{Now: clock.now})
		if heir.Worker() != paused.Worker() {
			t.Fatalf("the expired number %d was not reused", paused.Worker())
		}
		all.mint(t, heir, 100)
		all.mint(t, paused, 100) // it knows nothing yet, and its old ticks are still its own
		slow.set(clock.now())
		all.mint(t, paused, 100)
		if heir.Worker() == paused.Worker() {
			t.Error("two processes mint the same ticks under one number")
		}
		if paused.Close(); !strings.Contains(log.String(), "lease was lost") {
			t.Errorf("the log says: %q", &log)
		}
	})
}

func TestIDsOutlastAnOutageThenFailThenRecover(t *testing.T) {
	for name, fault := range map[string]func(*testserver.Proxy){
		"cut": (*testserver.Proxy).Cut, "replies lost": (*testserver.Proxy).DropReplies,
	} {
		t.Run(name, func(t *testing.T) {
			eachStore(t, func(t *testing.T, s *store) {
				var proxy *testserver.Proxy
				s = s.reconnect(func(c *mysql.Config) {
					proxy = testserver.NewProxy(t, c.Addr)
					c.Addr, c.Logger = proxy.Addr(), &mysql.NopLogger{}
				})
				s.cfg.Length = 3 * time.Second
				clock := clockAt(time.Now().Add(-time.Hour))
				g := s.start(idgen.Config{Now: clock.now})
				var all issued
				fault(proxy)
				clock.set(clock.now().Add(g.Headroom() - 1))
				all.mint(t, g, 100)
				clock.set(clock.now().Add(1))
				if _, err := g.Next(t.Context()); !errors.Is(err, idgen.ErrUnavailable) || g.Headroom() != 0 {
					t.Fatalf("past the grant: %v, with %v of headroom", err, g.Headroom())
				}
				gone, cancel := context.WithCancel(t.Context())
				cancel()
				if _, err := g.Next(gone); !errors.Is(err, idgen.ErrUnavailable) {
					t.Errorf("past the grant, cancelled: %v", err)
				}
				proxy.Restore()
				eventually(t, "the lease is renewed unasked", func() bool { return g.Headroom() > 0 })
				all.mint(t, g, 100)
			}, testserver.MySQL)
		})
	}
}

func TestAnotherLayoutIsRefused(t *testing.T) {
	eachStore(t, func(t *testing.T, s *store) {
		s.start(idgen.Config{})
		shifted, zoned := idgen.Classic(), idgen.Classic()
		shifted.Epoch = shifted.Epoch.Add(time.Millisecond)
		for _, l := range []idgen.Layout{idgen.Wide(), shifted} {
			if _, err := s.try(idgen.Config{Layout: l}); !errors.Is(err, idgen.ErrMismatch) {
				t.Errorf("layout %v: %v", l, err)
			}
		}
		zoned.Epoch = zoned.Epoch.In(time.FixedZone("east", 3600))
		s.start(idgen.Config{Layout: zoned})
		s.exec("UPDATE snowshard_id_settings SET format = format + 1")
		if _, err := s.try(idgen.Config{}); !errors.Is(err, idgen.ErrMismatch) {
			t.Errorf("a newer format: %v", err)
		}
	})
}

func TestDroppingTheTablesAllowsAnotherLayoutAndStopsStragglers(t *testing.T) {
	eachStore(t, func(t *testing.T, s *store) {
		clock := clockAt(time.Now().Add(-time.Hour))
		straggler := s.start(idgen.Config{Now: clock.now})
		for _, table := range []string{"settings", "workers", "counters"} {
			s.exec("DROP TABLE snowshard_id_" + table)
		}
		clock.set(time.Now())
		if _, err := straggler.Next(t.Context()); !errors.Is(err, idgen.ErrUnavailable) {
			t.Errorf("without the tables: %v", err)
		}
		new(issued).mint(t, s.start(idgen.Config{Layout: idgen.Wide()}), 1)
		eventually(t, "the old layout is refused", func() bool {
			_, err := straggler.Next(t.Context())
			return errors.Is(err, idgen.ErrMismatch)
		})
	})
}

func TestExistingTablesNeedNoDDLPrivilege(t *testing.T) {
	eachStore(t, func(t *testing.T, s *store) {
		app := s.reconnect(func(c *mysql.Config) {
			c.User = "app_" + c.DBName
			s.exec(fmt.Sprintf("CREATE USER '%s'@'localhost'", c.User))
			s.exec(fmt.Sprintf("GRANT SELECT, INSERT, UPDATE ON `%s`.* TO '%s'@'localhost'", c.DBName, c.User))
		})
		if _, err := app.try(idgen.Config{}); err == nil || !strings.Contains(err.Error(), "may create tables") {
			t.Fatalf("without tables: %v", err)
		}
		s.start(idgen.Config{})
		if err := app.start(idgen.Config{}).Close(); err != nil {
			t.Error(err)
		}
	}, testserver.MySQL, testserver.MariaDB)
}

func TestConnectionSettings(t *testing.T) {
	eachStore(t, func(t *testing.T, s *store) {
		first := s.start(idgen.Config{})
		odd := s.reconnect(func(c *mysql.Config) {
			c.ClientFoundRows, c.InterpolateParams, c.ParseTime = true, true, false
			c.Params = map[string]string{"time_zone": "'-09:00'", "sql_mode": "'ANSI'"}
		})
		if g := odd.start(idgen.Config{}); g.Worker() == first.Worker() {
			t.Error("a held number was leased again")
		}
		manual := s.reconnect(func(c *mysql.Config) { c.Params = map[string]string{"autocommit": "0"} })
		if _, err := manual.try(idgen.Config{}); err == nil || !strings.Contains(err.Error(), "autocommit=1") {
			t.Errorf("with autocommit off: %v", err)
		}
		manual.db.Close()
	}, testserver.MySQL, testserver.MariaDB)
}

func TestHoldersFollowTheLeases(t *testing.T) {
	eachStore(t, func(t *testing.T, s *store) {
		if holders := s.holders(); len(holders) != 0 {
			t.Fatalf("without tables: %v", holders)
		}
		s.cfg.Label = "checkout"
		g := s.start(idgen.Config{})
		used := g.Layout().Decode(new(issued).mint(t, g, 1)[0]).Time
		if h := s.holders()[0]; !h.Held || h.Worker != g.Worker() || h.Label != "checkout" || h.GrantedUntil.Sub(used) < 20*time.Second {
			t.Errorf("while held: %+v", h)
		}
		g.Close()
		if h := s.holders()[0]; h.Held || h.GrantedUntil.Sub(used) != g.Layout().Tick {
			t.Errorf("after a last ID at %v: %+v", used, h)
		}
	})
}

func TestABadConfigIsExplained(t *testing.T) {
	db := testserver.SQLite.Open(t, testserver.SQLite.NewDatabase(t))
	for want, workers := range map[string]idgen.Workers{
		"nil":      sqlstore.Leases(nil, sqlstore.Config{Driver: "sqlite3"}),
		"Driver":   sqlstore.Leases(db, sqlstore.Config{Driver: "postgres"}),
		"Length":   sqlstore.Leases(db, sqlstore.Config{Driver: "sqlite3", Length: 30}),
		"MaxAhead": sqlstore.Leases(db, sqlstore.Config{Driver: "sqlite3", MaxAhead: -1}),
	} {
		if _, err := idgen.New(t.Context(), idgen.Config{Worker: workers}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a word on %s", err, want)
		}
	}
}
