package sharding_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/fleet/replication"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

// switchoverCase sets up a fleet, and returns what to check once the pair has switched over.
type switchoverCase struct {
	name   string
	before func(sw switchover) (after func(t *testing.T))
}

type switchover struct {
	t      *testing.T
	kind   testserver.Kind
	pair   *testserver.Pair
	fenced bool
}

// TestSwitchover has many fleets share each switchover, since a pair of servers is slow to start.
func TestSwitchover(t *testing.T) {
	t.Parallel()
	cases := []switchoverCase{
		{"recovery follows home", recoveryFollows(0)},
		{"recovery follows another database", recoveryFollows(1)},
		{"inserts go on past the lease", insertsGoOn},
		{"a database that another process activates is read", activationIsSeen},
		{"a second process repeats no ID", noIDRepeats},
		{"DDL follows, and its lock does not", ddlFollows},
		{"a transaction that spans the fence is stored nowhere", fenceSplitsNothing},
		{"a pooled connection that meets the fence dials again", poolHeals},
		{"once a dial finds the new primary, no transaction commits on the old", openTransactionsFail},
		{"old connections follow", oldConnectionsFollow},
		{"a read-only home proves nothing", readOnlyHomeProvesNothing},
		{"a read-only database keeps decisions alive", readOnlyDatabaseKeepsDecisions},
	}
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		for round, fencing := range map[string]testserver.Fencing{"fenced": testserver.ReadOnly, "unfenced": testserver.Unfenced} {
			t.Run(round, func(t *testing.T) {
				t.Parallel()
				sw := switchover{t, k, testserver.StartPair(t, k), fencing != testserver.Unfenced}
				var checks []func(*testing.T)
				for _, c := range cases {
					checks = append(checks, c.before(sw))
				}
				sw.pair.Switchover(t, fencing)
				for i, check := range checks {
					if check != nil {
						t.Run(cases[i].name, check)
					}
				}
			})
		}
	}, servers...)
}

// shop has one of its databases on the pair. The app's pool keeps no connection, so it turns over at once.
func (sw switchover) shop(database int, change func(*sharding.Config)) *shop {
	s := newShop(sw.t, sw.kind, func(cfg *sharding.Config) {
		cfg.Databases[database].DSN = sw.pair.NewDatabase(sw.t)
		cfg.NoRecovery, cfg.CatalogTrust = true, 400*time.Millisecond
		if change != nil {
			change(cfg)
		}
	}, "events")
	for _, db := range append(s.direct, s.db) {
		db.SetMaxIdleConns(0)
	}
	s.recoverOnce()
	return s
}

// in is the same shop, reporting to a subtest.
func (s *shop) in(t *testing.T) *shop {
	sub := *s
	sub.TB = t
	return &sub
}

// The databases are 0, which decides, and 1, which has the branches.
func recoveryFollows(database int) func(switchover) func(*testing.T) {
	return func(sw switchover) func(*testing.T) {
		s := sw.shop(database, nil)
		loseCommit := func(s *shop, name string, n int) {
			s.leavePrepared(1, branchXID(s.global(name), 1), n)
			s.exec(s.direct[0], "INSERT INTO snowshard_decisions VALUES (?, 1)", s.global(name))
		}
		loseCommit(s, "BEFORE", 1)
		s.leavePrepared(1, branchXID(s.global("UNDECIDED"), 1), 2)
		return func(t *testing.T) {
			s := s.in(t)
			loseCommit(s, "AFTER", 3)
			if got, want := s.recoverOnce(), "AFTER db1 true, BEFORE db1 true, UNDECIDED db1 false"; got != want {
				t.Errorf("recovered %q, want %q", got, want)
			}
			if got := fmt.Sprint(s.holders(1), s.holders(2), s.holders(3), s.decisions()); got != "[1] [] [1] []" {
				t.Errorf("the events and the decisions are %s", got)
			}
		}
	}
}

