package migrations_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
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
	"github.com/snowshard/snowshard/migrations/reshard"
	"github.com/snowshard/snowshard/sharding"
)

var store = flag.String("store", "", "write a stored fleet with the present features into this folder of testdata")

// storedFleets has one for each release that stored something new.
var storedFleets = []string{"format1", "format2", "format2b"}

// A stored fleet is a SQL dump of each database, and the answers that it gave when it was written.
// It has grown, adopted a table, been pruned, and has keys of both kinds. From format 2 on it has
// every feature that the catalog had by then, and on MySQL has been split. Never edit one.
var storedQueries = []string{
	"SELECT id, user_id, total FROM orders ORDER BY id",
	"SELECT id FROM orders WHERE user_id IN (3, 12) ORDER BY id",
	"SELECT o.id, i.id FROM orders o JOIN items i ON i.order_id = o.id ORDER BY i.id",
	"SELECT total FROM orders WHERE id = 131073",
	"SELECT id FROM visits WHERE name IN ('Ada', 'Grace') ORDER BY id",
	"SELECT id FROM users WHERE email = 'Grace0@example.com'",
	"SELECT id FROM users WHERE email IN ('Ada1@example.com', 'Tony0@example.com', 'Édsger1@example.com') ORDER BY id",
	"SELECT email FROM users WHERE badge = 4",
	"SELECT balance FROM wallets WHERE user_id IN (1, 4, 8) ORDER BY user_id",
	"SELECT t.order_id, t.tag FROM orders o JOIN tags t ON t.order_id = o.id WHERE o.user_id = 6 ORDER BY 1",
	"SELECT id FROM carts WHERE user_id = 77 ORDER BY id",
	"SELECT id, title FROM posts WHERE id IN (1, 2, 3) OR author = 5 ORDER BY id",
	"SELECT id FROM posts WHERE slug = 'slug 1' ORDER BY id",
	"SELECT r.id, l.name FROM replies r JOIN posts p ON p.id = r.post_id JOIN languages l ON l.code = p.language WHERE p.id = 2 ORDER BY 1",
	"SELECT * FROM reply_counts ORDER BY 1",
	"SELECT id, text FROM memos ORDER BY id",
}

func (s *site) answers(queries []string) string {
	var text strings.Builder
	for _, query := range queries {
		fmt.Fprintf(&text, "%s\n\t%s\n", query, strings.Join(s.rows(s.db, query), "\n\t"))
	}
	return text.String()
}

// files names the dumps of a site's databases. SQLite's catalog is a file of its own.
func (s *site) files() map[string]string {
	files := map[string]string{}
	for _, d := range s.cfg.Databases {
		files[d.Name+".sql"] = d.DSN
	}
	if s.kind == testserver.SQLite {
		files["catalog.sql"] = strings.Replace(files["db0.sql"], ".db?", ".db.catalog?", 1)
	}
	return files
}

// loadStored returns an unopened site with the databases of a stored fleet.
func loadStored(t *testing.T, k testserver.Kind, folder string) *site {
	s := unopened(t, k, 0)
	dumps, err := filepath.Glob(filepath.Join(folder, "db*.sql"))
	s.ok(err)
	for _, dump := range dumps {
		name := strings.TrimSuffix(filepath.Base(dump), ".sql")
		s.cfg.Databases = append(s.cfg.Databases, sharding.Database{Name: name, DSN: k.NewDatabase(t)})
	}
	for name, dsn := range s.files() {
		dump, err := os.ReadFile(filepath.Join(folder, name))
		s.ok(err)
		s.run(k.Open(t, dsn), strings.Split(strings.TrimSuffix(string(dump), ";\n"), ";\n")...)
	}
	s.setClock(april.Add(time.Hour))
	return s
}

func TestStoredFleetsOpenWhole(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		if *store != "" {
			writeStoredFleet(t, k, filepath.Join("testdata", *store, string(k)))
		}
		if !slices.Contains(storedFleets, fmt.Sprint("format", catalog.Format)) {
			t.Error("the present format has no stored fleet")
		}
		for _, name := range storedFleets {
			folder := filepath.Join("testdata", name, string(k))
			s := loadStored(t, k, folder).reopen(noRules)
			s.ok(migrations.Claim(ctx, s.cluster, migrations.Moved)) // other tests' schemas may have the dump's names
			want, err := os.ReadFile(filepath.Join(folder, "answers.txt"))
			queries := regexp.MustCompile(`(?m)^SELECT.*`).FindAllString(string(want), -1)
			if s.ok(err); s.answers(queries) != string(want) {
				t.Errorf("%s now answers\n%s", folder, s.answers(queries))
			}
			// Open leaves the placeholders to the next one if the schema lock is held, as by another test's copy of the same fleet.
			for try := 0; try < 20 && s.problems() != nil; try++ {
				s.reopen()
			}
			s.wantProblems()

			if s.ok(migrations.Upgrade(ctx, s.cluster)); s.reopen().answers(queries) != string(want) {
				t.Errorf("%s answers after an upgrade\n%s", folder, s.answers(queries))
			}
			s.run(s.ddl, "ALTER TABLE orders ADD note INT")
			s.setClock(april.AddDate(0, 2, 0))
			s.want(s.order(99), "SELECT id FROM orders WHERE user_id = 99 AND note IS NULL")
			s.ok(migrations.Maintain(ctx, s.cluster))
			if strings.Contains(string(want), "FROM posts") {
				s.useBlog()
			}
			s.wantProblems()
		}
	}, testserver.SQLite, testserver.MySQL)
}

