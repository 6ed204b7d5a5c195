package sharding_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
	"go.uber.org/goleak"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// newProxiedShop has a proxy between the cluster and each database. The direct connections bypass them.
func newProxiedShop(t testing.TB, k testserver.Kind, change func(*sharding.Config), tables ...string) (*shop, []*testserver.Proxy) {
	s := newShop(t, k, change, tables...)
	s.ok(s.cluster.Close())
	cfg := s.cfg
	cfg.Databases = slices.Clone(cfg.Databases)
	var proxies []*testserver.Proxy
	for i, d := range cfg.Databases {
		parsed, err := mysql.ParseDSN(d.DSN)
		s.ok(err)
		proxies = append(proxies, testserver.NewProxy(t, parsed.Addr))
		parsed.Addr = proxies[i].Addr()
		cfg.Databases[i].DSN = parsed.FormatDSN()
	}
	s.cluster = open(t, cfg)
	s.db = s.cluster.DB()
	return s, proxies
}

func (s *shop) failsOn(database int, err error) {
	s.Helper()
	var broken *sharding.DatabaseError
	if name := fmt.Sprint("db", database); !errors.As(err, &broken) || broken.Database != name || !strings.Contains(err.Error(), name) {
		s.Errorf("got %v, want an error that names %s", err, name)
	}
}

func TestWorkGoesOnWhileADatabaseIsDown(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s, proxies := newProxiedShop(t, k, nil, "events")
		s.exec(s.db, "INSERT INTO events (n) VALUES (-1)") // takes the lease
		for down, proxy := range proxies {
			a, b := (down+1)%3, (down+2)%3
			caught := s.writeEach(-2, a, down)
			proxy.Cut()
			s.failsOn(down, caught.Commit())

			_, err := s.db.Exec("INSERT INTO events VALUES (?, -2), (?, -2), (?, -2)", s.id(0, 0), s.id(1, 0), s.id(2, 0))
			s.failsOn(down, err)
			_, err = read(s.db.Query("SELECT * FROM events"))
			s.failsOn(down, err)

			// A database that has not joined a transaction takes nothing of it along.
			tx := s.writeEach(down, a, b)
			_, err = tx.Exec("UPDATE events SET n = -2")
			s.failsOn(down, err)
			s.ok(tx.Commit())
			if down == 0 {
				for range 3 {
					s.exec(s.db, "INSERT INTO events (n) VALUES (-1)") // spread rows pass it over
				}
			}

			proxy.Restore()
			s.ok(s.writeEach(down, down).Commit())
			if got := fmt.Sprint(s.holders(down), s.holders(-2)); got != "[0 1 2] []" {
				t.Errorf("after db%d was down, the rows are in %s", down, got)
			}
		}
	}, servers...)
}

func TestADatabaseThatHangsHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	s, proxies := newProxiedShop(t, testserver.MySQL, nil, "events")
	tx := s.writeEach(1, 0, 1)
	proxies[0].BlackHole()
	s.ok(tx.Rollback())
	s.query(s.direct[1], "SELECT * FROM events_202501 FOR UPDATE NOWAIT")

	// On a new connection, neither a conversion nor the list of columns may depend on home.
	s.refreshPool()
	s.exec(s.db, "INSERT INTO events VALUES (?, ?)", s.id(2, 0), uint8(2))
	proxies[0].Restore()
	if got := fmt.Sprint(s.holders(1), s.holders(2)); got != "[] [2]" {
		t.Errorf("the rows are in %s", got)
	}
}

// waitsForLock returns once a statement in the database has been running with a text.
func (s *shop) waitsForLock(database int, text string) {
	eventually(s, "the statement waits", func() bool {
		const running = "SELECT COUNT(*) FROM information_schema.processlist " +
			"WHERE db = DATABASE() AND id <> CONNECTION_ID() AND command <> 'Prepare' AND INSTR(info, ?)"
		return s.number(s.direct[database], running, text) > 0
	})
}