func insertsGoOn(sw switchover) func(*testing.T) {
	const length = 2 * time.Second
	s := sw.shop(0, func(cfg *sharding.Config) { cfg.LeaseLength = length })
	s.exec(s.db, "INSERT INTO events (n) VALUES (1)")
	return func(t *testing.T) {
		s := s.in(t)
		const mark = "SELECT MAX(high_tick) FROM snowshard_id_workers"
		// These are the ticks that the old primary granted.
		granted := s.number(sw.kind.Open(t, sw.pair.RootOn(sw.pair.Standby, s.cfg.Databases[0].DSN)), mark)
		layout := s.cluster.Layout()
		for tick := int64(0); tick <= granted; time.Sleep(20 * time.Millisecond) {
			result, err := s.db.Exec("INSERT INTO events (n) VALUES (1)")
			s.ok(err)
			id, err := result.LastInsertId()
			s.ok(err)
			tick = int64(layout.Decode(idgen.ID(id)).Time.Sub(layout.Epoch) / layout.Tick)
		}
		if got := s.number(s.direct[0], mark); got <= granted {
			t.Errorf("the new primary has granted ticks through %d, and the old one through %d", got, granted)
		}
		eventually(t, "the cluster is healthy", func() bool { return s.cluster.Health(t.Context()) == nil })
	}
}

func activationIsSeen(sw switchover) func(*testing.T) {
	s := sw.shop(0, nil)
	s.ok(s.cluster.Close())
	s.cfg.Databases = append(s.cfg.Databases, sharding.Database{Name: "db3", DSN: sw.kind.NewDatabase(sw.t)})
	s.cluster = open(sw.t, s.cfg)
	s.db = s.cluster.DB()
	return func(t *testing.T) {
		s, other := s.in(t), open(t, s.cfg)
		s.ok(migrations.Activate(t.Context(), other, "db3"))
		for database := range 4 {
			s.exec(other.DB(), "INSERT INTO events VALUES (?, 1)", s.id(database, 0))
		}
		if n := s.number(s.db, "SELECT COUNT(*) FROM events"); n != 4 {
			t.Errorf("counted %d of 4 rows", n)
		}
	}
}

func noIDRepeats(sw switchover) func(*testing.T) {
	// With the clock stopped, two processes with one worker number make the same IDs.
	s := sw.shop(0, func(cfg *sharding.Config) { cfg.Now = func() time.Time { return today } })
	return func(t *testing.T) {
		s, ids := s.in(t), make([]idgen.ID, 4000)
		s.ok(s.cluster.Fill(t.Context(), 0, ids[:2000]))
		s.ok(open(t, s.cfg).Fill(t.Context(), 0, ids[2000:]))
		if slices.Sort(ids); len(slices.Compact(ids)) != 4000 {
			t.Error("IDs repeat")
		}
	}
}

func ddlFollows(sw switchover) func(*testing.T) {
	s := sw.shop(0, nil)
	locked, unlock, err := ddl.LockTable(context.Background(), fleet.Of(s.db), "events")
	s.ok(err)
	sw.t.Cleanup(unlock)
	return func(t *testing.T) {
		s, db := s.in(t), migrations.DB(s.cluster)
		defer db.Close()
		const alter = "ALTER TABLE events ADD COLUMN note TEXT"
		if _, err := db.ExecContext(locked, alter); err == nil {
			t.Error("a change ran under a lock on the old primary")
		}
		unlock()
		s.exec(db, alter)
		for _, direct := range s.direct {
			s.query(direct, "SELECT note FROM events_202501g2")
		}
	}
}

func fenceSplitsNothing(sw switchover) func(*testing.T) {
	if !sw.fenced {
		return nil
	}
	s := sw.shop(1, nil)
	branchOnOld, deciderOnOld, alone := s.writeEach(1, 0, 1), s.writeEach(2, 1, 0), s.writeEach(3, 1)
	// A database that joins late has an XA branch, even if it is the only one that is written.
	afterARead := s.begin()
	s.query(afterARead, "SELECT * FROM events WHERE id = ?", s.id(0, 0))
	s.exec(afterARead, "INSERT INTO events VALUES (?, 4)", s.id(1, 0))
	return func(t *testing.T) {
		s := s.in(t)
		for i, err := range []error{branchOnOld.Commit(), deciderOnOld.Commit(), alone.Commit(), afterARead.Commit()} {
			if s.recoverAll(); err == nil || errors.Is(err, sharding.ErrCommitUnknown) || s.holders(i+1) != nil {
				t.Errorf("commit %d returned %v, and the row is in %v", i+1, err, s.holders(i+1))
			}
		}
	}
}

