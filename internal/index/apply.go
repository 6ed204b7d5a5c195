package index

import (
	"cmp"
	"context"
	"database/sql/driver"
	"slices"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// change is what a write does to the entries of one index.
type change struct {
	// after are those that its rows now need, and added those of them that are new.
	after, added []Entry
	// removed are those that they no longer need, and leaving has the identities of those that are still to go.
	removed []Entry
	leaving map[string]bool
}

// Apply makes the indexes follow a write, given the entries of its rows before and after.
// A row may take a unique value that another gives up in the same call.
func (tx Tx) Apply(ctx context.Context, before, after []Entry) error {
	for _, index := range tx.Indexes {
		old := of(index, before)
		c := change{after: of(index, after), leaving: map[string]bool{}}
		c.added, c.removed = without(c.after, old), without(old, c.after)
		for _, e := range c.removed {
			c.leaving[e.identity()] = true
		}
		if err := index.add(ctx, tx, &c); err != nil {
			return err
		}
		removed := slices.DeleteFunc(slices.Clone(c.removed), func(e Entry) bool { return !c.leaving[e.identity()] })
		if tx.Order != nil {
			tx.Order.Release(tx.Table, removed)
		} else if err := tx.remove(ctx, removed); err != nil {
			return err
		}
	}
	return nil
}

func of(index Index, entries []Entry) []Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return e.Index != index })
}

// batches groups entries by index and database. All writers take them in this order, and so seldom deadlock.
func (t *Table) batches(entries []Entry) (batches [][]Entry) {
	order := func(a, b Entry) int {
		return cmp.Or(cmp.Compare(slices.Index(t.Indexes, a.Index), slices.Index(t.Indexes, b.Index)), cmp.Compare(a.Database, b.Database))
	}
	entries = slices.Clone(entries)
	slices.SortStableFunc(entries, order)
	for start, end := 0, 1; start < len(entries); end++ {
		if end == len(entries) || end-start == batchRows || order(entries[start], entries[end]) != 0 {
			batches, start = append(batches, entries[start:end]), end
		}
	}
	return batches
}

// on addresses SQL to the table of a batch, with each entry's values and owner as arguments.
func on(batch []Entry, sql string) Statement {
	st := Statement{Database: batch[0].Database, Table: batch[0].Index.storage().table, SQL: sql}
	for _, e := range batch {
		st.Args = append(append(st.Args, e.Values...), e.Owner)
	}
	return st
}

// matching is the FROM and WHERE for the entries of a batch.
func (t *Table) matching(batch []Entry) string {
	stored := batch[0].Index.storage()
	from := " FROM " + sqltext.Quote(stored.table)
	if t.dialect.HintsIndexes() {
		from += " FORCE INDEX (PRIMARY)"
	}
	return from + " WHERE " + repeat(stored.equal, " OR ", len(batch))
}

// remove deletes entries, unless they have passed to another owner.
func (tx Tx) remove(ctx context.Context, entries []Entry) error {
	for _, batch := range tx.batches(entries) {
		sql := "DELETE"
		if tx.dialect.HintsIndexes() {
			sql += " " + sqltext.Quote(batch[0].Index.storage().table) // only this form takes a hint
		}
		var settings []string
		if len(batch) > 1 {
			settings = append(settings, dialect.NoSafeUpdates) // a server may scan a small table for several entries
		}
		if _, err := tx.Conn.Exec(ctx, tx.lenient(on(batch, sql+tx.matching(batch)), settings...)); err != nil {
			return err
		}
	}
	return nil
}

// absent returns the entries that the indexes do not have byte for byte.
func (tx Tx) absent(ctx context.Context, entries []Entry, lock Lock) (absent []Entry, err error) {
	for _, batch := range tx.batches(entries) {
		index := batch[0].Index
		present, err := tx.Find(ctx, index, on(batch, "SELECT "+index.storage().columns+tx.matching(batch)), lock, "")
		if err != nil {
			return nil, err
		}
		absent = append(absent, without(batch, present)...)
	}
	return absent, nil
}

// orphans returns the entries that their owners do not need.
func (tx Tx) orphans(ctx context.Context, entries []Entry, lock Lock) (orphans []Entry, err error) {
	owners := make([]driver.Value, len(entries))
	for i, e := range entries {
		owners[i] = e.Owner
	}
	rows, err := tx.Read(ctx, owners, lock)
	if err != nil {
		return nil, err
	}
	type indexed struct {
		index Index
		owner string
	}
	needed, hasOthers := Entries(rows), map[indexed]bool{}
	for _, e := range needed {
		hasOthers[indexed{e.Index, identity(e.Owner)}] = true
	}
	for _, e := range without(entries, needed) {
		var held bool
		if hasOthers[indexed{e.Index, identity(e.Owner)}] {
			// Other bytes may be an equal value.
			if held, err = tx.Holds(ctx, e, lock); err != nil {
				return nil, err
			}
		}
		if !held {
			orphans = append(orphans, e)
		}
	}
	return orphans, nil
}

// Release removes the orphans among entries. Their owners are locked meanwhile, so that none takes its values back.
func (tx Tx) Release(ctx context.Context, entries []Entry) error {
	if err := tx.Begin(ctx); err != nil {
		return err
	}
	orphans, err := tx.orphans(ctx, entries, Exclusive)
	if err != nil {
		return err
	}
	return tx.remove(ctx, orphans)
}
