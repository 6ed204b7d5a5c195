package sharding_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

// newCachedShop has orders in every table, whose statuses differ in case.
func newCachedShop(t *testing.T, k testserver.Kind) *shop {
	s := newShop(t, k, nil, "users")
	s.create("CREATE TABLE orders (id BIGINT NOT NULL PRIMARY KEY, user_id BIGINT, " +
		"status VARCHAR(20) COLLATE utf8mb4_general_ci, total INT NOT NULL, weight FLOAT)")
	for i := range 24 {
		user := s.userIn(i % 3)
		s.both("INSERT INTO orders VALUES (?, ?, ?, ?, ?)",
			s.id(i%3, i%4), user, []string{"paid", "Paid", "open", "PAID", "new"}[i%5], i*37%101, float64(i)/7)
		s.both("INSERT IGNORE INTO users VALUES (?, ?)", user, fmt.Sprint("user ", i%3))
	}
	return s
}

func TestACachedDescriptionGivesWayToAnotherProcessesALTER(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newCachedShop(t, k)
		other := migrations.DB(open(t, s.cfg))
		defer other.Close()
		same := s.same
		readAll := func() {
			for range 2 {
				same("SELECT * FROM orders ORDER BY id DESC LIMIT 5")
				same("SELECT * FROM orders WHERE user_id = ? ORDER BY id DESC LIMIT 20", s.userIn(1))
				same("SELECT total, weight, o.* FROM orders o ORDER BY total, id")
				same("SELECT id, status FROM orders ORDER BY status, id")
				same("SELECT id, total FROM orders ORDER BY total, id LIMIT 9")
				same("SELECT DISTINCT * FROM orders")
				same("SELECT COUNT(*), SUM(total), MAX(total) FROM orders GROUP BY status")
				same("SELECT COUNT(*), MIN(id) FROM orders GROUP BY status ORDER BY status")
				same("SELECT COUNT(DISTINCT status) FROM orders")
				same("SELECT * FROM orders JOIN users ON users.id = orders.user_id ORDER BY orders.id DESC LIMIT 5")
				same("SELECT id, RANK() OVER (ORDER BY status), total, weight FROM orders ORDER BY id")
			}
		}
		readAll()
		for _, ddl := range []string{
			"ALTER TABLE orders ADD note VARCHAR(10) DEFAULT 'n'",
			"ALTER TABLE orders MODIFY status VARCHAR(20) COLLATE utf8mb4_bin",
			"ALTER TABLE orders MODIFY status ENUM('paid', 'new', 'PAID', 'open', 'Paid') COLLATE utf8mb4_bin",
			"ALTER TABLE orders MODIFY status ENUM('open', 'Paid', 'paid', 'new', 'PAID') COLLATE utf8mb4_bin",
			"ALTER TABLE orders MODIFY total DECIMAL(8, 2), MODIFY weight DOUBLE",
			"ALTER TABLE orders MODIFY total VARCHAR(8)",
			"ALTER TABLE orders MODIFY note VARCHAR(10) AFTER user_id",
			"ALTER TABLE orders DROP note",
			"ALTER TABLE users ADD level INT DEFAULT 3",
		} {
			s.exec(other, ddl)
			s.exec(s.plain, ddl)
			readAll()
			if t.Failed() {
				t.Fatal("after ", ddl)
			}
		}
	}, servers...)
}

func TestAKeptStatementForgetsThatItsColumnWasANumber(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "events")
		s.db.SetMaxOpenConns(1)
		other := migrations.DB(s.cluster)
		defer other.Close()
		use := func() {
			for _, n := range []string{"7", "007", "10"} {
				id := s.id(1, 3)
				s.both("INSERT INTO events (id, n) VALUES (?, ?)", id, n)
				s.same("SELECT n FROM events WHERE id = ? AND n > ?", id, "8")
				s.same("SELECT id, n FROM events WHERE n = ? ORDER BY id", n)
			}
		}
		use()
		s.exec(other, "ALTER TABLE events MODIFY n VARCHAR(9)")
		s.exec(s.plain, "ALTER TABLE events MODIFY n VARCHAR(9)")
		use()
		s.same("SELECT * FROM events ORDER BY id")
	}, servers...)
}

func TestACachedDescriptionFollowsTheDriversOptions(t *testing.T) {
	t.Parallel()
	const options = "&tinyInt1IsBool=true&interpolateParams=true"
	k := testserver.MySQL
	s := newShop(t, k, func(cfg *sharding.Config) {
		for i := range cfg.Databases {
			cfg.Databases[i].DSN += options
		}
	})
	s.plain = k.Open(t, k.NewDatabase(t)+options)
	other := migrations.DB(s.cluster)
	defer other.Close()
	s.create("CREATE TABLE events (id BIGINT NOT NULL PRIMARY KEY, n TINYINT)")
	s.both("INSERT INTO events VALUES (?, 1), (?, 0)", s.id(0, 0), s.id(1, 1))
	s.same("SELECT SUM(n * ?) FROM events", 2)
	s.same("SELECT SUM(n * ?) FROM events", 3)
	s.same("SELECT * FROM events")
	s.exec(other, "ALTER TABLE events MODIFY n TINYINT(1)")
	s.exec(s.plain, "ALTER TABLE events MODIFY n TINYINT(1)")
	s.same("SELECT * FROM events")
}

