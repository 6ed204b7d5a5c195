package sharding_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

// scatteredOrders gives the rows of a VALUES list that visits every database and
// month twice, in no order of place. Their totals are distinct.
func (s *shop) scatteredOrders() (ids []int64, values string) {
	var rows []string
	for i := range 24 {
		database := (i * 2) % 3
		ids = append(ids, s.id(database, (i*3)%4))
		rows = append(rows, fmt.Sprintf("(%d, %d, '%s', %d)", ids[i], s.userIn(database),
			[]string{"new", "paid", "sent", "new", "paid"}[i%5], (i*7)%24))
	}
	return ids, strings.Join(rows, ", ")
}

// bothReturn runs a write with RETURNING on the cluster and the oracle.
func (s *shop) bothReturn(ordered bool, query string, args ...any) {
	s.Helper()
	want, err := read(s.plain.Query(query, args...))
	s.ok(err)
	got, err := read(s.db.Query(query, args...))
	s.ok(err)
	if diff := differ(got, want, ordered); diff != "" || len(want.rows) == 0 {
		s.Errorf("%.60s…%s returned %d rows: %s", query, query[len(query)-30:], len(got.rows), diff)
	}
}

func TestSplitWritesActAsOneTable(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "orders", "items", "users")
		ids, values := s.scatteredOrders()
		write := func(query string, args ...any) {
			t.Helper()
			s.both(query, args...)
			s.agrees("orders")
		}
		write("INSERT INTO orders VALUES " + values)
		for i, id := range ids[:12] {
			s.both("INSERT INTO items (qty, order_id, id) VALUES (?, ?, ?)", i, id, s.id((i*2)%3, i%4))
		}
		s.both("INSERT INTO users VALUES (?, 'a'), (?, 'b')", s.userIn(1), s.userIn(2))
		// Two rows that exist, one of them twice, and a new one.
		mixed := func() string {
			return fmt.Sprintf(" orders (id, user_id, total) VALUES (%d, %d, 100), (%d, %d, 7), (%d, %d, 101), (%[1]d, %[2]d, 102)",
				ids[0], s.userIn(0), ids[1], s.userIn(2), s.id(1, 2), s.userIn(1))
		}
		if k == testserver.SQLite {
			write("INSERT OR IGNORE INTO" + mixed())
			write("INSERT INTO"+mixed()+" ON CONFLICT (id) DO UPDATE SET total = total + excluded.total + ?, user_id = excluded.user_id", 1)
		} else {
			write("INSERT IGNORE INTO" + mixed())
			write("INSERT INTO"+mixed()+" ON DUPLICATE KEY UPDATE total = VALUES(total) + ?, user_id = VALUES(user_id), id = id", 0)
			write("INSERT INTO orders SET total = ?, id = ?, user_id = ?", 5, s.id(2, 1), s.userIn(2))
			write("UPDATE orders o JOIN items i ON i.order_id = o.id SET o.total = o.total + i.qty")
			write("DELETE o FROM orders o JOIN items i ON i.order_id = o.id WHERE i.qty IN (4, 5)")
			write("DELETE o, i FROM orders o JOIN items i ON i.order_id = o.id WHERE i.qty = 3")
			write("UPDATE orders o JOIN items i ON i.order_id = o.id SET qty = qty + total, status = 'x' WHERE o.id = ?", ids[2])
			s.agrees("items")
		}
		if k == testserver.MySQL {
			write("INSERT INTO" + mixed() + " AS n ON DUPLICATE KEY UPDATE total = orders.total + n.total, user_id = n.user_id")
		}
		write("REPLACE INTO" + mixed())
		s.refused(s.db, "the ones before it", "INSERT INTO orders (total) VALUES (1), ((SELECT COUNT(*) FROM orders o))")
		write("UPDATE orders SET status = 'paid' WHERE status IN ('paid', 'sent')")
		write("UPDATE orders SET total = total + ? WHERE id = ? OR status = ?", 3, ids[0], "paid")
		write("UPDATE orders SET total = total + 1 WHERE user_id IN (SELECT id FROM users WHERE name = 'b')")
		write("UPDATE orders SET total = (SELECT MAX(qty) FROM items) WHERE id IN (?, ?)", ids[6], ids[7])
		write("UPDATE orders SET total = 0 WHERE id IN (1, 2)")
		write("DELETE FROM orders WHERE id IN (SELECT order_id FROM items WHERE qty > 9)")
		write("DELETE FROM orders WHERE EXISTS (SELECT 1 FROM items WHERE items.order_id = orders.id AND qty = 8)")
		s.both("UPDATE users SET name = 'c' WHERE id IN (SELECT user_id FROM orders WHERE id = ?)", ids[1])
		s.same("SELECT * FROM users")
		write("DELETE FROM orders WHERE id IN (?, ?, ?, 7)", ids[12], ids[13], ids[14])
		write("DELETE FROM orders WHERE id NOT IN (?)", ids[20])
		write("DELETE FROM orders")
	})
}

