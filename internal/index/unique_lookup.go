package index

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// ErrUnweighed means that a server could not tell where the entry for an argument lies.
var ErrUnweighed = errors.New("the value has no weight")

// Answers reports whether the directory can tell which rows are equal to a key.
func (u *Valued) Answers(key []driver.Value) bool {
	for i := range u.parts {
		p := &u.parts[i]
		if _, hashes := u.table.Logical.KeyType.Probe(key[i]); key[i] == nil || !p.probes(key[i]) || p.Key && !hashes {
			return false
		}
	}
	return true
}

// Lookups writes one read for each key, which Answers must accept. Most need no server to be placed.
func (u *Valued) Lookups(ctx context.Context, conn Conn, keys [][]driver.Value) ([]Statement, error) {
	equal := make([]string, len(u.parts))
	for i := range u.parts {
		equal[i] = u.parts[i].inDirectory + " = " + u.parts[i].probed()
	}
	sql := "SELECT " + u.stored.columns + " FROM " + u.quoted + " WHERE " + strings.Join(equal, " AND ")
	lookups := make([]Statement, len(keys))
	for i, key := range keys {
		database, err := u.placeKey(ctx, conn, key)
		if err != nil {
			return nil, err
		}
		lookups[i] = Statement{Database: database, Table: u.Directory, SQL: sql, Args: key}
	}
	return lookups, nil
}

func (u *Valued) placeKey(ctx context.Context, conn Conn, key []driver.Value) (database int, err error) {
	var weights, asked []driver.Value
	var items []string
	for i := range u.parts {
		p := &u.parts[i]
		if !slices.Contains(u.hashed, p) {
			continue
		}
		if p.Key {
			hash, _ := u.table.Logical.KeyType.Probe(key[i])
			return u.table.Catalog.EntryDatabase(u.Index, hash), nil
		}
		if own, ok := p.weighsHere(key[i]); ok {
			weights = append(weights, own)
		} else {
			weights, items, asked = append(weights, nil), append(items, p.weighed(p.probed())), append(asked, key[i])
		}
	}
	if items != nil {
		rows, err := conn.Query(ctx, Statement{Database: Anywhere, SQL: "SELECT " + strings.Join(items, ", "), Args: asked})
		if err != nil || slices.Contains(rows[0], nil) {
			return 0, cmp.Or(err, ErrUnweighed)
		}
		for _, v := range rows[0] {
			weights[slices.Index(weights, nil)] = v
		}
	}
	return u.Place(weights)
}

// standing locks and reads whichever entry stands for e's values.
func (u *Unique) standing(ctx context.Context, tx Tx, e Entry) ([]Entry, error) {
	sql := "SELECT " + u.stored.columns + " FROM " + u.quoted + " WHERE " + u.equal
	return tx.Find(ctx, u, Statement{Database: e.Database, Table: u.Directory, SQL: sql, Args: e.Values}, Exclusive, "")
}

func (u *Unique) holds(ctx context.Context, tx Tx, e Entry, lock Lock) (bool, error) {
	t := tx.Logical
	at, ok, err := tx.Locate(e.Owner)
	if err != nil {
		return false, err
	}
	if !ok {
		id, _ := catalog.Integer(e.Owner)
		if _, end := t.Range(t.Slots() - 1); !t.NoID && (id >= int64(end) || at.Slot != catalog.Legacy) {
			return false, refusal.NoTable.Errorf(t.Name, "%w for row %d, which the index %s names; "+
				"run migrations.Maintain, or snowshard reindex if there is no such row", catalog.ErrNoPlace, id, u.Name)
		}
		return false, nil // its period has been dropped
	}
	st := tx.selectRows(at, "1", true)
	st.SQL, st.Args = st.SQL+" WHERE "+u.rowEqual+" AND "+tx.is(tx.address), e.withOwner()
	rows, err := tx.query(ctx, st, lock)
	return len(rows) > 0, err
}

// search looks in every physical table for a row with an entry's values and another owner.
func (u *Unique) search(ctx context.Context, tx Tx, e Entry) (owner driver.Value, found bool, err error) {
	lock := NoLock
	if u.Ring == 1 { // writers have locked home first, so they cannot deadlock over the other databases
		lock = tx.waiting(lock)
	}
	for _, at := range Places(tx.Catalog, tx.Logical, tx.Horizon) {
		st := tx.selectRows(at, tx.address, false)
		st.SQL, st.Args = st.SQL+" WHERE "+u.rowEqual+" AND NOT ("+tx.is(tx.address)+") LIMIT 1", e.withOwner()
		if rows, err := tx.query(ctx, st, lock); err != nil {
			return nil, false, err
		} else if len(rows) > 0 {
			return rows[0][0], true, nil
		}
	}
	return nil, false, nil
}

// searches reports whether rows that have no entry yet must be looked for.
func (u *Unique) searches(tx Tx) bool { return !u.Ready && u.Searchable && !tx.backfilling }
