package splice_test

import (
	"database/sql/driver"
	"fmt"
	"testing"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/internal/testkit/testcatalog"
)

var now = time.Date(2026, time.June, 1, 0, 0, 0, 0, time.UTC)

func newPlanner(syntax sqltext.Syntax) *plan.Planner {
	return plan.NewPlanner(dialect.Dialect{Syntax: syntax, Schema: "main"}, testcatalog.Shop(), nil)
}

// FuzzSplice takes any text through the parser, the planner, the router and the
// splicer. What comes out must name no logical table, and keep its arguments.
func FuzzSplice(f *testing.F) {
	for _, text := range []string{
		"SELECT /*+ BKA(orders) */ main.orders.id FROM main.orders PARTITION (p) USE INDEX (a) WHERE id = ? LIMIT ? OFFSET ? FOR UPDATE -- ?",
		"SELECT o.*, COUNT(DISTINCT i.n) FROM `orders` o LEFT JOIN items i ON i.order_id = o.id AND i.n > ? WHERE o.id IN (?, 7, ?) GROUP BY 1",
		"WITH t AS (SELECT * FROM orders WHERE NOT id BETWEEN ? AND '9') SELECT CAST(a AS CHAR), " +
			"SUM(b) OVER (ORDER BY t.c) FROM t UNION (SELECT 1, 2)",
		"SELECT (SELECT MAX(n) FROM items WHERE order_id = orders.id) FROM orders " +
			"WHERE (id, user_id) IN ((?, 1), (2, ?)) OR user_id = ? ORDER BY 1 DESC",
		"INSERT INTO orders (id, n) VALUES (?, 'it''s'), (2, DEFAULT) ON DUPLICATE KEY UPDATE n = orders.n + VALUES(n)",
		"INSERT INTO items (id) VALUES (?1) ON CONFLICT (id) DO UPDATE SET n = excluded.n RETURNING items.id",
		"UPDATE orders JOIN items USING (id) SET orders.n = CASE WHEN a THEN ? END WHERE user_id IN (SELECT id FROM users)",
		"DELETE FROM orders WHERE orders.id > ? /*!50000 AND a */ ORDER BY id LIMIT 1;",
		"SELECT*FROM orders`o`,items WHERE`o`.id=?",
		"SELECT*FROM orders''",
	} {
		f.Add(text)
	}
	planners := []*plan.Planner{
		newPlanner(sqltext.Syntax{Version: 80402}),
		newPlanner(sqltext.Syntax{MariaDB: true, Version: 101106}),
		newPlanner(sqltext.Syntax{SQLite: true, ANSIQuotes: true, NoBackslashEscapes: true, PipesAsConcat: true}),
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, planner := range planners {
			if p, _ := planner.Plan(text); p.Statement != nil && p.Err == nil {
				checkSplices(t, planner, p)
			}
		}
	})
}

func checkSplices(t *testing.T, planner *plan.Planner, p *plan.Plan) {
	router := &route.Router{Plan: p, Catalog: planner.Catalog, Now: catalog.Present{Earliest: now, Latest: now}}
	for i := range p.Statement.Params {
		id, _ := idgen.Classic().Compose(idgen.Parts{Time: now.AddDate(-i%2, 0, 0), Shard: i / 2 % 2, Sequence: i % 4096})
		router.Args = append(router.Args, driver.NamedValue{Ordinal: i + 1, Value: int64(id)})
	}
	tables := plan.Tables{}
	for source := range p.Tables() {
		tables[source.TableName()] = []dialect.Field{{Name: "id"}, {Name: "n"}, {Name: "user_id"}, {Name: "order_id"}}
	}
	p, err := planner.Resolve(p, tables)
	if err != nil {
		return
	}
	router.Plan = p
	s := splice.Splicer{Router: router, Dialect: planner.Dialect}.For(p.Root)
	whole := func(w *splice.Writer) { w.Copy(parse.Span{End: len(p.Statement.Text)}) }
	renamed := s.Write(splice.Site{Sample: true}, whole)
	written := []splice.SQL{renamed}
	if len(p.Sharded) == 1 {
		written = append(written, splice.SQL{Text: splice.Renamed(p, 1), Args: router.Args})
	}
	if !p.Statement.Executable && p.Write == nil {
		for _, database := range router.Route(p.Root, nil).Databases {
			written = append(written, s.Write(splice.Site{Database: database}, whole))
		}
	}
	for _, sql := range written {
		params := 0
		for _, token := range sqltext.Tokens(planner.Dialect.Syntax, sql.Text) {
			if token.Kind == sqltext.Param {
				params++
			}
		}
		if again, _ := planner.Plan(sql.Text); again.Routed() || params != len(sql.Args) {
			t.Fatalf("%+v: %s\nhas %d placeholders for %d arguments; still routed: %v (%v)",
				planner.Dialect.Syntax, sql.Text, params, len(sql.Args), again.Routed(), again.Err)
		}
	}
}

func ExampleRenamed() {
	p, _ := newPlanner(sqltext.Syntax{}).Plan("SELECT /*+ NO_ICP(orders) */ orders.total FROM orders WHERE id = ? -- as written")
	fmt.Println(splice.Renamed(p, 2))
	// Output: SELECT /*+ NO_ICP(orders) */ orders.total FROM `orders_2026` AS `orders` WHERE id = ? -- as written
}
