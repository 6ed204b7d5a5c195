package session

import (
	"cmp"
	"context"
	"database/sql"
	"slices"

	"github.com/snowshard/snowshard/internal/txn/token"
)

// snapshot is what a connection's present transaction sees of the tokens.
type snapshot struct {
	// holder is the serial of the attempt for which a transaction of the library's own is open, or 0.
	holder uint64
	summed bool
	sums   token.Sums // nil if the database has none
	// pause is set if it was taken while all commits were paused. Snapshots with the same are whole whatever their sums.
	pause uint64
}

func (l *link) holds() bool { return l.conn != nil && l.snapshot.holder != 0 }

// hold begins a transaction in which the steps of a read share a snapshot. It is not READ ONLY, since a stored function may write.
func (l *link) hold(ctx context.Context, begin string) error {
	s := l.session
	l.starting.Lock()
	defer l.starting.Unlock()
	if err := l.open(ctx); err != nil {
		return err
	}
	statements := []string{begin} // which ends an earlier try's
	if s.isolation() != sql.LevelRepeatableRead {
		statements = []string{"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", begin}
		if l.holds() {
			statements = slices.Insert(statements, 0, "ROLLBACK")
		}
	}
	l.snapshot = snapshot{holder: s.reading.serial}
	err := l.control(ctx, statements...)
	if err != nil {
		l.drop(err)
	}
	return err
}

// release ends a hold with COMMIT or ROLLBACK.
func (l *link) release(ctx context.Context, end string) error {
	if !l.holds() {
		return nil
	}
	l.snapshot = snapshot{}
	if l.busy || l.endpoint.Hung() {
		err := l.hung()
		l.kill(err)
		return err
	}
	ctx, cancel := withGrace(ctx, stepTimeout)
	defer cancel()
	err := l.control(ctx, end)
	if err != nil {
		l.drop(err)
	}
	return err
}

// stale reports the hold of an earlier read, which needs this link no more while the user still reads the rows of others.
func (l *link) stale() bool {
	r := &l.session.reading
	return l.holds() && (r.read == nil || l.snapshot.holder != r.serial)
}

// releaseAfter ends an attempt's holds: now, or once its rows are closed if some database is still sending them.
func (s *Session) releaseAfter(ctx context.Context, rows Rows, err error) (Rows, error) {
	r := &s.reading
	if !slices.ContainsFunc(r.links, (*link).holds) {
		return rows, err
	}
	held := &heldRows{Rows: rows, ctx: ctx, links: slices.Clone(r.links), serial: r.serial, wrote: s.request.Stateful}
	if err != nil {
		_ = held.release("ROLLBACK") // the first error says more
		return nil, err
	}
	if slices.ContainsFunc(r.links, func(l *link) bool { return l.busy }) {
		return held, nil
	}
	if err := held.release("COMMIT"); err != nil {
		return nil, cmp.Or(err, rows.Close())
	}
	return rows, nil
}

// heldRows come from snapshots that end when they are closed.
type heldRows struct {
	Rows
	ctx    context.Context
	links  []*link
	serial uint64
	wrote  bool // perhaps, in a stored function
}

func (h *heldRows) Close() error {
	return cmp.Or(h.Rows.Close(), h.release("COMMIT"))
}

func (h *heldRows) release(end string) error {
	links := slices.DeleteFunc(h.links, func(l *link) bool { return !l.holds() || l.snapshot.holder != h.serial })
	if end == "COMMIT" && !h.wrote {
		links = slices.DeleteFunc(links, func(l *link) bool { return l.part(h.ctx) })
	}
	h.links = nil
	if err := cmp.Or(parallel(links, func(l *link) error { return l.release(h.ctx, end) })...); err != nil && h.wrote {
		return unknown(err)
	}
	return nil
}
