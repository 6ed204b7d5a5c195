package migrations_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

// newLedger has orders in every physical table, users at home, and declares a sharded table named archive.
func newLedger(t *testing.T, k testserver.Kind) *twins {
	w := &twins{plain: k.Open(t, k.NewDatabase(t)), site: newSite(t, k, 2, func(cfg *sharding.Config) {
		cfg.Tables = []sharding.Table{{Name: "orders"}, {Name: "archive"}}
	})}
	w.both("CREATE TABLE orders (id BIGINT NOT NULL PRIMARY KEY, user_id BIGINT, code VARCHAR(12) UNIQUE, " +
		"total DECIMAL(8,2) NOT NULL DEFAULT 5, CONSTRAINT positive CHECK (total > 0))")
	w.both("CREATE TABLE users (id BIGINT NOT NULL PRIMARY KEY, name VARCHAR(9))")
	w.both("INSERT INTO users VALUES (0, 'ann'), (1, 'bob')")
	for i := range 12 {
		w.both("INSERT INTO orders VALUES (?, ?, ?, ?)", w.newID(), i%3, fmt.Sprint("c", i), i+1)
	}
	return w
}

// sameTable compares a table's columns and rows.
func (w *twins) sameTable(after, table string) {
	w.Helper()
	w.same(after, "SELECT * FROM "+table+" ORDER BY 1, 2")
	if w.kind != testserver.SQLite {
		w.same(after, "SHOW COLUMNS FROM "+table)
		return
	}
	var types [2][]string
	for i, db := range []*sql.DB{w.db, w.plain} {
		rows, err := db.Query("SELECT * FROM " + table)
		w.ok(err)
		columns, err := rows.ColumnTypes()
		w.ok(errors.Join(err, rows.Close(), rows.Err()))
		for _, c := range columns {
			types[i] = append(types[i], c.Name()+" "+c.DatabaseTypeName())
		}
	}
	if !slices.Equal(types[0], types[1]) {
		w.Fatalf("after %s, %s has %q, want %q", after, table, types[0], types[1])
	}
}

func (w *twins) sameListing(after string) {
	w.Helper()
	query := "SHOW TABLES"
	if w.kind == testserver.SQLite {
		query = "SELECT name FROM sqlite_master WHERE type = 'table'"
	}
	got, want := slices.Sorted(slices.Values(w.rows(w.db, query))), slices.Sorted(slices.Values(w.rows(w.plain, query)))
	if !slices.Equal(got, want) {
		w.Fatalf("after %s the tables are %q, want %q", after, got, want)
	}
}

func TestCreateTableAsSelectGivesWhatOneDatabaseDoes(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		w := newLedger(t, k)
		statements := []string{
			"CREATE TABLE %s AS SELECT * FROM orders",
			"CREATE TABLE %s AS SELECT o.id, u.name, total * 2 AS twice FROM orders o LEFT JOIN users u ON u.id = o.user_id WHERE total > 2",
			"CREATE TABLE %s AS WITH big AS (SELECT * FROM orders WHERE total > 3) SELECT id, COUNT(*), SUM(total) FROM big GROUP BY id",
			"CREATE TABLE %s AS SELECT id, code FROM orders ORDER BY total DESC LIMIT 3",
			"CREATE TABLE %s AS SELECT id, nothing FROM orders",
			"CREATE TABLE %s AS SELECT id, name FROM missing, orders",
		}
		if k != testserver.SQLite {
			statements = append(statements, "CREATE TABLE %s AS SELECT MIN(id) AS id, AVG(total), MAX(code) FROM orders GROUP BY user_id",
				"CREATE TABLE %s (note INT DEFAULT 7, PRIMARY KEY (id), KEY (code)) ENGINE=InnoDB (SELECT id, code FROM orders)",
				"CREATE TABLE %s (UNIQUE (user_id)) SELECT id, user_id FROM orders",
				"CREATE TABLE %s (UNIQUE (user_id)) IGNORE SELECT id, user_id FROM orders ORDER BY id",
				"CREATE TABLE %s (code CHAR(2)) SELECT id, code FROM orders",
				"CREATE TABLE %s (CONSTRAINT small CHECK (total < 9)) SELECT id, total FROM orders",
				"CREATE TABLE %s SELECT id, id FROM orders")
		}
		for _, pattern := range statements {
			for _, target := range []string{"report", "archive"} {
				statement := fmt.Sprintf(pattern, target)
				got, err := w.db.Exec(statement)
				want, failed := w.plain.Exec(statement)
				w.sameError(statement, err, failed)
				w.sameListing(statement)
				if err != nil {
					if strings.Contains(err.Error(), "snowshard_") {
						t.Errorf("%s: %v", statement, err)
					}
					w.wantTables("^archive|^report|^snowshard_(draft|trial)")
					continue
				}
				n, _ := got.RowsAffected()
				if m, _ := want.RowsAffected(); n != m && k != testserver.SQLite {
					t.Errorf("%s stored %d rows, want %d", statement, n, m)
				}
				w.both(statement)
				w.both(strings.Replace(statement, "TABLE", "TABLE IF NOT EXISTS", 1))
				w.sameTable(statement, target)
				w.wantProblems()
				w.both("DROP TABLE " + target)
			}
		}
		w.both("CREATE TABLE report AS SELECT id, code FROM orders WHERE total > ?", 4)
		w.both("CREATE TABLE archive AS SELECT * FROM report")
		w.sameTable("a copy of a table at home", "archive")
		if found := w.tables(1, "^archive_"); len(found) == 0 {
			t.Error("the declared table is not sharded")
		}
	})
}

