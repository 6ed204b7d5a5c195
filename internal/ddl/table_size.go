package ddl

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// fill is what is known of a logical table's size in its fullest database.
type fill struct {
	// rows are those of the last physical table.
	rows int64
	// monthly is how many are expected in each month from the present one on.
	monthly int64
}

// extended gives a table the periods through last. Under Auto, the last physical
// table takes a month too unless it is expected to have limit rows by that month's end.
func (f fill) extended(t catalog.TableState, present, last int, limit int64) catalog.TableState {
	for t.Last < last {
		monthsToCome := max(0, t.Last+2-max(present, t.StartOf(t.Last)))
		// A month counts for a row at least, so a limit of 1 gives each its own table.
		full := t.Period != catalog.Auto || max(1, f.rows+f.monthly*int64(monthsToCome)) >= limit
		t.Extend(full)
		if full {
			f.rows = 0
		}
	}
	return t
}

// measure takes the rate from the table that holds the last whole month, since a later one may have just begun.
func (c *Coordinator) measure(ctx context.Context, t *catalog.Table, present int) (f fill, err error) {
	if t.Period != catalog.Auto {
		return f, nil
	}
	whole := min(max(present-1, t.First), t.Last)
	f.rows, err = c.mostRows(ctx, t.Physical(t.Last))
	measured := f.rows
	if err == nil && t.StartOf(whole) != t.StartOf(t.Last) {
		measured, err = c.mostRows(ctx, t.Physical(whole))
	}
	f.monthly = measured / int64(whole-max(t.StartOf(whole), t.First)+1)
	return f, err
}

// mostRows is the size of a physical table in the database where it is largest.
func (c *Coordinator) mostRows(ctx context.Context, table string) (int64, error) {
	rows := make([]int64, len(c.fleet.View.Catalog().Databases))
	err := c.EachMember(ctx, func(database int, conn *sql.Conn) (err error) {
		rows[database], _, err = CountRows(ctx, c.fleet.Dialect, conn, table)
		if dialect.IsMissingTable(err) {
			return nil // A table that someone dropped must not keep the others' next month from them.
		}
		return err
	})
	return slices.Max(rows), err
}

// exactRows is the size up to which a table is counted rather than estimated.
const exactRows = 10_000

// CountRows counts a small physical table, and takes the server's estimate for a large one.
func CountRows(ctx context.Context, d dialect.Dialect, conn *sql.Conn, table string) (rows int64, estimated bool, err error) {
	query := fmt.Sprintf("SELECT COUNT(*) FROM (SELECT 1 FROM %s LIMIT %d) AS few", sqltext.Quote(table), exactRows+1)
	if err := conn.QueryRowContext(ctx, query).Scan(&rows); err != nil || rows <= exactRows {
		return rows, false, err
	}
	size, exact, err := d.DDL().Size(ctx, conn, table)
	return max(rows, size), !exact, err
}
