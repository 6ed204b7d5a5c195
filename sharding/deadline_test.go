package sharding_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// within runs do under a short deadline. The library's own timeouts are 30 s, so
// a call that takes 10 has ignored it.
func (s *shop) within(do func(context.Context) error) error {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), 300*time.Millisecond)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- do(ctx) }()
	select {
	case err := <-done:
		return err
	case <-time.After(10 * time.Second):
		s.Fatal("the deadline was ignored")
		return nil
	}
}

func (s *shop) execWithin(query string, args ...any) error {
	s.Helper()
	return s.within(func(ctx context.Context) error {
		_, err := s.db.ExecContext(ctx, query, args...)
		return err
	})
}

func TestAHungDatabaseFailsAtOnceUntilItAnswers(t *testing.T) {
	t.Parallel()
	s, proxies := newProxiedShop(t, testserver.MySQL, nil, "events")
	s.exec(s.db, "INSERT INTO events (n) VALUES (-1)") // takes the lease
	joined, committing := s.writeEach(1, 0, 1), s.writeEach(1, 2, 1)
	const byID = "SELECT * FROM events WHERE id = ?"
	proxies[1].BlackHole()
	eventually(t, "the breaker opens", func() bool { return sharding.Retryable(s.execWithin(byID, s.id(1, 0))) })

	// None of these has a deadline.
	_, err := s.db.Exec(byID, s.id(1, 0))
	s.failsOn(1, err)
	_, err = joined.Exec(byID, s.id(1, 0))
	s.failsOn(1, err)
	s.failsOn(1, joined.Commit())
	if err = committing.Commit(); !sharding.Retryable(err) {
		t.Errorf("a commit that had not begun gave %v", err)
	}
	s.refreshPool()
	for range 9 {
		s.exec(s.db, "INSERT INTO events VALUES (NULL, ?)", uint64(2))
	}

	proxies[1].Restore()
	eventually(t, "the breaker closes", func() bool { return s.execWithin(byID, s.id(1, 0)) == nil })
	if spread := s.number(s.db, "SELECT COUNT(*) FROM events WHERE n = 2"); spread != 9 || s.holders(1) != nil {
		t.Errorf("%d spread rows are stored, and the failed transactions in %v", spread, s.holders(1))
	}
}

func TestLockWaitsAreKilledAndLeaveTheBreakerClosed(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "events")
		free, held := s.id(2, 0), s.id(2, 0)
		s.exec(s.db, "INSERT INTO events VALUES (?, 0), (?, 0), (?, 0)", s.id(0, 0), free, held)
		blocker, err := s.direct[2].Begin()
		s.ok(err)
		defer blocker.Rollback()
		s.query(blocker, "SELECT * FROM events_202501 WHERE id = ? FOR UPDATE", held)
		// Each locks the free row, and then waits for 50 s unless it is killed.
		writes := []string{"UPDATE events SET n = 1", fmt.Sprintf("DELETE FROM events WHERE id IN (%d, %d)", free, held)}
		for _, query := range slices.Repeat(writes, 3) {
			if err := s.execWithin(query); !errors.Is(err, context.DeadlineExceeded) || sharding.Retryable(err) {
				t.Fatalf("%s: %v", query, err)
			}
		}
		s.ok(s.within(func(context.Context) error {
			_, err := s.db.Exec("UPDATE events SET n = 2 WHERE id = ?", free)
			return err
		}))
		if got := fmt.Sprint(s.holders(0), s.holders(1), s.holders(2)); got != "[0 2] [] [2]" {
			t.Errorf("the rows are in %s", got)
		}
	}, servers...)
}

// stall is a Tracer that holds up every COMMIT until it is released.
type stall struct{ reached, release chan struct{} }

func (s *stall) Start(ctx context.Context, step sharding.Step) context.Context {
	if step.SQL == "COMMIT" {
		s.reached <- struct{}{}
		<-s.release
	}
	return ctx
}

func (*stall) End(context.Context, sharding.Step, error) {}

func TestACommitThatOutlastsItsContextFinishesInTheBackground(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		stalled := &stall{make(chan struct{}), make(chan struct{})}
		s := newShop(t, k, func(cfg *sharding.Config) { cfg.Tracer = stalled }, "events")
		s.db.SetMaxOpenConns(1)
		const two = "INSERT INTO events (id, n) VALUES (?, ?), (?, ?)"
		for n, c := range []struct {
			second   int
			explicit bool
			want     string
		}{{2, false, "[1 2]"}, {2, true, "[1 2]"}, {1, true, "[1]"}} {
			ctx, cancel := context.WithCancel(t.Context())
			go func() { <-stalled.reached; cancel() }()
			args := []any{s.id(1, 0), n, s.id(c.second, 0), n}
			var err error
			if c.explicit {
				tx, failed := s.db.BeginTx(ctx, nil)
				s.ok(failed)
				s.exec(tx, two, args...)
				err = tx.Commit()
			} else {
				_, err = s.db.ExecContext(ctx, two, args...)
			}
			if !errors.Is(err, sharding.ErrCommitUnknown) || !errors.Is(err, context.Canceled) || sharding.Retryable(err) {
				t.Errorf("%+v: got %v", c, err)
			}
			// The pool's only connection is of use meanwhile.
			s.exec(s.db, "INSERT INTO events (id, n) VALUES (?, -1)", s.id(1, 0))
			stalled.release <- struct{}{}
			eventually(t, "the commit has finished", func() bool { return fmt.Sprint(s.holders(n)) == c.want })
		}
	}, servers...)
}

