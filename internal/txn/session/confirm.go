package session

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"

	"github.com/snowshard/snowshard/internal/sql/dialect"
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
	err := s.check(ctx)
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

// check takes the word of the tallies, where all snapshots have one.
func (s *Session) check(ctx context.Context) (err error) {
	r := &s.reading
	agree, conclusive := s.compareTallies()
	switch {
	case conclusive && agree:
		r.tallied = !r.disturbed
	case conclusive:
		r.disturbed, err = true, errAgain
	case len(r.links) == 1:
		r.cautious, err = true, errAgain // the next try holds a snapshot there
	default:
		err = s.checkUnchanged(ctx)
	}
	r.torn = r.torn || r.disturbed && errors.Is(err, errAgain)
	return err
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
