package session_test

import (
	"context"
	"database/sql/driver"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-sql-driver/mysql"
	_ "github.com/mattn/go-sqlite3"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/resolve"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// dial is the text by which a fault matches a new connection.
const dial = "<dial>"

const forever = 1000 * time.Hour

// fault makes whatever holds a text wait, and then fail if it has an error.
type fault struct {
	text string
	wait time.Duration
	err  error
}

// server is a fake MySQL. Until it has a run, it is a SQLite file, in which the fleet is founded.
type server struct {
	driver.Connector
	prepared atomic.Int64 // of the 100 statements that it allows

	mu       sync.Mutex // guards the fields below
	run      string
	fault    *fault
	threads  int
	open     int
	answered []string
}

func (s *server) set(f *fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = f
}

func (s *server) restart(run string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.run = run
}

// count is the number of statements with a prefix that have succeeded.
func (s *server) count(prefix string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(s.answered), func(sql string) bool { return !strings.HasPrefix(sql, prefix) }))
}

func (s *server) serve(ctx context.Context, sql string) error {
	s.mu.Lock()
	f := s.fault
	s.mu.Unlock()
	if f != nil && strings.Contains(sql, f.text) {
		select {
		case <-time.After(f.wait):
		case <-ctx.Done():
			return ctx.Err()
		}
		if f.err != nil {
			return f.err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answered = append(s.answered, sql)
	return nil
}

func (s *server) Connect(ctx context.Context) (driver.Conn, error) {
	if err := s.serve(ctx, dial); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.run == "" {
		return s.Connector.Connect(ctx)
	}
	s.threads++
	s.open++
	return &conn{server: s, id: s.threads, run: s.run}, nil
}

// conn breaks, as go-sql-driver's does, when a context ends during a call.
type conn struct {
	driver.Conn // for the methods that are never called
	server      *server
	id          int
	run         string
	broken      bool
}

func (c *conn) send(ctx context.Context, sql string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	err := c.server.serve(ctx, sql)
	c.broken = c.broken || err != nil && !dialect.IsFromServer(err)
	return err
}

func (c *conn) ExecContext(ctx context.Context, sql string, args []driver.NamedValue) (driver.Result, error) {
	if len(args) > 0 {
		return nil, driver.ErrSkip
	}
	return driver.RowsAffected(1), c.send(ctx, sql)
}

func (c *conn) QueryContext(ctx context.Context, sql string, _ []driver.NamedValue) (driver.Rows, error) {
	if strings.Contains(sql, "CONNECTION_ID") {
		return &row{fmt.Sprint(c.id, " ", c.run)}, c.send(ctx, sql)
	}
	if strings.Contains(sql, "Prepared_stmt_count") {
		return &row{fmt.Sprint(c.server.prepared.Load(), " 100")}, c.send(ctx, sql)
	}
	return &row{c.run}, c.send(ctx, sql)
}

func (c *conn) PrepareContext(ctx context.Context, sql string) (driver.Stmt, error) {
	err := c.send(ctx, "PREPARE "+sql)
	if err == nil {
		c.server.prepared.Add(1)
	}
	return stmt{conn: c, sql: sql}, err
}

func (c *conn) BeginTx(ctx context.Context, _ driver.TxOptions) (driver.Tx, error) {
	return c, c.send(ctx, "BEGIN")
}

func (c *conn) Commit() error   { return c.send(context.Background(), "COMMIT") }
func (c *conn) Rollback() error { return c.send(context.Background(), "ROLLBACK") }
func (c *conn) IsValid() bool   { return !c.broken }

func (c *conn) Close() error {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	c.server.open--
	return nil
}

type stmt struct {
	driver.Stmt // as in conn
	*conn
	sql string
}

func (s stmt) ExecContext(ctx context.Context, _ []driver.NamedValue) (driver.Result, error) {
	return s.conn.ExecContext(ctx, s.sql, nil)
}

func (s stmt) QueryContext(ctx context.Context, _ []driver.NamedValue) (driver.Rows, error) {
	return s.conn.QueryContext(ctx, s.sql, nil)
}

func (s stmt) Close() error {
	s.server.prepared.Add(-1)
	return nil
}

// row is a result of one value.
type row struct{ value string }

func (*row) Columns() []string { return []string{"value"} }
func (*row) Close() error      { return nil }

func (r *row) Next(dest []driver.Value) error {
	if r.value == "" {
		return io.EOF
	}
	dest[0], r.value = []byte(r.value), ""
	return nil
}

func answer(number uint16) error { return &mysql.MySQLError{Number: number} }

// rig is a session over two fake servers.
type rig struct {
	*testing.T
	session *session.Session
	servers [2]*server
}

// withRig runs a test on a fake clock, so that it can say exactly how long a call takes.
func withRig(t *testing.T, name string, test func(*rig)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			r := &rig{T: t}
			cfg := fleet.Config{Driver: dialect.SQLiteDriver, Layout: idgen.Classic(), Trust: time.Minute, Log: slog.New(slog.DiscardHandler)}
			for i := range r.servers {
				name := fmt.Sprint("db", i)
				file, err := fleet.Connector(cfg.Driver, filepath.Join(t.TempDir(), name))
				r.ok(err)
				r.servers[i] = &server{Connector: file}
				cfg.Databases = append(cfg.Databases, fleet.NewDatabase(cfg.Driver, name, []int{i}, r.servers[i], nil))
			}
			f, err := fleet.Open(t.Context(), cfg)
			r.ok(err)
			f.Dialect = dialect.Dialect{}
			for i, s := range r.servers {
				s.restart(fmt.Sprint("server", i))
			}
			r.session = session.New(&session.Shared{Fleet: f, Resolver: resolve.New(f.View, f.Membership, f.Connections)})
			test(r)
			r.ok(r.session.Close())
			r.ok(f.Close())
			time.Sleep(time.Second)
			for i, s := range r.servers {
				s.mu.Lock()
				if s.open != 0 {
					t.Errorf("db%d is left with %d connections", i, s.open)
				}
				s.mu.Unlock()
			}
		})
	})
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// request runs do as one user's statement.
func (r *rig) request(ctx context.Context, do func() error) error {
	r.ok(r.session.Before(ctx, session.Request{Routed: true}))
	err := do()
	r.session.After(session.Outcome{Err: err})
	return err
}

func (r *rig) send(ctx context.Context, database int) error {
	_, err := r.session.Exec(ctx, &session.Statement{Database: r.session.Fleet.Databases[database], SQL: "UPDATE t", Writes: true})
	return err
}

// write updates one database or, atomically, several.
func (r *rig) write(ctx context.Context, databases ...int) error {
	return r.request(ctx, func() error {
		if len(databases) == 1 {
			return r.send(ctx, databases[0])
		}
		return r.session.Atomically(func() error {
			for _, database := range databases {
				if err := r.send(ctx, database); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

const timeout = 300 * time.Millisecond

// timed calls do with a deadline, and checks that it returns within a second of that.
func (r *rig) timed(do func(context.Context) error) error {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), timeout)
	defer cancel()
	start := time.Now()
	err := do(ctx)
	if late := time.Since(start) - timeout; late >= time.Second {
		r.Errorf("returned %v after the deadline, with %v", late, err)
	}
	return err
}

func (r *rig) timedWrite(databases ...int) error {
	r.Helper()
	return r.timed(func(ctx context.Context) error { return r.write(ctx, databases...) })
}
