package sharding_test

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

var fullSize = flag.Bool("full-size", false, "run the TestSize tests with 200,000 groups and 8,768 physical tables, at the default limits")

// load inserts the rows numbered below n on the cluster and the oracle.
func (s *shop) load(into string, n int, row func(i int) string) {
	s.Helper()
	for start := 0; start < n; start += 5000 {
		rows := make([]string, min(5000, n-start))
		for i := range rows {
			rows[i] = "(" + row(start+i) + ")"
		}
		s.both("INSERT INTO " + into + " VALUES " + strings.Join(rows, ", "))
	}
}

// newBusyShop has 40 users, their orders with the totals 0, 1, 2…, and an item for every second order.
func newBusyShop(tb testing.TB, k testserver.Kind, orders int, change func(*sharding.Config)) *shop {
	s := newShop(tb, k, change, "events", "users")
	s.create("CREATE TABLE orders (id BIGINT NOT NULL PRIMARY KEY, user_id BIGINT, status VARCHAR(20), total BIGINT, " +
		"KEY (user_id), KEY (total))")
	s.create("CREATE TABLE items (id BIGINT NOT NULL PRIMARY KEY, order_id BIGINT, qty INT, KEY (order_id), KEY (qty))")
	homes, ids := make([]int, 40), make([]int64, orders)
	s.load("users", len(homes), func(i int) string {
		homes[i] = s.databaseOf(int64(i + 1))
		return fmt.Sprintf("%d, 'user %d'", i+1, i%30)
	})
	s.load("orders", orders, func(i int) string {
		ids[i] = s.id(homes[i%40], i/7%4)
		return fmt.Sprintf("%d, %d, '%s', %d", ids[i], i%40+1, []string{"new", "paid", "PAID", "né"}[i%11%4], i)
	})
	s.load("items", orders/2, func(i int) string { return fmt.Sprintf("%d, %d, %d", s.id(homes[2*i%40], i%4), ids[2*i], i) })
	return s
}

// reopened is the shop through another cluster on the same databases.
func (s *shop) reopened(tb testing.TB, change func(*sharding.Config)) *shop {
	other := *s
	change(&other.cfg)
	other.TB, other.cluster = tb, open(tb, other.cfg)
	other.db = other.cluster.DB()
	return &other
}

// withOptions is the shop with DSN options added, on the cluster and the oracle alike.
func (s *shop) withOptions(tb testing.TB, options string) *shop {
	other := s.reopened(tb, func(c *sharding.Config) { *c = withOptions(*c, options) })
	plain, err := mysql.ParseDSN(s.cfg.Databases[0].DSN)
	other.ok(err)
	other.ok(s.plain.QueryRow("SELECT DATABASE()").Scan(&plain.DBName))
	other.plain = s.kind.Open(tb, plain.FormatDSN()+"&"+options)
	return other
}

// spills checks that some work fills a temporary table.
func (s *shop) spills(what string, work func()) {
	s.Helper()
	s.trace.take("^$")
	if work(); s.trace.take("INSERT INTO _rows") == nil {
		s.Errorf("%s did not spill", what)
	}
}

// sameOn checks a read against the oracle, each through a transaction or connection of its own.
func (s *shop) sameOn(ours, plain runner, query string) {
	s.Helper()
	got, want := table{rows: s.query(ours, query)}, table{rows: s.query(plain, query)}
	if diff := differ(got, want, strings.Contains(query, "ORDER BY")); diff != "" || len(want.rows) == 0 {
		s.Errorf("%s, which has %d rows on one table: %s", query, len(want.rows), diff)
	}
}

func TestSizeOfManyGroups(t *testing.T) {
	t.Parallel()
	groups, held := 2000, 120<<10
	if *fullSize {
		groups, held = 200_000, 0
	}
	s := newBusyShop(t, testserver.MySQL, groups, func(c *sharding.Config) { c.MaxHeldBytes = held })
	s.same("SELECT total, COUNT(*), SUM(user_id) AS n, MAX(status) FROM orders GROUP BY total ORDER BY n DESC, total LIMIT 10")
	s.same("SELECT DISTINCT total, status FROM orders ORDER BY status, total DESC LIMIT 10")
	rows := s.query(s.db, "SELECT DISTINCT total, status FROM orders LIMIT 10")
	if len(slices.Compact(slices.Sorted(slices.Values(rows)))) != 10 {
		t.Errorf("any 10 distinct rows are %q", rows)
	}
}

