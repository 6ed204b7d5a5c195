package sharding_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// newArchive has rows events in each table of three databases and some months
// up to today's. It returns the first ID of each table.
func newArchive(tb testing.TB, months, rows int) (s *shop, firsts []any) {
	// The tests' clock is too close to the default epoch.
	layout, since := idgen.Classic(), today.AddDate(0, 1-months, 0)
	layout.Epoch = layout.Epoch.AddDate(-5, 0, 0)
	s = newShop(tb, testserver.MySQL, func(c *sharding.Config) { c.Layout, c.Since = layout, since }, "events")
	for database, db := range s.direct {
		db.SetMaxOpenConns(1)
		s.exec(db, "SET cte_max_recursion_depth = 10000000")
		for month := range months {
			start := since.AddDate(0, month, -1)
			first, err := layout.Compose(idgen.Parts{Time: start, Shard: database})
			s.ok(err)
			firsts = append(firsts, first)
			// One row a millisecond, so that the databases' IDs interleave.
			s.exec(db, fmt.Sprintf("INSERT INTO events_%s WITH RECURSIVE r(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM r WHERE i + 1 < %d) "+
				"SELECT %d + (i << 22), CRC32(i + %[3]d) FROM r", start.Format("200601"), rows, first))
		}
	}
	return s, firsts
}

func TestCostDoesNotGrowWithTheMonths(t *testing.T) {
	s, firsts := newArchive(t, 24, 200)
	conn, err := s.db.Conn(t.Context())
	s.ok(err)
	defer conn.Close()
	handled := func() (total int) {
		for _, d := range s.cfg.Databases {
			counters, err := read(conn.QueryContext(sharding.WithDatabase(t.Context(), d.Name), "SHOW SESSION STATUS LIKE 'Handler_read%'"))
			s.ok(err)
			for _, row := range counters.rows {
				var n int
				_, err := fmt.Sscanf(strings.Split(row, "|")[1], "'%d'", &n)
				s.ok(err)
				total += n
			}
		}
		return total
	}
	cost := func(query string, args ...any) (rows, reads int) {
		s.query(conn, query, args...) // opening a table reads the data dictionary
		before := handled()
		rows = len(s.query(conn, query, args...))
		return rows, handled() - before
	}
	if rows, reads := cost("SELECT * FROM events"); rows != 14400 || reads < rows {
		t.Fatalf("the counters show %d reads for %d rows", reads, rows)
	}
	for query, args := range map[string][]any{
		"SELECT * FROM events ORDER BY id DESC LIMIT 20":              nil,
		"SELECT * FROM events ORDER BY id LIMIT ?":                    {20},
		"SELECT * FROM events WHERE id < ? ORDER BY id DESC LIMIT 20": {firsts[10]},
	} {
		rows, reads := cost(query, args...)
		if t.Logf("%s: %d reads", query, reads); rows != 20 || reads > 300 {
			t.Errorf("%s gave %d rows for %d reads", query, rows, reads)
		}
	}

	// What Preload sends: one statement for each database, one to learn the columns, and the check of the tokens.
	s.trace.take("")
	found := s.query(conn, "SELECT * FROM events WHERE id IN (?"+strings.Repeat(", ?", len(firsts)-1)+")", firsts...)
	if sent := s.trace.take(""); len(found) != len(firsts) || len(sent) > 2*len(s.direct) {
		t.Errorf("%d rows of %d tables took %d statements", len(found), len(firsts), len(sent))
	}
}

// BenchmarkOrderedScan reads five million rows of twelve tables in order.
func BenchmarkOrderedScan(b *testing.B) {
	const perTable = 416_667
	s, _ := newArchive(b, 4, perTable)
	for column, name := range []string{"id", "n"} {
		b.Run("by "+name, func(b *testing.B) {
			var peak uint64
			for b.Loop() {
				peak = max(peak, scanInOrder(b, s, name, column, 12*perTable))
			}
			if b.ReportMetric(float64(peak)/1e6, "peak-heap-MB"); peak > 64e6 {
				b.Errorf("the heap reached %d bytes", peak)
			}
		})
	}
}

// scanInOrder reads the events by one of their two columns, and returns the peak of the heap.
func scanInOrder(b *testing.B, s *shop, name string, column, want int) (peak uint64) {
	rows, err := s.db.Query("SELECT id, n FROM events ORDER BY " + name)
	if err != nil {
		b.Fatal(err)
	}
	var memory runtime.MemStats
	count, last := 0, int64(0)
	for row := make([]int64, 2); rows.Next(); count, last = count+1, row[column] {
		if err := rows.Scan(&row[0], &row[1]); err != nil || row[column] < last {
			b.Fatalf("row %d is %v after %d: %v", count, row, last, err)
		}
		if count%5000 == 0 {
			runtime.ReadMemStats(&memory)
			peak = max(peak, memory.HeapInuse)
		}
	}
	if err := rows.Err(); err != nil || count != want {
		b.Fatalf("%d rows: %v", count, err)
	}
	return peak
}
