package sharding_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mattn/go-sqlite3"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

// newKeyedShop has no tables yet, and enforces foreign keys on SQLite too.
func newKeyedShop(tb testing.TB, k testserver.Kind, tables ...sharding.Table) *shop {
	pragma := map[testserver.Kind]string{testserver.SQLite: "&_foreign_keys=1"}[k]
	s := newShop(tb, k, func(c *sharding.Config) {
		c.Tables, c.CatalogTrust, c.TableRows = tables, 300*time.Millisecond, 0
		if tables == nil { // they are to be adopted, and their IDs must lie below the periods
			c.Since = time.Time{}
		}
		for i := range c.Databases {
			c.Databases[i].DSN += pragma
		}
	})
	s.plain = k.Open(tb, k.NewDatabase(tb)+pragma)
	return s
}

// newFamily has users at home, their orders, the orders' items, and notes at home on the items. Each order has one of each.
func newFamily(tb testing.TB, k testserver.Kind) (s *shop, orders, items []int64) {
	s = newKeyedShop(tb, k, rules...)
	s.create("CREATE TABLE users (id BIGINT NOT NULL PRIMARY KEY, name VARCHAR(20))")
	s.create("CREATE TABLE orders (id BIGINT NOT NULL PRIMARY KEY, user_id BIGINT NOT NULL, total INT, " +
		"CONSTRAINT buyer FOREIGN KEY (user_id) REFERENCES users (id))")
	s.create("CREATE TABLE items (id BIGINT NOT NULL PRIMARY KEY, order_id BIGINT, qty INT, " +
		"CONSTRAINT sold FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE)")
	s.create("CREATE TABLE notes (n INT NOT NULL PRIMARY KEY, item_id BIGINT, " +
		"FOREIGN KEY (item_id) REFERENCES items (id) ON DELETE SET NULL)")
	for database := range 3 {
		user := s.userIn(database)
		orders, items = append(orders, s.id(database, 0)), append(items, s.id(database, 1))
		s.both("INSERT INTO users VALUES (?, 'ann')", user)
		s.both("INSERT INTO orders VALUES (?, ?, 5)", orders[database], user)
		s.both("INSERT INTO items VALUES (?, ?, 1)", items[database], orders[database])
		s.both("INSERT INTO notes VALUES (?, ?)", database, items[database])
	}
	return s, orders, items
}

// mirror runs a statement on both sides, which must give the same error or count. It returns the cluster's error.
func (s *shop) mirror(query string, args ...any) error {
	s.Helper()
	return s.mirrorOn(s.db, s.plain, query, args...)
}

func (s *shop) mirrorOn(cluster, plain runner, query string, args ...any) error {
	s.Helper()
	got, gotErr := cluster.ExecContext(context.Background(), query, args...)
	want, wantErr := plain.ExecContext(context.Background(), query, args...)
	if errorCode(gotErr) != errorCode(wantErr) {
		s.Errorf("%s: got %v, and on one database %v", query, gotErr, wantErr)
	} else if verb := strings.Fields(query)[0]; gotErr == nil && strings.Contains("INSERT UPDATE DELETE REPLACE", verb) {
		n, _ := got.RowsAffected()
		if want, _ := want.RowsAffected(); n != want {
			s.Errorf("%s affected %d rows, and on one database %d", query, n, want)
		}
	}
	return gotErr
}

// fails is mirror for a statement that one database rejects.
func (s *shop) fails(query string, args ...any) {
	s.Helper()
	if s.mirror(query, args...) == nil {
		s.Errorf("%s: no error", query)
	}
}

func (s *shop) sameFamily() {
	s.Helper()
	for _, table := range []string{"users", "orders", "items", "notes"} {
		s.same("SELECT * FROM " + table)
	}
}

