package reshard_test

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/migrations/reshard"
	"github.com/snowshard/snowshard/sharding"
)

var spreadSeed = flag.Uint64("spread-seed", 1, "of the writes around a spread")

// adoptedShop is a fleet that has adopted a plain app's tables, beside a twin that has stayed plain.
//
// Orders go by their user. Items have an order as their parent, under a name that does not tell. Notes have a mutable one, tags
// have no ID, and replies form trees. Notes and tags have foreign keys.
type adoptedShop struct {
	*site
	twin   *sql.DB
	random *rand.Rand
	ids    map[string][]idgen.ID
	serial int
}

const shopUsers = 12

func newAdoptedShop(t *testing.T, on servers) *adoptedShop {
	keysOn := map[testserver.Kind]string{testserver.SQLite: "&_foreign_keys=1"}[on.kind]
	s := &adoptedShop{
		site:   unopened(t, on, sharding.Table{Name: "tags", Parent: "order_id", NoID: true}),
		twin:   on.kind.Open(t, on.kind.NewDatabase(t)+keysOn),
		random: rand.New(rand.NewPCG(*spreadSeed, 0)), ids: map[string][]idgen.ID{},
	}
	s.cfg.CatalogTrust, s.cfg.TableRows = 300*time.Millisecond, 0
	s.add(on.old, "db2")
	for i := range s.cfg.Databases {
		s.cfg.Databases[i].DSN += keysOn
	}
	s.site = s.reopen()
	id := s.pick("id BIGINT PRIMARY KEY AUTO_INCREMENT", "id INTEGER PRIMARY KEY AUTOINCREMENT")
	s.both("CREATE TABLE users (%s, email VARCHAR(20), n INT, UNIQUE (email), CHECK (n >= 0))", id)
	s.both("CREATE TABLE orders (%s, user_id BIGINT, code INT, n INT, UNIQUE (code))", id)
	s.both("CREATE TABLE items (%s, purchase BIGINT, n INT)", id)
	s.both("CREATE TABLE notes (%s, order_id BIGINT, n INT)", id)
	s.both("CREATE TABLE replies (%s, parent_id BIGINT, n INT)", id)
	s.addRows(30, func(table string, _ any) idgen.ID { return idgen.ID(len(s.ids[table]) + 1) })
	s.both("INSERT INTO items VALUES (500, 400, 0), (501, NULL, 0)")
	s.ok(migrations.Adopt(ctx, s.cluster, sharding.Table{Name: "users"}, sharding.Table{Name: "orders", Key: "user_id"},
		sharding.Table{Name: "items", Parent: "purchase", Period: sharding.NoPeriod}, sharding.Table{Name: "replies", Parent: "parent_id"},
		sharding.Table{Name: "notes", Parent: "order_id", MutableParent: true}))
	s.both("CREATE TABLE tags (order_id BIGINT NOT NULL, n INT NOT NULL, PRIMARY KEY (order_id, n), " +
		"FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE)")
	if on.kind != testserver.SQLite { // which adds no key to a table
		s.both("ALTER TABLE notes ADD FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE SET NULL")
	}
	s.both("CREATE INDEX by_n ON items %s", s.pick("(n) COMMENT 'global'", "(n /* global */)"))
	s.addRows(10, s.newID)
	return s
}

func (s *adoptedShop) both(format string, args ...any) {
	s.Helper()
	for _, db := range []*sql.DB{s.db, s.twin} {
		s.run(db, fmt.Sprintf(format, args...))
	}
}

func (s *adoptedShop) newID(table string, steer any) idgen.ID {
	id, err := s.cluster.NewID(ctx, table, steer)
	s.ok(err)
	return id
}

func (s *adoptedShop) any(table string) idgen.ID {
	if len(s.ids[table]) == 0 {
		return 0
	}
	return s.ids[table][s.random.IntN(len(s.ids[table]))]
}

