package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/sharding/internal/resolve"
)

// Rollback ends the transaction. It cannot fail: a connection that will not roll
// back is closed, which comes to the same.
func (s *Session) Rollback() {
	if s.tx != nil {
		s.abort()
		s.tx = nil
	}
}

// Commit ends the transaction, with two phases if it wrote to several databases.
func (s *Session) Commit() error {
	tx := s.tx
	if tx == nil {
		return nil // DDL has committed it
	}
	defer s.Rollback() // of every branch that is still open
	if err := tx.failure(); err != nil {
		return err
	}
	if len(tx.branches) == 1 {
		return tx.branches[0].commit()
	}
	writers := tx.writers()
	if err := tx.checkLocks(writers); err != nil {
		return err
	}
	var err error
	if len(writers) > 1 && tx.global != "" {
		err = s.commitTwoPhase(slices.DeleteFunc(writers, func(b *branch) bool { return b.plain != nil }))
	} else {
		err = commitInTurn(writers)
	}
	if err != nil {
		return err
	}
	// Readers go last, so that their locks outlast the writes. They have nothing to lose.
	for _, b := range tx.branches {
		if b.open() {
			_ = b.commit()
		}
	}
	return nil
}

// checkLocks makes sure that databases which were only read still hold their locks.
func (tx *transaction) checkLocks(writers []*branch) error {
	for _, b := range tx.branches {
		if b.locked && !b.wrote && len(writers) > 0 {
			ctx, cancel := settling()
			err := b.link.ping(ctx)
			if cancel(); err != nil {
				return err
			}
		}
	}
	return nil
}

func commitInTurn(writers []*branch) error {
	var committed []string
	for _, b := range writers {
		if err := b.commit(); err != nil && committed != nil {
			return &PartialCommitError{Committed: committed, Failed: b.link.database.Name, Err: err}
		} else if err != nil {
			return err
		}
		committed = append(committed, b.link.database.Name)
	}
	return nil
}

// commitTwoPhase records the decision in the first database's own transaction,
// prepares the others, and commits the first. See package resolve for the rest.
func (s *Session) commitTwoPhase(others []*branch) error {
	ctx, cancel := settling()
	defer cancel()
	first, xid := s.tx.branches[0], others[0].xid
	if err := s.Resolver.MayPrepare(ctx, xid); err != nil {
		return err
	}
	if err := first.link.control(ctx, xid.Commit()); err != nil {
		return err
	}
	first.wrote = true
	prepare := func(b *branch) error {
		if err := b.link.control(ctx, s.Resolver.Marking(b.xid)...); err != nil {
			return err
		}
		return b.prepare(ctx)
	}
	if err := cmp.Or(parallel(others, prepare)...); err != nil {
		s.Resolver.Nudge()
		return err
	}
	failure := first.commit()
	ctx, cancel = settling()
	defer cancel()
	committed := failure == nil
	if !committed {
		var err error
		if committed, err = s.Resolver.Decide(ctx, xid); err != nil {
			for _, b := range others {
				b.abandon(failure)
			}
			return unknown(failure)
		}
	}
	errs := parallel(others, func(b *branch) error { return b.finish(ctx, resolve.Finish(b.xid, committed)) })
	switch {
	case committed:
		// A branch that failed stays prepared, and a resolver will commit it.
		return nil
	case slices.Contains(errs, nil):
		// A branch was still prepared, so the decision cannot have been made and trimmed.
		var lost *commitUnknown
		if errors.As(failure, &lost) {
			return lost.cause
		}
		return failure
	}
	return unknown(failure)
}

func parallel(branches []*branch, do func(*branch) error) []error {
	errs := make([]error, len(branches))
	var wg sync.WaitGroup
	for i, b := range branches[1:] {
		wg.Go(func() { errs[i+1] = do(b) })
	}
	errs[0] = do(branches[0])
	wg.Wait()
	return errs
}

type commitUnknown struct{ cause error }

func unknown(cause error) error {
	if errors.Is(cause, ErrCommitUnknown) {
		return cause
	}
	return &commitUnknown{cause}
}

func (e *commitUnknown) Error() string {
	return fmt.Sprintf("%v; read back to learn it before you try again: %v", ErrCommitUnknown, e.cause)
}

func (e *commitUnknown) Unwrap() []error { return []error{ErrCommitUnknown, e.cause} }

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
func (b *branch) commit() (err error) {
	if b.plain != nil {
		err = b.finishPlain(settlePatience, "COMMIT", b.plain.Commit)
	} else {
		ctx, cancel := settling()
		defer cancel()
		ready, sql := b.end, resolve.Finish(b.xid, true)
		if b.wrote && !b.link.session.dialect().TrustsOnePhase() {
			ready = b.prepare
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

// finishPlain leaves a user's transaction on one database to the driver. A
// driver.Tx takes no context, so others end by SQL: a database that hangs must not
// hold up the rest for ever, or a statement that has a deadline.
func (b *branch) finishPlain(patience time.Duration, sql string, do func() error) error {
	if s := b.link.session; !s.dialect().InProcess() && (len(s.tx.branches) > 1 || s.tx.implicit) {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		return b.finish(ctx, sql)
	}
	b.link.branch = nil
	err := b.link.step(context.Background(), sql, do)
	if err != nil {
		b.link.drop(nil)
	}
	return err
}

func (b *branch) finish(ctx context.Context, sql string) error {
	b.link.branch = nil
	err := b.link.control(ctx, sql)
	if err != nil {
		b.abandon(err)
	}
	return err
}

// abandon closes the branch's connection. That rolls it back or, if it is
// prepared, frees it for a resolver.
func (b *branch) abandon(cause error) {
	b.link.branch = nil
	b.link.drop(cause)
	if b.ended {
		b.link.session.Resolver.Nudge()
	}
}

// rollbackPatience is short, since closing the connection rolls back as well.
const rollbackPatience = 3 * time.Second

// abort rolls back the open branches side by side, so that one which hangs keeps no other's locks.
func (s *Session) abort() {
	if !slices.ContainsFunc(s.tx.branches, (*branch).open) {
		return
	}
	parallel(s.tx.branches, func(b *branch) error {
		switch {
		case !b.open():
		case b.link.busy:
			b.abandon(s.tx.failure())
		case b.plain != nil:
			return b.finishPlain(rollbackPatience, "ROLLBACK", b.plain.Rollback)
		default:
			ctx, cancel := context.WithTimeout(context.Background(), rollbackPatience)
			defer cancel()
			_ = b.end(ctx) // fails if the server has rolled the branch back
			return b.finish(ctx, resolve.Finish(b.xid, false))
		}
		return nil
	})
}