func TestDeadlinesHoldWhenEveryDatabaseIsSilent(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*shop, context.Context) func() error{
		"converting an argument": func(s *shop, ctx context.Context) func() error {
			return func() error {
				_, err := s.db.ExecContext(ctx, "SELECT * FROM events WHERE id = ?", uint64(s.id(1, 0)))
				return err
			}
		},
		"closing rows": func(s *shop, ctx context.Context) func() error {
			const long = "SELECT REPEAT('x', 1000000) FROM information_schema.collations"
			rows, err := s.db.QueryContext(ctx, long)
			s.ok(err)
			rows.Next()
			s.ok(rows.Err())
			return rows.Close
		},
		"committing": func(s *shop, ctx context.Context) func() error {
			tx, err := s.db.BeginTx(ctx, nil)
			s.ok(err)
			s.exec(tx, "INSERT INTO events (id) VALUES (?)", s.id(1, 0))
			return tx.Commit
		},
		"rolling back": func(s *shop, ctx context.Context) func() error {
			tx, err := s.db.BeginTx(ctx, nil)
			s.ok(err)
			s.exec(tx, "INSERT INTO events (id) VALUES (?)", s.id(1, 0))
			return func() error { return errors.Join(tx.Rollback(), ctx.Err()) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, proxies := newProxiedShop(t, testserver.MariaDB, nil, "events")
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			call := prepare(s, ctx)
			for _, proxy := range proxies {
				proxy.BlackHole()
				defer proxy.Restore()
			}
			err := s.within(func(deadline context.Context) error {
				context.AfterFunc(deadline, cancel)
				return call()
			})
			if !errors.Is(err, context.Canceled) {
				t.Errorf("got %v", err)
			}
		})
	}
}

// BenchmarkHungDatabase silences one of four databases under 32 clients with a pool of
// 16, and reports how many calls that do not need it fail from the third second on.
func BenchmarkHungDatabase(b *testing.B) {
	s, proxies := newProxiedShop(b, testserver.MySQL, func(cfg *sharding.Config) {
		cfg.Databases = append(cfg.Databases, sharding.Database{Name: "db3", DSN: testserver.MySQL.NewDatabase(b)})
	}, "events")
	s.db.SetMaxOpenConns(16)
	s.db.SetMaxIdleConns(16)
	s.exec(s.db, "INSERT INTO events (n) VALUES (0)")
	ids := []any{s.id(0, 0), s.id(1, 0), s.id(2, 0), s.id(3, 0)}
	var calls, failures atomic.Int64
	for b.Loop() {
		proxies[3].BlackHole()
		var clients sync.WaitGroup
		for client, start := 0, time.Now(); client < 32; client++ {
			clients.Go(func() {
				for i := client; time.Since(start) < 5*time.Second; i++ {
					counts, query, arg := time.Since(start) > 2*time.Second, "INSERT INTO events (n) VALUES (?)", any(1)
					if i%5 < len(ids) {
						counts, query, arg = counts && i%5 != 3, "SELECT * FROM events WHERE id = ?", ids[i%5]
					}
					if err := s.execWithin(query, arg); counts {
						if calls.Add(1); err != nil {
							failures.Add(1)
						}
					}
				}
			})
		}
		clients.Wait()
		proxies[3].Restore()
	}
	b.ReportMetric(float64(calls.Load()), "calls")
	b.ReportMetric(100*float64(failures.Load())/float64(calls.Load()), "%failed")
}

func TestCancellingAmongTheRowsFreesEveryBranch(t *testing.T) {
	t.Parallel()
	s := newShop(t, testserver.MariaDB, nil, "events")
	tx := s.writeEach(1, 1, 2)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	rows, err := tx.QueryContext(ctx, "SELECT REPEAT('x', 100000) FROM seq_1_to_100000")
	s.ok(err)
	defer rows.Close()
	for rows.Next() {
		cancel()
	}
	if s.recoverAll(); !errors.Is(rows.Err(), context.Canceled) || tx.Commit() == nil {
		t.Errorf("the transaction committed after %v", rows.Err())
	}
}
