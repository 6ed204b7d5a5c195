package reshard_test

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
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

func TestUnshard(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		for name, test := range map[string]func(*testing.T, servers){
			"gives an adopted app its tables back":      roundTrip,
			"ends equal whatever is written meanwhile":  writesDuringUnshard,
			"copies every kind of value":                unshardValues,
			"names every obstacle":                      unshardObstacles,
			"resumes after changes, and can abort":      unshardResumes,
			"waits for a transaction, in short turns":   unshardWaits,
			"fails a snapshot that is older than it":    unshardOldSnapshot,
			"is finished by the app once it is decided": unshardDecided,
			"lets an app with tags go on":               unshardTagged,
		} {
			t.Run(name, func(t *testing.T) { t.Parallel(); test(t, servers{kind: k}) })
		}
	})
}

func (s *site) pick(mysql, sqlite string) string {
	if s.kind == testserver.SQLite {
		return sqlite
	}
	return mysql
}

// wantOnlyPlain checks that the databases have no table but the library's own and, at home, some plain ones.
func (s *site) wantOnlyPlain(tables ...string) {
	s.Helper()
	for _, d := range s.cfg.Databases {
		all := strings.Fields(s.text(s.direct(d.Name), s.pick("SHOW TABLES", "SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY 1")))
		all = slices.DeleteFunc(all, func(name string) bool {
			perTable := slices.ContainsFunc([]string{"plain_", "changes_", "unique_", "trial"}, func(kind string) bool {
				return strings.HasPrefix(name, catalog.ReservedPrefix+kind)
			})
			return catalog.Reserved(name) && !perTable || name == "sqlite_sequence"
		})
		if !slices.Equal(all, tables) {
			s.Errorf("%s has the tables %v, want %v", d.Name, all, tables)
		}
		tables = nil
	}
}

// wantSame compares a query's rows in two databases.
func (s *site) wantSame(got, want *sql.DB, query string) {
	s.Helper()
	if got, want := s.text(got, query), s.text(want, query); got != want || want == "" {
		s.Errorf("%s gave\n%s\nwant\n%s", query, got, want)
	}
}

// structure has the definition of a plain table, but for its next number.
func (s *site) structure(db *sql.DB, table string) string {
	if s.kind == testserver.SQLite {
		return s.text(db, `SELECT name, upper(type), "notnull", dflt_value, pk FROM pragma_table_info(?)`, table) + "\n" +
			s.text(db, `SELECT name, "unique" FROM pragma_index_list(?) WHERE origin = 'c' ORDER BY 1`, table) + "\n" +
			s.text(db, `SELECT "table", "from", "to", on_delete FROM pragma_foreign_key_list(?) ORDER BY 2`, table)
	}
	words := strings.Fields(s.text(db, "SHOW CREATE TABLE "+table))
	words = slices.DeleteFunc(words, func(word string) bool { return strings.HasPrefix(word, "AUTO_INCREMENT=") })
	// MySQL repeats a column's collation once it has been stated, and prints the default tablespace of a table that has been altered.
	repeated := strings.NewReplacer(" CHARACTER SET utf8mb4 COLLATE", " COLLATE", " /*!50100 TABLESPACE `innodb_system` */", "")
	return repeated.Replace(strings.Join(words, " "))
}

