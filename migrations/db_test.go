package migrations_test

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/pressly/goose/v3"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

// history is a table's life, with what makes copying it hard: names that must be
// unique in a database, collations, and the table's own name within its text.
func history(k testserver.Kind) []string {
	if k == testserver.SQLite {
		return []string{
			`CREATE TABLE IF NOT EXISTS main."orders" (id INTEGER PRIMARY KEY, user_id BIGINT, ` +
				`[total] INT CHECK (orders.total >= 0), note TEXT COLLATE NOCASE DEFAULT 'orders; it''s')`,
			"CREATE INDEX by_user ON orders (user_id) WHERE orders.total > 0",
			"CREATE UNIQUE INDEX by_both ON orders (user_id, id)",
			"ALTER TABLE orders ADD COLUMN paid INT NOT NULL DEFAULT 0",
			"ALTER TABLE orders RENAME paid TO settled",
			"DROP INDEX by_both",
			"CREATE INDEX IF NOT EXISTS by_user ON orders (user_id)",
			"ANALYZE orders",
		}
	}
	return []string{
		"/* first */ CREATE TABLE IF NOT EXISTS `orders` (id BIGINT NOT NULL, user_id BIGINT, " +
			"total INT CHECK (total >= 0), note VARCHAR(30) DEFAULT 'orders; it''s é', " +
			"twice INT AS (total * 2), PRIMARY KEY (id), CONSTRAINT small CHECK (total < 1000)) COLLATE utf8mb4_unicode_ci COMMENT 'of orders'",
		"CREATE INDEX by_user USING BTREE ON orders (user_id)",
		"ALTER TABLE orders ADD CONSTRAINT by_both UNIQUE (user_id, id), ADD paid VARCHAR(5) NOT NULL DEFAULT 'no' AFTER user_id, " +
			"ADD CONSTRAINT odd CHECK (total <> 13)",
		"ALTER TABLE orders RENAME COLUMN paid TO settled, ADD code CHAR(3) CHARACTER SET ascii DEFAULT 'eh?', " +
			"ADD rate FLOAT DEFAULT 0.1, CHANGE user_id user_id BIGINT",
		"ALTER TABLE orders DROP CONSTRAINT by_both, DROP CONSTRAINT small;",
		"DROP INDEX by_user ON orders",
		"ALTER TABLE orders ADD INDEX (note), ENGINE = InnoDB",
		"ANALYZE TABLE orders",
	}
}

// shape is what the server says of a table, without the names that differ by period.
func (s *site) shape(database int, table string) string {
	query := "SHOW CREATE TABLE " + table
	if s.kind == testserver.SQLite {
		query = "SELECT sql FROM sqlite_master WHERE tbl_name = '" + table + "' ORDER BY type, name"
	}
	lines := strings.Split(strings.Join(s.rows(s.direct[database], query), "\n"), "\n")
	for i, line := range lines {
		const physical = "[_$]2025\\d\\d(g\\d+)?|[`\"]|CHARACTER SET \\w+ |,$|main\\.|/\\*!50100 TABLESPACE.*?/ "
		lines[i] = regexp.MustCompile(physical).ReplaceAllString(line, "")
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

func TestEveryPeriodIsWhatAPlainTableWouldBe(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s, plain := newSite(t, k, 2, noRollover), newSite(t, k, 1, noRules)
		for i, statement := range history(k) {
			s.run(s.ddl, statement)
			plain.run(plain.direct[0], statement)
			s.setClock(april.AddDate(0, i, 0))
			s.ok(migrations.Maintain(ctx, s.cluster))
			want := plain.shape(0, "orders")
			for database := range s.direct {
				for _, table := range s.tables(database, "^orders") {
					if got := s.shape(database, table); got != want {
						t.Fatalf("after %s\ndb%d.%s is\n%s\nand a plain table\n%s", statement, database, table, got, want)
					}
				}
			}
		}
		if tables := s.tables(1, "^orders"); len(tables) != 10 {
			t.Errorf("got %v, want March through December", tables)
		}
		s.wantProblems()
		s.wantTables("trial")
	})
}

