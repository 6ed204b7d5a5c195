package main

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestSplitFromTheCommandLine(t *testing.T) {
	s, server := shell{T: t}, testserver.Start(t, testserver.MariaDB, testserver.BinlogArgs(testserver.MariaDB, 1)...)
	dir := t.TempDir()
	t.Setenv(configVariable, filepath.Join(dir, "fleet.yaml"))
	dsns := []string{server.NewDatabase(t), server.NewDatabase(t), server.NewDatabase(t), server.NewDatabase(t)}
	list := func(databases ...int) {
		config := "driver: mysql\nall_shards: true\ncatalog_trust: 100ms\ntables: [{name: orders, key: user_id}]\ndatabases:\n"
		for _, i := range databases {
			config += fmt.Sprintf("  - {name: db%d, dsn: %q}\n", i, dsns[i])
		}
		s.write(filepath.Join(dir, "fleet.yaml"), config)
	}
	list(0, 1)
	s.write(filepath.Join(dir, "sql", "1_orders.sql"), "-- +goose Up\nCREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT);\n")
	s.run(0, "", "migrate|up|--dir|"+filepath.Join(dir, "sql"))
	s.run(0, "", "sql|--write|-e|INSERT INTO orders (user_id) VALUES (1), (2), (3), (4), (5), (6), (7), (8)")

	s.run(exitUsage, "at least 2", "split|db1")
	s.run(exitProblems, "^db2 is not in the config\n  Fix: list it.*db3 is not", "split|db1|db2|db3|--dry-run")
	list(0, 1, 2, 3)
	s.run(0, "db2 +1 5 9 .*db3 +3 7 11 ", "split|db1|db2|db3|--dry-run")
	s.run(0, "Nothing to do", "split|--abort")
	s.run(0, "Active: db2, db3.*copying.*switched, after a pause", "split|db1|db2|db3|--rate|1000")
	s.run(0, "db1 +retired.*db2 +1 5 9 [0-9 ]+active", "status")
	s.run(exitFailed, "cannot be undone", "split|db1|db2|db3|--abort")
	list(0, 2, 3)
	s.run(0, `"active"`, "split|db1|db2|db3|--json")
	s.run(0, "36", "sql|-e|SELECT SUM(user_id) FROM orders")
	s.run(0, "", "check")
}