func TestSizeOfALongListOverAYear(t *testing.T) {
	t.Parallel()
	s, _ := newArchive(t, 12, 200)
	for _, row := range s.query(s.db, "SELECT id, n FROM events WHERE n % 50 = 0") {
		s.exec(s.plain, "INSERT INTO events VALUES ("+strings.Replace(strings.TrimSuffix(row, "|"), "|", ",", 1)+")")
	}
	var args []any // all that the oracle holds, then values that no row has
	for _, row := range s.query(s.plain, "SELECT n FROM events") {
		var n int64
		_, err := fmt.Sscanf(row, "%d|", &n)
		s.ok(err)
		args = append(args, n)
	}
	for len(args) < 6000 {
		args = append(args, -len(args))
	}
	s.same("SELECT * FROM events WHERE n IN (?"+strings.Repeat(", ?", len(args)-1)+") ORDER BY n, id LIMIT 5", args...)
}

func TestSizeOfYearsOfDailyPeriods(t *testing.T) {
	t.Parallel()
	days := 12
	if *fullSize {
		days = 1096
	}
	layout := idgen.Classic()
	layout.Epoch = layout.Epoch.AddDate(-5, 0, 0)
	s := newShop(t, testserver.MySQL, func(c *sharding.Config) {
		c.Databases, c.Layout, c.Since = newConfig(t, testserver.MySQL, 4).Databases, layout, today.AddDate(0, 0, 1-days)
		c.Tables = []sharding.Table{{Name: "orders", Period: sharding.Day}, {Name: "items", Parent: "order_id", Period: sharding.Day}}
	}, "orders", "items")
	id := func(i int) idgen.ID {
		id, err := layout.Compose(idgen.Parts{Time: today.AddDate(0, 0, -(i * 7 % days)).Add(-time.Duration(i) * time.Second), Shard: i % 4})
		s.ok(err)
		return id
	}
	s.load("orders", 200, func(i int) string { return fmt.Sprintf("%d, %d, 'new', %[2]d", id(i), i%9) })
	s.load("items", 200, func(i int) string { return fmt.Sprintf("%d, %d, %d", id(i+400), id(i), i) })

	before := s.cluster.Stats().Tables
	s.same("SELECT * FROM orders ORDER BY id DESC LIMIT 20")
	if read := s.cluster.Stats().Tables - before; read > int64(4*days/3) {
		t.Errorf("the newest 20 took %d of %d tables", read, 4*days)
	}
	s.same("SELECT COUNT(*) FROM orders")
	var parents []any
	for i := range 20 {
		parents = append(parents, id(i))
	}
	s.same("SELECT * FROM items WHERE order_id IN (?"+strings.Repeat(",?", len(parents)-1)+")", parents...) // as Preload does
	s.same("SELECT o.id, i.qty FROM orders o JOIN items i ON i.order_id = o.id ORDER BY o.id DESC LIMIT 20")
}

var (
	spillingReads = []string{
		"SELECT o.id, o.status, i.id FROM orders o JOIN items i ON i.qty = o.total",
		"SELECT u.name, o.id, i.id FROM users u JOIN orders o ON o.user_id = u.id LEFT JOIN items i ON i.qty = o.total + 1",
		"SELECT total, COUNT(*), AVG(user_id) AS mean FROM orders GROUP BY total ORDER BY mean DESC, total LIMIT 7 OFFSET 2",
		"WITH sums AS (SELECT total DIV 2 AS k, SUM(user_id) AS n FROM orders GROUP BY k) " +
			"SELECT a.k, a.n, b.n FROM sums a JOIN sums b ON b.k = a.k + 1",
		"SELECT id, RANK() OVER (ORDER BY status, total) FROM orders ORDER BY id",
		"SELECT id FROM orders WHERE total NOT IN (SELECT qty FROM items)",
	}
	spillingWrites = []struct{ changes, sql string }{
		{"orders", "UPDATE orders o JOIN items i ON i.qty = o.total SET o.status = CONCAT('item ', i.qty % 7)"},
		{"users", "UPDATE users u JOIN orders o ON o.user_id = u.id SET u.name = CONCAT(u.name, '+') WHERE o.total > 3"},
		{"events", "INSERT INTO events SELECT o.id, o.total + i.qty FROM orders o JOIN items i ON i.qty = o.total DIV 2"},
		{"items", "DELETE i FROM items i JOIN orders o ON o.total = 2 * i.qty WHERE o.total > 20"},
	}
)

