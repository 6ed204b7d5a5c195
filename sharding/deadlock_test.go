package sharding_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// arena is a shop with several clusters, which share nothing but the servers, as processes do.
type arena struct {
	*shop
	processes []*sql.DB
	log       *logLines
}

type logLines struct {
	mu    sync.Mutex
	lines []string
}

func (l *logLines) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, string(line))
	return len(line), nil
}

func (l *logLines) about(word string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.lines), func(line string) bool { return !strings.Contains(line, word) })
}

// newArena puts db0 and db1 on the first server, and db2 on the last.
func newArena(tb testing.TB, k testserver.Kind, processes int, on ...*testserver.Server) *arena {
	c := &arena{log: &logLines{}}
	c.shop = newShop(tb, k, func(cfg *sharding.Config) {
		cfg.Tracer, cfg.Logger = nil, slog.New(slog.NewTextHandler(c.log, nil))
		for i, server := range []*testserver.Server{on[0], on[0], on[len(on)-1]} {
			cfg.Databases[i].DSN = server.NewDatabase(tb)
		}
	}, "events")
	for c.processes = []*sql.DB{c.db}; len(c.processes) < processes; {
		c.processes = append(c.processes, open(tb, c.cfg).DB())
	}
	return c
}

// withoutGrants opens the shop for a user who has all privileges on its databases, and none that show lock waits.
func (c *arena) withoutGrants(options string) *sql.DB {
	cfg := c.cfg
	cfg.Databases = slices.Clone(cfg.Databases)
	for i, db := range c.direct {
		c.exec(db, "CREATE USER IF NOT EXISTS app@'127.0.0.1'")
		if c.exec(db, "GRANT ALL ON * TO app@'127.0.0.1'"); c.kind == testserver.MySQL {
			c.exec(db, "GRANT XA_RECOVER_ADMIN ON *.* TO app@'127.0.0.1'")
		}
		cfg.Databases[i].DSN = "app" + strings.TrimPrefix(cfg.Databases[i].DSN, "root") + options
	}
	return open(c, cfg).DB()
}

func startShowingLocks(tb testing.TB, k testserver.Kind) *testserver.Server {
	return testserver.Start(tb, k, fmt.Sprint("--performance-schema=", k == testserver.MySQL), "--innodb-lock-wait-timeout=20")
}

const (
	addOne    = "UPDATE events SET n = n + 1 WHERE id = ?"
	insertRow = "INSERT INTO events VALUES (?, 1)"
	lockRow   = "SELECT n FROM events WHERE id = ? FOR UPDATE"
	shareRow  = "SELECT n FROM events WHERE id = ? LOCK IN SHARE MODE"
	// outsider stands for a connection that is not the library's, in place of a process.
	outsider = -1
)

// cycle is a ring of transactions, oldest first. Each holds a row in its database, and then asks for the next one's.
type cycle struct {
	name                 string
	processes, databases []int
	hold, want           string
	victim               int
}

func (c *arena) rows(databases ...int) (ids []int64) {
	for _, database := range databases {
		ids = append(ids, c.id(database, 0))
		c.exec(c.db, "INSERT INTO events VALUES (?, 0)", ids[len(ids)-1])
	}
	return ids
}

func (c *arena) beginOn(db *sql.DB) *sql.Tx {
	tx, err := db.Begin()
	c.ok(err)
	c.Cleanup(func() { tx.Rollback() })
	return tx
}

// finish runs a statement and commits, in the background.
func finish(tx *sql.Tx, query string, id int64) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := read(tx.Query(query, id))
		if committed := tx.Commit(); err == nil {
			err = committed
		} else if committed == nil {
			err = fmt.Errorf("it committed after %v", err) //nolint:errorlint // it must not pass for that error
		}
		done <- err
	}()
	return done
}

