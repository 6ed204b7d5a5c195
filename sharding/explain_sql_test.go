package sharding_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestExplainShowsEachServersPlanAndAnalyzeWhatRan(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "events", "users")
		s.create("CREATE INDEX by_n ON events (n)")
		for i := range 24 {
			s.both("INSERT INTO events VALUES (?, ?)", s.id(i%3, i%4), i)
		}
		s.both("INSERT INTO users VALUES (5, 'ann')")
		shows := func(query, pattern string, args ...any) (text string) {
			t.Helper()
			s.ok(s.db.QueryRow(query, args...).Scan(&text))
			if !regexp.MustCompile("(?s)"+pattern).MatchString(text) || strings.Contains(text, "no plan") {
				t.Errorf("%s does not match %s:\n%s", query, pattern, text)
			}
			return text
		}
		text := shows("EXPLAIN SELECT id FROM events WHERE n = ?", `db0: .*db1: .*db2: .*-> [^\n]*by_n[^\n]*\(12 alike\)`, 5)
		if n := strings.Count(text, "by_n"); n != 1 {
			t.Errorf("the index shows %d times in\n%s", n, text)
		}
		shows("EXPLAIN SELECT id FROM events WHERE n + id = 1", `-> [^\n]*(type=(ALL|index)|SCAN)`)
		shows("EXPLAIN DELETE FROM events WHERE n = 5", `-> [^\n]*by_n`)
		shows("EXPLAIN SELECT SUM(n) FROM events e JOIN users u ON u.name = e.n GROUP BY u.id", `-> `)
		s.same("SELECT * FROM events")

		const timed = ` time=[0-9.]+[µm]?s\)`
		shows("EXPLAIN ANALYZE SELECT n FROM events WHERE n < ? ORDER BY n LIMIT 5",
			`^Limit 5  \(actual rows=5`+timed+`.*db2: .*actual rows=`, 20)
		shows("EXPLAIN ANALYZE SELECT n % 2, COUNT(*) FROM events GROUP BY 1", `^[^\n]*\(actual rows=2`+timed+`.*db1: [^\n]*actual rows=[1-9]`)
		shows("EXPLAIN ANALYZE SELECT n FROM events WHERE id = ?", `^db1: [^\n]*\(actual rows=0`+timed+`\n  -> `, s.id(1, 1))
		s.create("CREATE UNIQUE INDEX one_n ON events (n)")
		shows("EXPLAIN ANALYZE SELECT id FROM events WHERE n = 5", `^IndexLookup[^\n]*\(actual rows=1`)
		s.refused(s.db, "plain EXPLAIN", "EXPLAIN ANALYZE DELETE FROM events")
	})
}
