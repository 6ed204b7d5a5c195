package index

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// Unique is a unique index. It is global if it has a directory, whose primary key is then its values alone.
type Unique struct{ Valued }

func newUnique(t *Table, stored *catalog.Index) *Unique {
	u := &Unique{}
	u.init(u, t, stored)
	return u
}

// Duplicate means that two rows have, or would have, equal values.
type Duplicate struct {
	Index *Unique
	// Entry is that of the later row, and Holder owns the earlier.
	Entry  Entry
	Holder driver.Value
}

func (d *Duplicate) Error() string {
	return fmt.Sprintf("%s '%s' (%s and %s)", d.Index.Name, d.Index.Show(d.Entry), identity(d.Holder), identity(d.Entry.Owner))
}

// AsDriverError turns a Duplicate into the error that the driver gives for one, which callers know by its type.
func (tx Tx) AsDriverError(ctx context.Context, err error) error {
	var d *Duplicate
	if !errors.As(err, &d) {
		return err
	}
	if tx.dialect.SQLite {
		// That driver is not linked, so only it can make its error.
		_, raised := tx.exec(ctx, d.Index.insertion([]Entry{d.Entry, d.Entry}, ""))
		return cmp.Or(raised, err)
	}
	key := d.Index.Name
	if !tx.dialect.MariaDB {
		key = tx.Logical.Name + "." + key
	}
	return &mysql.MySQLError{Number: 1062, SQLState: [5]byte([]byte("23000")),
		Message: fmt.Sprintf("Duplicate entry '%s' for key '%s'", d.Index.Show(d.Entry), key)}
}

func (u *Unique) insertion(batch []Entry, onConflict string) Statement {
	return on(batch, "INSERT INTO "+u.quoted+" VALUES "+repeat(u.placeholders, ", ", len(batch))+onConflict)
}

// reserve inserts the entries whose values are free, and locks the others. A locking read would
// not do: of an absent entry it locks nothing at one isolation level, and a whole gap at another.
func (u *Unique) reserve(ctx context.Context, tx Tx, batch []Entry) (allNew bool, err error) {
	n, err := tx.exec(ctx, u.insertion(batch, tx.dialect.KeepDuplicate(OwnerColumn)))
	return n == int64(len(batch)) && !tx.FoundRows, err
}

// reservation is the entry that stands for some values once they have been reserved.
type reservation struct {
	Entry
	// unverified is set for an entry that was there already, without XA. A commit that failed between the entry's
	// database and the row's may have left it naming the row that was to take its values, while another has them.
	unverified bool
}

func (u *Unique) reserved(ctx context.Context, tx Tx, e Entry) (reservation, error) {
	found, err := u.standing(ctx, tx, e)
	if len(found) == 0 {
		return reservation{}, cmp.Or(err, refusal.Schema.Errorf(tx.Logical.Name, "the directory of the index %s cannot hold a value "+
			"of its column; finish the change of that column, or run snowshard reindex", u.Name))
	}
	at, _, err := tx.Locate(found[0].Owner)
	return reservation{found[0], tx.Order != nil && at.Database != e.Database}, err
}

// holder returns who, other than e's owner, has a row with e's values.
func (u *Unique) holder(ctx context.Context, tx Tx, e Entry, held reservation, lock Lock) (owner driver.Value, found bool, err error) {
	lock = tx.waiting(lock) // the row's commit may still be under way
	if !SameOwner(held.Owner, e.Owner) {
		if found, err = u.holds(ctx, tx, held.Entry, lock); found || err != nil {
			return held.Owner, found, err
		}
	} else if !u.searches(tx) && !held.unverified {
		return nil, false, nil
	}
	// A commit that failed halfway may have left the entry with the wrong owner.
	owner, found, err = u.search(ctx, tx, e)
	if found {
		held.Owner = owner
		found, err = u.holds(ctx, tx, held.Entry, lock)
	}
	return owner, found, err
}

func (u *Unique) add(ctx context.Context, tx Tx, c *change) error {
	if err := u.noteGivenUp(ctx, tx, c.removed); err != nil {
		return err
	}
	for _, batch := range tx.batches(c.added) {
		if err := u.addBatch(ctx, tx, batch, c); err != nil {
			return err
		}
	}
	return tx.precede(c.added)
}

func (u *Unique) addBatch(ctx context.Context, tx Tx, batch []Entry, c *change) error {
	allNew, err := u.reserve(ctx, tx, batch)
	for i := 0; i < len(batch) && err == nil && u.searches(tx); i++ {
		if holder, found, failed := u.search(ctx, tx, batch[i]); found {
			err = &Duplicate{u, batch[i], holder}
		} else {
			err = failed
		}
	}
	if err != nil || allNew {
		tx.noteNew(batch...)
		return err
	}
	if len(batch) > 1 && tx.Order == nil {
		if batch, err = tx.absent(ctx, batch, Exclusive); err != nil {
			return err
		}
	}
	for _, e := range batch {
		held, err := u.reserved(ctx, tx, e)
		if err == nil && (held.unverified || !held.is(e)) {
			err = u.contest(ctx, tx, e, held, c)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// contest gives e the entry that is in its way, unless a row holds the values.
func (u *Unique) contest(ctx context.Context, tx Tx, e Entry, held reservation, c *change) error {
	if own := SameOwner(held.Owner, e.Owner) && !held.unverified; !own && !c.leaving[held.identity()] {
		// Under XA a row that is in the snapshot needs no lock, which would deadlock with whoever is deleting it.
		if tx.Order == nil {
			if found, err := u.holds(ctx, tx, held.Entry, NoLock); err != nil || found {
				return cmp.Or[error](err, &Duplicate{u, e, held.Owner})
			}
		}
		if holder, found, err := u.holder(ctx, tx, e, held, Shared); err != nil || found {
			return cmp.Or[error](err, &Duplicate{u, e, holder})
		}
	}
	delete(c.leaving, held.identity())
	return u.takeOver(ctx, tx, e, held.Entry)
}

// takeOver puts e in the place of a locked entry with equal values, whose owner no longer has them.
func (u *Unique) takeOver(ctx context.Context, tx Tx, e, held Entry) error {
	if err := tx.follow(e, held); err != nil {
		return err
	}
	st := on([]Entry{e}, "UPDATE "+u.quoted+" SET ")
	for _, p := range u.parts {
		st.SQL += p.inDirectory + " = " + p.imported() + ", "
	}
	st.SQL, st.Args = st.SQL+OwnerColumn+" = ? WHERE "+u.equal, append(st.Args, e.Values...)
	_, err := tx.exec(ctx, st)
	return err
}
