package migrations_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

func TestGrowthMovesNoRow(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		old := newSite(t, k, 2)
		old.run(old.ddl, createOrders, createItems)
		const users = 30
		var first [users]idgen.ID
		for user := range users {
			first[user] = old.order(user)
		}
		before := old.rows(old.direct[1], "SELECT * FROM orders_202504")
		old.addDatabase()
		s := old.reopen()
		if s.order(1); len(s.tables(2, "")) > 0 || migrations.Activate(ctx, s.cluster, "db7") == nil {
			t.Fatal("a database was used before it was activated, or one that is not listed was accepted")
		}
		s.run(s.db, fmt.Sprint("DELETE FROM orders WHERE user_id = 1 AND id <> ", first[1]))

		stopped, stop := context.WithCancel(ctx)
		defer stop()
		if migrations.Activate(migrations.WithProgress(stopped, func(int, int) { stop() }), s.cluster, "db2") == nil {
			t.Fatal("it was not interrupted")
		}
		s.ok(migrations.Activate(ctx, s.cluster, "db2"))
		s.ok(migrations.Activate(ctx, s.cluster, "db2"))
		if after := s.rows(s.direct[1], "SELECT * FROM orders_202504"); fmt.Sprint(after) != fmt.Sprint(before) {
			t.Error("rows moved")
		}

		var moved idgen.ID
		for user := range users {
			second := s.order(user)
			if idgen.Classic().Decode(second).Shard == 2 {
				moved = second
			}
			s.want(fmt.Sprint(first[user], ", ", second), "SELECT id FROM orders WHERE user_id = ? ORDER BY id", user)
			item := s.insert("INSERT INTO items (order_id) VALUES (?)", first[user])
			s.want(item, "SELECT i.id FROM orders o JOIN items i ON i.order_id = o.id WHERE o.user_id = ?", user)
		}
		if n := len(s.rows(s.direct[2], "SELECT id FROM orders_202504")); n < users/6 || n > users/2 {
			t.Errorf("db2 got %d of %d new rows", n, users)
		}
		s.wantProblems()

		old.refused(failure(old.db.Exec("SELECT COUNT(*) FROM orders")), "db2")
		old.refused(failure(old.db.Exec("SELECT * FROM orders WHERE id = ?", moved)), "db2")
		old.want(first[0], "SELECT id FROM orders WHERE id = ?", first[0])
		if _, err := sharding.Open(ctx, func() sharding.Config { c := s.cfg; c.Databases = c.Databases[:2]; return c }()); err == nil ||
			!strings.Contains(err.Error(), "db2") {
			t.Errorf("the old config opened with %v", err)
		}
	})
}

func TestAProcessOutOfTouchRefusesRatherThanMissesRows(t *testing.T) {
	t.Parallel()
	s := newSite(t, testserver.MySQL, 2)
	s.run(s.ddl, createOrders)
	s.addDatabase()
	s = s.reopen()
	user, id := 0, s.order(0)
	for ; idgen.Classic().Decode(id).Shard != 1; id = s.order(user) {
		user++
	}
	cut, proxy := s.withHomeBehindProxy()
	proxy.Cut()
	s.ok(migrations.Activate(ctx, s.cluster, "db2"))
	s.refused(failure(cut.db.Exec("SELECT * FROM orders WHERE user_id = ?", user)), "out of touch")
	cut.want(user, "SELECT user_id FROM orders WHERE id = ?", id)
	proxy.Restore()
	eventually(t, "it reads again", func() bool { return failure(cut.db.Exec("SELECT COUNT(*) FROM orders")) == nil })
}

