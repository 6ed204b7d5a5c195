package sharding_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// pinned are statements that are easily answered otherwise than by one table.
const pinned = `
	SELECT id, _latin1 x'e9', _binary B'1000001' FROM orders
	SELECT HIGH_PRIORITY SQL_BUFFER_RESULT SQL_NO_CACHE status, COUNT(*) FROM orders GROUP BY status
	SELECT * FROM (SELECT status, qty, SUM(total) s FROM orders GROUP BY status, qty WITH ROLLUP) d WHERE qty IS NULL
	SELECT COUNT(DISTINCT x) FROM (SELECT RAND() x) d JOIN orders
	SELECT status, COUNT(*) / (SELECT COUNT(*) FROM items) FROM orders WHERE user_id = 1 GROUP BY status
	SELECT status FROM orders WHERE user_id = 1 GROUP BY status HAVING COUNT(*) > (SELECT MIN(level) FROM users)

	SELECT id FROM orders o WHERE qty NOT IN (SELECT n FROM items WHERE order_id = o.id)
	SELECT id FROM orders o WHERE qty NOT IN (SELECT level FROM users WHERE id = o.user_id)
	SELECT id FROM users u WHERE level NOT IN (SELECT qty FROM orders WHERE user_id = u.id)
	SELECT id FROM orders o WHERE total > 140 OR qty IN (SELECT level FROM users WHERE o.qty = 9 + level)
	SELECT id FROM users u WHERE nick IS NULL OR level IN (SELECT qty FROM orders WHERE u.level = 9 + qty)
	SELECT u.id, k FROM users u LEFT JOIN (SELECT id k FROM users x WHERE level IN (SELECT n FROM items WHERE x.level > n)) d ON k = u.id
	SELECT STRAIGHT_JOIN id FROM orders o WHERE qty IN (SELECT level FROM users WHERE o.qty > level)
	SELECT id FROM orders o WHERE qty IN (SELECT /*+ NO_SEMIJOIN() */ level FROM users WHERE o.qty > level)
	SELECT id FROM orders o WHERE qty = ANY (SELECT level FROM users WHERE o.qty > level)
	SELECT id FROM orders o WHERE qty IN (SELECT level FROM users WHERE o.qty > level AND RAND() < 2)
	DELETE FROM orders WHERE qty IN (SELECT level FROM users WHERE orders.qty > level)
	DELETE FROM orders WHERE qty IN (SELECT level FROM users WHERE orders.qty > level) LIMIT 1000
	UPDATE orders SET qty = 9 WHERE qty IN (SELECT level FROM users WHERE orders.qty > level) ORDER BY id
	DELETE FROM orders WHERE qty NOT IN (SELECT n FROM items WHERE order_id = orders.id)

	SELECT SUM(total * third) FROM orders o JOIN thirds t ON t.id = o.user_id
	SELECT o.id, third, third * 3 FROM orders o LEFT JOIN thirds t ON t.id = o.user_id ORDER BY o.id LIMIT 20
	UPDATE orders o JOIN thirds t ON t.id = o.user_id SET total = third * 3000
	INSERT INTO sums (name, amount) SELECT status, AVG(total) FROM orders GROUP BY status
	INSERT INTO sums (name, amount) SELECT status, SUM(total) FROM orders GROUP BY status WITH ROLLUP
	INSERT INTO sums (name, amount) SELECT * FROM (SELECT status, total / 7 FROM orders) d

	INSERT INTO sums (name, amount) SELECT total / 7, (qty + 1) / 3 * 2 AS a FROM orders ORDER BY id
	INSERT INTO sums (name, amount) SELECT 0x41, b'101' FROM orders
	INSERT INTO sums (doc) SELECT JSON_OBJECT('total', total, 'at', made, 'more', JSON_ARRAY(qty > 1, TRUE, name)) FROM orders
	UPDATE orders SET name = JSON_ARRAY(EXISTS (SELECT 1 FROM users WHERE id = user_id))`

