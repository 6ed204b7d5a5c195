package wall_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/endpoint/wall"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

var (
	syntax = sqltext.Syntax{Version: 80402}
	shop   = wall.Wall{Dialect: dialect.Dialect{Syntax: syntax, Schema: "shop"}}
	writer = wall.Client{Writes: true, Charset: "utf8mb4"}
)

func admit(text string, from wall.Client) (classify.Statement, error) {
	return shop.Admit(classify.One(syntax, text), from)
}

var admitted = []string{
	"SELECT /*+ NO_ICP(o) */ o.id, EXTRACT(YEAR FROM o.made) FROM shop.orders o -- LOAD_FILE",
	"SELECT hr.id, 'hr.pay', 1.e3, 1.5, größe FROM orders AS hr",
	"SELECT shop.orders.id, shop.f(1), directory, engine FROM orders",
	"INSERT INTO service_calls (id) VALUES (1)",
	"CREATE TABLE audit_log (id BIGINT, engine VARCHAR(9), KEY service_key (id)) ENGINE = InnoDB",
	"CREATE ALGORITHM=UNDEFINED DEFINER=`root`@`localhost` SQL SECURITY DEFINER VIEW v AS SELECT 1",
	"CREATE OR REPLACE DEFINER = CURRENT_USER() VIEW v AS SELECT 1",
	"CREATE UNIQUE INDEX i ON orders (id)", "DROP TEMPORARY TABLE IF EXISTS t", "RENAME TABLE a TO b", "TRUNCATE orders",
	"SHOW FULL COLUMNS FROM orders IN shop LIKE 'a'", "SHOW TABLES WHERE Tables_in_shop IN ('a')", "SHOW CREATE DATABASE IF NOT EXISTS shop",
	"CREATE DATABASE IF NOT EXISTS shop",
	"SHOW GLOBAL VARIABLES", "DESCRIBE orders", "EXPLAIN SELECT * FROM orders FOR UPDATE", "USE `shop`", "SET @a = ?",
	"START TRANSACTION READ ONLY", "LOAD DATA LOCAL INFILE 'a' INTO TABLE orders", "SELECT * FROM information_schema.ENGINES",
}

var denied = []string{
	// Another schema
	"SELECT * FROM hr.pay", "SELECT * FROM `HR` /**/ . `pay`", "SELECT 1 FROM orders AS hr, hr.pay", "SELECT * FROM /*!80000 hr*/.pay",
	"SELECT any.f()", "SELECT any.pay.id", "CALL hr.raise", "CREATE TABLE hr.more (n INT)", "RENAME TABLE a TO hr.a", "DESCRIBE hr.more",
	"CREATE VIEW v AS TABLE hr.pay", "SET @a = (SELECT 1 FROM hr.pay)", "SELECT * FROM hr 1.e.pay", "USE hr", "USE information_schema",
	"SHOW TABLES FROM hr", "SHOW FULL COLUMNS FROM pay IN hr", "SHOW TABLE STATUS IN hr", "SHOW INDEX FROM shop.where FROM hr",
	"SHOW CREATE DATABASE hr", "SHOW CREATE PROCEDURE hr.raise", "SHOW PROCEDURE STATUS", "CREATE DATABASE more", "DROP SCHEMA shop",
	"CREATE DATABASE IF NOT EXISTS more",
	// A file
	"SELECT LOAD_FILE('a')", "SELECT `load_file`('a')", "SELECT 1 INTO OUTFILE 'a'", "SELECT 1 INTO /*! DUMPFILE */ 'a'",
	"LOAD DATA INFILE 'a' INTO TABLE t", "LOAD XML LOCAL INFILE 'a' INTO TABLE t", "LOAD DATA LOCAL INFILE 'a' 'b' INTO TABLE t",
	"CREATE TABLE t (n INT) DATA DIRECTORY 'a'", "ALTER TABLE t IMPORT TABLESPACE", "CREATE TABLE t (n INT) ENGINE 'connect'",
	`ALTER TABLE t ENGINE = 'FEDER\ATED'`, "CREATE FUNCTION f RETURNS INT SONAME 'a'",
	// The server
	"FLUSH TABLES", "GRANT ALL ON *.* TO a", "CREATE USER a", "ALTER INSTANCE RELOAD TLS", "START REPLICA", "LOCK INSTANCE FOR BACKUP",
	"SHUTDOWN", "SHOW GRANTS", "SHOW BINLOG EVENTS", "SELECT group_replication_set_as_primary('a')", "SET time_zone = ?",
	"SET STATEMENT sql_log_bin = 0 FOR DO 1",
	// The library's tables, and other sessions
	"SELECT * FROM SnowShard_catalog", "RELEASE SAVEPOINT snowshard_statement", "SHOW FULL PROCESSLIST", "SHOW ENGINE INNODB STATUS",
	"EXPLAIN FOR CONNECTION 1", "XA RECOVER",
	"TABLE performance_schema.processlist", "CREATE TABLE t (n INT) START TRANSACTION",
	"SHOW COLUMNS FROM information_schema.PROCESSLIST", "CREATE VIEW v AS SELECT table_name FROM information_schema.TABLES",
	// SQL that the wall would not see
	"PREPARE s FROM @a", "EXECUTE IMMEDIATE @a", "CREATE DEFINER = a@b PROCEDURE p() DO 1", "CREATE EVENT e ON SCHEDULE AT NOW() DO DO 1",
	"BEGIN NOT ATOMIC END", "DO 1; FLUSH TABLES", "SELECT 'a",
}

