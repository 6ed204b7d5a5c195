// Package index keeps the global indexes of sharded tables.
//
// A physical table's own index sees one period of one database. A global index is a hidden table that leads from
// a value to the rows that have it, wherever they lie. Each of its entries names an owner: the row's ID or, in a table
// with none, its key or parent. So
//
//	SELECT * FROM users WHERE email = 'a@x'
//
// looks up the entry for 'a@x', and then reads only the physical table of that entry's owner. And
//
//	UPDATE users SET email = 'b@x' WHERE id = 7
//
// reads row 7 before and after the change, and Tx.Apply makes the entries follow in the same transaction. The values
// are therefore always those that the server stored.
//
// There are four kinds of Index. A Unique has a directory, whose primary key is the index's values. So has a NonUnique, with room
// for many rows under each value. Displaced lists the rows that lie outside the shard of their mutable key or parent. A ChangeLog
// lists those that a rebuild must copy again.
//
// What every part relies on: a row has its entries. The reverse may fail, after a commit without XA or while rows are
// dropped. An entry that no row needs is an orphan. To backfill is to give existing rows their entries, and to sweep is
// to remove the orphans; a Scanner does both.
package index

import (
	"context"
	"database/sql/driver"
	"fmt"
	"slices"
)

// Index is a global index of one logical table, under one catalog.
type Index interface {
	// String is its name in plans and messages.
	String() string
	// Databases are those that hold its entries.
	Databases() []int
	// Lookups writes the reads of the entries under some keys.
	Lookups(ctx context.Context, conn Conn, keys [][]driver.Value) ([]Statement, error)

	storage() *storage
	// dependsOn reports whether an assignment to a column may change a row's entries.
	dependsOn(column string) bool
	// items is the select list that entries needs of a row.
	items() []string
	entries(row Row, items []driver.Value) ([]Entry, error)
	// add stores the entries that a change brings. It may keep some that the change would remove.
	add(ctx context.Context, tx Tx, c *change) error
	// holds reports whether an owner needs an entry that differs in its bytes from each of its own.
	holds(ctx context.Context, tx Tx, e Entry, lock Lock) (bool, error)
}

// storage describes the table of an index's entries.
type storage struct {
	table string
	// columns reads an entry's values and then its owner. Equal finds an entry by the same.
	columns, equal string
	// A scan goes through the values of order, among the rows that filter accepts with its arguments.
	order, filter string
	filterArgs    []driver.Value
}

// Entry says that an owner has a row with these values.
type Entry struct {
	Index    Index
	Values   []driver.Value
	Owner    driver.Value
	Database int
}

// identity is equal for entries that are equal byte for byte.
func (e Entry) identity() string {
	return fmt.Sprintf("%s %d %#v %s", e.Index.storage().table, e.Database, e.Values, identity(e.Owner))
}

func identity(owner driver.Value) string {
	if text, ok := owner.([]byte); ok {
		return string(text)
	}
	return fmt.Sprint(owner)
}

// SameOwner reports whether two values name one owner.
func SameOwner(a, b driver.Value) bool { return identity(a) == identity(b) }

func (e Entry) is(other Entry) bool { return e.identity() == other.identity() }

func (e Entry) withOwner() []driver.Value { return append(slices.Clip(e.Values), e.Owner) }

// without returns the entries that are not among others.
func without(entries, others []Entry) []Entry {
	if len(others) == 0 {
		return entries
	}
	set := make(map[string]bool, len(others))
	for _, e := range others {
		set[e.identity()] = true
	}
	return slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return set[e.identity()] })
}
