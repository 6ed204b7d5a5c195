package migrations_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

func (s *site) wantNameTaken() {
	s.Helper()
	s.run(s.direct[0], "CREATE TABLE notes (id INT)", "INSERT INTO notes VALUES (1)")
	defer s.run(s.direct[0], "DROP TABLE notes")
	for _, statement := range []string{
		createOrders, "SELECT COUNT(*) FROM orders", "SELECT * FROM orders", "INSERT INTO orders (total) VALUES (1)", "DELETE FROM orders",
		"DELETE IGNORE FROM notes WHERE id NOT IN (SELECT id FROM orders)", "INSERT IGNORE INTO notes SELECT COUNT(*) FROM orders",
	} {
		if _, err := dialect.Texts(ctx, s.direct[0], statement); err == nil {
			s.Errorf("past the cluster, %s succeeded", statement)
		}
	}
}

func TestAnAdoptedTablesNameStaysTakenUntilItIsDropped(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := plainShop(t, k)
		s.ok(migrations.Adopt(ctx, s.cluster, rules...))
		s.wantNameTaken()
		s.wantProblems()
		if k == testserver.SQLite {
			s.want("items, orders", "SELECT name FROM sqlite_master WHERE type = 'table'")
		} else {
			// These are what a dump asks of a view.
			s.run(s.direct[0], "SHOW FIELDS FROM orders", "SHOW CREATE TABLE orders", "SHOW TABLE STATUS LIKE 'orders'")
			s.want("items BASE TABLE, orders BASE TABLE", "SHOW FULL TABLES")
			s.want("items BASE TABLE, orders BASE TABLE",
				"SELECT table_name, table_type FROM information_schema.tables WHERE table_schema = DATABASE() ORDER BY 1")
			s.want(3, "SELECT COUNT(*) FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 'orders'")
			s.want("", "SELECT table_name FROM information_schema.views WHERE table_schema = DATABASE()")
		}
		s.run(s.ddl, "DROP TABLE orders")
		s.run(s.direct[0], createOrders)
	})
}

func TestAProcessThatHasNotHeardOfAnAdoptionFollowsAtItsNextStatement(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := plainShop(t, k, func(cfg *sharding.Config) { cfg.CatalogTrust = time.Hour })
		kept, err := s.reopen().db.Prepare("SELECT total FROM orders WHERE id = ?")
		s.ok(err)
		defer kept.Close()
		var stale []*site
		for range 9 {
			stale = append(stale, s.reopen())
		}
		s.ok(migrations.Adopt(ctx, s.cluster, rules...))

		stale[0].want(4, "SELECT COUNT(*) FROM orders")
		stale[1].want("1 1 10", "SELECT * FROM orders LIMIT 1")
		stale[2].want(20, "SELECT total FROM orders WHERE id = ?", 2)
		stale[3].order(5)
		stale[4].run(stale[4].db, "DELETE FROM orders WHERE user_id = 5")
		tx, err := stale[5].db.Begin()
		s.ok(err)
		defer tx.Rollback()
		s.ok(failure(tx.Exec("UPDATE orders SET total = 11 WHERE id = 1")))
		s.ok(tx.Commit())
		late, err := stale[6].db.Prepare("SELECT total FROM orders WHERE id = ?")
		s.ok(err)
		defer late.Close()
		stale[7].want(1, "SELECT EXISTS (SELECT * FROM orders)")
		if k != testserver.SQLite {
			s.run(s.db, "CREATE TABLE counts (n INT)")
			s.run(stale[8].db, "INSERT IGNORE INTO counts SELECT COUNT(*) FROM orders")
			s.want(4, "SELECT n FROM counts")
		}
		var before, after int
		s.ok(kept.QueryRow(1).Scan(&before))
		s.ok(late.QueryRow(1).Scan(&after))
		if before != 11 || after != 11 {
			t.Errorf("the prepared statements gave %d and %d, want 11", before, after)
		}
		s.want(4, "SELECT COUNT(*) FROM orders")
	})
}

func TestTablesThatAnEarlierReleaseAdoptedAreGuardedAtOpen(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := plainShop(t, k)
		s.ok(migrations.Adopt(ctx, s.cluster, rules...))
		first := s.insert("INSERT INTO items (order_id) VALUES (1)")
		f := fleet.Of(s.db)
		s.ok(dialect.Placeholders{Dialect: f.Dialect, Querier: s.direct[0]}.Drop(ctx, "orders"))
		_, err := f.View.Update(ctx, func(state *catalog.State) error {
			state.Find("items").AdoptedAt = time.Time{}
			return nil
		})
		s.ok(err)
		s.wantProblems("orders: its name is free")

		s = s.reopen()
		s.wantNameTaken()
		s.wantProblems()
		if at := fleet.Of(s.db).View.Catalog().Table("items").AdoptedAt; !at.Equal(f.Layout.Decode(first).Time) {
			t.Errorf("the adoption is dated %v, and its first new row %v", at, f.Layout.Decode(first).Time)
		}
	})
}

