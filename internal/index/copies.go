package index

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"slices"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// Copies are those of a reference table: an index whose entries are whole rows, and lie in every database.
//
// A row is locked at home before it is written anywhere else, and what is carried is always what home has stored. So it does no
// harm to carry a row that has not changed, and writers, a backfill and a repair need not know of each other.
type Copies struct {
	Table     string
	Blueprint *dialect.Blueprint
	Databases []int
	Dialect   dialect.Dialect
}

func (c Copies) tx(conn Conn) Tx { return Tx{Table: &Table{dialect: c.Dialect}, Conn: conn} }

func (c Copies) read(ctx context.Context, conn Conn, database int, query dialect.Bound, lock Lock) ([][]driver.Value, error) {
	tx := c.tx(conn)
	if lock != NoLock {
		lock = tx.waiting(lock)
	}
	rows, err := tx.query(ctx, Statement{Database: database, SQL: query.SQL, Args: query.Args}, lock)
	keyless := func(row []driver.Value) bool {
		return slices.ContainsFunc(c.Blueprint.PrimaryKey(), func(column int) bool { return row[column] == nil })
	}
	if slices.ContainsFunc(rows, keyless) {
		return nil, refusal.Value.Errorf(c.Table, "a row has NULL in its primary key, so its copies could not be found; give it a value")
	}
	return rows, err
}

// Key is equal for images whose primary keys are equal byte for byte.
func (c Copies) Key(image []driver.Value) string {
	var key []byte
	for _, column := range c.Blueprint.PrimaryKey() {
		key = fmt.Appendf(key, "%#v,", image[column])
	}
	return string(key)
}

// Carry gives every copy the rows that home has under the keys of some images, and takes away those that it has not.
func (c Copies) Carry(ctx context.Context, conn Conn, keys [][]driver.Value) error {
	for batch := range slices.Chunk(keys, batchRows) {
		query, err := c.Blueprint.WithKeys(c.Table, batch)
		if err != nil {
			return err
		}
		rows, err := c.read(ctx, conn, catalog.Home, query, Shared)
		if err != nil {
			return err
		}
		if err := c.store(ctx, conn, c.Databases, c.except(batch, rows, c.Key), rows); err != nil {
			return err
		}
	}
	return nil
}

// except returns the images that none of the others is identical to.
func (c Copies) except(images, others [][]driver.Value, identity func([]driver.Value) string) [][]driver.Value {
	known := make(map[string]bool, len(others))
	for _, image := range others {
		known[identity(image)] = true
	}
	return slices.DeleteFunc(slices.Clone(images), func(image []driver.Value) bool { return known[identity(image)] })
}

// store deletes first, since a key that is gone may equal one that is there. A row that a REPLACE pushes
// out of a copy's unique index has changed or gone at home too, and so is stored anew or not at all.
func (c Copies) store(ctx context.Context, conn Conn, databases []int, gone, rows [][]driver.Value) error {
	var statements []dialect.Bound
	for batch := range dialect.ImageBatches(gone) {
		st, err := c.Blueprint.Delete(c.Table, c.Blueprint.PrimaryKey(), batch)
		if err != nil {
			return err
		}
		statements = append(statements, st)
	}
	for batch := range dialect.ImageBatches(rows) {
		st, err := c.Blueprint.Replace(c.Table, batch)
		if err != nil {
			return refusal.Value.Errorf(c.Table, "%w; store a shorter one, or raise the servers' max_allowed_packet", err)
		}
		statements = append(statements, st)
	}
	for _, database := range databases {
		for _, st := range statements {
			if _, err := conn.Exec(ctx, Statement{Database: database, Table: c.Table, SQL: st.SQL, Args: st.Args}); err != nil {
				return err
			}
		}
	}
	return nil
}

// difference is where one copy departs from a page of home's rows.
type difference struct {
	database int
	// surplus are its rows whose keys the page lacks, and lacking are the page's rows that it does not have byte for byte.
	surplus, lacking [][]driver.Value
	// partial is set if it has more rows in that range than were read. Lacking is then empty.
	partial bool
}