func TestReadsByKeyGoOnWithHomeDown(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2)
		s.run(s.ddl, createOrders)
		user, id := 0, s.order(0)
		for ; idgen.Classic().Decode(id).Shard != 1; id = s.order(user) {
			user++
		}
		for _, fail := range []func(*testserver.Proxy){(*testserver.Proxy).Cut, (*testserver.Proxy).BlackHole} {
			cut, proxy := s.withHomeBehindProxy()
			fail(proxy)
			for range 3 {
				time.Sleep(s.cfg.CatalogTrust)
				cut.want(id, "SELECT id FROM orders WHERE user_id = ?", user)
				cut.want(id, "SELECT id FROM orders WHERE user_id = ? ORDER BY total DESC, id LIMIT 5", user)
				cut.want(1, "SELECT COUNT(*) FROM orders WHERE user_id = ?", user)
			}
			proxy.Restore()
		}
	}, servers...)
}

func (s *site) withHomeBehindProxy() (*site, *testserver.Proxy) {
	home := s.cfg.Databases[0].DSN
	addr := home[strings.Index(home, "(")+1 : strings.Index(home, ")")]
	proxy := testserver.NewProxy(s, addr)
	return s.reopen(func(cfg *sharding.Config) {
		cfg.Databases = append([]sharding.Database{{Name: "db0", DSN: strings.Replace(home, addr, proxy.Addr(), 1)}}, cfg.Databases[1:]...)
	}), proxy
}

// plainShop has auto-increment tables at home, with 32-bit IDs.
func plainShop(t *testing.T, k testserver.Kind, change ...func(*sharding.Config)) *site {
	s := newSite(t, k, 3, append(change, noRules)...)
	id := "id INT NOT NULL AUTO_INCREMENT PRIMARY KEY"
	if k == testserver.SQLite {
		id = "id INTEGER PRIMARY KEY AUTOINCREMENT"
	}
	s.run(s.db, "CREATE TABLE orders ("+id+", user_id BIGINT, total INT, CONSTRAINT positive CHECK (total > 0))",
		"CREATE INDEX by_user ON orders (user_id)",
		"CREATE TABLE items ("+id+", order_id INT)",
		// Read by their bits, the larger IDs would lie in other shards.
		"INSERT INTO orders VALUES (1, 1, 10), (2, 2, 20), (131073, 3, 30), (2000000000, 3, 40)",
		"INSERT INTO items VALUES (1, 131073), (262145, 2000000000)")
	return s
}

func TestAdoptionMovesNoRow(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := plainShop(t, k)
		live := s.reopen()
		live.want(4, "SELECT COUNT(*) FROM orders")
		s.refused(migrations.Adopt(ctx, s.cluster, rules[1]), "adopt the parent's table")
		s.ok(migrations.Adopt(ctx, s.cluster, rules...))
		s.ok(migrations.Adopt(ctx, s.cluster, rules...))

		for user := 1; user <= 9; user++ {
			live.insert("INSERT INTO items (order_id) VALUES (?)", live.order(user))
		}
		late := live.insert("INSERT INTO items (order_id) VALUES (131073)")
		live.want(30, "SELECT total FROM orders WHERE id = 131073")
		live.want("30, 40, 1", "SELECT total FROM orders WHERE user_id = 3 ORDER BY id")
		live.want("13 109", "SELECT COUNT(*), SUM(total) FROM orders")
		live.want(fmt.Sprint("1, ", late), "SELECT id FROM items WHERE order_id = 131073 ORDER BY id")
		live.want(12, "SELECT COUNT(*) FROM orders o JOIN items i ON i.order_id = o.id")
		old, spread := s.rows(s.direct[0], "SELECT id FROM orders_legacy"), s.rows(s.direct[2], "SELECT id FROM orders_202504")
		if len(old) != 4 || len(spread) == 0 {
			t.Errorf("home keeps %v and db2 got %v", old, spread)
		}

		drop := "ALTER TABLE orders DROP INDEX by_user, DROP CONSTRAINT positive"
		if k == testserver.SQLite {
			drop = "DROP INDEX by_user"
		}
		s.run(s.ddl, "ALTER TABLE orders ADD note INT", drop)
		s.run(live.db, "UPDATE orders SET note = 1, user_id = 8 WHERE id = 2", "DELETE FROM orders WHERE id = 1")
		live.want("2 1", "SELECT id, note FROM orders WHERE user_id = 8 AND note IS NOT NULL")
		if k != testserver.SQLite {
			s.run(s.ddl, "ALTER TABLE items MODIFY order_id BIGINT")
			atHome := s.rows(s.direct[0], "SELECT id FROM "+s.named("orders_202504"))[0]
			s.run(s.db, "UPDATE items SET order_id = "+atHome+" WHERE id = 1")
		}
		_, err := migrations.Prune(ctx, s.cluster, beforeApril("orders", "items"))
		s.ok(err)
		live.want(12, "SELECT COUNT(*) FROM orders")
		s.wantProblems()
	})
}