func TestATableAdoptedUnderADroppedOnesNameTakesAnotherUniqueIndex(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s, people := newSite(t, k, 2, noRules), sharding.Table{Name: "people"}
		s.run(s.reopen(func(cfg *sharding.Config) { cfg.Tables = []sharding.Table{people} }).ddl,
			"CREATE TABLE people (id BIGINT PRIMARY KEY)", "DROP TABLE people")
		s.run(s.direct[0], "CREATE TABLE people (id BIGINT PRIMARY KEY, email VARCHAR(20), badge INT, UNIQUE (email))",
			"INSERT INTO people VALUES (1, 'a', 1)")
		s.ok(migrations.Adopt(ctx, s.cluster, people))
		s.run(s.ddl, "CREATE UNIQUE INDEX by_badge ON people (badge)", "ALTER TABLE people ADD note INT")
		s.insert("INSERT INTO people (email, badge) VALUES ('b', 2)")
		if err := failure(s.db.Exec("INSERT INTO people (email, badge) VALUES ('c', 1)")); !dialect.IsDuplicate(err) {
			t.Errorf("a taken badge gave %v", err)
		}
		s.want("a, b", "SELECT email FROM people ORDER BY id")
		s.wantProblems()
	})
}

func TestAnUpsertUpdatesAnAdoptedRowWhoseIDIsAnInt(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		if k == testserver.SQLite {
			t.Skip("all its integers have 64 bits")
		}
		s := newSite(t, k, 2, noRules)
		s.run(s.direct[0], "CREATE TABLE teams (id INT PRIMARY KEY)", "INSERT INTO teams VALUES (1)",
			"CREATE TABLE people (id INT AUTO_INCREMENT PRIMARY KEY, email VARCHAR(20) UNIQUE, team INT, visits TINYINT, "+
				"FOREIGN KEY (team) REFERENCES teams (id))", "INSERT INTO people VALUES (1, 'a', 1, 0), (2, 'b', 1, 0)")
		s.ok(migrations.Adopt(ctx, s.cluster, sharding.Table{Name: "people"}))
		const upsert = "INSERT INTO people (id, email, team, visits) VALUES (?, ?, 1, 0) ON DUPLICATE KEY UPDATE "
		unused := s.insert("INSERT INTO people (email) VALUES ('gone')")
		s.run(s.db, "DELETE FROM people WHERE email = 'gone'", "INSERT INTO people (email, team, visits) "+
			"VALUES ('a', 1, 1), ('c', 1, 1), ('b', 1, 2) ON DUPLICATE KEY UPDATE visits = visits + VALUES(visits)")
		for _, id := range []any{nil, unused} {
			s.ok(failure(s.db.Exec(upsert+"id = id", id, "a")))
			if met := s.insert(upsert+"id = LAST_INSERT_ID(id), visits = visits + 10", id, "b"); met != 2 {
				t.Errorf("with the ID %v, the upsert met row %d", id, met)
			}
		}
		// A value that does not fit, and one that a stand-in for the ID would change
		for _, set := range []string{"visits = 1000", "visits = VALUES(id) = 3"} {
			if err := failure(s.db.Exec(upsert+set, unused, "a")); !dialect.IsOutOfRange(err) {
				t.Errorf("%s gave %v", set, err)
			}
		}
		s.want("a1, b22, c1", "SELECT CONCAT(email, visits) FROM people ORDER BY id")
		s.wantProblems()
	})
}

