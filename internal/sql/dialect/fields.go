package dialect

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Field is what a query must know of a table's column.
type Field struct {
	Name string
	Type Type
	// Invisible is set if a star leaves it out.
	Invisible bool
	Primary   bool
	// Generated is set for a column that an INSERT with no list of columns passes over.
	Generated bool
	// Reacts is set on a server if a change to other columns may change it: it is generated, or has ON UPDATE.
	Reacts bool
}

// FieldsQuery returns a query with a row for each column of a table or view. Schema may be empty.
func (d Types) FieldsQuery(schema, table string) (query string, args []string) {
	if d.SQLite {
		if schema != "" {
			return "SELECT name, type, pk > 0, hidden FROM pragma_table_xinfo(?, ?)", []string{table, schema}
		}
		return "SELECT name, type, pk > 0, hidden FROM pragma_table_xinfo(?)", []string{table}
	}
	return "SHOW FULL COLUMNS FROM " + QualifiedName(schema, table), nil
}

// QualifiedName quotes a table's name, with its schema if that is not empty.
func QualifiedName(schema, table string) string {
	if schema == "" {
		return sqltext.Quote(table)
	}
	return sqltext.Quote(schema) + "." + sqltext.Quote(table)
}

// Fields reads the rows of FieldsQuery. On SQLite they lack their collations; see ListsCollations.
func (d Types) Fields(rows [][]string) (fields []Field) {
	var keys []Field
	for _, row := range rows {
		f := Field{Name: row[0]}
		if d.SQLite {
			f.Type, f.Primary, f.Invisible = Type{Name: row[1], Declared: row[1]}, row[2] == "1", row[3] == "1"
			f.Generated = row[3] > "1"
		} else {
			f.Type, f.Primary, f.Invisible = declaredType(row[1], row[2]), row[4] == "PRI", strings.Contains(row[6], "INVISIBLE")
			f.Reacts = strings.Contains(row[6], " GENERATED") || strings.Contains(row[6], "on update")
		}
		fields = append(fields, f)
		if f.Primary {
			keys = append(keys, f)
		}
	}
	// A key of one integer has other names too.
	for _, name := range strings.Fields(d.pick("_rowid", "rowid oid _rowid_")) {
		taken := slices.ContainsFunc(fields, func(f Field) bool { return strings.EqualFold(f.Name, name) })
		if len(keys) == 1 && keys[0].Type.Integer() && !taken {
			fields = append(fields, Field{Name: name, Type: keys[0].Type, Invisible: true})
		}
	}
	return fields
}

// ListsCollations reports whether Fields knows them. If not, Describe does.
func (d Types) ListsCollations() bool { return !d.SQLite }

var typeName = regexp.MustCompile(`^(\w+)(?:\((\d+)(?:,(\d+))?\))?`)

// declaredType reads a type such as "decimal(10,2) unsigned", and names it as the driver would.
func declaredType(declared, collation string) Type {
	t := Type{Declared: declared}
	parts := typeName.FindStringSubmatch(declared)
	if parts == nil {
		return t
	}
	t.Name = strings.ToUpper(parts[1])
	if collation != "binary" {
		t.Collation = collation
	}
	t.Scale, _ = strconv.Atoi(parts[3]) // 0 if there is none
	switch {
	case t.Temporal():
		t.Scale, _ = strconv.Atoi(parts[2])
	case t.Is("FLOAT", "DOUBLE") && parts[3] == "":
		t.Scale = Double.Scale
	case t.Is("UUID", "INET4", "INET6"):
		t.opaque, t.Collation = true, "latin1_swedish_ci"
	case t.Is("POINT", "LINESTRING", "POLYGON", "MULTIPOINT", "MULTILINESTRING", "MULTIPOLYGON", "GEOMCOLLECTION", "GEOMETRYCOLLECTION"):
		t.Name = "GEOMETRY"
	case t.Integer() && strings.Contains(declared, " unsigned"):
		t.Name = "UNSIGNED " + t.Name
	}
	return t
}

// DescribeFields is Describe for all of a table's columns. It fails if there is no such table.
func (d Types) DescribeFields(fields []Field, schema, table string) string {
	items, wanted := []string{"1"}, []int(nil)
	for i, f := range fields {
		items, wanted = append(items, sqltext.Quote(f.Name)), append(wanted, i+1)
	}
	if wanted == nil {
		wanted = []int{0}
	}
	wrap := d.Describe(len(items), wanted)
	return wrap.Before + "SELECT " + strings.Join(items, ", ") + " FROM " + QualifiedName(schema, table) + " LIMIT 0" + wrap.After
}

// DefinitionQuery returns a query for the row that Definition reads. SQLite has none.
func DefinitionQuery(schema, table string) string {
	return "SHOW CREATE TABLE " + QualifiedName(schema, table)
}

// Definition returns a text that differs if a table's Fields do. It is empty for
// a view, and under an sql_mode that leaves out the table's character set.
func Definition(row []string) string {
	if len(row) != 2 {
		return ""
	}
	columns, options, ok := strings.Cut(row[1], "\n) ENGINE=")
	_, charset, found := strings.Cut(options, " DEFAULT CHARSET=") // after the AUTO_INCREMENT, which changes with each row
	if !ok || !found {
		return ""
	}
	return columns + charset
}