// A statement with arguments has the binary protocol, even where the router could write their values out.
func TestAFloatKeepsItsDigitsBesideAnyPlaceholder(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newCachedShop(t, k)
		for _, n := range []int{1, 5, 0, 2} {
			s.same("SELECT weight FROM orders ORDER BY id DESC LIMIT ?", n)
			s.same("SELECT weight FROM orders ORDER BY total, id LIMIT 3 OFFSET ?", n)
			s.same(fmt.Sprint("SELECT MAX(weight) FROM orders WHERE user_id = ", s.userIn(1), " GROUP BY total ORDER BY total LIMIT ?"), n)
			s.same("SELECT * FROM orders JOIN users ON users.id = orders.user_id ORDER BY orders.id DESC LIMIT ?", n)
		}
		users := make([]any, 40)
		for i := range users {
			users[i] = i
		}
		s.same("SELECT weight FROM orders WHERE user_id IN (?"+strings.Repeat(", ?", len(users)-1)+") ORDER BY id", users...)
	}, servers...)
}

func TestAStarLinesUpWhileOneTableHasOtherColumns(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newCachedShop(t, k)
		for _, ddl := range []string{"MODIFY total INT NOT NULL AFTER id", "ADD note INT"} {
			s.same("SELECT * FROM orders ORDER BY id")
			s.exec(s.direct[2], "ALTER TABLE orders_202501 "+ddl)
			s.same("SELECT * FROM orders ORDER BY id")
			s.same("SELECT * FROM orders ORDER BY total, id")
		}
	}, servers...)
}

// A join asks one database for its tables' fields, and may ask another for its result's columns.
func TestAJoinFailsOrIsRightWhileAChangeHasReachedOneDatabase(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		const join = "SELECT o.* FROM orders o JOIN users u ON u.id = o.user_id ORDER BY o.id DESC LIMIT 5"
		s := newCachedShop(t, k)
		other := migrations.DB(s.cluster)
		defer other.Close()
		for _, ddl := range []string{"MODIFY weight DOUBLE", "MODIFY total INT NOT NULL AFTER id"} {
			physical := strings.Trim(s.query(s.direct[2], "SHOW TABLES LIKE 'orders_202504%'")[0], "'|")
			s.exec(s.direct[2], "ALTER TABLE "+physical+" "+ddl)
			tx := s.begin()
			s.query(tx, "SELECT 1 FROM orders WHERE id = ?", s.id(2, 0))
			got, err := read(tx.Query(join))
			s.ok(tx.Rollback())
			if at := slices.Index(got.names, "user_id"); err == nil && strings.Split(got.rows[0], "|")[at] != fmt.Sprint(s.userIn(2)) {
				t.Errorf("after %s the columns %q hold %s", ddl, got.names, got.rows[0])
			}
			s.exec(other, "ALTER TABLE orders "+ddl)
			s.exec(s.plain, "ALTER TABLE orders "+ddl)
			s.same(join)
		}
	}, servers...)
}

func TestARepeatedReadIsNotDescribedAgain(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newCachedShop(t, k)
		for _, query := range []string{
			"SELECT * FROM orders ORDER BY id DESC LIMIT 5",
			"SELECT id, total FROM orders ORDER BY total, id",
			"SELECT COUNT(*) FROM orders",
			"SELECT id, status FROM orders ORDER BY status, id",
			"SELECT COUNT(*), SUM(total) FROM orders GROUP BY status",
			"SELECT u.name, SUM(o.total) FROM orders o JOIN users u ON u.id = o.user_id GROUP BY u.name",
			"SELECT * FROM orders JOIN users ON users.id = orders.user_id ORDER BY orders.id DESC LIMIT 5",
		} {
			s.same(query)
			if first := s.trace.take("LIMIT 0|SHOW FULL"); first == nil {
				t.Errorf("%s was never described", query)
			}
			s.same(query)
			questions := "LIMIT 0|SHOW "
			if strings.Contains(query, "JOIN users ON") { // which reads users in place, and so must ask for its definition
				questions = "LIMIT 0|SHOW FULL|SHOW CREATE TABLE .orders"
			}
			if again := s.trace.take(questions); again != nil {
				t.Errorf("%s was described again: %q", query, again)
			}
		}
	}, servers...)
}

func TestAChangeByKeyWritesOnlyToTablesThatMatch(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newCachedShop(t, k)
		user := s.userIn(1)
		s.trace.take("")
		s.both("UPDATE orders SET total = -1 WHERE user_id = ? AND total = 37", user)
		if sent := s.trace.take(": UPDATE"); len(sent) != 1 {
			t.Errorf("one row was changed by %q", sent)
		}
		s.both("DELETE FROM orders WHERE status = 'new'")
		s.both("UPDATE orders o SET o.total = total + 1 WHERE o.total > 1000")
		if _, err := s.db.Exec("UPDATE orders SET missing = 1 WHERE total > 1000"); err == nil {
			t.Error("a change that matches nothing may name any column")
		}
		s.agrees("orders")

		// The tables without a match are locked as one table's gaps would be.
		tx := s.begin()
		defer tx.Rollback()
		s.exec(tx, "UPDATE orders SET total = 0 WHERE user_id = ? AND status = 'late'", user)
		s.direct[1].SetMaxOpenConns(1)
		s.exec(s.direct[1], "SET innodb_lock_wait_timeout = 1")
		if _, err := s.direct[1].Exec("INSERT INTO orders_202502 VALUES (?, ?, 'late', 1, 1)", s.id(1, 1), user); err == nil {
			t.Error("a row that would have matched was inserted before the commit")
		}
	}, servers...)
}
