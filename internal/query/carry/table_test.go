package carry_test

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/query/carry"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

var textType = dialect.Type{Name: "VARCHAR", Collation: "utf8mb4_bin"}

func newTable(t *testing.T, of dialect.Type, values ...driver.Value) *carry.Table {
	table := &carry.Table{Name: "_rows", Of: "orders", Columns: []dialect.Carried{{Name: "v", Type: of}}, SQLMode: "NO_ZERO_DATE"}
	add(t, table, values...)
	return table
}

func add(t *testing.T, table *carry.Table, values ...driver.Value) {
	for _, v := range values {
		if _, err := table.Add([]driver.Value{v, "a hidden column"}); err != nil {
			t.Fatal(err)
		}
	}
}

func TestRowsAreCopiedAndTravelAsASCII(t *testing.T) {
	buffer := []byte(`é"🚚`)
	table := newTable(t, textType, buffer, nil)
	clear(buffer) // as a driver does for its next row
	if _, args := table.Query(); fmt.Sprint(args) != `[[["\u00e9\u0022\ud83d\ude9a"],[null]]]` {
		t.Errorf("they travel as %v", args)
	}
}

func TestAValueThatWouldChangeIsRefused(t *testing.T) {
	for value, of := range map[string]dialect.Type{"\xff": textType, "0000-00-00": {Name: "DATE"}, "": {Name: "JSON"}} {
		table := newTable(t, of)
		var r *refusal.Error
		_, err := table.Add([]driver.Value{[]byte(value)})
		if !errors.As(err, &r) || r.Reason != "value" || r.Table != "orders" || table.Len() != 0 {
			t.Errorf("the %s %q: got %v, and %d rows", of.Name, value, err, table.Len())
		}
	}
}

func TestDistinctValuesAreKnownOnlyOfAWholeTableInMemory(t *testing.T) {
	table := newTable(t, dialect.BigInt, int64(3), nil, uint64(3), int64(-1))
	if values, ok := table.Distinct(0); ok {
		t.Errorf("a table that is still filling has %v", values)
	}
	table.Finish()
	if values, ok := table.Integers(0); !ok || fmt.Sprint(values) != "[-1 3]" || !table.HasNull(0) || table.Project(0).Len() != 2 {
		t.Errorf("it has %v, %v", values, ok)
	}
	table.Spill()
	if values, ok := table.Distinct(0); ok {
		t.Errorf("a spilled table has %v", values)
	}

	table.Reset()
	add(t, table, int64(1), uint64(1<<63))
	table.Finish()
	if values, ok := table.Integers(0); ok || len(values) != 2 {
		t.Errorf("with a value past int64 it has %v, %v", values, ok)
	}
}

func TestASpillWidensItsTableForLongerText(t *testing.T) {
	table := newTable(t, textType)
	for _, c := range []struct{ text, want string }{{"a", "CREATE INSERT"}, {"b", "INSERT"}, {strings.Repeat("c", 600), "ALTER INSERT"}} {
		add(t, table, []byte(c.text))
		var verbs []string
		for _, command := range table.Spill() {
			verbs = append(verbs, strings.Fields(command.SQL)[0])
		}
		if got := strings.Join(verbs, " "); got != c.want || len(table.Rows()) != 0 {
			t.Errorf("%d bytes took %s and left %d rows, want %s", len(c.text), got, len(table.Rows()), c.want)
		}
	}
	if table.Len() != 3 {
		t.Errorf("it counts %d rows", table.Len())
	}
}

func TestOnlyMySQLReadsACopyTheSecondTime(t *testing.T) {
	for mariaDB, copies := range map[bool]int{false: 1, true: 0} {
		table := newTable(t, dialect.BigInt, int64(1))
		table.Carrier.MariaDB = mariaDB
		table.Spill()
		first, _ := table.Query()
		second, _ := table.Query()
		if len(table.Copies()) != copies || (first == second) != mariaDB {
			t.Errorf("MariaDB %v: %s and %s, after %v", mariaDB, first, second, table.Copies())
		}
	}
}
