package dialect

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Querier is a *sql.DB or a *sql.Conn.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// Texts returns the rows of a query as text, with NULL as the empty text.
func Texts(ctx context.Context, q Querier, query string, args ...any) (all [][]string, err error) {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	names, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	values, pointers := make([]sql.NullString, len(names)), make([]any, len(names))
	for i := range values {
		pointers[i] = &values[i]
	}
	for rows.Next() {
		if err := rows.Scan(pointers...); err != nil {
			return nil, err
		}
		row := make([]string, len(values))
		for i, v := range values {
			row[i] = v.String
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

// Tables is a set of table names, in any case.
type Tables map[string]string

// Find returns a name as the server spells it, or the empty text.
func (t Tables) Find(name string) string { return t[strings.ToLower(name)] }

// Tables lists the tables and views of a database.
func (d Dialect) Tables(ctx context.Context, q Querier) (Tables, error) {
	rows, err := Texts(ctx, q, d.pick("SHOW TABLES", "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"))
	tables := Tables{}
	for _, row := range rows {
		tables[strings.ToLower(row[0])] = row[0]
	}
	return tables, err
}

// Definition returns the statements that would make a table anew, CREATE TABLE first.
// They are to be read in the dialect Printed, and run with ExecPrinted.
func (d Dialect) Definition(ctx context.Context, q Querier, table string) (statements []string, err error) {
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
func (d Dialect) Transactional(ctx context.Context, q Querier, table string) (bool, error) {
	if d.SQLite {
		return true, nil
	}
	rows, err := Texts(ctx, q, `SELECT 1 FROM information_schema.tables t JOIN information_schema.engines e ON e.engine = t.engine
		WHERE t.table_schema = DATABASE() AND t.table_name = ? AND e.xa = 'YES'`, table)
	return len(rows) > 0, err
}

// Dependents describes the foreign keys, triggers and views that would stay
// with a table if it were renamed, and so see only part of a sharded table's rows.
func (d Dialect) Dependents(ctx context.Context, q Querier, table string) (found []string, err error) {
	if !d.SQLite {
		rows, err := Texts(ctx, q, `SELECT 'the foreign key', constraint_name FROM information_schema.referential_constraints
				WHERE unique_constraint_schema = DATABASE() AND referenced_table_name = ?
			UNION ALL SELECT 'the trigger', trigger_name FROM information_schema.triggers
				WHERE event_object_schema = DATABASE() AND event_object_table = ?
			UNION ALL SELECT 'the view', table_name FROM information_schema.views
				WHERE table_schema = DATABASE() AND LOCATE(?, view_definition)`,
			table, table, sqltext.Quote(d.Schema)+"."+sqltext.Quote(table))
		for _, row := range rows {
			found = append(found, row[0]+" "+row[1])
		}
		return found, err
	}
	rows, err := Texts(ctx, q, `SELECT 'the ' || type, name, sql FROM sqlite_master WHERE type IN ('trigger', 'view')
		UNION SELECT 'a foreign key of', m.name, '"' || f."table" || '"'
		FROM sqlite_master m, pragma_foreign_key_list(m.name) f WHERE m.type = 'table'`)
	names := func(t sqltext.Token) bool { return t.IsName() && strings.EqualFold(t.Unquoted(), table) }
	for _, row := range rows {
		if slices.ContainsFunc(sqltext.Tokens(d.Syntax, row[2]), names) {
			found = append(found, row[0]+" "+row[1])
		}
	}
	return found, err
}

// Size returns a table's number of rows, or the server's guess where counting them would be slow.
func (d Dialect) Size(ctx context.Context, conn *sql.Conn, table string) (rows int64, exact bool, err error) {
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
