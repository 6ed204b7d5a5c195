package reshard_test

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/migrations/reshard"
	"github.com/snowshard/snowshard/sharding"
)

var lifeOnMySQL = flag.Bool("life.mysql", false, "run TestAWholeLife on MySQL too")

// plainBank is the schema of an app that knows nothing of shards. Branches and the journal stay at home throughout.
var plainBank = []string{
	"CREATE TABLE branches (id INT PRIMARY KEY AUTO_INCREMENT)",
	`CREATE TABLE accounts (id BIGINT PRIMARY KEY AUTO_INCREMENT, number BIGINT NOT NULL, branch_id INT NOT NULL, balance INT NOT NULL,
		latest BIGINT, UNIQUE KEY by_number (number), UNIQUE KEY by_latest (latest), KEY by_branch (branch_id),
		CONSTRAINT kept_at FOREIGN KEY (branch_id) REFERENCES branches (id))`,
	`CREATE TABLE entries (id BIGINT PRIMARY KEY AUTO_INCREMENT, account_id BIGINT NOT NULL, serial BIGINT NOT NULL, amount INT NOT NULL,
		UNIQUE KEY once (serial, amount), KEY by_account (account_id),
		CONSTRAINT booked_to FOREIGN KEY (account_id) REFERENCES accounts (id) ON DELETE CASCADE)`,
	`CREATE TABLE journal (serial BIGINT PRIMARY KEY, account_id BIGINT NOT NULL, KEY by_account (account_id),
		CONSTRAINT paid_by FOREIGN KEY (account_id) REFERENCES accounts (id))`,
	"INSERT INTO branches VALUES ()",
}

// lasting is the number of the accounts that are there from the start, and whose IDs are their numbers.
const lasting = 60

// business is one transaction of the app. Any order of them ends alike, if a closing follows its opening.
type business struct {
	serial, from, to int64
	// opens and closes are numbers of other accounts, or 0.
	opens, closes int64
}

func (w business) run(ctx context.Context, db *sql.DB) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	exec := func(statement string, args ...any) (id int64) {
		if err == nil {
			var result sql.Result
			if result, err = tx.ExecContext(ctx, statement, args...); err == nil {
				id, err = result.LastInsertId()
			}
		}
		return id
	}
	const enter = "INSERT INTO entries (account_id, serial, amount) VALUES (?, ?, ?)"
	for side, account := range []int64{w.from, w.to} {
		exec("UPDATE accounts SET balance = balance + ?, latest = GREATEST(COALESCE(latest, 0), ?) WHERE id = ?",
			14*side-7, 2*w.serial+int64(side), account)
		exec(enter, account, w.serial, 14*side-7)
	}
	if w.opens != 0 {
		exec(enter, exec("INSERT INTO accounts (number, branch_id, balance) VALUES (?, 1, 0)", w.opens), w.serial, 0)
	}
	if w.closes != 0 {
		exec("DELETE FROM accounts WHERE number = ?", w.closes)
	}
	exec("INSERT INTO journal VALUES (?, ?)", w.serial, w.from)
	if err != nil {
		return err
	}
	return tx.Commit()
}

// life is a bank that remembers all that it has tried, by serial number.
type life struct {
	*bank
	tried map[int64]business
}

func (l *life) work(ctx context.Context, db *sql.DB) {
	for opened := int64(0); ctx.Err() == nil; time.Sleep(30 * time.Millisecond) {
		calm := l.calm.Load()
		w := business{serial: l.serial.Add(1), from: 1 + rand.Int64N(lasting/2), to: 1 + lasting/2 + rand.Int64N(lasting/2)}
		switch rand.IntN(6) {
		case 0, 1:
			w.opens = lasting + w.serial
		case 2:
			w.closes = opened
		}
		patient, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		err := w.run(patient, db)
		var count int
		read := db.QueryRowContext(patient, "SELECT COUNT(*) FROM accounts WHERE number <= ?", lasting).Scan(&count)
		cancel()
		calm = calm && l.calm.Load()
		if read == nil && count != lasting || read != nil && calm {
			l.Errorf("counted %d accounts: %v", count, read)
		}
		l.mu.Lock()
		l.tried[w.serial] = w
		switch {
		case err == nil:
			l.committed, opened = append(l.committed, w.serial), max(opened, w.opens)
		case errors.Is(err, sharding.ErrCommitUnknown) && !calm:
			l.unknown = append(l.unknown, w.serial)
		case sharding.Retryable(err) || !calm:
			l.retried++
		default:
			l.Errorf("%+v: %v", w, err)
		}
		l.mu.Unlock()
	}
}

// during runs the app on a database for as long as some steps take.
func (l *life) during(db *sql.DB, steps ...func()) {
	working, stop := context.WithCancel(ctx)
	var workers sync.WaitGroup
	defer func() { stop(); workers.Wait() }()
	for range 3 {
		workers.Go(func() { l.work(working, db) })
	}
	l.awaitBusiness()
	for _, step := range steps {
		step()
		l.awaitBusiness()
	}
}