func TestLimitedWritesChangeExactlyTheRightRows(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "orders")
		_, values := s.scatteredOrders()
		s.both("INSERT INTO orders VALUES " + values)
		s.both("UPDATE orders SET status = 'top' ORDER BY total DESC LIMIT 3")
		s.both("UPDATE orders SET status = 'top' ORDER BY total DESC LIMIT 5") // three are matched but unchanged
		s.both("UPDATE orders o SET o.total = o.total + ? WHERE o.status <> ? ORDER BY ABS(o.total - ?), o.id LIMIT ?", 100, "new", 9, 4)
		s.both("DELETE FROM orders WHERE total > 2 ORDER BY status, id DESC LIMIT 5")
		s.both("DELETE FROM orders ORDER BY id LIMIT 0")
		s.both("DELETE FROM orders WHERE total < 0 LIMIT 2")
		s.both("UPDATE orders SET total = total + 1 ORDER BY id")
		s.agrees("orders")
		if n := s.exec(s.db, "UPDATE orders SET status = 'any' LIMIT 3"); n != 3 || strings.Count(fmt.Sprint(s.stored("orders")), "'any'") != 3 {
			t.Errorf("LIMIT 3 affected %d rows, and left %v", n, s.stored("orders"))
		}
	}, servers...)
}

func TestReturningKeepsOrder(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "orders")
		_, values := s.scatteredOrders()
		s.bothReturn(true, "INSERT INTO orders VALUES "+values+" RETURNING total, status")
		_, more := s.scatteredOrders()
		ignore := map[bool]string{true: "INSERT OR IGNORE", false: "INSERT IGNORE"}[k == testserver.SQLite]
		s.bothReturn(true, ignore+" INTO orders VALUES "+values+", "+more+", "+more+" RETURNING *")
		s.bothReturn(true, "REPLACE INTO orders VALUES "+more+", "+values+" RETURNING id, total + 1 AS next")
		s.bothReturn(false, "DELETE FROM orders WHERE status = ? RETURNING id, total", "sent")
		if k == testserver.MariaDB {
			s.bothReturn(true, "DELETE FROM orders ORDER BY total DESC, id LIMIT 9 RETURNING total, user_id")
			s.bothReturn(true, "DELETE FROM orders WHERE status = 'new' ORDER BY total, id RETURNING *")
		}
		s.agrees("orders")

		got := s.query(s.db, "INSERT INTO orders (user_id, total) VALUES (?, 1), (?, 2), (?, 3), (?, 4) RETURNING total",
			s.userIn(2), s.userIn(0), s.userIn(2), s.userIn(1))
		if !slices.Equal(got, []string{"1|", "2|", "3|", "4|"}) {
			t.Errorf("rows that were given IDs came back as %v", got)
		}
	}, testserver.SQLite, testserver.MariaDB)
}

