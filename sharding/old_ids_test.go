package sharding_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/migrations/reshard"
	"github.com/snowshard/snowshard/sharding"
)

// newSeedable has a table of each kind. Users lead to orders, and those to items and tags.
func newSeedable(tb testing.TB, k testserver.Kind, trust time.Duration, period sharding.Period) *shop {
	s := newShop(tb, k, func(c *sharding.Config) {
		c.CatalogTrust, c.Since = trust, today.AddDate(0, -1, 0)
		c.Tables = []sharding.Table{
			{Name: "users", Period: period}, {Name: "orders", Key: "user_id", Period: period}, {Name: "items", Parent: "order_id", Period: period},
			{Name: "tags", Parent: "order_id", NoID: true}, {Name: "notes", Parent: "order_id", MutableParent: true, Period: period},
		}
	}, "users", "orders", "items")
	s.create("CREATE TABLE tags (order_id BIGINT NOT NULL, tag INT NOT NULL, PRIMARY KEY (order_id, tag))")
	s.create("CREATE TABLE notes (id BIGINT NOT NULL PRIMARY KEY, order_id BIGINT, n INT)")
	return s
}

func (s *shop) seed(orders int) {
	for id := 1; id <= orders; id++ {
		s.both("INSERT INTO users VALUES (?, 'u')", id)
		s.both("INSERT INTO orders VALUES (?, ?, 'new', ?)", id, 1+id/2, id)
		s.both("INSERT INTO items VALUES (?, ?, 1), (?, ?, 2)", 2*id, id, 2*id+1, id)
		s.both("INSERT INTO tags VALUES (?, 1)", id)
		s.both("INSERT INTO notes VALUES (?, ?, 0)", id, id)
	}
}

func (s *shop) passesCheck() {
	s.Helper()
	if problems, err := migrations.Check(s.Context(), s.cluster); err != nil || len(problems) > 0 {
		s.Errorf("Check: %v, %v", problems, err)
	}
}

// asked lists the databases to which a read has gone.
func (s *shop) asked(query string, args ...any) (databases []string) {
	s.trace.take("^$")
	s.query(s.db, query, args...)
	for _, sent := range s.trace.take("SELECT") {
		if !strings.Contains(sent, "LIMIT 0") && !strings.Contains(sent, "pragma") { // which only describe
			databases = append(databases, sent[:strings.Index(sent, ":")])
		}
	}
	slices.Sort(databases)
	return slices.Compact(databases)
}

func (s *shop) findsAll(orders int) {
	s.Helper()
	for id := range orders + 2 {
		for _, query := range []string{
			"SELECT * FROM users WHERE id = ?", "SELECT * FROM orders WHERE id = ?", "SELECT * FROM orders WHERE user_id = ?",
			"SELECT qty FROM items WHERE id = ?", "SELECT qty FROM items WHERE order_id = ?", "SELECT * FROM tags WHERE order_id = ?",
			"SELECT * FROM notes WHERE order_id = ?",
		} {
			s.same(query, id)
		}
	}
	s.same("SELECT o.id, i.qty, t.tag FROM orders o JOIN items i ON i.order_id = o.id JOIN tags t ON t.order_id = o.id")
	s.same("SELECT u.id, o.id FROM users u JOIN orders o ON o.id = u.id")
	s.same("SELECT id FROM orders WHERE id < 5000000000 ORDER BY id DESC LIMIT 3")
	s.passesCheck()
}

// A trust of an hour shows that no step waits for other processes.
func TestSmallPresetIDsWorkInEveryKindOfTable(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		for _, period := range []sharding.Period{sharding.Month, sharding.NoPeriod} {
			s := newSeedable(t, k, time.Hour, period)
			stale := *s
			stale.cluster = open(t, s.cfg)
			stale.db = stale.cluster.DB()
			stale.same("SELECT * FROM orders WHERE id = 1")
			s.seed(6)
			s.both("UPDATE notes SET order_id = 7 - order_id")
			s.exec(s.db, "INSERT INTO items (order_id, qty) VALUES (3, 7), (5, 8)")
			s.exec(s.plain, "INSERT INTO items VALUES (100, 3, 7), (101, 5, 8)")

			for id := 1; id <= 6; id++ {
				if asked := stale.asked("SELECT * FROM items WHERE id = ?", id); len(asked) > 2 {
					t.Errorf("item %d was looked for in %v", id, asked)
				}
				const family = "SELECT * FROM orders o JOIN items i ON i.order_id = o.id WHERE o.user_id = ?"
				if asked := s.asked(family, id); len(asked) != 1 {
					t.Errorf("the orders and items of user %d are in %v", id, asked)
				}
				for _, duplicate := range []string{"users VALUES (2, ?)", "orders VALUES (2, ?, '', 0)", "items VALUES (2, ?, 0)"} {
					if problem, valid := s.compare(statement{text: "INSERT INTO " + duplicate, args: []any{id}, writes: "items"}); problem != "" || valid {
						t.Errorf("%s is no duplicate: %s", duplicate, problem)
					}
				}
			}
			if at, err := s.cluster.Locate("orders", 99); !errors.Is(err, sharding.ErrUnsupported) {
				t.Errorf("an order that was never made would lie in %v, %v", at, err)
			}
			stale.findsAll(6)
			s.findsAll(6)
		}
	})
}

