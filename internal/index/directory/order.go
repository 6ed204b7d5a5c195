package directory

import "context"

// Without XA a commit can stop between any two databases. No duplicate is let in if an entry commits
// before its row, and a row that gives values up commits before the row that takes them.

// Precede has entries commit before their rows.
func (k Keeper) Precede(entries []Entry) error {
	for _, e := range entries {
		if at, _ := k.Locate(e.Owner); k.Order != nil && at.Database != e.Database {
			if err := k.Order.Require(e.Database, at.Database); err != nil {
				return err
			}
		}
	}
	return nil
}

// noteNew notes entries whose values were free, so that whoever takes them later in the transaction follows nobody.
func (k Keeper) noteNew(entries ...Entry) {
	for i := 0; i < len(entries) && k.Order != nil; i++ {
		k.Order.Origin(entries[i].identity(), Nowhere)
	}
}

// giveUp notes where the rows lie that no longer have the values of these entries.
func (k Keeper) giveUp(ctx context.Context, entries []Entry) error {
	if k.Order == nil {
		return nil
	}
	note := func(e, held Entry) {
		at, _ := k.Locate(e.Owner)
		k.Order.Origin(held.identity(), at.Database)
	}
	for _, e := range entries {
		note(e, e)
	}
	// An earlier commit that failed halfway may have left the values' entry with another owner.
	misnamed, err := k.Absent(ctx, entries, Exclusive)
	for _, e := range misnamed {
		held, found, err := k.Find(ctx, e.Index, e.lookup(), Exclusive)
		if err != nil {
			return err
		} else if found {
			note(e, held)
		}
	}
	return err
}

// follow has e's row commit after the one that had the values of the entry which it takes over.
func (k Keeper) follow(e, held Entry) error {
	if k.Order == nil {
		return nil
	}
	to, _ := k.Locate(e.Owner)
	from := Nowhere
	if held.SameOwner(e) {
		from = to.Database // its committed row may be the one that has them
	}
	if from = k.Order.Origin(e.identity(), k.Order.Origin(held.identity(), from)); from == Nowhere {
		return nil
	}
	return k.Order.Require(from, to.Database)
}
