package ddl

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Rebuild makes a change for which SQLite has no ALTER TABLE. Create makes the table spare with the new definition.
// The table keeps the indexes whose columns are left.
func Rebuild(ctx context.Context, f *fleet.Fleet, name, spare, create string) error {
	e := edit{apply: func(ctx context.Context, conn *sql.Conn, table string, _ Definition) error {
		return redefine(ctx, f.Dialect, conn, table, spare, create)
	}}
	return changing(ctx, f, name, func(ctx context.Context, c *Coordinator) error { return c.alter(ctx, name, e) })
}

func redefine(ctx context.Context, d dialect.Dialect, conn *sql.Conn, table, spare, create string) error {
	old, err := d.DDL().Definition(ctx, conn, table)
	if err != nil {
		return err
	}
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := tx.ExecContext(ctx, create); err != nil {
		return err
	}
	columns, err := d.DDL().Columns(ctx, tx, spare)
	if err != nil {
		return err
	}
	stored := storedColumns(columns)
	const steps = "INSERT INTO %[1]s (%[3]s) SELECT %[3]s FROM %[2]s; DROP TABLE %[2]s; ALTER TABLE %[1]s RENAME TO %[2]s"
	if _, err := tx.ExecContext(ctx, fmt.Sprintf(steps, sqltext.Quote(spare), sqltext.Quote(table), strings.Join(stored, ", "))); err != nil {
		return err
	}
	for _, index := range old[1:] {
		if _, err := tx.ExecContext(ctx, index); err != nil && !dialect.IsUnknownColumn(err) {
			return err
		}
	}
	return tx.Commit()
}
