package session

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/gate"
)

// confirm passes on the outcome of an attempt if no commit over its databases has come in between, and otherwise gives errAgain.
// Half of a commit can also cause an error, as when a subquery finds two rows.
func (s *Session) confirm(ctx context.Context, rows Rows, failure error) (Rows, error) {
	if failure == nil {
		rows, failure = s.reading.read.Ahead(rows)
	}
	if failure != nil && (!dialect.IsFromServer(failure) || dialect.IsTransient(failure) || dialect.IsMissingTable(failure)) {
		return nil, failure
	}
	err := s.checkUnchanged(ctx)
	switch {
	case err == nil:
		return rows, failure
	case failure == nil:
		_ = rows.Close() // the first error says more
	case !errors.Is(err, errAgain):
		err = failure
	}
	return nil, err
}

// checkUnchanged reads the sums once every database has taken its snapshot.
//
// A commit has stored its tokens everywhere before it is visible anywhere. So a read that locks them, which sees those that are not
// yet committed, needs only one side of each pair, and one database is spared.
// In a transaction the locks would stay, so there all are asked.
func (s *Session) checkUnchanged(ctx context.Context) error {
	r := &s.reading
	// A locking read takes no snapshot, and carried rows may come before the first that a table gives.
	if slices.ContainsFunc(r.links, func(l *link) bool { return l.busy && (s.request.Locks || !l.holds() && !l.visit.scattered) }) {
		return errAgain
	}
	var spared *link
	if s.Tx.current == nil {
		spared = slices.MaxFunc(r.links, func(a, b *link) int { return cmp.Compare(a.costOfCheck(), b.costOfCheck()) })
	}
	// What a connection is still sending, or must remember for FOUND_ROWS(), keeps it from being asked.
	occupied := func(l *link) bool { return l != spared && (l.busy || s.request.CountsRows) }
	check := func(side *Session) error {
		return cmp.Or(parallel(r.links, func(l *link) error {
			on := l
			if occupied(l) {
				on = side.Links.to(l.database, false)
			} else if !l.busy {
				_ = l.release(ctx, "COMMIT") // it has closed the connection, and open dials
			}
			if l == spared {
				return nil
			}
			return s.checkOn(ctx, on, spared != nil)
		})...)
	}
	var err error
	if slices.ContainsFunc(r.links, occupied) {
		err = s.Peek(sql.LevelReadCommitted, check)
	} else {
		err = check(nil)
	}
	r.disturbed = r.disturbed || errors.Is(err, errAgain)
	return err
}

// costOfCheck is higher for a link that would need another connection or a COMMIT first, and for home, which has work of its own.
func (l *link) costOfCheck() int {
	switch {
	case l.busy:
		return 3
	case l.holds():
		return 2
	case l == l.session.Links.home():
		return 1
	}
	return 0
}

func (s *Session) checkOn(ctx context.Context, l *link, locks bool) error {
	r, c := &s.reading, s.Fleet.View.Catalog()
	peers := make([]int, 0, len(r.links))
	for _, peer := range r.links {
		if peer.database != l.database {
			peers = append(peers, c.Index(peer.database.Name))
		}
	}
	total, same := s.known.Total(r.keys, c.Index(l.database.Name), peers, r.moment)
	if !same {
		return errAgain
	}
	if err := l.open(ctx); err != nil {
		return err
	}
	same, err := l.stillHas(ctx, total, r.keys, peers, locks)
	if err == nil && !same {
		return errAgain
	}
	return err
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

// readCommitted is a read in a transaction whose every statement takes new snapshots.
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