func TestATemporaryTableIsFilledWithinItsTransaction(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		w := newLedger(t, k)
		tx, err := w.db.Begin()
		w.ok(err)
		defer tx.Rollback()
		w.ok(failure(tx.Exec("DELETE FROM users")))
		for range 2 {
			w.ok(failure(tx.Exec("CREATE TEMPORARY TABLE IF NOT EXISTS sums AS SELECT user_id, SUM(total) AS total FROM orders GROUP BY user_id")))
		}
		var sum float64
		w.ok(tx.QueryRow("SELECT SUM(total) FROM sums").Scan(&sum))
		w.ok(tx.Rollback())
		if sum != 78 {
			t.Errorf("the sums come to %v", sum)
		}
		w.want(2, "SELECT COUNT(*) FROM users")
	})
}

func TestCreateTableLikeHasAPlaceForEveryRowOfItsModel(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		w := newLedger(t, k)
		later := w.reopen(func(cfg *sharding.Config) { cfg.Since = april })
		w.site = later
		for _, statement := range []string{
			"CREATE TABLE copy LIKE orders", "CREATE TABLE archive (LIKE orders)", "CREATE TABLE copy LIKE orders",
			"CREATE TABLE IF NOT EXISTS users LIKE orders", "CREATE TABLE users LIKE orders",
		} {
			w.both(statement)
		}
		if k == testserver.SQLite {
			return
		}
		for _, table := range []string{"copy", "archive"} {
			w.both("INSERT INTO " + table + " SELECT * FROM orders")
			w.both("UPDATE " + table + " SET code = 'c1' WHERE code = 'c2'")
			w.both("UPDATE " + table + " SET total = 0")
			w.sameTable("LIKE", table)
			if found := w.tables(1, "^"+table+"_"); len(found) != 3 {
				t.Errorf("db1 has %v", found)
			}
		}
		w.wantProblems()
		for _, statement := range []string{
			"DROP TABLE IF EXISTS archive, missing", "CREATE TABLE archive LIKE users", "DROP TABLE copy, users, archive",
		} {
			w.both(statement)
			w.sameListing(statement)
		}
		w.wantTables("^copy|^archive|^users")
	})
}

func TestADropOfSeveralTablesIsRefusedWhole(t *testing.T) {
	t.Parallel()
	w := newLedger(t, testserver.MySQL)
	w.both("DROP TABLE orders, missing, users")
	w.refused(failure(w.db.Exec("DROP TABLE orders, snowshard_catalog")), "library's own")
	w.sameTable("the failures", "orders")
	w.sameTable("the failures", "users")
}

func TestATableThatIsBeingFilledDoesNotExist(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		w := newLedger(t, k)
		for _, target := range []string{"report", "archive"} {
			holder, err := w.db.Begin()
			w.ok(err)
			w.ok(failure(holder.Exec("UPDATE orders SET total = total + 1")))
			cancelled, cancel := context.WithCancel(ctx)
			done := make(chan error)
			go func() {
				done <- failure(w.db.ExecContext(cancelled, "CREATE TABLE "+target+" AS SELECT * FROM orders FOR UPDATE"))
			}()
			eventually(t, "the table is being filled", func() bool {
				body := strings.Join(w.rows(w.direct[0], "SELECT body FROM snowshard_catalog"), "")
				return strings.Contains(body, `"filling"`) || len(w.tables(0, "^snowshard_draft")) > 0
			})
			if err := failure(w.db.Exec("SELECT * FROM " + target)); err == nil {
				t.Errorf("%s can be read", target)
			}
			w.sameListing("the start")
			cancel()
			if err := <-done; err == nil {
				t.Error("it was not cancelled")
			}
			w.ok(holder.Rollback())
			eventually(t, "nothing is left", func() bool {
				return migrations.Maintain(ctx, w.cluster) == nil && len(w.tables(0, "^archive|^report|^snowshard_draft")) == 0
			})
			w.wantProblems()
		}
	}, servers...)
}

func TestAKilledCreateTableAsSelectLeavesAllOrNothing(t *testing.T) {
	for _, target := range []string{"orders_report", "ordersArchive"} {
		t.Run(target, func(t *testing.T) {
			killedAtEachStep(t, func(t *testing.T) *site {
				s := newSite(t, testserver.MySQL, 2, thisMonth, func(cfg *sharding.Config) {
					cfg.Tables, cfg.TableRows = []sharding.Table{rules[0], {Name: "ordersArchive"}}, 0
				})
				s.run(s.db, createOrders, "INSERT INTO orders (user_id) VALUES (1), (2), (3), (4)")
				return s
			}, "CREATE TABLE "+target+" AS SELECT * FROM orders", func(s *site) {
				if slices.Contains(s.rows(s.db, "SHOW TABLES"), target) {
					s.want(4, "SELECT COUNT(*) FROM "+target)
				}
				s.run(s.db, "CREATE TABLE IF NOT EXISTS "+target+" AS SELECT * FROM orders")
				s.want(4, "SELECT COUNT(*) FROM "+target)
				eventually(s, "no draft is left", func() bool {
					return migrations.Maintain(ctx, s.cluster) == nil && len(s.tables(0, "^snowshard_draft")) == 0
				})
			})
		})
	}
}
