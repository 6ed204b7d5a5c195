package migrations_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

func slowToNotice(cfg *sharding.Config) { cfg.CatalogTrust = time.Hour }

func TestARenamedTableKeepsItsRowsAndIndexes(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		w := newLedger(t, k)
		for _, statement := range []string{
			"ALTER TABLE orders RENAME TO users", "ALTER TABLE orders RENAME TO sales", "SELECT 1 FROM users",
			"UPDATE sales SET code = 'c1' WHERE code = 'c2'", "UPDATE sales SET total = 0", "ALTER TABLE sales ADD note INT",
			"CREATE UNIQUE INDEX once ON sales (total)", "UPDATE sales SET total = 1 WHERE code = 'c2'",
			"CREATE TABLE orders (id BIGINT NOT NULL PRIMARY KEY, code VARCHAR(12) UNIQUE)",
			"INSERT INTO orders SELECT id, code FROM sales WHERE total > 6", "ALTER TABLE sales RENAME TO orders",
			"ALTER TABLE orders RENAME TO archive", "ALTER TABLE sales RENAME TO orders",
		} {
			w.both(statement)
			w.sameListing(statement)
		}
		w.same("the renames", "SELECT id FROM orders WHERE code = 'c3'")
		w.sameTable("the renames", "orders")
		w.sameTable("the renames", "archive")
		w.wantProblems()
		if k != testserver.SQLite {
			for _, statement := range []string{
				"RENAME TABLE orders TO spare, archive TO orders, spare TO archive", "RENAME TABLE orders TO a, missing TO b",
				"RENAME TABLE orders TO a, archive TO a", "ALTER TABLE archive DROP CONSTRAINT positive", "UPDATE archive SET total = -total",
			} {
				w.both(statement)
				w.sameTable(statement, "orders")
				w.sameTable(statement, "archive")
			}
		}
		w.refused(failure(w.db.Exec("RENAME TABLE orders TO a, users TO orders")), "statement of its own")
		w.refused(failure(w.db.Exec("ALTER TABLE orders ADD n INT, RENAME TO a")), "does nothing else")
		w.refused(failure(w.db.Exec("ALTER TABLE orders RENAME TO snowshard_a")), "library's own")
		w.run(w.db, "DROP TABLE orders, archive")
		w.wantTables("^(orders|sales|archive|snowshard_unique)")
	})
}

func TestAProcessThatHasMissedASwapWritesToTheNewTable(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		rule := sharding.Table{Name: "orders", Key: "user_id", MutableKey: true}
		s := newSite(t, k, 2, slowToNotice, func(cfg *sharding.Config) {
			next := rule
			next.Name = "next"
			cfg.Tables = []sharding.Table{rule, next, {Name: "items", Parent: "order_id"}}
		})
		s.run(s.db, createOrders, strings.Replace(createOrders, "orders", "next", 1))
		for user := range 8 {
			s.order(user)
		}
		s.run(s.db, "UPDATE orders SET user_id = 100", "INSERT INTO next (user_id) VALUES (1), (2), (3), (4)", "UPDATE next SET user_id = 100")
		stale := s.reopen()
		stale.want(8, "SELECT COUNT(*) FROM orders WHERE user_id = 100")
		s.refused(failure(s.db.Exec("RENAME TABLE orders TO items")), "in the catalog but")
		s.run(s.db, "RENAME TABLE orders TO old, next TO orders")
		stale.order(100)
		for _, process := range []*site{s, stale} {
			process.want(5, "SELECT COUNT(*) FROM orders WHERE user_id = 100")
			process.want(8, "SELECT COUNT(*) FROM old WHERE user_id = 100")
		}
		s.run(s.db, "DROP TABLE old")
		s.want(5, "SELECT COUNT(*) FROM orders WHERE user_id = 100")
		s.setClock(april.AddDate(0, 2, 0))
		s.ok(migrations.Maintain(ctx, s.cluster))
		s.wantProblems()
	})
}

