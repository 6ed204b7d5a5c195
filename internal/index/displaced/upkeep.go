package displaced

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// spacers is how many rows that list nothing divide the range of hashes. A locking lookup
// locks the gap in which its entries would lie, and in an empty table that is every hash.
const spacers = 1 << 10

// Create makes the table in one database, unless it exists.
func Create(ctx context.Context, d dialect.Dialect, conn *sql.Conn) error {
	_, err := conn.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS "+Table+" (hash BIGINT NOT NULL, row_id BIGINT NOT NULL, "+
		"shard INT NOT NULL, logical VARCHAR(64) NOT NULL, PRIMARY KEY (hash, row_id))"+d.DDL().TableOptions())
	if err != nil || d.SQLite {
		return err
	}
	if some, err := dialect.Texts(ctx, conn, "SELECT 1 FROM "+Table+" LIMIT 1"); err != nil || len(some) > 0 {
		return err
	}
	rows := make([]string, spacers)
	for i := range rows {
		rows[i] = fmt.Sprintf("(%d, 0, 0, '')", int64(uint64(i)*(math.MaxUint64/spacers)))
	}
	_, err = conn.ExecContext(ctx, "REPLACE INTO "+Table+" VALUES "+strings.Join(rows, ", "))
	return err
}

// Upkeep works on a list through the library's own connections, while the app runs.
type Upkeep struct {
	List
	Members []*fleet.Database // fleet.Owners
}

// scanRows is how many rows one read of a scan takes.
const scanRows = 5000

// Fill enters the displaced rows of a physical table. It takes no lock, so it may enter one that has just changed.
func (u Upkeep) Fill(ctx context.Context, at catalog.Place) error {
	id := sqltext.Quote(u.Table.ID)
	query := fmt.Sprintf("%s WHERE %s > ? ORDER BY %s LIMIT %d", u.Select(at.Slot), id, id, scanRows)
	for last := int64(0); ; {
		rows, err := read(ctx, u.Members[at.Database].Admin, query, last)
		if err != nil || len(rows) == 0 {
			return err
		}
		for _, st := range u.Add(u.needed(rows)) {
			if _, err := u.Members[st.Database].Admin.ExecContext(ctx, st.SQL, st.Args...); err != nil {
				return err
			}
		}
		last, _ = catalog.Integer(rows[len(rows)-1][0])
	}
}

// needed passes over values that belong nowhere, which Check reports.
func (u Upkeep) needed(rows [][]driver.Value) (all []Entry) {
	for _, row := range rows {
		entries, _ := u.Entries(row)
		all = append(all, entries...)
	}
	return all
}

