package session

import (
	"context"
	"database/sql/driver"
	"errors"
	"slices"
	"time"
)

// Checker returns the argument converter of a connection that is open, which may be nil.
func (s *Session) Checker() (checker driver.NamedValueChecker, open bool) {
	for _, l := range s.links {
		if l.conn != nil {
			checker, _ = l.conn.(driver.NamedValueChecker)
			return checker, true
		}
	}
	return nil, false
}

// Connect opens a connection to any database.
func (s *Session) Connect(ctx context.Context) error {
	_, err := s.openAny(ctx)
	return err
}

// Anywhere calls ask with a database's index in the catalog, for a question that
// any database can answer. It brings none into the transaction.
func (s *Session) Anywhere(ctx context.Context, ask func(database int) error) error {
	tx := s.tx
	if tx != nil {
		if err := tx.failure(); err != nil {
			return err
		}
		if i := slices.IndexFunc(tx.branches, func(b *branch) bool { return b.link.index() >= 0 }); i >= 0 {
			return ask(tx.branches[i].link.index())
		}
	}
	l, err := s.openAny(ctx)
	if err != nil {
		return err
	}
	s.tx = nil
	defer func() { s.tx = tx }()
	return ask(l.index())
}

// shards are those of the link's database, or none if it is not active.
func (l *link) shards() []int {
	if i := l.index(); i >= 0 {
		return l.session.Fleet.View.Catalog().Databases[i].Shards
	}
	return nil
}

// index is the link's database in the catalog, or -1 if it is not active.
func (l *link) index() int {
	c := l.session.Fleet.View.Catalog()
	if i := c.Index(l.database.Name); c.Active(i) {
		return i
	}
	return -1
}

// openAny opens a link to an active database. The statement may have no need of
// the one that is tried, so at first none is waited for long, or tried while it is down.
func (s *Session) openAny(ctx context.Context) (*link, error) {
	short := time.Second
	if deadline, ok := ctx.Deadline(); ok {
		short = min(short, time.Until(deadline)/3)
	}
	errs, first := make([]error, len(s.Fleet.Databases)), int(s.answered.Load())
	for pass, timeout := range []time.Duration{short, stepTimeout} {
		for i := range errs {
			i = (first + i) % len(errs)
			l := s.links[i]
			if l.index() < 0 || pass == 0 && l.endpoint.Down() {
				continue
			}
			limited, cancel := context.WithTimeout(ctx, timeout)
			errs[i] = l.open(limited)
			if cancel(); errs[i] == nil {
				s.answered.Store(int64(i))
				return l, nil
			} else if ctx.Err() != nil {
				return nil, errs[i]
			}
		}
	}
	return nil, errors.Join(errs...)
}