func roundTrip(t *testing.T, on servers) {
	s := unopened(t, on).reopen()
	home, twin := s.direct("db0"), on.kind.Open(t, on.kind.NewDatabase(t))
	id := s.pick("id BIGINT PRIMARY KEY AUTO_INCREMENT", "id INTEGER PRIMARY KEY AUTOINCREMENT")
	for _, db := range []*sql.DB{home, twin} {
		s.run(db, "CREATE TABLE users ("+id+", email VARCHAR(30) NOT NULL, age INT DEFAULT 1, "+
			"CONSTRAINT born CHECK (age > 0), CHECK (age < 200))",
			"CREATE UNIQUE INDEX by_email ON users (email)",
			"CREATE TABLE posts ("+id+", user_id BIGINT, title VARCHAR(30), "+s.pick("KEY by_user (user_id), ", "")+
				"CONSTRAINT author FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE)", "CREATE INDEX by_title ON posts (title)",
			"CREATE TABLE likes (post_id BIGINT, CONSTRAINT liked FOREIGN KEY (post_id) REFERENCES posts (id))",
			"INSERT INTO users (email) VALUES ('a'), ('b')", "INSERT INTO posts (user_id, title) VALUES (1, 'x'), (2, 'y')",
			"INSERT INTO likes VALUES (2)")
	}
	s.ok(migrations.Adopt(ctx, s.cluster, sharding.Table{Name: "users"}, sharding.Table{Name: "posts", Parent: "user_id"}))
	app := s.reopen(func(cfg *sharding.Config) {
		cfg.Tables = []sharding.Table{{Name: "users"}, {Name: "posts", Parent: "user_id"}}
	})
	var highest idgen.ID
	for i := range 10 {
		highest = app.insert("INSERT INTO users (email) VALUES (?)", fmt.Sprint("n", i))
		post := app.insert("INSERT INTO posts (user_id, title) VALUES (?, 'z')", highest)
		s.run(twin, fmt.Sprintf("INSERT INTO users VALUES (%d, 'n%d', 1)", highest, i),
			fmt.Sprintf("INSERT INTO posts VALUES (%d, %d, 'z')", post, highest))
	}
	gone := app.insert("INSERT INTO users (email) VALUES ('gone')")
	app.run(app.db, "DELETE FROM users WHERE email = 'gone'")
	prepared, err := app.db.Prepare("SELECT COUNT(*) FROM users WHERE email <> ?")
	s.ok(err)
	defer prepared.Close()

	s.ok(reshard.Unshard(ctx, s.cluster, "users", "POSTS"))
	s.wantOnlyPlain("likes", "posts", "users")
	for _, table := range []string{"users", "posts", "likes"} {
		s.wantSame(home, twin, "SELECT * FROM "+table+" ORDER BY 1")
		if got, want := s.structure(home, table), s.structure(twin, table); got != want {
			t.Errorf("the definition is\n%s\nwant\n%s", got, want)
		}
	}
	s.fails(failure(home.Exec("INSERT INTO users (email) VALUES ('a')")), "email")
	home.SetMaxOpenConns(1)
	s.run(home, s.pick("DO 1", "PRAGMA foreign_keys = ON"))
	if _, err := home.Exec("DELETE FROM users WHERE id = 2"); err == nil || !strings.Contains(strings.ToLower(err.Error()), "foreign key") {
		t.Errorf("deleting the author of a liked post gave %v", err)
	}
	s.fails(failure(home.Exec("INSERT INTO users (email, age) VALUES ('c', 0)")), "born")

	// A process that declares the tables goes on, and so does one that starts later.
	var count int
	if err := prepared.QueryRow("a").Scan(&count); err != nil || count != 11 {
		t.Errorf("a prepared statement counted %d users: %v", count, err)
	}
	if next := app.insert("INSERT INTO users (email) VALUES ('next')"); next <= max(gone, highest) {
		t.Errorf("the server gave the ID %d, and %d was in use", next, gone)
	}
	app = app.reopen()
	app.run(app.ddl, "ALTER TABLE users ADD note INT", "CREATE TABLE IF NOT EXISTS posts (id BIGINT PRIMARY KEY, user_id BIGINT)")
	app.want(13, "SELECT COUNT(*) FROM users WHERE note IS NULL")
	app.wantSound()
	s.ok(reshard.Unshard(ctx, s.cluster, "users"))
	s.fails(reshard.AbortUnshard(ctx, s.cluster, "users"), "cannot be undone")
	s.wantOnlyPlain("likes", "posts", "users")
}

