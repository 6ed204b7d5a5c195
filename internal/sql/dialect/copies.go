package dialect

import (
	"context"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// The SQL with which the copies of a reference table follow it. Rows travel as images, and are named by their primary key.

// PrimaryKey lists the columns of that key, in its order. It is nil unless they compare in the key as they do in a condition.
func (b *Blueprint) PrimaryKey() (columns []int) {
	i := slices.IndexFunc(b.Keys, func(k BlueprintKey) bool { return k.Primary })
	if i < 0 {
		return nil
	}
	return b.WholeColumns(b.Keys[i])
}

// WholeColumns lists the columns of a key, in its order, or gives nil unless each part is a whole column that an INSERT can give a value.
func (b *Blueprint) WholeColumns(key BlueprintKey) (columns []int) {
	for _, part := range key.Parts {
		column := b.Position(part.Column)
		if key.Partial || part.Prefix > 0 || part.Collation != "" || column < 0 || b.Columns[column].Computed || b.Columns[column].OnUpdate {
			return nil
		}
		columns = append(columns, column)
	}
	return columns
}

// Numbered is the column that the server numbers if it is the whole primary key, or else -1.
func (b *Blueprint) Numbered() int {
	key := b.PrimaryKey()
	if len(key) != 1 {
		return -1
	}
	if c := b.Columns[key[0]]; b.d.SQLite && strings.EqualFold(c.Type.Declared, "INTEGER") || !b.d.SQLite && c.has("AUTO_INCREMENT") {
		return key[0]
	}
	return -1
}

// ByPrimaryKey starts a read of the images of a table's rows, up to its WHERE. Columns that are not wanted are NULL.
func (b *Blueprint) ByPrimaryKey(table string, wanted []int) string {
	return b.Select(sqltext.Quote(table)+" AS _a"+b.d.pick(" FORCE INDEX (PRIMARY)", ""), wanted)
}

// LastNumbered reads the keys of as many rows as the connection's last INSERT may have numbered.
func (b *Blueprint) LastNumbered(table string, rows int) string {
	column := sqltext.Quote(b.Columns[b.Numbered()].Name)
	order := b.d.pick(" >= LAST_INSERT_ID() ORDER BY %[1]s", " <= last_insert_rowid() ORDER BY %[1]s DESC")
	return b.ByPrimaryKey(table, b.PrimaryKey()) + fmt.Sprintf(" WHERE %[1]s"+order+" LIMIT %[2]d", column, rows)
}

// WithKeys reads the rows that have the primary key of one of some images.
func (b *Blueprint) WithKeys(table string, rows [][]driver.Value) (Bound, error) {
	m := &importer{Blueprint: b}
	condition := m.matching(b.KeyOn(b.PrimaryKey()), rows)
	return Bound{b.ByPrimaryKey(table, b.All()) + " WHERE " + condition, m.args}, m.err
}

// Page reads up to limit rows, in the order of the primary key, from after one image's through another's. Either may be nil.
func (b *Blueprint) Page(table string, after, through []driver.Value, limit int) (Bound, error) {
	m, key, conditions := &importer{Blueprint: b}, b.PrimaryKey(), []string{"TRUE"}
	if after != nil {
		conditions = append(conditions, m.beyond(key, after, ">", ">"))
	}
	if through != nil {
		conditions = append(conditions, m.beyond(key, through, "<", "<="))
	}
	where := fmt.Sprintf(" WHERE %s ORDER BY %s LIMIT %d", strings.Join(conditions, " AND "), b.list(key, "_a.%s", ", "), limit)
	return Bound{b.ByPrimaryKey(table, b.All()) + where, m.args}, m.err
}

// beyond compares a key with an image's column by column, since a server finds no range for a comparison of rows.
func (m *importer) beyond(key []int, image []driver.Value, operator, ofLast string) string {
	compare := func(operator string) string {
		return sqltext.Quote(m.Columns[key[0]].Name) + " " + operator + " " + m.value(key[0], image[key[0]])
	}
	if len(key) == 1 {
		return compare(ofLast)
	}
	return "(" + compare(operator) + " OR " + compare("=") + " AND " + m.beyond(key[1:], image, operator, ofLast) + ")"
}

// Replace stores images, in the place of any rows that are in their way.
func (b *Blueprint) Replace(table string, rows [][]driver.Value) (Bound, error) {
	m, columns, tuples := &importer{Blueprint: b}, b.stored(), make([]string, len(rows))
	for i, row := range rows {
		tuples[i] = "(" + strings.Join(m.values(columns, row), ", ") + ")"
	}
	return m.statement("REPLACE", " INTO "+sqltext.Quote(table)+" ("+b.list(columns, "%s", ", ")+") VALUES "+strings.Join(tuples, ", "))
}

// Blueprint reads that of a table in a database's own schema.
func (d Dialect) Blueprint(ctx context.Context, q Querier, table string) (*Blueprint, error) {
	texts := func(query string, args []string) ([][]string, error) {
		values := make([]any, len(args))
		for i, arg := range args {
			values[i] = arg
		}
		return Texts(ctx, q, query, values...)
	}
	fields, err := texts(d.Types().FieldsQuery("", table))
	if err != nil {
		return nil, err
	}
	rows, err := texts(BlueprintQuery(d, "", table, table))
	return NewBlueprint(d, rows, d.Types().Fields(fields), d.SQLMode()), err
}

// Cascade is a column of a foreign key by which the server changes the rows of Child.
type Cascade struct {
	Child, Parent string
	// Column is the parent's. It is empty for SQLite's primary key, and Parent has its schema if that is another.
	Column string
}

// Cascades lists those of the tables in a database's own schema.
func (d DDL) Cascades(ctx context.Context, q Querier) (cascades []Cascade, err error) {
	rows, err := Texts(ctx, q, d.pick(
		`SELECT k.table_name, IF(k.referenced_table_schema = DATABASE(), k.referenced_table_name,
			CONCAT(k.referenced_table_schema, '.', k.referenced_table_name)), k.referenced_column_name
		FROM information_schema.referential_constraints r JOIN information_schema.key_column_usage k
			ON k.constraint_name = r.constraint_name AND k.table_name = r.table_name AND k.referenced_table_name IS NOT NULL
		WHERE r.constraint_schema = DATABASE() AND k.table_schema = DATABASE()
			AND (r.delete_rule NOT IN ('RESTRICT', 'NO ACTION') OR r.update_rule NOT IN ('RESTRICT', 'NO ACTION'))`,
		`SELECT m.name, f."table", f."to" FROM sqlite_master m, pragma_foreign_key_list(m.name) f WHERE m.type = 'table'
			AND (f.on_delete NOT IN ('RESTRICT', 'NO ACTION') OR f.on_update NOT IN ('RESTRICT', 'NO ACTION'))`))
	for _, row := range rows {
		cascades = append(cascades, Cascade{row[0], row[1], row[2]})
	}
	return cascades, err
}

// TableOfIndex finds the table of an index, where DROP INDEX does not name it.
const TableOfIndex = "SELECT tbl_name FROM sqlite_master WHERE type = 'index' AND name = ? COLLATE NOCASE"
