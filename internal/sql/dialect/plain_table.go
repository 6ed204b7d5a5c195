package dialect

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// NumberFrom has a table's auto-increment column give no number below next.
func (d DDL) NumberFrom(ctx context.Context, q Querier, table string, next int64) error {
	if !d.SQLite {
		_, err := q.ExecContext(ctx, fmt.Sprintf("ALTER TABLE %s AUTO_INCREMENT = %d", sqltext.Quote(table), next))
		return err
	}
	if _, err := q.ExecContext(ctx, "DELETE FROM sqlite_sequence WHERE name = ?", table); err != nil {
		return err
	}
	_, err := q.ExecContext(ctx, "INSERT INTO sqlite_sequence VALUES (?, ?)", table, next-1)
	return err
}

// SharedNames has a row for each name that only one table of the database can give to a check or an index: the name, and that table.
func (d DDL) SharedNames(ctx context.Context, q Querier) ([][]string, error) {
	return Texts(ctx, q, d.pick(
		"SELECT constraint_name, table_name FROM information_schema.table_constraints "+
			"WHERE table_schema = DATABASE() AND constraint_type = 'CHECK'",
		"SELECT name, tbl_name FROM sqlite_master WHERE type = 'index'"))
}

// HasIndexOn reports whether some index of a table starts with a column.
func (d DDL) HasIndexOn(ctx context.Context, q Querier, table, column string) (bool, error) {
	found, err := Texts(ctx, q, d.pick(
		"SELECT 1 FROM information_schema.statistics "+
			"WHERE table_schema = DATABASE() AND table_name = ? AND column_name = ? AND seq_in_index = 1",
		"SELECT 1 FROM pragma_table_info(?1) WHERE pk = 1 AND name = ?2 COLLATE NOCASE UNION ALL "+
			"SELECT 1 FROM pragma_index_list(?1) AS i, pragma_index_info(i.name) AS c WHERE c.seqno = 0 AND c.name = ?2 COLLATE NOCASE"),
		table, column)
	return len(found) > 0, err
}

// ExecPrintedWhole is ExecPrinted for the statements of one table, which it makes with all of its indexes or not at all.
func (d DDL) ExecPrintedWhole(ctx context.Context, conn *sql.Conn, statements []string) error {
	if d.SQLite {
		return inTransaction(ctx, conn, strings.Join(statements, "\n; "))
	}
	return d.ExecPrinted(ctx, conn, statements)
}

// Unlogged says, with the way out, what a table has that a copy of its rows would leave behind. It is empty if there is nothing.
func (d DDL) Unlogged(ctx context.Context, q Querier, table string) (string, error) {
	const trigger, history = "'has a trigger, which would stay behind; drop it'",
		"'has a history, WITH SYSTEM VERSIONING, which would be lost; save that, and DROP SYSTEM VERSIONING'"
	found, err := Texts(ctx, q, d.pick(
		"SELECT "+trigger+" FROM information_schema.triggers WHERE event_object_schema = DATABASE() AND event_object_table = ? UNION ALL "+
			"SELECT "+history+" FROM information_schema.tables "+
			"WHERE table_schema = DATABASE() AND table_name = ? AND table_type = 'SYSTEM VERSIONED'",
		"SELECT "+trigger+" FROM sqlite_master WHERE type = 'trigger' AND tbl_name IN (?, ?)"), table, table)
	if len(found) == 0 {
		return "", err
	}
	return found[0][0], err
}

// CanRefer reports whether the server takes a foreign key from one column to another, as far as their types go.
func (d DDL) CanRefer(child, parent Column) bool {
	return d.SQLite || child.Bits == parent.Bits && child.Unsigned == parent.Unsigned && child.Collation == parent.Collation
}