func TestRowsPastMaxHeldBytesSpill(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newBusyShop(t, k, 400, func(c *sharding.Config) { c.MaxHeldBytes = 2000 })
		for _, query := range spillingReads {
			s.spills(query, func() { s.same(query) })
		}

		// In a transaction, what spills includes its own changes, and is undone with it.
		tx := s.begin()
		plain, err := s.plain.Begin()
		s.ok(err)
		defer plain.Rollback()
		for _, on := range []runner{tx, plain} {
			s.exec(on, "UPDATE orders SET total = total + 1 WHERE total % 3 = 0")
			s.exec(on, "UPDATE users SET name = 'renamed' WHERE id < 9")
		}
		for _, query := range spillingReads {
			s.spills(query, func() { s.sameOn(tx, plain, query) })
		}
		for _, write := range spillingWrites {
			s.spills(write.sql, func() {
				if got, want := s.exec(tx, write.sql), s.exec(plain, write.sql); got != want || want == 0 {
					t.Errorf("%s affected %d rows, and on one table %d", write.sql, got, want)
				}
			})
			s.sameOn(tx, plain, "SELECT * FROM "+write.changes)
		}
		s.ok(errors.Join(tx.Rollback(), plain.Rollback()))

		readOnly := s.begin(sql.TxOptions{ReadOnly: true})
		s.spills("a read-only transaction", func() { s.sameOn(readOnly, s.plain, spillingReads[1]) })
		s.ok(readOnly.Commit())

		for _, write := range spillingWrites {
			s.spills(write.sql, func() { s.both(write.sql) })
		}
		s.same("SELECT * FROM users")
		for _, logical := range []string{"orders", "items", "events"} {
			s.agrees(logical)
		}
	}, servers...)
}

// It counts the temporary tables of a shared server, so it must not run in parallel.
func TestRowsPastMaxSpillBytesAreRefusedAndLeaveNothing(t *testing.T) {
	s := newBusyShop(t, testserver.MySQL, 400, func(c *sharding.Config) { c.MaxHeldBytes, c.MaxSpillBytes = 2000, 15_000 })
	var schemas []any
	for _, db := range s.direct {
		schemas = append(schemas, strings.Trim(s.query(db, "SELECT DATABASE()")[0], "'|"))
	}
	temporary := func() int64 {
		return s.number(s.plain, "SELECT COUNT(*) FROM information_schema.INNODB_TEMP_TABLE_INFO")
	}
	connections := func() int64 {
		return s.number(s.plain, "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE DB IN (?, ?, ?)", schemas...)
	}
	conn := s.pinned()
	s.exec(conn, "UPDATE orders SET total = total WHERE total = 0")
	idle := connections()
	leftNothing := func() bool { return temporary() == 0 && connections() <= idle }

	// The check of a whole read would take in so few rows at once, and close their connection.
	rows, err := conn.QueryContext(sharding.AllowTornReads(t.Context()), "SELECT id, RANK() OVER (ORDER BY qty) FROM items")
	s.ok(err)
	if temporary() == 0 {
		t.Error("an open result that has spilled shows no temporary table")
	}
	s.ok(errors.Join(rows.Err(), rows.Close()))
	eventually(t, "a result that was closed unread has left nothing", leftNothing)

	// More often than statements may spill at once, so that a turn which is not given back shows.
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for _, c := range slices.Repeat([]struct{ side, sql string }{
		{"orders", "SELECT o.id, o.status, i.qty FROM items i JOIN orders o ON i.qty < o.total"},
		{"the partial groups", "SELECT total, MAX(status), COUNT(*) FROM orders GROUP BY total"},
		{"the SELECT", "INSERT INTO events SELECT id, total FROM orders"},
		{"orders", "UPDATE orders o JOIN items i ON i.qty < o.total SET o.total = 0"},
	}, 2) {
		_, err := conn.ExecContext(ctx, c.sql)
		r := refusalOf(err)
		if r.Reason != "size" || !strings.Contains(r.Advice, "MaxSpillBytes") || !strings.Contains(err.Error(), "rows of "+c.side) {
			t.Errorf("%s: got %v, want a refusal of the size of %s", c.sql, err, c.side)
		}
	}
	eventually(t, "the refusals have left nothing", leftNothing)
	s.agrees("orders")
	s.agrees("events")

	// Both ways out work.
	const large = "SELECT total, MAX(user_id), COUNT(*) FROM orders %s GROUP BY total"
	s.same(fmt.Sprintf(large, "WHERE total < 100"))
	s.reopened(t, func(c *sharding.Config) { c.MaxSpillBytes *= 10 }).same(fmt.Sprintf(large, ""))
}

