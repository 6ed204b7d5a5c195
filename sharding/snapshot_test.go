package sharding_test

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/internal/txn/gate"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

var (
	snapshotReads = flag.Int("snapshot.reads", 120, "how many sums TestSnapshotsAreNeverTorn reads")
	snapshot      = sql.TxOptions{Isolation: sql.LevelSnapshot, ReadOnly: true}
)

// sumBalances reads the bank's total in a transaction.
func sumBalances(ctx context.Context, db *sql.DB, opts sql.TxOptions) (total int64, err error) {
	tx, err := db.BeginTx(ctx, &opts)
	if err != nil {
		return 0, err
	}
	defer tx.Rollback()
	err = tx.QueryRowContext(ctx, "SELECT SUM(balance) FROM accounts").Scan(&total)
	return total, err
}

// Two clusters read, so that they must take turns at the gate, while other processes write.
func TestSnapshotsAreNeverTorn(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		dsns := []string{k.NewDatabase(t), k.NewDatabase(t), k.NewDatabase(t)}
		b := openBank(t, dsns, calm)
		readers := []*sharding.Cluster{open(t, transferConfig(dsns)), open(t, transferConfig(dsns))}
		eventually(t, "a read that is not checked is torn", func() bool {
			total, err := sumBalances(sharding.AllowTornReads(t.Context()), readers[0].DB(), sql.TxOptions{})
			return err == nil && total != transferTotal
		})
		var (
			wg     sync.WaitGroup
			reads  atomic.Int64
			before = len(b.told("committed"))
		)
		for i := range max(8, *snapshotReads/200) {
			wg.Go(func() {
				for reads.Add(1) <= int64(*snapshotReads) {
					if total, err := sumBalances(t.Context(), readers[i%2].DB(), snapshot); err != nil || total != transferTotal {
						t.Errorf("a snapshot has the total %d, want %d: %v", total, transferTotal, err)
					}
				}
			})
		}
		wg.Wait()
		beside := len(b.told("committed")) - before
		if t.Logf("%d snapshots beside %d transfers", *snapshotReads, beside); beside == 0 {
			t.Error("the readers starved the writers")
		}
		b.killClients()
		eventually(t, "the shared server is left with no branch", func() bool {
			branches, err := readers[0].Prepared(t.Context())
			return err == nil && branches == nil
		})
	}, servers...)
}

func TestSnapshotIsOfBeginTx(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "events")
		s.db.SetMaxOpenConns(2)
		conn, err := s.db.Conn(t.Context())
		s.ok(err)
		defer conn.Close()
		variable := map[testserver.Kind]string{testserver.MySQL: "transaction_isolation", testserver.MariaDB: "tx_isolation"}[k]
		s.exec(conn, "SET SESSION "+variable+" = 'READ-COMMITTED'")
		s.ok(s.writeEach(1, 0, 1, 2).Commit())
		tx, err := conn.BeginTx(t.Context(), &snapshot)
		s.ok(err)
		defer tx.Rollback()
		s.ok(s.writeEach(2, 0, 1, 2).Commit())
		if n := s.number(tx, "SELECT SUM(n) FROM events"); n != 3 {
			t.Errorf("the snapshot has the sum %d, want 3", n)
		}
		if _, err := tx.Exec("DELETE FROM events"); serverCode(err) != 1792 {
			t.Errorf("a write gave %v", err)
		}
		s.ok(tx.Commit())
		_, err = s.db.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelSnapshot})
		s.wantRefusal(err, "ReadOnly")
	}, servers...)
}

func (s *shop) wantRefusal(err error, advice string) {
	s.Helper()
	if !errors.Is(err, sharding.ErrUnsupported) || !strings.Contains(err.Error(), advice) {
		s.Errorf("got %v, want a refusal that says %q", err, advice)
	}
}

func TestSQLiteAcceptsLevelSnapshot(t *testing.T) {
	s := newShop(t, testserver.SQLite, nil, "events")
	s.ok(s.writeEach(1, 0, 1).Commit())
	if n := s.number(s.begin(snapshot), "SELECT COUNT(*) FROM events"); n != 2 {
		t.Errorf("counted %d rows", n)
	}
}

func TestSnapshotWaitsForTheBranchOfADeadProcessWithNoPause(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, func(cfg *sharding.Config) { cfg.NoRecovery = true }, "events")
		s.leavePrepared(1, branchXID(s.global("A"), 1), 1)
		s.exec(s.direct[0], "INSERT INTO events_202501 VALUES (?, 1)", s.id(0, 0))
		s.exec(s.direct[0], "INSERT INTO snowshard_decisions VALUES (?, 1)", s.global("A"))
		ctx, cancel := context.WithTimeout(t.Context(), 700*time.Millisecond)
		defer cancel()
		if _, err := s.db.BeginTx(ctx, &snapshot); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("beside a prepared branch, BeginTx gave %v", err)
		}
		s.recoverOnce()
		if n := s.number(s.begin(snapshot), "SELECT COUNT(*) FROM events"); n != 2 {
			t.Errorf("the snapshot has %d of the transaction's 2 rows", n)
		}
	}, servers...)
}

