package migrations_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

// tap is a process's network. It calls answered once a server has run a statement,
// before the process learns of it. If that returns false, the process is dead.
type tap struct {
	answered func(statement []byte) bool
	dead     atomic.Bool
}

var errDead = errors.New("the process is dead")

func (n *tap) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if n.dead.Load() {
		return nil, errDead
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	return &tapped{Conn: conn, tap: n}, err
}

type tapped struct {
	net.Conn
	tap  *tap
	sent []byte
}

func (c *tapped) Write(p []byte) (int, error) {
	if c.tap.dead.Load() {
		return 0, errDead
	}
	c.sent = bytes.Clone(p)
	return c.Conn.Write(p)
}

func (c *tapped) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if !c.tap.answered(c.sent) {
		c.tap.dead.Store(true)
		return 0, errDead
	}
	c.sent = nil
	return n, err
}

// operator opens the fleet through a tap, which lets Open's own statements pass.
func (s *site) operator(answered func(statement []byte) bool) *site {
	var opened atomic.Bool
	defer opened.Store(true)
	network := &tap{answered: func(statement []byte) bool { return !opened.Load() || answered(statement) }}
	return s.reopen(noRollover, noRecovery, func(cfg *sharding.Config) {
		cfg.Databases = slices.Clone(cfg.Databases)
		for i, d := range cfg.Databases {
			parsed, err := mysql.ParseDSN(d.DSN)
			s.ok(err)
			parsed.DialFunc, parsed.InterpolateParams, parsed.Logger = network.dial, true, &mysql.NopLogger{}
			cfg.Databases[i].DSN = ""
			cfg.Databases[i].Connector, err = mysql.NewConnector(parsed)
			s.ok(err)
		}
	})
}

// lasting matches the statements that outlive their process, but for those on the trial table.
var lasting = regexp.MustCompile(`(INSERT INTO|UPDATE) snowshard_|RENAME TABLE|` +
	`(CREATE|DROP) TABLE (IF (NOT )?EXISTS )?.?(orders|snowshard_[^t])`)

// killEverywhere kills an operation after each of its lasting statements in turn, each time on a
// new fleet. Then the app must work, or Health and Check say what to run; and a rerun must finish.
func killEverywhere(t *testing.T, prepare func(*testing.T) *site, operate func(*site) error, verify func(*site)) {
	t.Parallel()
	var total atomic.Int64
	whole := prepare(t)
	whole.ok(operate(whole.operator(func(statement []byte) bool {
		if lasting.Match(statement) {
			total.Add(1)
		}
		return true
	})))
	if total.Load() < 4 {
		t.Fatalf("only %d statements were seen", total.Load())
	}
	var kills sync.WaitGroup // they mostly wait, so more run at once than t.Parallel allows
	for n := range total.Load() {
		kills.Go(func() {
			t.Run(fmt.Sprint("after statement ", n+1), func(t *testing.T) {
				app := prepare(t)
				var seen atomic.Int64
				doomed := app.operator(func(statement []byte) bool { return !lasting.Match(statement) || seen.Add(1) <= n })
				_ = operate(doomed) // a dead process reports nothing
				app.worksOrSaysWhatToRun()
				app.ok(operate(app.reopen()))
				verify(app)
				app.ok(app.cluster.Health(ctx))
				app.wantProblems()
			})
		})
	}
	kills.Wait()
}

func (s *site) worksOrSaysWhatToRun() {
	s.Helper()
	health, problems := s.cluster.Health(ctx), strings.Join(s.problems(), "\n")
	err := failure(s.db.Exec("SELECT COUNT(*) FROM orders"))
	if err == nil {
		s.want(s.order(77), "SELECT id FROM orders WHERE user_id = 77")
		s.run(s.db, "DELETE FROM orders WHERE user_id = 77")
		return
	}
	const command = "snowshard adopt orders:id=id,period=auto,key=user_id"
	if !dialect.MayBePlaceholder(err) || !strings.Contains(fmt.Sprint(health), command) || !strings.Contains(problems, command) {
		s.Errorf("the app gets %v, Health gives %v, and Check %q", err, health, problems)
	}
	s.refused(failure(s.ddl.Exec(createOrders)), command)
}

func thisMonth(cfg *sharding.Config) { cfg.Since = april }

func plainOrders(t *testing.T) *site {
	s := newSite(t, testserver.MariaDB, 2, noRules, thisMonth)
	s.run(s.db, "CREATE TABLE orders (id BIGINT AUTO_INCREMENT PRIMARY KEY, user_id BIGINT, total INT)",
		"INSERT INTO orders VALUES (1, 1, 10)")
	return s
}

func adoptOrders(s *site) error { return migrations.Adopt(ctx, s.cluster, rules[0]) }

func TestAKilledAdoptionLeavesNoSilentHole(t *testing.T) {
	killEverywhere(t, plainOrders, adoptOrders, func(s *site) {
		s.want(fmt.Sprint("1, ", s.order(1)), "SELECT id FROM orders WHERE user_id = 1 ORDER BY id")
	})
}