func TestForeignKeysCheckAndAct(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s, orders, items := newFamily(t, k)
		err := s.mirror("INSERT INTO items (id, order_id) VALUES (?, ?)", s.id(1, 0), s.id(1, 0))
		var lite sqlite3.Error
		if k == testserver.SQLite && (!errors.As(err, &lite) || lite.ExtendedCode != sqlite3.ErrConstraintForeignKey) {
			t.Errorf("got %#v, want the driver's own error", err)
		} else if k != testserver.SQLite && !strings.HasSuffix(fmt.Sprint(err),
			".`items`, CONSTRAINT `sold` FOREIGN KEY (`order_id`) REFERENCES `orders` (`id`) ON DELETE CASCADE)") {
			t.Errorf("got %v", err)
		}
		s.fails("INSERT INTO orders (user_id, id) VALUES (?, ?)", 99, s.id(s.databaseOf(99), 0))
		s.fails("INSERT INTO notes VALUES (7, ?), (8, ?)", items[0], orders[0])
		s.fails("INSERT INTO notes VALUES (7, (SELECT MAX(id) FROM orders))")
		s.fails("INSERT INTO notes SELECT 7, MAX(id) FROM orders")
		for _, order := range []string{"id", "id + 1"} { // a quotient of quotients takes the general path
			_ = s.mirror("INSERT INTO items SELECT id + 7, "+order+", total / 3 / 2 + 1 / 6 FROM orders WHERE id = ?", orders[0])
			s.both("DELETE FROM items WHERE id = ?", orders[0]+7)
		}
		s.fails("UPDATE notes SET item_id = item_id + 1")
		s.fails("UPDATE users SET id = id + 100")
		s.fails("DELETE FROM users")
		_ = s.mirror("INSERT INTO notes VALUES (7, (SELECT MAX(id) FROM items)), (8, ? + 0)", items[0])
		_ = s.mirror("INSERT INTO notes (n) VALUES (9)")
		_ = s.mirror("UPDATE notes SET item_id = 5 WHERE n = 100")
		_ = s.mirror("UPDATE notes SET item_id = (SELECT MIN(id) FROM items) WHERE n > 7")
		s.sameFamily()
		if k != testserver.SQLite {
			_ = s.mirror("DELETE o FROM orders o JOIN users u ON u.id = o.user_id WHERE u.id = ?", s.userIn(1))
			s.fails("UPDATE notes n JOIN orders o ON o.total = 5 SET n.item_id = o.id")
		}
		_ = s.mirror("DELETE FROM orders WHERE id IN (SELECT order_id FROM items WHERE id = ?)", items[0])
		_ = s.mirror("REPLACE INTO orders VALUES (?, ?, 6)", orders[2], s.userIn(2))
		s.sameFamily()

		// A new ID that a transaction has made, or has taken back.
		tx := s.begin()
		s.exec(tx, "SAVEPOINT before_order")
		result, err := tx.Exec("INSERT INTO orders (user_id) VALUES (?)", s.userIn(1))
		s.ok(err)
		order, err := result.LastInsertId()
		s.ok(err)
		s.trace.take("")
		s.exec(tx, "INSERT INTO items (order_id) VALUES (?), (?)", order, order)
		if sent := s.trace.take("SELECT"); sent != nil {
			t.Errorf("the children of a new row cost %q", sent)
		}
		s.exec(tx, "INSERT INTO items (order_id) SELECT MAX(id) FROM orders")
		s.exec(tx, "ROLLBACK TO before_order")
		if _, err := tx.Exec("INSERT INTO items (order_id) VALUES (?)", order); errorCode(err) != errorCode(s.orphanError()) {
			t.Errorf("a child of a row that was rolled back: got %v", err)
		}
		s.ok(tx.Commit())
		s.sameFamily()
	})
}

func (s *shop) orphanError() error {
	_, err := s.plain.Exec("INSERT INTO items VALUES (1, 1, 1)")
	return err
}

func TestForeignKeysCanBeTurnedOffAndTheirOrphansFound(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s, orders, _ := newFamily(t, k)
		ctx, set := context.Background(), "SET foreign_key_checks = "
		if k == testserver.SQLite {
			set = "PRAGMA foreign_keys = "
		}
		cluster, err := s.db.Conn(ctx)
		s.ok(err)
		defer cluster.Close()
		plain, err := s.plain.Conn(ctx)
		s.ok(err)
		defer plain.Close()
		if problems, err := migrations.Check(ctx, s.cluster); err != nil || problems != nil {
			t.Fatalf("got %v, %v", problems, err)
		}
		for _, statement := range []string{
			"DELETE FROM users", set + "0", fmt.Sprint("DELETE FROM orders WHERE id = ", orders[1]), "INSERT INTO notes VALUES (7, 7)", set + "1",
			"INSERT INTO notes VALUES (8, 8)", "UPDATE notes SET item_id = 8 WHERE n = 7", "UPDATE items SET qty = 2",
		} {
			_ = s.mirrorOn(cluster, plain, statement)
		}
		if k != testserver.SQLite { // which checks a value that is assigned, whether it changes or not
			s.ok(s.mirrorOn(cluster, plain, "UPDATE notes SET item_id = 7 WHERE n = 7"))
		}
		s.sameFamily()
		problems, err := migrations.Check(ctx, s.cluster)
		s.ok(err)
		if len(problems) != 2 || problems[0].Kind != migrations.Orphan || problems[0].Table != "items" ||
			!strings.Contains(problems[0].Detail, fmt.Sprint(orders[1])) || !strings.Contains(problems[1].Detail, `"7"`) {
			t.Errorf("got %v", problems)
		}
	})
}

