package reshard_test

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations/reshard"
	"github.com/snowshard/snowshard/sharding"
)

var (
	kills = flag.Int("split.kills", 2, "how many times each split of TestTransfersAcrossSplits is killed")
	rest  = flag.Duration("split.rest", 10*time.Millisecond, "how long its reader rests after each sum")
)

const splitterVariable = "SNOWSHARD_SPLITTER"

// runSplitter is the process that is killed. Its words are the source and two targets, or another
// command and two tables, and then every DSN.
func runSplitter(words []string) {
	cfg := sharding.Config{Driver: "mysql", NoRollover: true, NoRecovery: true, Now: func() time.Time { return april }}
	for i, dsn := range words[3:] {
		cfg.Databases = append(cfg.Databases, sharding.Database{Name: fmt.Sprint("db", i), DSN: dsn})
	}
	cluster, err := sharding.Open(ctx, cfg)
	if err == nil {
		printing := reshard.WithProgress(ctx, func(p reshard.Progress) { fmt.Println(p.Step, p.Elapsed) })
		switch words[0] {
		case "spread":
			err = reshard.Spread(printing, cluster, words[1:3]...)
		case "unshard":
			err = reshard.Unshard(printing, cluster, words[1:3]...)
		default:
			err = reshard.Split(printing, cluster, words[0], words[1:3]...)
		}
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// bank moves money between accounts, and enters each transfer under a serial number that is unique over the fleet.
type bank struct {
	*site
	accounts []idgen.ID
	serial   atomic.Int64
	// calm is set while no server is being killed.
	calm atomic.Bool
	// sums counts the totals that were read, and torn those that were wrong with the check off.
	sums, torn atomic.Int64

	mu                 sync.Mutex // guards the rest
	committed, unknown []int64
	retried            int
}

const opening = 1000

func (b *bank) someAccount() idgen.ID { return b.accounts[rand.IntN(len(b.accounts))] }

func (b *bank) transfer(ctx context.Context, serial int64) error {
	tx, err := b.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	for _, amount := range []int{-7, 7} {
		account := b.someAccount()
		result, err := tx.ExecContext(ctx, "UPDATE accounts SET balance = balance + ? WHERE id = ?", amount, account)
		if err != nil {
			return err
		}
		if n, _ := result.RowsAffected(); n != 1 {
			b.Errorf("the update of account %d changed %d rows", account, n)
		}
		if _, err := tx.ExecContext(ctx, "INSERT INTO entries (account, serial, amount) VALUES (?, ?, ?)", account, serial, amount); err != nil {
			return err
		}
	}
	return tx.Commit()
}

func (b *bank) work(ctx context.Context) {
	for ctx.Err() == nil {
		calm, serial := b.calm.Load(), b.serial.Add(1)
		patient, cancel := context.WithTimeout(context.Background(), 20*time.Second)
		err := b.transfer(patient, serial)
		// Outside a transaction nothing may fail.
		var count int
		read := b.db.QueryRowContext(patient, "SELECT COUNT(*) FROM accounts").Scan(&count)
		_, written := b.db.ExecContext(patient, "UPDATE accounts SET email = ? WHERE id = ?", fmt.Sprint("n", serial), b.someAccount())
		cancel()
		calm = calm && b.calm.Load()
		if read == nil && count != len(b.accounts) || calm && errors.Join(read, written) != nil {
			b.Errorf("counted %d accounts: %v; changed one: %v", count, read, written)
		}
		b.mu.Lock()
		switch {
		case err == nil:
			b.committed = append(b.committed, serial)
		case errors.Is(err, sharding.ErrCommitUnknown) && !calm:
			b.unknown = append(b.unknown, serial)
		case sharding.Retryable(err) || !calm:
			b.retried++
		default:
			b.Errorf("transfer %d: %v", serial, err)
		}
		b.mu.Unlock()
		time.Sleep(10 * time.Millisecond)
	}
}

// total adds up the values of some queries. Several share a read-only transaction.
func (b *bank) total(ctx context.Context, queries ...string) (total int64, err error) {
	query := b.db.QueryContext
	if len(queries) > 1 {
		tx, err := b.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
		if err != nil {
			return 0, err
		}
		defer tx.Rollback()
		query = tx.QueryContext
	}
	for _, text := range queries {
		rows, err := query(ctx, text)
		if err != nil {
			return 0, err
		}
		for err == nil && rows.Next() {
			var part sql.NullInt64
			err = rows.Scan(&part)
			total += part.Int64
		}
		if err := errors.Join(err, rows.Err(), rows.Close()); err != nil {
			return 0, err
		}
	}
	return total, nil
}

// addUp reads the total in several ways, and one of them with the check off until that has been torn.
func (b *bank) addUp(ctx context.Context) {
	const (
		sum          = "SELECT SUM(balance) FROM accounts"
		some, others = sum + " WHERE id % 3 = 0", sum + " WHERE id % 3 > 0"
	)
	ways := [][]string{
		{sum}, {"SELECT (" + some + ") + (" + others + ")"}, {"SELECT balance FROM accounts ORDER BY id"}, {some, others},
		{"SELECT SUM(a.balance) FROM accounts a JOIN accounts b ON b.id + 0 = a.id + 0"},
	}
	for i, want := 0, int64(opening*len(b.accounts)); ctx.Err() == nil; i++ {
		if b.torn.Load() == 0 {
			if total, err := b.total(sharding.AllowTornReads(ctx), sum); err == nil && total != want {
				b.torn.Add(1)
			}
		}
		calm, queries := b.calm.Load(), ways[i%len(ways)]
		switch total, err := b.total(ctx, queries...); {
		case len(queries) > 1 && sharding.Retryable(err):
		case err == nil && total != want, err != nil && ctx.Err() == nil && calm && b.calm.Load():
			b.Errorf("%s gave %d, want %d: %v", queries, total, want, err)
		case err == nil:
			b.sums.Add(1)
		}
		time.Sleep(*rest)
	}
}

// split runs a splitter. If kill is set, it is called a moment after the splitter has reported a step.
func (b *bank) split(names []string, step reshard.Step, kill func(*os.Process)) (printed string, succeeded bool) {
	for _, d := range b.cfg.Databases {
		names = append(names, d.DSN)
	}
	var out testserver.Output
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), splitterVariable+"="+strings.Join(names, " ")), &out, &out
	exited, err := testserver.Spawn(cmd)
	b.ok(err)
	for {
		select {
		case <-exited:
			return out.String(), cmd.ProcessState.Success()
		case <-time.After(time.Millisecond):
		}
		if kill != nil && strings.Contains(out.String(), string(step)) {
			time.Sleep(rand.N(60 * time.Millisecond))
			kill(cmd.Process)
			kill = nil
		}
	}
}

