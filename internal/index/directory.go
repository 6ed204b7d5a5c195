package index

import (
	"database/sql/driver"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// DirectoryPrefix starts the name of a Unique's directory, and OwnerColumn is the last column of any. Both are a stored format.
const (
	DirectoryPrefix = catalog.ReservedPrefix + "unique_"
	OwnerColumn     = catalog.ReservedPrefix + "owner"
)

// Valued is an index on the values of columns: a Unique or a NonUnique. Its directory is a table whose primary key starts with those
// values, with their types and collations, so that a server decides what is equal. A lookup's key is one argument for each part.
type Valued struct {
	*catalog.Index
	// Kind is the Unique or the NonUnique, which is what its entries name.
	Kind   Index
	table  *Table
	parts  []part
	hashed []*part // those that place an entry
	quoted string  // the directory
	stored storage
	// rowItems reads an entry's values from a row of the table, and then the weights of the hashed parts.
	rowItems []string
	// equal finds an entry by its values, and rowEqual a row. Placeholders is a row of an INSERT.
	equal, rowEqual, placeholders string
}

func (u *Valued) init(kind Index, t *Table, stored *catalog.Index) {
	u.Index, u.Kind, u.table, u.quoted = stored, kind, t, sqltext.Quote(stored.Directory)
	for _, p := range stored.Parts {
		u.parts = append(u.parts, newPart(&t.dialect, p))
	}
	byKey := slices.ContainsFunc(stored.Parts, func(p catalog.Part) bool { return p.Key })
	var values, weights, held, equal, rowEqual, placeholders []string
	for i := range u.parts {
		p := &u.parts[i]
		indexed := p.indexed(p.name)
		values, held = append(values, p.exported(indexed)), append(held, p.exported(p.inDirectory))
		placeholders = append(placeholders, p.imported())
		equal = append(equal, p.inDirectory+" = "+p.imported())
		rowEqual = append(rowEqual, indexed+t.dialect.Types().Collate(dialect.Type{Collation: p.Collation})+" = "+p.imported())
		if stored.Ring > 1 && (p.Key || !byKey && (p.held.class != text || p.Weights != catalog.Weights{})) {
			u.hashed, weights = append(u.hashed, p), append(weights, p.weighed(indexed))
		}
	}
	if stored.Where != "" {
		values[0], rowEqual = "CASE WHEN "+stored.Where+" THEN "+values[0]+" END", append(rowEqual, "("+stored.Where+")")
	}
	u.rowItems, u.placeholders = append(values, weights...), "("+strings.Join(placeholders, ", ")+", ?)"
	u.equal, u.rowEqual = strings.Join(equal, " AND "), strings.Join(rowEqual, " AND ")
	u.stored = storage{
		table: stored.Directory, columns: strings.Join(append(held, OwnerColumn), ", "), equal: u.equal + " AND " + t.is(OwnerColumn),
		order: OwnerColumn, filter: "TRUE",
	}
}

func (u *Valued) String() string    { return u.Name }
func (u *Valued) storage() *storage { return &u.stored }
func (u *Valued) items() []string   { return u.rowItems }

// Databases implements Index.
func (u *Valued) Databases() []int { return u.table.Catalog.EntryDatabases(u.Index) }

func (u *Valued) dependsOn(column string) bool {
	return slices.ContainsFunc(u.Columns, func(c catalog.Column) bool { return c.OnUpdate || strings.EqualFold(c.Name, column) })
}

func (u *Valued) generated() bool {
	return slices.ContainsFunc(u.Columns, func(c catalog.Column) bool { return c.Generated != "" })
}

// ByKey reports whether the table's key alone places the entries.
func (u *Valued) ByKey() bool { return len(u.hashed) == 1 && u.hashed[0].Key }

// Create makes the directory, unless it exists.
func (u *Valued) Create() []string {
	t := u.table
	var columns, names []string
	for _, p := range u.parts {
		columns, names = append(columns, p.inDirectory+" "+p.held.definition(p.Prefix)+" NOT NULL"), append(names, p.inDirectory)
	}
	if u.NonUnique {
		columns, names = append(columns, digestColumn+" "+t.dialect.DDL().DigestType()+" NOT NULL"), append(names, digestColumn)
	}
	owner := ownerType(t.dialect, t.Logical.TableState)
	create := "CREATE TABLE IF NOT EXISTS " + u.quoted + " (" + strings.Join(columns, ", ") + ", " + OwnerColumn + " " + owner
	if t.dialect.SQLite {
		return []string{create + ", UNIQUE (" + strings.Join(names, ", ") + "))",
			"CREATE INDEX IF NOT EXISTS " + sqltext.Quote(u.Directory+"_owner") + " ON " + u.quoted + " (" + OwnerColumn + ")"}
	}
	byOwner := OwnerColumn
	if strings.HasPrefix(owner, "VAR") {
		byOwner += "(255)"
	}
	return []string{create + ", PRIMARY KEY (" + strings.Join(names, ", ") + "), KEY owner (" + byOwner + "))" +
		t.dialect.DDL().TableOptions()}
}

// ownerType declares a column that holds the owners of a table's rows.
func ownerType(d dialect.Dialect, t catalog.TableState) string {
	switch key := t.KeyType; {
	case !t.NoID || key.Kind == "":
	case d.SQLite && key.Kind != catalog.IntegerKey:
		return "BLOB" // no affinity
	case key.Kind != catalog.IntegerKey:
		return "VARBINARY(3072)"
	case key.Min == 0:
		return "BIGINT UNSIGNED"
	}
	return "BIGINT"
}

// Show gives an entry's values as a server's message would.
func (u *Valued) Show(e Entry) string {
	shown := make([]string, len(u.parts))
	for i := range u.parts {
		shown[i] = u.parts[i].shown(e.Values[i])
	}
	return strings.Join(shown, "-")
}

// entries gives none for values with a NULL among them.
func (u *Valued) entries(row Row, items []driver.Value) ([]Entry, error) {
	values := u.table.values(items[:len(u.parts)])
	if slices.Contains(values, nil) {
		return nil, nil
	}
	database, err := u.Place(items[len(u.parts):])
	return []Entry{{Index: u.Kind, Values: values, Owner: row.Owner, Database: database}}, err
}

// Place finds an entry's database from the weights of the hashed parts.
func (u *Valued) Place(weights []driver.Value) (database int, err error) {
	if u.Directory == "" {
		return catalog.Home, nil
	}
	t := u.table
	var all []byte
	for i, p := range u.hashed {
		text, _ := weights[i].([]byte)
		switch {
		case weights[i] == nil:
			return 0, refusal.Fleet.Errorf(t.Logical.Name, "a server weighs text under %s otherwise than when the index %s was made, "+
				"so equal values could miss each other; once all servers run one version, run snowshard reindex", p.Collation, u.Name)
		case p.Key && p.held.class == binary:
			weights[i], _ = hex.DecodeString(string(text)) // the server's own digits
			fallthrough
		case p.Key:
			hash, _ := t.Logical.KeyType.Probe(weights[i])
			return t.Catalog.EntryDatabase(u.Index, hash), nil
		}
		all = append(append(all, p.unpadded(text)...), 0)
	}
	return t.Catalog.EntryDatabase(u.Index, catalog.EntryHash(all)), nil
}

// StoredWeights are the expressions on a row of the directory whose values Place takes.
func (u *Valued) StoredWeights() (items []string) {
	for _, p := range u.hashed {
		items = append(items, p.weighed(p.inDirectory))
	}
	return items
}
