package sharding_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func newShopWithViews(t *testing.T, k testserver.Kind) *shop {
	s := newShop(t, k, nil, "orders", "items", "users")
	for i := range 18 {
		user := int64(1 + i%5)
		id := s.id(s.databaseOf(user), i%4)
		s.both("INSERT INTO orders VALUES (?, ?, ?, ?)", id, user, []any{"paid", "open", nil}[i%3], i*7%19)
		s.both("INSERT INTO items VALUES (?, ?, ?)", s.id(s.databaseOf(user), 3), id, i%4)
	}
	s.both("INSERT INTO users VALUES (1, 'ann'), (2, 'bo'), (9, 'cy')")
	for _, view := range []string{
		"paid AS SELECT id, user_id, total FROM orders WHERE status = 'paid' -- of any age",
		"everything AS SELECT * FROM orders",
		"spending (who, spent) AS SELECT user_id, SUM(total) AS s FROM orders GROUP BY user_id HAVING s > 0",
		"pairs (a, b, qty) AS SELECT o.id, i.id, qty FROM orders o JOIN items i ON i.order_id = o.id",
		"named AS SELECT u.name, p.total, p.total * 2 FROM users u LEFT JOIN paid p ON p.user_id = u.id",
		"ranking AS SELECT total, user_id FROM orders ORDER BY total DESC",
		"best AS WITH top AS (SELECT * FROM everything ORDER BY total DESC LIMIT 3) SELECT * FROM top",
		"lowest AS SELECT total FROM orders UNION SELECT id FROM users ORDER BY total LIMIT 4",
		"`odd ``name` AS SELECT total FROM paid UNION SELECT qty FROM items",
	} {
		s.create("CREATE VIEW " + view)
	}
	return s
}

func (s *shop) failsAlike(query string) {
	s.Helper()
	if problem, valid := s.compare(statement{text: query}); valid || problem != "" {
		s.Errorf("%s should fail as on one table: %s", query, problem)
	}
}

func TestAViewAnswersAsOnOneTable(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShopWithViews(t, k)
		s.pin(`
			SELECT * FROM paid
			SELECT paid.total FROM paid WHERE user_id = 1 ORDER BY paid.id DESC
			SELECT * FROM everything e WHERE e.total > 9 ORDER BY id LIMIT 4
			SELECT * FROM spending ORDER BY spent DESC, who
			SELECT qty, COUNT(DISTINCT a) FROM pairs GROUP BY qty
			SELECT * FROM named
			SELECT name FROM ((paid)) JOIN users ON users.id = user_id
			SELECT * FROM lowest
			SELECT * FROM (SELECT total FROM orders UNION ALL SELECT id FROM users ORDER BY total DESC LIMIT 3) AS top
			SELECT * FROM best
			SELECT (SELECT MAX(total) FROM paid), name FROM users WHERE id IN (SELECT who FROM spending)
			SELECT a.total, b.total FROM paid a JOIN paid b USING (user_id) JOIN orders o ON o.id = a.id
			WITH orders AS (SELECT 1 AS id), paid AS (SELECT 2 AS n) SELECT COUNT(*), MAX(n) FROM everything, orders, paid
			SELECT total AS paid FROM orders everything
			users <- INSERT INTO users SELECT who + 20, spent FROM spending
			items <- UPDATE items SET qty = 9 WHERE order_id IN (SELECT id FROM paid)
			mysql,mariadb: users <- UPDATE users JOIN spending ON who = id SET name = spent`)
		s.failsAlike("SELECT status FROM paid")
		s.same("SELECT * FROM `odd ``name` WHERE total > ?", 2)
		for _, query := range []string{"SELECT * FROM ranking", "SELECT total FROM ranking WHERE user_id = 2", "SELECT * FROM ranking LIMIT 4"} {
			if got, want := s.query(s.db, query), s.query(s.plain, query); fmt.Sprint(got) != fmt.Sprint(want) {
				t.Errorf("%s gives %v, and on one table %v", query, got, want)
			}
		}
		if plan, err := s.cluster.Explain(t.Context(), "SELECT * FROM everything WHERE id = ?", s.id(1, 2)); err != nil || len(plan.Steps) != 1 {
			t.Errorf("a read by ID through a view has the plan %v, %v", plan, err)
		}
		s.refused(s.db, "write to its table", "DELETE FROM everything")
		s.refused(s.db, "write to its table", "INSERT INTO everything (total) VALUES (1)")
		if k != testserver.SQLite {
			s.refused(s.db, "would lock none", "SELECT * FROM paid FOR UPDATE")
			s.refused(s.db, "cannot be renamed", "RENAME TABLE paid TO settled")
			s.refused(s.db, "only SELECT", "SET @n = (SELECT COUNT(*) FROM paid)")
		}

		s.create("ALTER TABLE orders ADD note VARCHAR(9)")
		s.same("SELECT * FROM everything")
		s.create("CREATE TABLE totals AS SELECT * FROM spending")
		s.same("SELECT * FROM totals")
	})
}

