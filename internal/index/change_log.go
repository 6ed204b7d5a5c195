package index

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"math/rand/v2"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// ChangeLog lists the owners whose rows have been written since they were last copied, while a table is being rebuilt.
//
// A writer adds an entry in the row's own database and transaction, so the entry shows exactly when the change does.
// Each entry has a random key, so no two writers wait for each other. Only the rebuild reads and removes entries.
// An entry's one value is the owner, as Owners reads it.
type ChangeLog struct {
	table  *Table
	stored storage
	Owners Owners
}

func newChangeLog(t *Table, name string) *ChangeLog {
	return &ChangeLog{table: t, stored: storage{table: name}, Owners: OwnersOf(t.dialect, t.Logical.TableState)}
}

func (l *ChangeLog) String() string        { return "the change log" }
func (l *ChangeLog) storage() *storage     { return &l.stored }
func (l *ChangeLog) items() []string       { return []string{l.Owners.Read} }
func (l *ChangeLog) dependsOn(string) bool { return true }

// Databases implements Index. It names none, since a writer needs none but those of its rows.
func (l *ChangeLog) Databases() []int { return nil }

// Lookups implements Index. No statement looks anything up in the log.
func (l *ChangeLog) Lookups(context.Context, Conn, [][]driver.Value) ([]Statement, error) {
	return nil, nil
}

func (l *ChangeLog) holds(context.Context, Tx, Entry, Lock) (bool, error) { return false, nil }

func (l *ChangeLog) entries(row Row, items []driver.Value) ([]Entry, error) {
	return []Entry{{Index: l, Values: items, Database: row.Place.Database}}, nil
}

// add lists every row that the write has touched, whether or not it is still there.
func (l *ChangeLog) add(ctx context.Context, tx Tx, c *change) error {
	clear(c.leaving)
	for _, batch := range tx.batches(slices.CompactFunc(slices.Concat(c.after, c.removed), Entry.is)) {
		st := Statement{Database: batch[0].Database, Table: l.stored.table}
		st.SQL = "INSERT INTO " + sqltext.Quote(st.Table) + " VALUES " + repeat("(?, ?)", ", ", len(batch))
		for _, e := range batch {
			st.Args = append(st.Args, rand.Int64(), e.Values[0])
		}
		if _, err := tx.Conn.Exec(ctx, st); err != nil {
			return err
		}
	}
	return nil
}

// CreateChangeLog makes a table's change log in one database.
func CreateChangeLog(ctx context.Context, d dialect.Dialect, conn *sql.Conn, t catalog.TableState, name string) error {
	_, err := conn.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS "+sqltext.Quote(name)+" (entry BIGINT NOT NULL PRIMARY KEY, "+
		OwnerColumn+" "+OwnersOf(d, t).stored+")"+d.DDL().TableOptions())
	return err
}

// Take removes up to limit committed entries from one database's log, and returns their owners. So it does with
// an error, since some may be gone by then.
func (l *ChangeLog) Take(ctx context.Context, conn *sql.Conn, limit int) (owners []driver.Value, err error) {
	name := sqltext.Quote(l.stored.table)
	rows, err := dialect.Values(ctx, conn, "SELECT entry, "+OwnerColumn+" FROM "+name+" LIMIT ?", limit)
	if err != nil {
		return nil, err
	}
	remove := "DELETE FROM " + name
	if l.table.dialect.HintsIndexes() {
		remove = "DELETE " + name + " FROM " + name + " FORCE INDEX (PRIMARY)" // a scan would wait for open transactions
	}
	for batch := range slices.Chunk(rows, 5*batchRows) {
		entries := make([]any, len(batch))
		for i, row := range batch {
			entries[i], _ = catalog.Integer(row[0])
			owners = append(owners, row[1])
		}
		if _, err := conn.ExecContext(ctx, remove+" WHERE entry IN ("+repeat("?", ", ", len(batch))+")", entries...); err != nil {
			return owners, err
		}
	}
	return owners, nil
}

// Owners is the SQL for a table's owners, in a form that no character set of a connection changes.
type Owners struct {
	// Read gives the owner of a row, and Placeholder takes that value back.
	Read, Placeholder string
	// Text is set if owners that differ in their bytes may be equal.
	Text bool
	// Hexadecimal is set if Read gives the digits of their bytes.
	Hexadecimal bool
	stored      string
}

// OwnersOf returns the Owners of a table. Text is compared in the collation of the column, which the caller must give to Placeholder.
func OwnersOf(d dialect.Dialect, t catalog.TableState) Owners {
	o := Owners{Read: sqltext.Quote(t.Address()), Placeholder: "?", stored: ownerType(d, t)}
	o.Text = t.NoID && t.Key != "" && t.KeyType.Kind != catalog.IntegerKey
	switch {
	case d.SQLite:
	case o.Text:
		o.Read, o.Placeholder, o.stored = "HEX("+o.Read+")", "UNHEX(?)", "MEDIUMTEXT"
		o.Hexadecimal = true
	case o.stored == "BIGINT UNSIGNED":
		o.Placeholder = "CAST(? AS UNSIGNED)"
	default:
		o.Placeholder = "CAST(? AS SIGNED)"
	}
	return o
}