// run returns how long the victim waited.
func (c *arena) run(ring cycle) (waited time.Duration) {
	ids, marks := c.rows(ring.databases...), c.rows(ring.databases...)
	txs, names := make([]*sql.Tx, len(ids)), make([]*strings.Replacer, len(ids))
	for i, process := range ring.processes {
		if process == outsider {
			txs[i], names[i] = c.beginOn(c.direct[ring.databases[i]]), strings.NewReplacer("events", "events_202501")
		} else {
			txs[i], names[i] = c.beginOn(c.processes[process]), strings.NewReplacer()
		}
		if ring.hold == insertRow {
			ids[i] = c.id(ring.databases[i], 0)
		}
		if c.query(txs[i], names[i].Replace(ring.hold), ids[i]); ring.hold != shareRow { // after a write, MariaDB names the holder
			c.exec(txs[i], names[i].Replace(addOne), marks[i])
		}
	}
	var results []<-chan error
	start := time.Now()
	for i, tx := range txs {
		results = append(results, finish(tx, names[i].Replace(ring.want), ids[(i+1)%len(ids)]))
	}
	err := <-results[ring.victim]
	waited = time.Since(start)
	deadlock, ok := err.(*mysql.MySQLError) //nolint:errorlint // it must be unwrapped, as a server's is
	if !ok || deadlock.Number != 1213 || !sharding.Retryable(err) {
		c.Errorf("%s: the victim got %v", ring.name, err)
	}
	for i, result := range results {
		if i != ring.victim {
			if err := <-result; err != nil {
				c.Errorf("%s: member %d got %v", ring.name, i, err)
			}
		}
		if stored := c.number(c.db, lockRow, marks[i]) == 1; ring.hold != shareRow && stored == (i == ring.victim) {
			c.Errorf("%s: member %d is stored: %v", ring.name, i, stored)
		}
	}
	return waited
}

var cycles = []cycle{
	{"one process", []int{0, 0}, []int{0, 1}, addOne, addOne, 1},
	{"two processes and servers", []int{0, 1}, []int{2, 1}, addOne, addOne, 1},
	{"seven members", []int{0, 1, 2, 0, 1, 2, 1}, []int{0, 1, 2, 0, 1, 2, 1}, addOne, addOne, 6},
	{"inserted rows", []int{1, 0}, []int{0, 2}, insertRow, lockRow, 1},
	{"shared locks", []int{0, 1}, []int{0, 1}, shareRow, addOne, 1},
	{"an error among the rows", []int{0, 1}, []int{0, 2}, addOne, "SELECT n FROM events WHERE id IN (?, 1) FOR UPDATE", 1},
	{"an outside connection", []int{0, outsider, 1}, []int{0, 2, 2}, addOne, addOne, 2},
	{"the youngest is in one database", []int{0, 1, 2}, []int{0, 2, 0}, addOne, addOne, 1},
}

func TestDeadlockAcrossDatabases(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		c := newArena(t, k, 3, startShowingLocks(t, k), startShowingLocks(t, k))
		for _, ring := range cycles {
			t.Log(ring.name, c.run(ring))
		}
		c.hiddenTransactionLoses()
		c.waitersOutsideTheCycleGoOn(6)
		c.waitersOutsideTheCycleGoOn(50) // a crowd is read in another way
		c.victimKeepsItsConnection()
		if lines := c.log.about("deadlock"); len(lines) > 0 {
			t.Errorf("logged %q", lines)
		}
		c.withoutGrantsItEndsInALockTimeout()
	}, servers...)
}

func (c *arena) hiddenTransactionLoses() {
	ids := c.rows(0, 2)
	tx, hidden := c.beginOn(c.processes[1]), make(chan error)
	c.exec(tx, addOne, ids[1])
	go func() {
		_, err := c.db.Exec("UPDATE events SET n = n + 10 WHERE id IN (?, ?)", ids[0], ids[1])
		hidden <- err
	}()
	dirty := c.begin(sql.TxOptions{Isolation: sql.LevelReadUncommitted})
	eventually(c, "the statement has its first row", func() bool {
		return c.number(dirty, "SELECT n FROM events WHERE id = ?", ids[0]) == 10
	})
	c.ok(errors.Join(dirty.Commit(), <-finish(tx, addOne, ids[0])))
	err := <-hidden
	if sum := c.number(c.db, "SELECT SUM(n) FROM events WHERE id IN (?, ?)", ids[0], ids[1]); serverCode(err) != 1213 || sum != 2 {
		c.Errorf("a statement over two databases got %v, and the rows add up to %d", err, sum)
	}
}

