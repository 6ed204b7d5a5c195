package sharding_test

import (
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// status reads a counter of the connection to one database.
func (s *shop) status(on runner, database, name string) (n int64) {
	s.Helper()
	rows, err := on.QueryContext(sharding.WithDatabase(s.Context(), database), "SHOW SESSION STATUS LIKE '"+name+"'")
	s.ok(err)
	defer rows.Close()
	rows.Next()
	s.ok(rows.Scan(&name, &n))
	s.ok(rows.Err())
	return n
}

func TestRoutedStatementsAreKeptPreparedUnlessTurnedOff(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		for name, c := range map[string]struct {
			change         func(*sharding.Config)
			prepared, open int64
		}{
			"by default":        {nil, 1, 1},
			"NoStatementCache":  {func(cfg *sharding.Config) { cfg.NoStatementCache = true }, 5, 0},
			"interpolateParams": {func(cfg *sharding.Config) { cfg.Databases[1].DSN += "&interpolateParams=true" }, 0, 0},
		} {
			s := newShop(t, k, c.change, "events")
			conn := s.pinned()
			for n := range 5 {
				s.exec(conn, "INSERT INTO events (id, n) VALUES (?, ?)", s.id(1, 0), n)
			}
			prepared, closed := s.status(conn, "db1", "Com_stmt_prepare"), s.status(conn, "db1", "Com_stmt_close")
			if prepared != c.prepared || prepared-closed != c.open || s.cluster.Stats().KeptStatements != c.open {
				t.Errorf("%s: %d prepared and %d closed, %d counted as kept", name, prepared, closed, s.cluster.Stats().KeptStatements)
			}
		}
	}, servers...)
}

func TestKeptStatementsAreBoundedAndFollowTheSchema(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "orders")
		s.db.SetMaxOpenConns(1)
		x := s.id(1, 0)
		s.both("INSERT INTO orders (id, status, total) VALUES (?, '7x', 1)", x)
		for i := range 200 {
			s.number(s.db, fmt.Sprintf("SELECT total + %d FROM orders WHERE id = ?", i), x)
		}
		if open := s.status(s.db, "db1", "Com_stmt_prepare") - s.status(s.db, "db1", "Com_stmt_close"); open != 64 {
			t.Errorf("the connection holds %d statements", open)
		}
		for _, ddl := range []string{"ADD note INT DEFAULT 4 AFTER id", "MODIFY total DECIMAL(9, 2)", "DROP note", "COMMENT 'end'"} {
			s.same("SELECT * FROM orders WHERE id = ?", x)
			s.same("SELECT * FROM orders WHERE total > ?", 0)
			s.both("UPDATE orders SET total = total + ? WHERE id = ?", "1.25", x)
			s.create("ALTER TABLE orders " + ddl)
		}
		// A kept statement must not remember the types of its first arguments.
		for _, value := range []any{7, "7", 7.0, "7x", nil, "7.5", "1e3", "99999999999999999999", "7", 7} {
			s.same("SELECT total FROM orders WHERE id = ? AND status = ?", x, value)
			s.same("SELECT id + ? AS sum FROM orders WHERE id = ?", value, x)
		}
	}, servers...)
}

func TestKeptStatementsGiveWayAtTheServersLimit(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "events")
		ids := []any{s.id(0, 0), s.id(1, 0), s.id(2, 0)}
		s.exec(s.db, "INSERT INTO events VALUES (?, 0), (?, 0), (?, 0)", ids...)
		ask := func(on runner, i, database int) error {
			_, err := on.ExecContext(t.Context(), fmt.Sprintf("SELECT n + %d FROM events WHERE id = ?", i), ids[database])
			return err
		}
		// As if other clients had taken all but a few.
		leave := func(free int64) {
			s.exec(s.plain, fmt.Sprint("SET GLOBAL max_prepared_stmt_count = ", s.status(s.db, "db0", "Prepared_stmt_count")+free))
		}
		defer s.exec(s.plain, "SET GLOBAL max_prepared_stmt_count = DEFAULT")

		// What a transaction keeps for one database makes room for another on the same server.
		s.refreshPool()
		tx := s.begin()
		for i := range 60 {
			s.ok(ask(tx, i, 0))
		}
		leave(0)
		s.ok(ask(tx, 0, 1))
		s.ok(tx.Commit())

		s.refreshPool()
		s.db.SetMaxIdleConns(4)
		leave(12)
		var clients errgroup.Group
		for client := range 4 {
			clients.Go(func() (err error) {
				for i := 0; i < 100 && err == nil; i++ {
					err = ask(s.db, i, (client+i)%3)
				}
				return err
			})
		}
		s.ok(clients.Wait())
	}, servers...)
}

func TestUsersStatementOutlivesItsConnections(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "events", "users")
		s.db.SetMaxOpenConns(1)
		routed, err := s.db.Prepare("INSERT INTO events (id, n) VALUES (?, ?), (?, ?)")
		s.ok(err)
		home, err := s.db.Prepare("INSERT INTO users VALUES (?, 'a')")
		s.ok(err)
		for n := range 3 {
			tx := s.begin()
			_, err := tx.Stmt(routed).Exec(s.id(1, 0), n, s.id(2, 0), n)
			s.ok(err)
			_, err = tx.Stmt(home).Exec(n)
			if s.ok(err); n == 1 {
				s.ok(tx.Rollback())
			} else {
				s.ok(tx.Commit())
			}
			s.sever(s.db, n%2)
		}
		users := s.query(s.direct[0], "SELECT id FROM users")
		if got := fmt.Sprint(s.holders(0), s.holders(1), s.holders(2), users); got != "[1 2] [] [1 2] [0| 2|]" {
			t.Errorf("stored %s", got)
		}
	}, servers...)
}

func TestKeptStatementsAreBoundedByTheServersMemory(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.MySQL, "--performance-schema=ON")
	s := newShop(t, testserver.MySQL, onServer(t, server), "events")
	columns := make([]string, 400)
	for i := range columns {
		columns[i] = fmt.Sprintf("ADD c%d TINYINT", i)
	}
	s.create("ALTER TABLE events " + strings.Join(columns, ", "))
	s.db.SetMaxIdleConns(0)
	for name, c := range map[string]struct {
		list string
		args int
	}{
		"placeholders": {"?" + strings.Repeat(",?", 6999), 7000},
		"literals":     {"?" + strings.Repeat(",1", 6999), 1},
		"columns":      {"?", 1},
	} {
		var conns []*sql.Conn
		args := slices.Repeat([]any{int64(1)}, c.args)
		for i := range 160 {
			if i%40 == 0 {
				conns = append(conns, s.pinned())
			}
			query := fmt.Sprintf("SELECT * FROM events WHERE id = %d AND n IN (%s)", s.id(1, 0), c.list)
			if name == "columns" {
				query = fmt.Sprintf("SELECT * FROM events WHERE n IN (%d, ?)", i)
			}
			s.query(conns[i/40], query, args...)
		}
		const held = "SELECT SUM(current_number_of_bytes_used) FROM performance_schema.memory_summary_global_by_event_name " +
			"WHERE event_name LIKE 'memory/sql/Prepared_statement%'"
		bytes, kept := s.number(s.direct[0], held), s.cluster.Stats().KeptStatements
		if t.Logf("%s: %d statements hold %d MiB", name, kept, bytes>>20); kept == 0 || bytes == 0 || bytes > 256<<20 {
			t.Errorf("%s: %d statements hold %d bytes", name, kept, bytes)
		}
		for _, conn := range conns {
			s.ok(conn.Close())
		}
	}
}