func poolHeals(sw switchover) func(*testing.T) {
	if !sw.fenced {
		return nil
	}
	s := sw.shop(1, nil)
	s.db.SetMaxIdleConns(1)
	const insert = "INSERT INTO events VALUES (?, ?)"
	s.exec(s.db, insert, s.id(1, 0), 1)
	return func(t *testing.T) {
		s := s.in(t)
		if _, err := s.db.Exec(insert, s.id(1, 0), 2); err != nil && !dialect.IsReadOnly(err) {
			t.Errorf("on the old primary, an insert returned %v", err)
		}
		if s.exec(s.db, insert, s.id(1, 0), 3); s.holders(3) == nil {
			t.Error("the next insert is not on the new primary")
		}
	}
}

func oldConnectionsFollow(sw switchover) func(*testing.T) {
	s := sw.shop(1, nil)
	first, second := s.pinned(), s.pinned()
	const insert = "INSERT INTO events VALUES (?, ?)"
	s.exec(first, insert, s.id(1, 0), 0)
	s.exec(second, insert, s.id(1, 0), 0)
	return func(t *testing.T) {
		s := s.in(t)
		eventually(t, "the process finds the new primary, with no recovery to dial for it", func() bool {
			_, err := first.ExecContext(t.Context(), insert, s.id(1, 0), 1)
			return err == nil && s.holders(1) != nil
		})
		if s.exec(second, insert+", (?, 2)", s.id(0, 0), 2, s.id(1, 0)); !slices.Equal(s.holders(2), []int{0, 1}) {
			t.Errorf("the row is in %v", s.holders(2))
		}
	}
}

func openTransactionsFail(sw switchover) func(*testing.T) {
	s := sw.shop(1, nil)
	branchOnOld, deciderOnOld, alone, goingOn := s.writeEach(1, 0, 1), s.writeEach(2, 1, 0), s.writeEach(3, 1), s.writeEach(4, 0, 1)
	return func(t *testing.T) {
		s := s.in(t)
		s.ok(s.cluster.Health(t.Context())) // which dials
		if _, err := goingOn.Exec("INSERT INTO events VALUES (?, 4)", s.id(1, 0)); !errors.Is(err, replication.ErrSuperseded) {
			t.Errorf("on the old primary, an insert returned %v", err)
		}
		for i, err := range []error{branchOnOld.Commit(), deciderOnOld.Commit(), alone.Commit(), goingOn.Commit()} {
			if s.recoverAll(); !sharding.Retryable(err) || s.holders(i+1) != nil {
				t.Errorf("commit %d returned %v, and the row is in %v", i+1, err, s.holders(i+1))
			}
		}
	}
}

// TestPreparedBranchIsCheckedOnItsOwnConnection has the check run while the branch is still attached.
func TestPreparedBranchIsCheckedOnItsOwnConnection(t *testing.T) {
	t.Parallel()
	s := newShop(t, testserver.MySQL, func(cfg *sharding.Config) {
		for i := range cfg.Databases {
			cfg.Databases[i].DSN += "&xa_detach_on_prepare=OFF"
		}
	}, "events")
	if s.ok(s.writeEach(1, 0, 1).Commit()); !slices.Equal(s.holders(1), []int{0, 1}) {
		t.Errorf("the row is in %v", s.holders(1))
	}
}

// pinned opens the shop's fleet as a process whose DSN stays with one server. It is
// root there, whom MariaDB's read_only does not stop.
func (sw switchover) pinned(s *shop, database int, server *testserver.Server) *sharding.Cluster {
	cfg := s.cfg
	cfg.Databases = slices.Clone(cfg.Databases)
	cfg.Databases[database].DSN = sw.pair.RootOn(server, cfg.Databases[database].DSN)
	return open(sw.t, cfg)
}

