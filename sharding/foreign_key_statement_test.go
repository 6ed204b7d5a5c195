package sharding_test

import (
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

func TestAWriteThatWouldSeeItsOwnCascadeIsRefused(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newKeyedShop(t, k, rules...)
		s.create("CREATE TABLE users (id BIGINT PRIMARY KEY, n INT)")
		s.create("CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT, payee BIGINT, total INT, " +
			"FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE)")
		s.create("CREATE TABLE items (id BIGINT PRIMARY KEY, order_id BIGINT, seller BIGINT, qty INT, " +
			"FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE, " +
			"FOREIGN KEY (seller) REFERENCES users (id) ON DELETE SET NULL ON UPDATE CASCADE)")
		s.both("INSERT INTO users VALUES (1, 1), (2, 2), (3, 3), (4, 4)")
		for user := int64(1); user <= 2; user++ {
			order := s.id(s.databaseOf(user), 0)
			s.both("INSERT INTO orders VALUES (?, ?, ?, ?)", order, user, 3-user, user)
			s.both("INSERT INTO items VALUES (?, ?, ?, ?)", s.id(s.databaseOf(user), 1), order, user+2, user)
		}
		undone := func(statement string) {
			t.Helper()
			cluster := s.begin()
			plain, err := s.plain.Begin()
			s.ok(err)
			s.ok(s.mirrorOn(cluster, plain, statement))
			s.ok(cluster.Rollback())
			s.ok(plain.Rollback())
		}
		for _, statement := range []string{
			"DELETE FROM users WHERE EXISTS (SELECT 1 FROM orders WHERE payee = users.id)",
			"DELETE FROM users WHERE id IN (SELECT payee FROM orders)",
			"DELETE FROM users WHERE id IN (SELECT qty FROM items)",
			"DELETE FROM users WHERE id = 3 OR id NOT IN (SELECT seller FROM items)",
			"UPDATE users SET id = id + 10 WHERE id > 2 AND EXISTS (SELECT 1 FROM items WHERE seller <> users.id)",
		} {
			if k == testserver.SQLite { // which finds all its rows first
				undone(statement)
			} else {
				s.refused(s.db, "depends on the order", statement)
			}
		}
		for _, statement := range []string{
			"DELETE FROM users WHERE id IN (SELECT user_id FROM orders WHERE total = 1)",
			"DELETE FROM users WHERE id NOT IN (SELECT user_id FROM orders WHERE total = 1) AND n < 3",
			"DELETE FROM users WHERE id IN (SELECT user_id FROM orders GROUP BY user_id HAVING SUM(total) > 1)",
			"DELETE FROM users WHERE EXISTS (SELECT 1 FROM orders o JOIN items ON order_id = o.id WHERE user_id = users.id)",
			"DELETE FROM orders WHERE id IN (SELECT order_id FROM items WHERE qty = 1)",
			"DELETE FROM orders WHERE NOT EXISTS (SELECT 1 FROM items WHERE order_id = orders.id AND qty = 1)",
			"DELETE FROM users WHERE id = 1 AND EXISTS (SELECT 1 FROM orders WHERE payee = users.id)",
			"DELETE FROM users WHERE id <= (SELECT MAX(payee) FROM orders)",
			"DELETE FROM users WHERE id IN (SELECT payee FROM (SELECT DISTINCT payee FROM orders) AS paid)",
			"DELETE FROM users WHERE id - 2 IN (SELECT qty FROM items)",
		} {
			undone(statement)
		}
		for _, table := range []string{"users", "orders", "items"} {
			s.same("SELECT * FROM " + table)
		}
	})
}

func TestForeignKeyChecksCannotBeSetForOneStatement(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s, orders, _ := newFamily(t, k)
		const hint, set = "/*+ SET_VAR(foreign_key_checks = 0) */", "SET STATEMENT foreign_key_checks = 0 FOR "
		s.both("INSERT /*+ SET_VAR(sort_buffer_size = 1M) */ INTO users VALUES (1000, '" + hint + "' <> '')")
		s.both("UPDATE "+hint+" orders SET total = 2 WHERE id = ?", orders[0])
		for _, statement := range []string{
			"INSERT " + hint + " INTO notes VALUES (7, 7)", "INSERT INTO notes SELECT " + hint + " 7, 7", "DELETE " + hint + " FROM users",
		} {
			if k == testserver.MySQL {
				s.refused(s.db, "send SET foreign_key_checks", statement)
			} else if s.mirror(statement) == nil {
				t.Errorf("%s: no error", statement)
			}
		}
		if k == testserver.MariaDB {
			for _, statement := range []string{"INSERT INTO notes VALUES (7, 7)", "DELETE FROM users", "TRUNCATE users", "DROP TABLE users"} {
				s.refused(s.db, "send a plain SET", set+statement)
			}
			s.refused(s.db, "can name a sharded table", set+"DELETE FROM orders")
		}
		s.sameFamily()
	}, servers...)
}

func TestFoundRowsCountsThoseThatIgnoreSkipsForAKey(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		const option = "&clientFoundRows=true"
		s := newShop(t, k, func(c *sharding.Config) {
			for i := range c.Databases {
				c.Databases[i].DSN += option
			}
		})
		s.plain = k.Open(t, k.NewDatabase(t)+option)
		s.create("CREATE TABLE kinds (k INT PRIMARY KEY)")
		s.create("CREATE TABLE events (id BIGINT PRIMARY KEY, k INT, n INT, FOREIGN KEY (k) REFERENCES kinds (k))")
		s.both("INSERT INTO kinds VALUES (1), (2)")
		first, second := s.id(0, 0), s.id(1, 0)
		s.both("INSERT INTO events VALUES (?, 1, 1), (?, 1, 2)", first, second)
		for _, statement := range []string{
			"UPDATE IGNORE events SET k = 9", "UPDATE IGNORE events SET k = 9 WHERE n = 1", "UPDATE IGNORE events SET k = n + 1",
			"UPDATE IGNORE kinds SET k = 9 WHERE k = 1", "DELETE IGNORE FROM kinds",
		} {
			s.ok(s.mirror(statement))
		}
		s.ok(s.mirror("INSERT IGNORE INTO events VALUES (?, 9, 1)", s.id(2, 0)))
		s.ok(s.mirror("INSERT IGNORE INTO events VALUES (?, 1, 1) ON DUPLICATE KEY UPDATE k = 9", first))
		s.ok(s.mirror("INSERT IGNORE INTO events VALUES (?, 9, 1), (?, 1, 3), (?, 9, 4) ON DUPLICATE KEY UPDATE k = VALUES(k)",
			first, s.id(2, 0), s.id(2, 0)))
		s.same("SELECT * FROM events")
	}, servers...)
}
