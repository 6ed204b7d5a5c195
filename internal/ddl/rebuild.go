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
// Each physical table is copied into that and replaced by it, and keeps the indexes whose columns are left.
func Rebuild(ctx context.Context, f *fleet.Fleet, name, spare, create string) error {
	return Locked(ctx, f, func(ctx context.Context, c *Coordinator) error {
		_, t, err := f.View.Table(ctx, name)
		if err != nil {
			return err
		}
		rule, _ := ruleOf(ctx, f, name)
		return c.alter(ctx, rule, t, nil, func(Definition) step {
			return func(ctx context.Context, _ *fleet.Database, conn *sql.Conn, table string) error {
				return rebuild(ctx, f.Dialect, conn, table, spare, create)
			}
		})
	})
}

func rebuild(ctx context.Context, d dialect.Dialect, conn *sql.Conn, table, spare, create string) error {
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
	var stored []string
	for _, column := range columns {
		if !column.Computed {
			stored = append(stored, sqltext.Quote(column.Name))
		}
	}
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