// They are younger than the cycle's members, and have waited long before it forms.
func (c *arena) waitersOutsideTheCycleGoOn(waiters int) {
	ids := c.rows(0, 2)
	older, younger := c.beginOn(c.processes[0]), c.beginOn(c.processes[1])
	c.exec(older, addOne, ids[0])
	c.exec(younger, addOne, ids[1])
	var queue []<-chan error
	for i, own := range c.rows(slices.Repeat([]int{1}, waiters)...) {
		tx := c.beginOn(c.processes[i%3])
		c.exec(tx, addOne, own)
		queue = append(queue, finish(tx, addOne, ids[0]))
	}
	queue = append(queue, finish(older, addOne, ids[1]))
	c.awaitWaiters(waiters + 1)
	if err := <-finish(younger, addOne, ids[0]); serverCode(err) != 1213 {
		c.Errorf("behind a queue, the victim got %v", err)
	}
	for i, result := range queue {
		if err := <-result; err != nil {
			c.Errorf("waiter %d got %v", i, err)
		}
	}
}

// awaitWaiters returns once so many updates are under way in db0 and db2.
func (c *arena) awaitWaiters(n int) {
	const updates = "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE 'UPDATE%'"
	eventually(c, "all wait", func() bool { return c.number(c.direct[0], updates)+c.number(c.direct[2], updates) >= int64(n) })
}

func (c *arena) victimKeepsItsConnection() {
	ids, conn := c.rows(0, 1), c.pinned()
	c.exec(conn, "SET @kept = 7")
	older := c.beginOn(c.processes[1])
	c.exec(older, addOne, ids[0])
	victim, err := conn.BeginTx(context.Background(), nil)
	c.ok(err)
	c.exec(victim, addOne, ids[1])
	survivor := finish(older, addOne, ids[1])
	_, err = victim.Exec(addOne, ids[0])
	c.ok(<-survivor) // before the victim's user has rolled back
	_, later := victim.Exec(addOne, ids[1])
	if c.ok(victim.Rollback()); serverCode(err) != 1213 || !sharding.Retryable(later) || c.number(conn, "SELECT @kept") != 7 {
		c.Errorf("the victim got %v, and then %v", err, later)
	}
}

func (c *arena) withoutGrantsItEndsInALockTimeout() {
	db, ids := c.withoutGrants(""), c.rows(0, 2)
	patient, hasty := c.beginOn(db), c.beginOn(db)
	c.exec(hasty, "SET innodb_lock_wait_timeout = 1")
	c.exec(patient, addOne, ids[0])
	c.exec(hasty, addOne, ids[1])
	survivor := finish(patient, addOne, ids[1])
	if _, err := hasty.Exec(addOne, ids[0]); serverCode(err) != 1205 {
		c.Errorf("got %v, want a lock timeout", err)
	}
	if n := c.number(hasty, "SELECT n FROM events WHERE id = ?", ids[1]); n != 1 {
		c.Errorf("after the timeout the transaction reads %d, not its own write", n)
	}
	eventually(c, "the grant is named", func() bool { return len(c.log.about("GRANT PROCESS")) > 0 })
	if c.ok(errors.Join(hasty.Rollback(), <-survivor)); len(c.log.about("deadlock")) != 1 {
		c.Errorf("logged %q, want one line", c.log.about("deadlock"))
	}
}

func TestDeadlockWithoutPerformanceSchemaEndsOnceItIsCertain(t *testing.T) {
	t.Parallel()
	c := newArena(t, testserver.MySQL, 1, testserver.Start(t, testserver.MySQL))
	c.run(cycles[0])

	// Each waits for a transaction that is still at work, though the server does not say so.
	ids, holder := c.rows(0, 1, 0, 1), c.beginOn(c.db)
	c.exec(holder, "UPDATE events SET n = 1 WHERE id IN (?, ?)", ids[0], ids[1])
	first, second := c.beginOn(c.db), c.beginOn(c.db)
	c.exec(first, addOne, ids[2])
	c.exec(second, addOne, ids[3])
	firstDone, secondDone := finish(first, addOne, ids[1]), finish(second, addOne, ids[0])
	c.exec(c.direct[0], "SET GLOBAL log_output = 'TABLE', general_log = ON")
	eventually(t, "the detector has read the waits several times", func() bool {
		return c.number(c.direct[0], "SELECT COUNT(*) FROM mysql.general_log WHERE argument LIKE 'SELECT INFO FROM%'") > 3
	})
	c.ok(errors.Join(holder.Commit(), <-firstDone, <-secondDone))
	if lines := c.log.about("deadlock"); len(lines) != 1 || !strings.Contains(lines[0], "performance_schema=ON") {
		t.Errorf("logged %q, want one line that names the setting", lines)
	}
}