// awaitBusiness returns once ten more transactions have committed.
func (l *life) awaitBusiness() {
	committed := func() int {
		l.mu.Lock()
		defer l.mu.Unlock()
		return len(l.committed)
	}
	for want, deadline := committed()+10, time.Now().Add(time.Minute); committed() < want; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) || l.Failed() {
			l.Fatal("the app has stopped")
		}
	}
}

// command is a step in which a command is killed, or a server under it is, and then runs to its end.
func (l *life) command(victim *testserver.Server, words ...string) func() {
	return func() {
		for i := range *kills {
			step := []reshard.Step{reshard.CatchingUp, reshard.Verifying, reshard.CatchingUp, reshard.Copying, reshard.Switched}[i%5]
			l.split(words, step, func(p *os.Process) {
				if victim != nil && i%2 == 1 {
					l.restart(victim)
				} else {
					time.Sleep(rand.N(time.Duration(i+1) * 100 * time.Millisecond))
					_ = p.Kill() // it may have finished
				}
			})
		}
		printed, succeeded := l.split(words, "", nil)
		if _, pause, _ := strings.Cut(printed, string(reshard.Switched)); !succeeded {
			l.Fatalf("%v failed:\n%s", words, printed)
		} else if pause != "" {
			l.Logf("%v paused for %s", words, strings.Fields(pause)[0])
		}
	}
}

// TestAWholeLife takes a plain app into the fleet and out again, and compares it with a twin that has run the same business.
func TestAWholeLife(t *testing.T) {
	t.Parallel()
	kinds := []testserver.Kind{testserver.MariaDB}
	if *lifeOnMySQL {
		kinds = append(kinds, testserver.MySQL)
	}
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		on := startServers(t, k)
		s := unopened(t, on)
		s.cfg.Databases[1].DSN = on.new.NewDatabase(t)
		l := &life{&bank{site: s.reopen().withTargets("db2", "db3")}, map[int64]business{}}
		home, twin := l.direct("db0"), on.kind.Open(t, on.kind.NewDatabase(t))
		for _, db := range []*sql.DB{home, twin} {
			l.run(db, plainBank...)
			for n := range lasting {
				l.run(db, fmt.Sprintf("INSERT INTO accounts (number, branch_id, balance) VALUES (%d, 1, %d)", n+1, opening))
			}
		}
		l.calm.Store(true)
		l.during(home)
		adopt := func() {
			l.ok(migrations.Adopt(ctx, l.reopen().cluster, sharding.Table{Name: "accounts"}, sharding.Table{Name: "entries", Parent: "account_id"}))
		}
		l.during(l.db, adopt, l.command(nil, "spread", "accounts", "entries"), l.command(nil, "db0", "db2", "db3"),
			l.command(on.new, "unshard", "accounts", "entries"))
		for branches := []sharding.Branch{{}}; len(branches) > 0; {
			_, err := l.cluster.Recover(ctx)
			l.ok(err)
			branches, err = l.cluster.Prepared(ctx)
			l.ok(err)
		}
		l.wantSound()
		l.calm.Store(true)
		l.during(home)
		l.compare(home, twin)
	}, kinds...)
}

func (l *life) compare(home, twin *sql.DB) {
	for _, serial := range slices.Sorted(maps.Keys(l.tried)) {
		happened := slices.Contains(l.committed, serial)
		if slices.Contains(l.unknown, serial) {
			happened = l.text(home, "SELECT 1 FROM journal WHERE serial = ?", serial) != ""
		}
		if happened {
			l.ok(l.tried[serial].run(ctx, twin))
		}
	}
	// The IDs that were made meanwhile differ, so accounts are known by their numbers.
	l.wantSame(home, twin, "SELECT number, branch_id, balance, latest FROM accounts ORDER BY number")
	l.wantSame(home, twin, "SELECT serial, amount, number FROM entries LEFT JOIN accounts ON accounts.id = account_id ORDER BY 1, 2")
	l.wantSame(home, twin, "SELECT * FROM journal ORDER BY serial")
	for _, table := range []string{"accounts", "entries", "journal"} {
		if got, want := l.structure(home, table), l.structure(twin, table); got != want {
			l.Errorf("the definition is\n%s\nwant\n%s", got, want)
		}
	}
	if _, err := home.Exec("UPDATE accounts SET number = 1 WHERE id = 2"); !dialect.IsDuplicate(err) {
		l.Errorf("a duplicate gave %v", err)
	}
	l.fails(failure(home.Exec("INSERT INTO entries (account_id, serial, amount) VALUES (-1, 0, 0)")), "booked_to")
	l.Logf("%d transactions committed, %d unknown, %d failed", len(l.committed), len(l.unknown), l.retried)
}