func TestWhatCannotBeShardedIsRefusedBeforeAnythingIsMade(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2)
		s.run(s.ddl, "CREATE TABLE users (id BIGINT PRIMARY KEY)")
		const id = "CREATE TABLE orders (id BIGINT PRIMARY KEY, "
		creations := map[string]string{
			"CREATE TABLE orders (id VARCHAR(20) PRIMARY KEY, user_id BIGINT)": "BIGINT",
			id + "buyer BIGINT)":   "user_id",
			id + "user_id DOUBLE)": "integer, text or binary",
			id + "user_id BIGINT, FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE SET DEFAULT)": "SET DEFAULT",
			id + "n INT, user_id BIGINT AS (n + 1))":                                                  "ordinary column",
			"CREATE TABLE orders AS SELECT 1 AS id, 2 AS user_id":                                     "BIGINT",
			"CREATE TABLE items (id BIGINT PRIMARY KEY, order_id BIGINT DEFAULT 7)":                   "default",
		}
		if k != testserver.SQLite {
			creations["CREATE TABLE orders (id INT PRIMARY KEY, user_id BIGINT)"] = "BIGINT"
			creations[id+"user_id BIGINT) ENGINE = MyISAM"] = "InnoDB"
			creations[id+"user_id VARCHAR(9) COLLATE utf8mb4_roman_ci)"] = "binary collation"
			creations[id+"user_id BIGINT, n INT AUTO_INCREMENT, KEY (n))"] = "on its own"
		}
		for statement, words := range creations {
			s.refused(failure(s.ddl.Exec(statement)), words)
		}
		s.wantTables("^orders|^items|trial")

		s.run(s.ddl, createOrders)
		changes := map[string]string{
			createOrders:                                    "already exists",
			"ALTER TABLE orders DROP COLUMN user_id":        "user_id",
			"ALTER TABLE orders RENAME COLUMN id TO serial": "placed by id",
			"CREATE TABLE notes (o INT, FOREIGN KEY (o) REFERENCES orders (total))": "not unique",
		}
		if k != testserver.SQLite {
			changes["ALTER TABLE orders RENAME COLUMN user_id TO buyer, RENAME COLUMN total TO user_id"] = "placed by user_id"
			changes["ALTER TABLE orders DROP id, CHANGE total id BIGINT"] = "placed by id"
			changes["ALTER TABLE orders ADD mood ENUM('👍', 'why?')"] = "emoji"
			changes["ALTER TABLE orders ADD rate FLOAT DEFAULT 1234567.5"] = "FLOAT"
			changes["ALTER TABLE orders ADD cost FLOAT NOT NULL DEFAULT 1234567.5"] = "FLOAT"
			changes["RENAME TABLE users TO items"] = "nor take its name"
			changes["ALTER TABLE orders MODIFY user_id INT"] = "widened"
			changes["ALTER TABLE orders MODIFY user_id VARCHAR(30)"] = "widened"
			changes["ALTER TABLE orders MODIFY id INT"] = "BIGINT"
		}
		before := s.shape(1, "orders_202504")
		for statement, words := range changes {
			s.refused(failure(s.ddl.Exec(statement)), words)
		}
		if after := s.shape(1, "orders_202504"); after != before {
			t.Errorf("a refused change made the table %s", after)
		}
	})
}

func TestAPlainTableOfTheNameIsNeverHidden(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2)
		unaware := s.reopen(noRules)
		s.run(s.direct[0], createOrders, "INSERT INTO orders VALUES (1, 1, 1)")
		s.refused(failure(s.ddl.Exec(createOrders)), "Adopt")
		unaware.want(1, "SELECT COUNT(*) FROM orders")

		s.run(s.direct[0], "DELETE FROM orders")
		s.run(s.ddl, createOrders)
		id := s.order(7)
		unaware.want(id, "SELECT id FROM orders")
		s.wantTables("^orders", "orders_202503", "orders_202504", "orders_202505")
	})
}