func writesDuringUnshard(t *testing.T, on servers) {
	s := unopened(t, on, sharding.Table{Name: "orders", Key: "user_id", MutableKey: true, Period: sharding.Month},
		sharding.Table{Name: "tags", Key: "name", NoID: true}).reopen()
	twin := on.kind.Open(t, on.kind.NewDatabase(t))
	for _, db := range []*sql.DB{s.ddl, twin} {
		s.run(db, "CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT, code INT, UNIQUE (code))",
			"CREATE TABLE tags (name VARCHAR(10) "+s.pick("", "COLLATE NOCASE")+" NOT NULL, n INT, PRIMARY KEY (name, n))")
	}
	random, code, ids := rand.New(rand.NewPCG(1, 2)), 0, []idgen.ID{}
	both := func(format string, args ...any) {
		for _, db := range []*sql.DB{s.db, twin} {
			s.run(db, fmt.Sprintf(format, args...))
		}
	}
	write := func() {
		code++
		id, err := s.cluster.NewID(ctx, "orders", code)
		s.ok(err)
		ids = append(ids, id)
		both("INSERT INTO orders VALUES (%d, %d, %[2]d)", id, code)
		both("INSERT INTO tags VALUES ('%c%d', %d)", "tT"[code%2], code%15, code)
		// One row takes the unique value of another.
		giver, taker := ids[random.IntN(len(ids))], ids[random.IntN(len(ids))]
		if value := s.text(twin, "SELECT code FROM orders WHERE id = ?", giver); value != "" {
			both("UPDATE orders SET code = NULL, user_id = user_id + 1 WHERE id = %d", giver)
			both("UPDATE orders SET code = %s WHERE id = %d", value, taker)
		}
		if code%4 == 0 {
			both("DELETE FROM orders WHERE id = %d", ids[random.IntN(len(ids))])
			both("DELETE FROM tags WHERE n = %d", random.IntN(code))
		}
	}
	for range 40 {
		write()
	}
	steps := map[reshard.Step]int{}
	busy := reshard.WithProgress(reshard.WithRate(ctx, 400), func(p reshard.Progress) {
		if steps[p.Step]++; p.Step == reshard.Verifying && steps[p.Step] == 2 {
			s.setClock(april.AddDate(0, 2, 0))
			s.ok(migrations.Maintain(ctx, s.cluster))
		}
		if p.Step != reshard.Switched && steps[p.Step] < 10 {
			write()
		}
	})
	s.ok(reshard.Unshard(busy, s.cluster, "orders", "tags"))
	s.wantSame(s.direct("db0"), twin, "SELECT * FROM orders ORDER BY id")
	s.wantSame(s.direct("db0"), twin, "SELECT * FROM tags ORDER BY n")
	s.wantOnlyPlain("orders", "tags")
	if left := s.text(s.direct("db1"), "SELECT * FROM snowshard_displaced WHERE row_id <> 0"); left != "" {
		t.Errorf("displaced rows are still listed: %s", left)
	}
	if steps[reshard.Copying] < 3 || steps[reshard.Verifying] < 3 || steps[reshard.Switched] != 1 {
		t.Errorf("it reported the steps %v", steps)
	}
}

func unshardValues(t *testing.T, on servers) {
	s := unopened(t, on, sharding.Table{Name: "things"}).reopen()
	twin := on.kind.Open(t, on.kind.NewDatabase(t))
	for _, db := range []*sql.DB{s.ddl, twin} {
		s.run(db, "CREATE TABLE things (id BIGINT NOT NULL DEFAULT 0, t TEXT, b BLOB, f DOUBLE, d DATETIME, ok BOOLEAN, "+
			"g INT AS (LENGTH(b)) STORED, PRIMARY KEY (id))")
	}
	for _, values := range []string{
		"NULL, NULL, NULL, NULL, NULL", "'', x'', 0, '2025-01-02 03:04:05', 7", "'é😀', x'00ff', 0.1e0 + 0.2e0, '1000-01-01 00:00:00', 0",
		s.pick("CONCAT('a', CHAR(0), 'b'), 'text', 1e308, NULL, -1", "'a' || char(0) || 'b', 'text', 'word', 1700000000, x'01'"),
	} {
		id, err := s.cluster.NewID(ctx, "things", nil)
		s.ok(err)
		for _, db := range []*sql.DB{s.db, twin} {
			s.run(db, fmt.Sprintf("INSERT INTO things (id, t, b, f, d, ok) VALUES (%d, %s)", id, values))
		}
	}
	s.ok(reshard.Unshard(ctx, s.cluster, "things"))
	s.wantSame(s.direct("db0"), twin, "SELECT id, HEX(t), QUOTE(HEX(b)), "+s.pick("b IS NULL", "QUOTE(b)")+
		", QUOTE(f), QUOTE(d), QUOTE(ok), g FROM things ORDER BY id")
	s.run(s.direct("db0"), "INSERT INTO things (t) VALUES ('one')", "INSERT INTO things (t) VALUES ('two')")
}

