package directory

import (
	"context"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Earlier comes before an INSERT. Without XA it returns the entries that owners with several rows
// have already, which Enter would otherwise doubt one by one. It takes no lock, which would cover a gap.
func (k Keeper) Earlier(ctx context.Context, owners []driver.Value) ([]Entry, error) {
	if k.Order == nil || !k.Logical.NoID {
		return nil, nil
	}
	rows, err := k.Read(ctx, owners, k.waiting(NoLock))
	return Entries(rows), err
}

// Enter gives the rows of an INSERT their entries.
func (k Keeper) Enter(ctx context.Context, owners []driver.Value, earlier []Entry) error {
	// An owner's other rows must be read as they are now. A lock by ID covers no gap, and leaves the snapshot to the user's first read.
	lock := NoLock
	if k.Logical.NoID || k.byID {
		lock = Exclusive
	}
	rows, err := k.Read(ctx, owners, lock)
	if err != nil {
		return err
	}
	gone, err := k.Absent(ctx, earlier, Exclusive)
	if err != nil {
		return err
	}
	return k.Apply(ctx, nil, without(Entries(rows), without(earlier, gone)))
}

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

// EnterBeside has the server copy a new row's values to the directories, if its key puts all of its entries in
// its own database. That saves reading them. Unless it reports true, Enter must follow, and finds what was done.
func (k Keeper) EnterBeside(ctx context.Context, at catalog.Place, id, key driver.Value) (entered bool, err error) {
	hash, hashes := k.Logical.KeyType.Probe(key)
	elsewhere := func(index *Index) bool {
		return !index.ByKey() || !index.Ready || k.Catalog.EntryDatabase(index.Index, hash) != at.Database
	}
	if !hashes || k.FoundRows || k.dialect.InProcess() || k.Logical.NoID || slices.ContainsFunc(k.Directories, elsewhere) {
		return false, nil
	}
	for _, index := range k.Directories {
		n, err := k.Conn.Exec(ctx, Statement{Database: at.Database, Table: index.Directory, Args: []driver.Value{id},
			SQL: index.copy.Before + sqltext.Quote(k.Logical.At(at.Slot)) + " WHERE " + k.address + " = ?" + index.copy.After})
		if n != 1 || err != nil {
			return false, err
		}
	}
	return true, nil
}

// prepareCopy writes EnterBeside's statement, but for its table and row.
func (index *Index) prepareCopy(address string) {
	var values []string
	for _, p := range index.parts {
		values = append(values, p.indexed(p.name))
		index.copy.After += " AND " + p.name + " IS NOT NULL"
	}
	index.copy.Before = "INSERT INTO " + index.table + " SELECT " + strings.Join(values, ", ") + ", " + address + " FROM "
	index.copy.After += " ON DUPLICATE KEY UPDATE " + OwnerColumn + " = " + OwnerColumn
}
