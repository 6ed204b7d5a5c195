package sharding_test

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

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

var (
	transferKills       = flag.Int("transfer.kills", 8, "how many clients and servers TestTransfers kills")
	transferSwitchovers = flag.Int("transfer.switchovers", 4, "how many switchovers TestTransfersAcrossSwitchovers makes")
	transferBinlog      = flag.Bool("transfer.binlog", false, "run TestTransfers with the binary log on")
)

const (
	transferAccounts = 300
	transferOpening  = 1000
	transferTotal    = transferAccounts * transferOpening
	transferDSNs     = "SNOWSHARD_TRANSFER_DSNS"
)

func transferConfig(dsns []string) sharding.Config {
	cfg := sharding.Config{Driver: "mysql", Since: january, TableRows: 1, Now: now}
	cfg.Tables = []sharding.Table{{Name: "accounts", Period: sharding.Year}, {Name: "entries", Period: sharding.Year}}
	for i, dsn := range dsns {
		cfg.Databases = append(cfg.Databases, sharding.Database{Name: fmt.Sprint("db", i), DSN: dsn})
	}
	return cfg
}

// transferID makes the ID of an account, or of an entry that lies with it, so that the test needs no leases.
func transferID(account int, serial int64) idgen.ID {
	at := january.Add(time.Duration(serial) * time.Millisecond)
	id, _ := idgen.Classic().Compose(idgen.Parts{Time: at, Shard: account % 3, Sequence: account})
	return id
}

// workload is how the clients take their locks.
type workload int

const (
	calm      workload = iota // both accounts in one statement, and so in the order of the databases
	contended                 // a statement for each, among few accounts, so that they deadlock
)

// transfer moves money between two accounts and writes an entry beside each.
func transfer(ctx context.Context, db *sql.DB, serial int64, w workload) error {
	accounts := map[workload]int{calm: transferAccounts, contended: 8}[w]
	from := rand.IntN(accounts)
	to, amount := (from+1+rand.IntN(accounts-1))%accounts, 1+rand.IntN(9)
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	// A read first lets any database be the one that decides.
	if err := tx.QueryRowContext(ctx, "SELECT balance FROM accounts WHERE id = ?", transferID(rand.IntN(3), 0)).Scan(new(int)); err != nil {
		return err
	}
	a, b := transferID(from, 0), transferID(to, 0)
	const update = "UPDATE accounts SET balance = balance + IF(id = ?, ?, ?) WHERE id IN (?, ?)"
	for _, ids := range map[workload][][2]idgen.ID{calm: {{a, b}}, contended: {{a, a}, {b, b}}}[w] {
		if _, err := tx.ExecContext(ctx, update, a, -amount, amount, ids[0], ids[1]); err != nil {
			return err
		}
	}
	if _, err := tx.ExecContext(ctx, "INSERT INTO entries (id, serial, account, amount) VALUES (?, ?, ?, ?), (?, ?, ?, ?)",
		transferID(from, serial), serial, a, -amount, transferID(to, serial), serial, b, amount); err != nil {
		return err
	}
	return tx.Commit()
}

// TestTransferClient is the process that TestTransfers starts and kills. It prints what it was told of each transfer.
func TestTransferClient(t *testing.T) {
	words := strings.Fields(os.Getenv(transferDSNs))
	if len(words) == 0 {
		return
	}
	_ = mysql.SetLogger(&mysql.NopLogger{})
	var (
		first int64
		w     workload
	)
	_, _ = fmt.Sscan(words[0]+" "+words[1], &first, &w)
	// A deadline would end a deadlock before the library does.
	timeout := map[workload]time.Duration{calm: 500 * time.Millisecond, contended: 5 * time.Second}[w]
	var cluster *sharding.Cluster
	eventually(t, "the cluster opens", func() bool {
		cluster, _ = sharding.Open(t.Context(), transferConfig(words[2:]))
		return cluster != nil
	})
	const workers = 3
	cluster.DB().SetMaxIdleConns(workers)
	cluster.DB().SetConnMaxLifetime(time.Second) // so that the pool follows a switchover
	for worker := range int64(workers) {
		go func() {
			for serial := first + worker; ; serial += workers {
				ctx, cancel := context.WithTimeout(context.Background(), timeout)
				err := transfer(ctx, cluster.DB(), serial, w)
				switch cancel(); {
				case err == nil:
					fmt.Println("committed", serial)
					continue
				case errors.Is(err, sharding.ErrCommitUnknown):
					fmt.Println("unknown", serial)
				case errors.Is(err, &mysql.MySQLError{Number: 1213}):
					fmt.Println("deadlocked", serial)
				default:
					fmt.Printf("failed %d %q\n", serial, err)
				}
				time.Sleep(20 * time.Millisecond)
			}
		}()
	}
	select {}
}

