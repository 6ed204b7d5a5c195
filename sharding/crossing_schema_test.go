package sharding_test

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/migrations/reshard"
	"github.com/snowshard/snowshard/sharding"
)

// family is a column that every table of a world has, each with one of several types that can be compared.
type family struct {
	name string
	// types go from narrow to wide. After the bar come the literals that a type holds beside those of the ones before it.
	types []string
	// unindexed is set if it takes no plain unique index.
	unindexed bool
}

var serverFamilies = []family{
	{name: "whole", types: []string{"TINYINT|0|1|-1|127|7", "INT|128|300|-129", "BIGINT|4294967297|-9223372036854775808"}},
	{name: "plus", types: []string{"TINYINT UNSIGNED|0|1|255|7", "MEDIUMINT UNSIGNED|256|300", "BIGINT UNSIGNED|18446744073709551615"}},
	{name: "exact", types: []string{"DECIMAL(3,0)|0|1|2|-7", "DECIMAL(6,1)|1.5|0.1|1000", "DECIMAL(30,12)|1.25|1.000000000001|1.04"}},
	{name: "rough", types: []string{"FLOAT|0|1|0.5|-7|16777216", "DOUBLE|0.1|16777217|1e20"}},
	{name: "word", types: []string{
		"CHAR(3)|''|'ann'|'Bo'|'é'|'7'", "VARCHAR(3)|'ANN'|'bo '|'e'", "VARCHAR(12)|'anna'|'annabel'|'07'|'日本'",
		"VARCHAR(600)|'annabel leigh-smith'",
	}},
	{name: "mixed", types: []string{
		"VARCHAR(8) CHARACTER SET latin1|'a'|'b '|'å'|'Z'", "VARCHAR(8) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin|'A'|'b'|'z'|'😀'",
	}},
	{name: "prose", unindexed: true, types: []string{"TINYTEXT|''|'ann'|'Bo'", "TEXT|'ANN'|'" + strings.Repeat("ann ", 70) + "'"}},
	{name: "raw", types: []string{"BINARY(2)|x'6162'|x'6100'|x'ff00'", "VARBINARY(2)|x'61'|x''|x'4162'", "VARBINARY(9)|x'616263'|x'610000'"}},
	{name: "moment", types: []string{
		"DATE|'2024-01-02'|'2024-02-29'|'1999-12-31'", "DATETIME|'2024-01-02 10:00:00'|'2024-02-29 23:59:59'",
		"TIMESTAMP(3) NULL|'2024-01-02 10:00:00.250'", "DATETIME(6)|'2024-01-02 10:00:00.250001'",
	}},
	{name: "span", types: []string{"TIME|'00:00:00'|'09:00:00'|'-100:00:00'|'838:59:59'", "TIME(3)|'09:00:00.25'|'-00:00:00.5'"}},
	{name: "era", types: []string{"YEAR|1999|2024|2155|1901", "SMALLINT|24|99|0"}},
	{name: "choice", types: []string{"ENUM('low','mid')|'low'|'mid'", "ENUM('top','mid','low','')|'top'|''", "VARCHAR(5)|'LOW'|'other'"}},
	{name: "options", types: []string{"SET('a','b')|''|'a'|'b'|'a,b'", "SET('c','a','b')|'c'|'c,a'"}},
	{name: "mask", types: []string{"BIT(2)|0|1|3", "BIT(9)|49|256", "BIT(64)|4294967297"}},
}

var sqliteFamilies = []family{
	{name: "whole", types: []string{"INT|0|1|-1|127|7", "BIGINT|4294967297|-9223372036854775807"}},
	{name: "exact", types: []string{"NUMERIC|0|1|1.5|-7", "REAL|0.1|1e20", "|'1'|x'31'"}},
	{name: "word", types: []string{"TEXT|''|'ann'|'Bo'|'é'|'7'", "TEXT COLLATE NOCASE|'ANN'|'anna'", "TEXT COLLATE RTRIM|'Bo '|'07'"}},
	{name: "raw", types: []string{"BLOB|x'6162'|x'6100'|x''|x'61'"}},
	{name: "moment", types: []string{"DATE|'2024-01-02'|'2024-02-29'", "DATETIME|'2024-01-02 10:00:00'"}},
}

