package migrations_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

func withOptions(options string) func(*sharding.Config) {
	return func(cfg *sharding.Config) {
		cfg.Databases = slices.Clone(cfg.Databases)
		for i := range cfg.Databases {
			cfg.Databases[i].DSN += "&" + options
		}
	}
}

// wantLike compares every physical table of orders with a plain table at home.
func (s *site) wantLike(plain string, tables int) {
	s.Helper()
	want := s.rows(s.direct[0], "SHOW CREATE TABLE "+plain)[0]
	for database, db := range s.direct {
		for _, table := range s.tables(database, "^orders_") {
			// MySQL repeats a column's character set once it has been stated, and its default tablespace once it has altered a table.
			spell := strings.NewReplacer(table, plain, " CHARACTER SET utf8mb4", "", " /*!50100 TABLESPACE `innodb_system` */", "").Replace
			if got := s.rows(db, "SHOW CREATE TABLE "+table)[0]; spell(got) != spell(want) {
				s.Errorf("db%d.%s is\n%s\nwant\n%s", database, table, got, want)
			}
			tables--
		}
	}
	if tables != 0 {
		s.Errorf("%d physical tables are missing", tables)
	}
}

func TestANewPeriodIsAnExactCopyUnderAnySettings(t *testing.T) {
	const create = `CREATE TABLE %s (id BIGINT NOT NULL PRIMARY KEY, user_id BIGINT, path VARCHAR(20) DEFAULT 'a\\b''\n' COMMENT '注文',
		ratio FLOAT, due TIMESTAMP NOT NULL DEFAULT '2030-01-01 12:00:00', sent DATE DEFAULT '0000-00-00',
		KEY by_user (user_id) USING BTREE) DEFAULT CHARSET utf8mb4 COLLATE utf8mb4_bin COMMENT 'c:\\orders' ROW_FORMAT=COMPACT`
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2, noRollover)
		lax := s.reopen(withOptions("sql_mode=''"))
		lax.run(lax.ddl, fmt.Sprintf(create, "orders"), fmt.Sprintf(create, "plain"))
		settings := []string{
			"sql_mode=ANSI", "sql_mode='NO_BACKSLASH_ESCAPES,TRADITIONAL'&time_zone='-09:30'", "charset=latin1&sql_quote_show_create=0",
		}
		if k == testserver.MariaDB {
			settings = append(settings, "sql_mode=MSSQL", "sql_mode='MYSQL323,NO_TABLE_OPTIONS,NO_FIELD_OPTIONS,NO_KEY_OPTIONS'")
		}
		for i, options := range settings {
			other := s.reopen(withOptions(options))
			s.setClock(april.AddDate(0, i+1, 0))
			s.ok(migrations.Maintain(ctx, other.cluster))
			s.wantLike("plain", 2*(4+i))
			other.wantProblems()
		}
	}, servers...)
}

func TestDDLFollowsItsConnectionsSettings(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2, noRollover)
		conn, err := s.ddl.Conn(ctx)
		s.ok(err)
		defer conn.Close()
		s.ok(failure(conn.ExecContext(ctx, "SET time_zone = ?, sql_mode = ''", "+05:45")))
		for _, table := range []string{"orders", "plain"} {
			for _, ddl := range []string{
				"CREATE TABLE %s (id BIGINT NOT NULL PRIMARY KEY, user_id BIGINT, note VARCHAR(9), " +
					"made TIMESTAMP NULL DEFAULT '2029-01-01 12:00:00')",
				"INSERT INTO %s (id, user_id, note) VALUES (0, 1, 'too long')",
				"ALTER TABLE %s ADD due TIMESTAMP NULL DEFAULT '2030-01-01 12:00:00', ADD sent DATE DEFAULT '0000-00-00'",
				"ALTER TABLE %s MODIFY note VARCHAR(3)",
			} {
				s.ok(failure(conn.ExecContext(ctx, fmt.Sprintf(ddl, table))))
			}
		}
		s.setClock(april.AddDate(0, 1, 0))
		s.ok(migrations.Maintain(ctx, s.cluster))
		s.wantLike("plain", 8)
		s.want("too", "SELECT note FROM orders")
		// Another connection is as strict as ever.
		if _, err := s.ddl.Exec("ALTER TABLE orders MODIFY note VARCHAR(1)"); err == nil {
			t.Error("one connection's sql_mode let another cut values short")
		}
	}, servers...)
}

func TestACheckMayHaveTheLongestName(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2, noRollover)
		// They differ only past the point at which a name is cut.
		low, high := strings.Repeat("c", 57)+"low", strings.Repeat("c", 60)+"high"
		s.run(s.ddl, "CREATE TABLE orders (id BIGINT NOT NULL PRIMARY KEY, user_id BIGINT, total INT, "+
			"CONSTRAINT "+low+" CHECK (total > 0))",
			"ALTER TABLE orders ADD CONSTRAINT "+high+" CHECK (total < 10)")
		s.setClock(april.AddDate(0, 2, 0))
		s.ok(migrations.Maintain(ctx, s.cluster))
		s.wantProblems()
		stores := func(total int) bool {
			return failure(s.db.Exec("INSERT INTO orders (user_id, total) VALUES (1, ?)", total)) == nil
		}
		if stores(0) || !stores(5) || stores(10) {
			t.Error("the checks do not hold in a new period")
		}
		if s.run(s.ddl, "ALTER TABLE orders DROP CONSTRAINT "+low); !stores(0) || stores(10) {
			t.Error("DROP CONSTRAINT did not drop the one check")
		}
	}, servers...)
}
