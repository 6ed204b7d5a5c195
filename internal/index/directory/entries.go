package directory

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// Duplicate means that two rows have, or would have, equal values.
type Duplicate struct {
	// Entry is that of the later row, and Holder owns the earlier.
	Entry  Entry
	Holder driver.Value
}

func (d *Duplicate) Error() string {
	return fmt.Sprintf("'%s' (%s and %s)", d.Entry, identity(d.Holder), identity(d.Entry.Owner))
}

// AsDriverError turns a Duplicate into the error that the driver gives for one, which callers know by its type.
func (k Keeper) AsDriverError(ctx context.Context, err error) error {
	var d *Duplicate
	if !errors.As(err, &d) {
		return err
	}
	if k.dialect.SQLite {
		// That driver is not linked, so only it can make its error.
		_, raised := k.Conn.Exec(ctx, k.insertion([]Entry{d.Entry, d.Entry}, ""))
		return cmp.Or(raised, err)
	}
	key := d.Entry.Index.Name
	if !k.dialect.MariaDB {
		key = k.Logical.Name + "." + key
	}
	return &mysql.MySQLError{Number: 1062, SQLState: [5]byte([]byte("23000")),
		Message: fmt.Sprintf("Duplicate entry '%s' for key '%s'", d.Entry, key)}
}

// batches groups entries by directory and database. All writers take them in this order, and so seldom deadlock.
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

// on addresses SQL to the directory of a batch, with each entry's values and owner as arguments.
func on(batch []Entry, sql string) Statement {
	st := Statement{Database: batch[0].Database, Table: batch[0].Index.Directory, SQL: sql}
	for _, e := range batch {
		st.Args = append(append(st.Args, e.Values...), e.Owner)
	}
	return st
}

func (t *Table) insertion(batch []Entry, onConflict string) Statement {
	index := batch[0].Index
	rows := index.placeholders + strings.Repeat(", "+index.placeholders, len(batch)-1)
	return on(batch, "INSERT INTO "+index.table+" VALUES "+rows+onConflict)
}

// matching is the FROM and WHERE for the entries of a batch, by values and owner.
func (t *Table) matching(batch []Entry) string {
	index := batch[0].Index
	from, one := " FROM "+index.table, index.equal+" AND "+t.is(OwnerColumn)
	if !t.dialect.SQLite {
		from += " FORCE INDEX (PRIMARY)"
	}
	return from + " WHERE " + one + strings.Repeat(" OR "+one, len(batch)-1)
}

// claim inserts the entries whose values are free, and locks the others. A locking read would
// not do: of an absent entry it locks nothing at one isolation level, and a whole gap at another.
func (k Keeper) claim(ctx context.Context, batch []Entry) (allNew bool, err error) {
	keep := " ON DUPLICATE KEY UPDATE " + OwnerColumn + " = " + OwnerColumn
	if k.dialect.SQLite {
		keep = " ON CONFLICT DO NOTHING"
	}
	n, err := k.Conn.Exec(ctx, k.insertion(batch, keep))
	return n == int64(len(batch)) && !k.FoundRows, err
}

// claimed reads the entry that stands for e's values after a claim.
func (k Keeper) claimed(ctx context.Context, e Entry) (Entry, error) {
	held, found, err := k.Find(ctx, e.Index, e.lookup(), Exclusive)
	if !found {
		return e, cmp.Or(err, refusal.Schema.Errorf(k.Logical.Name, "the directory of the index %s cannot hold a value of its column; "+
			"finish the change of that column, or run snowshard reindex", e.Index.Name))
	}
	at, _ := k.Locate(held.Owner)
	held.Doubtful = k.Order != nil && at.Database != held.Database
	return held, nil
}

// lookup is the read of whichever entry stands for e's values.
func (e Entry) lookup() Statement {
	return Statement{Database: e.Database, Table: e.Index.Directory, Args: e.Values,
		SQL: "SELECT " + e.Index.entryItems + " FROM " + e.Index.table + " WHERE " + e.Index.equal}
}

// stored reads a row of entryItems.
func (t *Table) stored(index *Index, database int, row []driver.Value) Entry {
	return Entry{Index: index, Values: t.values(index, row), Owner: row[len(index.parts)], Database: database}
}