func readOnlyHomeProvesNothing(sw switchover) func(*testing.T) {
	if !sw.fenced {
		return nil
	}
	s := sw.shop(0, func(cfg *sharding.Config) { cfg.LeaseLength = time.Second })
	stale := sw.pinned(s, 0, sw.pair.Primary)
	s.exec(stale.DB(), "INSERT INTO events (n) VALUES (1)")
	s.ok(stale.Health(sw.t.Context()))
	return func(t *testing.T) {
		s := s.in(t)
		if err := stale.Health(t.Context()); !errors.Is(err, replication.ErrReadOnly) || !strings.Contains(err.Error(), "db0") {
			t.Errorf("Health returned %v", err)
		}
		if _, err := fleet.Of(stale.DB()).View.Reload(t.Context()); !errors.Is(err, replication.ErrReadOnly) {
			t.Errorf("reading the catalog returned %v", err)
		}
		eventually(t, "the lease runs out", func() bool {
			_, err := stale.NewID(t.Context(), "events", nil)
			return errors.Is(err, idgen.ErrUnavailable) && errors.Is(err, replication.ErrReadOnly)
		})

		// To a process that has never seen it writable, the same server is a replica.
		reader := sw.pinned(s, 0, sw.pair.Standby)
		time.Sleep(s.cfg.CatalogTrust)
		if s.ok(reader.Health(t.Context())); s.number(reader.DB(), "SELECT COUNT(*) FROM events") != 1 {
			t.Error("a process that reads a replica misses the row")
		}
	}
}

func readOnlyDatabaseKeepsDecisions(sw switchover) func(*testing.T) {
	if !sw.fenced {
		return nil
	}
	s := sw.shop(1, nil)
	stale := sw.pinned(s, 1, sw.pair.Primary)
	s.ok(stale.Health(sw.t.Context()))
	return func(t *testing.T) {
		s := s.in(t)
		s.leavePrepared(1, branchXID(s.global("A"), 1), 1)
		s.exec(s.direct[0], "INSERT INTO snowshard_decisions VALUES (?, 1)", s.global("A"))
		for _, cluster := range []*sharding.Cluster{stale, sw.pinned(s, 1, sw.pair.Standby)} {
			if _, err := cluster.Recover(t.Context()); !errors.Is(err, replication.ErrReadOnly) || s.decisions() == nil {
				t.Errorf("recovery returned %v, and kept the decisions %v", err, s.decisions())
			}
		}
		if err := stale.Health(t.Context()); !errors.Is(err, replication.ErrReadOnly) || !strings.Contains(err.Error(), "db1") {
			t.Errorf("Health returned %v", err)
		}
		if got := s.recoverOnce(); got != "A db1 true" {
			t.Errorf("recovered %q", got)
		}
	}
}

func TestLeaseLengthSetsHowLongCreatesOutlastHome(t *testing.T) {
	t.Parallel()
	var skipped atomic.Int64
	s, proxies := newProxiedShop(t, testserver.MariaDB, func(cfg *sharding.Config) {
		cfg.LeaseLength, cfg.Now = time.Hour, func() time.Time { return now().Add(time.Duration(skipped.Load())) }
	}, "orders")
	db, user := s.db, s.userIn(1)
	const insert = "INSERT INTO orders (user_id) VALUES (?)"
	s.exec(db, insert, user)

	proxies[0].Cut()
	skipped.Store(int64(40 * time.Minute))
	s.exec(db, insert, user)
	skipped.Store(int64(2 * time.Hour))
	if _, err := db.Exec(insert, user); !errors.Is(err, idgen.ErrUnavailable) {
		t.Errorf("past the lease, an insert returned %v", err)
	}
}

func TestLeaseLengthIsChecked(t *testing.T) {
	fixed, err := idgen.New(t.Context(), idgen.Config{Worker: idgen.Fixed(1)})
	if err != nil {
		t.Fatal(err)
	}
	for advice, change := range map[string]func(*sharding.Config){
		"at least 1s": func(cfg *sharding.Config) { cfg.LeaseLength = 30 },
		"no effect":   func(cfg *sharding.Config) { cfg.LeaseLength, cfg.IDs = time.Minute, fixed },
	} {
		cfg := newConfig(t, testserver.SQLite, 1)
		change(&cfg)
		if _, err := sharding.Open(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), advice) {
			t.Errorf("got %v, want %q", err, advice)
		}
	}
}

func TestHealthAsksAGivenGenerator(t *testing.T) {
	ids, err := idgen.New(t.Context(), idgen.Config{Worker: idgen.Fixed(1)})
	s := newShop(t, testserver.SQLite, func(cfg *sharding.Config) { cfg.IDs = ids })
	s.ok(errors.Join(err, s.cluster.Health(t.Context()), ids.Close()))
	if err := s.cluster.Health(t.Context()); !errors.Is(err, idgen.ErrClosed) {
		t.Errorf("with no IDs to be had, Health returned %v", err)
	}
}
