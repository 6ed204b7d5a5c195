package session_test

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/txn/session"
)

func TestADeadlineHoldsAtEachStep(t *testing.T) {
	for _, c := range []struct {
		database   int
		text       string
		committing bool
	}{
		{1, dial, false}, {1, "CONNECTION_ID", false}, {0, "BEGIN", false}, {1, "XA START", false}, {1, "UPDATE", false},
		{0, "snowshard_decisions", true}, {1, "XA END", true}, {1, "XA PREPARE", true}, {0, "COMMIT", true}, {1, "XA COMMIT", true},
	} {
		withRig(t, c.text, func(r *rig) {
			r.servers[c.database].set(&fault{text: c.text, wait: 10 * time.Second})
			err := r.timedWrite(0, 1)
			if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, session.ErrCommitUnknown) != c.committing || session.Retryable(err) {
				r.Errorf("got %v", err)
			}
			time.Sleep(time.Minute)
			first, second := r.servers[0].count("COMMIT"), r.servers[1].count("XA COMMIT")
			if first != second || (first == 1) != c.committing {
				r.Errorf("db0 has committed %d times, and db1 %d", first, second)
			}
			if c.committing && r.servers[c.database].count("KILL") > 0 {
				r.Error("a commit was killed")
			}
			r.servers[c.database].set(nil)
			r.ok(r.timedWrite(0, 1))
		})
	}
}

func TestADeadlineHoldsWhenUndoingHangsToo(t *testing.T) {
	withRig(t, "in a transaction", func(r *rig) {
		r.ok(r.session.Tx.Begin(driver.TxOptions{}))
		r.servers[0].set(&fault{text: "ROLLBACK", wait: forever})
		r.servers[1].set(&fault{text: "UPDATE", wait: timeout - 1, err: answer(1062)})
		if err := r.timedWrite(0, 1); !errors.Is(err, answer(1062)) {
			r.Errorf("got %v", err)
		}
		if r.session.Tx.Commit(context.Background()) == nil {
			r.Error("half of the statement was committed")
		}
	})
	withRig(t, "a commit that never ends", func(r *rig) {
		r.ok(r.session.Tx.Begin(driver.TxOptions{}))
		r.ok(r.timedWrite(0))
		r.servers[0].set(&fault{text: "COMMIT", wait: forever})
		if err := r.timed(r.session.Tx.Commit); !errors.Is(err, session.ErrCommitUnknown) {
			r.Errorf("got %v", err)
		}
		r.session.Drain() // and the rig checks that its connection goes with the fleet
	})
}

func TestTheBreakerOpensOnSilenceAlone(t *testing.T) {
	refused := errors.New("connection refused")
	for name, c := range map[string]struct {
		fault        fault
		hung, passed bool
	}{
		"silence":              {fault{wait: forever}, true, true},
		"a lock wait":          {fault{text: "UPDATE", wait: forever}, false, false},
		"a slow server":        {fault{wait: 400 * time.Millisecond}, false, false},
		"too many connections": {fault{text: dial, err: answer(1040)}, false, true},
		"refusal":              {fault{err: refused}, false, true},
	} {
		withRig(t, name, func(r *rig) {
			r.servers[1].set(&c.fault)
			var err error
			for start := time.Now(); time.Since(start) < 2*time.Second; time.Sleep(10 * time.Millisecond) {
				err = r.timedWrite(1)
			}
			var broken *session.DatabaseError
			if hung := errors.Is(err, fleet.ErrHung); err == nil || hung != c.hung || hung && !errors.As(err, &broken) {
				r.Errorf("got %v", err)
			}
			if passed := r.session.Spread()+r.session.Spread() == 0; passed != c.passed {
				r.Errorf("spread rows pass it over: %v", passed)
			}
			r.ok(r.timedWrite(0))
			r.servers[1].set(nil)
			if c.hung {
				time.Sleep(2500 * time.Millisecond)
			}
			r.ok(r.timedWrite(1))
		})
	}
	withRig(t, "a handshake that is always slow", func(r *rig) {
		r.servers[1].set(&fault{text: dial, wait: 10 * time.Second})
		if r.timedWrite(1) == nil {
			r.Error("the dial did not time out")
		}
		time.Sleep(11 * time.Second)
		r.ok(r.write(context.Background(), 1))
	})
}

