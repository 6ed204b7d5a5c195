// Package directory makes a unique index hold over a whole logical table.
//
// A directory is a hidden table whose primary key is the index's values, with their types and
// collations, so a server decides what is equal. Each entry names its owner: the row's ID or, in a
// table with none, its key or parent. A write reads the rows that it changes before and after, and
// Keeper.Apply makes the entries follow. So the values are always those that the server stored.
//
// What every part relies on: a value that a row holds has an entry. The reverse may fail, after a
// commit without XA or while rows are dropped. So an entry in the way is checked against the rows.
package directory

import (
	"database/sql/driver"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Prefix starts the name of every directory, and OwnerColumn is its last column. Both are a stored format.
const (
	Prefix      = catalog.ReservedPrefix + "unique_"
	OwnerColumn = catalog.ReservedPrefix + "owner"
)

// Table is the unique indexes of a logical table under one catalog, with their SQL. It never changes.
type Table struct {
	Catalog *catalog.Catalog
	Logical *catalog.Table
	// Indexes are in the server's order. Directories are those of them that have one.
	Indexes, Directories []*Index

	dialect  dialect.Dialect
	address  string // the quoted column whose value is the owner
	rowItems string // the select list of Read
	// byPrimary is set if the primary key starts with the address, and byID if it is the ID alone.
	byPrimary, byID bool
}

// Index is a unique index with its SQL.
type Index struct {
	*catalog.Index
	parts  []part
	hashed []*part // those that place an entry
	table  string  // the quoted directory
	// items reads an entry from a row of the table, and entryItems its values and owner from the directory.
	items, entryItems string
	// equal finds an entry by its values, and rowEqual a row. Placeholders is a row of an INSERT.
	equal, rowEqual, placeholders string
	copy                          dialect.Wrap
}

// For returns the indexes of a table, or nil if it has no directory.
func For(d dialect.Dialect, c *catalog.Catalog, logical *catalog.Table) *Table {
	if len(logical.Indexes) == 0 {
		return nil
	}
	t := &Table{Catalog: c, Logical: logical, dialect: d, address: sqltext.Quote(logical.Address())}
	items := []string{t.routing(logical.Address()), t.routing(logical.Key), t.routing(logical.Parent)}
	for i := range logical.Indexes {
		index := newIndex(&t.dialect, &logical.Indexes[i])
		index.prepareCopy(t.address)
		if t.Indexes = append(t.Indexes, index); index.Directory != "" {
			t.Directories, items = append(t.Directories, index), append(items, index.items)
		}
		if !d.SQLite && index.Name == "PRIMARY" && strings.EqualFold(index.Parts[0].Column, logical.Address()) {
			t.byPrimary, t.byID = true, !logical.NoID && len(index.Parts) == 1
		}
	}
	t.rowItems = strings.Join(items, ", ")
	return t
}

func (t *Table) routing(column string) string {
	if column == "" {
		return "NULL"
	}
	return sqltext.Quote(column)
}

func newIndex(d *dialect.Dialect, stored *catalog.Index) *Index {
	index := &Index{Index: stored, table: sqltext.Quote(stored.Directory)}
	for _, p := range stored.Parts {
		index.parts = append(index.parts, newPart(d, p))
	}
	byKey := slices.ContainsFunc(stored.Parts, func(p catalog.Part) bool { return p.Key })
	var values, weights, held, equal, rowEqual, placeholders []string
	for i := range index.parts {
		p := &index.parts[i]
		indexed := p.indexed(p.name)
		values, held = append(values, p.exported(indexed)), append(held, p.exported(p.name))
		placeholders = append(placeholders, p.imported())
		equal = append(equal, p.name+" = "+p.imported())
		rowEqual = append(rowEqual, indexed+d.Types().Collate(dialect.Type{Collation: p.Collation})+" = "+p.imported())
		if stored.Ring > 1 && (p.Key || !byKey && (p.held.class != text || p.Weights != catalog.Weights{})) {
			index.hashed, weights = append(index.hashed, p), append(weights, p.weighed(indexed))
		}
	}
	if stored.Where != "" {
		values[0], rowEqual = "CASE WHEN "+stored.Where+" THEN "+values[0]+" END", append(rowEqual, "("+stored.Where+")")
	}
	index.items, index.entryItems = strings.Join(append(values, weights...), ", "), strings.Join(append(held, OwnerColumn), ", ")
	index.equal, index.rowEqual = strings.Join(equal, " AND "), strings.Join(rowEqual, " AND ")
	index.placeholders = "(" + strings.Join(placeholders, ", ") + ", ?)"
	return index
}

// Create makes an index's directory, unless it exists.
func (t *Table) Create(index *Index) []string {
	var columns, names []string
	for _, p := range index.parts {
		columns, names = append(columns, p.name+" "+p.held.definition(p.Prefix)+" NOT NULL"), append(names, p.name)
	}
	owner := "BIGINT"
	switch key := t.Logical.KeyType; {
	case t.dialect.SQLite && t.Logical.NoID && key.Kind != "" && key.Kind != catalog.IntegerKey:
		owner = "BLOB" // no affinity
	case !t.Logical.NoID || key.Kind == "":
	case key.Kind != catalog.IntegerKey:
		owner = "VARBINARY(3072)"
	case key.Min == 0:
		owner = "BIGINT UNSIGNED"
	}
	create := "CREATE TABLE IF NOT EXISTS " + index.table + " (" + strings.Join(columns, ", ") + ", " + OwnerColumn + " " + owner
	if t.dialect.SQLite {
		return []string{create + ", UNIQUE (" + strings.Join(names, ", ") + "))",
			"CREATE INDEX IF NOT EXISTS " + sqltext.Quote(index.Directory+"_owner") + " ON " + index.table + " (" + OwnerColumn + ")"}
	}
	byOwner := OwnerColumn
	if strings.HasPrefix(owner, "VAR") {
		byOwner += "(255)"
	}
	return []string{create + ", PRIMARY KEY (" + strings.Join(names, ", ") + "), KEY owner (" + byOwner + "))" +
		t.dialect.DDL().TableOptions()}
}

// DependsOn reports whether an UPDATE that assigns to a column may change an entry.
func (t *Table) DependsOn(column string) bool {
	return strings.EqualFold(column, t.Logical.Address()) || slices.ContainsFunc(t.Directories, func(index *Index) bool {
		return slices.ContainsFunc(index.Columns, func(c catalog.Column) bool { return c.OnUpdate || strings.EqualFold(c.Name, column) })
	})
}

// Spread reports whether a directory is placed by its values, as only one that was made under XA is.
func (t *Table) Spread() bool {
	return slices.ContainsFunc(t.Directories, func(index *Index) bool { return index.Ring > 1 && !index.ByKey() })
}

// ByKey reports whether the key alone places the entries.
func (index *Index) ByKey() bool { return len(index.hashed) == 1 && index.hashed[0].Key }

// CountsReplaced reports whether the rows that a REPLACE deletes count as affected.
func (t *Table) CountsReplaced() bool { return !t.dialect.SQLite }

// Locate is the physical table of an owner's rows, if any could hold them.
func (t *Table) Locate(owner driver.Value) (catalog.Place, bool) {
	if t.Logical.NoID {
		_, at, err := t.Catalog.LocateBy(t.Logical, owner)
		return at, err == nil
	}
	id, ok := catalog.Integer(owner)
	at, held := t.Catalog.Locate(t.Logical, idgen.ID(id))
	return at, ok && held
}

// Entry says that an owner has a row with these values.
type Entry struct {
	Index    *Index
	Values   []driver.Value // exported
	Owner    driver.Value
	Database int
	// Doubtful is set for an entry that a claim found, without XA. A commit that failed between the entry's
	// database and the row's may have left it naming the row that was to take its values, while another has them.
	Doubtful bool
}

// identity is equal for entries that are equal byte for byte.
func (e Entry) identity() string {
	return fmt.Sprintf("%s %d %#v %s", e.Index.Directory, e.Database, e.Values, identity(e.Owner))
}

func identity(owner driver.Value) string {
	if text, ok := owner.([]byte); ok {
		return string(text)
	}
	return fmt.Sprint(owner)
}

// String gives the values as a server's message would.
func (e Entry) String() string {
	shown := make([]string, len(e.Values))
	for i, v := range e.Values {
		shown[i] = e.Index.parts[i].shown(v)
	}
	return strings.Join(shown, "-")
}

func (e Entry) withOwner() []driver.Value { return append(slices.Clip(e.Values), e.Owner) }

// values takes a row's leading columns as those of an entry.
func (t *Table) values(index *Index, row []driver.Value) []driver.Value {
	values := slices.Clone(row[:len(index.parts)])
	for i, v := range values {
		if text, ok := v.([]byte); ok && !t.dialect.SQLite {
			values[i] = string(text)
		}
	}
	return values
}

// entries reads the items of each index from a row. Values with a NULL among them have no entry.
func (t *Table) entries(indexes []*Index, row []driver.Value, owner driver.Value) (entries []Entry, err error) {
	for _, index := range indexes {
		e, weights := Entry{Index: index, Values: t.values(index, row), Owner: owner}, row[len(index.parts):][:len(index.hashed)]
		if row = row[len(index.parts)+len(weights):]; slices.Contains(e.Values, nil) {
			continue
		}
		if e.Database, err = t.Place(index, weights); err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// Place finds an entry's database from the weights of the hashed parts.
func (t *Table) Place(index *Index, weights []driver.Value) (database int, err error) {
	if index.Directory == "" {
		return catalog.Home, nil
	}
	var all []byte
	for i, p := range index.hashed {
		text, _ := weights[i].([]byte)
		switch {
		case weights[i] == nil:
			return 0, refusal.Fleet.Errorf(t.Logical.Name, "a server weighs text under %s otherwise than when the index %s was made, "+
				"so equal values could miss each other; once all servers run one version, run snowshard reindex", p.Collation, index.Name)
		case p.Key && p.held.class == binary:
			weights[i], _ = hex.DecodeString(string(text)) // the server's own digits
			fallthrough
		case p.Key:
			hash, _ := t.Logical.KeyType.Probe(weights[i])
			return t.Catalog.EntryDatabase(index.Index, hash), nil
		}
		all = append(append(all, p.unpadded(text)...), 0)
	}
	return t.Catalog.EntryDatabase(index.Index, catalog.EntryHash(all)), nil
}

// StoredWeights are the expressions on a row of the directory whose values Place takes.
func (index *Index) StoredWeights() (items []string) {
	for _, p := range index.hashed {
		items = append(items, p.weighed(p.name))
	}
	return items
}
