package directory

import (
	"context"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sqltext"
)

// EnterBeside has the server copy a new row's values to the directories, if its key puts all of its entries in
// its own database. That saves reading them. Unless it reports true, Apply must follow, and finds what was done.
func (k Keeper) EnterBeside(ctx context.Context, at catalog.Place, id, key driver.Value) (entered bool, err error) {
	hash, hashes := k.Logical.KeyType.Probe(key)
	elsewhere := func(index *Index) bool {
		return !index.byKey() || !index.Ready || k.Catalog.EntryDatabase(index.Index, hash) != at.Database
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
	index.copy.After += " ON DUPLICATE KEY UPDATE " + ownerColumn + " = " + ownerColumn
}