func TestWhatAnErrorDoesToATransaction(t *testing.T) {
	for _, c := range []struct {
		err             error
		ends, retryable bool
	}{
		{answer(1020), true, true}, {answer(1213), true, true}, {answer(3101), true, true}, {answer(1614), true, true},
		{answer(1206), true, false}, {answer(1180), true, false},
		{answer(1205), false, true}, {answer(3572), false, true}, {answer(1062), false, false}, {answer(1644), false, false},
		{answer(1053), true, true}, {mysql.ErrInvalidConn, true, true}, {driver.ErrBadConn, true, true},
	} {
		withRig(t, c.err.Error(), func(r *rig) {
			r.ok(r.session.Tx.Begin(driver.TxOptions{}))
			r.ok(r.timedWrite(1))
			r.servers[0].set(&fault{text: "UPDATE", err: c.err})
			if err := r.timedWrite(0); err == nil || session.Retryable(err) != c.retryable || errors.Is(err, driver.ErrBadConn) {
				r.Errorf("got %v", err)
			}
			r.servers[0].set(nil)
			if ended := r.servers[1].count("ROLLBACK") == 1; ended != c.ends {
				r.Errorf("the other branch is rolled back: %v", ended)
			}
			if err := r.timed(r.session.Tx.Commit); (err != nil) != c.ends || session.Retryable(err) != (c.ends && c.retryable) {
				r.Errorf("Commit returned %v", err)
			}
		})
	}
}

func TestWhatMayBeStoredIsNotRetryable(t *testing.T) {
	withRig(t, "a write outside a transaction", func(r *rig) {
		r.servers[0].set(&fault{text: "UPDATE", err: mysql.ErrInvalidConn})
		if err := r.timedWrite(0); err == nil || session.Retryable(err) {
			r.Errorf("got %v", err)
		}
	})
	withRig(t, "a partial commit", func(r *rig) {
		r.session.Mode = session.BestEffort
		r.servers[1].set(&fault{text: "COMMIT", err: answer(1213)})
		if err := r.timedWrite(0, 1); err == nil || session.Retryable(err) {
			r.Errorf("got %v", err)
		}
	})
}

func TestKeptStatementsFollowTheRoomOnTheServer(t *testing.T) {
	withRig(t, "as other clients come and go", func(r *rig) {
		budget, server := &r.session.Kept, r.servers[0]
		budget.Limit.Store(100)
		fill := func() int64 {
			time.Sleep(2 * time.Second)
			for i := range 60 {
				st := &session.Statement{Database: r.session.Fleet.Databases[0], SQL: fmt.Sprint("DO ?, ", i), Keep: true}
				st.Args = []driver.NamedValue{{Value: int64(1)}}
				_, err := r.session.Exec(r.Context(), st)
				r.ok(err)
			}
			return budget.Count.Load()
		}
		alone := fill()
		server.prepared.Add(50)
		halved := fill()
		server.set(&fault{text: "PREPARE", err: answer(1461)})
		time.AfterFunc(2*time.Second+time.Millisecond/2, func() { server.set(nil) })
		full := fill()
		server.prepared.Add(-50)
		if again := fill(); alone != 50 || halved != 25 || full != 0 || again != 50 {
			r.Errorf("kept %d, then %d, %d and %d", alone, halved, full, again)
		}
		r.session.Links.EnterPool()
		r.session.CloseIdle()
		recent := server.prepared.Load()
		time.Sleep(time.Minute)
		r.session.CloseIdle()
		if left := server.prepared.Load(); recent != 50 || left != 0 {
			r.Errorf("in the pool it kept %d statements at first, and %d after a minute", recent, left)
		}
	})
}