func TestCancellationReachesEveryBranch(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "events")
		s.ok(s.writeEach(1, 0, 1, 2).Commit())
		for _, inTransaction := range []bool{false, true} {
			blocker, err := s.direct[2].Begin()
			s.ok(err)
			s.query(blocker, "SELECT * FROM events_202501 FOR UPDATE")
			on := runner(s.db)
			if inTransaction {
				on = s.writeEach(2, 1, 0)
			}
			ctx, cancel := context.WithCancel(t.Context())
			done := make(chan error)
			go func() {
				_, err := on.ExecContext(ctx, "UPDATE events SET n = 2")
				done <- err
			}()
			s.waitsForLock(2, "SET n = 2")
			if cancel(); !errors.Is(<-done, context.Canceled) {
				t.Error("the statement did not report its cancellation")
			}
			// The others are free before the user rolls back.
			s.query(s.direct[0], "SELECT * FROM events_202501 FOR UPDATE NOWAIT")
			s.query(s.direct[1], "SELECT * FROM events_202501 FOR UPDATE NOWAIT")
			s.ok(blocker.Rollback())
			if tx, ok := on.(interface{ Commit() error }); ok && tx.Commit() == nil {
				t.Error("the transaction committed without its cancelled branch")
			}
			s.recoverAll()
		}

		ctx, cancel := context.WithCancel(t.Context())
		tx, err := s.db.BeginTx(ctx, nil)
		s.ok(err)
		s.exec(tx, "UPDATE events SET n = 2")
		cancel()
		if s.recoverAll(); s.holders(2) != nil {
			t.Errorf("cancelled work is stored in %v", s.holders(2))
		}
	}, servers...)
}

func TestStatementWhoseAnswerIsLostRunsOnce(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "events")
		victim, w := s.wired(sharding.Atomic)
		x := s.id(1, 0)
		s.exec(s.db, "INSERT INTO events VALUES (?, 0)", x)
		w.arm(&wireFault{database: "db1", text: "n + 1", after: true})
		_, err := victim.db.Exec(fmt.Sprint("UPDATE events SET n = n + 1 WHERE id = ", x))
		s.failsOn(1, err)
		if n := s.number(victim.db, "SELECT n FROM events WHERE id = ?", x); n != 1 {
			t.Errorf("the statement ran %d times", n)
		}
	}, servers...)
}

func TestLockTimeoutThatRollsBackFailsTheTransaction(t *testing.T) {
	t.Parallel()
	k, server := testserver.MariaDB, testserver.Start(t, testserver.MariaDB, "--innodb-rollback-on-timeout", "--innodb-lock-wait-timeout=1")
	s := newShop(t, k, onServer(t, server), "events")
	x := s.id(1, 0)
	blocker, err := s.direct[1].Begin()
	s.ok(err)
	defer blocker.Rollback()
	s.exec(blocker, "INSERT INTO events_202501 VALUES (?, 0)", x)
	tx := s.writeEach(1, 1, 2)
	if _, err := tx.Exec("DELETE FROM events WHERE id = ?", x); !dialect.IsLockTimeout(err) {
		t.Errorf("got %v, want a lock timeout", err)
	}
	if err := tx.Commit(); err == nil || s.holders(1) != nil {
		t.Errorf("Commit returned %v, and stored rows in %v", err, s.holders(1))
	}
}

func TestNothingLeaks(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "events")
		s.ok(s.cluster.Close())
		for _, db := range s.direct {
			db.SetMaxIdleConns(0)
		}
		before := goleak.IgnoreCurrent()
		s.cluster = open(t, s.cfg)
		s.db = s.cluster.DB()
		s.db.SetMaxOpenConns(2)
		for n := range 12 {
			ctx, cancel := context.WithCancel(t.Context())
			tx, err := s.db.BeginTx(ctx, nil)
			s.ok(err)
			s.exec(tx, "INSERT INTO events VALUES (?, 1), (?, 1), (?, 1), (NULL, 1)", s.id(0, 0), s.id(1, 0), s.id(2, 0))
			switch n % 4 {
			case 0:
				s.ok(tx.Commit())
			case 1:
				s.sever(tx, n%3)
				s.failsOn(n%3, tx.Commit())
			case 2:
				rows, err := tx.Query("SELECT * FROM events ORDER BY id") // left open
				s.ok(err)
				rows.Next()
				s.ok(rows.Err())
			}
			cancel()
		}
		eventually(t, "the pool is idle", func() bool { return s.db.Stats().InUse == 0 })
		s.ok(s.cluster.Close())
		for _, db := range s.direct {
			eventually(t, "the server has no other connection", func() bool {
				return s.number(db, "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE()") == 1
			})
		}
		eventually(t, "the goroutines have ended", func() bool { return goleak.Find(before) == nil })
		if kept := s.cluster.Stats().KeptStatements; kept != 0 || s.trace.open != 0 {
			t.Errorf("%d statements are still counted as kept, and %d traces are open", kept, s.trace.open)
		}
	}, servers...)
}
