package migrations_test

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

// twins are a fleet and one plain database with the same orders.
type twins struct {
	*site
	plain *sql.DB
	ids   []idgen.ID
}

func newTwins(t *testing.T, k testserver.Kind, rule sharding.Table, create ...string) *twins {
	w := &twins{site: newSite(t, k, 2, func(cfg *sharding.Config) { cfg.Tables = []sharding.Table{rule} }), plain: k.Open(t, k.NewDatabase(t))}
	for _, statement := range create {
		w.both(statement)
	}
	return w
}

// both runs a statement on each, and reports whether it has worked there.
func (w *twins) both(statement string, args ...any) bool {
	w.Helper()
	got, want := failure(w.db.Exec(statement, args...)), failure(w.plain.Exec(statement, args...))
	w.sameError(statement, got, want)
	return want == nil
}

func (w *twins) sameError(statement string, got, want error) {
	w.Helper()
	var server, plain *mysql.MySQLError
	switch {
	case (got == nil) != (want == nil), errors.As(want, &plain) && (!errors.As(got, &server) || server.Number != plain.Number):
		w.Fatalf("%s: got %v, want %v", statement, got, want)
	case got != nil && (strings.Contains(got.Error(), "orders_2025") || strings.Contains(got.Error(), "snowshard_s")):
		w.Errorf("%s names a physical table: %v", statement, got)
	}
}

// newID is in March or April, and in either database.
func (w *twins) newID() int64 {
	n := len(w.ids)
	lo, _ := w.cluster.Layout().Bounds(april.AddDate(0, -(n%2), 0), april.AddDate(0, 1, 0))
	layout := w.cluster.Layout()
	w.ids = append(w.ids, lo+idgen.ID(n/2%2)<<(layout.WorkerBits+layout.SequenceBits)+idgen.ID(n)<<(63-layout.TimeBits))
	return int64(w.ids[n])
}

func (w *twins) same(after, query string) {
	w.Helper()
	if got, want := w.rows(w.db, query), w.rows(w.plain, query); !slices.Equal(got, want) {
		w.Fatalf("after %s, %s gave\n%q, want\n%q", after, query, got, want)
	}
}

// clean checks that a change has left nothing behind, and that no table or directory differs.
func (w *twins) clean(periods int) {
	w.Helper()
	w.wantProblems()
	for database := range w.direct {
		if found := w.tables(database, "^orders_|^snowshard_(changes|stage|trial)"); len(found) != periods {
			w.Fatalf("db%d has %v", database, found)
		}
	}
}

// way is how a change is expected to run.
type way int

const (
	inPlace way = iota
	instant
	copies
	fails
)

type change struct {
	statement string
	way       way
}

var (
	mysqlChanges = []change{
		{"ALTER TABLE orders DROP COLUMN paid, MODIFY amount TINYINT", fails},
		{"ALTER TABLE orders MODIFY nick VARCHAR(5), MODIFY price DECIMAL(8,1)", fails},
		{"ALTER TABLE orders MODIFY paid INT NOT NULL", fails},
		{"ALTER TABLE orders ADD UNIQUE KEY once (price)", fails},
		{"ALTER TABLE orders MODIFY email VARCHAR(40) CHARACTER SET latin1 COLLATE latin1_general_ci", fails},
		{"ALTER TABLE orders ADD CONSTRAINT small CHECK (amount < 1000)", fails},
		{"ALTER TABLE orders ADD INDEX (paid), ADD KEY by_nick (nick)", inPlace},
		{"ALTER TABLE orders MODIFY price DECIMAL(8,3)", inPlace},
		{"ALTER TABLE orders ADD note VARCHAR(9) DEFAULT 'x' AFTER nick", instant},
		{"ALTER TABLE orders RENAME COLUMN email TO mail", instant},
		{"ALTER TABLE orders MODIFY amount BIGINT", copies},
		{"ALTER TABLE orders CHANGE mail email VARCHAR(40) CHARACTER SET latin1 COLLATE latin1_bin", instant},
		{"DROP INDEX by_nick ON orders", instant},
		{"ALTER TABLE orders MODIFY nick VARCHAR(30)", instant},
		{"ALTER TABLE orders CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_bin", copies},
		{"ALTER TABLE orders CHANGE amount paid BIGINT, CHANGE paid amount DECIMAL(9,2), DROP note, ADD note INT NOT NULL", copies},
		{"ALTER TABLE orders MODIFY price DOUBLE, MODIFY kind VARCHAR(9)", copies},
		{"CREATE UNIQUE INDEX by_nick ON orders (nick)", copies},
		{"ALTER TABLE orders DROP CONSTRAINT positive", instant},
		{"ALTER TABLE orders DROP KEY by_nick", instant},
		{"ALTER TABLE orders FORCE", copies},
	}
	sqliteChanges = []change{
		{"CREATE UNIQUE INDEX once ON orders (price)", fails},
		{"ALTER TABLE orders ADD COLUMN needed INT NOT NULL", fails},
		{"ALTER TABLE orders ADD COLUMN small INT DEFAULT 1 CHECK (amount < 1000)", fails},
		{"CREATE INDEX by_paid ON orders (paid)", inPlace},
		{"ALTER TABLE orders ADD COLUMN note TEXT NOT NULL DEFAULT 'x';", instant},
		{"ALTER TABLE orders RENAME COLUMN email TO mail", instant},
		{"CREATE UNIQUE INDEX by_nick ON orders (nick)", copies},
		{"ALTER TABLE orders RENAME mail TO email", instant},
		{"DROP INDEX by_paid", instant},
		{"ALTER TABLE orders DROP COLUMN kind", copies},
		{"DROP INDEX by_nick", instant},
	}
)