func TestPinnedStatementsActAsOnOneTable(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		s := newStock(t, k, 3)
		s.create("CREATE TABLE sums (name VARCHAR(40), amount DECIMAL(20,8), doc JSON)")
		s.both("CREATE VIEW thirds AS SELECT id, level / 3 AS third FROM users")
		s.eachRead(pinned, func(query string, _ ...any) {
			st := statement{text: query, ordered: strings.Contains(query, "ORDER BY")}
			if !strings.HasPrefix(query, "SELECT") {
				if st.writes, st.ordered = "orders", false; strings.Contains(query, "sums") {
					st.writes = "sums"
				}
			}
			want, wantErr := st.run(s.plain)
			switch got, err := st.run(s.db); {
			case err != nil || wantErr != nil:
				t.Errorf("%s: %v, and on one table %v", query, err, wantErr)
			case differ(got, want, st.ordered) != "":
				t.Errorf("%s: %s", query, differ(got, want, st.ordered))
			}
		})

		for query, want := range map[string]string{
			"INSERT INTO sums (amount) SELECT total / qty FROM orders":       "Error 1365",
			"UPDATE orders SET qty = 1 WHERE status = 0 ORDER BY id LIMIT 3": "Error 1292",
		} {
			if _, err := s.db.Exec(query); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("%s gave %v, want %s", query, err, want)
			}
		}
		s.both("UPDATE users SET id = id + 100, level = (SELECT COUNT(*) FROM orders WHERE name = nick)")
		s.same("SELECT * FROM users")
		s.exec(s.db, "INSERT INTO sums (name) SELECT UUID() FROM orders")
		if n := s.number(s.db, "SELECT COUNT(DISTINCT name) FROM sums WHERE LENGTH(name) = 36"); n != int64(len(s.orders)) {
			t.Errorf("%d UUIDs for %d orders", n, len(s.orders))
		}
	}, servers...)
}

func TestASpillTakesWideRowsAndHasAPrimaryKey(t *testing.T) {
	s := newShop(t, testserver.MySQL, func(c *sharding.Config) {
		c.MaxHeldBytes = 100
		for i := range c.Databases {
			c.Databases[i].DSN += "&sql_require_primary_key=1"
		}
	}, "events")
	for i := range 20 {
		s.both("INSERT INTO events VALUES (?, ?)", s.id(i%3, i%4), i%5)
	}
	s.same("WITH e AS (SELECT * FROM events) SELECT a.id, b.id FROM e a JOIN e b ON a.n = b.n")

	var texts []string
	for i := range 40 {
		texts = append(texts, fmt.Sprint("REPEAT(n, 300) COLLATE utf8mb4_bin AS c", i))
	}
	s.same("SELECT * FROM (SELECT id, " + strings.Join(texts, ", ") + " FROM events LIMIT 99) a JOIN events b ON a.id > b.id + 1")
}

func TestAZeroFilledColumnIsNotTakenAsTextOnceCarried(t *testing.T) {
	t.Parallel()
	s := newShop(t, testserver.MySQL, nil, "users")
	s.create("CREATE TABLE orders (id BIGINT NOT NULL PRIMARY KEY, user_id BIGINT, code INT(5) ZEROFILL)")
	s.both("INSERT INTO users VALUES (?, 'a')", s.userIn(1))
	s.both("INSERT INTO orders VALUES (?, ?, 42)", s.id(1, 0), s.userIn(1))
	s.same("SELECT CONCAT(code) FROM orders")
	s.refused(s.db, "LPAD", "SELECT CONCAT(code), RANK() OVER () FROM orders JOIN users ON users.id = user_id")
	s.same("SELECT LPAD(code + 0, 5, '0'), RANK() OVER () FROM orders JOIN users ON users.id = user_id")
}

func TestTheDefaultOfAnOuterJoinedColumnIsRefused(t *testing.T) {
	t.Parallel()
	s := newShop(t, testserver.MySQL, nil, "orders", "events")
	s.refused(s.db, "write its value", "SELECT DEFAULT(e.n) FROM orders o LEFT JOIN events e ON e.n = o.total")
}