func TestRowsAreFoundWhenTheirSmallIDsWereGivenAnotherShardBefore(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newSeedable(t, k, 100*time.Millisecond, sharding.Month)
		for id := 1; id <= 6; id++ { // fixtures in the order of their tables' names
			s.both("INSERT INTO items VALUES (?, ?, 1)", id, id)
		}
		s.both("INSERT INTO orders (id, user_id) VALUES (1, 1), (2, 1), (3, 1), (4, 1), (5, 1), (6, 1)")
		s.both("DELETE FROM items")
		s.both("INSERT INTO items VALUES (1, 6, 1), (2, 6, 2), (3, 6, 3), (4, 6, 4), (5, 6, 5), (6, 6, 6)")
		s.both("UPDATE orders SET user_id = 1, total = 5 WHERE id > 0")
		if cat := fleet.Of(s.db).View.Catalog(); !cat.Table("orders").Old.Astray || !cat.Table("items").Old.Astray {
			t.Fatal("no row is astray")
		}
		s.findsAll(6)
	})
}

func TestOneOfManyWritersGetsASmallID(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newSeedable(t, k, 100*time.Millisecond, sharding.NoPeriod)
		const ids = 10
		var wg sync.WaitGroup
		for user := range 4 {
			db := open(t, s.cfg).DB()
			wg.Go(func() {
				for id := 1; id <= ids; id++ {
					_, err := db.Exec("INSERT INTO orders (id, user_id) VALUES (?, ?)", id, user)
					if code := errorCode(err); err != nil && code != "1062" && !strings.Contains(code, "UNIQUE") {
						t.Error(err)
					}
				}
			})
		}
		wg.Wait()
		rows, distinct := s.number(s.db, "SELECT COUNT(*) FROM orders"), s.number(s.db, "SELECT COUNT(DISTINCT id) FROM orders")
		if rows != ids || distinct != ids {
			t.Errorf("%d rows have %d IDs, want %d of each", rows, distinct, ids)
		}
		s.passesCheck()
	})
}

func TestRetentionAndGrowthKeepRowsWithSmallIDs(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newSeedable(t, k, 100*time.Millisecond, sharding.Month)
		s.seed(6)
		s.exec(s.db, "INSERT INTO orders (id, user_id) VALUES (?, ?)", s.id(1, 2)+20*24*3600*1000<<22, s.userIn(1))
		retention := migrations.Retention{Before: today, Tables: []string{"orders", "users"}, Apply: true}
		pruned, err := migrations.Prune(t.Context(), s.cluster, retention)
		if s.ok(err); len(pruned.Tables) != 0 || len(pruned.Trimmed) != 2 {
			t.Errorf("pruned %+v", pruned)
		}
		s.grow(append(s.cfg.Databases, sharding.Database{Name: "db3", DSN: k.NewDatabase(t)}))
		for id := 20; id < 30; id++ {
			s.both("INSERT INTO orders (id, user_id) VALUES (?, ?)", id, id)
		}
		s.same("SELECT * FROM orders")
		s.findsAll(6)
	})
}

// seededStatements name IDs and users at random, of which about half exist.
var seededStatements = []string{
	"SELECT * FROM orders WHERE id IN (#, #, #) OR user_id = #",
	"SELECT * FROM items WHERE order_id IN (#, #) AND id > #",
	"SELECT * FROM notes WHERE order_id IN (SELECT id FROM orders WHERE user_id = #)",
	"SELECT o.id, i.id FROM orders o LEFT JOIN items i ON i.order_id = o.id WHERE o.id BETWEEN # AND 9",
	"SELECT i.id, u.id FROM items i JOIN users u ON u.id = i.order_id WHERE u.id = #",
	"SELECT i.id, o.id FROM items i JOIN orders o ON o.id = i.id",
	"SELECT i.id, t.tag FROM items i JOIN tags t USING (order_id) WHERE order_id > #",
	"orders: INSERT INTO orders (id, user_id) VALUES (#, #), (#, #)",
	"orders: INSERT IGNORE INTO orders (id, user_id) VALUES (#, #), (#, #)",
	"orders: INSERT INTO orders (id, user_id) VALUES (#, #) UPSERT total = total + 1",
	"orders: UPDATE orders SET total = (SELECT COUNT(*) FROM items WHERE order_id = orders.id) WHERE id <> #",
	"orders: DELETE FROM orders WHERE id IN (SELECT order_id FROM items WHERE id < #)",
	"items: INSERT INTO items SELECT id + 20 + #, id, 1 FROM orders",
	"items: DELETE FROM items WHERE order_id = # OR id = #",
	"users: REPLACE INTO users VALUES (#, 'x'), (#, 'y')",
	"tags: INSERT IGNORE INTO tags VALUES (#, 1), (#, 2)",
	"notes: UPDATE notes SET order_id = # WHERE id IN (#, #) OR order_id = #",
	"notes: REPLACE INTO notes VALUES (#, #, 5)",
	"notes: DELETE FROM notes WHERE order_id = #",
}

