package migrations_test

import (
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// twin is a site in which p and c are sharded and r is a reference table, beside one plain database.
type twin struct {
	*site
	plain *sql.DB
}

func newTwin(t *testing.T, k testserver.Kind, changes ...func(*sharding.Config)) twin {
	s, option := unopened(t, k, 2), ""
	if k == testserver.SQLite {
		option = "&_foreign_keys=1"
	}
	for i := range s.cfg.Databases {
		s.cfg.Databases[i].DSN += option
	}
	s.cfg.Tables, s.cfg.Since = []sharding.Table{{Name: "p"}, {Name: "c"}, {Name: "r", Reference: true}}, january
	return twin{s.reopen(changes...), k.Open(t, k.NewDatabase(t)+option)}
}

// withIDs replaces each @dmn with the nth ID of database d in the month m after January.
func withIDs(text string) string {
	return regexp.MustCompile(`@\d\d\d`).ReplaceAllStringFunc(text, func(m string) string {
		at := january.AddDate(0, int(m[2]-'0'), 0).Add(time.Duration(m[3]-'0') * time.Second)
		id, _ := idgen.Classic().Compose(idgen.Parts{Time: at, Shard: int(m[1] - '0')})
		return fmt.Sprint(int64(id))
	})
}

// both wants the same count or the same error from the two.
func (s twin) both(statement string, args ...any) {
	s.Helper()
	outcome := func(db *sql.DB) string {
		result, err := db.Exec(withIDs(statement), args...)
		if err != nil {
			return regexp.MustCompile(`^(Error \d+).*`).ReplaceAllString(err.Error(), "$1")
		} else if strings.HasPrefix(statement, "CREATE") {
			return ""
		}
		return fmt.Sprint(result.RowsAffected())
	}
	if got, want := outcome(s.db), outcome(s.plain); got != want {
		s.Errorf("%s %q gave %s, want %s", statement, args, got, want)
	}
}

func (s twin) script(statements ...string) {
	s.Helper()
	for _, statement := range statements {
		s.both(statement)
	}
}

func (s twin) sameRows(tables ...string) {
	s.Helper()
	for _, table := range tables {
		got, want := s.rows(s.db, "SELECT * FROM "+table+" ORDER BY 1"), s.rows(s.plain, "SELECT * FROM "+table+" ORDER BY 1")
		if !slices.Equal(got, want) {
			s.Errorf("%s has %q, want %q", table, got, want)
		}
	}
	s.wantProblems()
}

func TestSQLiteMatchesChildrenAsTheirParentCompares(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ parent, child, one, other, spelled string }{
		{"id INTEGER PRIMARY KEY, a TEXT UNIQUE", "TEXT COLLATE NOCASE", "'x'", "'X'", "'x'"},
		{"id INTEGER PRIMARY KEY, a TEXT COLLATE NOCASE UNIQUE", "TEXT", "'x'", "'y'", "'X'"},
		{"id INTEGER PRIMARY KEY, a TEXT COLLATE RTRIM UNIQUE", "TEXT COLLATE NOCASE", "'x'", "'X'", "'x '"},
		{"id INTEGER PRIMARY KEY, a INTEGER UNIQUE", "TEXT", "2", "3", "'02'"},
		{"a INTEGER PRIMARY KEY", "TEXT", "2", "3", "'02'"},
	} {
		for _, action := range []string{"CASCADE", "SET NULL", "RESTRICT", "NO ACTION"} {
			s := newTwin(t, testserver.SQLite)
			s.script("CREATE TABLE h ("+c.parent+")",
				fmt.Sprintf("CREATE TABLE c (id BIGINT PRIMARY KEY, a %s REFERENCES h (a) ON DELETE %s ON UPDATE %[2]s)", c.child, action),
				"INSERT INTO h (a) VALUES ("+c.one+"), ("+c.other+")", "INSERT INTO c VALUES (@031, "+c.spelled+"), (@131, "+c.other+")",
				"UPDATE h SET a = 7 WHERE a = "+c.other)
			s.sameRows("h", "c")
			s.both("DELETE FROM h WHERE a = " + c.one)
			s.sameRows("h", "c")
		}
	}
}

func TestAKeysValueIsLookedUpInItsColumnsCharacterSet(t *testing.T) {
	for _, charset := range []string{"latin1", "utf8mb3"} {
		t.Run(charset, func(t *testing.T) {
			each(t, func(t *testing.T, k testserver.Kind) {
				s, code := newTwin(t, k), "code VARCHAR(5) CHARACTER SET "+charset
				s.script("CREATE TABLE p (id BIGINT PRIMARY KEY, "+code+" UNIQUE)", "CREATE TABLE r ("+code+" PRIMARY KEY)",
					"CREATE TABLE c (id BIGINT PRIMARY KEY, "+code+", FOREIGN KEY (code) REFERENCES p (code) ON DELETE CASCADE)",
					"INSERT INTO p VALUES (@031, 'é'), (@131, '?'), (@132, 'a')",
					"INSERT IGNORE INTO c VALUES (@031, '😀'), (@131, '😀x'), (@132, 'a')",
					"INSERT INTO c VALUES (@032, '😀')", "INSERT INTO c VALUES (@032, '😀x')",
					"INSERT INTO c VALUES (@034, X'C3A9')", "INSERT INTO c SET id = @037, code = X'C3A9'",
					"UPDATE c SET code = X'C3A9' WHERE id = @031",
					"UPDATE c SET code = '😀' WHERE id = @132", "UPDATE IGNORE c SET code = '😀' WHERE id = @132",
					"REPLACE INTO p VALUES (@133, '😀')", "INSERT IGNORE INTO p VALUES (@134, '😀x') ON DUPLICATE KEY UPDATE code = 'b'",
					"INSERT IGNORE INTO r VALUES ('😀'), ('é')", "INSERT IGNORE INTO r VALUES ('😀a')", "INSERT INTO r VALUES (X'FC')",
					"INSERT INTO r VALUES ('😀b')", "UPDATE IGNORE r SET code = '😀c' WHERE code = 'é'")
				s.both("INSERT IGNORE INTO c VALUES (@035, ?)", "😀")
				s.both("INSERT INTO c VALUES (@036, ?)", []byte("é"))
				s.both("INSERT INTO c VALUES (@038, ?)", []byte("\xe9"))
				s.both("INSERT IGNORE INTO r VALUES (?)", []byte("😀d"))
				if charset == "latin1" {
					s.script("INSERT INTO c VALUES (@033, X'E9'), (@039, UNHEX('E9'))", "UPDATE c SET code = X'E9' WHERE id = @031")
				} else {
					s.refused(failure(s.db.Exec("INSERT INTO c (code) VALUES (X'E9')")), "no text")
				}
				s.sameRows("p", "c", "r")
			}, servers...)
		})
	}
}