func TestTransfers(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		var args []string
		if *transferBinlog {
			args = durableBinlog
		}
		machines := []*testserver.Server{testserver.Start(t, k, args...), testserver.Start(t, k, args...)}
		dsns := []string{machines[0].NewDatabase(t), machines[1].NewDatabase(t), machines[1].NewDatabase(t)}
		b, restarts := openBank(t, dsns, calm), 0
		audited, stopAudits := b.startAudits()
		for kill := range *transferKills {
			b.awaitAudits(audited, kill+1, *transferKills)
			if b.awaitTransfers(); kill%4 == 1 {
				machines[restarts%2].Restart(t)
				restarts++
			} else {
				b.replaceClient()
			}
		}
		sums := stopAudits()
		b.close(k, dsns)
		t.Logf("%d kills, %d of them of servers: %s%s", *transferKills, restarts, b.audit(), sums)
	}, servers...)
}

// TestTransfersAcrossSwitchovers has home on one pair of servers and the other databases on
// another. Half of the switchovers come just after a client is killed, while its branches are prepared.
// The clients deadlock all the while, and two readers sum the balances in snapshots.
func TestTransfersAcrossSwitchovers(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		pairs := []*testserver.Pair{startMonitoredPair(t, k), startMonitoredPair(t, k)}
		dsns := []string{pairs[0].NewDatabase(t), pairs[1].NewDatabase(t), pairs[1].NewDatabase(t)}
		b := openBank(t, dsns, contended)
		stopReaders := b.startReaders()
		audited, stopAudits := b.startAudits()
		for i := range *transferSwitchovers {
			b.awaitAudits(audited, i+1, *transferSwitchovers)
			if b.awaitTransfers(); i%4 < 2 {
				b.replaceClient()
			}
			fencing := testserver.Disconnected
			if i >= *transferSwitchovers-len(pairs) {
				fencing = testserver.ReadOnly // which can be a pair's last
			}
			pairs[i%2].Switchover(t, fencing)
		}
		b.awaitTransfers()
		eventually(t, "a transfer is a deadlock's victim", func() bool { return b.told("deadlocked") != nil })
		sums := stopReaders() + stopAudits()
		var primaries []string
		for i, dsn := range dsns {
			pair := pairs[min(i, 1)]
			primaries = append(primaries, pair.RootOn(pair.Primary, dsn))
		}
		b.close(k, primaries)
		t.Logf("%d switchovers: %s; %s", *transferSwitchovers, b.audit(), sums)
	}, servers...)
}

// startMonitoredPair shows the app its lock waits, so that it can find deadlocks.
func startMonitoredPair(t *testing.T, k testserver.Kind) *testserver.Pair {
	pair := testserver.StartPair(t, k, fmt.Sprint("--performance-schema=", k == testserver.MySQL))
	pair.Grant(t, "PROCESS ON *.*")
	pair.Grant(t, "SELECT ON performance_schema.*")
	return pair
}

// startReaders checks the total in snapshots. Its result waits for one more to succeed, and stops them.
func (b *bank) startReaders() (stop func() string) {
	db := open(b, transferConfig(b.dsns)).DB()
	ctx, cancel := context.WithCancel(b.Context())
	var (
		wg           sync.WaitGroup
		read, failed atomic.Int64
	)
	for range 2 {
		wg.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
				switch total, err := sumBalances(ctx, db, snapshot); {
				case err != nil && ctx.Err() == nil:
					if failed.Add(1); !sharding.Retryable(err) && !errors.Is(err, sharding.ErrUnsupported) { // as for a stale catalog
						b.Errorf("a snapshot failed for good: %v", err)
					}
				case err == nil:
					if read.Add(1); total != transferTotal {
						b.Errorf("a snapshot has the total %d, want %d", total, transferTotal)
					}
				}
			}
		})
	}
	b.Cleanup(wg.Wait)
	return func() string {
		before := read.Load()
		eventually(b, "snapshots follow the new primaries", func() bool { return read.Load() > before+2 })
		cancel()
		wg.Wait()
		return fmt.Sprintf("%d snapshots and %d that failed", read.Load(), failed.Load())
	}
}

// bank is the accounts, and the client processes that move money among them.
type bank struct {
	*shop
	dsns    []string
	load    workload
	clients [2]func() // each kills one
	logs    []*testserver.Output
}

func openBank(t testing.TB, dsns []string, w workload) *bank {
	b := &bank{shop: &shop{TB: t, cluster: open(t, transferConfig(dsns))}, dsns: dsns, load: w}
	ddl := migrations.DB(b.cluster)
	defer ddl.Close()
	b.exec(ddl, "CREATE TABLE accounts (id BIGINT NOT NULL PRIMARY KEY, balance BIGINT)")
	b.exec(ddl, "CREATE TABLE entries (id BIGINT NOT NULL PRIMARY KEY, serial BIGINT, account BIGINT, amount BIGINT)")
	for account := range transferAccounts {
		b.exec(b.cluster.DB(), "INSERT INTO accounts (id, balance) VALUES (?, ?)", transferID(account, 0), transferOpening)
	}
	b.ok(b.cluster.Close())
	b.clients = [2]func(){b.startClient(), b.startClient()}
	return b
}