func TestStatementIsAllOrNothing(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil)
		s.create("CREATE TABLE events (id BIGINT NOT NULL PRIMARY KEY, n BIGINT NOT NULL CHECK (n < 100))")
		last := s.id(2, 3)
		s.both("INSERT INTO events VALUES (?, 1), (?, 2), (?, 3), (?, 99)", s.id(0, 0), s.id(0, 1), s.id(1, 1), last)
		fail := func(on runner) {
			t.Helper()
			_, err := on.ExecContext(t.Context(), "INSERT INTO events VALUES (?, 0), (?, 0), (?, 0), (?, 0)",
				last, s.id(0, 0), s.id(1, 2), s.id(2, 0))
			if !dialect.IsDuplicate(err) {
				t.Errorf("got %v, want a duplicate", err)
			}
			if _, err := on.ExecContext(t.Context(), "UPDATE events SET n = n + 1"); err == nil {
				t.Error("the last table's CHECK was not reported")
			}
		}
		fail(s.db)
		s.agrees("events")

		tx, x, y := s.begin(), s.id(1, 0), s.id(2, 2)
		s.exec(tx, "INSERT INTO events VALUES (?, 5)", x)
		fail(tx)
		s.exec(tx, "INSERT INTO events VALUES (?, 6)", y)
		fail(tx)
		s.ok(tx.Commit())
		s.exec(s.plain, "INSERT INTO events VALUES (?, 5), (?, 6)", x, y)
		s.agrees("events")
	})
}

func TestRowsNeverStrand(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "orders", "items")
		ids, values := s.scatteredOrders()
		x, here, there := ids[0], s.userIn(0), s.userIn(1)
		item := s.id(0, 2)
		s.both("INSERT INTO orders VALUES " + values)
		s.both("INSERT INTO items VALUES (?, ?, 1)", item, x)
		at := func(when time.Time, shard int) idgen.ID {
			id, err := idgen.Classic().Compose(idgen.Parts{Time: when, Shard: shard})
			s.ok(err)
			return id
		}
		upsert := " ON DUPLICATE KEY UPDATE "
		if k == testserver.SQLite {
			upsert = " ON CONFLICT (id) DO UPDATE SET "
		}
		tx := s.begin()
		for _, on := range []runner{s.db, tx} {
			s.refused(on, "belongs elsewhere", "UPDATE orders SET user_id = ? WHERE id = ?", there, x)
			s.refused(on, "belongs elsewhere", "UPDATE orders SET total = 0, user_id = ?", here)
			s.refused(on, "belongs elsewhere", "UPDATE orders SET user_id = ?, user_id = ? WHERE id = ?", here, there, x)
			s.refused(on, "belongs elsewhere", "UPDATE orders SET id = ? WHERE id = ?", s.id(0, 1), x)
			s.refused(on, "belongs elsewhere", "UPDATE orders SET ID = ? WHERE id = ?", s.id(1, 0), x)
			s.refused(on, "belongs elsewhere", "UPDATE items SET order_id = ? WHERE qty = 1", ids[1])
			s.refused(on, "belongs elsewhere", "INSERT INTO orders (id, user_id) VALUES (?, ?)"+upsert+"user_id = ?", x, here, there)
			s.refused(on, "not known", "UPDATE orders SET user_id = user_id + 1 WHERE id = ?", x)
			s.refused(on, "not known", "UPDATE orders SET user_id = total WHERE id = ?", x)
			s.refused(on, "belongs elsewhere", "UPDATE orders SET user_id = ? WHERE total IN (SELECT qty - 1 FROM items)", there)
			s.refused(on, "another database", "INSERT INTO orders (id, user_id) SELECT id + 1, ? FROM orders", here)
			s.refused(on, "another name", "UPDATE orders SET _rowid = 5 WHERE id = ?", x)
			s.refused(on, "another database", "INSERT INTO orders (id, user_id) VALUES (?, ?), (?, ?)", s.id(0, 0), here, s.id(0, 0), there)
			s.refused(on, "another database", "REPLACE INTO items (id, order_id) VALUES (?, ?)", item, ids[1])
			s.refused(on, "owns its shard", "INSERT INTO orders (id) VALUES (?)", at(today, 9))
			s.refused(on, "owns its shard", "INSERT INTO items (order_id) VALUES (?)", at(today, 9))
			s.refused(on, "older than the first period", "INSERT INTO orders (id) VALUES (-5)")
			s.refused(on, "future", "INSERT INTO orders (id) VALUES (?)", at(today.AddDate(0, 0, 2), 0))
			s.refused(on, "float64", "INSERT INTO orders (id) VALUES (?)", float64(s.id(0, 0)))
			s.refused(on, "plain decimal", "UPDATE orders SET user_id = '7x' WHERE id = ?", x)
		}
		s.ok(tx.Commit())
		s.agrees("orders")

		neighbour := here + 1
		for s.databaseOf(neighbour) != 0 {
			neighbour++
		}
		s.both("UPDATE orders SET user_id = ?, id = ?, total = 50 WHERE id = ?", here, x, x)
		s.both("UPDATE orders SET user_id = user_id, id = id, total = total + 1")
		s.both("UPDATE orders SET user_id = ? WHERE total = 51", neighbour) // could match anywhere, but does not
		s.both("UPDATE orders SET user_id = ? WHERE total = -1 AND id = ?", there, x)
		s.both("UPDATE orders SET user_id = NULL WHERE id = ?", ids[1])
		s.both("UPDATE orders SET id = ? WHERE id = ?", s.id(0, 0), x)
		s.both("UPDATE items SET order_id = ?", ids[3])
		s.agrees("orders")
		s.agrees("items")
		s.same("SELECT * FROM orders WHERE user_id = ?", neighbour)
	})
}

