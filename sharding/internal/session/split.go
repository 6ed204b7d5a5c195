package session

import (
	"fmt"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
)

// Rerouted tells the session that a statement is tried again under a newer catalog. If a database of its
// transaction has been split meanwhile, the branch there holds no sharded rows, or the fence would have waited
// for it. So the transaction goes on, unless it cannot take in the new owners or has lost that database.
func (s *Session) Rerouted(before, after *catalog.Catalog) {
	tx := s.tx
	if tx == nil {
		return
	}
	for _, b := range tx.branches {
		i := before.Index(b.link.database.Name)
		if i >= 0 && before.Owns(i) && !after.Owns(i) && (tx.snapshot || s.Mode == OneDatabase || after.Retired(i)) {
			tx.doom(errSplit(b))
		}
	}
}

// checkRetired keeps a commit from a database in which recovery would no longer look.
func (tx *transaction) checkRetired(f *fleet.Fleet) error {
	if c := f.Catalog(); len(tx.branches) > 1 && c.Dealt {
		for _, b := range tx.branches {
			if c.Retired(c.Index(b.link.database.Name)) {
				return fmt.Errorf("sharding: the transaction has been rolled back; run it again from the start: %w", errSplit(b))
			}
		}
	}
	return nil
}

func errSplit(b *branch) error {
	return notStored{fmt.Errorf("database %s has handed its shards to others", b.link.database.Name)}
}
