package session

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/gate"
)

// readSteadily is a read in a transaction whose every statement takes new snapshots.
// If its steps will not hold still, shared locks make them.
func (s *Session) readSteadily(ctx context.Context) (rows Rows, err error) {
	for range plainTries {
		if rows, err = s.readCommitted(ctx); !errors.Is(err, errUnsteady) {
			break
		}
		s.reading.repeated = true
	}
	if errors.Is(err, errUnsteady) || errors.Is(err, errNoSecondLook) {
		s.reading.locked = true
		return s.readCommitted(ctx)
	}
	return rows, err
}

// readCommitted is such a read, until it has seen each commit over several databases whole.
func (s *Session) readCommitted(ctx context.Context) (rows Rows, err error) {
	r, tx := &s.reading, s.Tx.current
	start := time.Now()
	r.detachable = tx.holdsNothing()
	rows, err = s.attempt(ctx, undecided)
	r.detachable = false
	if !errors.Is(err, errAgain) {
		return rows, err
	}
	if tx.holdsNothing() {
		tx.rollback(ctx)
		s.Tx.current = nil
		defer func() {
			s.Tx.current = &transaction{session: s, opts: tx.opts, savepoints: tx.savepoints, shard: tx.shard, tables: tx.tables}
		}()
		if r.disturbed {
			return s.readAlone(ctx, beforehand)
		}
		return s.readAlone(ctx, undecided)
	}
	// It must see the transaction's own writes, so only a moment with no commit will do.
	took, mayRun, repeatable := time.Since(start), true, s.repeatable(ctx, r.wanted[0].database)
	r.keys = s.tables()
	try := func(*gate.Pause) error {
		var agreed bool
		if agreed, err = s.refresh(ctx); agreed && mayRun {
			start := time.Now()
			rows, err = s.attempt(ctx, afterwards)
			took, mayRun = time.Since(start), repeatable
		} else if err == nil {
			r.repeated, err = true, errAgain
		}
		return nil
	}
	for i := 0; i < 2*plainTries && errors.Is(err, errAgain); i++ {
		if i%2 == 0 || took > longestInPause || !mayRun {
			_ = try(nil) // which leaves its outcome in rows and err
			continue
		}
		r.paused = true
		if failure := s.Resolver.Partial.During(ctx, try); errors.Is(failure, refusal.Err) && errors.Is(err, errAgain) {
			return nil, errUnpaused(failure)
		}
	}
	if errors.Is(err, errAgain) {
		return nil, cmp.Or(ctx.Err(), errUnsettled)
	}
	return rows, err
}

var errUnsettled error = notStored{errors.New("sharding: commits over several databases kept coming between the parts of this read; " +
	"run the transaction again, read before it writes, or use sharding.AllowTornReads")}

// holdsNothing reports whether the transaction could end and begin again unnoticed, at READ COMMITTED.
func (tx *transaction) holdsNothing() bool {
	return tx.failure() == nil && !tx.ranProcedure && tx.order == nil &&
		!slices.ContainsFunc(tx.branches, func(b *branch) bool { return b.wrote || b.locked || b.called || b.link.busy })
}

// refresh learns the newest sums of the wanted links, outside any snapshot. It reports whether they agree.
func (s *Session) refresh(ctx context.Context) (bool, error) {
	links, tables := s.reading.wanted, s.reading.keys
	if len(links) < 2 {
		return true, nil
	}
	err := cmp.Or(parallel(links, func(l *link) error {
		if err := l.open(ctx); err != nil {
			return err
		}
		return l.readSums(ctx, tables)
	})...)
	return err == nil && s.agreed(links, tables, true), err
}

// longestInPause is how slow a read may be that runs while commits are paused.
const longestInPause = 100 * time.Millisecond
