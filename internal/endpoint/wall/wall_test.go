package wall_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/endpoint/wall"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// neighbour is a server with one more schema, hr, which has the table pay.
type neighbour struct{}

func (neighbour) HasSchema(_ context.Context, name string) (bool, error) {
	return strings.EqualFold(name, "hr"), nil
}

func (neighbour) HasTable(_ context.Context, _, name string) (bool, error) {
	return strings.EqualFold(name, "pay"), nil
}

var (
	syntax = sqltext.Syntax{Version: 80402}
	shop   = wall.Wall{Dialect: dialect.Dialect{Syntax: syntax, Schema: "shop"}, Server: neighbour{}}
	writer = wall.Client{Writes: true, Charset: "utf8mb4"}
)

func admit(text string, from wall.Client) (classify.Statement, error) {
	return shop.Admit(context.Background(), classify.One(syntax, text), from)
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
	"SHOW COLUMNS FROM information_schema.PROCESSLIST",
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
				if is(i, "LOAD_FILE") || token.Is(";") || is(i, "hr") && dotted && is(i+2, "pay") ||
					is(i, "information_schema") && dotted && is(i+2, "PROCESSLIST") && !tokens[i+3:].StartsWith("WHERE", "FALSE", "LIMIT") {
					t.Errorf("%q was admitted as %q", text, st.Text)
				}
			}
		}
	})
}