func unshardObstacles(t *testing.T, on servers) {
	s := unopened(t, on, sharding.Table{Name: "orders", LocalUnique: true}, sharding.Table{Name: "items", Parent: "order_id"}).reopen()
	s.run(s.ddl, "CREATE TABLE orders (id BIGINT PRIMARY KEY, code INT, UNIQUE (code))",
		"CREATE TABLE items (id BIGINT PRIMARY KEY, order_id BIGINT)")
	for shard := range 2 {
		var id [1]idgen.ID
		s.ok(s.cluster.Fill(ctx, shard, id[:]))
		s.insert("INSERT INTO orders VALUES (?, 77)", id[0])
	}
	s.run(s.direct("db0"), "CREATE TABLE orders (n INT)")
	s.run(s.direct("db1"), "ALTER TABLE orders_202504 ADD extra INT",
		"CREATE TRIGGER late AFTER DELETE ON orders_202503 FOR EACH ROW "+s.pick("SET @a = 1", "BEGIN SELECT 1; END"))
	words := []string{"missing: there is no sharded table", "unshard items with it", "has its name", "has extra", "trigger", `"77"`}
	plan, err := reshard.DryRunUnshard(ctx, s.cluster, "orders", "missing")
	if err != nil || len(plan.Obstacles) != len(words) || plan.Rows != 2 {
		t.Errorf("the dry run gave %+v, %v", plan, err)
	}
	s.fails(reshard.Unshard(ctx, s.cluster, "orders", "missing"), words...)
	s.fails(reshard.Unshard(ctx, s.cluster), "name the tables")
	s.want(2, "SELECT COUNT(code) FROM orders")
}

// stopUnshardAt runs an unsharding of orders until it reports a step.
func (s *site) stopUnshardAt(step reshard.Step) {
	s.Helper()
	stopping, stop := context.WithCancel(ctx)
	defer stop()
	s.fails(reshard.Unshard(at(stopping, map[reshard.Step]func(){step: stop}), s.cluster, "orders"), "snowshard unshard orders again")
}

func (s *site) homeCopy() string {
	cat, err := fleet.Of(s.db).View.Reload(ctx)
	s.ok(err)
	return cat.Table("orders").HomeCopy
}

func unshardResumes(t *testing.T, on servers) {
	s := orders(t, on)
	s.stopUnshardAt(reshard.CatchingUp)
	if problems, _ := migrations.Check(ctx, s.cluster); len(problems) != 1 || problems[0].Kind != migrations.Unfinished {
		t.Errorf("Check found %+v", problems)
	}
	copied := s.homeCopy()
	s.ok(reshard.AbortUnshard(ctx, s.cluster))
	s.fails(failure(s.direct("db0").Exec("DELETE FROM "+copied)), copied)
	s.wantSound()

	s.stopUnshardAt(reshard.Verifying)
	s.run(s.ddl, "ALTER TABLE orders ADD note INT DEFAULT 3")
	s.stopUnshardAt(reshard.Verifying)
	s.run(s.db, "UPDATE orders SET total = 2 WHERE user_id < 30", "DELETE FROM orders WHERE user_id < 20")
	s.run(s.direct("db0"), "UPDATE "+s.homeCopy()+" SET note = 9 WHERE user_id > 50", "INSERT INTO "+s.homeCopy()+" VALUES (5, 5, 5, 5)")
	stopping, stop := context.WithCancel(ctx)
	defer stop()
	s.fails(reshard.Unshard(reshard.WithProgress(stopping, func(p reshard.Progress) {
		if p.Step == reshard.Copying && p.Done > 0 {
			t.Errorf("it has copied %d rows again", p.Done)
		} else if p.Step == reshard.Switched {
			stop()
		}
	}), s.cluster, "orders"), "the tables are plain")
	s.run(s.ddl, "CREATE INDEX by_total ON orders (total)")
	s.want("40 50 120", "SELECT COUNT(*), SUM(total), SUM(note) FROM orders")
	s.ok(reshard.Unshard(ctx, s.cluster, "orders"))
	s.wantOnlyPlain("orders")
	s.wantSound()
}

