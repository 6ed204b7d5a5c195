package sharding_test

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

// unsettled finds a query whose answer changes from run to run, or that is not one statement.
var unsettled = regexp.MustCompile(`(?is)RANDOM|ROWID|NOW|CURRENT_|;|\x00`)

// shuffled copies the plain SQLite database with its rows in another order.
func (s *stock) shuffled(factor int) *sql.DB {
	db := s.kind.Open(s, s.kind.NewDatabase(s))
	db.SetMaxOpenConns(1)
	var file string
	s.ok(s.plain.QueryRow("SELECT file FROM pragma_database_list WHERE name = 'main'").Scan(&file))
	s.exec(db, "ATTACH ? AS plain", file)
	for _, name := range []string{"orders", "items", "users", "events"} {
		var ddl string
		s.ok(s.plain.QueryRow("SELECT sql FROM sqlite_master WHERE name = ?", name).Scan(&ddl))
		s.exec(db, strings.Replace(ddl, "PRIMARY KEY", "", 1)) // whose index would keep one order
		s.exec(db, fmt.Sprintf("INSERT INTO main.%s SELECT * FROM plain.%[1]s ORDER BY rowid * %d %% 251", name, factor))
	}
	return db
}

// FuzzRead sends any SELECT through the whole engine. It must end, fail where one table fails, and otherwise give the
// same rows. Among ties, equal texts or the rows of a group a server picks any, which shows in copies with other orders.
func FuzzRead(f *testing.F) {
	s := newStock(f, testserver.SQLite, 1)
	var copies []*sql.DB
	for _, factor := range []int{250, 37, 101, 173, 59, 211} {
		copies = append(copies, s.shuffled(factor))
	}
	seeds := []string{
		"o.*, qty + 1 AS d FROM orders o WHERE user_id IN (1, 2) OR NOT id < 9 ORDER BY d DESC, 1 LIMIT 3, 9",
		"status, COUNT(DISTINCT name), AVG(total) * 2 FROM orders WHERE qty > 1 GROUP BY 1 HAVING COUNT(*) > 1 ORDER BY MAX(made), 1",
		"DISTINCT i.n, o.code FROM orders o LEFT JOIN items i ON i.order_id = o.id AND i.n > 1 WHERE o.qty IS NULL",
		"(SELECT MAX(n) FROM items), id FROM orders WHERE user_id NOT IN (SELECT id FROM users) AND EXISTS (SELECT 1)",
		"* FROM (SELECT qty FROM orders UNION ALL SELECT n FROM items) t JOIN users u ON u.id = t.qty",
		"o.name, u.nick, i.n * o.ratio FROM orders o JOIN users u ON u.nick = o.name LEFT JOIN items i ON i.n = o.qty WHERE o.total > 9",
		"missing FROM orders o JOIN users u ON u.id = o.user_id",
		"id FROM orders JOIN items ON order_id = orders.id",
	}
	for _, query := range seeds {
		f.Add(query)
	}
	f.Fuzz(func(t *testing.T, text string) {
		within := func(limit time.Duration, db *sql.DB) (_ table, late bool, _ error) {
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			result, err := read(db.QueryContext(ctx, "SELECT "+text))
			return result, ctx.Err() != nil, err
		}
		seeded := slices.Contains(seeds, text)
		want, late, wantErr := within(2*time.Second, s.plain)
		if !seeded && (late || unsettled.MatchString(text)) {
			t.Skip("one table has no answer to compare with")
		}
		got, late, gotErr := within(time.Minute, s.db)
		switch reason := refusalOf(gotErr).Reason; {
		case late:
			t.Errorf("SELECT %s does not end", text)
		case !seeded && (reason == "syntax" || reason == "size" || reason == "arguments"):
			// The router reads less odd syntax than SQLite does.
		case (gotErr == nil) != (wantErr == nil), seeded && errorCode(gotErr) != errorCode(wantErr):
			t.Errorf("SELECT %s: got %v, and on one table %v", text, gotErr, wantErr)
		case gotErr == nil:
			ordered := strings.Contains(text, "ORDER BY") && seeded
			picks := func(db *sql.DB) bool {
				other, _, _ := within(time.Minute, db)
				return differ(other, want, ordered) != ""
			}
			if diff := differ(got, want, ordered); diff != "" && (seeded || !slices.ContainsFunc(copies, picks)) {
				t.Errorf("SELECT %s: %s", text, diff)
			}
		}
	})
}