// restart kills a server, after which any statement may fail.
func (b *bank) restart(server *testserver.Server) {
	b.calm.Store(false)
	server.Restart(b)
}

func TestTransfersAcrossSplits(t *testing.T) {
	eachKind(t, func(t *testing.T, on servers) {
		s := unopened(t, on, sharding.Table{Name: "accounts", Period: sharding.NoPeriod},
			sharding.Table{Name: "entries", Parent: "account", Period: sharding.Year})
		b := &bank{site: s.reopen().withTargets("db2", "db3", "db4", "db5", "db6", "db7")}
		b.run(b.ddl, "CREATE TABLE accounts (id BIGINT PRIMARY KEY, email VARCHAR(30), balance INT, UNIQUE (email))",
			"CREATE TABLE entries (id BIGINT PRIMARY KEY, account BIGINT, serial BIGINT, amount INT, UNIQUE (serial, amount))")
		for i := range 100 {
			b.accounts = append(b.accounts, b.insert("INSERT INTO accounts (email, balance) VALUES (?, ?)", fmt.Sprint("a", i), opening))
		}
		b.calm.Store(true)
		working, stop := context.WithCancel(ctx)
		var workers sync.WaitGroup
		defer func() { stop(); workers.Wait() }()
		for range 4 {
			workers.Go(func() { b.work(working) })
		}
		workers.Go(func() { b.addUp(working) })
		// The first split is left alone, the second's command is killed, and under the third the servers are.
		for round, names := range [][]string{{"db1", "db2", "db3"}, {"db0", "db4", "db5"}, {"db2", "db6", "db7"}} {
			for i := range min(round, 1) * *kills {
				step := []reshard.Step{reshard.CatchingUp, reshard.Copying, reshard.Verifying, reshard.CatchingUp}[i%4]
				b.split(names, step, func(p *os.Process) {
					if round == 1 {
						_ = p.Kill() // it may have finished
					} else {
						b.restart([]*testserver.Server{on.new, on.old}[i%2])
					}
				})
			}
			printed, succeeded := b.split(names, "", nil)
			if _, pause, _ := strings.Cut(printed, string(reshard.Switched)); !succeeded {
				t.Fatalf("the split of %s failed:\n%s", names[0], printed)
			} else if pause != "" {
				t.Logf("%s paused for %s", names[0], strings.Fields(pause)[0])
			}
		}
		stop()
		workers.Wait()
		if t.Logf("%d sums were whole", b.sums.Load()); b.sums.Load() == 0 || b.torn.Load() == 0 {
			t.Error("no sum was read, or none was torn with the check off")
		}
		b.audit()
	})
}

func (b *bank) audit() {
	b.site = b.reopen(without("db1"), without("db2"))
	for branches := []sharding.Branch{{}}; len(branches) > 0; {
		_, err := b.cluster.Recover(ctx)
		b.ok(err)
		branches, err = b.cluster.Prepared(ctx)
		b.ok(err)
	}
	b.want(opening*len(b.accounts), "SELECT SUM(balance) FROM accounts")
	b.want("", "SELECT a.id FROM accounts a LEFT JOIN entries e ON e.account = a.id GROUP BY a.id, a.balance "+
		"HAVING a.balance <> ? + COALESCE(SUM(e.amount), 0)", opening)
	entered := map[int64]int{}
	rows, err := b.db.Query("SELECT serial FROM entries")
	b.ok(err)
	for rows.Next() {
		var serial sql.NullInt64
		b.ok(rows.Scan(&serial))
		entered[serial.Int64]++
	}
	b.ok(rows.Err())
	for _, serial := range b.committed {
		if entered[serial] != 2 {
			b.Errorf("transfer %d was committed, and has %d entries", serial, entered[serial])
		}
		delete(entered, serial)
	}
	for _, serial := range b.unknown {
		if entered[serial] == 2 {
			delete(entered, serial)
		}
	}
	if len(entered) > 0 || len(b.committed) == 0 {
		b.Errorf("%d transfers were committed, and these have failed but left entries: %v", len(b.committed), entered)
	}
	b.wantSound()
	b.Logf("%d transfers committed, %d unknown, %d failed", len(b.committed), len(b.unknown), b.retried)
}