// refusalOf is the zero value if err is no refusal.
func refusalOf(err error) sharding.UnsupportedError {
	if r := new(*sharding.UnsupportedError); errors.As(err, r) {
		return **r
	}
	return sharding.UnsupportedError{}
}

func TestLimitsOnTablesCoverEverySideOfAJoin(t *testing.T) {
	t.Parallel()
	base := newBusyShop(t, testserver.MySQL, 120, nil)
	t.Run("MaxTables", func(t *testing.T) {
		s := base.reopened(t, func(c *sharding.Config) { c.MaxTables = 4 })
		for _, query := range []string{
			"SELECT * FROM orders ORDER BY id DESC LIMIT %d",
			"SELECT o.id, u.name FROM orders o JOIN users u ON u.id = o.user_id ORDER BY o.id DESC LIMIT %d",
			"SELECT name FROM users WHERE id IN (SELECT user_id FROM (SELECT user_id FROM orders ORDER BY id LIMIT %d) oldest)",
		} {
			before := s.cluster.Stats().Tables
			s.same(fmt.Sprintf(query, 5))
			if charged := s.cluster.Stats().Tables - before; charged != 3 {
				t.Errorf("%s read one period of three databases, and was charged %d tables", query, charged)
			}
			s.refused(s.db, "Config.MaxTables", fmt.Sprintf(query, 100))
		}
	})
	t.Run("RequirePruning", func(t *testing.T) {
		s := base.reopened(t, func(c *sharding.Config) { c.RequirePruning = true })
		s.eachRead(`
			SELECT o.id, u.name FROM orders o JOIN users u ON u.id = o.user_id WHERE o.user_id = 1
			SELECT o.id, i.id FROM orders o JOIN items i ON i.order_id = o.id WHERE o.user_id = 1
			SELECT a.id, b.id FROM orders a JOIN orders b ON a.total < b.total WHERE a.user_id = 1 AND b.user_id = 3`, s.same)
		s.eachRead(`
			SELECT o.id FROM orders o JOIN items i ON i.qty = o.total WHERE o.user_id = 1
			SELECT o.id FROM orders o LEFT JOIN items i ON i.qty = o.total WHERE o.user_id = 1 ORDER BY o.id DESC LIMIT 3
			SELECT o.id FROM items i RIGHT JOIN orders o ON i.qty = o.total AND o.user_id = 1 WHERE o.user_id = 1
			SELECT id FROM orders o WHERE user_id = 1 AND EXISTS (SELECT 1 FROM items WHERE qty = o.total)
			SELECT id FROM orders WHERE user_id = 1 AND total IN (SELECT qty FROM items)
			SELECT o.id FROM orders o JOIN (SELECT MAX(qty) AS most FROM items) i ON i.most > o.total WHERE o.user_id = 1
			SELECT u.name FROM users u JOIN items i ON i.qty = u.id WHERE u.id = 1
			SELECT id FROM orders WHERE user_id = 1 UNION SELECT id FROM items
			UPDATE orders o JOIN items i ON i.qty = o.total SET o.status = o.status WHERE o.user_id = 1
			INSERT INTO events SELECT id, qty FROM items`, func(query string, _ ...any) {
			_, err := s.db.Exec(query)
			if r := refusalOf(err); r.Reason != "unpruned" || r.Table != "items" {
				t.Errorf("%s: got %v, want items refused as unpruned", query, err)
			}
			if _, err := s.db.ExecContext(sharding.AllowUnpruned(t.Context()), query); err != nil {
				t.Errorf("%s, allowed: %v", query, err)
			}
		})
	})
}

