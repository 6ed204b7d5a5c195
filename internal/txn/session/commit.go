package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/snowshard/snowshard/internal/txn/resolve"
)

// Commit ends the transaction, with two phases if it wrote to several databases.
// A commit that has begun is never cut short. If ctx ends first, it goes on in the
// background, and the error matches ErrCommitUnknown.
func (c *TxControl) Commit(ctx context.Context) error {
	tx := c.current
	if tx == nil {
		return nil // DDL has committed it
	}
	for _, b := range tx.branches {
		b.wrote = b.wrote || b.called
	}
	err := cmp.Or(tx.failure(), ctx.Err(), tx.checkBreakers(), tx.checkServers(ctx), tx.checkRetired(c.session.Fleet), c.checkRollbacks(ctx))
	if err != nil {
		c.Rollback(ctx)
		return err
	}
	c.current = nil
	switch {
	case ctx.Done() == nil, len(tx.branches) == 0:
		return c.cleanUp(ctx, tx, tx.commit(ctx))
	case c.session.dialect().InProcess():
		return c.cleanUp(ctx, tx, tx.commit(context.WithoutCancel(ctx)))
	}
	return c.cleanUp(ctx, tx, c.commitWithin(ctx, tx))
}

// commitGrace lets a commit that is nearly done give its caller a definite answer.
const commitGrace = 100 * time.Millisecond

func (c *TxControl) commitWithin(ctx context.Context, tx *transaction) error {
	s := c.session
	wrote := slices.ContainsFunc(tx.branches, func(b *branch) bool { return b.wrote })
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan error, 1)
	go func() {
		defer stop()
		done <- tx.commit(background)
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(commitGrace):
	}
	err := ctx.Err()
	s.Links.detach(tx, err)
	s.commits.start(func() {
		defer context.AfterFunc(s.Fleet.Life, stop)()
		if err := <-done; err != nil && wrote {
			s.Fleet.Log.Warn("snowshard: a commit failed after its caller had stopped waiting", "error", err)
		}
		for _, b := range tx.branches {
			b.link.drop(nil)
		}
	})
	if wrote {
		return unknown(err)
	}
	return err
}

// checkBreakers gives up the branches on hung databases, before a commit would wait for them.
func (tx *transaction) checkBreakers() error {
	for _, b := range tx.branches {
		if b.open() && b.link.endpoint.Hung() {
			err := b.link.hung()
			b.disconnect(err)
			if b.wrote || b.locked {
				return err
			}
		}
	}
	return nil
}

// commit touches only the transaction and its links, so it can go on without the session.
func (tx *transaction) commit(ctx context.Context) error {
	for _, b := range tx.branches {
		b.link.committing = true
	}
	defer func() {
		tx.rollback(ctx) // of every branch that is still open
		for _, b := range tx.branches {
			b.link.committing = false
		}
	}()
	if len(tx.branches) == 1 && tx.first.open() {
		return tx.first.commit(ctx)
	}
	writers := tx.writers()
	if err := tx.checkLocks(ctx, writers); err != nil {
		return err
	}
	var err error
	if len(writers) > 1 && tx.global != "" {
		err = tx.commitTwoPhase(ctx, slices.DeleteFunc(writers, func(b *branch) bool { return b.plain != nil }))
	} else {
		err = commitInTurn(ctx, tx.order.sorted(writers))
		if err != nil {
			tx.session.repair(tx.order, err)
		}
	}
	if err != nil {
		return err
	}
	// Readers go last, so that their locks outlast the writes. They have nothing to lose.
	readers := slices.DeleteFunc(slices.Clone(tx.branches), func(b *branch) bool { return !b.open() })
	parallel(readers, func(b *branch) error { return b.commit(ctx) })
	return nil
}

// checkLocks makes sure that databases which were only read still hold their locks.
func (tx *transaction) checkLocks(ctx context.Context, writers []*branch) error {
	lockers := slices.DeleteFunc(slices.Clone(tx.branches), func(b *branch) bool { return b.wrote || !b.locked })
	if len(writers) == 0 || len(lockers) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	return cmp.Or(parallel(lockers, func(b *branch) error {
		if b.plain == nil {
			return b.end(ctx) // which its commit needs anyway
		}
		return b.link.ping(ctx)
	})...)
}

func commitInTurn(ctx context.Context, writers []*branch) error {
	var committed []string
	for _, b := range writers {
		if err := b.commit(ctx); err != nil && committed != nil {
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
func (tx *transaction) commitTwoPhase(ctx context.Context, others []*branch) error {
	drawn := tx.drawTokens()
	if err := tx.prepare(ctx, others, drawn); err != nil {
		return retiredMeanwhile(tx.session.Fleet, err)
	}
	failure := tx.first.commit(ctx)
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	committed := failure == nil
	if !committed {
		var err error
		committed, err = tx.resolver().Decide(ctx, others[0].xid)
		if err != nil {
			for _, b := range others {
				b.disconnect(failure)
			}
			return unknown(failure)
		}
	}
	errs := parallel(others, func(b *branch) error { return b.finish(ctx, resolve.Finish(b.xid, committed)) })
	switch {
	case committed && cmp.Or(errs...) == nil:
		tx.session.known.Add(drawn.Commit)
		return nil
	case committed:
		// A branch that failed stays prepared, and a resolver will commit it.
		return nil
	case slices.Contains(errs, nil):
		// A branch was still prepared, so the decision cannot have been made and purged.
		var lost *commitUnknown
		if errors.As(failure, &lost) {
			return lost.cause
		}
		return failure
	}
	return unknown(failure)
}

// prepare is the first phase.
func (tx *transaction) prepare(ctx context.Context, others []*branch, drawn tokens) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if err := tx.resolver().MayPrepare(ctx, others[0].xid); err != nil {
		return err
	}
	// The decision is recorded before any branch is prepared, but beside what leads up to that.
	if err := cmp.Or(parallel(append([]*branch{&tx.first}, others...), func(b *branch) error {
		if err := drawn.store(ctx, b); err != nil {
			return err
		}
		if b == &tx.first {
			return b.link.passGate(ctx, others[0].xid.Commit)
		}
		if err := b.link.control(ctx, tx.resolver().MarkerStatements(b.xid)...); err != nil {
			return err
		}
		return b.end(ctx)
	})...); err != nil {
		return err
	}
	tx.first.wrote = true
	err := cmp.Or(parallel(others, func(b *branch) error {
		if err := b.prepare(ctx); err != nil {
			return err
		}
		return b.checkWritable(ctx)
	})...)
	if err == nil {
		err = tx.checkServers(ctx) // the last moment before the decision
	}
	if err != nil {
		tx.resolver().Trigger()
	}
	return err
}

func (tx *transaction) resolver() *resolve.Resolver { return tx.session.Resolver }

// parallel calls do for all items at once, and returns their errors in order.
func parallel[T any](items []T, do func(T) error) []error {
	if len(items) == 0 {
		return nil
	}
	errs := make([]error, len(items))
	var wg sync.WaitGroup
	for i, item := range items[1:] {
		wg.Go(func() { errs[i+1] = do(item) })
	}
	errs[0] = do(items[0])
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