func (s *adoptedShop) addRows(rounds int, newID func(table string, steer any) idgen.ID) {
	add := func(table string, steer any, rest string) {
		id := newID(table, steer)
		s.ids[table] = append(s.ids[table], id)
		s.both("INSERT INTO %s VALUES (%d, %s, 0)", table, id, rest)
	}
	for range rounds {
		if s.serial++; len(s.ids["users"]) < shopUsers || s.serial%5 == 0 {
			add("users", nil, fmt.Sprintf("'u%d'", s.serial))
		}
		user := int64(s.any("users"))
		add("orders", user, fmt.Sprint(user, ", ", s.serial))
		for _, child := range [][2]string{{"items", "orders"}, {"items", "orders"}, {"notes", "orders"}, {"replies", "replies"}} {
			parent := int64(s.any(child[1]))
			if child[0] == "replies" && s.serial%4 == 0 {
				parent = 0
			}
			add(child[0], parent, fmt.Sprint(parent))
		}
		if fleet.Of(s.db).View.Catalog().Table("tags") != nil {
			s.both("INSERT INTO tags VALUES (%d, %d)", s.any("orders"), s.serial)
		}
	}
}

// write changes some of everything. With rekey it also gives an adopted order to another user.
func (s *adoptedShop) write(rekey bool) {
	s.addRows(1, s.newID)
	s.both("UPDATE orders SET n = n + 1, code = -code WHERE id = %d", s.any("orders"))
	s.both("UPDATE items SET n = n + 1 WHERE purchase IN (%d, %d)", s.any("orders"), s.any("orders"))
	s.both("UPDATE notes SET order_id = %d WHERE id IN (%d, %d)", s.any("orders"), s.any("notes"), s.any("notes"))
	s.both("DELETE FROM items WHERE id = %d", s.any("items"))
	s.both("UPDATE users SET n = n + 1 WHERE email = 'u%d'", 1+s.random.IntN(shopUsers))
	if rekey {
		s.both("UPDATE orders SET user_id = %d WHERE id = %d", s.any("users"), 1+s.random.IntN(30))
	}
}

// wantAsTwin reads every row by each way that leads to it, in a process that has cached nothing.
func (s *adoptedShop) wantAsTwin() {
	s.Helper()
	fresh := s.reopen()
	defer fresh.cluster.Close()
	for _, by := range [][3]string{
		{"users", "id", "users"}, {"orders", "id", "orders"}, {"orders", "user_id", "users"}, {"items", "id", "items"},
		{"items", "purchase", "orders"}, {"notes", "id", "notes"}, {"notes", "order_id", "orders"}, {"tags", "order_id", "orders"},
		{"replies", "id", "replies"}, {"replies", "parent_id", "replies"},
	} {
		for some := range slices.Chunk(append(slices.Clone(s.ids[by[2]]), 400), 4) {
			list := strings.ReplaceAll(strings.Trim(fmt.Sprint(some), "[]"), " ", ", ")
			query := fmt.Sprintf("SELECT * FROM %s WHERE %s IN (%s) ORDER BY 1, 2", by[0], by[1], list)
			if got, want := s.text(fresh.db, query), s.text(s.twin, query); got != want {
				s.Errorf("%s gave\n%s\nwant\n%s", query, got, want)
			}
		}
	}
	for _, query := range []string{
		"SELECT * FROM items ORDER BY id",
		"SELECT * FROM notes ORDER BY id",
		"SELECT * FROM items WHERE n IN (0, 2) ORDER BY id",
		"SELECT * FROM orders WHERE code IN (3, -3, 17, -17, 33, -33) ORDER BY id",
		"SELECT o.id, i.id, t.n FROM orders o JOIN items i ON i.purchase = o.id LEFT JOIN tags t ON t.order_id = o.id ORDER BY 1, 2, 3",
		"SELECT a.id, b.id FROM replies a JOIN replies b ON b.parent_id = a.id ORDER BY 1, 2",
		"SELECT u.id, i.id FROM users u JOIN items i ON i.purchase = u.id JOIN orders o ON o.id = u.id ORDER BY 1, 2",
	} {
		s.wantSame(fresh.db, s.twin, query)
	}
	fresh.wantSound()
}

