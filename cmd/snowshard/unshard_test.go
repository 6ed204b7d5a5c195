package main

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestUnshardFromTheCommandLine(t *testing.T) {
	s, k, config := shell{T: t}, testserver.SQLite, filepath.Join(t.TempDir(), "fleet.yaml")
	t.Setenv(configVariable, config)
	home := k.NewDatabase(t)
	s.write(config, fmt.Sprintf("driver: sqlite3\ncatalog_trust: 100ms\n"+
		"tables: [{name: orders, key: user_id}, {name: items, parent: order_id}]\n"+
		"databases: [{name: db0, dsn: %q}, {name: db1, dsn: %q}]\n", home, k.NewDatabase(t)))
	s.run(0, "", "sql|--write|-e|CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT); "+
		"CREATE TABLE items (id BIGINT PRIMARY KEY, order_id BIGINT); INSERT INTO orders (user_id) VALUES (1), (2), (3), (4)")

	s.run(0, "Examples:\n  snowshard unshard", "unshard|--help")
	s.run(exitUsage, "at least 1", "unshard")
	s.run(exitUsage, "no dry run", "unshard|--abort|--dry-run")
	s.run(exitProblems, "^orders: items is placed by its IDs.*\n  Fix: unshard items with it", "unshard|orders|--dry-run")
	s.run(0, "copy about 4 rows", "unshard|orders|items|--dry-run")
	s.run(0, "Nothing to do", "unshard|--abort")
	s.run(0, "^Unsharded: items\ncopying.*switched, after a pause", "unshard|items")
	s.run(0, "No sharded table is left", "unshard|orders|--rate|1000")
	s.run(exitFailed, "cannot be undone", "unshard|orders|--abort")
	s.run(0, "", "check")

	// What it says to run leaves home as if it had never had the library.
	var printed struct{ Removal []string }
	if err := json.Unmarshal([]byte(s.run(0, "", "unshard|orders|--json")), &printed); err != nil {
		t.Fatal(err)
	}
	db := k.Open(t, home)
	for _, statement := range printed.Removal {
		if _, err := db.Exec(statement); err != nil {
			t.Error(err)
		}
	}
	left, err := dialect.Texts(t.Context(), db, "SELECT name FROM sqlite_master UNION ALL SELECT SUM(user_id) FROM orders ORDER BY 1")
	if got := fmt.Sprint(left); err != nil || got != "[[10] [items] [orders] [sqlite_sequence]]" {
		t.Errorf("home has %s: %v", got, err)
	}
}
