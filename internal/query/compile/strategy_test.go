package compile_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/query/compile"
	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqlitedriver"
	"github.com/snowshard/snowshard/internal/testkit/testcatalog"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// bench compiles for a catalog of two databases and two years. One empty SQLite file answers the questions about columns.
type bench struct {
	*testing.T
	db        *sql.DB
	planner   *plan.Planner
	questions int
}

func newBench(t *testing.T) *bench {
	b := &bench{T: t}
	var err error
	b.db, err = sql.Open(sqlitedriver.Name, filepath.Join(t.TempDir(), "db"))
	b.ok(err)
	t.Cleanup(func() { b.db.Close() })
	_, err = b.db.Exec(`CREATE TABLE orders_2026 (id BIGINT PRIMARY KEY, user_id BIGINT, total BIGINT, note TEXT);
		CREATE TABLE items_2026 (id BIGINT PRIMARY KEY, order_id BIGINT, qty BIGINT); CREATE TABLE users (id BIGINT PRIMARY KEY, name TEXT)`)
	b.ok(err)
	server, err := dialect.Detect(t.Context(), dialect.SQLiteDriver, b.db)
	b.ok(err)
	b.planner = plan.NewPlanner(server.Dialect, testcatalog.Shop(), nil)
	return b
}

func (b *bench) ok(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bench) answer(ctx context.Context, st *session.Statement) (session.Rows, error) {
	b.questions++
	var args []any
	for _, arg := range st.Args {
		args = append(args, arg.Value)
	}
	rows, err := b.db.QueryContext(ctx, st.SQL, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	types, err := rows.ColumnTypes()
	b.ok(err)
	var (
		columns []describe.Column
		all     [][]driver.Value
	)
	for _, t := range types {
		columns = append(columns, describe.Column{Name: t.Name(), TypeName: t.DatabaseTypeName()})
	}
	for rows.Next() {
		row, pointers := make([]driver.Value, len(columns)), make([]any, len(columns))
		for i := range row {
			pointers[i] = (*any)(&row[i])
		}
		b.ok(rows.Scan(pointers...))
		all = append(all, row)
	}
	return operator.Buffered(columns, all), rows.Err()
}

func (*bench) Member(int) (*fleet.Database, error) { return &fleet.Database{}, nil }

func (b *bench) compile(query string, general bool) operator.Operator {
	p, _ := b.planner.Plan(query)
	b.ok(p.Err)
	now := time.Date(2026, time.June, 1, 0, 0, 0, 0, time.UTC)
	in := &compile.Input{
		Planner: b.planner, Plan: p, Now: catalog.Present{Earliest: now, Latest: now}, General: general,
		Facts: describe.New(b.planner.Dialect, new(string)), Limits: operator.Limits{MaxTables: 100, MaxHeldBytes: 1 << 20},
		Members: b,
	}
	program, err := compile.Compile(in)
	for errors.Is(err, compile.ErrUndescribed) {
		b.ok(in.Facts.Learn(b.Context(), b.answer))
		program, err = compile.Compile(in)
	}
	b.ok(err)
	return program.Root
}

// strategy lists the first word of each operator that says how a query runs, and what is read first.
func (b *bench) strategy(query string, general bool) string {
	described, err := b.compile(query, general).Describe()
	b.ok(err)
	return strings.Join(summary(described), ", ")
}

func summary(d operator.Description) (words []string) {
	first, rest, _ := strings.Cut(d.Text, " ")
	switch first {
	case "Materialize":
		of, _, _ := strings.Cut(rest, " as ")
		return []string{of}
	case "", "Limit":
	default:
		words = []string{first}
	}
	for _, input := range d.Inputs {
		words = append(words, summary(input)...)
	}
	return words
}

func TestEachStrategyTakesOnlyTheShapesThatItAccepts(t *testing.T) {
	const joined, among = " FROM orders o JOIN users u ON u.id = o.user_id", "SELECT id FROM users WHERE id IN "
	b := newBench(t)
	for query, want := range map[string]string{
		"SELECT id FROM orders ORDER BY total":                     "MergeSort",
		"SELECT id FROM orders ORDER BY id DESC LIMIT 5":           "Walk, MergeSort",
		"SELECT total, -total AS total FROM orders ORDER BY total": "Gather, orders",

		"SELECT note, SUM(total) FROM orders GROUP BY note":          "Aggregate, the partial groups",
		"SELECT note, GROUP_CONCAT(total) FROM orders GROUP BY note": "Gather, orders",

		"SELECT qty FROM orders o JOIN items i ON i.order_id = o.id": "Push, Concatenate",
		"SELECT name" + joined:                                     "Broadcast, users, Concatenate",
		"SELECT name" + joined + " ORDER BY o.id, name LIMIT 5":    "Lookup, Gather, orders",
		"SELECT name" + joined + " ORDER BY o.total, name LIMIT 5": "Broadcast, users, MergeSort",
		"SELECT id, r FROM orders, (SELECT RANDOM() AS r)":         "Broadcast, , Concatenate",
		"SELECT id, (SELECT RANDOM()) FROM orders":                 "Gather, orders",

		among + "(SELECT user_id FROM orders GROUP BY user_id)":                 "Broadcast, a subquery",
		among + "(SELECT user_id FROM orders GROUP BY note)":                    "Gather, orders",
		among + "(SELECT user_id FROM orders WHERE note = name)":                "Gather, users, orders",
		among + "(SELECT user_id FROM orders WHERE total * 2 > 1)":              "Broadcast, a subquery",
		among + "(1) OR id IN (SELECT user_id FROM orders WHERE total > 1)":     "Broadcast, a subquery",
		among + "(1) OR id IN (SELECT user_id FROM orders WHERE total * 2 > 1)": "Gather, orders",
	} {
		if got := b.strategy(query, false); got != want {
			t.Errorf("%s: got %s, want %s", query, got, want)
		}
		if got := b.strategy(query, true); got != "Gather, orders" && got != "Gather, orders, items" {
			t.Errorf("%s: the general path is %s", query, got)
		}
	}
}

func TestOnlyAnUnknownFunctionIsAskedAbout(t *testing.T) {
	asked := func(item string) int {
		b := newBench(t)
		if got := b.strategy("SELECT "+item+" FROM orders", false); got != "Concatenate" {
			t.Errorf("%s: got %s", item, got)
		}
		return b.questions
	}
	if known, unknown := asked("LOWER(note)"), asked("ZEROBLOB(total)"); unknown != known+1 {
		t.Errorf("a listed function takes %d questions, and another %d", known, unknown)
	}
}
