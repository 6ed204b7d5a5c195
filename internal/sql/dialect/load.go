package dialect

import (
	"slices"
)

// LoadTable is the scratch table that a file is loaded into, and LoadRow the column that numbers its rows from 1.
const LoadTable, LoadRow = ScratchPrefix + "_load", "snowshard_row"

// CreateLoad makes the LoadTable, which takes every row of a file since it has none of the table's keys.
// Id, unless empty, is a column that the file may leave out, as it may one with AUTO_INCREMENT.
func (b *Blueprint) CreateLoad(id string) string {
	if i := slices.IndexFunc(b.Columns, func(c BlueprintColumn) bool { return c.has("AUTO_INCREMENT") }); i >= 0 {
		id = b.Columns[i].Name
	}
	return b.createKeyless(LoadTable, id, true)
}

// StoredColumns lists, quoted, the columns that take a value.
func (b *Blueprint) StoredColumns() string { return b.list(b.stored(), "%s", ", ") }
