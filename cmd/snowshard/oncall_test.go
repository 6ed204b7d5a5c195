package main

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

// newFleet writes the config of two empty databases, and returns the arguments that name it.
func newFleet(t *testing.T, k testserver.Kind, dsnOptions string, settings ...string) (s shell, args string, direct []*sql.DB) {
	config := fmt.Sprintf("driver: %s\ncatalog_trust: 1s\ntable_rows: 1\n%s\n", k.Driver(), strings.Join(settings, "\n")) +
		"tables: [{name: orders, key: user_id}, {name: items, parent: order_id}, {name: wallets, no_id: true, key: user_id}]\ndatabases:\n"
	for i := range 2 {
		dsn := k.NewDatabase(t)
		config += fmt.Sprintf("  - {name: db%d, dsn: %q}\n", i, dsn+dsnOptions)
		direct = append(direct, k.Open(t, dsn))
	}
	s, path := shell{T: t}, filepath.Join(t.TempDir(), "fleet.yaml")
	s.write(path, config)
	return s, "-c|" + path + "|", direct
}

func (s shell) exec(db *sql.DB, statements ...string) {
	s.Helper()
	for _, statement := range statements {
		if _, err := db.Exec(statement); err != nil {
			s.Fatal(err)
		}
	}
}

// migrate returns the command that applies statements as the fleet's migration of that number.
func (s shell) migrate(number int, statements ...string) string {
	dir := s.TempDir()
	s.write(filepath.Join(dir, fmt.Sprint(number, "_step.sql")), "-- +goose Up\n"+strings.Join(statements, ";\n")+";\n")
	return "migrate|--dir|" + dir
}

func TestCommandsThatLookFoundNoFleet(t *testing.T) {
	t.Parallel()
	shell{T: t}.run(0, `^snowshard version \S+`, "--version")
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s, c, direct := newFleet(t, k, "")
		s.run(exitUsage, "--dir", c+"migrate|--dir|typo")
		for _, command := range []string{
			"status", "check", "locate|orders|1", "explain|SELECT 1", s.migrate(1) + "|status", "prune|orders|--before|2025-01-01",
			"adopt|orders|--dry-run", "recover", "restore-point",
		} {
			s.run(exitFailed, "db0: there is no fleet here", c+command)
		}
		for _, db := range direct {
			if _, err := db.Exec("SELECT * FROM snowshard_identity"); err == nil {
				t.Error("a database was enrolled")
			}
		}
	}, testserver.SQLite, testserver.MySQL)
}

func TestAMistypedSQLitePathLeavesNoFile(t *testing.T) {
	t.Parallel()
	s, dir := shell{T: t}, t.TempDir()
	config := func(files ...string) string {
		text := "driver: sqlite3\ndatabases:\n"
		for i, file := range files {
			text += fmt.Sprintf("  - {name: db%d, dsn: 'file:%s?_busy_timeout=9000'}\n", i, filepath.Join(dir, file))
		}
		s.write(filepath.Join(dir, "fleet.yaml"), text)
		return "-c|" + filepath.Join(dir, "fleet.yaml") + "|"
	}
	s.run(0, "", config("a", "b")+"maintain")
	s.run(exitFailed, "typo does not exist: .*db0", config("typo", "b")+"status")
	s.run(exitFailed, "typo does not exist: .*db1", config("a", "typo")+"sql|-e|SELECT 1")
	s.run(0, "not activated", config("a", "b", "coming")+"status")
	if left, _ := filepath.Glob(filepath.Join(dir, "typo*")); len(left) > 0 {
		t.Errorf("it left %q", left)
	}
}

