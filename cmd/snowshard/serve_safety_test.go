package main

import (
	"context"
	"crypto/tls"
	"database/sql"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	protocol "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/snowshard/snowshard/configfile"
	"github.com/snowshard/snowshard/internal/endpoint"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestServeRefusesToStartUnsafely(t *testing.T) {
	t.Parallel()
	s, path := shell{T: t}, filepath.Join(t.TempDir(), "fleet.yaml")
	const fleet, users = "driver: mysql\ndatabases: []\n", "users: [{name: a, password: hunter2}]"
	s.run(0, `default "127.0.0.1:3307"`, "serve|--help")
	s.write(path, fleet)
	s.run(exitUsage, "no users", "serve|-c|"+path)
	s.write(path, fleet+users)
	s.run(exitUsage, "not loopback.*--tls-cert", "serve|--listen|:0|-c|"+path)
	s.run(exitUsage, "--tls-key", "serve|--tls-cert|"+path+"|-c|"+path)
	s.write(path, strings.Replace(fleet, "mysql", "sqlite", 1)+users)
	s.run(exitUsage, "snowshard sql", "serve|-c|"+path)
}

// elsewhere listens on loopback, but says that it does not.
type elsewhere struct{ net.Listener }

func (elsewhere) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero} }

func TestOnlyAPasswordAndBeyondLoopbackTLSLetAClientIn(t *testing.T) {
	t.Parallel()
	s := newServed(t, testserver.MySQL)
	file, err := configfile.Read(s.config)
	s.ok(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.ok(err)
	web := httptest.NewTLSServer(nil) // for its certificate
	web.Close()
	s.start(func(ctx context.Context, out io.Writer) int {
		err := (&app{out: out}).serveOn(ctx, elsewhere{listener}, file, endpoint.Config{
			Users: file.Users, TLS: &tls.Config{Certificates: web.TLS.Certificates}, MaxConnections: 9, LoginTimeout: time.Minute,
			Log: slog.New(slog.NewTextHandler(out, nil)),
		})
		return map[bool]int{false: exitFailed}[err == nil]
	})
	for login, want := range map[string]uint16{
		"reader:hunter2@tcp(%s)/?tls=skip-verify": 0, "reader:hunter2@tcp(%s)/": 3159, "reader:hunter2@tcp(%s)/mysql?tls=skip-verify": 1044,
		"reader:wrong@tcp(%s)/?tls=skip-verify": 1045, "reader@tcp(%s)/?tls=skip-verify": 1045, "root@tcp(%s)/?tls=skip-verify": 1045,
		"hunter2:reader@tcp(%s)/?tls=skip-verify": 1045,
	} {
		db := s.kind.Open(t, fmt.Sprintf(login, listener.Addr()))
		if _, err := db.Exec("SELECT 1"); numberOf(err) != want || want == 0 && err != nil {
			t.Errorf("%s gave %v, want %d", login, err, want)
		}
	}
}

func TestAReaderChangesNothing(t *testing.T) {
	eachServer(t, func(t *testing.T, k testserver.Kind) {
		socket := filepath.Join(os.TempDir(), fmt.Sprint("snowshard-", k, os.Getpid()))
		s := startServe(t, k, "--socket", socket)
		writer := k.Open(t, "writer:hunter2@unix("+socket+")/")
		reader, err := k.Open(t, "reader:hunter2@unix("+socket+")/").Conn(t.Context())
		s.ok(err)
		defer reader.Close()
		s.exec(writer, makeOrders, fillOrders, "CREATE TABLE notes (n INT)")
		for _, dsn := range s.dsns {
			s.exec(k.Open(t, dsn), "CREATE TABLE log (n INT)",
				"CREATE FUNCTION logged() RETURNS INT BEGIN INSERT INTO log VALUES (1); RETURN 1; END",
				"CREATE VIEW logging AS SELECT logged() AS n")
		}
		for _, mode := range []string{"SET SESSION TRANSACTION READ WRITE", "START TRANSACTION READ WRITE", "COMMIT", "SET autocommit = 0"} {
			s.exec(reader, mode)
			for _, change := range []string{
				fillOrders, "DROP TABLE notes", "CREATE TEMPORARY TABLE own (n INT)", "SELECT * FROM orders FOR UPDATE", "DO logged()",
				"LOCK TABLES notes WRITE", "WITH a AS (SELECT 1) DELETE FROM orders",
			} {
				s.fails(1142, reader, change)
			}
			for _, hidden := range []string{
				"SELECT logged()", "SELECT * FROM logging", "SELECT logged() FROM orders", "SET @a = logged()", "SET time_zone = logged()",
				"SELECT * FROM orders, logging", "SELECT (SELECT n FROM logging) FROM orders", "SHOW VARIABLES WHERE logged()",
			} {
				if _, err := results(reader.QueryContext(t.Context(), hidden)); numberOf(err) != 1792 && numberOf(err) != 1235 {
					t.Errorf("after %s, %s gave %v", mode, hidden, err)
				}
			}
			s.want("4", reader, "SELECT COUNT(*) FROM orders")
		}
		s.exec(reader, "COMMIT")
		for _, dsn := range s.dsns {
			s.want("0", k.Open(t, dsn), "SELECT COUNT(*) FROM log")
		}
	})
}

// The wall's own tests have the rest of what it refuses.
func TestNoUserReachesBeyondTheFleet(t *testing.T) {
	eachServer(t, func(t *testing.T, k testserver.Kind) {
		s := startServe(t, k)
		writer := s.connect("writer", "")
		s.exec(writer, makeOrders, fillOrders, "SELECT orders.id FROM orders")
		neighbour := k.Open(t, k.NewDatabase(t)) // which is newer than anything that the endpoint knows
		other := s.query(neighbour, "SELECT DATABASE()")
		s.exec(neighbour, "CREATE TABLE secrets (n INT)")
		file := filepath.Join(t.TempDir(), "out")
		for _, statement := range []string{
			"SELECT * FROM " + other + ".secrets", "CREATE TABLE " + other + ".more (n INT)", "USE " + other, "SHOW TABLES FROM " + other,
			"SELECT LOAD_FILE('" + s.config + "')", "SELECT 1 INTO OUTFILE '" + file + "'", "SELECT * FROM snowshard_catalog", "SHOW PROCESSLIST",
			"SET GLOBAL sql_notes = 1", "SET @a = 1, @@global.sql_notes = 1", "SET sql_log_bin = 1", "SET ROLE NONE", "SET pseudo_thread_id = 1",
		} {
			s.fails(1227, writer, statement)
		}
		s.want("NULL", writer, "SELECT @a")
		s.want("1.50", writer, "SELECT "+other+".total FROM "+s.schema+".orders AS "+other+" WHERE user_id = 1")
		s.want(s.schema, writer, "SHOW DATABASES")
		s.want("", writer, "SHOW SCHEMAS LIKE 'mysql'")
		s.want(s.schema, writer, "SELECT schema_name FROM information_schema.schemata")
		s.want("orders", writer, "SELECT tables.table_name FROM information_schema.TABLES")
		s.want("4", writer, "SELECT COUNT(*) FROM information_schema.columns c JOIN information_schema.tables USING (table_name)")
		s.want("0", writer, "SELECT COUNT(*) FROM information_schema.processlist")
	})
}

func TestWhatPassesALimitIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	s := startServe(t, testserver.MySQL, "--max-connections", "2", "--login-timeout", "1s")
	login := func() (conn *client.Conn) {
		s.eventually("there is room", func() bool {
			conn, _ = client.Connect(s.address, "reader", password, "")
			return conn != nil
		})
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	conn := login()
	silent, err := net.Dial("tcp", s.address)
	s.ok(err)
	defer silent.Close()
	if err := s.open("reader", "").Ping(); numberOf(err) != 1040 {
		t.Errorf("one client too many was told %v", err)
	}
	_, err = io.ReadAll(silent) // until its time to log in is over
	s.ok(err)

	var last *client.Stmt
	for range 1024 {
		last, err = conn.Prepare("DO ?")
		s.ok(err)
	}
	if _, err := conn.Prepare("DO ?"); !strings.Contains(fmt.Sprint(err), "1461") {
		t.Errorf("one prepared statement too many gave %v", err)
	}
	s.ok(last.Close())
	last, err = conn.Prepare("SELECT ?, ?")
	s.ok(err)

	// Each of two arguments is within the limit.
	for i := 0; i < 80 && err == nil; i++ {
		conn.ResetSequence()
		header := []byte{0, 0, 0, 0, protocol.COM_STMT_SEND_LONG_DATA, byte(last.ID), byte(last.ID >> 8), 0, 0, byte(i % 2), 0}
		err = conn.WritePacket(append(header, make([]byte, 1<<20)...))
	}
	if err == nil && conn.Ping() == nil {
		t.Error("80 MiB of long data were taken")
	}
	if _, err := login().Execute("SELECT 1 -- " + strings.Repeat("x", 64<<20)); err == nil {
		t.Error("a statement of over 64 MiB was taken")
	}
	s.ok(login().Ping())
}

func TestIdleClientsHoldNextToNoConnections(t *testing.T) {
	t.Parallel()
	const clients = 100
	s := startServe(t, testserver.MySQL)
	threads := s.threads()
	s.leaveIdle(clients)
	s.eventually("the clients have let go", func() bool { return threads("TRUE") < clients/4 })
}

// leaveIdle connects clients as a driver's pool would, and has each use the fleet once. A tenth have a setting of their own.
func (s *served) leaveIdle(clients int) {
	s.exec(s.open("writer", ""), makeOrders, fillOrders, "CREATE TABLE notes (id INT AUTO_INCREMENT PRIMARY KEY)")
	pools := []*sql.DB{s.open("writer", "time_zone='%2B01:00'"), s.open("writer", "charset=utf8mb4&autocommit=1&sql_mode=@@sql_mode")}
	for i := range clients {
		conn, err := pools[min(i%10, 1)].Conn(context.Background())
		s.ok(err)
		s.Cleanup(func() { conn.Close() })
		s.exec(conn, "BEGIN", "INSERT INTO notes () VALUES ()", "SELECT MD5(id) FROM notes LIMIT 1", "COMMIT")
		s.want("4", conn, "SELECT COUNT(*) FROM orders WHERE user_id > ?", 0)
	}
}
