package main

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestSpreadFromTheCommandLine(t *testing.T) {
	s, k, config := shell{T: t}, testserver.SQLite, filepath.Join(t.TempDir(), "fleet.yaml")
	t.Setenv(configVariable, config)
	s.write(config, fmt.Sprintf("driver: sqlite3\ncatalog_trust: 100ms\ndatabases: [{name: db0, dsn: %q}, {name: db1, dsn: %q}]\n",
		k.NewDatabase(t), k.NewDatabase(t)))
	s.run(0, "", "sql|--write|-e|CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT); "+
		"CREATE TABLE items (id BIGINT PRIMARY KEY, order_id BIGINT); "+
		"INSERT INTO orders VALUES (1, 1), (2, 2), (3, 3); INSERT INTO items VALUES (1, 3)")
	s.run(0, "", "adopt|orders:key=user_id|items:parent=order_id")

	s.run(0, "Examples:\n  snowshard spread", "spread|--help")
	s.run(exitUsage, "at least 1", "spread")
	s.run(exitProblems, "^items: its rows must lie with their parents.*\n  Fix: name that table too", "spread|items|--dry-run")
	s.run(0, "copy about 4 rows.*items +with their parents in orders\norders +by their key user_id", "spread|orders|--dry-run")
	s.run(0, "Nothing to do", "spread|--abort")
	s.run(0, "^Spread: orders\n.*copying.*switched, after a pause", "spread|orders|--rate|1000")
	s.run(0, "no rows to spread", "spread|orders|items|--dry-run")
	s.run(0, "", "check")
}
