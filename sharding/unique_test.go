package sharding_test

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"

	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

var uniqueSeed = flag.Uint64("unique-seed", 1, "seed of the random history on unique indexes")

// newUniqueShop has two periods of these tables, each of which is given by its columns.
func newUniqueShop(tb testing.TB, k testserver.Kind, commit sharding.CommitMode, tables map[sharding.Table]string) *shop {
	s := newShop(tb, k, func(cfg *sharding.Config) {
		cfg.Tables, cfg.Since, cfg.Commit, cfg.CatalogTrust = nil, today.AddDate(0, -1, -10), commit, time.Second
		for table := range tables {
			cfg.Tables = append(cfg.Tables, table)
		}
	})
	for table, columns := range tables {
		s.create("CREATE TABLE " + table.Name + " (" + columns + ")")
	}
	return s
}

// sound checks that every row has its entries, and every entry its row.
func (s *shop) sound() {
	s.Helper()
	problems, err := migrations.Check(context.Background(), s.cluster)
	if s.ok(err); problems != nil {
		s.Fatalf("Check found %v", problems)
	}
}

func accountTables(k testserver.Kind) map[sharding.Table]string {
	email, pair := "email VARCHAR(20) COLLATE utf8mb4_unicode_ci", "UNIQUE (code(2), n)"
	if k == testserver.SQLite {
		email, pair = "email VARCHAR(20) COLLATE NOCASE", "UNIQUE (code, n)"
	}
	return map[sharding.Table]string{
		{Name: "accounts"}: "id BIGINT NOT NULL PRIMARY KEY, " + email + ", code VARCHAR(9) DEFAULT 'xy1', n INT, hits INT, " +
			"UNIQUE (email), " + pair,
		{Name: "purses", Key: "owner"}: "id BIGINT NOT NULL PRIMARY KEY, owner BIGINT, n INT, hits INT, UNIQUE (owner, n)",
		{Name: "cards", Key: "owner", NoID: true}: "owner BIGINT NOT NULL, n INT NOT NULL, " + email +
			", PRIMARY KEY (owner, n), UNIQUE (email)",
	}
}

// In a template, {id} is an ID, {purse} one with its owner, and {email}, {code} and {n} are values that often clash.
var uniqueHistory = []string{
	"INSERT INTO accounts VALUES ({id}, {email}, {code}, {n}, 0)",
	"INSERT INTO accounts VALUES ({id}, {email}, {code}, {n}, 0), ({id}, {email}, {code}, {n}, 0)",
	"INSERT {ignore} INTO accounts (id, email, n) VALUES ({id}, {email}, {n}), ({id}, {email}, {n}), ({id}, {email}, {n})",
	"INSERT INTO accounts VALUES ({id}, {email}, {code}, {n}, 0), ({id}, {email}, {code}, {n}, 0) {upsert} hits = hits + 1",
	"INSERT INTO accounts VALUES ({id}, {email}, {code}, {n}, 0) {upsert email} email = {email}, n = {n}",
	"INSERT INTO accounts (id, email, hits) VALUES ({id}, UPPER({email}), 0) {upsert email} hits = hits + 1",
	"REPLACE INTO accounts VALUES ({id}, {email}, {code}, {n}, {serial})",
	"REPLACE INTO accounts VALUES ({id}, {email}, {code}, {n}, {serial}), ({id}, {email}, {code}, {n}, {serial})",
	"INSERT {ignore} INTO accounts (id, email, n) SELECT {id}, email, n FROM cards WHERE owner = {n} ORDER BY n",
	"UPDATE accounts SET email = {email} WHERE id = {id}",
	"UPDATE accounts SET email = {email}, hits = 0 WHERE email = {email}",
	"UPDATE accounts SET email = LOWER(email), code = {code} WHERE n = {n}",
	"UPDATE accounts SET n = n + 1 WHERE n < 5 {in order}",
	"UPDATE accounts SET hits = hits + 1 WHERE email IN ({email}, {email})",
	"DELETE FROM accounts WHERE id = {id}",
	"DELETE FROM accounts WHERE email = {email}",
	"DELETE FROM accounts WHERE n = {n} AND hits > 0",
	"INSERT INTO purses VALUES ({purse}, {n}, 0)",
	"INSERT INTO purses VALUES ({purse}, {n}, 0), ({purse}, {n}, 0) {upsert owner, n} hits = hits + 1",
	"REPLACE INTO purses VALUES ({purse}, {n}, {serial})",
	"UPDATE purses SET n = {n} WHERE owner = {n} AND n = {n}",
	"DELETE FROM purses WHERE hits > 0 AND n = {n}",
	"INSERT INTO cards VALUES ({n}, {n}, {email})",
	"INSERT INTO cards VALUES ({n}, {n}, {email}) {upsert} email = {email}",
	"REPLACE INTO cards VALUES ({n}, {serial}, {email})",
	"UPDATE cards SET email = {email} WHERE owner = {n} AND n = {n}",
	"DELETE FROM cards WHERE owner = {n} AND n > {n}",
}