func TestExplainShowsEachCheckAndAction(t *testing.T) {
	t.Parallel()
	s, orders, _ := newFamily(t, testserver.SQLite)
	for statement, nodes := range map[string][]string{
		"INSERT INTO items (order_id) VALUES (?)":                {"Check sold: items (order_id) has a parent in orders", "FROM `orders_"},
		"DELETE FROM orders WHERE id = ?":                        {"Cascade sold: delete", "  Set NULL notes_ibfk_1: update"},
		"DELETE FROM users WHERE id <> ?":                        {"Restrict buyer"},
		"UPDATE notes SET item_id = item_id + ?":                 {"Check notes_ibfk_1"},
		"UPDATE users SET id = id + ?":                           {"Scratch", "Restrict buyer"},
		"REPLACE INTO orders (id, user_id) VALUES (?, 1)":        {"Check buyer", "Cascade sold"},
		"INSERT INTO notes SELECT 1, id FROM items WHERE id > ?": {"Check notes_ibfk_1"},
	} {
		if strings.HasPrefix(statement, "REPLACE") {
			statement = strings.Replace(statement, "1)", fmt.Sprint(s.userIn(1), ")"), 1)
		}
		plan, err := s.cluster.Explain(context.Background(), statement, orders[1])
		s.ok(err)
		for _, node := range nodes {
			if !strings.Contains(plan.Tree, node) {
				t.Errorf("%s lacks %q:\n%s", statement, node, plan)
			}
		}
	}
	s.trace.take("")
	s.exec(s.db, "UPDATE orders SET total = 1 WHERE id = ?", orders[1])
	if sent := s.trace.take(""); len(sent) != 1 {
		t.Errorf("a write that concerns no key cost %q", sent)
	}
}

func TestCascadesStopAtTheServersDepth(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newKeyedShop(t, k, rules...)
		s.create("CREATE TABLE events (id BIGINT NOT NULL PRIMARY KEY, cause BIGINT, " +
			"FOREIGN KEY (cause) REFERENCES events (id) ON DELETE CASCADE)")
		chain := []any{nil}
		for i := range 17 {
			chain = append(chain, s.id(i%3, 0))
			s.both("INSERT INTO events VALUES (?, ?)", chain[i+1], chain[i])
		}
		for _, id := range chain[1:5] {
			_ = s.mirror("DELETE FROM events WHERE id = ?", id)
			s.same("SELECT * FROM events")
		}
	})
}

func TestTheServersOwnCascadeAtHomeIsFollowed(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newKeyedShop(t, k, rules...)
		s.create("CREATE TABLE firms (id BIGINT NOT NULL PRIMARY KEY)")
		s.create("CREATE TABLE users (id BIGINT NOT NULL PRIMARY KEY, firm BIGINT, FOREIGN KEY (firm) REFERENCES firms (id) ON DELETE CASCADE)")
		s.create("CREATE TABLE orders (id BIGINT NOT NULL PRIMARY KEY, user_id BIGINT, " +
			"FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE)")
		s.both("INSERT INTO firms VALUES (0), (1)")
		for database := range 3 {
			s.both("INSERT INTO users VALUES (?, ?)", s.userIn(database), database%2)
			s.both("INSERT INTO orders VALUES (?, ?)", s.id(database, 0), s.userIn(database))
		}
		s.both("DELETE FROM firms WHERE id = 0")
		s.same("SELECT * FROM orders")
	})
}

