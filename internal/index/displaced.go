package index

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// Displaced is the index of the rows that lie outside the shard of their mutable key or parent.
//
// A row never moves. While its value belongs in another shard, that shard's database has an entry with the row's ID
// under the value's hash. A lookup adds those rows' physical tables to the ones that the value leads to. It still
// applies its condition there, so an entry too many costs a read and no more.
//
// An entry's values, and a lookup's key, are those of BucketKey. All logical tables share one table of entries.
type Displaced struct {
	table  *Table
	name   string // of the logical table, as the entries have it
	stored storage
}

func newDisplaced(t *Table) *Displaced {
	name := strings.ToLower(t.Logical.Stem())
	return &Displaced{table: t, name: name, stored: storage{
		table: catalog.DisplacedTable, columns: "hash, shard, row_id", equal: "hash = ? AND shard = ? AND row_id = ?",
		order: "hash", filter: "logical = ?", filterArgs: []driver.Value{name},
	}}
}

// BucketKey is the key under which a bucket's rows are listed.
func BucketKey(b catalog.Bucket) []driver.Value { return []driver.Value{b.Hash, int64(b.Shard)} }

func (d *Displaced) String() string    { return "displaced rows" }
func (d *Displaced) storage() *storage { return &d.stored }
func (d *Displaced) items() []string   { return nil }

// Databases implements Index.
func (d *Displaced) Databases() (databases []int) {
	for database := range d.table.Catalog.Databases {
		if d.table.Catalog.Owns(database) {
			databases = append(databases, database)
		}
	}
	return databases
}

func (d *Displaced) dependsOn(column string) bool {
	t := d.table.Logical
	return t.MutableKey && strings.EqualFold(column, t.Key) || t.MutableParent && strings.EqualFold(column, t.Parent)
}

func (d *Displaced) entries(row Row, _ []driver.Value) (entries []Entry, err error) {
	id, _ := catalog.Integer(row.Owner)
	buckets, err := row.catalog.Displaced(d.table.Logical, idgen.ID(id), row.Key, row.Parent)
	for _, b := range buckets {
		entries = append(entries, d.entry(BucketKey(b), id))
	}
	return entries, err
}

func (d *Displaced) entry(key []driver.Value, owner driver.Value) Entry {
	shard, _ := catalog.Integer(key[1])
	database, _ := d.table.Catalog.Owner(int(shard))
	return Entry{Index: d, Values: key, Owner: owner, Database: database}
}

func (d *Displaced) holds(context.Context, Tx, Entry, Lock) (bool, error) { return false, nil }

// batches come in the order of the primary key, so that two writers lock alike.
func (d *Displaced) batches(entries []Entry) [][]Entry {
	integer := func(v driver.Value) int64 { n, _ := catalog.Integer(v); return n }
	entries = slices.SortedFunc(slices.Values(entries), func(a, b Entry) int {
		return cmp.Or(cmp.Compare(integer(a.Values[0]), integer(b.Values[0])), cmp.Compare(integer(a.Owner), integer(b.Owner)))
	})
	return d.table.batches(slices.CompactFunc(entries, Entry.is))
}

// Lookups implements Index.
func (d *Displaced) Lookups(_ context.Context, _ Conn, keys [][]driver.Value) (lookups []Statement, err error) {
	wanted := make([]Entry, len(keys))
	for i, key := range keys {
		wanted[i] = d.entry(key, nil)
	}
	for _, batch := range d.batches(wanted) {
		st := Statement{Database: batch[0].Database, Table: d.stored.table}
		st.SQL = "SELECT " + d.stored.columns + " FROM " + d.stored.table + " WHERE hash IN (" + repeat("?", ", ", len(batch)) + ")"
		for _, e := range batch {
			st.Args = append(st.Args, e.Values[0])
		}
		lookups = append(lookups, st)
	}
	return lookups, nil
}

// Additions writes the statements that give rows their entries, and leave alone any that differ only in their shard.
func (d *Displaced) Additions(rows []catalog.NewRow) (statements []Statement, err error) {
	var all []Entry
	for _, row := range rows {
		entries, err := d.entries(Row{Owner: int64(row.ID), Key: row.Key, Parent: row.Parent, catalog: d.table.Catalog}, nil)
		if err != nil {
			return nil, err
		}
		all = append(all, entries...)
	}
	for _, batch := range d.batches(all) {
		st := d.insertion(batch)
		st.SQL = "INSERT" + strings.TrimPrefix(st.SQL, "REPLACE") + d.table.dialect.KeepDuplicate("hash")
		statements = append(statements, st)
	}
	return statements, nil
}

func (d *Displaced) insertion(batch []Entry) Statement {
	st := Statement{Database: batch[0].Database, Table: d.stored.table}
	st.SQL = "REPLACE INTO " + d.stored.table + " (" + d.stored.columns + ", logical) VALUES " + repeat("(?, ?, ?, ?)", ", ", len(batch))
	for _, e := range batch {
		st.Args = append(append(st.Args, e.withOwner()...), d.name)
	}
	return st
}

func (d *Displaced) add(ctx context.Context, tx Tx, c *change) error {
	added := c.added
	if d.table.Logical.Pending != (catalog.Pending{}) {
		added = c.after // the backfill may not have come to these rows yet
	}
	for _, batch := range d.batches(added) {
		if _, err := tx.Conn.Exec(ctx, d.insertion(batch)); err != nil {
			return err
		}
	}
	if tx.Order == nil {
		return nil
	}
	// Two databases may list each other's rows, so an entry cannot always commit before its row.
	for _, e := range added {
		if at, _, err := tx.Locate(e.Owner); err != nil {
			return err
		} else if at.Database != e.Database {
			tx.Order.Prefer(d.insertion([]Entry{e}), at.Database)
		}
	}
	return nil
}

// spacers is how many rows that list nothing divide the range of hashes. A locking lookup
// locks the gap in which its entries would lie, and in an empty table that is every hash.
const spacers = 1 << 10

// CreateDisplaced makes the table of displaced rows in one database, unless it exists.
func CreateDisplaced(ctx context.Context, d dialect.Dialect, conn *sql.Conn) error {
	const table = catalog.DisplacedTable
	_, err := conn.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS "+table+" (hash BIGINT NOT NULL, row_id BIGINT NOT NULL, "+
		"shard INT NOT NULL, logical VARCHAR(64) NOT NULL, PRIMARY KEY (hash, row_id))"+d.DDL().TableOptions())
	if err != nil || d.Locks().DatabaseLock() != "" {
		return err
	}
	if some, err := dialect.Texts(ctx, conn, "SELECT 1 FROM "+table+" LIMIT 1"); err != nil || len(some) > 0 {
		return err
	}
	rows := make([]string, spacers)
	for i := range rows {
		rows[i] = fmt.Sprintf("(%d, 0, 0, '')", int64(uint64(i)*(math.MaxUint64/spacers)))
	}
	_, err = conn.ExecContext(ctx, "REPLACE INTO "+table+" VALUES "+strings.Join(rows, ", "))
	return err
}
