package dialect

import (
	"context"
	"database/sql"
	"slices"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// AlterAndRename runs DDL on a table and renames it, both or neither. The DDL may be empty. On MySQL it is an ALTER TABLE,
// which fails unless the server can use the algorithm, if one is named.
func (d DDL) AlterAndRename(ctx context.Context, conn *sql.Conn, ddl, algorithm, from, to string) error {
	switch {
	case ddl == "":
		return d.Rename(ctx, conn, []string{from}, []string{to})
	case d.SQLite:
		return inTransaction(ctx, conn, ddl+"; ALTER TABLE "+sqltext.Quote(from)+" RENAME TO "+sqltext.Quote(to))
	case algorithm != "":
		ddl += ", ALGORITHM = " + algorithm
	}
	_, err := conn.ExecContext(ctx, ddl+", RENAME TO "+sqltext.Quote(to))
	return err
}

// inTransaction is for SQLite, where DDL can be rolled back. A transaction that had only read could not wait for a writer.
func inTransaction(ctx context.Context, conn *sql.Conn, statements string) error {
	_, err := conn.ExecContext(ctx, "BEGIN IMMEDIATE; "+statements+"; COMMIT")
	if err != nil {
		_, _ = conn.ExecContext(context.WithoutCancel(ctx), "ROLLBACK") // which fails if nothing had begun
	}
	return err
}

// LacksAlgorithm reports that a server cannot make a change to a table in the way that was asked for.
func LacksAlgorithm(err error) bool { return is(err, "", 1845, 1846, 1118, 4092, 4158) }

// OutOfRowVersions reports that one of some tables has had as many instant changes of its columns as MySQL
// allows between two rebuilds. It is false if the user may not ask.
func (d DDL) OutOfRowVersions(ctx context.Context, q Querier, tables []string) (bool, error) {
	if d.SQLite || d.MariaDB {
		return false, nil
	}
	rows, err := Texts(ctx, q, "SELECT SUBSTRING_INDEX(SUBSTRING_INDEX(name, '/', -1), '#', 1) FROM information_schema.innodb_tables "+
		"WHERE total_row_versions >= 64 AND SUBSTRING_INDEX(name, '/', 1) = DATABASE()")
	if IsDenied(err) {
		return false, nil
	}
	return slices.ContainsFunc(rows, func(row []string) bool { return slices.Contains(tables, row[0]) }), err
}

// DropIndex drops an index of a table.
func (d DDL) DropIndex(table, index string) string {
	return "DROP INDEX " + sqltext.Quote(index) + d.pick(" ON "+sqltext.Quote(table), "")
}

// Variables returns the session variables that decide what DDL does, the time among them.
func (d DDL) Variables(ctx context.Context, conn *sql.Conn) (map[string]string, error) {
	if d.SQLite {
		return nil, nil
	}
	rows, err := Texts(ctx, conn, "SHOW SESSION VARIABLES WHERE variable_name IN ('timestamp', 'time_zone', 'sql_mode', "+
		"'character_set_client', 'collation_connection', 'default_collation_for_utf8mb4', 'explicit_defaults_for_timestamp', "+
		"'innodb_strict_mode', 'sql_require_primary_key', 'old_mode')")
	variables := map[string]string{}
	for _, row := range rows {
		variables[row[0]] = row[1]
	}
	return variables, err
}

// Under runs work with the values of Variables, and then lets the connection's clock run again.
func (d DDL) Under(ctx context.Context, conn *sql.Conn, variables map[string]string, work func() error) error {
	own, err := d.Variables(ctx, conn)
	if err != nil {
		return err
	}
	for name, present := range own {
		value, ok := variables[name]
		if !ok || value == present {
			continue
		}
		var err error
		if seconds, invalid := strconv.ParseFloat(value, 64); name == "timestamp" && invalid == nil {
			_, err = conn.ExecContext(ctx, "SET timestamp = "+strconv.FormatFloat(seconds, 'f', 6, 64))
		} else {
			_, err = conn.ExecContext(ctx, "SET SESSION "+name+" = ?", value)
		}
		// Under secure_timestamp each table has its own time.
		if err != nil && (name != "timestamp" || !IsDenied(err) && !IsReadOnly(err)) {
			return err
		}
	}
	err = work()
	if len(own) > 0 {
		_, _ = conn.ExecContext(ctx, "SET timestamp = DEFAULT") // a lost connection shows at its next use
	}
	return err
}

// ForCopying lets INSERT … SELECT read committed rows with no lock, and count only the warnings that strict mode minds.
func (d DDL) ForCopying() []string {
	if d.SQLite {
		return nil
	}
	return []string{"SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED", "SET sql_notes = 0, sql_safe_updates = 0, sql_big_selects = 1"}
}

// Warned reports whether the connection's last statement has left a warning.
func (d DDL) Warned(ctx context.Context, conn *sql.Conn) (warned bool, err error) {
	if !d.SQLite {
		err = conn.QueryRowContext(ctx, "SELECT @@warning_count > 0").Scan(&warned)
	}
	return warned, err
}

// InsertOrFail starts an INSERT that fails on a duplicate, whatever the table's definition says of conflicts.
func (d DDL) InsertOrFail() string { return d.pick("INSERT INTO ", "INSERT OR ABORT INTO ") }

// CopyExactly runs an INSERT … SELECT between columns of equal types, which takes whatever they hold under any sql_mode.
func (d DDL) CopyExactly(ctx context.Context, conn *sql.Conn, insert string, args []any) (result sql.Result, err error) {
	err = d.whilePrinting(ctx, conn, func(q Querier) (err error) {
		result, err = q.ExecContext(ctx, insert, args...)
		return err
	})
	return result, err
}

// AssignsAsAlterDoes reports whether an INSERT that leaves no warning stores a value of one column in another as ALTER TABLE would.
// The two differ in many corners: an ALTER keeps the zeros of ZEROFILL in a text, and an INSERT prints a FLOAT with more digits.
func (d DDL) AssignsAsAlterDoes(from, to Column) bool {
	if d.SQLite || from.family() == to.family() && from.Declared == to.Declared {
		return true
	}
	among := func(families ...string) bool { return slices.Contains(families, from.family()) }
	switch to.family() {
	case "integer":
		return among("integer") || (to.Bits != 64 || !to.Unsigned) && (among("decimal", "float") || among("text") && !d.MariaDB)
	case "decimal":
		return among("integer", "decimal", "float", "text")
	case "float":
		// MySQL's INSERT passes over the limits of a DOUBLE(6,1).
		return among("integer", "decimal", "float", "text") && !strings.ContainsAny(to.Declared, "( ")
	case "text":
		return among("integer", "decimal", "text", "enum", "date", "timestamp", "json") && !strings.Contains(from.Declared, " zerofill")
	case "bytes":
		return among("bytes")
	case "date":
		return among("date", "timestamp", "text")
	case "timestamp":
		return among("date", "text")
	case "json":
		return among("text")
	case "enum":
		// An invalid value reads as the empty text.
		return among("text") || among("enum") && !strings.Contains(to.Declared, "''")
	}
	return false
}

// family names the types that a server converts alike.
func (c Column) family() string {
	name, _, _ := strings.Cut(strings.ReplaceAll(c.Declared, " ", "("), "(")
	switch {
	case c.Bits > 0:
		return "integer"
	case c.Text && c.Collation != "":
		return "text"
	case c.Text:
		return "bytes"
	case name == "datetime":
		return "date"
	case name == "double":
		return "float"
	}
	return name
}

// InCollation gives bytes, or the text of another column, the character set and collation of a column of MySQL or MariaDB.
func (c Column) InCollation(value string) string {
	if c.Collation == "" {
		return "CAST(" + value + " AS BINARY)"
	}
	charset, _, _ := strings.Cut(c.Collation, "_")
	return "CONVERT(" + value + " USING " + charset + ") COLLATE " + c.Collation
}

// OlderThanTable returns the error that InnoDB gives to a transaction whose snapshot is older than a table.
func OlderThanTable() error {
	return serverError(1412, "HY000", "Table definition has changed, please retry transaction")
}
