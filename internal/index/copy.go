package index

import (
	"context"
	"database/sql/driver"

	"github.com/snowshard/snowshard/internal/catalog"
)

// The copy of a table that is being rebuilt has one writer, the rebuild, which keeps the copy's new directories with these.

// EnterWhere gives entries to the rows of a physical table that meet a condition. It gives all or none,
// and fails with the driver's error for a duplicate if another row has the values of one.
func (s *Scanner) EnterWhere(ctx context.Context, at catalog.Place, condition string, args []driver.Value) error {
	return s.withEntries(ctx, at, condition, args, func(entries []Entry) error {
		return s.tx.AsDriverError(ctx, s.tx.Apply(ctx, nil, entries))
	})
}

// RemoveWhere removes the entries of such rows, before the rows are deleted.
func (s *Scanner) RemoveWhere(ctx context.Context, at catalog.Place, condition string, args []driver.Value) error {
	return s.withEntries(ctx, at, condition, args, func(entries []Entry) error { return s.tx.remove(ctx, entries) })
}

func (s *Scanner) withEntries(ctx context.Context, at catalog.Place, condition string, args []driver.Value, do func([]Entry) error) error {
	st := s.selectRows(at, s.rowItems, false)
	st.SQL, st.Args = st.SQL+" WHERE "+condition, args
	return s.step(ctx, func() error {
		if err := s.tx.Begin(ctx); err != nil {
			return err
		}
		rows, err := s.tx.rows(ctx, at, st, s.tx.waiting(NoLock))
		if err != nil {
			return err
		}
		return do(Entries(rows))
	})
}
