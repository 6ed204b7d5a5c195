package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/gate"
	"github.com/snowshard/snowshard/internal/txn/token"
)

const (
	// plainTries is how often snapshots are taken before each pause. A try costs far less than a pause.
	plainTries = 4
	// deniedTries is how many are made for a user who may not pause commits.
	deniedTries = 20
	// agreeFor outlasts the recovery of a branch whose process has just died.
	agreeFor = 15 * time.Second
)

// agree gives links snapshots whose sums agree. It takes anew those of which the user has seen nothing.
func (s *Session) agree(ctx context.Context, links []*link, tables []token.Key) error {
	r := &s.reading
	fresh := slices.DeleteFunc(slices.Clone(links), func(l *link) bool { return l.snapshot.summed && (l.branch != nil || l.holds()) })
	for _, l := range fresh {
		if r.has(l) && l.visit.asked && (l.busy || l.branch == nil && !l.holds()) {
			return errAgain
		}
	}
	if err := s.takeSnapshots(ctx, fresh, tables, false); err != nil {
		return err
	}
	movable := slices.DeleteFunc(slices.Clone(links), (*link).fixed)
	if len(movable) < len(links) && s.newcomerAmong(links) {
		return errApart
	}
	if s.agreed(links, tables, len(fresh) == len(links)) {
		return nil
	}
	if slices.ContainsFunc(movable, func(l *link) bool { return r.has(l) && l.visit.asked }) {
		return errAgain
	}
	r.repeated = r.read != nil
	if len(movable) == len(links) {
		return s.insist(ctx, links, tables)
	}
	// Only a commit that the new snapshots have missed by a moment can be caught up with.
	for try := 0; try < plainTries && len(movable) > 0; try++ {
		if err := s.takeSnapshots(ctx, movable, tables, true); err != nil || s.agreed(links, tables, true) {
			return err
		}
	}
	return errApart
}

// newcomerAmong reports a database that was added during the transaction. A split gives it rows, but not their tokens.
func (s *Session) newcomerAmong(links []*link) bool {
	since := s.Tx.current.tables.since
	return since != nil && slices.ContainsFunc(links, func(l *link) bool { return since.Index(l.database.Name) < 0 })
}

// insist takes all snapshots again until they agree.
func (s *Session) insist(ctx context.Context, links []*link, tables []token.Key) error {
	var failure error
	for tries, start := plainTries-1, time.Now(); time.Since(start) < agreeFor; {
		for range tries {
			if err := s.takeSnapshots(ctx, links, tables, true); err != nil || s.agreed(links, tables, true) {
				return err
			}
		}
		if errors.Is(failure, refusal.Err) {
			return errUnpaused(failure)
		}
		var done bool
		done, failure = s.agreeInPause(ctx, links, tables)
		switch {
		case done:
			return failure
		case errors.Is(failure, refusal.Err):
			tries = deniedTries
		case fleet.Sleep(ctx, time.Since(start)/8) != nil:
			return ctx.Err()
		}
	}
	return notStored{fmt.Errorf("sharding: the databases keep showing half of a transaction; run snowshard recover, "+
		"or read with sharding.AllowTornReads: %v", cmp.Or(failure, errAgain))}
}

func errUnpaused(cause error) error {
	return fmt.Errorf("sharding: this read would see half of a transaction, which only sharding.AllowTornReads accepts: %w", cause)
}

// agreeInPause reports done with the read's outcome, or else returns why the pause has failed, if it has.
func (s *Session) agreeInPause(ctx context.Context, links []*link, tables []token.Key) (done bool, err error) {
	if err := s.beginSnapshots(ctx, links, true); err != nil {
		return true, err
	}
	var (
		taken, proven bool
		failure       error
	)
	err = s.Resolver.Partial.During(ctx, func(p *gate.Pause) error {
		failure = s.readSums(ctx, links, tables)
		taken, proven = true, p.Complete
		for _, l := range links {
			if err := p.Covers(l.database, l.thread); err != nil && failure == nil && slices.Contains(p.Databases, l.database) {
				failure = l.superseded(err)
			}
		}
		return failure
	})
	s.reading.paused = s.reading.paused || taken && s.reading.read != nil
	switch {
	case errors.Is(failure, errAgain):
		return false, nil
	case failure != nil, ctx.Err() != nil:
		return true, cmp.Or(failure, ctx.Err())
	case taken && s.agreed(links, tables, true):
		return true, nil
	case err == nil && proven:
		// No commit was under way, so a restore has set the sums apart.
		s.Resolver.SuspectTokens()
		s.reading.pauses++
		for _, l := range links {
			l.snapshot.pause = s.reading.pauses
		}
		return true, nil
	}
	return false, err
}

