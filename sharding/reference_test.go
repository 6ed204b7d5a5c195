package sharding_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/internal/txn/control"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

// refer makes reference tables of some at home.
func (s *shop) refer(names ...string) {
	s.Helper()
	tables := make([]sharding.Table, len(names))
	for i, name := range names {
		tables[i] = sharding.Table{Name: name, Reference: true}
	}
	s.ok(migrations.Adopt(context.Background(), s.cluster, tables...))
}

// copiesAgree reads each copy of some tables over a direct connection.
func (s *shop) copiesAgree(after string, names ...string) {
	s.Helper()
	for _, name := range names {
		want := s.query(s.direct[0], "SELECT * FROM "+name)
		for i, db := range s.direct[1:] {
			if diff := differ(table{rows: s.query(db, "SELECT * FROM "+name)}, table{rows: want}, false); diff != "" {
				s.Fatalf("after %s, the copy of %s in db%d has %s", after, name, i+1, diff)
			}
		}
	}
}

func newAtlas(tb testing.TB, k testserver.Kind, options string) *shop {
	serial, text := "INT AUTO_INCREMENT PRIMARY KEY", "VARCHAR(6) COLLATE utf8mb4_unicode_ci"
	if k == testserver.SQLite {
		serial, text, options = "INTEGER PRIMARY KEY", "TEXT COLLATE NOCASE", "&_foreign_keys=1"
	}
	s := newShop(tb, k, func(cfg *sharding.Config) {
		cfg.CatalogTrust, cfg.Since = 300*time.Millisecond, today.AddDate(0, -1, -10)
		cfg.Tables = append(cfg.Tables, sharding.Table{Name: "visits"})
		for i := range cfg.Databases {
			cfg.Databases[i].DSN += options
		}
	})
	s.plain = s.steadyOracle(options)
	s.create("CREATE TABLE events (id BIGINT NOT NULL PRIMARY KEY, n BIGINT)")
	s.create("CREATE TABLE lands (id " + serial + ", name " + text + ", n INT, hits INT DEFAULT 0, UNIQUE (name))")
	s.create("CREATE TABLE rates (name " + text + " NOT NULL, n INT NOT NULL, hits INT DEFAULT 0, PRIMARY KEY (name, n))")
	s.create("CREATE TABLE regions (id INT PRIMARY KEY, n INT)")
	s.create("CREATE TABLE towns (id INT PRIMARY KEY, region INT, hits INT DEFAULT 0, " +
		"FOREIGN KEY (region) REFERENCES regions (id) ON DELETE CASCADE ON UPDATE SET NULL)")
	s.create("CREATE VIEW busy AS SELECT * FROM lands WHERE hits > 0")
	for i := range 12 {
		s.both("INSERT INTO events VALUES (?, ?)", s.id(i%3, 2+i%2), i%5)
	}
	s.refer(atlas...)
	return s
}

var atlas = []string{"lands", "rates", "regions", "towns"}

