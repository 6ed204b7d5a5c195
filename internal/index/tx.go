package index

import (
	"cmp"
	"context"
	"database/sql/driver"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Conn sends statements, within one transaction on each database.
type Conn interface {
	Query(context.Context, Statement) ([][]driver.Value, error)
	Exec(context.Context, Statement) (affected int64, err error)
}

// Statement is SQL for the database at a position of the catalog.
type Statement struct {
	Database int
	Table    string
	SQL      string
	Args     []driver.Value
	Locks    bool // and changes nothing
}

// Anywhere is the Database of a Statement that any can answer.
const Anywhere = -1

// Tx reads a table's rows, and keeps its indexes, in one transaction.
type Tx struct {
	*Table
	Conn Conn
	// Horizon is a time that no row's ID has reached.
	Horizon time.Time
	// Order is nil if the transaction commits atomically.
	Order CommitOrder
	// FoundRows is set if a count of affected rows includes those that were left unchanged.
	FoundRows bool

	backfilling bool // every row will be come to in turn
}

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

	catalog *catalog.Catalog // with the reader's locator
}

// Entries lists those of rows.
func Entries(rows []Row) (entries []Entry) {
	for _, row := range rows {
		entries = append(entries, row.Entries...)
	}
	return entries
}

// Begin comes before a write's first read. Where a lock covers a whole database, nothing sees a deadlock between two,
// so the writer first locks those that any of its entries may lie in, in order.
func (tx Tx) Begin(ctx context.Context) error {
	if tx.dialect.Locks().DatabaseLock() == "" {
		return nil
	}
	for _, index := range tx.Indexes {
		if v := tx.ValuedIn(index.storage().table); v != nil && v.Ring > 1 {
			continue // its entries lie beside their rows
		}
		for _, database := range index.Databases() {
			if err := tx.lockDatabase(ctx, database); err != nil {
				return err
			}
		}
	}
	return nil
}

// lockDatabase stands in for a locking read, where there is none.
func (tx Tx) lockDatabase(ctx context.Context, database int) (err error) {
	if sql := tx.dialect.Locks().DatabaseLock(); sql != "" {
		_, err = tx.Conn.Exec(ctx, Statement{Database: database, SQL: sql, Locks: true})
	}
	return err
}

// waiting is the lock for a read within a write. A transaction that has read a database cannot wait for a lock on all of it.
func (tx Tx) waiting(lock Lock) Lock {
	if tx.dialect.Locks().DatabaseLock() != "" {
		return Exclusive
	}
	return lock
}

// Locking gives a read its lock, and an option such as NOWAIT.
func (t *Table) Locking(st Statement, lock Lock, option string) Statement {
	if lock != NoLock {
		clause := t.dialect.Locks().ShareLock()
		if lock == Exclusive {
			clause = t.dialect.Locks().UpdateLock()
		} else if option == "NOWAIT" {
			clause, option = t.dialect.Locks().ShareLockOrFail(), ""
		}
		st.SQL, st.Locks = strings.TrimSpace(st.SQL+" "+clause+" "+option), true
	}
	return st
}

func (tx Tx) query(ctx context.Context, st Statement, lock Lock) ([][]driver.Value, error) {
	if lock == Exclusive {
		if err := tx.lockDatabase(ctx, st.Database); err != nil {
			return nil, err
		}
	}
	return tx.Conn.Query(ctx, tx.lenient(tx.Locking(st, lock, "")))
}

func (tx Tx) exec(ctx context.Context, st Statement) (affected int64, err error) {
	return tx.Conn.Exec(ctx, tx.lenient(st))
}

// lenient lets a statement take a date with a zero in it, which a row can have whatever the session's sql_mode is.
// It also applies other settings.
func (t *Table) lenient(st Statement, settings ...string) Statement {
	zero := func(v driver.Value) bool {
		text, _ := v.(string)
		return len(text) >= len(time.DateOnly) && text[4] == '-' && strings.Contains(text[4:len(time.DateOnly)], "-00")
	}
	if slices.ContainsFunc(st.Args, zero) {
		settings = append(settings, "sql_mode = 'STRICT_ALL_TABLES'")
	}
	if settings != nil {
		verb, rest, _ := strings.Cut(st.SQL, " ")
		with := dialect.With(t.dialect, settings...)
		st.SQL = with.Before + verb + with.After + " " + rest
	}
	return st
}