var uniqueReads = []string{
	"SELECT * FROM accounts WHERE email = {email}",
	"SELECT COUNT(*) FROM accounts WHERE email IN ({email}, {email}) AND hits = 0",
	"SELECT id FROM accounts WHERE code = {code} AND n = {n}",
	"SELECT a.id, p.id FROM accounts a JOIN purses p ON p.n = a.n WHERE a.email = {email}",
	"SELECT * FROM purses WHERE owner = {n} AND n = {n}",
	"SELECT * FROM cards WHERE {email} = email",
}

// uniqueWriter fills templates in.
type uniqueWriter struct {
	*rand.Rand
	sqlite      bool
	ids, purses []string
	serial      int
	// anyConflict has an upsert of SQLite name no index.
	anyConflict bool
}

var uniqueBlank = regexp.MustCompile(`\{(\w+) ?([^}]*)\}`)

func (w *uniqueWriter) pick(list ...string) string { return list[w.IntN(len(list))] }

func (w *uniqueWriter) fill(templates []string) string {
	return uniqueBlank.ReplaceAllStringFunc(w.pick(templates...), func(blank string) string {
		parts := uniqueBlank.FindStringSubmatch(blank)
		w.serial++
		if w.anyConflict {
			parts[2] = ""
		}
		words := map[string][2]string{
			"ignore": {"IGNORE", "OR IGNORE"}, "in": {"ORDER BY id", "AND id = " + w.pick(w.ids...)},
			"upsert": {"ON DUPLICATE KEY UPDATE", strings.Replace("ON CONFLICT ("+parts[2]+") DO UPDATE SET", "()", "", 1)},
		}
		if word, ok := words[parts[1]]; ok && w.sqlite {
			return word[1]
		} else if ok {
			return word[0]
		}
		return map[string]string{
			"id": w.pick(w.ids...), "purse": w.pick(w.purses...), "n": fmt.Sprint(w.IntN(4)), "serial": fmt.Sprint(w.serial),
			"email": w.pick("'ann'", "'ANN'", "'ann '", "'änn'", "'bob'", "'Bob'", "'straße'", "'strasse'", "'c'", "'d'", "'e'", "NULL"),
			"code":  w.pick("'xy1'", "'xy2'", "'ab'", "'AB3'", "'q'", "NULL"),
		}[parts[1]]
	})
}

// alike runs a write on both sides, which must affect as many rows or both meet a duplicate.
func (s *shop) alike(sharded, plain runner, query string) {
	s.Helper()
	outcome := func(on runner) string {
		result, err := on.ExecContext(context.Background(), query)
		if err != nil && dialect.IsDuplicate(err) {
			return fmt.Sprintf("a duplicate of type %T", cmp.Or(errors.Unwrap(err), err)) // SQLite's is wrapped, to name the logical table
		} else if lacksCommitOrder(err) && (s.kind == testserver.SQLite || s.cfg.Commit == sharding.BestEffort) {
			return ""
		} else if err != nil {
			s.Fatalf("%s: %v", query, err)
		}
		n, err := result.RowsAffected()
		return fmt.Sprint(n, err)
	}
	got := outcome(sharded)
	if got == "" {
		return // and the reads that follow show that nothing was stored
	}
	if want := outcome(plain); got != want {
		s.Fatalf("%s gave %s, and on one table %s", query, got, want)
	}
}