// To the servers, a reader whose network has gone silent is one that is frozen.
func TestFrozenReaderStopsCommitsOnlyBriefly(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		s := newShop(t, k, nil, "events")
		cfg := newConfig(t, k, 0)
		address := strings.FieldsFunc(s.cfg.Databases[0].DSN, func(r rune) bool { return r == '(' || r == ')' })[1]
		proxy := testserver.NewProxy(t, address)
		for _, d := range s.cfg.Databases {
			cfg.Databases = append(cfg.Databases, sharding.Database{Name: d.Name, DSN: strings.Replace(d.DSN, address, proxy.Addr(), 1)})
		}
		parts := fleet.Of(open(t, cfg).DB())
		g := gate.New(parts.View, parts.Membership, parts.Connections)
		defer proxy.Cut()
		var (
			tx     = s.writeEach(1, 0, 1, 2)
			waited time.Duration
			err    error
		)
		eventually(t, "the reader pauses commits", func() bool {
			err = g.During(t.Context(), func(*gate.Pause) error {
				proxy.BlackHole()
				start := time.Now()
				s.exec(s.db, "INSERT INTO events VALUES (?, 2)", s.id(0, 0))
				s.ok(tx.Commit())
				waited = time.Since(start)
				return nil
			})
			return waited > 0
		})
		if t.Logf("the commit waited for %v", waited); waited > 10*time.Second || !errors.Is(err, gate.ErrNotPaused) {
			t.Errorf("a commit waited for %v, and the pause that it passed gave %v", waited, err)
		}
		s.begin(snapshot)
	}, servers...)
}

func TestReadersShareAPause(t *testing.T) {
	t.Parallel()
	parts := fleet.Of(newShop(t, testserver.MariaDB, nil).db)
	g := gate.New(parts.View, parts.Membership, parts.Connections)
	eventually(t, "eight readers are in one pause", func() bool {
		var (
			wg, inside sync.WaitGroup
			failed     atomic.Bool
		)
		inside.Add(8)
		for range 8 {
			wg.Go(func() {
				entered := sync.OnceFunc(inside.Done)
				defer entered()
				if g.During(t.Context(), func(*gate.Pause) error { entered(); inside.Wait(); return nil }) != nil {
					failed.Store(true)
				}
			})
		}
		wg.Wait()
		return !failed.Load()
	})
}

func TestSnapshotSaysWhatItNeeds(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "events")
		begin := func(cluster *sharding.Cluster) error {
			_, err := cluster.DB().BeginTx(t.Context(), &snapshot)
			return err
		}
		_, err := migrations.RestorePoint(t.Context(), s.cluster)
		s.wantRefusal(err, "--log-bin")

		cfg := newConfig(t, k, 0)
		cfg.Commit = sharding.BestEffort
		s.exec(s.direct[0], "CREATE USER no_locks")
		defer s.exec(s.direct[0], "DROP USER no_locks")
		for i, d := range s.cfg.Databases {
			s.exec(s.direct[i], "GRANT SELECT, INSERT, UPDATE, DELETE, CREATE ON * TO no_locks")
			cfg.Databases = append(cfg.Databases, sharding.Database{Name: d.Name, DSN: strings.Replace(d.DSN, "root@", "no_locks@", 1)})
		}
		s.wantRefusal(begin(open(t, cfg)), "LOCK TABLES")

		s.exec(s.direct[0], "DROP TABLE snowshard_gate")
		s.wantRefusal(begin(s.cluster), "snowshard upgrade")
		s.wantRefusal(s.writeEach(1, 0, 1).Commit(), "snowshard upgrade")
		if got := fmt.Sprint(s.holders(1)); got != "[]" {
			t.Errorf("with no gate, a transaction is stored in %s", got)
		}
	}, servers...)
}

// timeGate passes a database's gate every 2 ms, as a commit would. Its result stops that, and gives the longest wait.
func timeGate(b *testing.B, db *sql.DB) func() time.Duration {
	var stopped atomic.Bool
	result := make(chan time.Duration)
	go func() {
		var longest time.Duration
		for ; !stopped.Load(); time.Sleep(2 * time.Millisecond) {
			start := time.Now()
			if _, err := db.Exec("DO " + gate.Pass); err != nil {
				b.Error(err)
			}
			longest = max(longest, time.Since(start))
		}
		result <- longest
	}()
	return func() time.Duration {
		stopped.Store(true)
		return <-result
	}
}

// BenchmarkSnapshots has 16 clients make transfers, in seconds that begin with a snapshot and seconds that do not.
func BenchmarkSnapshots(b *testing.B) {
	for _, k := range servers {
		b.Run(string(k), func(b *testing.B) {
			dsns := []string{k.NewDatabase(b), k.NewDatabase(b), k.NewDatabase(b)}
			openBank(b, dsns, calm).killClients()
			db, reader := open(b, transferConfig(dsns)).DB(), open(b, transferConfig(dsns)).DB()
			db.SetMaxIdleConns(16)
			home := k.Open(b, dsns[0])
			var (
				wg                sync.WaitGroup
				serial, committed atomic.Int64
				stopped           atomic.Bool
			)
			for range 16 {
				wg.Go(func() {
					for !stopped.Load() {
						if transfer(context.Background(), db, serial.Add(1), calm) == nil {
							committed.Add(1)
						}
					}
				})
			}
			second := func(first func()) int64 {
				before, over := committed.Load(), time.After(time.Second)
				first()
				<-over
				return committed.Load() - before
			}
			var with, without int64
			var begins, pauses []time.Duration
			for b.Loop() {
				without += second(func() {})
				with += second(func() {
					start, longest := time.Now(), timeGate(b, home)
					defer func() { pauses = append(pauses, longest()) }()
					tx, err := reader.BeginTx(b.Context(), &snapshot)
					if begins = append(begins, time.Since(start)); err != nil || tx.Rollback() != nil {
						b.Error(err)
					}
				})
			}
			stopped.Store(true)
			wg.Wait()
			slices.Sort(begins)
			slices.Sort(pauses)
			b.ReportMetric(pauses[len(pauses)/2].Seconds()*1000, "ms/pause")
			b.ReportMetric(float64(with)/float64(without), "rate-ratio")
			b.ReportMetric(float64(without)/float64(len(begins)), "transfers/s")
			b.ReportMetric(begins[len(begins)/2].Seconds()*1000, "ms/BeginTx")
		})
	}
}