func TestADryRunNamesAllThatARenameWouldBreak(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := plainShop(t, k)
		s.run(s.direct[0], "CREATE TABLE stats (orders INT, user_id INT, work_order_id INT)", "CREATE TABLE work_orders (id INT)",
			"CREATE TRIGGER elsewhere AFTER INSERT ON items FOR EACH ROW BEGIN UPDATE orders SET total = 1; END",
			"CREATE TRIGGER harmless AFTER DELETE ON items FOR EACH ROW BEGIN UPDATE stats SET orders = orders + 1; END")
		want, mends := []string{"trigger elsewhere"}, []string{"DROP TRIGGER elsewhere", "DROP TRIGGER harmless"}
		if k != testserver.SQLite {
			other := k.Open(t, k.NewDatabase(t))
			s.run(other, "CREATE VIEW far AS SELECT id FROM `"+fleet.Of(s.db).Dialect.Schema+"`.orders",
				"CREATE PROCEDURE unrelated() DELETE FROM orders")
			s.run(s.direct[0], "CREATE PROCEDURE tidy() DELETE FROM `orders`",
				"CREATE PROCEDURE built() BEGIN PREPARE s FROM 'SELECT ''it''''s'' FROM orders'; END",
				"CREATE FUNCTION sold() RETURNS INT READS SQL DATA RETURN (SELECT COUNT(*) FROM items, orders)",
				"CREATE EVENT nightly ON SCHEDULE EVERY 1 DAY DISABLE DO DELETE FROM orders",
				"CREATE TABLE notes (lastOrderId INT, about INT, CONSTRAINT tied FOREIGN KEY (about) REFERENCES orders (id))")
			want = append(want, `view \w+\.far`, "procedure tidy", "procedure built", "function sold", "event nightly",
				"items.order_id .*INT.*BIGINT", "notes.lastOrderId", "notes.about")
			mends = append(mends, "DROP VIEW `"+s.rows(other, "SELECT DATABASE()")[0]+"`.far", "DROP PROCEDURE tidy", "DROP PROCEDURE built",
				"DROP FUNCTION sold", "DROP EVENT nightly", "DROP TABLE notes")
		}
		obstacles, err := migrations.CheckAdoption(ctx, s.cluster, rules[0])
		s.ok(err)
		for _, pattern := range want {
			if !slices.ContainsFunc(obstacles, func(o *sharding.UnsupportedError) bool {
				return regexp.MustCompile(pattern).MatchString(o.Error()) && o.Advice != ""
			}) {
				t.Errorf("no obstacle with a fix is about %s", pattern)
			}
		}
		if len(obstacles) != len(want) {
			t.Errorf("want %d obstacles, got %q", len(want), obstacles)
		}
		s.refused(migrations.Adopt(ctx, s.cluster, rules[0]), "depends on")
		s.run(s.direct[0], mends...)
		if k != testserver.SQLite {
			s.refused(migrations.Adopt(ctx, s.cluster, rules[0]), "items.order_id")
		}
		s.ok(migrations.Adopt(ctx, s.cluster, rules...))
	})
}

func TestCreateTableLosesNothingOfAnEmptyPlainTable(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2)
		s.run(s.direct[0], strings.Replace(createOrders, "total INT", "total INT, note INT DEFAULT 7", 1), createItems)
		s.refused(failure(s.ddl.Exec(createOrders)), "note")
		s.run(s.ddl, strings.Replace(createOrders, "TABLE", "TABLE IF NOT EXISTS", 1), createItems)
		s.want(7, "SELECT note FROM orders WHERE id = ?", s.order(1))
		s.wantProblems()
	})
}

func TestAutoIncrementIsRefusedOnATableWithNoID(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2, withoutPeriods)
		if k == testserver.SQLite {
			s.refused(failure(s.ddl.Exec("CREATE TABLE wallets (owner INTEGER PRIMARY KEY AUTOINCREMENT)")), "nothing would number owner")
			return
		}
		s.refused(failure(s.ddl.Exec("CREATE TABLE wallets (owner SERIAL)")), "nothing would number owner")
		s.run(s.ddl, createWallets)
		s.refused(failure(s.ddl.Exec("ALTER TABLE wallets MODIFY owner BIGINT AUTO_INCREMENT")), "nothing would number owner")
	})
}

func TestACountersNumberIsNoParentUntilATableHasSuchIDs(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2, withoutPeriods, func(cfg *sharding.Config) { cfg.Tables = append(cfg.Tables, rules[1]) })
		s.run(s.ddl, createUsers, createItems)
		other := s.reopen()
		_, err := s.cluster.Explain(ctx, "INSERT INTO users (id) VALUES (1)")
		s.ok(err)
		for _, parent := range []int{1, 131073, 600000} {
			s.refused(failure(s.db.Exec(fmt.Sprintf("INSERT INTO items (order_id) VALUES (%d)", parent))), "auto-increment")
		}
		tx, err := s.db.Begin()
		s.ok(err)
		defer tx.Rollback()
		s.ok(failure(tx.Exec("INSERT INTO users (id) VALUES (1)")))
		s.ok(failure(tx.Exec("INSERT INTO items (order_id) VALUES (1)")))
		s.ok(tx.Commit())
		other.insert("INSERT INTO items (order_id) VALUES (1)")
		s.insert("INSERT INTO items (order_id) VALUES (600000)") // whose bits name a shard that no database has
		s.want(1, "SELECT COUNT(*) FROM items WHERE order_id = 600000")
		s.want(2, "SELECT COUNT(*) FROM users u JOIN items i ON i.order_id = u.id")
	})
}
