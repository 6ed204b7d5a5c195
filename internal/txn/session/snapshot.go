package session

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/gate"
)

// BeginTx is Begin, except that a transaction at sql.LevelSnapshot begins on every database at once.
func (c *TxControl) BeginTx(ctx context.Context, opts driver.TxOptions) error {
	s := c.session
	if sql.IsolationLevel(opts.Isolation) != sql.LevelSnapshot || !s.dialect().Transactions().HasXA || c.current != nil {
		return c.Begin(opts)
	}
	if !opts.ReadOnly {
		return refusal.Transaction.Errorf("", "sql.LevelSnapshot is only for reading; set ReadOnly too, or choose another level")
	}
	if _, err := s.Fleet.Freshness.Refresh(ctx); err != nil {
		return cmp.Or(ctx.Err(), noSnapshot(err))
	}
	opts.Isolation = driver.IsolationLevel(sql.LevelRepeatableRead)
	return gate.Retry(ctx, func() error {
		if err := c.Begin(opts); err != nil {
			return err
		}
		err := c.takeSnapshot(ctx)
		if err != nil {
			c.Rollback(ctx)
		}
		return err
	})
}

func (c *TxControl) takeSnapshot(ctx context.Context) error {
	s := c.session
	members, err := s.Fleet.View.Members()
	if err != nil {
		return err
	}
	tx := c.current
	if err := s.Join(ctx, members); err != nil {
		return err
	}
	tx.snapshot = true
	take := func() error {
		return cmp.Or(parallel(tx.branches, func(b *branch) error { return b.link.control(ctx, gate.TakeSnapshot) })...)
	}
	if len(members) == 1 {
		return take()
	}
	var failure error
	err = s.Resolver.Gate.During(ctx, func(p *gate.Pause) error {
		failure = checkCovered(p, tx.branches)
		if failure == nil {
			failure = take()
		}
		return failure
	})
	if err == nil || ctx.Err() != nil || errors.Is(err, refusal.Err) || failure != nil && !errors.Is(err, gate.ErrNotPaused) {
		return err
	}
	return noSnapshot(err)
}

// noSnapshot is Retryable. It hides driver.ErrBadConn, which would make database/sql drop the session.
func noSnapshot(cause error) error {
	if errors.Is(cause, driver.ErrBadConn) {
		cause = errors.New(cause.Error())
	}
	return fmt.Errorf("sharding: no snapshot was taken: %w", notStored{cause})
}

// checkCovered closes the links that lead to a former primary, so that the next attempt dials again.
func checkCovered(p *gate.Pause, branches []*branch) (failure error) {
	for _, b := range branches {
		if err := p.Covers(b.link.database, b.link.thread); err != nil {
			b.link.branch, failure = nil, err
			b.link.drop(unreachable(b.link.database.Name, err))
		}
	}
	return failure
}

// checkLateJoin keeps a database out of a snapshot that was taken without it.
func (tx *transaction) checkLateJoin(l *link) error {
	if !tx.snapshot || l.index() < 0 {
		return nil
	}
	const late = "sharding: database %s was activated after this snapshot was taken; begin the transaction again"
	return notStored{fmt.Errorf(late, l.database.Name)}
}

// passGate runs a statement that holds the expression 1, with gate.Pass in its place.
func (l *link) passGate(ctx context.Context, statement func(one string) string) error {
	err := l.control(ctx, statement(gate.Pass))
	if dialect.IsMissingTable(err) {
		return gate.Missing(err)
	}
	return err
}

// prepareAlone prepares a transaction's only writer. It could not tear a snapshot,
// but passes the gate so that no restore point falls between its two phases.
func (b *branch) prepareAlone(ctx context.Context) error {
	if err := b.link.passGate(ctx, func(one string) string { return "DO " + one }); err != nil {
		return err
	}
	return b.prepare(ctx)
}