// The blanks are those of uniqueHistory. No statement lets a server number some rows and not others, which it may do in any way.
var referenceHistory = []string{
	"INSERT INTO lands (name, n) VALUES ({email}, {n})",
	"INSERT INTO lands (id, name, n) VALUES (NULL, {email}, {n}), (NULL, {email}, {n})",
	"INSERT {ignore} INTO lands (name, n) VALUES ({email}, {n}), ({email}, {n}), ({code}, {n})",
	"INSERT {ignore} INTO lands (id, name) VALUES ({n}, {email}), ({n} + 4, {code})",
	"INSERT INTO lands (name, n) VALUES ({email}, {n}), ({code}, {n}) {upsert} hits = hits + 1",
	"INSERT INTO lands (id, name) VALUES (1{n}, {email}) {upsert} name = {code}",
	"INSERT INTO lands (id, name) VALUES (1{n}, {code}) {upsert} id = id + 20",
	"mysql: INSERT INTO lands (id, name) VALUES (1{n}, {code}), (1{n}, {email}) {upsert} name = VALUES(name), hits = hits + 1",
	"mysql: INSERT INTO lands SET name = {code} {upsert} id = LAST_INSERT_ID(id), n = {n}",
	"REPLACE INTO lands (id, name, n) VALUES (1{n}, {email}, {serial})",
	"REPLACE INTO lands (name, n) VALUES ({code}, {serial}), ({code}, {serial})",
	"UPDATE lands SET hits = hits + 1 WHERE n = {n}",
	"UPDATE lands SET name = {email} WHERE id = 1{n}",
	"UPDATE lands SET name = UPPER(name), hits = (SELECT COUNT(*) FROM events WHERE events.n = lands.n)",
	"UPDATE lands SET id = id + 100 WHERE name = {email}",
	"UPDATE lands SET hits = 0 WHERE n IN (SELECT n FROM events WHERE n > {n})",
	"DELETE FROM lands WHERE name IN ({email}, {code})",
	"mysql: DELETE FROM lands ORDER BY hits DESC, id LIMIT 2",
	"mysql: UPDATE busy SET n = {n} WHERE n = {n}",
	"mysql: UPDATE lands l JOIN rates r ON r.name = l.name SET l.hits = r.n, r.hits = {serial} WHERE r.n = {n}",
	"mysql: UPDATE lands l JOIN events e ON e.n = l.n SET l.hits = {serial}, e.n = e.n WHERE e.n = {n}",
	"mysql: DELETE r FROM rates r JOIN events e ON e.n = r.n WHERE r.hits > 0",
	"UPDATE events SET n = {n} WHERE n IN (SELECT n FROM rates WHERE name = {email})",
	"INSERT INTO rates (name, n) VALUES (COALESCE({email}, 'z'), {n})",
	"INSERT {ignore} INTO rates (name, n) VALUES ('ann', {n}), ('strasse', {n}.6), ('ANN', '{n}')",
	"INSERT INTO rates (name, n) VALUES ('Bob', {n}), ('c', {n}) {upsert} hits = hits + 1",
	"INSERT {ignore} INTO rates (name, n) SELECT 'e', n FROM events WHERE n > {n}",
	"REPLACE INTO rates VALUES ('BOB', {n}, {serial}), ('d', {n}, {serial})",
	"UPDATE rates SET name = LOWER(name) WHERE n = {n}",
	"UPDATE rates SET hits = hits + 1 WHERE name = {email}",
	"DELETE FROM rates WHERE n = {n} AND name > {code}",
	"INSERT {ignore} INTO regions VALUES ({n}, 0), ({n}, 0)",
	"REPLACE INTO regions VALUES ({n}, {serial})",
	"UPDATE regions SET n = {n}",
	"UPDATE regions SET id = {n} WHERE id = {n}",
	"DELETE FROM regions WHERE id = {n}",
	"INSERT INTO towns (id, region) VALUES ({serial}, {n})",
	"INSERT INTO towns (id, region) SELECT {serial} * 10 + id, id FROM regions",
}

var referenceReads = []string{
	"SELECT e.id, l.* FROM events e JOIN lands l ON l.n = e.n",
	"SELECT l.id, COUNT(e.id) FROM lands l LEFT JOIN events e ON e.n = l.n GROUP BY l.id",
	"SELECT e.id, r.*, t.id FROM events e LEFT JOIN rates r ON r.n = e.n LEFT JOIN towns t ON t.region = e.n WHERE e.id = {id}",
	"SELECT id, (SELECT COUNT(*) FROM towns WHERE region = events.n) + 0 AS v FROM events ORDER BY id DESC LIMIT 5",
}

// outcome is what a write gives its caller.
func outcome(ctx context.Context, on runner, query string) string {
	result, err := on.ExecContext(ctx, query)
	if err != nil {
		return errorCode(err) + fmt.Sprint(errors.Is(err, sharding.ErrUnsupported))
	}
	n, _ := result.RowsAffected()
	id, _ := result.LastInsertId()
	if !strings.HasPrefix(query, "INSERT INTO lands (name, n) VALUES") || strings.Contains(query, "UPDATE") {
		id = 0
	}
	return fmt.Sprint(n, " rows, and the ID ", id)
}

func TestReferenceTablesGiveTheHistoryOfOneDatabase(t *testing.T) {
	t.Parallel()
	play := func(t *testing.T, k testserver.Kind, options string) {
		t.Parallel()
		s := newAtlas(t, k, options)
		w := &uniqueWriter{Rand: rand.New(rand.NewPCG(*uniqueSeed, 2)), sqlite: k == testserver.SQLite, purses: []string{""}}
		for _, id := range s.query(s.plain, "SELECT id FROM events") {
			w.ids = append(w.ids, strings.TrimSuffix(id, "|"))
		}
		for step := 0; step < *steps && !t.Failed(); step++ {
			query, serversOnly := strings.CutPrefix(w.fill(referenceHistory), "mysql: ")
			if serversOnly && w.sqlite {
				continue
			}
			s.referenceStep(w, query)
			s.copiesAgree(query, atlas...)
			s.same(w.fill(referenceReads))
		}
		for _, name := range atlas {
			s.same("SELECT * FROM " + name)
		}
		s.sound()
	}
	testserver.Each(t, func(t *testing.T, k testserver.Kind) { play(t, k, "") })
	t.Run("lax", func(t *testing.T) { play(t, testserver.MariaDB, "&sql_mode=''&clientFoundRows=true") })
}

