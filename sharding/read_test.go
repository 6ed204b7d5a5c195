package sharding_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// eachRead checks the lines of a text that are for the shop's server. A line may
// start with the servers that it is for, as in "mysql,mariadb: ". The name mysql8.4 leaves out MySQL 8.0.
func (s *shop) eachRead(lines string, check func(string, ...any)) {
	s.Helper()
	lines = strings.ReplaceAll(lines, "\\\n", "") // a backslash continues a line
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		if kinds, query, ok := strings.Cut(strings.TrimSpace(line), ": "); ok && !strings.Contains(kinds, " ") {
			line = query
			tooOld := s.kind == testserver.MySQL && strings.Contains(kinds, "mysql8.4") && s.number(s.plain, "SELECT VERSION() LIKE '8.0.%'") == 1
			if tooOld || !strings.Contains(kinds, string(s.kind)) {
				continue
			}
		}
		if line = strings.TrimSpace(line); line != "" {
			check(line)
		}
	}
}

func TestFaultsOfOtherRoutersDoNotOccurInReads(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, func(c *sharding.Config) { c.Tables = []sharding.Table{{Name: "sales", ID: "order_no"}} })
		blind := ""
		if k == testserver.SQLite {
			blind = " COLLATE NOCASE"
		}
		s.create("CREATE TABLE sales (order_no BIGINT NOT NULL PRIMARY KEY, id VARCHAR(20), name VARCHAR(9)" +
			blind + ", n INT, created_at DATETIME)")
		var ids []int64
		for i := range 40 {
			ids = append(ids, s.id(i%3, i%4))
			s.both("INSERT INTO sales VALUES (?, ?, NULL, NULL, '2025-03-01 00:00:00')", ids[i], fmt.Sprint(ids[0]))
		}
		for i, n := range map[int]int{0: 10, 3: 20, 6: 30, 1: 10, 4: 100} {
			s.both("UPDATE sales SET n = ?, name = ? WHERE order_no = ?", n, map[int]any{0: "a", 3: "C", 1: "B", 4: "c"}[i], ids[i])
		}
		s.both("UPDATE sales SET created_at = '2024-03-01 00:00:00' WHERE order_no = ?", ids[7])

		s.same("SELECT * FROM sales WHERE id = ?", fmt.Sprint(ids[0]))
		s.same("SELECT * FROM sales WHERE order_no = ? OR n = 100", ids[0])
		s.same("SELECT * FROM sales WHERE order_no NOT IN (?)", ids[0])
		s.same("SELECT * FROM sales ORDER BY order_no LIMIT 20, 10")
		s.same("SELECT * FROM sales WHERE created_at < '2025-01-01'")
		s.same("SELECT AVG(n), COUNT(DISTINCT n) FROM sales")
		s.same("SELECT LOWER(MIN(name)), COUNT(*) FROM sales GROUP BY name ORDER BY name")

		t.Run("a fan-out needs one connection", func(t *testing.T) {
			s.db.SetMaxOpenConns(1)
			var wg sync.WaitGroup
			for range 20 {
				wg.Go(func() {
					if all, err := read(s.db.Query("SELECT * FROM sales ORDER BY n, order_no")); err != nil || len(all.rows) != len(ids) {
						t.Errorf("%d rows, %v", len(all.rows), err)
					}
				})
			}
			wg.Wait()
		})

		// The old table is still there, and empty.
		s.exec(s.direct[0], "CREATE TABLE sales (order_no BIGINT, n INT)")
		s.same("SELECT COUNT(*) FROM sales")
		s.eachRead(`
			SELECT n FROM sales WHERE n = {d '1'}
			SELECT 1; SELECT n FROM sales
			mysql: TABLE sales
			mysql,mariadb: HANDLER sales OPEN
			mysql,mariadb: SET @n = (SELECT COUNT(*) FROM sales)
			mysql,mariadb: PREPARE p FROM 'SELECT n FROM sales'
			mysql,mariadb: PREPARE p FROM 'SELECT n FROM\nsales'
			mysql,mariadb: SELECT 1 /*!50000 FROM sales */
			mysql,mariadb: SELECT 1 /*!999999 /* */ ' */ FROM sales WHERE n = {d '1'} -- '
			sqlite: SELECT n FROM 'sales'
			sqlite: SELECT n FROM main.'sales'
			sqlite: SELECT n FROM ('sales')
			sqlite: SELECT n FROM (SELECT 1), 'sales'`,
			func(query string, _ ...any) { s.refused(s.db, "sales", query) })

		// Half a migration: one table has its columns in another order, then one more.
		table := s.direct[1]
		s.exec(table, "ALTER TABLE sales_202502 RENAME TO was")
		s.exec(table, "CREATE TABLE sales_202502 (n INT, name VARCHAR(9), id VARCHAR(20), created_at DATETIME, order_no BIGINT, extra INT)")
		s.exec(table, "INSERT INTO sales_202502 SELECT n, name, id, created_at, order_no, 7 FROM was")
		s.same("SELECT * FROM sales ORDER BY order_no")
		s.same("SELECT * FROM sales a JOIN sales b ON a.order_no = b.order_no")
	})
}