func (s *adoptedShop) spread(ctx context.Context) error {
	return reshard.Spread(ctx, s.cluster, "users", "ORDERS", "replies")
}

func (s *site) databaseOf(table string, id idgen.ID) string {
	at, err := s.cluster.Locate(table, id)
	s.ok(err)
	return at.Database
}

// wantTogether checks that each user's orders share a database, with their items, and that every database has old ones.
func (s *adoptedShop) wantTogether() {
	s.Helper()
	used := map[string]bool{}
	for _, line := range strings.Split(s.text(s.twin, "SELECT user_id, o.id, i.id FROM orders o JOIN items i ON i.purchase = o.id"), "\n") {
		var user, order, item idgen.ID
		_, err := fmt.Sscan(line, &user, &order, &item)
		s.ok(err)
		want := s.databaseOf("orders", s.newID("orders", user))
		used[want] = used[want] || order <= 30
		if s.databaseOf("orders", order) != want || s.databaseOf("items", item) != want ||
			user <= shopUsers && s.databaseOf("users", user) != want {
			s.Errorf("user %d, order %d and item %d do not all lie in %s", user, order, item, want)
		}
	}
	if len(used) < 3 {
		s.Errorf("the old orders lie in %v", used)
	}
	plan, err := s.cluster.Explain(ctx, "SELECT * FROM orders o JOIN items i ON i.purchase = o.id WHERE o.user_id = 3")
	if s.ok(err); strings.Count(plan.String(), "SELECT") == 0 || strings.Contains(plan.String(), "Materialize") {
		s.Errorf("the join is not pushed down:\n%v", plan)
	}
}

// wantNoLeftovers checks that the databases have no physical table that the catalog does not list, nor entries of other locators.
func (s *site) wantNoLeftovers() {
	s.Helper()
	f := fleet.Of(s.db)
	cat, err := f.View.Reload(ctx)
	s.ok(err)
	for _, d := range s.cfg.Databases {
		db := s.direct(d.Name)
		tables, err := f.Dialect.DDL().Tables(ctx, db)
		s.ok(err)
		for _, name := range tables {
			t := cat.ByStem(name[:max(0, strings.LastIndex(name, "_"))])
			if t != nil && cat.Logical(name) == nil || strings.HasPrefix(name, catalog.ReservedPrefix+"changes") {
				s.Errorf("%s still has %s", d.Name, name)
			}
		}
		if s.kind == testserver.SQLite {
			db = f.Store.DB
		}
		for _, text := range strings.Fields(s.text(db, "SELECT DISTINCT locator FROM "+catalog.LocatorTable)) {
			if locator, _ := catalog.Integer(text); !cat.UsesLocator(locator) {
				s.Errorf("%s still has the locator %d", d.Name, locator)
			}
		}
	}
}

func TestSpread(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		for name, test := range map[string]func(*testing.T, servers){
			"deals rows out while they change": spreadWhileWriting,
			"names every obstacle":             spreadObstacles,
			"takes back rows that are astray":  spreadAstray,
		} {
			t.Run(name, func(t *testing.T) { test(t, servers{kind: k}) })
		}
	})
}