func TestAKilledActivationLeavesNoSilentHole(t *testing.T) {
	killEverywhere(t, func(t *testing.T) *site {
		s := newSite(t, testserver.MariaDB, 1, thisMonth)
		s.run(s.ddl, createOrders)
		s.addDatabase()
		return s.reopen()
	}, func(s *site) error { return migrations.Activate(ctx, s.cluster, "db1") }, func(s *site) {
		eventually(s, "rows go to db1", func() bool {
			s.run(s.db, "INSERT INTO orders (total) VALUES (1)")
			return len(s.rows(s.direct[1], "SELECT id FROM orders_202504")) > 0
		})
	})
}

func TestAKilledPruneLeavesNoSilentHole(t *testing.T) {
	killEverywhere(t, func(t *testing.T) *site {
		s := newSite(t, testserver.MariaDB, 2)
		s.run(s.ddl, createOrders)
		s.insert("INSERT INTO orders (id) VALUES (?)", s.oldID(time.March, s.order(1)))
		return s
	}, func(s *site) error {
		_, err := migrations.Prune(ctx, s.cluster, beforeApril("orders"))
		return err
	}, func(s *site) {
		s.want(1, "SELECT COUNT(*) FROM orders")
		s.wantTables("^orders", "orders_202504", "orders_202505")
	})
}

func TestAKilledClaimIsFinishedByTheNext(t *testing.T) {
	killEverywhere(t, func(t *testing.T) *site { return bank(t, testserver.MariaDB).restore(0, 1).reopen() },
		func(s *site) error { return migrations.Claim(ctx, s.cluster, migrations.Copy) },
		func(s *site) { s.ok(s.cluster.Health(ctx)); s.run(s.db, touchBoth) })
}

func TestASlowRenameGivesTheAppNoError(t *testing.T) {
	t.Parallel()
	app := plainOrders(t)
	renamed, adopted := make(chan struct{}), make(chan error, 1)
	slow := app.operator(func(statement []byte) bool {
		if bytes.Contains(statement, []byte("RENAME TABLE")) {
			close(renamed)
			time.Sleep(5 * time.Second) // longer than a pause lasts unrenewed, and than a statement waits for home
		}
		return true
	})
	go func() { adopted <- adoptOrders(slow) }()
	select {
	case <-renamed:
	case err := <-adopted:
		t.Fatal(err)
	}
	app.want(10, "SELECT total FROM orders WHERE user_id = 1")
	app.ok(<-adopted)
}

func TestAnAdoptionWaitsForATransactionThatNeedsTheCatalog(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		app := plainShop(t, k)
		app.run(app.db, "DROP TABLE items")
		tx, err := app.db.Begin()
		app.ok(err)
		defer tx.Rollback()
		app.ok(failure(tx.Exec("UPDATE orders SET total = 11 WHERE id = 1")))
		operator, adopted := app.reopen(), make(chan error, 1)
		go func() { adopted <- adoptOrders(operator) }()
		eventually(t, "the rename waits", func() bool {
			const renames = "SELECT 1 FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE 'RENAME%'"
			return len(app.rows(app.direct[0], renames)) > 0
		})
		if err := failure(tx.Exec("SELECT * FROM absent")); !dialect.IsMissingTable(err) {
			t.Errorf("a missing table gave %v", err)
		}
		app.ok(tx.Commit())
		app.want(11, "SELECT total FROM orders WHERE id = 1")
		app.ok(<-adopted)
	}, servers...)
}

func TestCancelledDDLHoldsUpNoStatement(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2, thisMonth)
		s.run(s.ddl, createOrders)
		reader, err := s.direct[1].Begin()
		s.ok(err)
		defer reader.Rollback()
		s.ok(failure(reader.Exec("SELECT * FROM orders_202504")))
		waits := func() bool {
			const alters = "SELECT 1 FROM information_schema.processlist WHERE db = DATABASE() AND state LIKE '%metadata lock'"
			return len(s.rows(s.direct[1], alters)) > 0
		}
		cancellable, cancel := context.WithCancel(ctx)
		defer cancel()
		altered := make(chan error, 1)
		go func() { altered <- failure(s.ddl.ExecContext(cancellable, "ALTER TABLE orders ADD note INT")) }()
		eventually(t, "the change waits for the reader", waits)
		if cancel(); !errors.Is(<-altered, context.Canceled) {
			t.Error("the change did not end with its context")
		}
		eventually(t, "it no longer waits", func() bool { return !waits() })
		s.want(0, "SELECT COUNT(*) FROM orders")
		s.ok(reader.Rollback())
		s.run(s.ddl, "ALTER TABLE orders ADD note INT")
		s.wantProblems()
	}, servers...)
}

func TestTheLockOutlivesAShortWaitTimeout(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 1, func(cfg *sharding.Config) {
			cfg.CatalogTrust = 2 * time.Second // for which Activate's connections idle
			cfg.Databases[0].DSN += "&wait_timeout=1"
		})
		s.addDatabase()
		s.cfg.Databases[1].DSN += "&wait_timeout=1"
		s = s.reopen()
		s.ok(migrations.Lock(ctx, s.cluster, func(locked context.Context) error {
			s.ok(migrations.Activate(locked, s.cluster, "db1"))
			impatient, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
			defer cancel()
			if migrations.Lock(impatient, s.cluster, func(context.Context) error { return nil }) == nil {
				t.Error("the lock was taken twice")
			}
			return nil
		}))
	}, servers...)
}
