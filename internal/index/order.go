package index

import "context"

// CommitOrder is for a transaction that commits database by database, and so can stop between any two. No duplicate is
// let in if an entry commits before its row, and a row that gives values up commits before the row that takes them.
type CommitOrder interface {
	// Require has one database commit before another, and fails if the reverse is required too.
	Require(first, then int) error
	// Prefer has an entry's database commit before its row's, if it can. Should the row commit alone, the entry's insertion is run again.
	Prefer(insertion Statement, row int)
	// Origin notes the database whose committed row has the values of an entry, or Nowhere. The
	// transaction's first note of an entry stands, and is returned.
	Origin(entry string, database int) int
	// Release has the entries passed to Tx.Release once everything has committed.
	Release(*Table, []Entry)
}

// Nowhere is the origin of values that no committed row has.
const Nowhere = -1

// precede has entries commit before their rows.
func (tx Tx) precede(entries []Entry) error {
	for _, e := range entries {
		if tx.Order == nil {
			break
		}
		at, _, err := tx.Locate(e.Owner)
		if err == nil && at.Database != e.Database {
			err = tx.Order.Require(e.Database, at.Database)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// noteNew notes entries whose values were free, so that whoever takes them later in the transaction follows nobody.
func (tx Tx) noteNew(entries ...Entry) {
	for i := 0; i < len(entries) && tx.Order != nil; i++ {
		tx.Order.Origin(entries[i].identity(), Nowhere)
	}
}

// noteGivenUp notes where the rows lie that no longer have the values of these entries.
func (u *Unique) noteGivenUp(ctx context.Context, tx Tx, entries []Entry) error {
	if tx.Order == nil {
		return nil
	}
	note := func(e Entry, held ...Entry) error {
		at, _, err := tx.Locate(e.Owner)
		for i := 0; i < len(held) && err == nil; i++ {
			tx.Order.Origin(held[i].identity(), at.Database)
		}
		return err
	}
	for _, e := range entries {
		if err := note(e, e); err != nil {
			return err
		}
	}
	// An earlier commit that failed halfway may have left the values' entry with another owner.
	misnamed, err := tx.absent(ctx, entries, Exclusive)
	for _, e := range misnamed {
		found, err := u.standing(ctx, tx, e)
		if err == nil {
			err = note(e, found...)
		}
		if err != nil {
			return err
		}
	}
	return err
}

// follow has e's row commit after the one that had the values of the entry which it takes over.
func (tx Tx) follow(e, held Entry) error {
	if tx.Order == nil {
		return nil
	}
	to, _, err := tx.Locate(e.Owner)
	if err != nil {
		return err
	}
	from := Nowhere
	if SameOwner(held.Owner, e.Owner) {
		from = to.Database // its committed row may be the one that has them
	}
	from = tx.Order.Origin(e.identity(), tx.Order.Origin(held.identity(), from))
	if from == Nowhere {
		return nil
	}
	return tx.Order.Require(from, to.Database)
}
