package index

import (
	"context"
	"crypto/sha256"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
)

// NonUniquePrefix starts the name of a NonUnique's directory, and digestColumn ends its primary key. Both are a stored format.
const (
	NonUniquePrefix = catalog.ReservedPrefix + "global_"
	digestColumn    = catalog.ReservedPrefix + "digest"
)

// MostFound is how many entries under one key are worth reading. The rows of more lie in every table anyway.
const MostFound = 256

// NonUnique is a global index whose values many rows may share.
//
// Its directory's primary key is the values and then a digest of their bytes and the owner. So 'a' and 'A' have an entry each
// even where they are equal, and no write can remove one that another row needs. An entry's last value is that digest.
type NonUnique struct{ Valued }

func newNonUnique(t *Table, stored *catalog.Index) *NonUnique {
	n := &NonUnique{}
	n.init(n, t, stored)
	read, bound := "HEX("+digestColumn+")", "UNHEX(?)"
	if t.dialect.SQLite {
		read, bound = digestColumn, "?"
	}
	n.stored.columns = strings.TrimSuffix(n.stored.columns, OwnerColumn) + read + ", " + OwnerColumn
	n.stored.equal = n.equal + " AND " + digestColumn + " = " + bound + " AND " + t.is(OwnerColumn)
	n.placeholders = strings.TrimSuffix(n.placeholders, "?)") + bound + ", ?)"
	return n
}

// digested completes an entry. The digest is a stored format.
func digested(e Entry) Entry {
	hash := sha256.New()
	for _, v := range e.Values {
		fmt.Fprintf(hash, "%T %x\n", v, v)
	}
	fmt.Fprintf(hash, "%t %s", e.Owner == nil, identity(e.Owner))
	e.Values = append(slices.Clip(e.Values), fmt.Sprintf("%X", hash.Sum(nil)[:16]))
	return e
}

func (n *NonUnique) entries(row Row, items []driver.Value) ([]Entry, error) {
	entries, err := n.Valued.entries(row, items)
	for i, e := range entries {
		entries[i] = digested(e)
	}
	return entries, err
}

func (n *NonUnique) holds(context.Context, Tx, Entry, Lock) (bool, error) { return false, nil }

// Lookups implements Index. Each read stops after one entry more than MostFound.
func (n *NonUnique) Lookups(ctx context.Context, conn Conn, keys [][]driver.Value) ([]Statement, error) {
	lookups, err := n.Valued.Lookups(ctx, conn, keys)
	for i := range lookups {
		lookups[i].SQL += fmt.Sprint(" LIMIT ", MostFound+1)
	}
	return lookups, err
}

// add replaces an entry that another row of the owner has, or that a commit without XA has left.
func (n *NonUnique) add(ctx context.Context, tx Tx, c *change) error {
	for _, batch := range tx.batches(c.added) {
		if _, err := tx.exec(ctx, on(batch, "REPLACE INTO "+n.quoted+" VALUES "+repeat(n.placeholders, ", ", len(batch)))); err != nil {
			return err
		}
	}
	return tx.precede(c.added)
}
