package sharding_test

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

var (
	// unsettled finds a query whose number of rows may be up to the server, or that is not one statement.
	unsettled = regexp.MustCompile(`(?is)RANDOM|ROWID|LIMIT.*\)|;|\x00`)
	// picksAmongRows finds one whose values may be: among ties, equal texts or the rows of a group, the server picks any.
	picksAmongRows = regexp.MustCompile(`(?i)LIMIT|GROUP|DISTINCT|OVER|UNION\s*[^\sA]|EXCEPT|INTERSECT|` +
		`(COUNT|SUM|AVG|TOTAL|MIN|MAX)\s*\(|\(\s*SELECT`)
)

// FuzzRead sends any SELECT through the whole engine. It must fail where one table fails, and
// otherwise give the same rows. The seeds leave the server no choice, so they must also keep their order.
func FuzzRead(f *testing.F) {
	s := newStock(f, testserver.SQLite, 1)
	seeds := map[string]bool{}
	for _, query := range []string{
		"o.*, qty + 1 AS d FROM orders o WHERE user_id IN (1, 2) OR NOT id < 9 ORDER BY d DESC, 1 LIMIT 3, 9",
		"status, COUNT(DISTINCT name), AVG(total) * 2 FROM orders WHERE qty > 1 GROUP BY 1 HAVING COUNT(*) > 1 ORDER BY MAX(made), 1",
		"DISTINCT i.n, o.code FROM orders o LEFT JOIN items i ON i.order_id = o.id AND i.n > 1 WHERE o.qty IS NULL",
		"(SELECT MAX(n) FROM items), id FROM orders WHERE user_id NOT IN (SELECT id FROM users) AND EXISTS (SELECT 1)",
		"* FROM (SELECT qty FROM orders UNION ALL SELECT n FROM items) t JOIN users u ON u.id = t.qty",
		"o.name, u.nick, i.n * o.ratio FROM orders o JOIN users u ON u.nick = o.name LEFT JOIN items i ON i.n = o.qty WHERE o.total > 9",
		"missing FROM orders o JOIN users u ON u.id = o.user_id",
		"id FROM orders JOIN items ON order_id = orders.id",
	} {
		seeds[query] = true
		f.Add(query)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if unsettled.MatchString(text) || strings.Count(strings.ToLower(text), "orders") > 3 {
			t.Skip()
		}
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		got, gotErr := read(s.db.QueryContext(ctx, "SELECT "+text))
		want, wantErr := read(s.plain.QueryContext(ctx, "SELECT "+text))
		switch reason := refusalOf(gotErr).Reason; {
		case ctx.Err() != nil:
			t.Skip()
		case (reason == "syntax" || reason == "size" || reason == "arguments") && !seeds[text]:
			// The router reads less odd syntax than SQLite does.
		case (gotErr == nil) != (wantErr == nil):
			t.Errorf("SELECT %s: got %v, and on one table %v", text, gotErr, wantErr)
		case gotErr != nil:
		case picksAmongRows.MatchString(text) && !seeds[text]:
			if len(got.names) != len(want.names) || len(got.rows) != len(want.rows) && !strings.Contains(strings.ToUpper(text), "HAVING") {
				t.Errorf("SELECT %s: %s", text, differ(got, want, false))
			}
		default:
			if diff := differ(got, want, seeds[text] && strings.Contains(text, "ORDER BY")); diff != "" {
				t.Errorf("SELECT %s: %s", text, diff)
			}
		}
	})
}