// Claim locks the entry for a candidate's values, making one if there is none, and returns it.
func (k Keeper) Claim(ctx context.Context, e Entry) (Entry, error) {
	isNew, err := k.claim(ctx, []Entry{e})
	if err != nil {
		return e, err
	}
	held, err := k.claimed(ctx, e)
	if isNew && err == nil {
		held.Doubtful = false
		k.noteNew(held)
	}
	return held, err
}

// Holder returns who, other than e's owner, has a row with e's values. Held is the entry that stands for them.
func (k Keeper) Holder(ctx context.Context, e, held Entry, lock Lock) (owner driver.Value, found bool, err error) {
	lock = k.waiting(lock) // the row's commit may still be under way
	if identity(held.Owner) != identity(e.Owner) {
		if found, err = k.Holds(ctx, held, lock); found || err != nil {
			return held.Owner, found, err
		}
	} else if !k.searches(e.Index) && !held.Doubtful {
		return nil, false, nil
	}
	// A commit that failed halfway may have left the entry with the wrong owner.
	if owner, found, err = k.Search(ctx, e); found {
		held.Owner = owner
		found, err = k.Holds(ctx, held, lock)
	}
	return owner, found, err
}

// searches reports whether rows that have no entry yet must be looked for.
func (k Keeper) searches(index *Index) bool { return !index.Ready && index.Searchable && !k.filling }

// change is the difference between the entries of some rows before and after a write.
type change struct {
	added   []Entry
	removed map[string]Entry // by identity
	// rank is each owner's place in the order in which one table would have changed the rows.
	rank map[string]int
}

// leaving returns those of the entries that are removed.
func (c *change) leaving(entries []Entry) []Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { _, goes := c.removed[e.identity()]; return !goes })
}

// Apply makes the directories follow a write, given the entries of its rows before and after.
// Like one table, it judges row by row: a value is free once an earlier row has given it up.
func (k Keeper) Apply(ctx context.Context, before, after []Entry) error {
	rank := map[string]int{}
	for i, e := range before {
		rank[identity(e.Owner)] = i
	}
	return k.apply(ctx, before, after, rank)
}

// ApplyAtOnce is Apply for the write of one row, which may take whatever is given up with it.
func (k Keeper) ApplyAtOnce(ctx context.Context, before, after []Entry) error {
	return k.apply(ctx, before, after, nil)
}

func (k Keeper) apply(ctx context.Context, before, after []Entry, rank map[string]int) error {
	c := change{removed: map[string]Entry{}, rank: rank}
	for _, e := range before {
		c.removed[e.identity()] = e
	}
	for _, e := range after {
		if _, kept := c.removed[e.identity()]; kept {
			delete(c.removed, e.identity())
		} else {
			c.added = append(c.added, e)
		}
	}
	if err := k.giveUp(ctx, c.leaving(before)); err != nil {
		return err
	}
	for _, batch := range k.batches(c.added) {
		if err := k.add(ctx, batch, &c); err != nil {
			return err
		}
	}
	removed := c.leaving(before)
	if k.Order == nil {
		return k.Remove(ctx, removed)
	}
	k.Order.Release(k.Table, removed)
	return k.Precede(c.added)
}

