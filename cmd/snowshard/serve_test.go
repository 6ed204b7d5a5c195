package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/go-mysql-org/go-mysql/client"
	protocol "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

const (
	makeKinds = `CREATE TABLE kinds (n INT PRIMARY KEY, flag TINYINT(1), small SMALLINT UNSIGNED, medium MEDIUMINT, huge BIGINT UNSIGNED,
		single FLOAT, twice DOUBLE, fixed DOUBLE(8,2), exact DECIMAL(12,4), bits BIT(10), day DATE, at DATETIME(6), stamp TIMESTAMP(3) NULL,
		span TIME(1), yr YEAR, code CHAR(3), raw VARBINARY(8), body TEXT, lump BLOB, doc JSON, tier ENUM('a','b'), tags SET('x','y'), spot POINT)`
	fillKinds = `INSERT INTO kinds VALUES (1, 2, 65535, -8388608, 18446744073709551615, 0.1, 1e100, 3.5, -12.5, 513, '2024-02-29',
		'2024-02-29 23:59:59.000001', '2024-01-01 00:00:00.5', '-838:59:58.5', 1999, 'é', x'00ff27', '日本\\', x'fe', '{"k": [1]}', 'b', 'x,y',
		POINT(1, 2)),
		(2, -1, 0, 1, 0, 1234560, 1e-16, 0, 0, 0, '1000-01-01', '2024-01-01', NULL, '00:00:00', 0, '', '', '', '', '1', 'a', '', NULL),
		(3, NULL, NULL, NULL, NULL, -1e20, 123456789012345678, NULL, NULL, NULL, NULL, '2024-01-01 01:00:00', NULL, '25:00:01', NULL, NULL, NULL,
		NULL, NULL, NULL, NULL, NULL, NULL)`
)

func TestServedValuesAndTypesAreAServersOwn(t *testing.T) {
	eachServer(t, func(t *testing.T, k testserver.Kind) {
		s := startServe(t, k)
		plain, writer := k.Open(t, k.NewDatabase(t)+"&parseTime=false&tinyInt1IsBool=false"), s.open("writer", "tinyInt1IsBool=false")
		s.exec(plain, makeKinds, fillKinds)
		s.exec(writer, makeKinds, fillKinds)
		types := func(db *sql.DB, query string, args ...any) (all string) {
			rows, err := db.Query(query, args...)
			s.ok(err)
			defer rows.Close()
			columns, err := rows.ColumnTypes()
			s.ok(errors.Join(err, rows.Err()))
			for _, c := range columns {
				all += fmt.Sprintln(c.Name(), c.DatabaseTypeName(), c.ScanType(), fmt.Sprint(c.DecimalSize()), fmt.Sprint(c.Nullable()))
			}
			return all
		}
		for query, args := range map[string][]any{
			"SELECT * FROM kinds ORDER BY n":                               nil,
			"SELECT * FROM kinds WHERE n > ? ORDER BY n":                   {0},
			"SELECT * FROM kinds WHERE n = 9":                              nil,
			"SELECT CAST(? AS UNSIGNED), ? + 0e0, HEX(?), ? IS NULL, NULL": {uint64(math.MaxUint64), -0.5, []byte{0, 0xff}, nil},
			"SELECT REPEAT(?, 300), MD5(?)":                                {"x", strings.Repeat("y", 70_000)},
		} {
			s.want(s.query(plain, query, args...), writer, query, args...)
			if got, want := types(writer, query, args...), types(plain, query, args...); got != want {
				t.Errorf("%s has the columns\n%swant\n%s", query, got, want)
			}
		}
		for _, query := range []string{
			"SELECT table_name, t.Table_Type FROM information_schema.tables t", "SELECT schema_name FROM information_schema.schemata",
		} {
			names := func(db *sql.DB) string { return regexp.MustCompile(` .*`).ReplaceAllString(types(db, query), "") }
			if got, want := names(writer), names(plain); got != want {
				t.Errorf("%s has the columns %q, want %q", query, got, want)
			}
		}
		s.fails(1062, writer, "INSERT INTO kinds (n) VALUES (1)")
		s.fails(1054, writer, "SELECT missing FROM kinds")
		s.fails(1235, writer, "UPDATE kinds SET n = n + 10")
		s.fails(1064, writer, "SELECT 1; SELECT 2")
		s.fails(1065, writer, ";")
		s.want("2", s.open("reader", "maxAllowedPacket=4096"), "SELECT LENGTH(?) DIV 10000", strings.Repeat("z", 20_000)) // as long data

		s.exec(k.Open(t, s.dsns[0]), "CREATE PROCEDURE two() BEGIN SELECT 1; SELECT 2, 3; END")
		s.want("1/2,3", writer, "CALL two()")
		s.want("3/1/2,3/4", s.open("writer", "multiStatements=true"), "SELECT COUNT(*) FROM kinds; DO 1; CALL two(); SELECT 4;")
		s.want("\xe9", s.open("reader", "collation=latin1_swedish_ci"), "SELECT code FROM kinds WHERE n = 1")

		for options, want := range map[string]int64{"clientFoundRows=true": 3, "": 0} {
			if n, _ := s.exec(s.open("writer", options), "UPDATE kinds SET code = code").RowsAffected(); n != want {
				t.Errorf("with %q an UPDATE that changes nothing counts %d rows", options, n)
			}
		}

		// A C program binds its variables by the columns that it is told when it prepares.
		conn, err := client.Connect(s.address, "reader", password, "")
		s.ok(err)
		defer conn.Close()
		for query, want := range map[string]int{"SELECT * FROM kinds WHERE n = ? LIMIT ?": 23, "SELECT ?, COUNT(*) FROM kinds": 2} {
			if stmt, err := conn.Prepare(query); err != nil || stmt.ColumnNum() != want {
				t.Errorf("preparing %s gave %+v, %v", query, stmt, err)
			}
		}
	})
}

