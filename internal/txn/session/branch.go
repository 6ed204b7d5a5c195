package session

import (
	"context"
	"database/sql/driver"
	"time"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/deadlock"
	"github.com/snowshard/snowshard/internal/txn/resolve"
)

// branch is a transaction's part on one database.
type branch struct {
	writes int // counts its statements that write
	tx     *transaction
	link   *link
	plain  driver.Tx // nil for an XA branch
	xid    resolve.XID
	watch  deadlock.Branch

	request uint64 // the serial of the one that began it

	wrote, locked     bool
	changed           bool // has written more than entries of unique indexes
	changedRows       bool // has written more than entries of any index
	read              bool // has shown rows that must be whole
	called            bool // may have run a stored function, and so commits as a writer
	undoable          bool // can go back to where the present statement began
	joinedInStatement bool // began within the present statement, and so needs no savepoint for that
	ended             bool // XA END has been sent
	early             bool // began before its database was in the catalog
}

func (b *branch) open() bool { return b.link.branch == b }

func (b *branch) prepare(ctx context.Context) error {
	if err := b.end(ctx); err != nil {
		return err
	}
	return b.link.control(ctx, "XA PREPARE "+b.xid.String())
}

func (b *branch) end(ctx context.Context) error {
	if b.ended {
		return nil
	}
	b.ended = true
	return b.link.control(ctx, "XA END "+b.xid.String())
}

// commit commits a branch whose outcome no other depends on.
func (b *branch) commit(ctx context.Context) (err error) {
	if b.plain != nil {
		err = b.finishPlain(ctx, stepTimeout, "COMMIT", b.plain.Commit)
	} else {
		ctx, cancel := context.WithTimeout(ctx, stepTimeout)
		defer cancel()
		ready, sql := b.end, resolve.Finish(b.xid, true)
		if b.wrote && !b.link.session.dialect().Transactions().TrustsOnePhase {
			ready = b.prepareAlone
		} else {
			sql += " ONE PHASE"
		}
		if err := ready(ctx); err != nil {
			return err
		}
		err = b.finish(ctx, sql)
	}
	if err == nil || !b.wrote || dialect.IsFromServer(err) || b.link.session.dialect().InProcess() {
		return err
	}
	return unknown(err)
}

// rollback cannot fail: a connection that will not roll back is closed, which comes to the same.
func (b *branch) rollback(ctx context.Context) {
	switch {
	case !b.open():
	case b.link.busy, b.link.endpoint.Hung():
		b.disconnect(b.tx.failure())
	case b.plain != nil:
		_ = b.finishPlain(ctx, rollbackTimeout, "ROLLBACK", b.plain.Rollback)
	default:
		ctx, cancel := withGrace(ctx, rollbackTimeout)
		defer cancel()
		_ = b.end(ctx) // fails if the server has rolled the branch back
		_ = b.finish(ctx, resolve.Finish(b.xid, false))
	}
}

// finishPlain leaves to the driver a user's transaction on one database with no
// deadline. A driver.Tx takes no context, so others end by SQL: a database that
// hangs must not hold up the rest for ever, or a caller who has a deadline.
func (b *branch) finishPlain(ctx context.Context, timeout time.Duration, sql string, do func() error) error {
	if !b.link.session.dialect().InProcess() && (len(b.tx.branches) > 1 || b.tx.implicit || ctx.Done() != nil) {
		ctx, cancel := withGrace(ctx, timeout)
		defer cancel()
		return b.finish(ctx, sql)
	}
	b.link.branch = nil
	err := b.link.step(ctx, sql, do)
	if err != nil {
		b.link.drop(nil)
	}
	return err
}

func (b *branch) finish(ctx context.Context, sql string) error {
	b.link.branch = nil
	err := b.link.control(ctx, sql)
	if err != nil {
		b.disconnect(err)
	}
	return err
}

// disconnect closes the branch's connection. That rolls it back or, if it is
// prepared, frees it for a resolver.
func (b *branch) disconnect(cause error) {
	b.link.branch = nil
	b.link.kill(cause)
	if b.ended {
		b.link.session.Resolver.Trigger()
	}
}