func TestAViewIgnoresTheColumnsThatItsTablesGain(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		if k == testserver.SQLite {
			return // whose views follow their tables
		}
		s := newShopWithViews(t, k)
		views := []string{
			"SELECT name, SUM(total), MAX(total) AS top FROM orders JOIN users ON users.id = user_id GROUP BY name HAVING top > 0",
			"SELECT * FROM users UNION SELECT user_id, status FROM orders",
			"SELECT * FROM users RIGHT JOIN (SELECT user_id AS id, total + 1 FROM paid) AS p USING (id)",
			"SELECT total FROM orders WHERE EXISTS (SELECT * FROM users WHERE users.id = user_id AND total > 9)",
			"SELECT CONCAT(total, '" + strings.Repeat("-", 64) + "') FROM orders JOIN users ON users.id = user_id",
			"SELECT * FROM v4",
		}
		for i, query := range views {
			s.create(fmt.Sprintf("CREATE VIEW v%d AS %s", i, query))
		}
		s.create("ALTER TABLE users ADD total INT DEFAULT 1 FIRST")
		for i := range views {
			s.same(fmt.Sprint("SELECT * FROM v", i))
		}
		s.refused(s.db, "use USING", "CREATE VIEW v AS SELECT qty FROM orders NATURAL JOIN items")

		s.create("CREATE VIEW base AS SELECT id FROM users")
		s.create("CREATE VIEW above AS SELECT id FROM base")
		s.refused(s.db, "the view above names this view", "CREATE OR REPLACE VIEW base AS SELECT id FROM orders")
		s.same("SELECT * FROM above")
	})
}

func TestEveryProcessFollowsAViewAtOnce(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "events")
		s.both("INSERT INTO events VALUES (?, 1), (?, 2)", s.id(1, 1), s.id(2, 2))
		other := *s
		other.db = open(t, s.cfg).DB()
		const all = "SELECT * FROM latest"
		s.create("CREATE VIEW latest AS SELECT n FROM events")
		other.same(all)
		if _, err := read(s.direct[0].Query(all)); err == nil {
			t.Error("the view can be read past the cluster")
		}
		if k != testserver.SQLite {
			s.create("CREATE OR REPLACE VIEW latest AS SELECT MAX(n) AS top FROM events")
			other.same(all)
			s.create("ALTER VIEW latest AS SELECT 5 AS n")
			other.same(all)
		}
		s.create("DROP VIEW latest")
		other.failsAlike(all)
		s.create("CREATE TABLE latest (n INT)")
		other.both("INSERT INTO latest VALUES (7)")
		other.same(all)
	})
}

func TestViewsAreDefinedAndShownAsOnOneServer(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		if k == testserver.SQLite {
			return // which has neither these errors' numbers nor SHOW
		}
		s := newShopWithViews(t, k)
		for _, ddl := range []string{
			"CREATE VIEW paid AS SELECT id FROM orders", "CREATE VIEW users AS SELECT id FROM orders", "CREATE VIEW items AS SELECT id FROM orders",
			"CREATE TABLE paid (n INT)", "CREATE VIEW v AS SELECT nothing FROM orders", "CREATE VIEW v (a, b) AS SELECT id FROM orders",
			"CREATE VIEW v AS SELECT id, id FROM orders", "CREATE VIEW v AS SELECT @a FROM orders", "ALTER VIEW v AS SELECT id FROM orders",
			"CREATE OR REPLACE VIEW users AS SELECT id FROM orders", "DROP TABLE paid", "DROP VIEW ranking, absent", "SELECT 1 FROM ranking",
			"DROP VIEW IF EXISTS best, absent, pairs", "SELECT 1 FROM pairs",
			"/*!50001 CREATE ALGORITHM=UNDEFINED */ /*!50013 DEFINER=CURRENT_USER SQL SECURITY DEFINER */ " +
				"/*!50001 VIEW `dumped` AS select `orders`.`id` AS `id` from `orders` */ /*!50002 WITH CASCADED CHECK OPTION */",
		} {
			_, want := s.plain.Exec(ddl)
			if _, got := s.db.Exec(ddl); serverCode(got) != serverCode(want) || (got == nil) != (want == nil) {
				t.Errorf("%s: got %v, and on one server %v", ddl, got, want)
			}
		}
		if _, err := s.db.Exec("CREATE OR REPLACE VIEW paid AS SELECT total FROM named"); serverCode(err) != 1462 {
			t.Errorf("a view that reads itself gave %v", err)
		}
		s.same("SELECT * FROM dumped")
		const here = " WHERE table_schema = DATABASE()"
		for _, query := range []string{
			"SHOW FULL TABLES", "SELECT table_name, table_type FROM information_schema.tables" + here + " ORDER BY 1",
			"SELECT column_name, column_type FROM information_schema.columns" + here + " AND table_name = 'spending' ORDER BY 1",
		} {
			if got, want := s.query(s.db, query), s.query(s.plain, query); fmt.Sprint(got) != fmt.Sprint(want) {
				t.Errorf("%s gives %v, and on one server %v", query, got, want)
			}
		}
		var name, create, charset, collation, definition string
		s.ok(s.db.QueryRow("SHOW CREATE VIEW spending").Scan(&name, &create, &charset, &collation))
		s.ok(s.db.QueryRow("SELECT view_definition FROM information_schema.views" + here + " AND table_name = 'spending'").Scan(&definition))
		if !strings.HasSuffix(create, " AS "+definition) {
			t.Errorf("%s does not end in %s", create, definition)
		}
		s.exec(s.db, "DROP VIEW spending")
		s.exec(s.db, create)
		s.same("SELECT * FROM spending")
	})
}
