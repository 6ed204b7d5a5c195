package migrations_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

// plan is the tree of a statement.
func (s *site) plan(query string) string {
	s.Helper()
	plan, err := s.cluster.Explain(ctx, query)
	s.ok(err)
	return plan.Tree
}

func (s *site) wantLookup(column, value string, rows int) {
	s.Helper()
	query := "SELECT COUNT(*) FROM orders WHERE " + column + " = " + value
	s.want(rows, query)
	if plan := s.plan(query); !strings.Contains(plan, "snowshard_global_orders") {
		s.Errorf("the plan is\n%s", plan)
	}
	s.wantProblems()
}

// inDirectories runs a statement, past the router, on each directory of a global index, and adds up what it reads.
func (s *site) inDirectories(format string) (rows int) {
	for database, db := range s.direct {
		for _, table := range s.tables(database, "^snowshard_global_") {
			rows += len(s.rows(db, fmt.Sprintf(format, table)))
		}
	}
	return rows
}

func TestAGlobalIndexLastsThroughATablesLife(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 3, noRules)
		s.run(s.ddl, "CREATE TABLE orders (id BIGINT NOT NULL PRIMARY KEY, user_id BIGINT, total INT, tracking VARCHAR(9))",
			"INSERT INTO orders VALUES (1, 1, 0, 'a'), (2, 2, 0, 'a'), (3, 3, 0, NULL)")
		index := "CREATE INDEX by_tracking ON orders (tracking) COMMENT 'global'"
		if k == testserver.SQLite {
			index = "CREATE INDEX by_tracking ON orders (tracking /* global */)"
		}
		s.run(s.ddl, index)
		s.ok(migrations.Adopt(ctx, s.cluster, sharding.Table{Name: "orders", Key: "user_id"}))
		for user := range 6 {
			s.insert("INSERT INTO orders (user_id, total, tracking) VALUES (?, 7, 'a')", user)
		}
		s.wantLookup("tracking", "'a'", 8)

		s.run(s.db, "ALTER TABLE orders RENAME COLUMN tracking TO code", "ALTER TABLE orders ADD COLUMN note TEXT")
		if k != testserver.SQLite {
			s.run(s.db, "ALTER TABLE orders MODIFY code VARCHAR(20) COLLATE utf8mb4_bin")
			if shown := s.rows(s.db, "SHOW CREATE TABLE orders"); !strings.Contains(shown[0], "(`code`) COMMENT 'global'") {
				t.Errorf("the table is shown as %s", shown)
			}
		}
		s.wantLookup("code", "'a'", 8)

		s.inDirectories("DELETE FROM %s WHERE snowshard_owner = 1")
		s.inDirectories("UPDATE %s SET snowshard_owner = 3 WHERE snowshard_owner = 2")
		s.wantProblems("directory .* 2 rows, such as those with 'a'", "directory .* 1 entries, such as 'a'")
		s.ok(migrations.Reindex(ctx, s.cluster, "orders"))
		s.wantLookup("code", "'a'", 8)

		s.setClock(april.AddDate(0, 1, 0))
		s.ok(migrations.Maintain(ctx, s.cluster))
		s.insert("INSERT INTO orders (user_id, total, code) VALUES (1, 7, 'a')")
		may := time.Date(2025, time.May, 1, 0, 0, 0, 0, time.UTC)
		_, err := migrations.Prune(ctx, s.cluster, migrations.Retention{Tables: []string{"orders"}, Before: may, Apply: true})
		s.ok(err)
		s.wantLookup("code", "'a'", 3)

		s.run(s.db, "CREATE INDEX by_total ON orders (total) COMMENT 'global'")
		s.wantLookup("total", "0", 3)
		s.run(s.db, map[bool]string{true: "DELETE FROM orders", false: "TRUNCATE orders"}[k == testserver.SQLite])
		if n := s.inDirectories("SELECT 1 FROM %s"); n != 0 {
			t.Errorf("an empty table has %d entries", n)
		}
		for _, name := range []string{"by_total", "by_tracking"} {
			s.run(s.db, "DROP INDEX "+name+map[bool]string{false: " ON orders"}[k == testserver.SQLite])
		}
		s.wantTables("^snowshard_global_")
	}, testserver.MySQL, testserver.SQLite)
}

func TestAGlobalIndexThatCannotBeKeptIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t, testserver.SQLite, 2)
	s.run(s.ddl, createOrders)
	s.refused(failure(s.db.Exec("CREATE INDEX a ON orders (total + 1) COMMENT 'global'")), "index a generated column")
	s.refused(failure(s.db.Exec("CREATE INDEX a ON orders (total) COMMENT 'global' WHERE total > 0")), "partial")
	one := s.reopen(func(cfg *sharding.Config) { cfg.Commit = sharding.OneDatabase })
	one.refused(failure(one.db.Exec("CREATE INDEX a ON orders (total) COMMENT 'global'")), "make it a plain index")
	s.wantProblems()
}
