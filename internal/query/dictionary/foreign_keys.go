package dictionary

import (
	"cmp"
	"database/sql/driver"
	"slices"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// withKeyRows adds to the query of a view with these columns the rows that it has for the catalog's foreign keys.
func (t *translation) withKeyRows(query string, v view, columns []string) string {
	var arms strings.Builder
	for _, k := range t.catalog.ForeignKeys {
		if k.Native {
			continue
		}
		for _, row := range t.rowsOf(v, k) {
			values := make([]string, len(columns))
			for i, column := range columns {
				values[i] = cmp.Or(row[column], "NULL")
			}
			arms.WriteString(" UNION ALL SELECT " + strings.Join(values, ", "))
		}
	}
	if arms.Len() == 0 {
		return query
	}
	// MySQL spells a result's column as a merged table does, but that of a UNION as the user does.
	return "SELECT * FROM (" + query + arms.String() + ") AS _keyed"
}

// rowsOf gives each row as the SQL for its columns.
func (t *translation) rowsOf(v view, k catalog.ForeignKey) (rows []map[string]string) {
	schema, unstated := literal(t.dialect().Schema), catalog.Action(t.dialect().UnstatedAction())
	row := func(more ...string) {
		values := map[string]string{
			"CONSTRAINT_CATALOG": "'def'", "CONSTRAINT_SCHEMA": schema, "CONSTRAINT_NAME": literal(k.Name),
			"TABLE_CATALOG": "'def'", "TABLE_SCHEMA": schema, "TABLE_NAME": literal(k.Table), "REFERENCED_TABLE_NAME": literal(k.Parent),
		}
		for pair := range slices.Chunk(more, 2) {
			values[pair[0]] = pair[1]
		}
		rows = append(rows, values)
	}
	switch v.name {
	case "TABLE_CONSTRAINTS":
		row("CONSTRAINT_TYPE", "'FOREIGN KEY'", "ENFORCED", "'YES'")
	case "REFERENTIAL_CONSTRAINTS":
		row("UNIQUE_CONSTRAINT_CATALOG", "'def'", "UNIQUE_CONSTRAINT_SCHEMA", schema, "MATCH_OPTION", "'NONE'",
			"UNIQUE_CONSTRAINT_NAME", literal(cmp.Or(k.Index, "PRIMARY")),
			"UPDATE_RULE", literal(string(cmp.Or(k.OnUpdate, unstated))), "DELETE_RULE", literal(string(cmp.Or(k.OnDelete, unstated))))
	case "KEY_COLUMN_USAGE":
		for i, column := range k.Columns {
			position := "CAST(" + strconv.Itoa(i+1) + " AS UNSIGNED)"
			if t.dialect().MariaDB {
				position = strconv.Itoa(i + 1)
			}
			row("COLUMN_NAME", literal(column), "ORDINAL_POSITION", position, "POSITION_IN_UNIQUE_CONSTRAINT", position,
				"REFERENCED_TABLE_SCHEMA", schema, "REFERENCED_COLUMN_NAME", literal(k.References[i]))
		}
	}
	return rows
}

// showKeys has a SHOW CREATE TABLE of any table, once it is patched otherwise, list the catalog's foreign keys.
func (t *translation) showKeys() {
	if t.catalog == nil || len(t.catalog.ForeignKeys) == 0 {
		return
	}
	first := t.patch
	t.patch = func(row []driver.Value) {
		if first != nil {
			first(row)
		}
		if keys := t.catalog.KeysFrom(dialect.AsText(row[0])); keys != nil && len(row) == 2 {
			row[1] = []byte(ddl.WithKeys(t.dialect(), dialect.AsText(row[1]), keys))
		}
	}
}
