// Package displaced keeps the list of rows that lie outside the shard of their mutable key or parent.
//
// A row never moves. While its value belongs in another shard, that shard's database has an
// entry with the row's ID under the value's hash. A lookup reads the value's entries, and adds
// their rows' physical tables to those that the value leads to. It still applies its condition
// there, so an entry too many costs a read and no more. A missing one would hide a row.
package displaced

import (
	"cmp"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Table holds the entries of all logical tables.
const Table = catalog.DisplacedTable

// WriteLock changes nothing, but takes the lock of a SQLite database, which no read does.
const WriteLock = "DELETE FROM " + Table + " WHERE 0"

// Batch is the most values or entries in one statement.
const Batch = 250

// Entry lists a row in a bucket.
type Entry struct {
	catalog.Bucket
	ID idgen.ID
}

// Statement is SQL for the database at an index of the catalog.
type Statement struct {
	Database int
	SQL      string
	Args     []any
}

// List is the entries of one logical table.
type List struct {
	Catalog *catalog.Catalog
	Table   *catalog.Table
	Dialect dialect.Dialect
}

// Database is the one that holds a bucket.
func (l List) Database(b catalog.Bucket) int {
	database, _ := l.Catalog.Owner(b.Shard)
	return database
}

// Select begins a read of the ID, key and parent in one of the table's physical tables.
func (l List) Select(slot int) string {
	column := func(name string) string {
		if name == "" {
			return "NULL"
		}
		return sqltext.Quote(name)
	}
	t := l.Table
	return "SELECT " + column(t.ID) + ", " + column(t.Key) + ", " + column(t.Parent) + " FROM " + sqltext.Quote(t.At(slot))
}

// Entries returns those that a row of Select needs.
func (l List) Entries(row []driver.Value) (entries []Entry, err error) {
	id, _ := catalog.Integer(row[0])
	buckets, err := l.Catalog.Displaced(l.Table, idgen.ID(id), row[1], row[2])
	for _, b := range buckets {
		entries = append(entries, Entry{b, idgen.ID(id)})
	}
	return entries, err
}

// In writes a list of so many placeholders.
func In(n int) string { return " IN (" + repeat("?", ", ", n) + ")" }

func repeat(item, separator string, n int) string {
	return strings.Repeat(item+separator, n-1) + item
}

// Find reads the hash and the ID of every entry in these buckets.
func (l List) Find(buckets []catalog.Bucket, lock string) []Statement {
	entries := make([]Entry, len(buckets))
	for i, b := range buckets {
		entries[i].Bucket = b
	}
	return l.statements(entries, func(e Entry) []any { return []any{e.Hash} }, func(n int) string {
		return "SELECT hash, row_id FROM " + Table + " WHERE hash" + In(n) + " " + lock
	})
}

// Add inserts entries, unless they exist.
func (l List) Add(entries []Entry) []Statement {
	name := strings.ToLower(l.Table.Name)
	return l.statements(entries, func(e Entry) []any { return []any{e.Hash, int64(e.ID), int64(e.Shard), name} }, func(n int) string {
		return "REPLACE INTO " + Table + " (hash, row_id, shard, logical) VALUES " + repeat("(?, ?, ?, ?)", ", ", n)
	})
}

// Remove deletes entries.
func (l List) Remove(entries []Entry) []Statement { return l.byKey("DELETE", entries) }

func (l List) byKey(head string, entries []Entry) []Statement {
	return l.statements(entries, func(e Entry) []any { return []any{e.Hash, int64(e.ID)} }, func(n int) string {
		return head + " FROM " + Table + " WHERE " + repeat("hash = ? AND row_id = ?", " OR ", n)
	})
}

// statements come in the order of databases and keys, so that two writers lock alike.
func (l List) statements(entries []Entry, args func(Entry) []any, sql func(n int) string) (all []Statement) {
	entries = slices.SortedFunc(slices.Values(entries), func(a, b Entry) int {
		return cmp.Or(cmp.Compare(l.Database(a.Bucket), l.Database(b.Bucket)), cmp.Compare(a.Hash, b.Hash), cmp.Compare(a.ID, b.ID))
	})
	for entries = slices.Compact(entries); len(entries) > 0; {
		st, n := Statement{Database: l.Database(entries[0].Bucket)}, 0
		for ; n < min(len(entries), Batch) && l.Database(entries[n].Bucket) == st.Database; n++ {
			st.Args = append(st.Args, args(entries[n])...)
		}
		st.SQL, entries = sql(n), entries[n:]
		all = append(all, st)
	}
	return all
}

// Without returns the entries that are not among others.
func Without(entries, others []Entry) []Entry {
	set := make(map[Entry]bool, len(others))
	for _, e := range others {
		set[e] = true
	}
	return slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return set[e] })
}