func TestPlainSQLIsGivenIDs(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "orders", "items", "events")
		user := s.userIn(2)
		forms := []string{
			"INSERT INTO orders (user_id, total) VALUES (?, 1)",
			"INSERT INTO orders (id, user_id, total) VALUES (NULL, ?, 1)",
			"INSERT INTO orders VALUES (0, ?, NULL, 1)",
			"REPLACE INTO orders(total,user_id)VALUES(1,?);",
		}
		if k != testserver.SQLite {
			forms = append(forms, "INSERT orders SET total = 1, user_id = ? -- end", "INSERT INTO orders VALUE (DEFAULT, ?, DEFAULT, 1)",
				"INSERT INTO orders SET user_id = ?, total = 1 ON DUPLICATE KEY UPDATE total = 2")
		}
		var order int64
		for _, form := range forms {
			result, err := s.db.Exec(form, user)
			s.ok(err)
			order, err = result.LastInsertId()
			s.ok(err)
			s.exec(s.plain, "INSERT INTO orders VALUES (?, ?, NULL, 1)", order, user)
		}
		s.agrees("orders")
		s.same("SELECT * FROM orders WHERE user_id = ?", user)

		child, err := s.cluster.NewID(context.Background(), "items", idgen.ID(order))
		s.ok(err)
		s.exec(s.db, "INSERT INTO items (id, order_id) VALUES (?, ?), (NULL, ?)", child, order, order)
		if n := s.number(s.direct[2], "SELECT COUNT(*) FROM items_202504"); n != 2 {
			t.Errorf("%d of 2 items lie with their order", n)
		}
		if _, err := s.cluster.NewID(context.Background(), "events", 5); err == nil {
			t.Error("NewID took a key for a table that has none")
		}

		// Spread rows take a shard for each statement, or one for a whole transaction.
		tx := s.begin()
		for range 3 {
			s.exec(tx, "INSERT INTO events (n) VALUES (1), (1)")
		}
		s.ok(tx.Commit())
		for range 3 {
			s.exec(s.db, "INSERT INTO events (n) VALUES (2), (2)")
		}
		var counts []int64
		for _, db := range s.direct {
			counts = append(counts, s.number(db, "SELECT COUNT(*) FROM events_202504"))
		}
		if slices.Sort(counts); !slices.Equal(counts, []int64{2, 2, 8}) {
			t.Errorf("the databases hold %v spread rows", counts)
		}
	})
}
