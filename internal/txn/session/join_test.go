package session_test

import (
	"database/sql/driver"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/txn/session"
)

func (r *rig) writeInParallel() error {
	return r.request(r.Context(), func() error {
		return r.session.Atomically(func() error {
			return r.session.Parallel(r.Context(), r.session.Fleet.Databases, func(i int) error { return r.send(r.Context(), i) })
		})
	})
}

func TestParallelWritesAreAllOrNothing(t *testing.T) {
	withRig(t, "a slow success is undone with a quick failure", func(r *rig) {
		r.ok(r.session.Tx.Begin(driver.TxOptions{}))
		r.servers[0].set(&fault{text: "UPDATE", wait: time.Second})
		r.servers[1].set(&fault{text: "UPDATE", err: answer(1062)})
		if err := r.writeInParallel(); err == nil || r.servers[0].count("UPDATE") != 1 || r.servers[0].count("ROLLBACK AND CHAIN") != 1 {
			r.Errorf("got %v, and db0 ran %q", err, r.servers[0].answered)
		}
		r.ok(r.session.Tx.Commit(r.Context()))
		if r.servers[1].count("XA PREPARE") != 0 {
			r.Error("a branch whose writes were undone was prepared")
		}
	})
	withRig(t, "the transaction goes on without a database that cannot start", func(r *rig) {
		r.ok(r.session.Tx.Begin(driver.TxOptions{}))
		r.servers[1].set(&fault{text: "XA START", err: answer(1637)})
		if err := r.writeInParallel(); err == nil || r.servers[0].count("UPDATE") != 0 {
			r.Errorf("got %v, and db0 ran %q", err, r.servers[0].answered)
		}
		r.servers[1].set(nil)
		r.ok(r.writeInParallel())
		r.ok(r.session.Tx.Commit(r.Context()))
		if r.servers[1].count("XA COMMIT") != 1 {
			r.Errorf("db1 ran %q", r.servers[1].answered)
		}
	})
	withRig(t, "but not without the one that the others name as their decider", func(r *rig) {
		r.ok(r.session.Tx.Begin(driver.TxOptions{}))
		r.servers[0].set(&fault{text: "BEGIN", err: answer(1637)})
		if err := r.writeInParallel(); err == nil || r.servers[1].count("XA ROLLBACK") != 1 || r.session.Tx.Commit(r.Context()) == nil {
			r.Errorf("got %v, and db1 ran %q", err, r.servers[1].answered)
		}
	})
	withRig(t, "OneDatabase refuses the second", func(r *rig) {
		r.session.Mode = session.OneDatabase
		if err := r.writeInParallel(); err == nil || r.servers[0].count("ROLLBACK") != 1 || r.servers[1].count("UPDATE") != 0 {
			r.Errorf("got %v, and db1 ran %q", err, r.servers[1].answered)
		}
	})
}
