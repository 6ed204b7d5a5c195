package migrations_test

import (
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// answer is the header and the rows of a query, in which HOME stands for the schema.
func (s *site) answer(db *sql.DB, query string, args ...any) string {
	s.Helper()
	home := s.rows(db, "SELECT DATABASE()")[0]
	query = strings.ReplaceAll(query, "HOME", home)
	rows, err := db.Query(query, args...)
	if err != nil {
		s.Errorf("%s: %v", query, err)
		return ""
	}
	defer rows.Close()
	columns, err := rows.Columns()
	s.ok(err)
	s.ok(rows.Err())
	return strings.ReplaceAll(fmt.Sprintf("%q\n%s", columns, strings.Join(s.rows(db, query, args...), "\n")), home, "HOME")
}

func TestTheDictionaryShowsWhatOneDatabaseWould(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s, plain := newSite(t, k, 2), k.Open(t, k.NewDatabase(t))
		for _, db := range []*sql.DB{s.ddl, plain} {
			s.run(db, "CREATE TABLE notes (n INT PRIMARY KEY, CONSTRAINT noted CHECK (n > 0))", createItems,
				"CREATE TABLE orders (id BIGINT NOT NULL PRIMARY KEY, user_id BIGINT, total INT DEFAULT 3 COMMENT 'cents', "+
					"KEY z (user_id, total), KEY a (total), CONSTRAINT positive CHECK (total > 0), CHECK (total < 99)) COMMENT 'it''s'")
		}
		for query := range strings.Lines(`SHOW TABLES
			SHOW FULL TABLES FROM HOME LIKE 'ord%'
			DESCRIBE orders
			desc HOME.orders total;
			EXPLAIN orders
			DESCRIBE notes
			SHOW FULL COLUMNS FROM orders FROM HOME LIKE '%id'
			SHOW FIELDS IN orders WHERE Field = 'total'
			SHOW CREATE TABLE orders
			SHOW INDEX FROM orders
			SHOW KEYS FROM HOME.orders WHERE Key_name = 'z' AND ` + "`Table`" + ` = 'orders'
			SELECT table_name, engine, table_comment FROM information_schema.tables WHERE table_schema = DATABASE() ORDER BY 1
			SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = 'HOME' AND table_name = 'orders_202504'
			SELECT * FROM information_schema.columns c WHERE c.table_schema = 'HOME' ORDER BY table_name, ordinal_position
			SELECT * FROM INFORMATION_SCHEMA.STATISTICS WHERE table_schema = 'HOME' ORDER BY table_name, index_name, seq_in_index
			SELECT * FROM information_schema.table_constraints WHERE table_schema = 'HOME' ORDER BY table_name, constraint_name
			SELECT * FROM information_schema.check_constraints WHERE constraint_schema = 'HOME' ORDER BY constraint_name
			SELECT * FROM information_schema.key_column_usage WHERE table_schema = 'HOME' ORDER BY table_name
			SELECT table_name, table_rows FROM information_schema.partitions WHERE table_schema = 'HOME' ORDER BY 1
			SELECT information_schema.TABLES.TABLE_NAME FROM information_schema.TABLES WHERE TABLES.table_schema = 'HOME' ORDER BY 1
			SELECT EXISTS(SELECT 1 FROM information_schema.tables), (SELECT 1 FROM information_schema.columns LIMIT 1) n, 2
			SELECT DISTINCT (SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE()) > 0 UNION SELECT 7
			SELECT SUM(1) FROM information_schema.tables JOIN information_schema.columns USING (table_schema, table_name) WHERE table_schema='HOME'
			SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = 'HOME' AND NOT EXISTS (SELECT 1 FROM orders)`) {
			for _, db := range []*sql.DB{s.db, s.ddl} {
				if got, want := s.answer(db, query), s.answer(plain, query); got != want {
					t.Errorf("%s gave\n%s\nwant\n%s", query, got, want)
				}
			}
		}

		const count = "SELECT COUNT(*) FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = ?"
		prepared, err := s.db.Prepare(count)
		s.ok(err)
		defer prepared.Close()
		var n int
		if s.ok(prepared.QueryRow("orders").Scan(&n)); n != 3 {
			t.Errorf("a prepared statement found %d columns", n)
		}
		if s.ok(s.db.QueryRowContext(sharding.WithDatabase(ctx, "db1"), count, "orders_202504").Scan(&n)); n != 3 {
			t.Errorf("a physical table has %d columns", n)
		}
		s.run(s.ddl, "SET @n = ("+strings.Replace(count, "?", "'items'", 1)+"); INSERT INTO notes VALUES (@n)")
		s.want(2, "SELECT n FROM notes")

		got, want := s.answer(s.db, "SHOW TABLE STATUS"), s.answer(plain, "SHOW TABLE STATUS")
		same := func(a, b string) bool {
			return a == b || a[0] != '[' && slices.Equal(strings.Fields(a)[:4], strings.Fields(b)[:4])
		}
		if !slices.EqualFunc(strings.Split(got, "\n"), strings.Split(want, "\n"), same) {
			t.Errorf("the status is\n%s\nwant\n%s", got, want)
		}
	}, servers...)
}

func TestRowsAndSizesAreSummed(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2)
		s.run(s.ddl, createOrders)
		for user := range 12 {
			s.order(user)
		}
		s.run(s.ddl, "ANALYZE TABLE orders")
		size := 16384 * len(s.direct) * len(s.tables(0, "^orders_"))
		s.want(fmt.Sprint(12, size, size/12), "SELECT table_rows, data_length, avg_row_length FROM information_schema.tables "+
			"WHERE table_schema = DATABASE() AND table_name = ?", "orders")
		s.want("orders 0 PRIMARY 1 id A 12", "SELECT table_name, non_unique, index_name, seq_in_index, column_name, collation, cardinality "+
			"FROM information_schema.statistics WHERE table_schema = DATABASE()")
		for query, want := range map[string]string{
			"SHOW INDEX FROM orders":                     "orders 0 PRIMARY 1 id A 12 ",
			"SHOW TABLE STATUS LIKE 'ord%';":             fmt.Sprint("orders InnoDB 10 Dynamic 12 ", size/12, size),
			"SHOW TABLE STATUS WHERE `Rows` = 12 -- all": "orders ",
		} {
			if got := s.rows(s.db, query); len(got) != 1 || !strings.HasPrefix(got[0], want) {
				t.Errorf("%s gave %q, want %q", query, got, want)
			}
		}
	}, servers...)
}

func TestExplainGivesTheTreeAndRunsNothing(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2)
		s.run(s.ddl, createOrders)
		s.order(1)
		for _, query := range []string{"SELECT id FROM orders WHERE total = ? ORDER BY id", "DELETE FROM orders WHERE total = ?"} {
			plan, err := s.cluster.Explain(ctx, query, 1)
			s.ok(err)
			for _, explain := range []string{"EXPLAIN ", "explain format=tree "} {
				var text string
				s.ok(s.db.QueryRow(explain+query, 1).Scan(&text))
				for line := range strings.Lines(plan.Tree) {
					if !strings.Contains(text, line) {
						t.Errorf("%s lacks %s:\n%s", explain+query, line, text)
					}
				}
			}
		}
		s.refused(failure(s.db.Exec("EXPLAIN ANALYZE DELETE FROM orders")), "plain EXPLAIN")
		s.want(1, "SELECT COUNT(*) FROM orders")
	})
}
