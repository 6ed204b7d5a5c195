package directory

import (
	"cmp"
	"context"
	"database/sql/driver"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Conn sends statements, within one transaction on each database.
type Conn interface {
	Query(context.Context, Statement) ([][]driver.Value, error)
	Exec(context.Context, Statement) (affected int64, err error)
}

// Statement is SQL on one physical table or directory.
type Statement struct {
	Database int
	Table    string
	SQL      string
	Args     []driver.Value
	Locks    bool // and changes nothing
}

// Keeper reads and writes a table's directories in one transaction.
type Keeper struct {
	*Table
	Conn Conn
	// Horizon is a time that no row's ID has reached.
	Horizon time.Time
	// Order is nil if the transaction commits atomically.
	Order CommitOrder
	// FoundRows is set if a count of affected rows includes those that were left unchanged.
	FoundRows bool

	filling bool // every row will be come to in turn
}

// CommitOrder keeps a transaction that commits database by database from leaving a row without its entry, or two with one value.
type CommitOrder interface {
	// Require has one database commit before another, and fails if the reverse is required too.
	Require(first, then int) error
	// Origin notes the database whose committed row has the values of an entry, or Nowhere. The
	// transaction's first note of an entry stands, and is returned.
	Origin(entry string, database int) int
	// Release has the entries passed to Keeper.Release once everything has committed.
	Release(*Table, []Entry)
}

// Nowhere is the origin of values that no committed row has.
const Nowhere = -1

// Lock is how a read locks.
type Lock uint8

// The locks.
const (
	NoLock Lock = iota
	Shared
	Exclusive
)

// batchRows bounds the rows and entries that one statement names.
const batchRows = 200

// Row is a stored row, with the entries that it must have.
type Row struct {
	Owner, Key, Parent driver.Value
	Place              catalog.Place
	Entries            []Entry
}

// Entries lists those of rows.
func Entries(rows []Row) (entries []Entry) {
	for _, row := range rows {
		entries = append(entries, row.Entries...)
	}
	return entries
}

// Begin comes before a write. SQLite locks whole files and cannot see a deadlock between two, so writers start at home.
func (k Keeper) Begin(ctx context.Context) error {
	if i := slices.IndexFunc(k.Directories, func(index *Index) bool { return index.Ring == 1 }); i >= 0 {
		return k.lockFile(ctx, k.Catalog.EntryDatabase(k.Directories[i].Index, 0), k.Directories[i].Directory)
	}
	return nil
}

// lockFile stands in for the locking read that SQLite lacks.
func (k Keeper) lockFile(ctx context.Context, database int, table string) (err error) {
	if k.dialect.SQLite {
		sql := "DELETE FROM " + sqltext.Quote(table) + " WHERE 0"
		_, err = k.Conn.Exec(ctx, Statement{Database: database, Table: table, SQL: sql, Locks: true})
	}
	return err
}

// waiting is the lock for a read within a write. SQLite has but one, and a transaction that has read a file cannot wait for it.
func (t *Table) waiting(lock Lock) Lock {
	if t.dialect.SQLite {
		return Exclusive
	}
	return lock
}

func (k Keeper) query(ctx context.Context, st Statement, lock Lock) ([][]driver.Value, error) {
	switch st.Locks = lock != NoLock; lock {
	case Shared:
		st.SQL += " " + k.dialect.ShareLock()
	case Exclusive:
		if err := k.lockFile(ctx, st.Database, st.Table); err != nil {
			return nil, err
		}
		st.SQL += " " + k.dialect.UpdateLock()
	}
	return k.Conn.Query(ctx, st)
}

// selectRows starts a read of a physical table.
func (k Keeper) selectRows(at catalog.Place, items string, byOwner bool) Statement {
	st := Statement{Database: at.Database, Table: k.Logical.At(at.Slot)}
	if st.SQL = "SELECT " + items + " FROM " + sqltext.Quote(st.Table); byOwner && k.byPrimary {
		st.SQL += " FORCE INDEX (PRIMARY)" // a scan of a small table would lock all of it
	}
	return st
}

// is compares a column with an owner, which may be NULL.
func (t *Table) is(column string) string {
	if t.dialect.SQLite {
		return column + " IS ?"
	}
	return column + " <=> ?"
}

// Read returns the rows of owners, in the order of the owners.
func (k Keeper) Read(ctx context.Context, owners []driver.Value, lock Lock) (rows []Row, err error) {
	byPlace, rank := map[catalog.Place][]driver.Value{}, map[string]int{}
	for i, owner := range owners {
		at, ok := k.Locate(owner)
		if _, seen := rank[identity(owner)]; ok && !seen {
			byPlace[at], rank[identity(owner)] = append(byPlace[at], owner), i
		}
	}
	for _, at := range slices.SortedFunc(maps.Keys(byPlace), func(a, b catalog.Place) int {
		return cmp.Or(cmp.Compare(a.Database, b.Database), cmp.Compare(a.Slot, b.Slot))
	}) {
		for batch := range slices.Chunk(byPlace[at], batchRows) {
			found, err := k.ReadAt(ctx, at, batch, lock)
			if err != nil {
				return nil, err
			}
			rows = append(rows, found...)
		}
	}
	slices.SortStableFunc(rows, func(a, b Row) int { return cmp.Compare(rank[identity(a.Owner)], rank[identity(b.Owner)]) })
	return rows, nil
}

// ReadAt returns the rows that one physical table has of a few owners.
func (k Keeper) ReadAt(ctx context.Context, at catalog.Place, owners []driver.Value, lock Lock) (rows []Row, err error) {
	st := k.selectRows(at, k.rowItems, true)
	st.SQL, st.Args = st.SQL+" WHERE "+k.address+" IN (?"+strings.Repeat(", ?", len(owners)-1)+")", owners
	if slices.Contains(owners, nil) {
		st.SQL += " OR " + k.address + " IS NULL"
	}
	found, err := k.query(ctx, st, lock)
	for _, values := range found {
		row := Row{Owner: values[0], Key: values[1], Parent: values[2], Place: at}
		if row.Entries, err = k.entries(k.Directories, values[3:], row.Owner); err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, err
}

// Holds reports whether an entry's owner has a row with its values.
func (k Keeper) Holds(ctx context.Context, e Entry, lock Lock) (bool, error) {
	at, ok := k.Locate(e.Owner)
	if id, _ := catalog.Integer(e.Owner); !ok {
		if _, end := k.Logical.Range(k.Logical.Slots() - 1); !k.Logical.NoID && (id >= int64(end) || at.Slot != catalog.Legacy) {
			return false, refusal.NoTable.Errorf(k.Logical.Name, "%w for row %d, which the index %s names; "+
				"run migrations.Maintain, or snowshard reindex if there is no such row", catalog.ErrNoPlace, id, e.Index.Name)
		}
		return false, nil // its period has been dropped
	}
	st := k.selectRows(at, "1", true)
	st.SQL, st.Args = st.SQL+" WHERE "+e.Index.rowEqual+" AND "+k.is(k.address), e.withOwner()
	rows, err := k.query(ctx, st, lock)
	return len(rows) > 0, err
}

// Search looks in every physical table for a row with an entry's values and another owner.
func (k Keeper) Search(ctx context.Context, e Entry) (owner driver.Value, found bool, err error) {
	lock := NoLock
	if e.Index.Ring == 1 { // writers have locked home first, so they cannot deadlock over the other files
		lock = k.waiting(lock)
	}
	for _, at := range k.Places() {
		st := k.selectRows(at, k.address, false)
		st.SQL, st.Args = st.SQL+" WHERE "+e.Index.rowEqual+" AND NOT ("+k.is(k.address)+") LIMIT 1", e.withOwner()
		if rows, err := k.query(ctx, st, lock); err != nil {
			return nil, false, err
		} else if len(rows) > 0 {
			return rows[0][0], true, nil
		}
	}
	return nil, false, nil
}

// Places lists the physical tables that can have rows.
func (k Keeper) Places() (places []catalog.Place) {
	t := k.Logical
	if t.Legacy != "" {
		places = append(places, catalog.Place{Database: k.Catalog.HomeShardOwner(), Slot: catalog.Legacy})
	}
	for database := range k.Catalog.Databases {
		for n := t.First; n <= min(t.Last, t.Period.Of(k.Horizon)) && k.Catalog.Owns(database); n++ {
			places = append(places, catalog.Place{Database: database, Slot: n - t.First + 1})
		}
	}
	return places
}

// DeleteRow deletes the row that holds an entry's values.
func (k Keeper) DeleteRow(ctx context.Context, e Entry) (affected int64, err error) {
	at, _ := k.Locate(e.Owner)
	st := Statement{Database: at.Database, Table: k.Logical.At(at.Slot), Args: e.withOwner()}
	st.SQL = "DELETE FROM " + sqltext.Quote(st.Table) + " WHERE " + e.Index.rowEqual + " AND " + k.is(k.address)
	return k.Conn.Exec(ctx, st)
}

// CheckPlaced refuses a changed row that lookups would now miss.
func (t *Table) CheckPlaced(row Row) error {
	at, fits := t.Locate(row.Owner)
	var err error
	if fits = fits && at == row.Place; fits && t.Logical.Key != "" {
		fits, err = t.Catalog.KeyFits(t.Logical, at, row.Key)
	}
	if fits && t.Logical.Parent != "" {
		fits, err = t.Catalog.ParentFits(t.Logical, at, row.Parent)
	}
	if err != nil || fits {
		return err
	}
	return refusal.Placement.Errorf(t.Logical.Name, "this upsert meets a row in %s.%s through a unique index, and would give it an ID, "+
		"key or parent that belongs elsewhere; leave that column out of its assignments, or tag the key or parent as mutable",
		t.Catalog.Databases[row.Place.Database].Name, t.Logical.At(row.Place.Slot))
}