// superseded gives up a connection to a former primary. Outside a transaction the next try dials again.
func (l *link) superseded(cause error) error {
	err := unreachable(l.database.Name, notStored{cause})
	b := l.branch
	l.branch = nil
	l.drop(err)
	if b != nil {
		b.tx.fail(err)
		return err
	}
	return errAgain
}

// agreed compares the links' sums. Current says that a difference is not merely that of old snapshots.
func (s *Session) agreed(links []*link, tables []token.Key, current bool) bool {
	r, c := &s.reading, s.Fleet.View.Catalog()
	sides := make([]token.Side, 0, len(links))
	for _, l := range links {
		if l.snapshot.sums != nil {
			sides = append(sides, token.Side{Database: c.Index(l.database.Name), Sums: l.snapshot.sums})
		}
	}
	difference := token.Difference(tables, sides)
	switch {
	case difference != 0:
		r.disturbed, r.torn = r.read != nil, r.read != nil
		if current && s.known.Persists(difference, time.Now()) {
			s.Resolver.SuspectTokens()
		}
	case s.Tx.current == nil, r.method != beforehand && r.read != nil:
		changed := s.known.Learn(tables, sides)
		r.disturbed = r.disturbed || changed
	}
	pause := links[0].snapshot.pause
	return difference == 0 || pause != 0 && !slices.ContainsFunc(links, func(l *link) bool { return l.snapshot.pause != pause })
}

// takeSnapshots begins on the links where that is needed, or anew on all, and reads their sums.
func (s *Session) takeSnapshots(ctx context.Context, links []*link, tables []token.Key, anew bool) error {
	if s.Tx.current == nil { // so that no database waits for another between the two
		return cmp.Or(parallel(links, func(l *link) error {
			if anew || !l.holds() {
				if err := l.hold(ctx, "START TRANSACTION"); err != nil {
					return err
				}
			}
			return l.readSums(ctx, tables)
		})...)
	}
	if err := s.beginSnapshots(ctx, links, anew); err != nil {
		return err
	}
	return s.readSums(ctx, links, tables)
}

// beginSnapshots leaves the links in transactions whose next read takes their snapshot, unless they have one.
func (s *Session) beginSnapshots(ctx context.Context, links []*link, anew bool) error {
	switch {
	case s.Tx.current == nil:
		return cmp.Or(parallel(links, func(l *link) error { return l.hold(ctx, "START TRANSACTION") })...)
	case anew:
		return cmp.Or(parallel(links, func(l *link) error { return l.branch.beginAnew(ctx) })...)
	}
	databases := make([]*fleet.Database, len(links))
	for i, l := range links {
		databases[i] = l.database
	}
	return s.Join(ctx, databases)
}

func (s *Session) readSums(ctx context.Context, links []*link, tables []token.Key) error {
	if s.Tx.current != nil {
		tables = nil // its later statements may name any
	}
	return cmp.Or(parallel(links, func(l *link) error { return l.readSums(ctx, tables) })...)
}

// fixed reports whether the link's transaction holds something, or has shown the user its snapshot.
func (l *link) fixed() bool {
	b := l.branch
	return b != nil && (b.wrote || b.locked || b.request != l.session.diagnostics.serial)
}

// beginAnew rolls back a branch that is not fixed, and begins it again.
func (b *branch) beginAnew(ctx context.Context) error {
	b.link.snapshot = snapshot{}
	err := b.link.control(ctx, b.reopening()...)
	if err != nil {
		b.tx.fail(err)
	}
	return err
}
