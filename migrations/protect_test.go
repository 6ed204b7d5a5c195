package migrations_test

import (
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/sqlstore"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

// changes are statements on the table $t that every kind of server is spared.
var changes = []string{
	"DROP TABLE $t", "drop table if exists notes, `$t` cascade", "TRUNCATE $t", "TRUNCATE TABLE $t", "RENAME TABLE $t TO old",
	"RENAME TABLE notes TO old, old TO $t", "ALTER TABLE notes RENAME TO $t", "ALTER TABLE notes ADD n INT, RENAME $t",
	"ALTER TABLE $t RENAME old", "ALTER TABLE $t DROP name", "ALTER TABLE notes EXCHANGE PARTITION p WITH TABLE $t",
	"CREATE OR REPLACE TABLE $t (n INT)", "CREATE TEMPORARY TABLE $t (n INT)", "CREATE UNIQUE INDEX i ON $t (id)", "DROP INDEX i ON $t",
	"CREATE TABLE child (n BIGINT REFERENCES $t (id))", "CREATE VIEW v AS SELECT * FROM notes JOIN ($t)",
	"CREATE TRIGGER g BEFORE INSERT ON $t FOR EACH ROW BEGIN SELECT 1; END",
	"CREATE TRIGGER g AFTER DELETE ON notes FOR EACH ROW BEGIN SELECT 1; DELETE FROM $t; END",
	"INSERT INTO $t (id) VALUES (1)", "INSERT IGNORE $t SET id = 1", "REPLACE INTO $t VALUES (1)", "INSERT INTO notes SELECT * FROM $t",
	"UPDATE $t SET id = 0", "UPDATE ($t) SET id = 0", "UPDATE IGNORE (notes, ($t)) SET id = 0", "UPDATE OR REPLACE $t SET id = 0",
	"UPDATE notes FORCE INDEX FOR ORDER BY (i), $t SET id = 0", "WITH one AS (SELECT 1) UPDATE $t SET id = 0",
	"/* reset */ DELETE FROM $t WHERE id > 0", "DELETE i FROM notes a JOIN notes b ON 1 = 1, $t i", "DELETE FROM i USING (notes, $t i)",
	"SELECT 1; DELETE FROM $t", "SELECT 1; WITH one AS (SELECT 1) DELETE FROM $t", "LOAD DATA INFILE 'a' REPLACE INTO TABLE $t",
	"INSERT INTO $t SELECT * FROM orders", "DELETE FROM $t WHERE id IN (SELECT id FROM orders)",
}

// wrappedChanges are for MySQL and MariaDB.
var wrappedChanges = []string{
	"/*!40000 TRUNCATE $t */", "DELETE FROM /*!40000 $t */", "TRUNCATE .$t", "SET STATEMENT max_statement_time = 1 FOR UPDATE $t SET id = 0",
	"SET STATEMENT max_statement_time = 1 FOR DROP TABLE $t", "ANALYZE DELETE FROM $t",
	"PREPARE p FROM 'TRUNCATE $t'", "EXECUTE IMMEDIATE 'TRUNCATE $t'", "EXECUTE IMMEDIATE CONCAT('TRUN', 'CATE $t') USING 1",
	"PREPARE p FROM @sql", "EXECUTE IMMEDIATE @sql", "CREATE PROCEDURE p() BEGIN DO 1; UPDATE $t SET id = 0; END",
	"CREATE PROCEDURE p() BEGIN SET @s = 'TRUNCATE $t'; PREPARE p FROM @s; EXECUTE p; END",
	"CREATE EVENT e ON SCHEDULE EVERY 1 DAY DO UPDATE $t SET id = 0",
}

func TestOnlyAReadMayNameAPhysicalTableOrOneOfTheLibrarys(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2)
		s.run(s.ddl, createOrders, "CREATE TABLE notes (name VARCHAR(64), snowshard_version INT, orders_202504 INT)")
		s.order(1)
		statements := changes
		if k != testserver.SQLite {
			statements = slices.Concat(changes, wrappedChanges)
		}
		for _, db := range []*sql.DB{s.db, s.ddl} {
			db.SetMaxOpenConns(1)
			for _, table := range []string{"orders_202504", "ORDERS_209912", "snowshard_id_workers", "SNOWSHARD_IDENTITY"} {
				if k != testserver.SQLite {
					s.run(db, "SET @sql = 'DELETE FROM "+table+"'")
				}
				for _, statement := range statements {
					if err := failure(db.Exec(strings.ReplaceAll(statement, "$t", table))); err == nil || !strings.Contains(err.Error(), "only a read") {
						t.Errorf("%s on %s gave %v", statement, table, err)
					}
				}
			}
			s.run(db, "INSERT INTO notes (name, snowshard_version) SELECT 'a', orders_202504 FROM notes",
				"UPDATE notes SET orders_202504 = 2, snowshard_version = REPLACE(snowshard_version, 1, 2), name = 'DROP TABLE snowshard_catalog'",
				"SELECT * FROM orders_202504, snowshard_identity",
				"EXPLAIN SELECT * FROM orders_202504", "ALTER TABLE notes ADD snowshard_a INT", "ALTER TABLE notes DROP snowshard_a",
				"CREATE TABLE orders_201901 (n INT, snowshard_a INT)", "ALTER TABLE orders_201901 RENAME COLUMN n TO snowshard_b",
				"DROP TABLE orders_201901")
			if k != testserver.SQLite {
				s.run(db, "UPDATE notes a JOIN notes b ON a.snowshard_version = b.snowshard_version SET a.name = b.name, a.orders_202504 = 1",
					"UPDATE notes a JOIN notes b USING (snowshard_version) SET a.name = b.name", "CHECKSUM TABLE orders_202504",
					"INSERT INTO notes () VALUES () ON DUPLICATE KEY UPDATE snowshard_version = 1", "DELETE FROM notes ORDER BY snowshard_version",
					"SET @sql = 'SELECT * FROM orders_202504'", "PREPARE p FROM @sql", "EXECUTE p")
			}
			if k == testserver.MariaDB {
				s.refused(failure(db.Exec("EXECUTE IMMEDIATE CONCAT(?, ?) USING ?", "TRUNCATE ", "orders_202504", 1)), "only a read")
			}
		}
		s.want(1, "SELECT COUNT(*) FROM orders")
		s.ok(failure(s.db.ExecContext(sharding.WithDatabase(ctx, "db1"), "UPDATE snowshard_identity SET name = name")))
		s.reopen().wantProblems()
	})
}