func TestALargeCascadeSpillsItsKeys(t *testing.T) {
	t.Parallel()
	s := newShop(t, testserver.MySQL, func(c *sharding.Config) { c.MaxHeldBytes, c.TableRows = 64<<10, 0 })
	s.exec(s.db, "CREATE TABLE users (id BIGINT NOT NULL PRIMARY KEY)")
	s.exec(s.db, "CREATE TABLE orders (id BIGINT NOT NULL PRIMARY KEY, user_id BIGINT, "+
		"FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE)")
	s.exec(s.db, "CREATE TABLE items (id BIGINT NOT NULL PRIMARY KEY, order_id BIGINT, "+
		"FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE)")
	s.exec(s.db, "INSERT INTO users VALUES (1)")
	s.exec(s.db, "INSERT INTO orders (user_id) VALUES (1)"+strings.Repeat(", (1)", 4999))
	s.exec(s.db, "INSERT INTO items (order_id) SELECT id FROM orders")
	if n := s.exec(s.db, "DELETE FROM users"); n != 1 ||
		s.number(s.db, "SELECT COUNT(*) FROM orders")+s.number(s.db, "SELECT COUNT(*) FROM items") != 0 {
		t.Errorf("it counted %d rows, or left some", n)
	}
}

func TestALoadPassesOverRowsThatViolateAForeignKey(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s, orders, _ := newFamily(t, k)
		s.exec(s.plain, "SET GLOBAL local_infile = 1")
		rows := fmt.Sprintf("%d\t%d\t1\n%d\t%d\t2\n", s.id(1, 0), orders[1], s.id(2, 0), s.id(2, 0))
		s.both(file(t, rows, nil) + "INTO TABLE items")
		s.sameFamily()
	}, testserver.MariaDB)
}

func TestAForeignKeyJudgesAValueAsItIsStored(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newKeyedShop(t, k, rules...)
		s.create("CREATE TABLE kinds (k INT PRIMARY KEY, at DATETIME(3) UNIQUE, m DECIMAL(6, 2) UNIQUE, s VARCHAR(9) UNIQUE, " +
			"b BINARY(3) UNIQUE, UNIQUE (s, k))")
		s.create("CREATE TABLE events (id BIGINT PRIMARY KEY, k INT, at DATETIME(3), m DECIMAL(6, 2), s VARCHAR(3), b BINARY(3), " +
			"t VARCHAR(9), n INT, FOREIGN KEY (k) REFERENCES kinds (k) ON UPDATE CASCADE, FOREIGN KEY (at) REFERENCES kinds (at), " +
			"FOREIGN KEY (m) REFERENCES kinds (m), FOREIGN KEY (s) REFERENCES kinds (s), FOREIGN KEY (b) REFERENCES kinds (b), " +
			"FOREIGN KEY (t, n) REFERENCES kinds (s, k) ON UPDATE CASCADE)")
		s.both("INSERT INTO kinds VALUES (1, '2020-01-01 00:00:00.123', 1.25, 'abcd', 'a')")
		for column, value := range map[string]string{
			"k": "1.4", "at": "'2020-01-01 00:00:00.1234'", "m": "1.251", "b": "'a'", "t, n": "'ABCD', 1",
		} {
			s.both("INSERT INTO events (id, "+column+") VALUES (?, "+value+")", s.id(1, 0))
		}
		s.both("INSERT IGNORE INTO events (id, s) VALUES (?, 'abcd')", s.id(1, 0))
		s.both("UPDATE IGNORE events SET s = 'abcd'")
		s.fails("REPLACE INTO kinds (k, m) VALUES (2, 1.251)")
		s.both("UPDATE kinds SET k = 3")
		s.same("SELECT * FROM events")
		s.refused(s.db, "may not equal", "CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT, f FLOAT, "+
			"FOREIGN KEY (f) REFERENCES kinds (m))")
	}, servers...)
}

func TestAnIgnoredChangeOfAKeyMovesNoChildren(t *testing.T) {
	t.Parallel()
	s := newShop(t, testserver.MariaDB, func(c *sharding.Config) {
		for i := range c.Databases {
			c.Databases[i].DSN += "&clientFoundRows=true"
		}
	})
	s.create("CREATE TABLE kinds (code CHAR(1) PRIMARY KEY)")
	s.create("CREATE TABLE events (id BIGINT PRIMARY KEY, code CHAR(1), FOREIGN KEY (code) REFERENCES kinds (code) ON UPDATE CASCADE)")
	s.both("INSERT INTO kinds VALUES ('a'), ('b')")
	s.both("INSERT INTO events VALUES (?, 'a')", s.id(1, 0))
	for _, code := range []string{"b", "c"} {
		for _, db := range []runner{s.db, s.plain} {
			s.exec(db, "UPDATE IGNORE kinds SET code = ? WHERE code = 'a'", code)
		}
		s.same("SELECT * FROM events")
	}
}