func TestValuesOfEveryTypeMergeAsTheServerHasThem(t *testing.T) {
	long := strings.Repeat("x", 600)
	columns := []struct{ name, declared, values string }{
		{"tiny", "TINYINT(1)", "0|1|-7"},
		{"huge", "BIGINT UNSIGNED", "0|18446744073709551615|9223372036854775808|5"},
		{"exact", "DECIMAL(60,25)", "-0.0000000000000000000000001|0|12345678901234567890123456789.5|9.99"},
		{"single", "FLOAT", "0.1|16777216|16777218|-3.25"},
		{"fixed", "DOUBLE(10,2)", "0.1|2.35|-7.77"},
		{"wide", "DOUBLE", "1e100|-1e-300|0.1"},
		{"flags", "BIT(10)", "1|512|49"},
		{"yr", "YEAR", "1999|2024|0"},
		{"span", "TIME(3)", "'-100:00:00'|'-00:00:00.5'|'09:00:00'|'100:00:00.25'"},
		{"stamp", "TIMESTAMP(6) NULL", "'2024-01-01 00:00:00.000001'|'2024-01-01'|'1999-12-31 23:59:59'"},
		{"made", "DATETIME", "'0001-01-01'|'9999-12-31 23:59:59'|'2024-02-29'"},
		{"latin", "CHAR(4) CHARACTER SET latin1", "'å'|'z'|'a\t'|'a'|''"},
		{"story", "TEXT", fmt.Sprintf(`'%[1]sb'|'%[1]sa'|'ß😀'|'"\\<\0'|'null'`, long[:200])},
		{"essay", "VARCHAR(700) COLLATE utf8mb4_bin", fmt.Sprintf("'%[1]sb'|'%[1]sa'|'😀'|'B'", long[:250])},
		{"note", "LONGTEXT", "'b'|'A'|'é '|''"},
		{"raw", "BLOB", "x'00'|x''|x'ff00'|x'ff'"},
		{"packed", "BINARY(3)", "x'00'|x'ff'|'a'"},
		{"tier", "ENUM('z','10','a')", "'z'|'10'|'a'"},
		{"tags", "SET('z','a')", "'z'|'a'|'z,a'|''"},
		{"doc", "JSON", `'null'|'{"a": 1}'|'10'|'9'|'"a"'`},
	}
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil)
		ddl := "CREATE TABLE events (id BIGINT NOT NULL PRIMARY KEY"
		for _, c := range columns {
			ddl += ", " + c.name + " " + c.declared
		}
		s.create(ddl + ")")
		for i := range 23 {
			row := fmt.Sprint(s.id(i%3, i%4))
			for _, c := range columns {
				values := append(strings.Split(c.values, "|"), "NULL")
				row += ", " + values[i/2%len(values)]
			}
			s.both("INSERT INTO events VALUES (" + row + ")")
		}
		s.same("SELECT * FROM events")
		s.same("SELECT * FROM events WHERE id > ?", 0)
		s.same("SELECT * FROM events a JOIN events b ON a.id = b.id")
		// The driver gives some types otherwise without arguments than with them.
		bound := func(query string, _ ...any) {
			s.same(strings.Replace(query, "SELECT ", "SELECT CAST(? AS CHAR) AS one, ", 1), 1)
		}
		for _, c := range columns {
			s.eachRead(strings.ReplaceAll(`
				SELECT id, @ FROM events ORDER BY @, id
				SELECT id FROM events ORDER BY @ DESC, id LIMIT 9
				SELECT @, COUNT(*) FROM events GROUP BY @ ORDER BY @
				SELECT MIN(@), MAX(@), COUNT(DISTINCT @) FROM events
				SELECT SUM(@), AVG(@) FROM events
				SELECT id FROM events WHERE @ IN (SELECT @ FROM events WHERE tiny = 1)
				SELECT id FROM events WHERE @ = (SELECT @ FROM events ORDER BY id LIMIT 1) ORDER BY id
				SELECT @, CONCAT(@) FROM (SELECT id, @ FROM events ORDER BY id LIMIT 20) t ORDER BY id`, "@", c.name), bound)
		}
	}, servers...)
}