func TestAdoptionChecksFirst(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := plainShop(t, k)
		s.run(s.db, "ALTER TABLE items DROP COLUMN order_id")
		orders := rules[0]
		for _, c := range []struct{ spoil, mend, words string }{
			{"INSERT INTO orders VALUES (-5, 1, 1)", "DELETE FROM orders WHERE id = -5", "positive"},
			{"CREATE VIEW sales AS SELECT * FROM orders", "DROP VIEW sales", "view sales"},
			{"CREATE TABLE orders_legacy (n INT)", "DROP TABLE orders_legacy", "is taken"},
			{
				"CREATE TRIGGER watch AFTER INSERT ON orders FOR EACH ROW BEGIN DELETE FROM items WHERE id = 0; END",
				"DROP TRIGGER watch", "trigger watch",
			},
		} {
			s.run(s.direct[0], c.spoil)
			s.refused(migrations.Adopt(ctx, s.cluster, orders), c.words)
			s.run(s.direct[0], c.mend)
		}
		s.refused(migrations.Adopt(ctx, s.cluster, sharding.Table{Name: "sales"}), "no plain table")
		// The first period of 2025 starts at the ID 0.
		s.refused(migrations.Adopt(ctx, s.reopen(func(cfg *sharding.Config) { cfg.Since = january }).cluster, orders), "orders_202501")
		s.want(4, "SELECT COUNT(*) FROM orders")

		// As if an adoption had died after the rename.
		s.run(s.direct[0], "ALTER TABLE orders RENAME TO orders_legacy")
		declared := s.reopen(func(cfg *sharding.Config) { cfg.Tables = rules })
		s.refused(failure(declared.ddl.Exec(createOrders)), "Adopt")
		s.ok(migrations.Adopt(ctx, s.cluster, orders))
		s.want(4, "SELECT COUNT(*) FROM orders")
	})
}

func TestRowsWithForeignSnowflakeIDsLoadWhereTheirBitsSay(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2, func(cfg *sharding.Config) {
			cfg.Layout = idgen.Classic()
			cfg.Layout.Epoch = time.UnixMilli(1288834974657)
			cfg.Since, cfg.Tables = time.Date(2022, time.June, 1, 0, 0, 0, 0, time.UTC), []sharding.Table{{Name: "posts", Period: sharding.Year}}
			cfg.Databases[0].Shards, cfg.Databases[1].Shards = []int{0, 1, 2}, []int{10, 11}
		})
		s.run(s.ddl, "CREATE TABLE posts (id BIGINT PRIMARY KEY)")
		s.run(s.db, "INSERT INTO posts VALUES (1541815603606036480)")
		if stored := s.rows(s.direct[1], "SELECT id FROM posts_2022"); len(stored) != 1 {
			t.Errorf("the ID of machine 378, in shard 11, is not in db1: %v", stored)
		}
		s.want(fmt.Sprint("1541815603606036480, ", s.insert("INSERT INTO posts (id) VALUES (NULL)")), "SELECT id FROM posts ORDER BY id")
	})
}