func TestOnlyWhatKeepsToTheFleetIsAdmitted(t *testing.T) {
	for _, text := range admitted {
		if st, err := admit(text, writer); err != nil || st.Text != text {
			t.Errorf("%s became %s, %v", text, st.Text, err)
		}
	}
	var denial wall.Denial
	for _, text := range denied {
		if _, err := admit(text, writer); !errors.As(err, &denial) {
			t.Errorf("%s gave %v", text, err)
		}
	}
	for text, from := range map[string]wall.Client{
		"SELECT GET_LOCK('a', 0)":      {Charset: "utf8mb4"},
		"SELECT * FROM\xc2\xa0hr.pay":  {Writes: true, Charset: "latin1"},
		"SELECT * FROM `h\xe9`.pay":    {Writes: true, Charset: "latin1"},
		"SELECT 1 INTO\xa0OUTFILE 'a'": writer,
	} {
		if _, err := admit(text, from); !errors.As(err, &denial) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

// Each ~ stands for hr.pay.
func TestAQualifiedNameIsAdmittedOnlyAsAColumn(t *testing.T) {
	columns := []string{
		"SELECT STRAIGHT_JOIN ~, hr.from, ~, TRIM(~ FROM ~), (SELECT ~ FROM t), ~ FROM t hr WHERE ~ IN (~, ~) GROUP BY ~, ~ HAVING ~",
		"SELECT 1 FROM (a JOIN b ON ~ = IF(~, ~, 1)) LEFT JOIN c USING (n), JSON_TABLE(~, '$' COLUMNS (n INT PATH '$')) j ORDER BY ~, ~",
		"SELECT SUM(~) OVER w FROM t WINDOW w AS (PARTITION BY ~, ~)", "(SELECT ~ FROM t) UNION (SELECT ~ FROM t) ORDER BY ~",
		"WITH c AS (SELECT ~ FROM t) UPDATE a JOIN c ON ~ SET ~ = 1, ~ = 2", "DELETE hr.* FROM t hr JOIN b ON ~ WHERE ~",
		"INSERT INTO hr (~, ~) VALUES (1, ~) AS hr ON DUPLICATE KEY UPDATE ~ = 1, ~ = 2", "REPLACE hr SET ~ = 1, ~ = 2",
		"INSERT INTO a SELECT ~ FROM t ON DUPLICATE KEY UPDATE ~ = 1, ~ = 2", "LOAD DATA LOCAL INFILE 'a' INTO TABLE hr (~) SET ~ = 1",
		"CREATE OR REPLACE VIEW v AS SELECT ~ FROM a JOIN b ON ~", "CREATE TABLE hr (pay INT CHECK (~ > 0))", "EXPLAIN UPDATE hr SET ~ = 1",
		"SET @a = (SELECT ~ FROM hr)", "SELECT shop.~ FROM hr",
	}
	tables := []string{
		"SELECT 1 FROM ((a, (~)))", "SELECT 1 FROM a JOIN b ON (1), ~", "SELECT 1 FROM a JOIN b ON 1 STRAIGHT_JOIN ~",
		"SELECT 1 FROM a JOIN b ON 1 JOIN (~)", "SELECT 1 FROM (SELECT 1 FROM a WHERE 1) d, ~", "SELECT 1 FROM { OJ a JOIN b ON 1 }, ~",
		"SELECT 1 FROM { row (~) }", "SELECT 1 FROM a USE INDEX FOR ORDER BY (i), ~", "SELECT 1 FROM shop.where, ~", "SELECT 1 FROM .a, ~",
		"SELECT 1 FROM a JOIN b ON where.n, ~", "SELECT 1 FROM a JOIN b ON CAST(1 AS CHAR CHARACTER SET latin1), ~",
		"SELECT 1.FROM ~", `SELECT \NFROM ~`, "SELECT TRIM((SELECT 1 FROM ~))", "SELECT 1 IN (TABLE ~)", "SELECT 1 UNION TABLE ~",
		"WITH c AS (SELECT 1) UPDATE a, ~ SET n = 1", "UPDATE IGNORE (~) SET n = 1", "DELETE FROM a USING a, ~", "DELETE ~ FROM a",
		"DELETE ~.* FROM a", "INSERT ~ SET n = 1", "INSERT INTO a (SELECT 1 FROM b, (~))", "INSERT INTO a TABLE ~", "EXPLAIN ANALYZE TABLE ~",
		"LOAD DATA LOCAL INFILE 'a' REPLACE INTO TABLE ~", "LOAD DATA LOCAL INFILE 'a' INTO TABLE a SET n = (SELECT 1 FROM ~)",
		"CREATE TABLE a (LIKE ~)", "CREATE TABLE a (n SET('a') CHECK (1) REFERENCES ~ (n))", "CREATE INDEX i ON ~ (n)", "DROP INDEX i ON ~",
		"ALTER TABLE a ADD FOREIGN KEY (n) REFERENCES b (n) ON DELETE SET NULL, RENAME ~", "ALTER TABLE a ORDER BY n, RENAME ~",
		"LOCK TABLES a READ, ~ READ", "TRUNCATE ~", "SHOW COLUMNS FROM ~", "CHECKSUM TABLE a, ~",
	}
	check := func(w wall.Wall, want bool, texts ...string) {
		t.Helper()
		for _, text := range texts {
			text = strings.ReplaceAll(text, "~", "hr.pay")
			if _, err := w.Admit(classify.One(w.Dialect.Syntax, text), writer); (err == nil) != want {
				t.Errorf("%s gave %v", text, err)
			}
		}
	}
	mariaDB := shop
	mariaDB.Dialect.MariaDB = true
	for _, w := range []wall.Wall{shop, mariaDB} {
		check(w, true, columns...)
		check(w, false, tables...)
	}
	check(shop, false, "SELECT 1 FROM a returning, ~")
	check(mariaDB, true, "DELETE FROM hr RETURNING ~, ~", "INSERT INTO hr VALUES (1) RETURNING ~, ~")
	check(mariaDB, false, "SELECT NEXT VALUE FOR ~", "SELECT NEXTVAL(~)", "SELECT SETVAL(~, 1)", "SELECT ~.nextval")
}

func TestNoServerRunsACommentThatTheWallHasNotRead(t *testing.T) {
	st, err := admit("SELECT 1 /*!99999 , LOAD_FILE('a') */ /*!80000 --*/'\n, LOAD_FILE(a) #'", writer)
	if want := "SELECT 1 - - '\n, LOAD_FILE(a) #'"; err != nil || st.Text != want {
		t.Errorf("it became %q, %v", st.Text, err)
	}
}

// What is admitted has no forbidden name as a server of any version reads it, and reads information_schema only through a filter.
func FuzzAdmit(f *testing.F) {
	for _, text := range slices.Concat(admitted, denied) {
		f.Add(text)
	}
	f.Add("SELECT information_schema.tables.table_name FROM information_schema/*!.tables*/ JOIN information_schema.processlist p")
	f.Add("SHOW SCHEMAS LIKE 'a'")
	f.Fuzz(func(t *testing.T, text string) {
		st, err := admit(text, writer)
		if err != nil {
			return
		}
		for _, version := range []int{80033, 999998} {
			tokens := classify.Tokens(sqltext.Tokens(sqltext.Syntax{Version: version}, st.Text))
			for i, token := range tokens {
				is := func(n int, name string) bool {
					return tokens.At(n).IsName() && strings.EqualFold(tokens[n].Unquoted(), name)
				}
				dotted := tokens.At(i + 1).Is(".")
				if is(i, "LOAD_FILE") || token.Is(";") ||
					tokens.At(i-1).Is("JOIN") && !tokens.At(i-2).Is(".") && is(i, "hr") && dotted && is(i+2, "pay") ||
					is(i, "information_schema") && dotted && is(i+2, "PROCESSLIST") && !tokens[i+3:].StartsWith("WHERE", "FALSE", "LIMIT") {
					t.Errorf("%q was admitted as %q", text, st.Text)
				}
			}
		}
	})
}