func writeStoredFleet(t *testing.T, k testserver.Kind, folder string) {
	if _, err := os.Stat(folder); err == nil {
		t.Fatalf("%s exists, and must stay as it is", folder)
	}
	newDatabase := k.NewDatabase
	if k != testserver.SQLite {
		newDatabase = testserver.Start(t, k, testserver.BinlogArgs(k, 1)...).NewDatabase
	}
	s := unopened(t, k, 0)
	grow := func(names ...string) {
		for _, name := range names {
			s.cfg.Databases = append(s.cfg.Databases, sharding.Database{Name: name, DSN: newDatabase(t)})
		}
		if s.cluster != nil {
			s.ok(s.cluster.Close())
		}
		s = s.reopen()
	}
	s.cfg.Tables = nil
	s.cfg.Databases = []sharding.Database{{Name: "db0", DSN: newDatabase(t)}, {Name: "db1", DSN: newDatabase(t)}}
	if k != testserver.SQLite {
		s.cfg.Databases[1].Shards = []int{1, 9}
	}
	grow("db2")
	s.run(s.db, createOrders, createItems, "INSERT INTO orders VALUES (1, 3, 10), (131073, 12, 20)", "INSERT INTO items VALUES (1, 131073)")
	s.ok(migrations.Adopt(ctx, s.cluster, rules...))
	s.cfg.Since, s.cfg.Tables = april, []sharding.Table{
		{Name: "visits", Key: "name", Period: sharding.Day}, {Name: "users", Period: sharding.NoPeriod},
		{Name: "wallets", Key: "user_id", NoID: true}, {Name: "tags", Parent: "order_id", NoID: true},
		{Name: "carts", Key: "user_id", MutableKey: true}, {Name: "languages", Reference: true}, {Name: "memos"},
		{Name: "articles", Key: "author"}, {Name: "replies", Parent: "post_id"},
	}
	grow()
	s.run(s.ddl, "CREATE TABLE visits (id BIGINT PRIMARY KEY, name VARCHAR(20))",
		"CREATE TABLE users (id BIGINT PRIMARY KEY, email VARCHAR(40), badge INT, UNIQUE (email))",
		"CREATE TABLE wallets (user_id BIGINT PRIMARY KEY, balance INT)",
		"CREATE TABLE tags (order_id BIGINT, tag VARCHAR(20), PRIMARY KEY (order_id, tag))",
		"CREATE TABLE carts (id BIGINT PRIMARY KEY, user_id BIGINT)")
	for round := range 2 {
		for user, name := range []string{"Ada", "Grace", "Edsger", "Barbara", "Niklaus", "Tony"} {
			order, n := s.order(3*user), 6*round+user
			s.insert("INSERT INTO items (order_id) VALUES (?)", order)
			s.insert("INSERT INTO visits (name) VALUES (?)", name)
			s.insert("INSERT INTO users (email, badge) VALUES (?, ?)", fmt.Sprint(name, round, "@example.com"), n)
			s.insert("INSERT INTO wallets (user_id, balance) VALUES (?, ?)", n, 100+n)
			s.insert("INSERT INTO tags (order_id, tag) VALUES (?, ?)", order, name)
			s.insert("INSERT INTO carts (user_id) VALUES (?)", n)
		}
		if round == 0 {
			grow("db3")
			s.ok(migrations.Activate(ctx, s.cluster, "db3"))
		}
	}
	s.run(s.db, "UPDATE carts SET user_id = 77 WHERE user_id < 5")
	s.run(s.ddl, "CREATE UNIQUE INDEX by_badge ON users (badge)")
	_, err := migrations.Prune(ctx, s.cluster, beforeApril("orders", "items"))
	s.ok(err)
	s.ok(reshard.Spread(ctx, s.cluster, "orders"))
	s.storeBlog()
	s.cfg.Tables = nil
	if k != testserver.SQLite {
		grow("db4", "db5", "db6")
		s.ok(reshard.Split(ctx, s.cluster, "db1", "db4", "db5"))
		s.ok(reshard.Split(ctx, s.cluster, "db0", "db6"))
		s.cfg.Databases = slices.Delete(s.cfg.Databases, 1, 2)
	}
	s.ok(os.MkdirAll(folder, 0o755))
	s.ok(os.WriteFile(filepath.Join(folder, "answers.txt"), []byte(s.answers(storedQueries)), 0o644))
	s.ok(s.cluster.Close())
	for name, dsn := range s.files() {
		s.ok(os.WriteFile(filepath.Join(folder, name), []byte(s.dump(dsn)), 0o644))
	}
}

