package main

import (
	"bufio"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

var servers = []testserver.Kind{testserver.MySQL, testserver.MariaDB}

// served is an endpoint in front of two databases. Its users are reader and writer.
type served struct {
	testing.TB
	kind                    testserver.Kind
	config, schema, address string
	dsns                    []string
	// stop is SIGTERM, and exited gives the exit code.
	stop   func()
	exited chan int
}

const (
	password   = "hunter2"
	makeOrders = "CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT, total DECIMAL(10,2), note VARCHAR(20), KEY by_user (user_id))"
	fillOrders = "INSERT INTO orders (user_id, total, note) VALUES (1, 1.5, 'é'), (2, 2, 'it''s'), (3, 3, NULL), (4, 4, '日本')"
)

// newServed writes the config, and starts nothing.
func newServed(tb testing.TB, k testserver.Kind) *served {
	s := &served{TB: tb, kind: k, config: filepath.Join(tb.TempDir(), "fleet.yaml"), dsns: []string{k.NewDatabase(tb), k.NewDatabase(tb)}}
	config := fmt.Sprintf("driver: mysql\ndatabases: [{name: db0, dsn: %q}, {name: db1, dsn: %q}]\n", s.dsns[0], s.dsns[1]) +
		"tables: [{name: orders, key: user_id}, {name: kinds, key: n, no_id: true}, {name: sbtest1, key: id, no_id: true}]\n" +
		"users: [{name: reader, password: " + password + "}, {name: writer, password: " + password + ", write: true}]\n"
	s.ok(os.WriteFile(s.config, []byte(config), 0o600))
	return s
}

func startServe(tb testing.TB, k testserver.Kind, flags ...string) *served {
	s := newServed(tb, k)
	if !strings.Contains(fmt.Sprint(flags), "--socket") {
		flags = append(flags, "--listen", "127.0.0.1:0")
	}
	s.start(func(ctx context.Context, out io.Writer) int {
		return run(ctx, append([]string{"serve", "-c", s.config, "--drain", "5s"}, flags...), nil, out, out)
	})
	return s
}

// start runs a command that prints what serve does, and stops it when the test ends.
func (s *served) start(command func(context.Context, io.Writer) int) {
	ctx, stop := context.WithCancel(context.Background())
	printed, out := io.Pipe()
	s.stop, s.exited = stop, make(chan int, 1)
	go func() {
		s.exited <- command(ctx, out)
		close(s.exited)
		out.Close()
	}()
	lines, logged := bufio.NewScanner(printed), make(chan string, 1)
	for lines.Scan() && !strings.HasPrefix(lines.Text(), "Serving") {
		s.Log(lines.Text())
	}
	if _, err := fmt.Sscanf(lines.Text(), "Serving %s on %s", &s.schema, &s.address); err != nil {
		s.Fatal("serve did not start")
	}
	go func() {
		rest, _ := io.ReadAll(printed)
		logged <- string(rest)
	}()
	s.Cleanup(func() {
		stop()
		if code, log := <-s.exited, <-logged; code != 0 || strings.Contains(log, password) || strings.Contains(log, "level=ERROR") {
			s.Errorf("serve exited with %d, and logged %s", code, log)
		}
	})
}

func (s *served) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *served) open(user, options string) *sql.DB {
	return s.kind.Open(s, fmt.Sprintf("%s:%s@tcp(%s)/%s?%s", user, password, s.address, s.schema, options))
}

func (s *served) connect(user, options string) *sql.Conn {
	s.Helper()
	conn, err := s.open(user, options).Conn(context.Background())
	s.ok(err)
	s.Cleanup(func() { conn.Close() })
	return conn
}

// runner is a *sql.DB, a *sql.Conn or a *sql.Tx.
type runner interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
}

func (s *served) exec(on runner, statements ...string) (result sql.Result) {
	s.Helper()
	for _, statement := range statements {
		var err error
		result, err = on.ExecContext(context.Background(), statement)
		if err != nil {
			s.Fatalf("%s: %v", statement, err)
		}
	}
	return result
}

// results gives values apart by commas, rows by spaces, and results by slashes.
func results(rows *sql.Rows, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer rows.Close()
	var sets []string
	for more := true; more; more = rows.NextResultSet() {
		names, _ := rows.Columns()
		values := each(names, func(string) any { return new(sql.NullString) })
		var lines []string
		for rows.Next() {
			if err := rows.Scan(values...); err != nil {
				return "", err
			}
			lines = append(lines, strings.Join(each(values, func(v any) string {
				return map[bool]string{true: v.(*sql.NullString).String, false: "NULL"}[v.(*sql.NullString).Valid]
			}), ","))
		}
		sets = append(sets, strings.Join(lines, " "))
	}
	return strings.Join(sets, "/"), rows.Err()
}

func (s *served) query(on runner, query string, args ...any) string {
	s.Helper()
	got, err := results(on.QueryContext(context.Background(), query, args...))
	if err != nil {
		s.Fatalf("%s: %v", query, err)
	}
	return got
}

func (s *served) want(want string, on runner, query string, args ...any) {
	s.Helper()
	if got := s.query(on, query, args...); got != want {
		s.Errorf("%s gave %q, want %q", query, got, want)
	}
}

func numberOf(err error) uint16 {
	var server *mysql.MySQLError
	if errors.As(err, &server) {
		return server.Number
	}
	return 0
}

func (s *served) fails(number uint16, on runner, statement string) {
	s.Helper()
	if _, err := results(on.QueryContext(context.Background(), statement)); numberOf(err) != number {
		s.Errorf("%s gave %v, want error %d", statement, err, number)
	}
}

func (s *served) eventually(what string, done func() bool) {
	s.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("gave up waiting until %s", what)
		}
	}
}

// threads returns a count of the server's threads on the fleet's databases that meet a condition.
func (s *served) threads() func(condition string) (n int) {
	db := s.kind.Open(s, s.kind.NewDatabase(s))
	schemas := each(s.dsns, func(dsn string) any {
		parsed, err := mysql.ParseDSN(dsn)
		s.ok(err)
		return parsed.DBName
	})
	return func(condition string) (n int) {
		s.ok(db.QueryRow("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE DB IN (?, ?) AND "+condition, schemas...).Scan(&n))
		return n
	}
}

func eachServer(t *testing.T, test func(*testing.T, testserver.Kind)) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		test(t, k)
	}, servers...)
}