func (s *shop) uniqueTransaction(w *uniqueWriter) {
	s.Helper()
	tx := s.begin()
	plain, err := s.plain.Begin()
	s.ok(err)
	defer plain.Rollback()
	undo := w.IntN(2) == 0
	for _, query := range []string{w.fill(uniqueHistory), "SAVEPOINT a", w.fill(uniqueHistory), "ROLLBACK TO a", w.fill(uniqueHistory)} {
		if strings.Contains(query, "SAVEPOINT") || strings.Contains(query, "ROLLBACK") && undo {
			s.exec(tx, query)
			s.exec(plain, query)
		} else if !strings.Contains(query, "ROLLBACK") {
			s.alike(tx, plain, query)
		}
	}
	query := w.fill(uniqueReads)
	if diff := differ(table{rows: s.query(tx, query)}, table{rows: s.query(plain, query)}, false); diff != "" {
		s.Fatalf("in a transaction, %s: %s", query, diff)
	}
	end := (*sql.Tx).Commit
	if w.IntN(4) == 0 {
		end = (*sql.Tx).Rollback
	}
	s.ok(errors.Join(end(tx), end(plain)))
}

func TestUniqueIndexesGiveTheHistoryOfOneTable(t *testing.T) {
	t.Parallel()
	play := func(t *testing.T, k testserver.Kind, commit sharding.CommitMode) {
		t.Parallel()
		s := newUniqueShop(t, k, commit, accountTables(k))
		w := &uniqueWriter{Rand: rand.New(rand.NewPCG(*uniqueSeed, 0)), sqlite: k == testserver.SQLite}
		for i := range 12 {
			w.ids = append(w.ids, fmt.Sprint(s.id(i%3, 2+i%2)))
			steered, err := s.cluster.NewID(context.Background(), "purses", i%4)
			s.ok(err)
			w.purses = append(w.purses, fmt.Sprint(s.id(idgen.Classic().Decode(steered).Shard, 2+i/4%2), ", ", i%4))
		}
		for step := 0; step < *steps && !t.Failed(); step++ {
			if step%8 == 7 {
				s.uniqueTransaction(w)
			} else {
				s.alike(s.db, s.plain, w.fill(uniqueHistory))
			}
			if s.same(w.fill(uniqueReads)); step%50 == 49 {
				for _, table := range []string{"accounts", "purses", "cards"} {
					s.same("SELECT * FROM " + table)
				}
				s.sound()
			}
		}
	}
	testserver.Each(t, func(t *testing.T, k testserver.Kind) { play(t, k, sharding.Atomic) })
	t.Run("best effort", func(t *testing.T) { play(t, testserver.MariaDB, sharding.BestEffort) })
}

func TestALookupByAUniqueValueReadsTwoTables(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		tables := accountTables(k)
		s := newUniqueShop(t, k, sharding.Atomic, map[sharding.Table]string{{Name: "accounts"}: tables[sharding.Table{Name: "accounts"}]})
		for i := range 9 {
			s.both("INSERT INTO accounts (id, email, n) VALUES (?, ?, ?)", s.id(i%3, 2+i%2), fmt.Sprint("User", i), i)
		}
		for i := range 10 {
			s.trace.take("")
			s.same("SELECT * FROM accounts WHERE email = ? ORDER BY id LIMIT 1", fmt.Sprint("USER", i))
			if sent := s.trace.take(""); len(sent) != 2 || strings.Contains(sent[1], "UNION") {
				t.Fatalf("the lookup sent %q", sent)
			}
		}
		s.same("SELECT id FROM accounts WHERE email = ?", 0) // text that is compared with a number matches otherwise
		plan, err := s.cluster.Explain(context.Background(), "SELECT id FROM accounts WHERE email = ?", "user1")
		if s.ok(err); len(plan.Steps) != 2 || !strings.Contains(plan.Tree, "entries of email") {
			t.Errorf("the plan is\n%s", plan)
		}
		verb := map[bool]string{true: "UPDATE OR IGNORE", false: "UPDATE IGNORE"}[k == testserver.SQLite]
		s.both(verb + " accounts SET email = 'a'")
	}, testserver.SQLite, testserver.MySQL)
}

