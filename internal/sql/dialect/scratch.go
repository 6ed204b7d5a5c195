package dialect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// ScratchPrefix starts the name of every scratch table.
const ScratchPrefix = "snowshard_scratch"

// A numbered scratch table gives its new rows provisional IDs, from a range that no valid ID is in.
const firstProvisional, provisionals = 1<<63 - 1<<42, 1 << 40

// Provisional reports whether a scratch table has made an ID.
func Provisional(id int64) bool { return id >= firstProvisional && id-firstProvisional < provisionals }

// Create makes a scratch table with some of the keys. Numbered, unless empty, is the column that takes provisional IDs.
func (b *Blueprint) Create(name string, keys []BlueprintKey, numbered string) []string {
	var clauses, after []string
	for _, c := range b.Columns {
		clauses = append(clauses, b.columnClause(c, numbered))
	}
	for i, key := range keys {
		switch {
		case key.separate:
			after = append(after, fmt.Sprintf("CREATE UNIQUE INDEX temp.%[1]s_%d ON %[1]s %[3]s", name, i, key.sql))
		case b.d.SQLite && key.Primary && len(key.Parts) == 1 && key.Has(numbered):
			clauses = append(clauses, "PRIMARY KEY ("+sqltext.Quote(numbered)+" AUTOINCREMENT)")
			after = append(after, fmt.Sprintf("INSERT INTO temp.sqlite_sequence VALUES ('%s', %d)", name, int64(firstProvisional)))
		default:
			clauses = append(clauses, key.sql)
		}
	}
	for _, c := range b.others {
		// A server lets no constraint read a column that it numbers. The physical table checks it, with the true ID.
		if numbered == "" || !c.has("CHECK") || !c.names(numbered) {
			clauses = append(clauses, c.sql)
		}
	}
	options := b.options
	if !b.d.SQLite {
		options += " ENGINE=InnoDB"
		if numbered != "" {
			clauses = append(clauses, "KEY snowshard_id ("+sqltext.Quote(numbered)+")")
			options += fmt.Sprint(" AUTO_INCREMENT=", int64(firstProvisional))
		}
	}
	return append([]string{"CREATE TEMPORARY TABLE " + name + " (" + strings.Join(clauses, ",\n") + "\n)" + options}, after...)
}

// CreateProbe makes a table that takes every new row, since it has no keys. Id, unless empty, is the column that may be left out.
func (b *Blueprint) CreateProbe(name, id string) string {
	return b.createKeyless(name, id, !b.d.SQLite && !b.d.MariaDB) // MySQL may demand a key
}

func (b *Blueprint) createKeyless(name, id string, numbersRows bool) string {
	var clauses []string
	for _, c := range b.Columns {
		if strings.EqualFold(c.Name, id) {
			c.sql = sqltext.Quote(c.Name) + b.d.pick(" BIGINT", " INTEGER")
			if c.Invisible {
				c.sql += " INVISIBLE"
			}
		}
		clauses = append(clauses, c.sql)
	}
	if numbersRows {
		clauses = append(clauses, LoadRow+" BIGINT INVISIBLE AUTO_INCREMENT PRIMARY KEY")
	}
	return "CREATE TEMPORARY TABLE " + name + " (" + strings.Join(clauses, ",\n") + "\n)" + b.options + b.d.pick(" ENGINE=InnoDB", "")
}

func (b *Blueprint) columnClause(c BlueprintColumn, numbered string) string {
	declared := sqltext.Quote(c.Name) + " " + c.Type.Declared
	if c.Invisible {
		declared += " INVISIBLE"
	}
	switch {
	case numbered == "":
	case strings.EqualFold(c.Name, numbered):
		return b.d.pick(declared+" NOT NULL AUTO_INCREMENT", sqltext.Quote(c.Name)+" INTEGER")
	case c.Computed && c.names(numbered) && !b.d.SQLite:
		return declared + " NULL"
	}
	return c.sql
}

// TakesHints reports whether a scratch table with these keys has every index of the table, by the same name.
func (b *Blueprint) TakesHints(keys []BlueprintKey) bool {
	return !b.d.SQLite && !b.omitsIndexes && len(keys) == len(b.Keys)
}

// Following lists the columns whose default or generated value is computed from another, at any remove.
func (b *Blueprint) Following(column string) (following []BlueprintColumn) {
	for names := []string{column}; len(names) > 0; names = names[1:] {
		for _, c := range b.Columns {
			listed := slices.ContainsFunc(following, func(other BlueprintColumn) bool { return other.Name == c.Name })
			if !listed && !strings.EqualFold(c.Name, column) && c.computesFrom(names[0]) {
				following, names = append(following, c), append(names, c.Name)
			}
		}
	}
	return following
}

// PreferIndexes follows a scratch table with these keys, and has a server use any index that it can.
func (b *Blueprint) PreferIndexes(keys []BlueprintKey) string {
	var names []string
	for _, key := range keys {
		if !strings.Contains(key.sql, "INVISIBLE") && !strings.HasSuffix(key.sql, "IGNORED") {
			names = append(names, key.name)
		}
	}
	for _, c := range b.others {
		if c.tokens[0].Is("KEY") && !c.has("INVISIBLE", "IGNORED") {
			names = append(names, c.tokens[1].Text)
		}
	}
	if names == nil || !b.d.HintsIndexes() {
		return ""
	}
	return " FORCE INDEX (" + strings.Join(names, ", ") + ") "
}