func TestAChangeGivesWhatItDoesOnOneTable(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		changes, email, kind := mysqlChanges, "VARCHAR(40) CHARACTER SET latin1 COLLATE latin1_bin", "ENUM('b', 'a')"
		if k == testserver.SQLite {
			changes, email, kind = sqliteChanges, "TEXT", "TEXT"
		}
		w := newTwins(t, k, sharding.Table{Name: "orders"}, "CREATE TABLE orders (id BIGINT NOT NULL PRIMARY KEY, email "+email+" UNIQUE, "+
			"nick VARCHAR(20), amount INT, paid INT, price DECIMAL(8,3), kind "+kind+", CONSTRAINT positive CHECK (id > 0))")
		for i, email := range []string{"é", "a", "A", "b", "c", "d", "e", "f"} {
			w.both("INSERT INTO orders VALUES (?, ?, ?, ?, NULLIF(?, 6), 1.234, 'a')", w.newID(), email, strings.Repeat("n", i+1), 1+i/7*999, i)
		}
		for _, c := range changes {
			before, copied, column := w.tables(0, "^orders_"), false, "email"
			if failure(w.plain.Exec("SELECT email FROM orders")) != nil {
				column = "mail"
			}
			// Each time a chunk has been copied, the app changes rows that may be among the copied or not.
			writes := 0
			busy := migrations.WithCopyProgress(ctx, func(p migrations.CopyProgress) {
				if copied = true; p.Done == 0 || c.way == fails || writes > 2 {
					return
				}
				writes++
				id, a, b := w.newID(), int64(w.ids[3+writes]), int64(w.ids[4+writes])
				w.both("INSERT INTO orders (id, "+column+", nick, paid) VALUES (?, ?, ?, 1)", id, fmt.Sprint(id), fmt.Sprint(id%1e9))
				w.both("UPDATE orders SET "+column+" = ? WHERE id = ?", fmt.Sprint("was", id), a)
				w.both("UPDATE orders SET "+column+" = ? WHERE id = ?", "def"[writes-1:writes], b)
				w.both("UPDATE orders SET paid = paid + 1 WHERE nick LIKE 'nn%'")
				w.both("DELETE FROM orders WHERE "+column+" = ?", fmt.Sprint(w.ids[len(w.ids)-2]))
			})
			got := failure(w.db.ExecContext(busy, c.statement))
			w.sameError(c.statement, got, failure(w.plain.Exec(c.statement)))
			renamed := !slices.Equal(before, w.tables(0, "^orders_"))
			if (got != nil) != (c.way == fails) || got == nil && (copied != (c.way == copies) || renamed != (c.way != inPlace)) {
				t.Errorf("%s: error %v, copied %v, renamed %v", c.statement, got, copied, renamed)
			}
			w.same(c.statement, "SELECT * FROM orders ORDER BY id")
			w.clean(3)
			if failure(w.plain.Exec("SELECT email FROM orders")) == nil {
				w.same(c.statement, "SELECT id FROM orders WHERE email = 'é'")
				if w.both("INSERT INTO orders (id, email, paid) VALUES (?, 'é', 0)", w.newID()) {
					t.Errorf("after %s, a duplicate was stored", c.statement)
				}
			}
		}
	})
}