func TestExpressionsKeepTheirMeaningWhenMerged(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newStock(t, k, 7)
		s.eachRead(`
			SELECT COUNT(*), (SELECT 5), EXISTS (SELECT 1) FROM orders WHERE qty > 99
			SELECT COUNT(*), MAX(total), SUM(qty), AVG(qty), 'none' FROM orders WHERE qty > 99
			SELECT SUM(qty / 3), AVG(qty / 7), SUM(total / 7) * 1000 FROM orders
			SELECT MAX(qty / 7) * 1000000, SUM(DISTINCT qty / 7) FROM orders
			SELECT AVG(qty) * 1000000, CAST(AVG(total) AS DECIMAL(20, 9)) FROM orders
			SELECT (SELECT AVG(qty) FROM orders) * 1000000
			SELECT status, COUNT(*) FROM orders GROUP BY status HAVING COUNT(*) > (SELECT COUNT(*) FROM users)
			SELECT qty AS id, id AS qty FROM orders ORDER BY id, qty LIMIT 7
			SELECT -id AS id FROM orders ORDER BY orders.id LIMIT 7
			SELECT qty % 2 AS qty, COUNT(*) FROM orders GROUP BY qty
			SELECT status, SUM(total) AS total FROM orders GROUP BY status HAVING SUM(total) > 0 ORDER BY total
			SELECT DISTINCT COUNT(*) FROM orders GROUP BY user_id ORDER BY 1
			SELECT id, GROUP_CONCAT(status) FROM orders GROUP BY id
			SELECT 1 FROM orders ORDER BY id LIMIT 0
			SELECT kind, COUNT(*) FROM (SELECT CASE WHEN qty > 1 THEN 'big' WHEN qty < 0 THEN '' END AS kind FROM orders) t \
				GROUP BY kind ORDER BY kind
			SELECT ratio / 2, total / 2, whole / 2 FROM (SELECT DISTINCT ratio, total, ROUND(ratio) AS whole FROM orders) t
			SELECT ratio / 2, SUM(ratio) / 2 FROM orders GROUP BY ratio
			SELECT status, MAX(LENGTH(status) / 2), SUM(ROUND(qty / 2)) FROM orders GROUP BY status
			SELECT id, id, qty AS '' FROM orders ORDER BY NULL, 'a', 1.5, (1) DESC LIMIT 3
			SELECT DISTINCT qty FROM orders ORDER BY -qty
			SELECT COUNT(*) FROM orders GROUP BY NULL
			SELECT COUNT(*) FROM orders LIMIT 1 OFFSET 1
			SELECT MAX(NULL), SUM(NULL), COUNT(NULL), AVG(status), SUM(code) FROM orders
			SELECT CASE WHEN status IN ('new', 'paid') THEN 'open' END, COUNT(*) BETWEEN 1 AND 20, COUNT(*) IN (SELECT id * 3 FROM users) \
				FROM orders GROUP BY status
			SELECT qty + 1, qty + 1 + COUNT(*), 2 * (qty + 1), -qty FROM orders GROUP BY qty
			SELECT MAX(id) - MIN(id), SUM(id % 1000000007), AVG(id % 1000) FROM orders
			SELECT (SELECT status FROM orders ORDER BY id LIMIT 1) AS s, COUNT(*) FROM items GROUP BY s ORDER BY s
			SELECT id FROM orders o ORDER BY (SELECT MAX(sku) FROM items WHERE order_id = o.id), id
			SELECT * FROM (SELECT * FROM (SELECT user_id, MAX(made) m FROM orders GROUP BY 1) a WHERE m > '2024-03-11') b
			mysql,mariadb: SELECT COUNT(*), RIGHT(MAX(CONCAT(REPEAT('y', 1500), qty)), 2) FROM orders GROUP BY CONCAT(REPEAT('x', 1500), status)
			mysql,mariadb: SELECT COUNT(DISTINCT CONCAT(REPEAT('x', 1500), qty)) FROM orders
			mysql,mariadb: SELECT DATE_FORMAT(made, '%Y-%m') m, TIME(made), COUNT(*) FROM orders GROUP BY 1, 2 HAVING m > '2023-01'
			SELECT status FROM orders UNION SELECT 'none' FROM items
			SELECT 'order' AS kind, id FROM orders UNION ALL SELECT sku, id FROM items ORDER BY id LIMIT 9
			SELECT COUNT(*) FROM orders WHERE status IN (SELECT 'paid' FROM items)
			SELECT qty, COUNT(*) FROM orders GROUP BY qty HAVING qty = '3'
			SELECT COUNT(DISTINCT 5), 5 FROM orders WHERE qty > 99
			SELECT (SELECT COUNT(*) FROM items) FROM orders UNION ALL SELECT n FROM items
			SELECT (SELECT qty / 7 FROM orders WHERE qty = 3 LIMIT 1) * 1000000, (SELECT AVG(qty) FROM orders WHERE user_id = 3) * 1000000 FROM items
			SELECT AVG(level) * 1000000 = (SELECT AVG(level) FROM users) * 1000000 FROM users WHERE EXISTS (SELECT 1 FROM orders)
			SELECT status, SUM(qty / 3), AVG(total / 7), MAX(qty / 7) FROM orders GROUP BY status
			SELECT * FROM (SELECT (SELECT COUNT(*) FROM orders)) t
			SELECT id FROM orders WHERE qty > (SELECT MAX(n) FROM items)
			SELECT id FROM orders WHERE (user_id, qty) IN (SELECT id, level FROM users)
			SELECT id FROM orders WHERE code IN (SELECT level + 8 FROM users)
			SELECT COUNT(*) FROM orders WHERE '1' IN (SELECT n FROM items)
			SELECT COUNT(*) FROM orders WHERE '1' = (SELECT n FROM items WHERE n = 1 LIMIT 1)
			SELECT COUNT(*) FROM orders WHERE '0' || qty IN (SELECT n FROM items)
			mysql,mariadb: SELECT BIT_OR(qty + 2), BIT_AND(qty), BIT_XOR(id), COUNT(DISTINCT status, qty) FROM orders
			mysql,mariadb: SELECT MAX(made) + INTERVAL 1 DAY, EXTRACT(YEAR FROM MIN(day)), CAST(SUM(qty) AS CHAR) FROM orders
			mysql,mariadb: SELECT id FROM orders ORDER BY name COLLATE utf8mb4_bin, id LIMIT 18446744073709551615 OFFSET 80
			mysql,mariadb: SELECT id FROM orders WHERE name IN (SELECT code COLLATE utf8mb4_unicode_ci FROM orders WHERE qty = 3)
			mysql,mariadb: SELECT id FROM orders WHERE tier = (SELECT tier FROM orders WHERE tier > '' ORDER BY id LIMIT 1) ORDER BY id
			sqlite: SELECT id, MAX(total * 1000000000000000 + id % 1000000007) FROM orders
			sqlite: SELECT id FROM orders ORDER BY id LIMIT -1 OFFSET 80
			sqlite: SELECT TOTAL(qty), MIN(qty, 2) FROM orders GROUP BY 2`,
			s.same)
		if k != testserver.SQLite {
			for _, db := range append(s.direct, s.plain) {
				s.exec(db, "CREATE FUNCTION twice(n INT) RETURNS INT DETERMINISTIC RETURN 2 * n")
			}
			s.same("SELECT twice(SUM(qty)) FROM orders")
			home := strings.Trim(s.query(s.direct[0], "SELECT DATABASE()")[0], "'|")
			s.same("SELECT " + home + ".twice(SUM(qty)) AS doubled FROM orders")
		}
		s.eachRead(`
			SELECT (SELECT SUM(qty)) FROM orders
			SELECT id FROM orders ORDER BY 0x1 DESC, id
			SELECT id FROM orders ORDER BY TRUE DESC, id
			SELECT id FROM orders ORDER BY + + 1 DESC, id
			SELECT id FROM orders o ORDER BY (SELECT tier FROM orders x WHERE x.id = o.id), id
			SELECT id, qty * 2 AS d FROM orders ORDER BY (SELECT d), id
			SELECT qty AS d, COUNT(*) FROM orders GROUP BY qty HAVING (SELECT d) > 2
			SELECT qty, (SELECT qty) FROM orders GROUP BY qty
			SELECT user_id, (SELECT COUNT(*) FROM orders x WHERE x.user_id = o.user_id) FROM orders o GROUP BY user_id
			mysql,mariadb: SELECT status, (SELECT COUNT(*) + 0 * o.qty) FROM orders o ORDER BY id
			mysql,mariadb: SELECT id FROM orders ORDER BY CONCAT(REPEAT('x', 1500), qty), id LIMIT 5
			mysql,mariadb: SELECT tier FROM orders GROUP BY tier ORDER BY MAX(id) * 0, (tier)
			mysql,mariadb: SELECT * FROM (SELECT tier, id FROM orders ORDER BY id LIMIT 9) t ORDER BY 1, 2
			SELECT COALESCE(status, 'x'), CASE WHEN qty > 1 THEN 'big' END AS size FROM orders GROUP BY 1, 2 HAVING size <> MAX(status)
			SELECT (SELECT MAX(qty) FROM users LIMIT 1) FROM orders
			mariadb,sqlite: SELECT (SELECT MAX(qty) FROM items WHERE order_id = o.id LIMIT 1) * 0 IS NULL OR 1 FROM orders o
			mariadb,sqlite: SELECT COUNT(*), (SELECT COUNT(*) FROM items WHERE order_id = o.id) FROM orders o WHERE qty > 99
			SELECT COUNT(*) FROM orders WHERE EXISTS (SELECT 1 FROM items WHERE n = qty)
			sqlite: SELECT COUNT(*) FROM orders WHERE EXISTS (SELECT 1 FROM items WHERE n = "qty")
			sqlite: SELECT qty * 2 AS d, COUNT(*) FROM orders WHERE "d" > 2 GROUP BY 1
			sqlite: SELECT qty * 2 AS d, COUNT(*) FROM orders WHERE d > 2 GROUP BY 1
			sqlite: SELECT COUNT(*) FILTER (WHERE qty > 2) FROM orders
			mysql,mariadb: SELECT COUNT(*) FROM users WHERE level IN (SELECT tier FROM orders)
			mysql,mariadb: SELECT (SELECT tier FROM orders WHERE tier > '' ORDER BY id LIMIT 1) + 0
			mysql,mariadb: SELECT tier + 0, COUNT(*) FROM orders GROUP BY tier
			mysql,mariadb: SELECT JSON_ARRAY(qty > 2) AS big, COUNT(*) FROM orders GROUP BY big
			mysql,mariadb: SELECT status, COUNT(*) FROM orders GROUP BY status WITH ROLLUP
			mysql,mariadb: SELECT STDDEV(qty) FROM orders`, s.same)
		if _, err := s.db.Exec("SELECT missing FROM orders"); err == nil || errors.Is(err, sharding.ErrUnsupported) {
			t.Errorf("an unknown column gave %v, not the server's error", err)
		}
	})
}

func TestFullTextFiltersButDoesNotRank(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, func(c *sharding.Config) { c.Databases, c.Since = c.Databases[:1], today.AddDate(0, -1, 0) })
		s.create("CREATE TABLE events (id BIGINT NOT NULL PRIMARY KEY, body TEXT, FULLTEXT (body))")
		s.both("INSERT INTO events VALUES (?, 'snow shard'), (?, 'snow flake'), (?, 'glass shard')", s.id(0, 2), s.id(0, 3), s.id(0, 3))
		s.same("SELECT * FROM events WHERE MATCH (body) AGAINST (? IN BOOLEAN MODE) ORDER BY body", "+shard")
		s.same("SELECT COUNT(*) FROM events WHERE id > 0 AND MATCH (body) AGAINST ('snow' IN BOOLEAN MODE)")
		s.refused(s.db, "BOOLEAN MODE", "SELECT * FROM events WHERE MATCH (body) AGAINST ('snow')")
		s.refused(s.db, "BOOLEAN MODE", "SELECT MATCH (body) AGAINST ('snow' IN BOOLEAN MODE) FROM events")
	}, servers...)
}