// variant returns one of the types, and the literals that it holds.
func (f family) variant(index int) (definition string, literals []string) {
	for _, t := range f.types[:index+1] {
		parts := strings.Split(t, "|")
		definition, literals = parts[0], append(literals, parts[1:]...)
	}
	return definition, literals
}

// placement is a way to shard a table, with its primary key.
type placement struct {
	sharding.Table
	primary string
	adopted bool
}

var placements = []placement{
	{Table: sharding.Table{}, primary: "id"},
	{Table: sharding.Table{Key: "owner", NoID: true}, primary: "owner, no"},
	{Table: sharding.Table{Key: "owner", MutableKey: true, Period: sharding.NoPeriod}, primary: "id"},
	{Table: sharding.Table{Key: "owner"}, primary: "id", adopted: true},
	{Table: sharding.Table{Period: sharding.NoPeriod}, primary: "id, no"}, // whose IDs repeat
	{Table: sharding.Table{Key: "owner"}, primary: "id"},
	{Table: sharding.Table{Key: "owner", MutableKey: true}, primary: "id"},
	{Table: sharding.Table{Key: "owner", NoID: true}, primary: "no"},
}

// takesNull reports whether a row may have no owner.
func (p placement) takesNull() bool { return !strings.Contains(p.primary, "owner") }

// crossedTable has a column of each family, and no, which numbers its rows.
type crossedTable struct {
	placement
	home     bool
	literals map[string][]string // by column
	unique   []string
	ids      []int64 // by row
	owners   []any   // likewise; nil for NULL
}

// world is a cluster whose tables, types, indexes and modes follow from its number.
type world struct {
	*shop
	families   []family
	tables     []*crossedTable
	lax, grown bool
	// old has the tables preset small IDs, and the adopted ones spread.
	old bool
	// unindexed is a second plain database, with no unique index beside the primary keys.
	unindexed *sql.DB
}

const (
	crossedRows   = 14
	crossedOwners = 5
)

func newWorld(tb testing.TB, k testserver.Kind, number int, old bool) *world {
	r := rand.New(rand.NewPCG(uint64(number), 1))
	w := &world{families: serverFamilies, lax: number%2 == 1 && !old && k != testserver.SQLite, old: old}
	if k == testserver.SQLite {
		w.families = sqliteFamilies
	}
	for i := range 3 {
		w.tables = append(w.tables, &crossedTable{placement: placements[(3*number+i)%len(placements)]})
		w.tables[i].Name = fmt.Sprint("t", i)
	}
	grows := number%3 == 1
	all := w.open(tb, k, grows)
	w.tables = append(w.tables, &crossedTable{placement: placement{Table: sharding.Table{Name: "home"}, primary: "id"}, home: true})
	for i, t := range w.tables {
		w.define(r, t, 4*number+i)
	}
	for no := range crossedRows {
		if no == crossedRows/3 {
			w.adopt()
		}
		if no == 2*crossedRows/3 && grows {
			w.grow(all)
			w.grown = true
		}
		for _, t := range w.tables {
			w.addRow(r, t, no)
		}
	}
	if old {
		w.ok(reshard.Spread(w.Context(), w.cluster, "t0", "t1", "t2"))
	}
	return w
}

// open returns all databases, of which one that grows lacks the last so far.
func (w *world) open(tb testing.TB, k testserver.Kind, grows bool) (all []sharding.Database) {
	options := ""
	if w.lax {
		options = "&sql_mode=''"
	}
	w.shop = newShop(tb, k, func(c *sharding.Config) {
		c.Tables, c.Since, c.CatalogTrust = nil, today.AddDate(0, -1, -10), 300*time.Millisecond
		for _, t := range w.tables {
			if !t.adopted {
				c.Tables = append(c.Tables, t.Table)
			}
		}
		for i := range c.Databases {
			c.Databases[i].DSN += options
		}
		if all = c.Databases; grows {
			c.Databases = all[:len(all)-1]
		}
	})
	w.plain, w.unindexed = w.steadyOracle(options), w.steadyOracle(options)
	return all
}

