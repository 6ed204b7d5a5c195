package physical_test

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/query/merge"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/physical"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
)

type numbered struct{}

func (numbered) Member(i int) (*fleet.Database, error) {
	d := &fleet.Database{}
	d.Name = fmt.Sprint("db", i)
	return d, nil
}

// fragment is a query on the table t, which has two databases and a table for each year from 2025 on.
func fragment(years int, query string, args ...driver.NamedValue) physical.Fragment {
	c, err := catalog.New(catalog.State{
		Layout:    catalog.Layout(idgen.Classic()),
		Databases: []catalog.Database{{Name: "db0", Shards: []int{0}}, {Name: "db1", Shards: []int{1}}},
		Sizes:     []int{2}, Ring: []int{0, 1}, RingSizes: []int{2}, Writable: 2,
		Tables: []catalog.TableState{{Rule: catalog.Rule{Name: "t", Period: "year"}.WithDefaults(), First: 2025, Last: 2024 + years}},
	}, 1)
	if err != nil {
		panic(err)
	}
	p, _ := plan.NewPlanner(dialect.Dialect{}, c, nil).Plan(query)
	now := time.Date(2024+years, time.June, 1, 0, 0, 0, 0, time.UTC)
	router := route.Router{Plan: p, Catalog: c, Args: args, Now: catalog.Present{Earliest: now, Latest: now}}
	return physical.Fragment{Execution: &physical.Execution{Members: numbered{}, Base: router}, Scope: p.Root, Group: p.Sharded}
}

// byID is the stream of a query that selects id, and sorts by it.
func byID(f physical.Fragment) *physical.Stream {
	q := f.Scope.Query
	return &physical.Stream{
		Reach: physical.Reach{Fragment: f}, Head: splice.Literal("SELECT"), Items: []splice.Part{splice.Literal("id")},
		From: splice.Copy{Span: q.From}, Order: q.OrderBy, ByTable: []int{0}, ByUnion: []int{0},
		Keys: []merge.Key{{Desc: q.OrderBy[0].Desc}}, ByID: true,
	}
}

type describer interface {
	Describe() (operator.Description, error)
}

func sent(t *testing.T, op describer) (statements []*session.Statement) {
	t.Helper()
	d, err := op.Describe()
	if err != nil {
		t.Fatal(err)
	}
	d.Walk(func(d operator.Description) { statements = append(statements, d.Statements...) })
	return statements
}

func ExampleFanout() {
	f := fragment(2, "SELECT id FROM t")
	d, _ := operator.Scatter{Reads: physical.Fanout{
		Reach:  physical.Reach{Fragment: f},
		Arm:    splice.Copy{Span: f.Scope.Query.Span},
		Around: splice.Frame{After: splice.Text(" LIMIT 1")},
	}}.Describe()
	fmt.Print(d)
	// Output:
	// db0: (SELECT id FROM `t_2025` AS `t`) UNION ALL (SELECT id FROM `t_2026` AS `t`) LIMIT 1
	// db1: (SELECT id FROM `t_2025` AS `t`) UNION ALL (SELECT id FROM `t_2026` AS `t`) LIMIT 1
}

func TestAShortPageStartsAtTheNewestPeriodOfEachDatabase(t *testing.T) {
	statements := sent(t, byID(fragment(3, "SELECT id FROM t ORDER BY id DESC")).Page(5, 10))
	for _, st := range statements {
		if want := "SELECT id FROM `t_2027` AS `t` ORDER BY 1 DESC LIMIT 15"; st.SQL != want {
			t.Errorf("%s is sent %s, want %s", st.Database.Name, st.SQL, want)
		}
	}
	if len(statements) != 2 {
		t.Errorf("%d statements", len(statements))
	}
}

func TestALongReadDoublesItsPeriodsUnlessItLocks(t *testing.T) {
	for locks, want := range map[bool][]int{false: {1, 2, 4, 2, 1, 2, 4, 2}, true: {9, 9}} {
		f := fragment(9, "SELECT id FROM t ORDER BY id")
		f.Flags.Locks = locks
		var got []int
		for _, st := range sent(t, byID(f).Page(0, operator.All)) {
			got = append(got, len(st.Tables))
		}
		if !slices.Equal(got, want) {
			t.Errorf("locks %v: the statements read %v tables, want %v", locks, got, want)
		}
	}
}

func TestAReadThatNoTableCanMatchStillAsksOne(t *testing.T) {
	statements := sent(t, byID(fragment(3, "SELECT id FROM t WHERE id = NULL ORDER BY id")).Page(0, operator.All))
	if len(statements) != 1 || len(statements[0].Tables) != 1 {
		t.Errorf("it sends %v", statements)
	}
}

func TestAUnionIsCutBeforeItOutgrowsAPacket(t *testing.T) {
	large := driver.NamedValue{Ordinal: 1, Value: make([]byte, 900<<10)}
	f := fragment(5, "SELECT id FROM t WHERE body = ?", large)
	for together, want := range map[bool]int{false: 6, true: 2} {
		o := physical.Fanout{Reach: physical.Reach{Fragment: f}, Arm: splice.Copy{Span: f.Scope.Query.Span}, Together: together}
		statements, tables := sent(t, operator.Scatter{Reads: o}), 0
		for _, st := range statements {
			tables += len(st.Tables)
		}
		if len(statements) != want || tables != 10 {
			t.Errorf("together %v: %d statements read %d tables, want %d for 10", together, len(statements), tables, want)
		}
	}
}

func TestMorePlaceholdersThanAServerTakesAreRefused(t *testing.T) {
	f, most := fragment(1, "SELECT id FROM t"), dialect.Dialect{}.MaxParams()
	for n, refused := range map[int]bool{most: false, most + 1: true} {
		_, err := physical.Single{Fragment: f, Text: slices.Repeat(splice.List{splice.Arg{Value: int64(1)}}, n)}.Write()
		if errors.Is(err, refusal.Err) != refused {
			t.Errorf("%d placeholders: got %v", n, err)
		}
	}
}