func spreadWhileWriting(t *testing.T, on servers) {
	s := newAdoptedShop(t, on)
	stale := s.reopen()
	plan, err := reshard.DryRunSpread(ctx, s.cluster, "orders")
	if s.ok(err); plan.Tables["items"] != "with their parents in orders" || len(plan.Tables) != 4 || len(plan.Obstacles) > 0 {
		t.Errorf("the dry run gave %+v", plan)
	}
	stopping, stop := context.WithCancel(ctx)
	defer stop()
	s.fails(s.spread(at(stopping, map[reshard.Step]func(){reshard.Verifying: stop})), "again")
	s.wantNoLeftovers()
	s.abortKilledSpread()
	s.wantNoLeftovers()
	s.wantSound()

	steps, early := map[reshard.Step]int{}, s.newID("items", 7)
	s.ok(s.spread(reshard.WithProgress(ctx, func(p reshard.Progress) {
		if steps[p.Step]++; p.Step != reshard.Switched && p.Step != reshard.Checking && steps[p.Step] < 6 {
			s.write(true)
		}
	})))
	if steps[reshard.Copying] == 0 || steps[reshard.Verifying] == 0 || steps[reshard.Switched] != 1 {
		t.Errorf("it reported the steps %v", steps)
	}
	s.wantSame(stale.db, s.twin, "SELECT * FROM orders WHERE id = 9")
	s.both("INSERT INTO items VALUES (%d, 7, 0), (600, 8, 0)", early)
	s.ids["items"] = append(s.ids["items"], early, 600)
	for user := range 4 {
		s.fails(failure(s.db.Exec("INSERT INTO orders VALUES (5, ?, NULL, 0)", user)), s.pick("1062", "UNIQUE"))
	}
	s.fails(failure(s.db.Exec("INSERT INTO orders (user_id, code) SELECT 1, code FROM orders WHERE id = 2")), s.pick("1062", "UNIQUE"))
	s.wantNoLeftovers()
	s.wantTogether()
	s.wantAsTwin()
	s.ok(s.spread(at(ctx, map[reshard.Step]func(){reshard.Copying: func() { t.Error("it has copied the rows again") }})))

	s.both("ALTER TABLE items %s", s.pick("MODIFY n BIGINT", "ADD extra INT DEFAULT 0"))
	s.both("ALTER TABLE items %s", s.pick("COMMENT 'x'", "DROP extra"))
	s.both("CREATE UNIQUE INDEX by_user ON orders (user_id, code)")
	s.setClock(april.AddDate(0, 0, 1))
	s.write(false)
	s.both("DELETE FROM orders WHERE id BETWEEN 10 AND 20")
	s.fails(failure(s.db.Exec("INSERT INTO tags VALUES (15, 1)")), "FOREIGN KEY")

	s.setClock(april.AddDate(0, 1, 0))
	s.ok(migrations.Maintain(ctx, s.cluster))
	_, err = migrations.Prune(ctx, s.cluster, migrations.Retention{Before: april.AddDate(0, 0, 20), Tables: []string{"replies"}, Apply: true})
	s.ok(err)
	s.run(s.twin, "DELETE FROM replies WHERE id > 1000")
	s.wantAsTwin()
}

// abortKilledSpread first stores what a process leaves that dies while it copies.
func (s *adoptedShop) abortKilledSpread() {
	f := fleet.Of(s.db)
	rule := f.View.Catalog().NewOldRule(catalog.Rule{Key: "user_id"})
	cat, err := f.View.Update(ctx, func(state *catalog.State) error {
		state.Find("orders").Altering = &catalog.Alteration{Locators: []int64{rule.Locator}}
		return nil
	})
	s.ok(err)
	_, err = f.Locators.Reserve(ctx, cat, rule, map[idgen.ID]int{1: 0, 100: 1, 1000: 2})
	s.ok(err)
	s.run(s.direct("db1"), "CREATE TABLE "+catalog.LaterName(cat.Table("orders").Legacy, 2)+" (id BIGINT)")
	if tables, err := reshard.AbortSpread(ctx, s.cluster); err != nil || !slices.Equal(tables, []string{"orders"}) {
		s.Errorf("it aborted %v, %v", tables, err)
	}
}

