package directory

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Anywhere is the Database of a Statement that any can answer.
const Anywhere = -1

// ErrUnweighed means that a server could not tell where the entry for an argument lies.
var ErrUnweighed = errors.New("the value has no weight")

// Columns are those that the values of any index depend on, each after those that it is generated from.
func (t *Table) Columns() (columns []catalog.Column) {
	for _, index := range t.Indexes {
		for _, c := range index.Columns {
			if !slices.ContainsFunc(columns, func(listed catalog.Column) bool { return listed.Name == c.Name }) {
				columns = append(columns, c)
			}
		}
	}
	return columns
}

// Candidate returns the entries, of every index, that a new row would have. Given is a query for
// one row, with the Columns that are not generated. The result is an estimate, since only an INSERT
// shows what a column makes of a value. Callers compare it with the row that is then stored.
func (k Keeper) Candidate(ctx context.Context, given Statement, owner driver.Value) ([]Entry, error) {
	var converted, generated, items []string
	for _, c := range k.Columns() {
		kind, name := readType(k.dialect, c.Type, c.Collation), sqltext.Quote(c.Name)
		if c.Generated != "" {
			generated = append(generated, kind.stored("("+c.Generated+")")+" AS "+name)
		} else {
			converted = append(converted, kind.stored(name)+" AS "+name)
		}
	}
	// With a LIMIT, each step is evaluated once.
	from := "SELECT " + strings.Join(converted, ", ") + " FROM (" + given.SQL + " LIMIT 1) AS _given"
	for _, item := range generated {
		from = "SELECT _row.*, " + item + " FROM (" + from + " LIMIT 1) AS _row"
	}
	for _, index := range k.Indexes {
		items = append(items, index.items)
	}
	given.SQL = "SELECT " + strings.Join(items, ", ") + " FROM (" + from + " LIMIT 1) AS _row"
	rows, err := k.Conn.Query(ctx, given)
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	return k.entries(k.Indexes, rows[0], owner)
}

// Probes reports whether the directory can tell which row is equal to these arguments, one for each part.
func (t *Table) Probes(index *Index, args []driver.Value) bool {
	for i := range index.parts {
		p := &index.parts[i]
		if _, hashes := t.Logical.KeyType.Probe(args[i]); args[i] == nil || !p.probes(args[i]) || p.Key && !hashes {
			return false
		}
	}
	return true
}

// Lookup writes the read of the entry for arguments that Probes accepts. Most need no server to be placed.
func (k Keeper) Lookup(ctx context.Context, index *Index, args []driver.Value) (st Statement, err error) {
	var weights, asked []driver.Value
	var items, equal []string
	for i := range index.parts {
		p := &index.parts[i]
		if equal = append(equal, p.name+" = "+p.probed()); !slices.Contains(index.hashed, p) {
			continue
		}
		if p.Key {
			hash, _ := k.Logical.KeyType.Probe(args[i])
			st.Database, weights = k.Catalog.EntryDatabase(index.Index, hash), nil
		} else if own, ok := p.weighsHere(args[i]); ok {
			weights = append(weights, own)
		} else {
			weights, items, asked = append(weights, nil), append(items, p.weighed(p.probed())), append(asked, args[i])
		}
	}
	st.Table, st.Args = index.Directory, args
	st.SQL = "SELECT " + index.entryItems + " FROM " + index.table + " WHERE " + strings.Join(equal, " AND ")
	if weights == nil && index.hashed != nil {
		return st, nil
	}
	if items != nil {
		rows, err := k.Conn.Query(ctx, Statement{Database: Anywhere, SQL: "SELECT " + strings.Join(items, ", "), Args: asked})
		if err != nil || slices.Contains(rows[0], nil) {
			return Statement{}, cmp.Or(err, ErrUnweighed)
		}
		for _, v := range rows[0] {
			weights[slices.Index(weights, nil)] = v
		}
	}
	st.Database, err = k.Place(index, weights)
	return st, err
}

// Find runs a Lookup.
func (k Keeper) Find(ctx context.Context, index *Index, lookup Statement, lock Lock) (e Entry, found bool, err error) {
	rows, err := k.query(ctx, lookup, lock)
	if err != nil || len(rows) == 0 {
		return e, false, err
	}
	return k.stored(index, lookup.Database, rows[0]), true, nil
}

// Is reports whether two entries are equal byte for byte.
func (e Entry) Is(other Entry) bool { return e.identity() == other.identity() }

// SameOwner reports whether two entries name one owner.
func (e Entry) SameOwner(other Entry) bool { return identity(e.Owner) == identity(other.Owner) }
