package session

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"slices"
	"strconv"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// tableUse is what a transaction must remember of its logical tables, for the sake of schema changes.
type tableUse struct {
	// since is a catalog that is older than the transaction's snapshots.
	since *catalog.Catalog
	names []string
	room  [4]string // for names, so that most transactions allocate nothing
}

// HasUsed reports whether the session's transaction has named a table, and so may be what a change of it waits for.
func (s *Session) HasUsed(t *catalog.Table) bool {
	return s.Tx.current != nil && slices.Contains(s.Tx.current.tables.names, t.Name)
}

// Since returns a catalog that is older than the transaction's snapshots, or nil if it can have none yet.
func (s *Session) Since() *catalog.Catalog {
	if !s.Engaged() {
		return nil
	}
	return s.Tx.current.tables.since
}

// Use comes before a statement on a table. It fails, as InnoDB does, if the table has been rebuilt since one of the
// transaction's snapshots was taken. Such a snapshot would show only the rows that had been copied by then.
func (s *Session) Use(ctx context.Context, t *catalog.Table) error {
	tx := s.Tx.current
	if tx == nil {
		return nil
	}
	if t.Rebuilt != 0 && tx.tables.since != nil && !tx.tables.since.HasRebuild(t) {
		for _, b := range tx.branches {
			if err := s.seesRebuild(ctx, b, t.Rebuilt); err != nil {
				return err
			}
		}
	}
	if !s.HasUsed(t) {
		if tx.tables.names == nil {
			tx.tables.names = tx.tables.room[:0]
		}
		tx.tables.names = append(tx.tables.names, t.Name)
	}
	return nil
}

// seesRebuild looks, in a branch's snapshot, for the row that the rebuild wrote last.
func (s *Session) seesRebuild(ctx context.Context, b *branch, attempt int64) error {
	query := "SELECT 1 FROM " + catalog.RebuiltTable + " WHERE attempt = " + strconv.FormatInt(attempt, 10) + " LIMIT 1"
	rows, err := s.Query(ctx, &Statement{Database: b.link.database, SQL: query}, nil)
	if err == nil {
		err = rows.Next(make([]driver.Value, 1))
		err = cmp.Or(err, rows.Close())
	}
	if errors.Is(err, io.EOF) || dialect.IsMissingTable(err) {
		return dialect.OlderThanTable()
	}
	return err
}