func TestAStoreOfIDsWorksOnTheClustersHandle(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 1)
		ids, err := idgen.New(ctx, idgen.Config{Worker: sqlstore.Leases(s.db, sqlstore.Config{Driver: k.Driver()}), Now: s.cfg.Now})
		s.ok(err)
		s.ok(ids.Close())
	})
}

func TestTheFleetsDatabasesOnHomesServerAreProtectedAndNoOthers(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s, other := newSite(t, k, 2), newSite(t, k, 1)
		s.run(s.ddl, createOrders)
		other.run(other.ddl, createOrders)
		for i := range 2 {
			for _, statement := range []string{
				"DROP DATABASE IF EXISTS $d;", "/*!40000 DROP SCHEMA `$d` */", "CREATE OR REPLACE DATABASE $d", "PREPARE p FROM 'DROP DATABASE $d'",
			} {
				s.refused(failure(s.db.Exec(strings.ReplaceAll(statement, "$d", s.schema(i)))), "database of the fleet")
			}
			s.refused(failure(s.db.Exec("TRUNCATE "+s.schema(i)+".orders_202504")), "only a read")
		}
		archive := other.schema(0) + "_archive"
		s.run(s.db, "TRUNCATE "+other.schema(0)+".orders_202504", "CREATE DATABASE "+archive, "DROP DATABASE "+archive,
			"DROP DATABASE IF EXISTS "+archive)
	}, servers...)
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
