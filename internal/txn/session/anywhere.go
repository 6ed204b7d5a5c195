package session

import (
	"context"
	"slices"
)

// Anywhere calls ask with a database's index in the catalog, for a question that
// any database can answer. It brings none into the transaction.
func (s *Session) Anywhere(ctx context.Context, ask func(database int) error) error {
	tx := s.Tx.current
	if tx != nil {
		if err := tx.failure(); err != nil {
			return err
		}
		if i := slices.IndexFunc(tx.branches, func(b *branch) bool { return b.link.index() >= 0 }); i >= 0 {
			return ask(tx.branches[i].link.index())
		}
	}
	l, err := s.Links.openAny(ctx)
	if err != nil {
		return err
	}
	s.Tx.current = nil
	defer func() { s.Tx.current = tx }()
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

// QueryAside is Query that stays out of the transaction, unless that has begun on the statement's database.
func (s *Session) QueryAside(ctx context.Context, st *Statement) (Rows, error) {
	if tx := s.Tx.current; tx != nil && tx.failure() == nil && s.Links.to(st.Database, false).branch == nil {
		s.Tx.current = nil
		defer func() { s.Tx.current = tx }()
	}
	return s.Query(ctx, st, nil)
}