func TestAnEntryHasTheValueThatItsColumnStored(t *testing.T) {
	t.Parallel()
	s := newShop(t, testserver.MariaDB, func(cfg *sharding.Config) {
		cfg.Tables = []sharding.Table{{Name: "names", Period: sharding.NoPeriod}}
		*cfg = withOptions(*cfg, "sql_mode=''")
	})
	s.create("CREATE TABLE names (id BIGINT NOT NULL PRIMARY KEY, name VARCHAR(5), n TINYINT, u INT UNSIGNED, UNIQUE (name(4), n, u))")
	for i, c := range []struct {
		values   string
		readBack bool
	}{
		{"'Ann', 127, 1", false}, {`'a\\''b ', -128, 2`, false}, {"'abcdef', 1, 3", true},
		{"'é', 1, 4", true}, {"'a', 128, 5", true}, {"'a', 1, -6", true}, {"7, 1, 7", true}, {"'a', 1, 18446744073709551616", true},
	} {
		s.trace.take("")
		s.exec(s.db, "INSERT INTO names VALUES (?, "+c.values+")", s.id(i%3, 3))
		if sent := s.trace.take("HEX.* FROM `names_all"); (sent != nil) != c.readBack {
			t.Errorf("%s sent %q", c.values, sent)
		}
	}
	s.sound()
}

func TestAnUpsertMayGiveTheRowItMeetsItsOwnValue(t *testing.T) {
	t.Parallel()
	s := newUniqueShop(t, testserver.MariaDB, sharding.Atomic, map[sharding.Table]string{
		{Name: "pairs", Period: sharding.NoPeriod}: "id BIGINT NOT NULL PRIMARY KEY, a INT UNIQUE, b INT UNIQUE",
	})
	s.both("INSERT INTO pairs VALUES (?, 1, 1)", s.id(0, 3))
	s.both("INSERT INTO pairs VALUES (?, 2, 1) ON DUPLICATE KEY UPDATE a = VALUES(a)", s.id(1, 3))
	s.same("SELECT * FROM pairs WHERE a = 2")
	// The column rounds this to 2, and a CAST to 3.
	s.both("INSERT INTO pairs VALUES (?, 2.5e0, 7) ON DUPLICATE KEY UPDATE b = 8", s.id(1, 3))
	s.same("SELECT * FROM pairs")
	s.sound()
}

func TestAnInsertLeavesItsTransactionAsOneTableWould(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newUniqueShop(t, k, sharding.Atomic, map[sharding.Table]string{
			{Name: "names", Period: sharding.NoPeriod}: "id BIGINT NOT NULL PRIMARY KEY, name VARCHAR(9) UNIQUE",
		})
		const insert = "INSERT INTO names VALUES (?, ?), (?, ?)"
		for i, level := range []sql.IsolationLevel{sql.LevelRepeatableRead, sql.LevelReadCommitted} {
			tx := s.begin(sql.TxOptions{Isolation: level})
			s.exec(tx, "SAVEPOINT a")
			s.trace.take("")
			_, err := tx.Exec(insert, s.id(0, 3), "x", s.id(1, 3), "x")
			if sent := s.trace.take("snowshard_statement"); !dialect.IsDuplicate(err) || sent != nil {
				t.Fatalf("the first statement gave %v, and sent %q", err, sent)
			}
			s.exec(tx, insert, s.id(0, 3), "y", s.id(1, 3), "z")
			// Only a read fixes the snapshot, and only at the higher level.
			for reads := range 2 {
				s.exec(s.db, insert, s.id(0, 3), nil, s.id(1, 3), nil)
				if got, want := s.number(tx, "SELECT COUNT(*) FROM names"), int64(4+2*reads*i); got != want {
					t.Errorf("at %v, read %d found %d rows, want %d", level, reads, got, want)
				}
			}
			s.exec(tx, "ROLLBACK TO a")
			s.ok(tx.Commit())
			if left := s.exec(s.db, "DELETE FROM names"); left != 4 {
				t.Errorf("%d rows were stored, want 4", left)
			}
		}
	}, servers...)
}