// compare reads the page of home's rows that follows an image, and the same range of each copy. Last is nil at the table's end.
func (c Copies) compare(
	ctx context.Context, conn Conn, after []driver.Value, lock Lock,
) (found []difference, last []driver.Value, _ error) {
	page := func(database int, through []driver.Value, limit int) ([][]driver.Value, error) {
		query, err := c.Blueprint.Page(c.Table, after, through, limit)
		if err != nil {
			return nil, err
		}
		return c.read(ctx, conn, database, query, lock)
	}
	rows, err := page(catalog.Home, nil, batchRows)
	if err != nil {
		return nil, nil, err
	}
	if len(rows) == batchRows {
		last = rows[batchRows-1]
	}
	for _, database := range c.Databases {
		copied, err := page(database, last, 2*batchRows)
		if err != nil {
			return nil, nil, err
		}
		d := difference{database: database, surplus: c.except(copied, rows, c.Key), partial: len(copied) == 2*batchRows}
		if !d.partial {
			d.lacking = c.except(rows, copied, func(image []driver.Value) string { return fmt.Sprintf("%#v", image) })
		}
		if len(d.surplus)+len(d.lacking) > 0 {
			found = append(found, d)
		}
	}
	return found, last, nil
}

// levelPage makes the copies equal to home's next page, and returns that page's last row.
func (c Copies) levelPage(ctx context.Context, conn Conn, after []driver.Value) ([]driver.Value, error) {
	for {
		differences, last, err := c.compare(ctx, conn, after, Shared)
		if err != nil {
			return nil, err
		}
		for _, d := range differences {
			// Where gaps are not locked, home may have gained such a row since.
			one := c
			one.Databases = []int{d.database}
			if err := one.Carry(ctx, conn, d.surplus); err != nil {
				return nil, err
			}
			if err := c.store(ctx, conn, one.Databases, nil, d.lacking); err != nil {
				return nil, err
			}
		}
		if !slices.ContainsFunc(differences, func(d difference) bool { return d.partial }) {
			return last, nil
		}
	}
}

// Level makes every copy equal to home's table, within one transaction. It is for a write whose rows are not known.
func (c Copies) Level(ctx context.Context, conn Conn) (err error) {
	for after := []driver.Value(nil); ; {
		if after, err = c.levelPage(ctx, conn, after); err != nil || after == nil {
			return err
		}
	}
}

// scan runs work on each page, in a short transaction of its own. If first is NoLock, it passes over those that then seem equal.
func (c Copies) scan(ctx context.Context, pools []*sql.DB, first Lock, work func(Conn, []driver.Value) ([]driver.Value, error)) error {
	s := NewScanner(&Table{dialect: c.Dialect}, pools, time.Time{}, false)
	defer s.Close()
	for after := []driver.Value(nil); ; {
		var (
			differences []difference
			last        []driver.Value
			err         error
		)
		if first == NoLock {
			err = s.step(ctx, func() (err error) {
				differences, last, err = c.compare(ctx, &s.conns, after, NoLock)
				return err
			})
		}
		if err == nil && (first != NoLock || differences != nil) {
			err = s.step(ctx, func() (err error) {
				last, err = work(&s.conns, after)
				return err
			})
		}
		if err != nil || last == nil {
			return err
		}
		after = last
	}
}

// Backfill is Level beside live traffic. It takes a pool for each database, and waits for the writes that are under way.
func (c Copies) Backfill(ctx context.Context, pools []*sql.DB) error {
	return c.scan(ctx, pools, Shared, func(conn Conn, after []driver.Value) ([]driver.Value, error) { return c.levelPage(ctx, conn, after) })
}

// Differing counts, by database, the rows in which a copy differs from home's table. It may count too few of many.
func (c Copies) Differing(ctx context.Context, pools []*sql.DB) (map[int]int, error) {
	rows := map[int]int{}
	return rows, c.scan(ctx, pools, NoLock, func(conn Conn, after []driver.Value) ([]driver.Value, error) {
		differences, last, err := c.compare(ctx, conn, after, Shared) // which waits for the rest of a commit
		for _, d := range differences {
			rows[d.database] += len(d.surplus) + len(d.lacking)
		}
		return last, err
	})
}