func (k Keeper) add(ctx context.Context, batch []Entry, c *change) error {
	allNew, err := k.claim(ctx, batch)
	for i := 0; i < len(batch) && err == nil && k.searches(batch[i].Index); i++ {
		if holder, found, failed := k.Search(ctx, batch[i]); found {
			err = &Duplicate{batch[i], holder}
		} else {
			err = failed
		}
	}
	if err != nil || allNew {
		k.noteNew(batch...)
		return err
	}
	if len(batch) > 1 && k.Order == nil {
		if batch, err = k.Absent(ctx, batch, Exclusive); err != nil {
			return err
		}
	}
	for _, e := range batch {
		held, err := k.claimed(ctx, e)
		if err == nil && (held.Doubtful || !held.Is(e)) {
			err = k.contest(ctx, e, held, c)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// contest gives e the entry that is in its way, unless a row holds the values.
func (k Keeper) contest(ctx context.Context, e, held Entry, c *change) error {
	_, givenUp := c.removed[held.identity()]
	rank, changed := c.rank[identity(e.Owner)]
	switch {
	case held.SameOwner(e) && (givenUp || !held.Doubtful):
	case givenUp && changed && c.rank[identity(held.Owner)] > rank:
		return &Duplicate{e, held.Owner}
	case !givenUp:
		// Under XA a row that is in the snapshot needs no lock, which would deadlock with whoever is deleting it.
		if k.Order == nil {
			if found, err := k.Holds(ctx, held, NoLock); err != nil || found {
				return cmp.Or[error](err, &Duplicate{e, held.Owner})
			}
		}
		if holder, found, err := k.Holder(ctx, e, held, Shared); err != nil || found {
			return cmp.Or[error](err, &Duplicate{e, holder})
		}
	}
	delete(c.removed, held.identity())
	return k.TakeOver(ctx, e, held)
}

// TakeOver puts e in the place of a locked entry with equal values, whose owner no longer has them.
func (k Keeper) TakeOver(ctx context.Context, e, held Entry) error {
	if err := k.follow(e, held); err != nil {
		return err
	}
	st := on([]Entry{e}, "UPDATE "+e.Index.table+" SET ")
	for _, p := range e.Index.parts {
		st.SQL += p.name + " = " + p.imported() + ", "
	}
	st.SQL, st.Args = st.SQL+OwnerColumn+" = ? WHERE "+e.Index.equal, append(st.Args, e.Values...)
	_, err := k.Conn.Exec(ctx, st)
	return err
}

// Remove deletes entries, unless they have passed to another owner.
func (k Keeper) Remove(ctx context.Context, entries []Entry) error {
	for _, batch := range k.batches(entries) {
		sql := "DELETE " + batch[0].Index.table // only this form takes an index hint
		if k.dialect.SQLite {
			sql = "DELETE"
		}
		if _, err := k.Conn.Exec(ctx, on(batch, sql+k.matching(batch))); err != nil {
			return err
		}
	}
	return nil
}

// Orphans returns the entries whose owners lack their values.
func (k Keeper) Orphans(ctx context.Context, entries []Entry, lock Lock) (orphans []Entry, err error) {
	owners := make([]driver.Value, len(entries))
	for i, e := range entries {
		owners[i] = e.Owner
	}
	rows, err := k.Read(ctx, owners, lock)
	if err != nil {
		return nil, err
	}
	exact, others := map[string]bool{}, map[string]bool{}
	for _, e := range Entries(rows) {
		exact[e.identity()], others[e.Index.Directory+identity(e.Owner)] = true, true
	}
	for _, e := range entries {
		held := exact[e.identity()]
		if !held && others[e.Index.Directory+identity(e.Owner)] {
			// Other bytes may be an equal value.
			if held, err = k.Holds(ctx, e, lock); err != nil {
				return nil, err
			}
		}
		if !held {
			orphans = append(orphans, e)
		}
	}
	return orphans, nil
}

// Release removes the Orphans among entries. Their owners are locked meanwhile, so that none takes its values back.
func (k Keeper) Release(ctx context.Context, entries []Entry) error {
	if err := k.Begin(ctx); err != nil {
		return err
	}
	orphans, err := k.Orphans(ctx, entries, Exclusive)
	if err != nil {
		return err
	}
	return k.Remove(ctx, orphans)
}

// Absent returns the entries that the directories do not have byte for byte.
func (k Keeper) Absent(ctx context.Context, entries []Entry, lock Lock) (absent []Entry, err error) {
	for _, batch := range k.batches(entries) {
		rows, err := k.query(ctx, on(batch, "SELECT "+batch[0].Index.entryItems+k.matching(batch)), lock)
		if err != nil {
			return nil, err
		}
		present := map[string]bool{}
		for _, row := range rows {
			present[k.stored(batch[0].Index, batch[0].Database, row).identity()] = true
		}
		absent = append(absent, slices.DeleteFunc(batch, func(e Entry) bool { return present[e.identity()] })...)
	}
	return absent, nil
}