// Each pair is one value as the server sees it, written in two ways. The third is another.
func TestTheServerSaysWhichValuesAreEqual(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		cases := [][4]string{
			{"DECIMAL(6, 2)", "1.004", "'1'", "1.006"}, {"BIGINT UNSIGNED", "18446744073709551615", "'18446744073709551615'", "0"},
			{"FLOAT", "0.1", "0.10000000001", "-0.1"}, {"BINARY(4)", "x'00ff'", "x'00ff00'", "x'ff'"},
			{"DATETIME(3)", "'2025-01-02 03:04:05'", "20250102030405", "'2025-01-02 03:04:05.001'"},
			{"TIMESTAMP NULL", "'2025-01-02 03:04:05'", "'2025-1-2 3:4:5'", "'2025-01-03'"}, {"ENUM('a', 'b')", "'a'", "'A'", "'b'"},
			{"CHAR(5) COLLATE latin1_swedish_ci", "'é'", "'É '", "'ö'"}, {"VARCHAR(5) COLLATE utf8mb4_bin", "'😀'", "'😀 '", "'😁'"},
		}
		if k == testserver.MariaDB {
			cases = append(cases, [4]string{"LONGTEXT", "REPEAT('a', 4000)", "REPEAT('A', 4000)", "REPEAT('a', 4001)"},
				[4]string{"VARCHAR(5) COLLATE utf8mb4_uca1400_as_ci", "'é'", "'É  '", "'e'"})
		}
		columns := "id BIGINT NOT NULL PRIMARY KEY, hits INT DEFAULT 0, name VARCHAR(9), gone INT, " +
			"live VARCHAR(9) AS (IF(gone IS NULL, name, NULL)) VIRTUAL, UNIQUE (live)"
		for i, c := range cases {
			columns += fmt.Sprintf(", c%d %s, UNIQUE (c%[1]d)", i, c[0])
		}
		s := newUniqueShop(t, k, sharding.Atomic, map[sharding.Table]string{{Name: "things", Period: sharding.NoPeriod}: columns})
		for i, c := range append(cases, [4]string{"", "'n'", "'N'", "'m'"}) {
			column := fmt.Sprint("c", i)
			if i == len(cases) {
				column = "name"
			}
			for j, value := range []string{c[1], c[2], c[3]} {
				insert := fmt.Sprintf("INSERT INTO things (id, %s) VALUES (%%d, %s)", column, value)
				s.alike(s.db, s.plain, fmt.Sprintf(insert, s.id(j, 3)))
				s.alike(s.db, s.plain, fmt.Sprintf(insert, s.id((j+1)%3, 3))+" ON DUPLICATE KEY UPDATE hits = hits + 1")
				s.same("SELECT id FROM things WHERE " + column + " = " + value)
			}
		}
		s.both("UPDATE things SET gone = 1 WHERE name = 'n'")
		s.both("INSERT INTO things (id, name) VALUES (?, 'n')", s.id(1, 3))
		s.same("SELECT id, hits FROM things")
		s.sound()
		s.both("DELETE FROM things")
		s.sound()
	}, servers...)
}