func TestAnAdoptedTableIsSwappedForItsCopy(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2, noRules)
		s.run(s.db, createOrders, "INSERT INTO orders VALUES (1, 1, 1), (2, 2, 2)")
		s.ok(adoptOrders(s))
		s.order(3)
		s.run(s.db, "CREATE TABLE next LIKE orders", "INSERT INTO next SELECT * FROM orders WHERE user_id > 1",
			"RENAME TABLE orders TO old, next TO orders")
		s.want("2, 3", "SELECT user_id FROM orders ORDER BY id")
		s.want("1, 2, 3", "SELECT user_id FROM old ORDER BY id")
		for _, name := range []string{"orders", "old"} {
			if err := failure(s.direct[0].Exec("SELECT * FROM " + name)); !dialect.MayBePlaceholder(err) {
				t.Errorf("a plain program gets %v from %s", err, name)
			}
		}
		s.run(s.db, "RENAME TABLE orders TO newer", createOrders, "INSERT INTO orders VALUES (1, 9, 9)", "CREATE TABLE next (n INT)")
		s.ok(adoptOrders(s))
		s.run(s.db, "ALTER TABLE orders ADD note INT")
		s.want(9, "SELECT user_id FROM orders")
		s.want("1, 2, 3", "SELECT user_id FROM old ORDER BY id")
		s.wantProblems()
	}, servers...)
}

// killedAtEachStep runs a statement in a process that dies after each of its lasting statements in turn, each time on a new fleet.
func killedAtEachStep(t *testing.T, prepare func(*testing.T) *site, statement string, verify func(*site)) {
	t.Parallel()
	run := func(app *site, steps int64) int64 {
		var seen atomic.Int64
		doomed := app.operator(func(sent []byte) bool { return !lasting.Match(sent) || seen.Add(1) <= steps })
		_, _ = doomed.db.Exec(statement) // a dead process reports nothing
		return seen.Load()
	}
	total := run(prepare(t), 1000)
	if total < 2 {
		t.Fatalf("only %d statements were seen", total)
	}
	var kills sync.WaitGroup // they mostly wait
	for n := range total {
		kills.Go(func() {
			t.Run(fmt.Sprint("after statement ", n+1), func(t *testing.T) {
				app := prepare(t)
				run(app, n)
				verify(app)
			})
		})
	}
	kills.Wait()
}

func TestAKilledSwapHappensWholeOrNotAtAll(t *testing.T) {
	const swap = "RENAME TABLE orders TO old, next TO orders"
	killedAtEachStep(t, func(t *testing.T) *site {
		s := newSite(t, testserver.MySQL, 2, thisMonth, noRollover, func(cfg *sharding.Config) { cfg.Tables, cfg.TableRows = rules[:1], 0 })
		s.run(s.db, createOrders, "CREATE TABLE next LIKE orders", "INSERT INTO orders (user_id) VALUES (1), (2), (3), (4)",
			"INSERT INTO next SELECT * FROM orders WHERE user_id > 1")
		return s
	}, swap, func(s *site) {
		if s.rows(s.db, "SELECT COUNT(*) FROM orders")[0] == "4" {
			s.want(3, "SELECT COUNT(*) FROM next")
			s.run(s.db, swap)
		}
		s.order(5)
		s.want("2, 3, 4, 5", "SELECT user_id FROM orders ORDER BY user_id")
		s.want(4, "SELECT COUNT(*) FROM old")
		eventually(s, "all is cleaned up", func() bool { return migrations.Maintain(ctx, s.cluster) == nil && s.problems() == nil })
	})
}

func TestATableThatIsMadeAgainIsDescribedAgain(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2, slowToNotice)
		stale := s.reopen()
		for _, c := range [][2]string{{"utf8mb4_general_ci", "4"}, {"utf8mb4_bin", "2, 2"}} {
			s.run(s.db, "DROP TABLE IF EXISTS orders",
				"CREATE TABLE orders (id BIGINT NOT NULL PRIMARY KEY, user_id BIGINT, word VARCHAR(5) COLLATE "+c[0]+")",
				"INSERT INTO orders (user_id, word) VALUES (1, 'a'), (2, 'A'), (3, 'A'), (4, 'a')")
			stale.want(c[1], "SELECT COUNT(*) FROM orders GROUP BY word")
			stale.want(c[1], "SELECT COUNT(*) FROM orders GROUP BY word")
		}
	}, servers...)
}
