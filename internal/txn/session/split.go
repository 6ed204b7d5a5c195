package session

import (
	"context"
	"fmt"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// Rerouted tells the session that a statement is tried again under a newer catalog. If a database of its
// transaction has been split meanwhile, the branch there holds no sharded rows, or the fence would have waited
// for it. So the transaction goes on, unless it cannot take in the new owners or has lost that database.
func (s *Session) Rerouted(before, after *catalog.Catalog) {
	tx := s.Tx.current
	if tx == nil {
		return
	}
	for _, b := range tx.branches {
		i := before.Index(b.link.database.Name)
		if i >= 0 && before.Owns(i) && !after.Owns(i) && (tx.snapshot || s.Mode == OneDatabase || after.Retired(i)) {
			tx.fail(errSplit(b))
		}
	}
}

// Yield rolls back a transaction whose write has met the fence of a split, if it could keep the tables from getting their names back.
func (s *Session) Yield(ctx context.Context, source string) {
	if l := s.Links.to(s.Fleet.Named(source), false); l != nil && l.branch != nil && s.dialect().Transactions().LocksMissingTables {
		s.Tx.current.fail(notStored{fmt.Errorf("it met a split of %s that could not switch", source)})
		s.Tx.rollbackIfFailed(ctx)
	}
}

// Unrouted is the error of a statement that has missed its table, and cannot learn whether a split or a schema change has moved it.
// The cause is quoted, not wrapped: it may match driver.ErrBadConn.
func Unrouted(missing, cause error) error {
	return notStored{fmt.Errorf("sharding: %w, and the catalog cannot say where it is now: %s", missing, cause.Error())}
}

// checkRetired keeps a commit from a database in which recovery would no longer look.
func (tx *transaction) checkRetired(f *fleet.Fleet) error {
	if c := f.View.Catalog(); len(tx.branches) > 1 && c.Dealt {
		for _, b := range tx.branches {
			if c.Retired(c.Index(b.link.database.Name)) {
				return errRolledBack(errSplit(b))
			}
		}
	}
	return nil
}

// retiredMeanwhile explains a first phase that finds no table for its decision: checkRetired had too old a catalog.
func retiredMeanwhile(f *fleet.Fleet, err error) error {
	if dialect.IsMissingTable(err) && f.View.Catalog().Split != nil {
		return fmt.Errorf("sharding: the transaction has been rolled back by a split; run it again from the start: %w", notStored{err})
	}
	return err
}

func errSplit(b *branch) error {
	return notStored{fmt.Errorf("database %s has handed its shards to others", b.link.database.Name)}
}