// Find runs one of an index's Lookups. Option is as for Locking.
func (tx Tx) Find(ctx context.Context, index Index, lookup Statement, lock Lock, option string) ([]Entry, error) {
	if option != "" {
		lookup, lock = tx.Locking(lookup, lock, option), NoLock
	}
	rows, err := tx.query(ctx, lookup, lock)
	entries := make([]Entry, len(rows))
	for i, row := range rows {
		last := len(row) - 1
		entries[i] = Entry{Index: index, Values: tx.values(row[:last]), Owner: row[last], Database: lookup.Database}
	}
	return entries, err
}

// Holds reports whether an entry's owner has a row with its values.
func (tx Tx) Holds(ctx context.Context, e Entry, lock Lock) (bool, error) {
	return e.Index.holds(ctx, tx, e, lock)
}

// values takes columns as those of an entry. Exported text is a string, whichever protocol has brought it.
func (t *Table) values(columns []driver.Value) []driver.Value {
	values := slices.Clone(columns)
	for i, v := range values {
		if text, ok := v.([]byte); ok && !t.dialect.SQLite {
			values[i] = string(text)
		}
	}
	return values
}

// selectRows starts a read of a physical table.
func (t *Table) selectRows(at catalog.Place, items string, byOwner bool) Statement {
	st := Statement{Database: at.Database, Table: t.Logical.At(at.Slot)}
	st.SQL = "SELECT " + items + " FROM " + sqltext.Quote(st.Table)
	if byOwner && t.byPrimary {
		st.SQL += " FORCE INDEX (PRIMARY)" // a scan of a small table would lock all of it
	}
	return st
}

// Read returns the rows of owners.
func (tx Tx) Read(ctx context.Context, owners []driver.Value, lock Lock) (rows []Row, err error) {
	byPlace, seen := map[catalog.Place][]driver.Value{}, map[string]bool{}
	if err := tx.Catalog.Prefetch(tx.Logical.AddressRule(), len(owners), func(i int) driver.Value { return owners[i] }); err != nil {
		return nil, err
	}
	for _, owner := range owners {
		if at, ok, err := tx.Locate(owner); err != nil {
			return nil, err
		} else if ok && !seen[identity(owner)] {
			byPlace[at], seen[identity(owner)] = append(byPlace[at], owner), true
		}
	}
	for _, at := range slices.SortedFunc(maps.Keys(byPlace), func(a, b catalog.Place) int {
		return cmp.Or(cmp.Compare(a.Database, b.Database), cmp.Compare(a.Slot, b.Slot))
	}) {
		found, err := tx.ReadAt(ctx, at, tx.Logical.Address(), byPlace[at], lock)
		if err != nil {
			return nil, err
		}
		rows = append(rows, found...)
	}
	return rows, nil
}

// ReadAt returns the rows of one physical table in which a column has one of the values.
func (tx Tx) ReadAt(ctx context.Context, at catalog.Place, column string, values []driver.Value, lock Lock) (rows []Row, err error) {
	byOwner := column == tx.Logical.Address()
	for batch := range slices.Chunk(values, batchRows) {
		st := tx.selectRows(at, tx.rowItems, byOwner)
		st.SQL, st.Args = st.SQL+" WHERE "+sqltext.Quote(column)+" IN ("+repeat("?", ", ", len(batch))+")", batch
		if byOwner && slices.Contains(batch, nil) {
			st.SQL += " OR " + tx.address + " IS NULL"
		}
		found, err := tx.rows(ctx, at, st, lock)
		if err != nil {
			return nil, err
		}
		rows = append(rows, found...)
	}
	return rows, nil
}

// rows runs a read of rowItems.
func (tx Tx) rows(ctx context.Context, at catalog.Place, st Statement, lock Lock) ([]Row, error) {
	found, err := tx.query(ctx, st, lock)
	if err == nil && tx.Displaced != nil {
		err = cmp.Or(tx.Catalog.Prefetch(tx.Logical.Old.IDs, len(found), func(i int) driver.Value { return found[i][0] }),
			tx.Catalog.Prefetch(tx.Logical.Old.Parents, len(found), func(i int) driver.Value { return found[i][2] }))
	}
	rows := make([]Row, len(found))
	for i := 0; i < len(found) && err == nil; i++ {
		rows[i], err = tx.row(at, found[i])
	}
	return rows, err
}

// row reads the columns of rowItems.
func (t *Table) row(at catalog.Place, columns []driver.Value) (Row, error) {
	row, items := Row{Owner: columns[0], Key: columns[1], Parent: columns[2], Place: at, catalog: t.Catalog}, columns[3:]
	for _, index := range t.Indexes {
		width := len(index.items())
		entries, err := index.entries(row, items[:width])
		if err != nil {
			return row, err
		}
		row.Entries, items = append(row.Entries, entries...), items[width:]
	}
	return row, nil
}

func repeat(item, separator string, n int) string { return strings.Repeat(item+separator, n-1) + item }