func TestATableWithNoIDIsRebuiltUnderWrites(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		collation, statement := "", "ALTER TABLE orders MODIFY n BIGINT, MODIFY name VARCHAR(20) COLLATE utf8mb4_bin"
		if k == testserver.SQLite {
			collation, statement = " COLLATE NOCASE", "ALTER TABLE orders DROP COLUMN spare"
		}
		w := newTwins(t, k, sharding.Table{Name: "orders", Key: "name", NoID: true},
			"CREATE TABLE orders (name VARCHAR(20)"+collation+", n INT, spare INT)", "CREATE INDEX by_name ON orders (name)")
		var rows []string
		for n := range 9000 {
			rows = append(rows, fmt.Sprintf("('%c%d', %d, 0)", "kK"[n%2], n/3, n))
		}
		w.both("INSERT INTO orders VALUES (NULL, -1, 0), " + strings.Join(rows, ", "))
		writes := 0
		busy := migrations.WithCopyProgress(ctx, func(migrations.CopyProgress) {
			writes++
			for _, name := range []string{"k1", "K10", fmt.Sprint("k", writes*500), "k999"} {
				w.both("UPDATE orders SET n = n + 10000 WHERE name = ?", name)
				w.both("INSERT INTO orders (name, n) VALUES (?, ?), (NULL, ?)", name, -writes, writes)
			}
			w.both("DELETE FROM orders WHERE name = ?", fmt.Sprint("K", 100+writes))
		})
		w.sameError(statement, failure(w.db.ExecContext(busy, statement)), failure(w.plain.Exec(statement)))
		if writes < 4 {
			t.Errorf("the rows were copied in %d chunks", writes-1)
		}
		w.same(statement, "SELECT name, n FROM orders ORDER BY n, HEX(name)")
		w.clean(1)
	})
}

func TestEveryTableGetsOneTime(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		w := newTwins(t, k, sharding.Table{Name: "orders"}, createOrders)
		for range 4 {
			w.both("INSERT INTO orders (id) VALUES (?)", w.newID())
		}
		w.run(w.db, "ALTER TABLE orders ADD seen DATETIME(6) DEFAULT CURRENT_TIMESTAMP(6)",
			"ALTER TABLE orders ADD copied DATETIME(6) DEFAULT CURRENT_TIMESTAMP(6), MODIFY total BIGINT")
		w.want("1 1 1", "SELECT COUNT(DISTINCT seen), COUNT(DISTINCT copied), MIN(copied > seen) FROM orders")
	}, servers...)
}

func TestASnapshotThatIsOlderThanACopyIsRetryable(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		w := newTwins(t, k, sharding.Table{Name: "orders"}, createOrders, "CREATE TABLE notes (n INT)")
		for range 4 {
			w.both("INSERT INTO orders (id) VALUES (?)", w.newID())
		}
		app := w.reopen(noRollover)
		begin := func(opts *sql.TxOptions) *sql.Tx {
			tx, err := app.db.BeginTx(ctx, opts)
			w.ok(err)
			t.Cleanup(func() { _ = tx.Rollback() })
			w.ok(tx.QueryRow("SELECT COUNT(*) FROM notes").Scan(new(int)))
			return tx
		}
		var old []*sql.Tx
		copying := migrations.WithCopyProgress(ctx, func(p migrations.CopyProgress) {
			if old == nil && p.Done > 0 {
				old = []*sql.Tx{begin(nil), begin(&sql.TxOptions{Isolation: sql.LevelSnapshot, ReadOnly: true})}
				w.both("INSERT INTO orders (id) VALUES (?)", w.newID())
			}
		})
		w.ok(failure(w.db.ExecContext(copying, "ALTER TABLE orders MODIFY total BIGINT")))
		var count int
		if err := begin(nil).QueryRow("SELECT COUNT(*) FROM orders").Scan(&count); err != nil || count != 5 {
			t.Errorf("a snapshot from after the change counted %d rows: %v", count, err)
		}
		for i, tx := range old {
			if err := tx.QueryRow("SELECT COUNT(*) FROM orders").Scan(&count); !sharding.Retryable(err) {
				t.Errorf("snapshot %d, from during the copy, counted %d rows: %v", i, count, err)
			}
		}
	}, servers...)
}