func unshardWaits(t *testing.T, on servers) {
	s := orders(t, on)
	app, view := s.reopen(), fleet.Of(s.db).View
	var (
		generation, writes int
		committed          sync.WaitGroup
	)
	givenUp := func() bool { return view.Catalog().Table("orders").Generation != generation }
	hold := func() {
		generation = view.Catalog().Table("orders").Generation
		tx, err := app.db.Begin()
		s.ok(err)
		s.ok(failure(tx.Exec("UPDATE orders SET total = 41 WHERE id = " + s.text(s.direct("db1"), "SELECT MIN(id) FROM orders_202504g1"))))
		committed.Go(func() {
			// Home is parked, the other database is not, and so the attempt is given up.
			for !givenUp() && t.Context().Err() == nil {
				time.Sleep(10 * time.Millisecond)
			}
			if err := tx.Commit(); err != nil {
				t.Error(err)
			}
		})
	}
	s.ok(reshard.Unshard(reshard.WithProgress(ctx, func(p reshard.Progress) {
		switch {
		case p.Step != reshard.CatchingUp:
		case generation == 0:
			hold()
		case givenUp():
			// The next pause has rows to copy from the database that is a generation behind.
			committed.Wait()
			app.run(app.db, "UPDATE orders SET total = total + 1")
			writes++
		}
	}), s.cluster, "orders"))
	app.want(fmt.Sprint(60, 100+60*max(writes, 1)), "SELECT COUNT(*), SUM(total) FROM orders")
	s.wantOnlyPlain("orders")
}

func unshardOldSnapshot(t *testing.T, on servers) {
	if on.kind == testserver.SQLite {
		t.Skip("an open reader keeps a file from being written")
	}
	s := orders(t, on)
	s.run(s.db, "CREATE TABLE plain (n INT)")
	var tx *sql.Tx
	begin := func() {
		var err error
		tx, err = s.reopen().db.Begin()
		s.ok(err)
		s.text(tx, "SELECT * FROM plain")
	}
	s.ok(reshard.Unshard(at(ctx, map[reshard.Step]func(){reshard.Copying: begin}), s.cluster, "orders"))
	defer tx.Rollback()
	var count int
	if err := tx.QueryRow("SELECT COUNT(*) FROM orders").Scan(&count); !sharding.Retryable(err) {
		t.Errorf("an old snapshot counted %d orders: %v", count, err)
	}
}

// unshardDecided stores what a process leaves that dies just after its decision.
func unshardDecided(t *testing.T, on servers) {
	s := orders(t, on)
	app := s.reopen()
	s.stopUnshardAt(reshard.CatchingUp)
	f := fleet.Of(s.db)
	for _, name := range f.View.Catalog().Table("orders").Names() {
		for _, d := range s.cfg.Databases {
			s.run(s.direct(d.Name), "ALTER TABLE "+name+" RENAME TO "+catalog.LaterName(name, 1))
		}
	}
	_, err := f.View.Update(ctx, func(state *catalog.State) error {
		table := state.Find("orders")
		table.Altering = &catalog.Alteration{Unsharded: true, Switching: true}
		state.Switch(table)
		return nil
	})
	s.ok(err)
	app.want(60, "SELECT COUNT(*) FROM orders")
	s.fails(reshard.AbortUnshard(ctx, s.cluster, "orders"), "cannot be undone")
	s.ok(reshard.Unshard(ctx, s.cluster, "orders"))
	s.wantOnlyPlain("orders")
}
