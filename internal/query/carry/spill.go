package carry

import (
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// Command is SQL for the connection that holds a statement's temporary tables.
type Command struct {
	dialect.Bound
	Rows int // that it carries
	// Makes names the table or variable that it creates, if that is a copy.
	Makes string
}

// Rows are spilled as soon as they pass a limit that fits in a packet. The one that passes it goes by itself if it is larger than this.
const largeRow = 64 << 10

// Spilled reports whether the rows lie in a temporary table.
func (t *Table) Spilled() bool { return t.storage != nil }

// Spill returns the commands that move the rows in memory to the temporary table, and forgets those rows.
func (t *Table) Spill() (commands []Command) {
	var define Command
	storage := t.Carrier.Storage(t.Columns)
	if !t.Spilled() {
		define.SQL = t.Carrier.CreateTemporary(t.Name, t.Columns)
	} else if !slices.Equal(storage, t.storage) {
		define.SQL = t.Carrier.AlterTemporary(t.Name, t.Columns)
	}
	if define.SQL != "" {
		commands, t.storage = []Command{define}, storage
	}
	batches := [][][]driver.Value{t.rows}
	if last := len(t.rows) - 1; last > 0 && t.lastSize > largeRow {
		batches = [][][]driver.Value{t.rows[:last], t.rows[last:]}
	}
	for _, rows := range batches {
		commands = append(commands, t.Fill(rows))
	}
	t.rows = nil
	return commands
}

// Fill returns the command that adds rows to the temporary table.
func (t *Table) Fill(rows [][]driver.Value) Command {
	from, args := t.Carrier.Stored(t.Columns, rows)
	return Command{Bound: dialect.Bound{SQL: "INSERT INTO " + t.Name + " SELECT *, NULL FROM " + from, Args: args}, Rows: len(rows)}
}

// FillVariable is Fill for a connection that can have no temporary table. The command Makes one more user variable.
func (t *Table) FillVariable(rows [][]driver.Value) Command {
	name := fmt.Sprint("@snowshard", t.Name, "_", len(t.variables))
	t.variables = append(t.variables, name)
	return Command{Bound: t.Carrier.StoreIn(name, t.Columns, rows), Rows: len(rows), Makes: name}
}

func (t *Table) copyName(n int) string { return fmt.Sprint(t.Name, "_", n) }

// Copies returns the commands that make the copies which calls of Query have named.
// MySQL cannot read a temporary table twice in one statement.
func (t *Table) Copies() (commands []Command) {
	for n := 1; n < t.reads && !t.Carrier.ReopensTemporary(); n++ {
		commands = append(commands, Command{Bound: dialect.Bound{SQL: t.Carrier.CopyTemporary(t.copyName(n), t.Name)}, Makes: t.copyName(n)})
	}
	return commands
}

// Scan returns a query that exports the spilled rows again, ordered by some columns or else as they were added.
func (t *Table) Scan(order []int) string {
	items, terms := make([]string, len(t.Columns)), make([]string, len(order))
	for i, c := range t.Columns {
		items[i] = t.Carrier.Export(c.Type, t.Carrier.Import(c.Type, fmt.Sprint("_j", i)))
	}
	for i, column := range order {
		terms[i] = fmt.Sprint("_j", column)
	}
	query := "SELECT " + strings.Join(items, ", ") + " FROM " + t.Name
	if len(order) > 0 {
		query += " ORDER BY " + strings.Join(terms, ", ")
	}
	return query
}