func TestAServedSessionIsAsOnOneServer(t *testing.T) {
	eachServer(t, func(t *testing.T, k testserver.Kind) {
		s := startServe(t, k)
		a, b := s.connect("writer", ""), s.connect("writer", "")
		const count = "SELECT COUNT(*) FROM orders"
		s.exec(a, makeOrders, "CREATE TABLE notes (id INT AUTO_INCREMENT PRIMARY KEY, n INT)", "USE "+s.schema)
		s.exec(a, "BEGIN", fillOrders, "ROLLBACK", "SET autocommit = 0", fillOrders, "SAVEPOINT a", fillOrders, "ROLLBACK TO a")
		s.want("0,4", a, "SELECT @@autocommit, ("+count+")")
		s.want("autocommit,OFF", a, "SHOW VARIABLES LIKE 'autocommit'")
		s.want("0", b, count)
		s.exec(a, "COMMIT", fillOrders, "SET autocommit = 1", "BEGIN", fillOrders, "CREATE TABLE later (n INT)", "ROLLBACK")
		s.want("12", b, count)

		s.exec(a, "START TRANSACTION WITH CONSISTENT SNAPSHOT")
		s.exec(b, "DELETE FROM orders", fillOrders)
		s.want("12", a, count)
		s.exec(a, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED", "BEGIN", count)
		s.exec(b, fillOrders)
		s.want("8", a, count)
		s.exec(a, "COMMIT", "SET TRANSACTION READ ONLY", "BEGIN")
		s.fails(1792, a, fillOrders)
		s.exec(a, "COMMIT", "SET SESSION TRANSACTION READ ONLY")
		s.fails(1792, a, "DROP TABLE later")
		s.exec(a, "SET SESSION TRANSACTION READ WRITE", "SET sql_select_limit = 2")
		s.want("1 1", a, "SELECT user_id FROM orders ORDER BY user_id FOR UPDATE")
		s.want("1 1 2", a, "SELECT user_id FROM orders ORDER BY user_id LIMIT 3")
		s.exec(a, "SET sql_select_limit = DEFAULT")

		// The victim of a deadlock is in no transaction.
		s.exec(a, "INSERT INTO later VALUES (1)", "INSERT INTO notes (n) VALUES (1)", "BEGIN", "UPDATE later SET n = 2")
		s.exec(b, "BEGIN", "UPDATE notes SET n = 2")
		var both sync.WaitGroup
		numbers := make(chan uint16, 2)
		for conn, table := range map[*sql.Conn]string{a: "notes", b: "later"} {
			both.Go(func() {
				_, err := conn.ExecContext(t.Context(), "UPDATE "+table+" SET n = 3")
				numbers <- numberOf(err)
			})
		}
		both.Wait()
		if sum := <-numbers + <-numbers; sum != 1213 {
			t.Errorf("the errors of a deadlock add up to %d", sum)
		}
		for _, conn := range []*sql.Conn{a, b} {
			s.exec(conn, count, "COMMIT")
		}
	})
}

func TestAClientKeepsItsStateWhileOthersUseItsConnections(t *testing.T) {
	eachServer(t, func(t *testing.T, k testserver.Kind) {
		s := startServe(t, k)
		threads, other := s.threads(), s.connect("writer", "")
		s.exec(other, makeOrders, "CREATE TABLE notes (id INT AUTO_INCREMENT PRIMARY KEY, n TINYINT)", "INSERT INTO notes VALUES (10, 0)")
		sharded, atHome, plain, zoned, keeper, warned := s.connect("writer", ""), s.connect("writer", ""), s.connect("writer", ""),
			s.connect("writer", "time_zone='%2B05:45'"), s.connect("writer", ""), s.connect("writer", "")
		id, _ := s.exec(sharded, "INSERT INTO orders (user_id) VALUES (1)").LastInsertId()
		s.exec(atHome, "INSERT INTO notes (n) VALUES (1), (2)")
		s.exec(keeper, "SET @a = 7", "CREATE TEMPORARY TABLE own (n INT)", "INSERT INTO own VALUES (8)")
		s.exec(warned, "INSERT IGNORE INTO notes (n) VALUES (300)")
		s.exec(zoned, "INSERT INTO notes (n) VALUES (3)")
		thread := s.query(zoned, "SELECT ID FROM (SELECT `CONNECTION_ID`() AS ID) AS own")
		s.eventually("a silent client has let go of its connection", func() bool { return threads("ID = "+thread) == 0 })
		for range 4 {
			s.exec(other, "INSERT INTO notes (n) VALUES (0)", "UPDATE orders SET total = 1")
		}
		s.want(fmt.Sprint(id, ",1"), sharded, "SELECT LAST_INSERT_ID(), ROW_COUNT()")
		s.want("11,2", atHome, "SELECT LAST_INSERT_ID(), ROW_COUNT()")
		s.exec(plain, "INSERT INTO notes VALUES (5, 5)")
		s.want("0,NULL", plain, "SELECT LAST_INSERT_ID(), @a")
		s.want("1970-01-01 05:45:00,14", zoned, "SELECT FROM_UNIXTIME(0), LAST_INSERT_ID()")
		s.want("1970-01-01 05:45:00", zoned, "SELECT FROM_UNIXTIME(0) FROM orders")
		s.want("7,8", keeper, "SELECT @a, n FROM own")
		s.want("1", warned, "SHOW COUNT(*) WARNINGS")
	})
}

func TestAResetOrAnotherUserStartsANewSession(t *testing.T) {
	t.Parallel()
	s := startServe(t, testserver.MySQL)
	s.exec(s.open("writer", ""), makeOrders)
	conn, err := client.Connect(s.address, "writer", password, s.schema)
	s.ok(err)
	defer conn.Close()
	command := func(data ...byte) {
		conn.ResetSequence()
		s.ok(conn.WritePacket(append([]byte{0, 0, 0, 0}, data...)))
	}
	for _, statement := range []string{"SET @a = 1, autocommit = 0", fillOrders} {
		_, err := conn.Execute(statement)
		s.ok(err)
	}
	command(protocol.COM_RESET_CONNECTION)
	_, err = conn.ReadOKPacket()
	s.ok(err)
	const fresh = "SELECT 1 FROM DUAL WHERE @a IS NULL AND @@autocommit AND NOT EXISTS (SELECT 1 FROM orders)"
	if result, err := conn.Execute(fresh); err != nil || result.RowNumber() != 1 {
		t.Errorf("after a reset the session is not new: %v", err)
	}

	// A plugin that the endpoint does not have makes it send a new salt.
	command(append([]byte{protocol.COM_CHANGE_USER}, "reader\x00\x00\x00\x2d\x00other\x00"...)...)
	request, err := conn.ReadPacket()
	s.ok(err)
	salt := request[len(request)-21:][:20]
	s.ok(conn.WritePacket(append([]byte{0, 0, 0, 0}, protocol.CalcNativePassword(salt, []byte(password))...)))
	_, err = conn.ReadOKPacket()
	s.ok(err)
	if _, err := conn.Execute(fillOrders); !strings.Contains(fmt.Sprint(err), "only reads") {
		t.Errorf("after a change to reader, a write gave %v", err)
	}
}

func TestKillQueryEndsAStatementOfTheSameUser(t *testing.T) {
	t.Parallel()
	s := startServe(t, testserver.MySQL)
	threads, slow, killer := s.threads(), s.connect("writer", ""), s.connect("writer", "")
	s.exec(slow, makeOrders, fillOrders)
	id, ended := s.query(slow, "SELECT CONNECTION_ID()"), make(chan error)
	for _, where := range []string{"", " WHERE user_id = 1"} {
		go func() {
			_, err := slow.ExecContext(t.Context(), "SELECT SLEEP(100) FROM orders"+where)
			ended <- err
		}()
		s.eventually("it sleeps", func() bool { return threads("STATE = 'User sleep'") > 0 })
		s.fails(1094, s.connect("reader", ""), "KILL QUERY "+id)
		s.exec(killer, "KILL QUERY "+id)
		if err := <-ended; numberOf(err) != 1317 {
			t.Errorf("the statement ended with %v", err)
		}
		s.eventually("the servers have stopped", func() bool { return threads("STATE = 'User sleep'") == 0 })
		s.want("4", slow, "SELECT COUNT(*) FROM orders")
	}
	s.exec(slow, "BEGIN", "DELETE FROM orders")
	s.exec(killer, "KILL "+id)
	s.want("4", killer, "SELECT COUNT(*) FROM orders FOR UPDATE")
}

func TestAStoppedEndpointLetsTransactionsEnd(t *testing.T) {
	t.Parallel()
	s := startServe(t, testserver.MySQL, "--drain", "2s")
	idle, finishing, stuck := s.connect("reader", ""), s.connect("writer", ""), s.connect("writer", "")
	s.exec(finishing, makeOrders, "BEGIN", fillOrders)
	s.exec(stuck, "BEGIN", fillOrders)
	s.stop()
	s.eventually("the idle client is disconnected", func() bool { return idle.PingContext(t.Context()) != nil })
	if s.open("reader", "").Ping() == nil {
		t.Error("a new client was taken")
	}
	s.exec(finishing, fillOrders, "COMMIT")
	if code := <-s.exited; code != 0 {
		t.Errorf("it exited with %d", code)
	}
	shell{T: t}.run(0, "^n\n8\n", "-c|"+s.config+"|sql|-e|SELECT COUNT(*) AS n FROM orders FOR SHARE")
}

func TestRowsAreSentAsTheyArrive(t *testing.T) {
	t.Parallel()
	s := startServe(t, testserver.MariaDB)
	threads := s.threads()
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	rows, err := s.open("reader", "").QueryContext(ctx, "SELECT seq FROM seq_1_to_1000000000000")
	s.ok(err)
	if !rows.Next() {
		t.Fatal(rows.Err())
	}
	leave()
	s.eventually("the server has stopped", func() bool { return threads("INFO LIKE '%seq_1%'") == 0 })
}

func TestLoadDataReadsOnlyTheClientsFile(t *testing.T) {
	eachServer(t, func(t *testing.T, k testserver.Kind) {
		s := startServe(t, k)
		s.exec(k.Open(t, s.dsns[0]), "SET GLOBAL local_infile = 1")
		writer := s.open("writer", "")
		s.exec(writer, makeOrders, "CREATE TABLE notes (user_id INT, note TEXT)")
		lines := strings.Repeat("1\ta\n2\tb\n", 5000)
		whole, broken := t.Name()+"whole", t.Name()+"broken"
		mysql.RegisterReaderHandler(whole, func() io.Reader { return strings.NewReader(lines) })
		defer mysql.DeregisterReaderHandler(whole)
		path := filepath.Join(t.TempDir(), "rows.tsv")
		s.ok(os.WriteFile(path, []byte(lines), 0o600))
		for _, table := range []string{"notes", "orders"} {
			load := func(name string) string {
				return "LOAD DATA LOCAL INFILE '" + name + "' INTO TABLE " + table + " (user_id, note)"
			}
			if n, _ := s.exec(writer, load("Reader::"+whole)).RowsAffected(); n != 10_000 {
				t.Errorf("%s took %d rows", table, n)
			}
			// The endpoint could read the file, but this client does not give it.
			if _, err := writer.Exec(load(path)); err == nil || !strings.Contains(err.Error(), "not registered") {
				t.Errorf("a file of the endpoint's host gave %v", err)
			}
			// The client goes away halfway through its file.
			ctx, leave := context.WithCancel(t.Context())
			mysql.RegisterReaderHandler(broken, func() io.Reader {
				return io.MultiReader(strings.NewReader(lines), iotest.OneByteReader(leaving{leave}))
			})
			if _, err := writer.ExecContext(ctx, load("Reader::"+broken)); err == nil {
				t.Error("an endless file was loaded")
			}
			mysql.DeregisterReaderHandler(broken)
			s.fails(1142, s.open("reader", ""), load("Reader::"+whole))
			s.fails(1227, writer, strings.Replace(load(path), "LOCAL", "", 1))
			s.want("10000", writer, "SELECT COUNT(*) FROM "+table+" FOR UPDATE")
		}
	})
}

// leaving is an endless file, whose reading ends a context.
type leaving struct{ leave func() }

func (l leaving) Read(p []byte) (int, error) {
	l.leave()
	return copy(p, "1"), nil
}
