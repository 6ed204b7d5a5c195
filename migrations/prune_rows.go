package migrations

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// rowsAtOnce bounds the rows that one DELETE of Prune locks and logs.
const rowsAtOnce = 1000

// deleteRange deletes, in every database, the rows of a physical table with lowest <= ID < bound.
func deleteRange(ctx context.Context, c *ddl.Coordinator, table, idColumn string, lowest, bound int64) error {
	rest := fmt.Sprintf("FROM %s WHERE %s BETWEEN ? AND ?", sqltext.Quote(table), sqltext.Quote(idColumn))
	chunkEnd := fmt.Sprintf("SELECT %[1]s %[2]s ORDER BY %[1]s LIMIT 1 OFFSET %[3]d", sqltext.Quote(idColumn), rest, rowsAtOnce-1)
	return c.EachMember(ctx, func(_ int, conn *sql.Conn) error {
		for from := lowest; from < bound; {
			through := bound - 1
			if err := conn.QueryRowContext(ctx, chunkEnd, from, through).Scan(&through); dialect.IsMissingTable(err) {
				return nil // home keeps no stand-in for a table of old IDs once it has been split
			} else if err != nil && !errors.Is(err, sql.ErrNoRows) {
				return err
			}
			if _, err := conn.ExecContext(ctx, "DELETE "+rest, from, through); err != nil {
				return err
			}
			from = through + 1
		}
		return nil
	})
}