// Missing returns the entries without which lookups miss rows of a physical table. It reads a database through on.
func (u Upkeep) Missing(
	ctx context.Context, at catalog.Place, on func(database int, do func(dialect.Querier) error) error,
) ([]Entry, error) {
	var needed, found []Entry
	err := on(at.Database, func(q dialect.Querier) error {
		return each(ctx, q, u.Select(at.Slot), nil, func(row []driver.Value) {
			entries, _ := u.Entries(row)
			needed = append(needed, slices.DeleteFunc(entries, func(e Entry) bool { return u.Database(e.Bucket) == at.Database })...)
		})
	})
	if err != nil {
		return nil, err
	}
	for _, st := range u.byKey("SELECT hash, row_id, shard", needed) {
		err := on(st.Database, func(q dialect.Querier) error {
			some, err := readEntries(ctx, q, st.SQL, st.Args...)
			found = append(found, some...)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return Without(needed, found), nil
}

// Places lists the table's physical tables.
func (l List) Places() (places []catalog.Place) {
	for database := range l.Catalog.Databases {
		for slot := range l.Table.Slots() {
			if at := (catalog.Place{Database: database, Slot: slot}); l.Catalog.Holds(l.Table, at) {
				places = append(places, at)
			}
		}
	}
	return places
}

// Sweep removes the entries that no row needs. Those with IDs that the table has no place for go at once.
func (u Upkeep) Sweep(ctx context.Context) error {
	return Scan(ctx, u.Members, u.Table.Name, func(database int, entries []Entry) error {
		byPlace := map[catalog.Place][]Entry{}
		var gone []Entry
		for _, e := range entries {
			if at, ok := u.Catalog.Locate(u.Table, e.ID); ok {
				byPlace[at] = append(byPlace[at], e)
			} else {
				gone = append(gone, e)
			}
		}
		for at, own := range byPlace {
			if err := u.sweep(ctx, database, at, own); err != nil {
				return err
			}
		}
		return u.Delete(ctx, u.Members[database].Admin, gone)
	})
}

// sweep holds the rows' locks while it removes their entries. A writer takes a row's lock first, so none is adding one.
func (u Upkeep) sweep(ctx context.Context, database int, at catalog.Place, entries []Entry) error {
	tx, err := u.Members[at.Database].Admin.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelSerializable})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if u.Dialect.SQLite {
		if _, err := tx.ExecContext(ctx, WriteLock); err != nil {
			return err
		}
	}
	ids := make([]any, len(entries))
	for i, e := range entries {
		ids[i] = int64(e.ID)
	}
	rows, err := read(ctx, tx, u.Select(at.Slot)+" WHERE "+sqltext.Quote(u.Table.ID)+In(len(ids))+" "+u.Dialect.ShareLock(), ids...)
	if err != nil {
		return err
	}
	var on Execer = u.Members[database].Admin
	if database == at.Database {
		on = tx
	}
	if err := u.Delete(ctx, on, Without(entries, u.needed(rows))); err != nil {
		return err
	}
	return tx.Commit()
}

// Execer is a pool or a transaction.
type Execer interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// Delete removes entries of one database.
func (l List) Delete(ctx context.Context, on Execer, entries []Entry) error {
	for _, st := range l.Remove(entries) {
		if _, err := on.ExecContext(ctx, st.SQL, st.Args...); err != nil {
			return err
		}
	}
	return nil
}

// Scan calls do with each batch of a logical table's entries.
func Scan(ctx context.Context, members []*fleet.Database, table string, do func(database int, entries []Entry) error) error {
	query := fmt.Sprintf("SELECT hash, row_id, shard FROM %s WHERE logical = ? AND hash >= ? AND (hash > ? OR row_id > ?) "+
		"ORDER BY hash, row_id LIMIT %d", Table, Batch)
	for database, d := range members {
		for last := (Entry{Bucket: catalog.Bucket{Hash: math.MinInt64}}); d != nil; {
			entries, err := readEntries(ctx, d.Admin, query, strings.ToLower(table), last.Hash, last.Hash, int64(last.ID))
			if err == nil && len(entries) == 0 {
				break
			} else if err == nil {
				last, err = entries[len(entries)-1], do(database, entries)
			}
			if err != nil {
				return fmt.Errorf("database %s: the displaced rows of %s: %w", d.Name, table, err)
			}
		}
	}
	return nil
}

func readEntries(ctx context.Context, q dialect.Querier, query string, args ...any) (entries []Entry, err error) {
	rows, err := read(ctx, q, query, args...)
	for _, row := range rows {
		hash, _ := catalog.Integer(row[0])
		id, _ := catalog.Integer(row[1])
		shard, _ := catalog.Integer(row[2])
		entries = append(entries, Entry{catalog.Bucket{Shard: int(shard), Hash: hash}, idgen.ID(id)})
	}
	return entries, err
}

func read(ctx context.Context, q dialect.Querier, query string, args ...any) (all [][]driver.Value, err error) {
	err = each(ctx, q, query, args, func(row []driver.Value) { all = append(all, row) })
	return all, err
}

// each calls do with every row of a query of three columns.
func each(ctx context.Context, q dialect.Querier, query string, args []any, do func([]driver.Value)) error {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var a, b, c any
		if err := rows.Scan(&a, &b, &c); err != nil {
			return err
		}
		do([]driver.Value{a, b, c})
	}
	return rows.Err()
}