func (b *bank) startClient() (kill func()) {
	log := &testserver.Output{}
	b.logs = append(b.logs, log)
	orders := fmt.Sprint(transferDSNs, "=", len(b.logs)*1_000_000, " ", b.load, " ", strings.Join(b.dsns, " "))
	cmd := exec.Command(os.Args[0], "-test.run=^TestTransferClient$")
	cmd.Env = append(os.Environ(), "GORACE=halt_on_error=1", orders)
	cmd.Stdout, cmd.Stderr = log, os.Stderr
	exited, err := testserver.Spawn(cmd)
	b.ok(err)
	kill = func() {
		_ = cmd.Process.Kill()
		if <-exited; cmd.ProcessState.Exited() {
			b.Errorf("a client ended by itself: %v", cmd.ProcessState)
		}
	}
	b.Cleanup(kill)
	return kill
}

func (b *bank) replaceClient() {
	i := rand.IntN(len(b.clients))
	b.clients[i]()
	b.clients[i] = b.startClient()
}

func (b *bank) killClients() {
	for _, kill := range b.clients {
		kill()
	}
}

// told lists the transfers that have had an outcome so far.
func (b *bank) told(outcome string) (serials []string) {
	for _, log := range b.logs {
		for line := range strings.Lines(log.String()) {
			if serial, ok := strings.CutPrefix(line, outcome+" "); ok && strings.HasSuffix(serial, "\n") {
				serials = append(serials, strings.TrimSpace(serial))
			}
		}
	}
	return serials
}

func (b *bank) awaitTransfers() {
	committed := func() int { return len(b.told("committed")) }
	least := map[workload]int{calm: 40, contended: 15}[b.load]
	goal := committed() + least + rand.IntN(least)
	defer func() {
		if committed() < goal {
			for i, log := range b.logs {
				text := log.String()
				b.Logf("client %d ends with:\n%s", i, text[max(0, len(text)-1000):])
			}
		}
	}()
	eventually(b, "transfers flow", func() bool { return committed() >= goal })
}

// close kills the clients, and watches through root's DSNs as an open cluster finishes what is left, unasked.
func (b *bank) close(k testserver.Kind, rootDSNs []string) {
	b.killClients()
	for _, dsn := range rootDSNs {
		b.direct = append(b.direct, k.Open(b, dsn))
	}
	open(b, transferConfig(b.dsns))
	eventually(b, "nothing is prepared and no decision is left", func() bool {
		left := 0
		for _, db := range b.direct {
			left += len(b.query(db, "XA RECOVER")) + len(b.query(db, "SELECT xid FROM snowshard_decisions"))
			left += len(b.query(db, "SELECT trx_id FROM information_schema.innodb_trx WHERE trx_rows_modified > 0"))
		}
		time.Sleep(150 * time.Millisecond) // innodb_trx is refreshed only after a rest
		return left == 0
	})
}

// checkBooks reads over direct connections, and returns the number of entries of each stored transfer.
func (b *bank) checkBooks() map[string]int {
	var total int64
	entries := map[string]int{}
	for i, db := range b.direct {
		// A schema change adds a generation to these names.
		named := func(table string) string { return strings.Trim(b.query(db, "SHOW TABLES LIKE '"+table+"%'")[0], "'|") }
		accounts, ledger := named("accounts_2025"), named("entries_2025")
		total += b.number(db, "SELECT SUM(balance) FROM "+accounts)
		unexplained := `SELECT id FROM ` + accounts + `
			LEFT JOIN (SELECT account, SUM(amount) AS moved FROM ` + ledger + ` GROUP BY account) AS e
			ON account = id WHERE balance <> ? + COALESCE(moved, 0)`
		if accounts := b.query(db, unexplained, transferOpening); accounts != nil {
			b.Errorf("in db%d the balances of %v disagree with their entries", i, accounts)
		}
		for _, serial := range b.query(db, "SELECT serial FROM "+ledger) {
			entries[strings.TrimSuffix(serial, "|")]++
		}
	}
	if total != transferTotal {
		b.Errorf("the total is %d, want %d", total, transferTotal)
	}
	for serial, n := range entries {
		if n != 2 {
			b.Errorf("transfer %s has %d of its 2 entries", serial, n)
		}
	}
	return entries
}

// audit checks the books against what the clients were told.
func (b *bank) audit() string {
	entries, told := b.checkBooks(), map[string]int{}
	for _, log := range b.logs {
		for line := range strings.Lines(log.String()) {
			words := strings.Fields(line)
			outcome, serial := words[0], words[1]
			if told[outcome]++; outcome != "unknown" && (outcome == "committed") != (entries[serial] > 0) {
				b.Errorf("transfer %s %s, but has %d entries", serial, outcome, entries[serial])
			}
		}
	}
	return fmt.Sprintf("%d transfers stored; clients were told %v", len(entries), told)
}
