package index

import (
	"context"
	"database/sql/driver"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Earlier comes before an INSERT. Without XA it returns the entries that owners with several rows
// have already, which Enter would otherwise verify one by one. It takes no lock, which would cover a gap.
func (tx Tx) Earlier(ctx context.Context, owners []driver.Value) ([]Entry, error) {
	if tx.Order == nil || !tx.Logical.NoID || tx.Directories == nil {
		return nil, nil
	}
	rows, err := tx.Read(ctx, owners, tx.waiting(NoLock))
	// The log must list the owner again.
	return slices.DeleteFunc(Entries(rows), func(e Entry) bool { return e.Index == tx.ChangeLog }), err
}

// Enter gives the rows of an INSERT their entries.
func (tx Tx) Enter(ctx context.Context, owners []driver.Value, earlier []Entry) error {
	// An owner's other rows must be read as they are now. A lock by ID covers no gap, and leaves the snapshot to the user's first read.
	lock := NoLock
	if onlyLogs := tx.Valued == nil && tx.Displaced == nil; !onlyLogs && (tx.Logical.NoID || tx.byID || tx.Valued == nil) {
		lock = Exclusive
	}
	rows, err := tx.Read(ctx, owners, lock)
	if err != nil {
		return err
	}
	gone, err := tx.absent(ctx, earlier, Exclusive)
	if err != nil {
		return err
	}
	return tx.Apply(ctx, nil, without(Entries(rows), without(earlier, gone)))
}

// EnterBeside has the server copy a new row's values to the directories, if its key puts all of its entries in
// its own database. That saves reading them. Unless it reports true, Enter must follow, and finds what was done.
// The row must not be displaced.
func (tx Tx) EnterBeside(ctx context.Context, at catalog.Place, id, key driver.Value) (entered bool, err error) {
	hash, hashes := tx.Logical.KeyType.Probe(key)
	elsewhere := func(u *Unique) bool {
		return !u.ByKey() || !u.Ready || tx.Catalog.EntryDatabase(u.Index, hash) != at.Database
	}
	if tx.ChangeLog != nil || tx.HasNonUnique() {
		return false, nil
	}
	if !hashes || tx.FoundRows || tx.dialect.InProcess() || tx.Logical.NoID || slices.ContainsFunc(tx.Directories, elsewhere) {
		return false, nil
	}
	for _, u := range tx.Directories {
		values, where := make([]string, len(u.parts)), " WHERE "+tx.address+" = ?"
		for i, p := range u.parts {
			values[i], where = p.indexed(p.name), where+" AND "+p.name+" IS NOT NULL"
		}
		sql := "INSERT INTO " + u.quoted + " SELECT " + strings.Join(values, ", ") + ", " + tx.address +
			" FROM " + sqltext.Quote(tx.Logical.At(at.Slot)) + where + tx.dialect.KeepDuplicate(OwnerColumn)
		n, err := tx.Conn.Exec(ctx, Statement{Database: at.Database, Table: u.Directory, SQL: sql, Args: []driver.Value{id}})
		if n != 1 || err != nil {
			return false, err
		}
	}
	return true, nil
}

// Predict returns the directories' entries for a new row, if every column is sure to store its value
// as given. That saves reading the row back. Value gives nil for one that is not known.
func (t *Table) Predict(owner driver.Value, value func(column string) driver.Value) (entries []Entry, ok bool) {
	_, isInteger := owner.(int64)
	if !isInteger || t.dialect.InProcess() || t.Logical.NoID && t.Logical.Key != "" && t.Logical.KeyType.Kind != catalog.IntegerKey {
		return nil, false
	}
	for _, u := range t.Valued {
		// The columns of an index that is not ready may be changing.
		if !u.Ready || u.generated() {
			return nil, false
		}
		e, ok := u.predict(owner, value)
		if !ok {
			return nil, false
		}
		entries = append(entries, e)
	}
	if t.ChangeLog != nil {
		at, _, err := t.Locate(owner)
		if err != nil {
			return nil, false
		}
		entries = append(entries, Entry{Index: t.ChangeLog, Values: []driver.Value{owner}, Database: at.Database})
	}
	return entries, true
}

func (u *Valued) predict(owner driver.Value, value func(column string) driver.Value) (Entry, bool) {
	e, weights := Entry{Index: u.Kind, Owner: owner}, []driver.Value(nil)
	for i := range u.parts {
		p := &u.parts[i]
		v := value(p.Column)
		exported, plain := p.unchanged(v)
		weight := fmt.Append(nil, v)
		hashed := slices.Contains(u.hashed, p)
		if plain && hashed && !p.Key {
			weight, plain = p.weighsHere(v)
		}
		if !plain {
			return e, false
		}
		e.Values = append(e.Values, exported)
		if hashed {
			weights = append(weights, weight)
		}
	}
	e.Database, _ = u.Place(weights) // which fails only for a missing weight
	if u.NonUnique {
		e = digested(e)
	}
	return e, true
}

// unchanged exports a value that the column stores as it is, under any sql_mode: printable ASCII or an integer,
// if it fits. Zero and the empty text are left out, for AUTO_INCREMENT and MariaDB's EMPTY_STRING_IS_NULL.
func (p *part) unchanged(v driver.Value) (exported string, ok bool) {
	switch v := v.(type) {
	case int64:
		bits := dialect.IntegerBits[p.source.name]
		ok = bits > 0 && !p.Digest && (v > 0 && v>>(bits-1) == 0 || v < 0 && v>>(bits-1) == -1 && !strings.Contains(p.Type, "unsigned"))
		return strconv.FormatInt(v, 10), ok && p.source.class == integer
	case string:
		ok = p.keepsASCII && v != "" && len(v) <= p.source.size && catalog.IsPrintableASCII(v)
		if p.Prefix > 0 {
			v = v[:min(len(v), p.Prefix)]
		}
		return fmt.Sprintf("%X", v), ok
	}
	return "", false
}
