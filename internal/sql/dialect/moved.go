package dialect

import (
	"database/sql/driver"
)

// AlterTemporary is that of Carrier.
func (d Dialect) AlterTemporary(name string, columns []Carried) string {
	return d.Carrier().AlterTemporary(name, columns)
}

// AssignsInTurn is that of Grammar.
func (d Dialect) AssignsInTurn() bool { return d.Grammar().AssignsInTurn }

// Carries is that of Carrier.
func (d Dialect) Carries(t Type) bool {
	return d.Carrier().Carries(t)
}

// Collate is that of Types.
func (d Dialect) Collate(t Type) string {
	return d.Types().Collate(t)
}

// CopyTemporary is that of Carrier.
func (d Dialect) CopyTemporary(name, of string) string {
	return d.Carrier().CopyTemporary(name, of)
}

// CreateTemporary is that of Carrier.
func (d Dialect) CreateTemporary(name string, columns []Carried) string {
	return d.Carrier().CreateTemporary(name, columns)
}

// DDLCommits is that of Transactions.
func (d Dialect) DDLCommits() bool { return d.Transactions().DDLCommits }

// DescribeFields is that of Types.
func (d Dialect) DescribeFields(fields []Field, schema, table string) string {
	return d.Types().DescribeFields(fields, schema, table)
}

// Described is that of Types.
func (d Dialect) Described(columns []Type, row []driver.Value) (types []Type) {
	return d.Types().Described(columns, row)
}

// Equality is that of Types.
func (d Dialect) Equality(collation string) Equality {
	return d.Types().Equality(collation)
}

// Export is that of Carrier.
func (d Dialect) Export(t Type, column string) string {
	return d.Carrier().Export(t, column)
}

// Fields is that of Types.
func (d Dialect) Fields(rows [][]string) (fields []Field) {
	return d.Types().Fields(rows)
}

// FieldsQuery is that of Types.
func (d Dialect) FieldsQuery(schema, table string) (query string, args []string) {
	return d.Types().FieldsQuery(schema, table)
}

// Import is that of Carrier.
func (d Dialect) Import(t Type, column string) string {
	return d.Carrier().Import(t, column)
}

// ListsCollations is that of Types.
func (d Dialect) ListsCollations() bool {
	return d.Types().ListsCollations()
}

// RemembersArgumentTypes is that of Preparing.
func (d Dialect) RemembersArgumentTypes() bool { return d.Preparing().RemembersArgumentTypes }

// ReopensTemporary is that of Carrier.
func (d Dialect) ReopensTemporary() bool {
	return d.Carrier().ReopensTemporary()
}

// Storage is that of Carrier.
func (d Dialect) Storage(columns []Carried) []string {
	return d.Carrier().Storage(columns)
}

// Stored is that of Carrier.
func (d Dialect) Stored(columns []Carried, rows [][]driver.Value) (from string, args []driver.Value) {
	return d.Carrier().Stored(columns, rows)
}