// Which further rows one table locks depends on its plan. Every plan locks those that
// make up the answer, and keeps out a new row that would change it.
func TestLockingJoinLocksTheRowsOfItsAnswer(t *testing.T) {
	t.Parallel()
	base := newBusyShop(t, testserver.MySQL, 120, nil)
	for name, held := range map[string]int{"in memory": 0, "spilled": 100} {
		t.Run(name, func(t *testing.T) {
			s := base.reopened(t, func(c *sharding.Config) { c.MaxHeldBytes = held })
			const withUsers = "SELECT o.id, u.id FROM orders o JOIN users u ON u.id = o.user_id "
			s.locksItsAnswer(withUsers+"WHERE o.total < 9 FOR UPDATE", "orders", "users")
			s.locksItsAnswer(withUsers+"WHERE u.name = 'user 3' FOR SHARE", "orders", "users")
			s.locksItsAnswer(withUsers+"ORDER BY o.id DESC LIMIT 5 FOR UPDATE", "orders", "users")
			s.locksItsAnswer(withUsers+"WHERE o.total < 9 FOR UPDATE OF u", "", "users")
			s.locksItsAnswer("SELECT o.id, i.id FROM orders o JOIN items i ON i.order_id = o.id WHERE o.user_id = 1 FOR UPDATE", "orders", "items")
			s.locksItsAnswer("SELECT o.id, i.id FROM orders o JOIN items i ON i.order_id = o.id WHERE i.qty < 9 FOR UPDATE", "orders", "items")
			s.locksItsAnswer("SELECT o.id, i.id FROM orders o LEFT JOIN items i ON i.qty = o.total WHERE o.total < 9 FOR UPDATE", "orders", "items")
		})
	}

	const lockWaitTimeout = 1205
	childless, other := base.number(base.plain, "SELECT id FROM orders WHERE total = 9"), base.pinned()
	base.exec(other, "SET innodb_lock_wait_timeout = 1")
	for query, insert := range map[string]string{
		"users u JOIN orders o ON o.user_id = u.id WHERE u.name = 'user 3'": "orders (user_id) VALUES (4)",
		"orders o LEFT JOIN users u ON u.id = o.total WHERE o.total = 99":   "users (id) VALUES (99)",
		"orders o LEFT JOIN items i ON i.qty = o.total WHERE o.total = 99":  "items (qty) VALUES (99)",
		"orders o JOIN items i ON i.order_id = o.id WHERE o.total = 9":      fmt.Sprintf("items (order_id) VALUES (%d)", childless),
	} {
		tx := base.begin()
		base.query(tx, "SELECT o.id FROM "+query+" FOR UPDATE")
		if _, err := other.ExecContext(t.Context(), "INSERT INTO "+insert); serverCode(err) != lockWaitTimeout {
			t.Errorf("with %s locked, an insert into %s got %v", query, insert, err)
		}
		base.ok(tx.Rollback())
	}
}

// locksItsAnswer runs a locking read whose columns are IDs of the tables, of which those with a name must be locked.
func (s *shop) locksItsAnswer(query string, tables ...string) {
	s.Helper()
	tx := s.begin()
	defer tx.Rollback()
	s.sameOn(tx, s.plain, query)
	answer := s.query(s.plain, query)
	for column, logical := range tables {
		if logical == "" {
			continue
		}
		free := s.query(s.db, "SELECT id FROM "+logical+" FOR UPDATE SKIP LOCKED")
		for _, row := range answer {
			if id := strings.Split(row, "|")[column]; slices.Contains(free, id+"|") {
				s.Errorf("%s left row %s of %s unlocked", query, id, logical)
			}
		}
		if len(s.query(s.plain, "SELECT id FROM "+logical+" FOR UPDATE SKIP LOCKED")) <= len(free) {
			s.Errorf("%s locked nothing of %s", query, logical)
		}
	}
}