// referenceStep runs a write alone, on the general path, or in a transaction that reads its own rows and may be rolled back.
func (s *shop) referenceStep(w *uniqueWriter, query string) {
	s.Helper()
	ctx, sharded, plain := context.Background(), runner(s.db), runner(s.plain)
	switch w.IntN(8) {
	case 0:
		ctx = control.WithGeneralPath(ctx)
	case 1, 2:
		tx := s.begin()
		other, err := s.plain.Begin()
		s.ok(err)
		sharded, plain = tx, other
		s.query(tx, "SELECT * FROM events WHERE id = "+w.pick(w.ids...)) // so that home need not be its first database
		defer func() {
			read := w.fill(referenceReads)
			if diff := differ(table{rows: s.query(tx, read)}, table{rows: s.query(other, read)}, false); diff != "" {
				s.Errorf("after %s in a transaction, %s: %s", query, read, diff)
			}
			end := []func(*sql.Tx) error{(*sql.Tx).Commit, (*sql.Tx).Rollback}[w.IntN(2)]
			s.ok(errors.Join(end(tx), end(other)))
		}()
	}
	if got, want := outcome(ctx, sharded, query), outcome(ctx, plain, query); got != want {
		s.Errorf("%s gave %s, and in one database %s", query, got, want)
	}
}

func TestAJoinToAReferenceTableStaysInOneDatabase(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		s := newAtlas(t, k, "")
		s.both("INSERT INTO lands (name, n) VALUES ('a', 1), ('b', 2)")
		id := s.id(2, 3)
		s.both("INSERT INTO events VALUES (?, 1)", id)
		const join = "SELECT e.id, l.name FROM events e LEFT JOIN lands l ON l.n = e.n "
		for query, want := range map[string]int{join + "WHERE e.id = ?": 1, join + "WHERE e.id <> ? ORDER BY e.n, e.id LIMIT 3": 3} {
			s.same(query, id)
			s.trace.take("")
			s.same(query, id)
			if sent := s.trace.take("JOIN lands|FROM lands"); len(sent) < want || !strings.Contains(strings.Join(sent, "\n"), "db2: ") ||
				strings.Contains(strings.Join(sent, "\n"), "JSON") || want == 1 && len(sent) > 1 {
				t.Errorf("%s sent %q", query, sent)
			}
		}
		if k != testserver.SQLite {
			s.same(join+"WHERE e.id = ? FOR UPDATE", id)
			if sent := s.trace.take("^db0: .*FROM lands.* FOR UPDATE"); sent == nil {
				t.Error("a lock on a row was not taken at home")
			}
		}

		// What names its rows costs no more for the rest of the table, whose values may be made by the server.
		s.trace.take("")
		s.query(s.db, "INSERT INTO lands (name, n) VALUES (SUBSTR(HEX("+map[bool]string{true: "RANDOM", false: "RAND"}[k == testserver.SQLite]+
			"() * 1e9), 1, 6), 3)"+map[bool]string{false: " RETURNING id"}[k == testserver.MySQL])
		s.exec(s.db, "UPDATE lands SET n = 4 WHERE name = ?", "a")
		s.exec(s.db, "DELETE FROM lands WHERE id = ?", 2)
		if sent := s.trace.take("WHERE TRUE"); sent != nil {
			t.Errorf("the table was compared: %q", sent)
		}
		s.copiesAgree("three writes", "lands")
		plan, err := s.cluster.Explain(t.Context(), "UPDATE lands SET n = 1 WHERE id = 1")
		if s.ok(err); !strings.Contains(plan.Tree, "Carry the changed rows of lands to its copies") {
			t.Errorf("the plan is\n%s", plan)
		}
		s.refused(s.db, "one plain INSERT", "UPDATE lands SET n = 1; UPDATE lands SET n = 2")
	})
}