// define makes a table. Turn decides which families get its unique indexes, so that a few worlds have all.
func (w *world) define(r *rand.Rand, t *crossedTable, turn int) {
	owner := "owner BIGINT"
	if !t.takesNull() {
		owner += " NOT NULL"
	}
	ddl := "CREATE TABLE " + t.Name + " (id BIGINT NOT NULL, " + owner + ", no INT NOT NULL, n INT NOT NULL DEFAULT 0"
	t.literals = map[string][]string{}
	for _, f := range w.families {
		definition, literals := f.variant(r.IntN(len(f.types)))
		ddl, t.literals[f.name] = ddl+", "+f.name+" "+definition, literals
	}
	ddl += ", PRIMARY KEY (" + t.primary + ")"
	w.exec(w.unindexed, ddl+")")
	for i := range 2 {
		if f := w.families[(2*turn+i)%len(w.families)]; !f.unindexed && !t.home {
			t.unique = append(t.unique, f.name)
			ddl += ", UNIQUE (" + []string{"", "", "owner, "}[r.IntN(3)] + f.name + ")"
		}
	}
	w.create(ddl + ")")
}

func (w *world) adopt() {
	for _, t := range w.tables {
		if t.adopted {
			w.ok(migrations.Adopt(w.Context(), w.cluster, t.Table))
		}
	}
}

func (w *world) addRow(r *rand.Rand, t *crossedTable, no int) {
	var owner any = int64(1 + r.IntN(crossedOwners))
	if t.takesNull() && no%4 == 1 {
		owner = nil
	}
	t.owners = append(t.owners, owner)
	switch {
	case t.home, t.NoID, t.adopted && no < crossedRows/3:
		t.ids = append(t.ids, int64(no+1))
	case t.primary == "id, no" && no%2 == 1:
		t.ids = append(t.ids, t.ids[no-1])
	case w.old && no%3 == 0:
		t.ids = append(t.ids, int64(no+1))
	default:
		t.ids = append(t.ids, w.newID(t, owner, no%2))
	}
	values := []string{fmt.Sprint(t.ids[no], ", ", t.owner(no), ", ", no, ", ", r.IntN(4))}
	for _, f := range w.families {
		literals := append([]string{"NULL"}, t.literals[f.name]...)
		index := r.IntN(len(literals))
		if slices.Contains(t.unique, f.name) {
			literals, index = append(literals[1:], "NULL"), min(no, len(literals)-1)
		}
		values = append(values, literals[index])
	}
	// A row is left out if a collation makes its unique value equal to another's.
	insert := "INSERT " + w.word("IGNORE", "OR IGNORE") + " INTO " + t.Name + " VALUES (" + strings.Join(values, ", ") + ")"
	if w.both(insert) > 0 {
		w.exec(w.unindexed, insert)
	}
}

// owner is the literal of a row's.
func (t *crossedTable) owner(no int) string {
	if t.owners[no] == nil {
		return "NULL"
	}
	return fmt.Sprint(t.owners[no])
}

// newID makes an ID of this month or the one before, in a database that suits the owner.
func (w *world) newID(t *crossedTable, owner any, monthsAgo int) int64 {
	var steering any
	if t.Key != "" {
		steering = owner
	}
	id, err := w.cluster.NewID(w.Context(), t.Name, steering)
	w.ok(err)
	if t.adopted || w.grown {
		monthsAgo = 0
	}
	return w.id(idgen.Classic().Decode(id).Shard, 3-monthsAgo)
}

func (w *world) word(mysql, sqlite string) string {
	if w.kind == testserver.SQLite {
		return sqlite
	}
	return mysql
}