func TestATextKeyCanBeWidenedAndMadeBinary(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 3)
		s.run(s.ddl, "CREATE TABLE orders (id BIGINT PRIMARY KEY AUTO_INCREMENT, user_id VARCHAR(3))")
		const insert = "INSERT INTO orders (user_id) VALUES (?)"
		id := s.insert(insert, "Ada")
		s.want(id, "SELECT id FROM orders WHERE user_id = 'ADA'")
		s.refused(failure(s.db.Exec(insert, "Zoë")), "binary collation")
		s.refused(failure(s.db.Exec(insert, "Grace")), "longer")

		s.run(s.ddl, "ALTER TABLE orders MODIFY user_id VARCHAR(9) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin")
		s.want(id, "SELECT id FROM orders WHERE user_id = 'Ada'")
		s.want(s.insert(insert, "Zoë Grace"), "SELECT id FROM orders WHERE user_id = 'Zoë Grace'")
		if shape := s.shape(2, s.named("orders_202504")); strings.Contains(shape, "AUTO_INCREMENT") {
			t.Errorf("got %s", shape)
		}
	}, servers...)
}

// counting returns a context that counts the physical tables worked on.
func counting() (context.Context, *int) {
	n := new(int)
	return migrations.WithProgress(ctx, func(int, int) { *n++ }), n
}

// An earlier release changed one physical table after another, and stopped where one failed.
func TestHalfAMigrationIsReportedThenFinishedOrUndone(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2, noRollover)
		s.run(s.ddl, createOrders)
		var ids [2]int64
		for user := 1; ids[0] == 0 || ids[1] == 0; user++ {
			id := s.order(user)
			ids[s.cluster.Layout().Decode(id).Shard] = int64(id)
		}
		change, undo := "ALTER TABLE orders ADD note INT DEFAULT 5 AFTER id, ADD CONSTRAINT apart CHECK (note <> total)",
			"ALTER TABLE orders DROP CONSTRAINT apart, DROP note"
		if k == testserver.SQLite {
			change, undo = "ALTER TABLE orders ADD note INT DEFAULT 5 CHECK (note <> total)", "ALTER TABLE orders DROP note"
		}
		s.run(s.direct[1], "UPDATE orders_202504 SET total = 5")
		stopHalfway := func() {
			t.Helper()
			for database, periods := range [][]string{{"_202503", "_202504"}, {"_202503"}} {
				for _, period := range periods {
					check := map[bool]string{true: "apart" + period, false: "apart"}[k == testserver.MySQL]
					s.run(s.direct[database], strings.NewReplacer("orders", s.named("orders"+period), "apart", check).Replace(change))
				}
			}
		}
		stopHalfway()
		s.wantProblems("^drift db0.orders_202503.*has note", "^drift db0.orders_202504", "^drift db1.orders_202503")
		s.refused(failure(s.ddl.Exec("ALTER TABLE orders ADD other INT")), "finish or undo")
		s.run(s.ddl, undo)
		s.wantProblems()

		stopHalfway()
		// Each value stands under its own column's name, or the read fails.
		rows, err := s.db.Query("SELECT * FROM orders WHERE id IN (?, ?) ORDER BY total", ids[0], ids[1])
		if err == nil {
			names, _ := rows.Columns()
			s.ok(errors.Join(rows.Err(), rows.Close()))
			if !slices.Equal(names, []string{"id", "user_id", "total"}) {
				t.Errorf("got the columns %v, which db1 does not have", names)
			}
		}
		s.want("1, 5", "SELECT total FROM orders WHERE id IN (?, ?) ORDER BY total", ids[0], ids[1])

		s.setClock(april.AddDate(0, 1, 0))
		s.ok(migrations.Maintain(ctx, s.cluster))
		s.run(s.direct[1], "UPDATE "+s.named("orders_202504")+" SET total = 1")
		s.run(s.ddl, change)
		s.want("5, 5", "SELECT note FROM orders WHERE id IN (?, ?)", ids[0], ids[1])
		if s.with("note") != 8 {
			t.Errorf("%d of 8 tables have the column", s.with("note"))
		}
		s.setClock(april.AddDate(0, 2, 0))
		s.ok(migrations.Maintain(ctx, s.cluster))
		if s.wantProblems(); s.with("note") != 10 {
			t.Error("the new month lacks the column")
		}
	})
}