// DropScratch drops scratch tables, unless they are gone.
func DropScratch(d Dialect, names []string) (statements []string) {
	if !d.SQLite {
		return []string{"DROP TEMPORARY TABLE IF EXISTS " + strings.Join(names, ", ")}
	}
	for _, name := range names {
		statements = append(statements, "DROP TABLE IF EXISTS temp."+name)
	}
	return statements
}

// LeftScratch lists the scratch tables of a connection to a database in this process, where none can be dropped while a result is open.
const LeftScratch = "SELECT name FROM sqlite_temp_master WHERE type = 'table' AND name GLOB '" + ScratchPrefix + "[0-9]*'"

// Refill empties a scratch table, and copies another's rows into it.
func (b *Blueprint) Refill(name, from string) []string {
	columns := b.list(b.stored(), "%s", ", ")
	return []string{
		b.exactly("DELETE", " FROM "+name, allowances{}),
		b.exactly("INSERT", " INTO "+name+" ("+columns+") SELECT "+columns+" FROM "+from, allowances{lenient: true}),
	}
}

// Difference is how the rows of a scratch table differ from those that it began with.
type Difference struct {
	Before, After string
	// Key pairs their rows, and a pair is one row only if it has the same bytes in Identity, which includes Key.
	Key, Identity []int
}

// Removed reads the images of the wanted columns for each row that is gone.
func (b *Blueprint) Removed(diff Difference, wanted []int) string {
	return b.unpaired(diff, diff.Before, diff.After, wanted)
}

// Added is Removed for each row that is new. Before may be empty.
func (b *Blueprint) Added(diff Difference, wanted []int) string {
	return b.unpaired(diff, diff.After, diff.Before, wanted)
}

// CountAdded counts the rows of After, and then those of them that are new.
func (b *Blueprint) CountAdded(diff Difference) string {
	return "SELECT COUNT(*), COUNT(CASE WHEN NOT EXISTS (SELECT 1 FROM " + diff.Before + " AS _b WHERE " + b.paired(diff) + ") THEN 1 END)" +
		" FROM " + diff.After + " AS _a"
}

// Changed is Removed for each row that differs in the wanted columns.
func (b *Blueprint) Changed(diff Difference, wanted []int) string {
	return b.Select(diff.After+" AS _a", wanted) + " JOIN " + diff.Before + " AS _b ON " + b.paired(diff) +
		" WHERE NOT (" + b.same(wanted) + ")"
}

// Marked reads the images of the wanted columns for each row of a table whose marks have been set, in their order.
func (b *Blueprint) Marked(table string, marks, wanted []int) string {
	return b.Select(table+" AS _a", slices.Concat(marks, wanted)) + " WHERE " + b.list(marks[:1], "%s IS NOT NULL", "") +
		" ORDER BY " + b.list(marks, "%s", ", ")
}

// Repeated gives a row if two of a table's are alike in some columns.
func (b *Blueprint) Repeated(table string, columns []int) string {
	return "SELECT 1 FROM " + table + " GROUP BY " + b.list(columns, "%s", ", ") + " HAVING COUNT(*) > 1 LIMIT 1"
}

func (b *Blueprint) unpaired(diff Difference, in, notIn string, wanted []int) string {
	query := b.Select(in+" AS _a", wanted)
	if notIn != "" {
		query += " WHERE NOT EXISTS (SELECT 1 FROM " + notIn + " AS _b WHERE " + b.paired(diff) + ")"
	}
	return query + " ORDER BY " + b.list(diff.Key, "_a.%s", ", ")
}

func (b *Blueprint) paired(diff Difference) string {
	return b.list(diff.Key, "_a.%[1]s "+b.d.NullSafeEqual()+" _b.%[1]s", " AND ") + " AND " + b.same(diff.Identity)
}

// same compares bytes, where equality may be blind to case. Only equality tells a JSON date from a string.
func (b *Blueprint) same(columns []int) string {
	var terms []string
	for _, i := range columns {
		c, is := b.Columns[i], " "+b.d.NullSafeEqual()+" "
		x, y := "_a."+sqltext.Quote(c.Name), "_b."+sqltext.Quote(c.Name)
		switch {
		case b.d.SQLite:
			terms = append(terms, x+is+y+" COLLATE BINARY AND typeof("+x+") = typeof("+y+")")
		case c.Type.Is("JSON"):
			terms = append(terms, x+is+y+" AND CAST("+x+" AS BINARY)"+is+"CAST("+y+" AS BINARY)")
		default:
			terms = append(terms, b.image(c, x)+is+b.image(c, y))
		}
	}
	return strings.Join(terms, " AND ")
}

// stored lists the columns that take a value.
func (b *Blueprint) stored() (columns []int) {
	for i, c := range b.Columns {
		if !c.Computed {
			columns = append(columns, i)
		}
	}
	return columns
}

// list puts each column's quoted name into a format.
func (b *Blueprint) list(columns []int, format, separator string) string {
	items := make([]string, len(columns))
	for i, column := range columns {
		items[i] = fmt.Sprintf(format, sqltext.Quote(b.Columns[column].Name))
	}
	return strings.Join(items, separator)
}