func TestMigrateReportsOnlyWhatWasCommitted(t *testing.T) {
	t.Parallel()
	s, c, _ := newFleet(t, testserver.SQLite, "")
	dir := t.TempDir()
	const head = "\ufeff-- +goose NO TRANSACTION\r\n-- +goose Up\r\nBEGIN;\r\n"
	s.write(filepath.Join(dir, "1_whole.sql"), head+"CREATE TABLE notes (n INT);\r\nCOMMIT;\r\n")
	s.write(filepath.Join(dir, "2_open.sql"), head+"INSERT INTO notes VALUES (1);\r\n")
	s.run(exitFailed, "^applied +1_whole.sql\nsnowshard: .*rolled back", c+"migrate|--dir|"+dir)
}

func TestADryRunListsEveryObstacle(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s, c, direct := newFleet(t, k, "")
		s.run(0, "Nothing to do", c+"maintain")
		s.exec(direct[0], "CREATE TABLE users (id INTEGER PRIMARY KEY)", "CREATE VIEW some AS SELECT id FROM users",
			"CREATE TABLE posts (id INTEGER PRIMARY KEY, user_id INTEGER, score DOUBLE, FOREIGN KEY (user_id) REFERENCES users (id))",
			"CREATE TABLE logs (id INTEGER PRIMARY KEY)", "INSERT INTO users VALUES (-4)", "INSERT INTO logs VALUES (4)")
		count := map[testserver.Kind]string{testserver.SQLite: "5 obstacles", testserver.MySQL: "6 obstacles"}[k] // user_id is narrow
		out := s.run(exitProblems, count, c+"adopt|--dry-run|users:id=id|posts:key=score,parent=topic_id|absent:id=id|logs:id=id")
		for _, want := range []string{"view some", "key score", "topic_id", "ID -4", "absent: there is no plain"} {
			if !strings.Contains(out, want) {
				t.Errorf("%q is not in\n%s", want, out)
			}
		}
		s.run(0, `^\[\]`, c+"adopt|--dry-run|--json|logs:id=id")
		s.run(0, `Nothing stands.*New IDs of logs.*layout: compact.*idgen.ID.*json:",string"`, c+"adopt|--dry-run|logs:id=id")
		s.exec(direct[0], "SELECT * FROM logs")
		s.run(0, "Adopted", c+"adopt|logs:id=id")
		s.exec(direct[0], map[testserver.Kind]string{testserver.SQLite: "DROP INDEX logs", testserver.MySQL: "DROP VIEW logs"}[k])
		s.run(0, "Made: the placeholder logs", c+"maintain")
	}, testserver.SQLite, testserver.MySQL)
}

func TestMistakesAreMendedOrCaughtEarly(t *testing.T) {
	t.Parallel()
	now := time.Now().UTC()
	month := func(offset time.Month) time.Time {
		return time.Date(now.Year(), now.Month()+offset, 1, 0, 0, 0, 0, time.UTC)
	}
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s, c, direct := newFleet(t, k, "", "since: "+month(-1).Format(time.DateOnly))
		s.run(0, "applied", c+s.migrate(1, "CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT)",
			"CREATE INDEX who ON orders (user_id)",
			"CREATE TABLE items (id BIGINT PRIMARY KEY, order_id BIGINT)", "CREATE TABLE wallets (user_id BIGINT PRIMARY KEY)"))
		s.run(exitFailed, "items: .*order_id is 1, .*auto-increment", c+s.migrate(2, "INSERT INTO items (order_id) VALUES (1)"))
		s.run(0, `every database:\n  \w+_\d{6}\n  \w+_\d{6}\n$`, c+"prune|orders|items|--before|"+month(0).Format(time.DateOnly))

		present, coming := month(0).Format("orders_200601"), month(1).Format("orders_200601")
		s.exec(direct[0], "DROP TABLE "+coming) // the model of new periods
		s.exec(direct[1], "DROP TABLE "+present, "DROP TABLE wallets_all")
		s.run(exitFailed, "Made: db0."+coming+"\n.*dropped db1."+present+", db1.wallets_all.*--remake", c+"maintain")
		s.run(0, "Made: db1."+present+", db1.wallets_all", c+"maintain|--remake")
		s.run(0, `^\[\]`, c+"check|--json")
	}, testserver.SQLite, testserver.MySQL)
}