func TestAForeignKeyToAReferenceTableStaysInOneDatabase(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		s := newAtlas(t, k, "")
		s.create("CREATE TABLE visits (id BIGINT NOT NULL PRIMARY KEY, region INT, " +
			"FOREIGN KEY (region) REFERENCES regions (id) ON DELETE CASCADE ON UPDATE CASCADE)")
		s.both("INSERT INTO regions VALUES (1, 0), (2, 0)")
		s.both("INSERT INTO towns VALUES (1, 1, 0)")
		s.both("INSERT INTO visits VALUES (?, 1)", s.id(2, 3))
		id := s.id(2, 3)
		s.trace.take("")
		s.both("INSERT INTO visits VALUES (?, 2)", id)
		if sent := s.trace.take("^db[01]: .*regions"); sent != nil && k != testserver.SQLite {
			t.Errorf("another database was asked: %q", sent)
		}
		if _, err := s.db.Exec("INSERT INTO visits VALUES (?, 3)", s.id(2, 3)); err == nil {
			t.Error("an orphan was stored")
		}
		for _, query := range []string{"UPDATE regions SET id = 5 WHERE id = 2", "DELETE FROM regions WHERE id = 1"} {
			s.both(query)
			s.same("SELECT v.id, r.id FROM visits v LEFT JOIN regions r ON r.id = v.region ORDER BY v.id")
			s.copiesAgree(query, "regions", "towns")
		}

		// The other way round, the library's cascade is carried as any write is.
		s.create("CREATE TABLE plaques (id INT PRIMARY KEY, visit BIGINT, FOREIGN KEY (visit) REFERENCES visits (id) ON DELETE CASCADE)")
		s.refer("plaques")
		s.both("INSERT INTO plaques VALUES (1, ?), (2, NULL)", id)
		s.both("DELETE FROM regions")
		s.same("SELECT * FROM plaques")
		s.copiesAgree("two cascades", "regions", "plaques")
	})
}

func TestACopyHasEveryByteOfItsRow(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		s := newShop(t, k, func(cfg *sharding.Config) {
			cfg.CatalogTrust, cfg.Tables = 300*time.Millisecond, []sharding.Table{{Name: "things", Reference: true}}
		})
		s.exec(s.db, "CREATE TABLE things (id CHAR(36) DEFAULT (UUID()), day DATE, f FLOAT, doc JSON, raw BLOB, "+
			"latin CHAR(2) CHARACTER SET latin1, "+
			"at TIMESTAMP(6) DEFAULT NOW(6) ON UPDATE NOW(6), twice DOUBLE AS (f * 2), n INT AUTO_INCREMENT, KEY (n), PRIMARY KEY (id, day))")
		s.exec(s.db, "CREATE TABLE audit (n INT)")
		s.exec(s.db, "CREATE TRIGGER noting AFTER UPDATE ON things FOR EACH ROW INSERT INTO audit VALUES (NEW.n)")
		rows := strings.Repeat(", ('2024-02-29', RAND(), JSON_OBJECT('a', 1.50), x'00ff', 'å')", 450)
		for _, query := range []string{
			"INSERT INTO things (day, f, doc, raw, latin) VALUES " + rows[1:],
			"UPDATE things SET f = RAND() WHERE n % 2 = 0",
			"CREATE TRIGGER moving BEFORE UPDATE ON things FOR EACH ROW SET NEW.day = NEW.day + INTERVAL 1 DAY",
			"UPDATE things SET raw = NULL WHERE n < 3",
			"DELETE FROM things WHERE n > 3",
		} {
			s.exec(s.db, query)
			s.copiesAgree(query[:20], "things")
		}
		if n := s.number(s.db, "SELECT COUNT(*) FROM audit"); n != 227 {
			t.Errorf("the trigger ran %d times, want 227", n)
		}
	}, servers...)
}

// The worlds of TestGeneratedSchemasAnswerAsOneTable, with a global index on each table and copies of the one at home.
func TestGeneratedSchemasWithCopiesAndGlobalIndexesAnswerAsOneTable(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		number := *seed + len(k.Driver())
		w := newWorld(t, k, number, false)
		w.refer("home")
		for i, table := range w.tables[:3] {
			if f := w.families[(number+5*i)%len(w.families)]; !f.unindexed && f.name != "word" {
				w.addGlobal(table.Name, f.name, f.name)
				table.unique = append(table.unique, f.name, f.name) // which has statements name it
			}
		}
		for _, templates := range [][]string{crossedReads, crossedWrites} {
			w.judgeEach(t, *from, *statements/4, 0.4, func(i int) statement { return w.statement(templates, number<<20+1<<19+i) })
		}
		w.sound()
	})
}

func TestGeneratedStatementsOnAReferenceTableAnswerAsOneTable(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		s := newStockOn(t, k, uint64(*seed), fleetShape{databases: 3, grown: true})
		s.refer("users")
		s.judge(t, *from+5_000_000, *statements/2)
	})
}