// storeBlog uses small IDs, a global index, foreign keys, a reference table, a view, a copy, a rename and an unsharding.
func (s *site) storeBlog() {
	s.run(s.ddl, "CREATE TABLE languages (code CHAR(2) PRIMARY KEY, name VARCHAR(20))",
		"CREATE TABLE articles (id BIGINT PRIMARY KEY, author BIGINT, title VARCHAR(9), slug VARCHAR(20), language CHAR(2), "+
			"FOREIGN KEY (language) REFERENCES languages (code))",
		"CREATE TABLE replies (id BIGINT PRIMARY KEY, post_id BIGINT, FOREIGN KEY (post_id) REFERENCES articles (id) ON DELETE CASCADE)",
		"CREATE TABLE memos (id BIGINT PRIMARY KEY, text VARCHAR(20))",
		"INSERT INTO languages VALUES ('en', 'English'), ('nl', 'Dutch')",
		"INSERT INTO articles VALUES (1, 1, 'a', 'slug 1', 'en'), (2, 2, 'b', 'slug 2', 'nl'), (3, 3, 'c', 'slug 1', 'en'), "+
			"(NULL, 5, 'd', 'slug 1', 'nl')",
		"INSERT INTO replies VALUES (1, 1), (2, 2), (NULL, 2), (NULL, 3)", "INSERT INTO memos VALUES (1, 'seed'), (NULL, 'new')",
		"CREATE INDEX by_slug ON articles (slug) COMMENT 'global'", "ALTER TABLE articles RENAME TO posts",
		"CREATE VIEW reply_counts AS SELECT post_id, COUNT(*) AS n FROM replies GROUP BY post_id")
	s.ok(reshard.Unshard(ctx, s.cluster, "memos"))
}

// useBlog shows that what storeBlog has declared still holds.
func (s *site) useBlog() {
	s.run(s.db, "UPDATE languages SET name = 'Nederlands' WHERE code = 'nl'", "UPDATE posts SET slug = 'new' WHERE id = 2")
	s.want("Nederlands", "SELECT name FROM posts JOIN languages ON code = language WHERE slug = 'new'")
	if _, err := s.db.Exec("INSERT INTO posts (id, author) VALUES (3, 3)"); !dialect.IsDuplicate(err) {
		s.Errorf("a second row with a small ID gave %v", err)
	}
	conn, err := s.db.Conn(ctx)
	s.ok(err)
	defer conn.Close()
	if s.kind == testserver.SQLite {
		s.ok(failure(conn.ExecContext(ctx, "PRAGMA foreign_keys = 1")))
	}
	s.ok(failure(conn.ExecContext(ctx, "DELETE FROM posts WHERE id = 2")))
	s.want("1 1, 3 1", "SELECT * FROM reply_counts ORDER BY 1")
}

func (s *site) dump(dsn string) string {
	db, d := s.kind.Open(s, dsn), fleet.Of(s.db).Dialect
	tables, err := d.DDL().Tables(ctx, db)
	s.ok(err)
	var statements []string
	for _, table := range slices.Sorted(maps.Values(tables)) {
		if table == "sqlite_sequence" || strings.HasPrefix(table, "snowshard_old") { // which the operator drops
			continue
		}
		definition, err := d.DDL().Definition(ctx, db, table)
		s.ok(err)
		rows, err := dialect.Texts(ctx, db, "SELECT * FROM "+table)
		if !dialect.MayBePlaceholder(err) {
			s.ok(err)
		}
		statements = append(statements, definition...)
		var values []string
		for _, row := range rows {
			for i, text := range row {
				if row[i] = strings.ReplaceAll(text, "'", "''"); !d.SQLite {
					row[i] = strings.ReplaceAll(row[i], `\`, `\\`)
				}
			}
			values = append(values, "('"+strings.Join(row, "', '")+"')")
		}
		if values != nil {
			statements = append(statements, "INSERT INTO "+table+" VALUES "+strings.Join(values, ", "))
		}
	}
	// A lease names the machine that took it.
	host, err := os.Hostname()
	s.ok(err)
	return strings.ReplaceAll(strings.Join(statements, ";\n")+";\n", "'"+host, "'app")
}
