package migrations_test

import (
	"database/sql"
	"fmt"
	"testing"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/sqlstore"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

func TestSQLCannotDestroyTheLibrarysTables(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2)
		s.run(s.ddl, createOrders, "CREATE TABLE notes (name VARCHAR(64), snowshard_version INT)")
		s.order(1)
		for _, db := range []*sql.DB{s.db, s.ddl} {
			for _, statement := range []string{
				"DROP TABLE snowshard_catalog", "drop table if exists notes, `SNOWSHARD_IDENTITY` cascade",
				"DROP TABLE main.snowshard_identity",
				"TRUNCATE snowshard_decisions", "TRUNCATE TABLE snowshard_id_workers", "DELETE FROM snowshard_id_workers",
				"RENAME TABLE snowshard_catalog TO old", "ALTER TABLE snowshard_identity DROP name",
				"CREATE OR REPLACE TABLE snowshard_member (n INT)",
				"/* reset */ DELETE FROM snowshard_identity WHERE id > 0", "DELETE i FROM notes n JOIN snowshard_identity i",
				"WITH one AS (SELECT 1) UPDATE snowshard_identity SET name = ''", "REPLACE INTO snowshard_identity VALUES (1, '', '')",
				"SELECT 1; DELETE FROM snowshard_identity", "DELETE i FROM notes a JOIN notes b ON 1 = 1, snowshard_identity i",
			} {
				s.refused(failure(db.Exec(statement)), "the library's own tables")
			}
			if k != testserver.SQLite {
				s.refused(failure(db.Exec("DROP DATABASE IF EXISTS "+s.schema(0)+";")), "is home")
				s.run(db, "UPDATE notes a JOIN notes b ON a.snowshard_version = b.snowshard_version SET a.name = b.name",
					"DELETE FROM notes ORDER BY snowshard_version LIMIT 0")
			}
			s.refused(failure(db.Exec("DROP TABLE orders_202504")), "physical table of orders")
			s.run(db, "INSERT INTO notes (name, snowshard_version) SELECT name, 1 FROM snowshard_identity",
				"UPDATE notes SET snowshard_version = 2, name = 'snowshard_catalog'",
				"DELETE FROM notes WHERE name IN (SELECT name FROM snowshard_identity)")
		}
		s.want(2, "SELECT COUNT(*) FROM notes")
		s.reopen().wantProblems()

		ids, err := idgen.New(ctx, idgen.Config{Worker: sqlstore.Leases(s.db, sqlstore.Config{Driver: k.Driver()}), Now: s.cfg.Now})
		s.ok(err)
		s.ok(ids.Close())
	})
}

// The statements are those of golang-migrate's Drop.
func TestDroppingEveryListedTableResetsTheFleet(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		list := "SHOW TABLES LIKE '%'"
		if k == testserver.SQLite {
			list = "SELECT name FROM sqlite_master WHERE type = 'table';"
		}
		s := plainShop(t, k)
		s.ok(migrations.Adopt(ctx, s.cluster, rules...))
		s = s.reopen(func(cfg *sharding.Config) { cfg.Tables = rules })
		for range 2 {
			s.run(s.ddl, "CREATE TABLE schema_migrations (version BIGINT)")
			s.order(1)
			tables := s.rows(s.ddl, list)
			if fmt.Sprint(tables) != "[items orders schema_migrations]" {
				t.Fatalf("the tables are %v", tables)
			}
			for _, table := range tables {
				s.run(s.ddl, "DROP TABLE IF EXISTS `"+table+"`")
			}
			s.wantTables("^(orders|items|schema)")
			if s = s.reopen(); len(s.rows(s.ddl, list)) > 0 {
				t.Errorf("%v are left", s.rows(s.ddl, list))
			}
			s.run(s.ddl, createOrders, createItems)
			s.want(0, "SELECT COUNT(*) FROM orders")
			s.wantProblems()
		}
	})
}

func TestTheServerFiltersTheListOfTables(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 1)
		s.run(s.ddl, createOrders, "CREATE TABLE notes (n INT)", "CREATE VIEW one AS SELECT 1")
		for query, want := range map[string]string{
			"SHOW TABLES": "[notes one orders]", "show tables like 'ord%';": "[orders]", "SHOW TABLES LIKE 'ORDERS'": "[]",
			"SHOW FULL TABLES FROM " + s.schema(0) + " WHERE Table_type = 'BASE TABLE'": "[notes BASE TABLE orders BASE TABLE]",
		} {
			if got := fmt.Sprint(s.rows(s.ddl, query)); got != want {
				t.Errorf("%s gave %s, want %s", query, got, want)
			}
		}
		var name string
		err := s.ddl.QueryRowContext(sharding.WithDatabase(ctx, "db0"), "SHOW TABLES LIKE 'orders%05'").Scan(&name)
		if err != nil || name != "orders_202505" {
			t.Errorf("one database lists %q, %v", name, err)
		}
	}, servers...)
}