func TestInterruptedDDLIsFinishedByARerun(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2, noRollover, func(cfg *sharding.Config) { cfg.Since = january })
		for _, statement := range []string{
			createOrders, "CREATE UNIQUE INDEX by_total ON orders (total)", "CREATE INDEX by_user ON orders (user_id)", "DROP TABLE orders",
		} {
			stopped, stop := context.WithCancel(ctx)
			_, err := s.ddl.ExecContext(migrations.WithProgress(stopped, func(int, int) { stop() }), statement)
			if stop(); err == nil {
				t.Fatalf("%s was not interrupted", statement)
			}
			other := s.reopen()
			other.run(other.ddl, statement)
			other.wantProblems()
		}
		s.wantTables("^orders")
		s.refused(failure(s.ddl.Exec("DROP TABLE orders")), "no table")
		s.run(s.ddl, "DROP TABLE IF EXISTS orders", createOrders)
		s.want(0, "SELECT COUNT(*) FROM orders")
	})
}

func TestRestatingAColumnTouchesNoTable(t *testing.T) {
	s := newSite(t, testserver.MySQL, 2)
	s.run(s.ddl, createOrders)
	counted, changed := counting()
	if s.ok(failure(s.ddl.ExecContext(counted, "ALTER TABLE orders MODIFY COLUMN total INTEGER"))); *changed != 0 {
		t.Errorf("%d tables were altered", *changed)
	}
	s.order(1)
	s.run(s.ddl, "TRUNCATE orders")
	s.want(0, "SELECT COUNT(*) FROM orders")
}

func TestGooseRunsUnchangedFromSeveralProcesses(t *testing.T) {
	files := fstest.MapFS{
		"1_tables.sql": {Data: []byte("-- +goose Up\nCREATE TABLE users (id BIGINT PRIMARY KEY);\nINSERT INTO users VALUES (1);\n" +
			createOrders + ";\n" +
			"INSERT INTO orders (user_id, total) VALUES (1, 10), (2, 20), (3, 30), (4, 40);\n-- +goose Down\n" +
			"DROP TABLE orders;\nDROP TABLE users;\n")},
		"2_note.sql": {Data: []byte("-- +goose Up\nUPDATE orders SET total = total + 1;\n-- +goose StatementBegin\n" +
			"ALTER TABLE orders ADD note INT;\n" +
			"UPDATE orders SET note = total;\n-- +goose StatementEnd\n-- +goose Down\nALTER TABLE orders DROP COLUMN note;\n")},
	}
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 3)
		provider := func(s *site) *goose.Provider {
			p, err := goose.NewProvider(goose.Dialect(k.Driver()), s.ddl, files)
			s.ok(err)
			return p
		}
		var all sync.WaitGroup
		for _, process := range []*site{s, s.reopen(), s.reopen()} {
			p := provider(process)
			all.Go(func() {
				if err := migrations.Lock(ctx, process.cluster, func(ctx context.Context) error { _, err := p.Up(ctx); return err }); err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
		s.want("4 104", "SELECT COUNT(*), SUM(note) FROM orders")
		_, err := provider(s).DownTo(ctx, 0)
		s.ok(err)
		s.wantTables("^orders|^users")
	})
}

func TestPreparedDDLAndLocalUnique(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2)
		stmt, err := s.ddl.Prepare(createOrders)
		s.ok(err)
		defer stmt.Close()
		s.ok(failure(stmt.Exec()))
		lenient := s.reopen(func(cfg *sharding.Config) {
			cfg.Tables = []sharding.Table{{Name: "orders", Key: "user_id", LocalUnique: true}}
		})
		s.run(lenient.ddl, "CREATE UNIQUE INDEX one_each ON orders (user_id)")
		s.order(1)
		if _, err := s.db.Exec("INSERT INTO orders (user_id) VALUES (1)"); err == nil {
			t.Error("the index does not hold")
		}
		s.run(s.ddl, "ALTER TABLE orders ADD note INT DEFAULT 1")

		for user := 2; user < 20; user++ {
			s.order(user)
		}
		if failure(s.ddl.Exec("CREATE UNIQUE INDEX half ON orders (note)")) == nil {
			t.Fatal("the index was made over duplicates")
		}
		s.wantProblems()
	})
}

func TestWorkUnderLockNeedNotPassItsContextOn(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2)
		s.run(s.direct[0], createOrders, "INSERT INTO orders VALUES (1, 1, 1)")
		s.ok(migrations.Lock(ctx, s.cluster, func(context.Context) error {
			return failure(s.ddl.Exec("DROP TABLE IF EXISTS orders; " + createOrders))
		}))
		s.want(0, "SELECT COUNT(*) FROM orders")
	})
}