func seededStatement(k testserver.Kind, number int) (st statement) {
	r := rand.New(rand.NewPCG(uint64(*seed), uint64(number)))
	st.text = seededStatements[number%len(seededStatements)]
	if table, text, writes := strings.Cut(st.text, ": "); writes {
		st.text, st.writes = text, table
		column := map[string]string{"orders": "user_id", "users": "id"}[table]
		if column == "" {
			column = "order_id"
		}
		st.then = "SELECT * FROM " + table + " WHERE " + column + " IN (#, #, #, #)"
	}
	for _, text := range []*string{&st.text, &st.then} {
		for strings.Contains(*text, "#") {
			*text = strings.Replace(*text, "#", fmt.Sprint(1+r.IntN(14)), 1)
		}
	}
	words := strings.NewReplacer("UPSERT", "ON DUPLICATE KEY UPDATE")
	if k == testserver.SQLite {
		words = strings.NewReplacer("UPSERT", "ON CONFLICT DO UPDATE SET", "INSERT IGNORE", "INSERT OR IGNORE")
	}
	st.text = words.Replace(st.text)
	return st
}

func TestGeneratedStatementsOnSmallIDsAnswerAsOneTable(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newSeedable(t, k, 100*time.Millisecond, sharding.Auto)
		s.seed(8)
		s.judgeEach(t, *from, *statements/3, 0.2, func(number int) statement { return seededStatement(k, number) })
		s.findsAll(8)
	})
}

func TestReindexRestoresALostLocator(t *testing.T) {
	t.Parallel()
	s := newSeedable(t, testserver.SQLite, time.Second, sharding.NoPeriod)
	s.seed(6)
	s.exec(fleet.Of(s.db).Store.DB, "DELETE FROM snowshard_locator")
	s.cluster = open(t, s.cfg)
	s.db = s.cluster.DB()
	if problems, err := migrations.Check(t.Context(), s.cluster); err != nil || !strings.Contains(fmt.Sprint(problems), "reindex") {
		t.Errorf("Check: %v, %v", problems, err)
	}
	for _, table := range []string{"orders", "items", "notes"} {
		s.ok(migrations.Reindex(t.Context(), s.cluster, table))
	}
	s.findsAll(6)
}

// An earlier release gave tables no rules, and put the small IDs of one without periods where their bits lead.
func TestTablesOfAnEarlierReleaseTakeSmallIDs(t *testing.T) {
	t.Parallel()
	for _, period := range []sharding.Period{sharding.Month, sharding.NoPeriod} {
		s := newSeedable(t, testserver.SQLite, 100*time.Millisecond, period)
		_, err := fleet.Of(s.db).View.Update(t.Context(), func(state *catalog.State) error {
			for i := range state.Tables {
				state.Tables[i].Old = catalog.Old{}
			}
			state.Find("orders").NoSmallIDs = false
			return nil
		})
		s.ok(err)
		if period == sharding.NoPeriod {
			s.exec(s.direct[0], "INSERT INTO orders_all (id, user_id) VALUES (7, ?)", s.userIn(0))
			s.exec(s.plain, "INSERT INTO orders (id, user_id) VALUES (7, ?)", s.userIn(0))
		}
		s.seed(6)
		s.findsAll(6)
		s.ok(reshard.Spread(t.Context(), s.cluster, "users", "orders"))
		s.findsAll(6)
		if asked := s.asked("SELECT * FROM orders o JOIN items i ON i.order_id = o.id WHERE o.user_id = 2"); len(asked) != 1 {
			t.Errorf("under %s, a user's orders and items are in %v", period, asked)
		}
	}
}

func TestACopyOfATableTakesItsSmallIDs(t *testing.T) {
	t.Parallel()
	s := newSeedable(t, testserver.MySQL, time.Second, sharding.Auto)
	s.seed(6)
	s.create("CREATE TABLE archive LIKE items")
	s.both("INSERT INTO archive SELECT * FROM items")
	s.create("DROP TABLE items")
	s.db = open(t, s.cfg).DB()
	for id := range 8 {
		s.same("SELECT * FROM archive WHERE id = ? OR order_id = ?", id, id)
	}
}