func spreadObstacles(t *testing.T, on servers) {
	s := unopened(t, on).reopen()
	s.run(s.db, "CREATE TABLE orders (id BIGINT PRIMARY KEY, buyer VARCHAR(9) "+s.pick("", "COLLATE NOCASE")+")",
		"CREATE TABLE items (id BIGINT PRIMARY KEY, order_id BIGINT, seller BIGINT)",
		"INSERT INTO orders VALUES (1, 'a'), (2, 'é')",
		"INSERT INTO items VALUES (1, 1, 1), (2, 1, 2), (3, 1, 3), (4, 1, 4), (5, 1, 5), (6, 1, 6)")
	s.ok(migrations.Adopt(ctx, s.cluster, sharding.Table{Name: "orders", Key: "buyer"},
		sharding.Table{Name: "items", Parent: "order_id", Key: "seller"}))
	s.fails(reshard.Spread(ctx, s.cluster, "items"), "name that table too")
	s.fails(reshard.Spread(ctx, s.cluster), "name the tables")
	words := []string{"missing: there is no sharded table", "seller leads to another database"}
	if on.kind != testserver.SQLite { // whose collation equates only ASCII letters
		words = append(words, "such as [2], the value of the key buyer is not printable")
	}
	if plan, err := reshard.DryRunSpread(ctx, s.cluster, "orders", "missing"); err != nil || len(plan.Obstacles) != len(words) {
		t.Errorf("the dry run gave %+v, %v", plan, err)
	}
	s.fails(reshard.Spread(ctx, s.cluster, "orders", "missing"), words...)

	s.run(s.db, "UPDATE orders SET buyer = 'e' WHERE id = 2")
	s = s.reopen(func(cfg *sharding.Config) {
		cfg.Tables = []sharding.Table{{Name: "items", Parent: "order_id", Key: "seller", MutableKey: true}}
	})
	s.ok(migrations.Maintain(ctx, s.cluster))
	s.ok(reshard.Spread(ctx, s.cluster, "orders"))
	for seller := 1; seller <= 6; seller++ {
		s.want(seller, "SELECT id FROM items WHERE seller = ?", seller)
	}
	s.want(2, "SELECT id FROM orders WHERE buyer = 'E'")
	s.wantSound()
}

func spreadAstray(t *testing.T, on servers) {
	s := unopened(t, on, sharding.Table{Name: "orders", Key: "user_id"}, sharding.Table{Name: "items", Parent: "order_id"})
	s.cfg.CatalogTrust = 200 * time.Millisecond
	s = s.reopen()
	s.run(s.ddl, "CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT)", "CREATE TABLE items (id BIGINT PRIMARY KEY, order_id BIGINT)")
	s.run(s.db, "INSERT INTO items VALUES (1, 1), (2, 2), (3, 3), (4, 4), (5, 5), (6, 6)",
		"INSERT INTO items (order_id) SELECT order_id FROM items",
		"INSERT INTO orders SELECT DISTINCT order_id, 9 FROM items")
	astray := func() bool { return fleet.Of(s.db).View.Catalog().Table("orders").Old.Astray }
	if !astray() {
		t.Fatal("no order is astray")
	}
	s.ok(reshard.Spread(ctx, s.cluster, "orders"))
	if astray() {
		t.Error("orders are still astray")
	}
	s.want(12, "SELECT COUNT(*) FROM orders o JOIN items i ON i.order_id = o.id WHERE user_id = 9")
	s.wantNoLeftovers()
	s.wantSound()
}

func TestSpreadRowsCanBeSplit(t *testing.T) {
	eachKind(t, func(t *testing.T, on servers) {
		s := newAdoptedShop(t, on)
		s.ok(s.spread(ctx))
		for i, from := range []string{"db1", "db0"} {
			targets := []string{fmt.Sprint("new", i), fmt.Sprint("other", i)}
			s.site = s.withTargets(targets...)
			s.ok(reshard.Split(at(ctx, map[reshard.Step]func(){
				reshard.Verifying: func() { s.write(false) },
				reshard.CatchingUp: func() { // whose entries this process has not cached
					other := *s
					other.site = s.reopen()
					other.addRows(4, func(table string, _ any) idgen.ID { return idgen.ID(1000*(i+1) + len(s.ids[table])) })
					s.serial = other.serial
				},
			}), s.cluster, from, targets...))
			s.wantAsTwin()
		}
	})
}
