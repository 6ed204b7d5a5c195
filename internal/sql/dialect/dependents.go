package dialect

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Dependent is a foreign key, trigger, view, routine or event that names a table.
// It would stay with the table if that were renamed, or fail.
type Dependent struct {
	// Name is such as "the trigger audit".
	Name string
	// Unread is set if the user may not see its text, so that it may or may not name the table.
	Unread bool
	// LocalKey is set for a foreign key within the schema.
	LocalKey bool
	// LocalView is set for a view within the schema.
	LocalView bool
	// Text is its SQL. That of a server's trigger starts with the name of its table, and words such as BEFORE INSERT.
	Text string
}

// storedSQL lists the kind, schema, name and text of everything that holds SQL. The text of a foreign key is its parent's name.
// The servers' own schemas are left out.
const storedSQL = `SELECT * FROM (
	SELECT 'foreign key' AS kind, constraint_schema AS place, constraint_name AS name,
		CONCAT(unique_constraint_schema, '.', referenced_table_name) AS body FROM information_schema.referential_constraints
	UNION ALL SELECT 'trigger', trigger_schema, trigger_name,
		CONCAT(event_object_table, ' ', action_timing, ' ', event_manipulation, ' ', action_statement) FROM information_schema.triggers
	UNION ALL SELECT 'view', table_schema, table_name, view_definition FROM information_schema.views
	UNION ALL SELECT LOWER(routine_type), routine_schema, routine_name, routine_definition FROM information_schema.routines
	UNION ALL SELECT 'event', event_schema, event_name, event_definition FROM information_schema.events
) AS objects WHERE place NOT IN ('sys', 'mysql')`

const storedSQLite = `SELECT type, '', name, sql FROM sqlite_master WHERE type IN ('trigger', 'view')
	UNION SELECT 'foreign key of', '', m.name, f."table" FROM sqlite_master m, pragma_foreign_key_list(m.name) f WHERE m.type = 'table'`

// Dependents lists those of a table, in any schema of its server that the user can see.
func Dependents(ctx context.Context, d Dialect, q Querier, table string) (found []Dependent, err error) {
	rows, err := Texts(ctx, q, d.pick(storedSQL, storedSQLite))
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		kind, schema, name, text := row[0], row[1], row[2], row[3]
		local := d.SQLite || schema == d.Schema
		if !local {
			name = schema + "." + name
		}
		unread := local && text == ""
		if unread {
			placeholder, err := Placeholders{d, q}.Has(ctx, name)
			if err != nil {
				return nil, err
			}
			unread = !placeholder
		}
		// MySQL writes the schema before each table of a view.
		if unread || namesTable(text, d.Schema, table, local && (d.SQLite || kind != "view")) {
			found = append(found, Dependent{
				Name: "the " + kind + " " + name, Unread: unread, Text: text,
				LocalKey: local && strings.HasPrefix(kind, "foreign key"), LocalView: local && kind == "view",
			})
		}
	}
	return found, nil
}

// qualifiedName matches a name with its qualifiers, and the operator after it that shows a column.
var qualifiedName = regexp.MustCompile("((?:`[^`]+`|[\\pL\\pN_$@]+)(?:[\"\\]]?\\s*\\.\\s*[\"\\[]?(?:`[^`]+`|[\\pL\\pN_$]+))*)\\s*([=<>+]?)")

// namesTable reports whether SQL may name a table. It reads strings too, which a routine can PREPARE, and which
// information_schema does not always quote as they were. Local is set if the SQL runs in the table's schema.
func namesTable(text, schema, table string, local bool) bool {
	if qualifiedName.FindString(table) != table {
		return local && strings.Contains(text, table) || strings.Contains(text, sqltext.Quote(schema)+"."+sqltext.Quote(table))
	}
	return slices.ContainsFunc(qualifiedName.FindAllStringSubmatch(text, -1), func(match []string) bool {
		parts := strings.Split(match[1], ".")
		for i := range parts {
			parts[i] = strings.Trim(parts[i], "`\"[] \t\r\n")
		}
		switch {
		case match[2] != "":
			return false
		case len(parts) == 1:
			return local && strings.EqualFold(parts[0], table)
		}
		return strings.EqualFold(parts[0], schema) && strings.EqualFold(parts[1], table)
	})
}

// NarrowColumn is an integer column that cannot hold a 64-bit ID.
type NarrowColumn struct {
	Table, Name, Type string
	// Parent is the table that its foreign key leads to, if it has one.
	Parent string
}

// NarrowColumns lists those of a database's tables. SQLite has none.
func NarrowColumns(ctx context.Context, d Dialect, q Querier) (columns []NarrowColumn, err error) {
	if d.SQLite {
		return nil, nil
	}
	keys, err := Texts(ctx, q, `SELECT table_name, column_name, referenced_table_name FROM information_schema.key_column_usage
		WHERE table_schema = DATABASE() AND referenced_table_schema = DATABASE()`)
	if err != nil {
		return nil, err
	}
	parents := map[[2]string]string{}
	for _, key := range keys {
		parents[[2]string(key)] = key[2]
	}
	rows, err := Texts(ctx, q, `SELECT table_name, column_name, UPPER(data_type) FROM information_schema.columns
		WHERE table_schema = DATABASE() AND data_type IN ('tinyint', 'smallint', 'mediumint', 'int') AND table_name NOT IN
			(SELECT table_name FROM information_schema.views WHERE table_schema = DATABASE())
		ORDER BY 1, ordinal_position`)
	for _, row := range rows {
		columns = append(columns, NarrowColumn{row[0], row[1], row[2], parents[[2]string(row)]})
	}
	return columns, err
}
