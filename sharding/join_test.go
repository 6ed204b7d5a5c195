package sharding_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestJoinsAndSubqueriesAnswerAsOneTable(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newStock(t, k, 3)
		// An item of February, whose order is of January.
		user := s.userIn(1)
		order, item := s.id(1, 0), s.id(1, 1)
		s.both("INSERT INTO orders (id, user_id, qty) VALUES (?, ?, 1)", order, user)
		s.both("INSERT INTO items VALUES (?, ?, 'late', 1)", item, order)
		values := strings.NewReplacer("$order", fmt.Sprint(order), "$user", fmt.Sprint(user), "$home", fmt.Sprint(s.userIn(0)))

		s.eachRead(values.Replace(`
			SELECT * FROM items WHERE order_id = $order
			SELECT * FROM orders o JOIN items i ON i.order_id = o.id WHERE o.id = $order
			SELECT o.id, i.id FROM orders o, items i WHERE o.id = i.order_id AND i.n > 1
			SELECT o.id FROM orders o LEFT JOIN items i ON i.order_id = o.id WHERE i.id IS NULL
			SELECT o.id, i.id FROM orders o LEFT JOIN items i ON i.order_id = o.id AND o.id = $order
			SELECT i.id, o.id FROM items i LEFT JOIN orders o ON o.id = i.order_id AND o.user_id = $user
			SELECT a.id, b.id FROM items a JOIN orders o ON o.id = a.order_id JOIN items b ON b.order_id = o.id
			SELECT a.id, b.id FROM orders a JOIN orders b ON a.user_id = b.user_id AND a.qty = b.qty
			SELECT status, SUM(n), COUNT(DISTINCT o.id) FROM orders o JOIN items i ON i.order_id = o.id GROUP BY status
			SELECT id, (SELECT SUM(n) FROM items WHERE order_id = o.id) FROM orders o
			SELECT id FROM orders o WHERE NOT EXISTS (SELECT 1 FROM items WHERE order_id = o.id)
			SELECT DISTINCT o.id FROM items i LEFT JOIN orders o ON i.order_id = o.id AND o.id IN (SELECT order_id FROM items WHERE n <= 0)
			SELECT i.id, o.id FROM items i LEFT JOIN orders o ON o.id = i.order_id AND EXISTS (SELECT 1 FROM items WHERE order_id = o.id AND n > 1)
			SELECT o.id, i.id FROM orders o LEFT JOIN items i ON o.id = i.order_id AND o.code IN (SELECT nick FROM users WHERE level < 2) \
				WHERE o.id = $order OR sku = 's1'
			SELECT o.id, i.id FROM orders o LEFT JOIN items i ON o.id = i.order_id \
				WHERE o.code IN (SELECT nick FROM users) AND (o.id = $order OR sku = 's1')
			SELECT o.id, d.k FROM orders o JOIN (SELECT 1 AS k UNION SELECT 2) d ON d.k = o.qty

			SELECT o.id, u.nick FROM orders o JOIN users u ON u.id = o.user_id WHERE o.user_id = $home
			SELECT u.id, o.id FROM users u LEFT JOIN orders o ON o.user_id = u.id AND o.user_id = $home
			SELECT a.id, b.id FROM orders a JOIN orders b ON a.qty < b.qty WHERE a.user_id = $user AND b.user_id = $user
			SELECT id, RANK() OVER (ORDER BY qty) FROM orders WHERE user_id = $user ORDER BY id

			SELECT id FROM users WHERE id NOT IN (SELECT user_id FROM orders)
			SELECT id FROM users WHERE id NOT IN (SELECT user_id FROM orders WHERE qty = 3 AND user_id > 0)
			SELECT id FROM orders WHERE id NOT IN (SELECT order_id FROM items WHERE n > 99)
			SELECT id FROM orders WHERE NOT (id NOT IN (SELECT order_id FROM items))
			SELECT id FROM items WHERE order_id IN (SELECT id FROM orders WHERE user_id IN (SELECT id FROM users WHERE level = 1))
			SELECT id FROM orders WHERE id = (SELECT MAX(order_id) FROM items)
			SELECT id FROM orders WHERE id = (SELECT order_id FROM items WHERE n > 99)
			SELECT EXISTS (SELECT 1 FROM orders WHERE qty = 3), EXISTS (SELECT 1 FROM orders LIMIT 0)
			mysql,mariadb: SELECT id FROM orders WHERE qty >= ALL (SELECT n FROM items WHERE n < 4)
			mysql,mariadb: SELECT id FROM orders WHERE id = ANY (SELECT order_id FROM items)

			SELECT id FROM orders UNION ALL SELECT id FROM items UNION ALL SELECT id FROM users ORDER BY 1 DESC LIMIT 5 OFFSET 170
			mysql8.4,mariadb,sqlite: SELECT user_id FROM orders EXCEPT SELECT id FROM users
			mysql8.4,mariadb,sqlite: SELECT qty FROM orders INTERSECT SELECT n FROM items
			WITH orders AS (SELECT 1 AS id) SELECT * FROM orders
			WITH paid AS (SELECT id, qty FROM orders WHERE status = 'paid') SELECT COUNT(*) FROM paid a JOIN paid b ON a.qty = b.qty
			WITH RECURSIVE r(k) AS (SELECT COUNT(*) FROM orders UNION ALL SELECT k - 30 FROM r WHERE k > 0) SELECT k FROM r
			mysql,mariadb: (SELECT id FROM orders ORDER BY id LIMIT 3) UNION (SELECT id FROM items ORDER BY id DESC LIMIT 3) ORDER BY id`), s.same)

		s.eachRead(values.Replace(`
			SELECT o.id, i.id FROM items i RIGHT JOIN orders o ON i.order_id = o.id
			SELECT id FROM orders JOIN items USING (id)
			SELECT d.k, o.id FROM (SELECT 1 AS k UNION SELECT 99) d LEFT JOIN orders o ON o.qty = d.k
			SELECT a.id, b.id FROM items a JOIN items b ON a.order_id = b.order_id
			mysql,mariadb: SELECT o.id, k FROM orders o LEFT JOIN (SELECT 1 AS k) a NATURAL JOIN (SELECT 1 AS k) b ON o.id = $order
			mysql: SELECT o.id, l.k FROM orders o, LATERAL (SELECT COUNT(*) AS k FROM items WHERE order_id = o.id) l

			SELECT * FROM orders o JOIN users u ON u.id = o.user_id
			SELECT * FROM orders o JOIN users u ON u.id = o.user_id WHERE o.id = $order
			SELECT * FROM orders o JOIN items i ON i.n = o.qty
			SELECT * FROM orders o JOIN items i ON i.order_id = o.id OR i.n = 1
			SELECT id FROM users u WHERE EXISTS (SELECT 1 FROM orders WHERE user_id = u.id)`), s.same)

		// A subquery's integers prune, and each table gets its own.
		s.trace.take("")
		s.same("SELECT id FROM orders WHERE id IN (SELECT order_id FROM items WHERE sku = 'late')")
		if sent := s.trace.take(`orders_\d+.*IN \(\?\)`); len(sent) != 1 || !strings.HasPrefix(sent[0], "db1: ") ||
			!strings.Contains(sent[0], "orders_202501") {
			t.Errorf("sent %q", sent)
		}

		if k != testserver.SQLite {
			const many = "SELECT id FROM users WHERE id = (SELECT user_id FROM orders)"
			_, got := read(s.db.Query(many))
			if _, want := read(s.plain.Query(many)); want == nil || fmt.Sprint(got) != want.Error() {
				t.Errorf("a scalar subquery of many rows gave %v, and on one table %v", got, want)
			}
		}
	})
}
