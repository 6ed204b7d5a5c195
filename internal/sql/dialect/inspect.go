package dialect

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/querier"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Querier is what inspects a server.
type Querier = querier.Querier

// Texts returns the rows of a query as text, with NULL as the empty text.
func Texts(ctx context.Context, q Querier, query string, args ...any) (all [][]string, err error) {
	rows, err := scanAll[sql.NullString](ctx, q, query, args)
	for _, values := range rows {
		row := make([]string, len(values))
		for i, v := range values {
			row[i] = v.String
		}
		all = append(all, row)
	}
	return all, err
}

// Values returns the rows of a query as the driver gives them.
func Values(ctx context.Context, q Querier, query string, args ...any) ([][]any, error) {
	return scanAll[any](ctx, q, query, args)
}

func scanAll[Value any](ctx context.Context, q Querier, query string, args []any) (all [][]Value, err error) {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	names, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	for rows.Next() {
		row, pointers := make([]Value, len(names)), make([]any, len(names))
		for i := range row {
			pointers[i] = &row[i]
		}
		if err := rows.Scan(pointers...); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

// AsText gives a driver's value as Texts would.
func AsText(v driver.Value) string {
	switch v := v.(type) {
	case nil:
		return ""
	case []byte:
		return string(v)
	}
	return fmt.Sprint(v)
}

// AsTexts is AsText for each value of some rows.
func AsTexts(rows [][]driver.Value) [][]string {
	all := make([][]string, len(rows))
	for i, row := range rows {
		for _, v := range row {
			all[i] = append(all[i], AsText(v))
		}
	}
	return all
}

// Tables is a set of table names, in any case.
type Tables map[string]string

// Find returns a name as the server spells it, or the empty text.
func (t Tables) Find(name string) string { return t[strings.ToLower(name)] }

// Tables lists the tables and views of a database.
func (d DDL) Tables(ctx context.Context, q Querier) (Tables, error) {
	rows, err := Texts(ctx, q, d.pick("SHOW TABLES", "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"))
	tables := Tables{}
	for _, row := range rows {
		tables[strings.ToLower(row[0])] = row[0]
	}
	return tables, err
}

// Definition returns the statements that would make a table anew, CREATE TABLE first.
// They are to be read in the dialect Printed, and run with ExecPrinted.
func (d DDL) Definition(ctx context.Context, q Querier, table string) (statements []string, err error) {
	var rows [][]string
	if !d.SQLite {
		err = d.whilePrinting(ctx, q, func(q Querier) (err error) {
			rows, err = Texts(ctx, q, "SHOW CREATE TABLE "+sqltext.Quote(table))
			return err
		})
	} else if _, err = Texts(ctx, q, "SELECT 1 FROM "+sqltext.Quote(table)+" LIMIT 0"); err == nil {
		rows, err = Texts(ctx, q, `SELECT name, sql FROM sqlite_master
			WHERE tbl_name = ? COLLATE NOCASE AND type IN ('table', 'index') AND sql IS NOT NULL ORDER BY type DESC, name`, table)
	}
	for _, row := range rows {
		statements = append(statements, row[1])
	}
	return statements, err
}

// Transactional reports whether a table's writes can be rolled back, and prepared where the server has XA.
func (d DDL) Transactional(ctx context.Context, q Querier, table string) (bool, error) {
	if d.SQLite {
		return true, nil
	}
	rows, err := Texts(ctx, q, `SELECT 1 FROM information_schema.tables t JOIN information_schema.engines e ON e.engine = t.engine
		WHERE t.table_schema = DATABASE() AND t.table_name = ? AND e.xa = 'YES'`, table)
	return len(rows) > 0, err
}

// Size returns a table's number of rows, or the server's guess where counting them would be slow.
func (d DDL) Size(ctx context.Context, conn *sql.Conn, table string) (rows int64, exact bool, err error) {
	if d.SQLite {
		err = conn.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+sqltext.Quote(table)).Scan(&rows)
		return rows, true, err
	}
	// MySQL otherwise answers from a cache that is up to a day old.
	if _, err := conn.ExecContext(ctx, "SET @snowshard = 0 /*!80003 , information_schema_stats_expiry = 0 */"); err != nil {
		return 0, false, err
	}
	const guess = "SELECT COALESCE(MAX(table_rows), 0) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = ?"
	err = conn.QueryRowContext(ctx, guess, table).Scan(&rows)
	return rows, false, err
}
