package migrations_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

// succeeds makes a change that is never stopped.
func (w *altered) succeeds(statement string) {
	w.Helper()
	if ended := w.change(statement, func() int { return -1 }); ended.Code != 0 {
		w.Fatalf("%s: %s", statement, ended.Message)
	}
}

// atOnce makes a change that the apps do not watch.
func (w *altered) atOnce(statement string) {
	w.Helper()
	w.run(w.db, statement)
	w.run(w.plain.db, statement)
}

func TestAUniqueColumnTakesNoDuplicateWhileItIsChanged(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		w := newAltered(t, k, 0)
		taken := func(column int, value any) func() bound {
			return func() bound {
				r := w.newRow()
				r[2], r[column] = int64(1), value
				return w.insertion("INSERT", r)
			}
		}
		w.atOnce("CREATE UNIQUE INDEX by_code ON orders (code)")
		w.probes = []func() bound{taken(3, "ü"), taken(4, "2.5")}
		for _, probe := range w.probes {
			w.both(probe())
		}
		w.succeeds("ALTER TABLE orders MODIFY email VARCHAR(40) COLLATE utf8mb4_bin, MODIFY code DECIMAL(10,4)")
		w.succeeds("ALTER TABLE orders RENAME COLUMN email TO mail")
		w.want("1 1", "SELECT SUM(mail = 'ü'), SUM(code = 2.5) FROM orders")
	}, testserver.MariaDB)
}

func TestReadsSeeOneDefinitionAtEveryStep(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		w := newAltered(t, k, 0)
		for _, address := range []string{"é", "z", "€", "Z"} {
			r := w.newRow()
			r[2], r[3] = int64(1), address+fmt.Sprint(w.serial)
			w.both(w.insertion("INSERT", r))
		}
		w.atOnce("ALTER TABLE orders MODIFY amount DOUBLE")
		for _, query := range []string{"ORDER BY email, id", "ORDER BY kind, id", "WHERE amount > 4.5 AND email < 'z' ORDER BY amount, id"} {
			w.probes = append(w.probes, func() bound { return bind("SELECT * FROM orders " + query) })
		}
		w.succeeds("ALTER TABLE orders MODIFY email VARCHAR(40) COLLATE utf8mb4_general_ci, MODIFY kind ENUM('a', 'b'), " +
			"MODIFY amount DECIMAL(9,2)")
		w.succeeds("ALTER TABLE orders ADD x INT DEFAULT 7 FIRST")
		w.succeeds("ALTER TABLE orders DROP x")
	}, testserver.MariaDB)
}

// inEach adds a row to each database, in a month that is counted from April.
func (s *site) inEach(month int) (ids []int64) {
	s.Helper()
	for shard := range s.direct {
		id, err := idgen.Classic().Compose(idgen.Parts{Time: april.AddDate(0, month, 0), Shard: shard})
		s.ok(err)
		s.ok(failure(s.db.Exec("INSERT INTO orders (id, total) VALUES (?, 1)", id)))
		ids = append(ids, int64(id))
	}
	return ids
}

func unkeyed(cfg *sharding.Config) { cfg.Tables = []sharding.Table{{Name: "orders"}} }

// copying is a change that copies the rows of createOrders.
func copying(k testserver.Kind) string {
	return map[bool]string{true: "ALTER TABLE orders DROP user_id", false: "ALTER TABLE orders MODIFY total BIGINT"}[k == testserver.SQLite]
}

func TestAnInstantChangeLetsTwoHalfDoneTransfersEnd(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2, unkeyed)
		s.run(s.db, createOrders)
		march, april := s.inEach(-1), s.inEach(0)
		const add = "UPDATE orders SET total = total + ? WHERE id = ?"
		transfers, from, to := make([]*sql.Tx, 2), []int64{march[0], april[1]}, []int64{march[1], april[0]}
		for i := range transfers {
			tx, err := s.db.Begin()
			s.ok(err)
			defer tx.Rollback()
			s.ok(failure(tx.Exec(add, -1, from[i])))
			transfers[i] = tx
		}
		operator, ended := s.reopen(), make(chan error, 3)
		go func() { ended <- failure(operator.db.Exec("ALTER TABLE orders ADD note INT")) }()
		eventually(t, "the change waits", func() bool {
			return len(s.rows(s.direct[1], "SELECT 1 FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE 'RENAME%'")) > 0
		})
		for i, tx := range transfers {
			go func() {
				err := failure(tx.Exec(add, 1, to[i]))
				if err == nil {
					err = tx.Commit()
				} else if _ = tx.Rollback(); sharding.Retryable(err) { // the server has seen a deadlock with the RENAME
					err = failure(s.db.Exec("UPDATE orders SET total = IF(id = ?, 0, 2) WHERE id IN (?, ?)", from[i], from[i], to[i]))
				}
				ended <- err
			}()
		}
		eventually(t, "all three end", func() bool { return len(ended) == 3 })
		for range 3 {
			s.ok(<-ended)
		}
		s.want("0, 2, 2, 0", "SELECT total FROM orders WHERE note IS NULL ORDER BY id")
	}, servers...)
}

// Each database's tables are read by several statements, of which the later ones start after rows have gone out.
func TestAResultThatLosesATableHalfwayIsRetryable(t *testing.T) {
	t.Parallel()
	s := newSite(t, testserver.MariaDB, 1, noRollover, func(cfg *sharding.Config) {
		cfg.Tables, cfg.Since = []sharding.Table{{Name: "orders", Period: sharding.Day}}, january
	})
	s.setClock(april.AddDate(0, 4, 0))
	s = s.reopen()
	s.run(s.db, createOrders)
	s.inEach(-3)
	s.inEach(4)
	rows, err := s.db.Query("SELECT id FROM orders")
	s.ok(err)
	defer rows.Close()
	if !rows.Next() {
		t.Fatal("no row came: ", rows.Err())
	}
	s.run(s.direct[0], "SET STATEMENT lock_wait_timeout = 5 FOR RENAME TABLE orders_20250815 TO orders_20250815g1")
	if rows.Next() || !sharding.Retryable(rows.Err()) {
		t.Errorf("the result ended with %v", rows.Err())
	}
}

// beforeEach is called before each physical statement.
type beforeEach func()

func (f beforeEach) Start(ctx context.Context, _ sharding.Step) context.Context { f(); return ctx }
func (beforeEach) End(context.Context, sharding.Step, error)                    {}

func TestTheDictionaryKnowsATableThroughoutASwitch(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2, unkeyed, noRollover, thisMonth)
		s.run(s.db, createOrders)
		const mine = " WHERE table_schema = DATABASE() AND table_name LIKE 'orders%'"
		questions := map[string]string{
			"SELECT table_name FROM information_schema.tables" + mine:                                 "orders",
			"SELECT table_name FROM information_schema.columns" + mine + " AND column_name = 'total'": "orders",
			"SHOW TABLES": "orders", "SHOW CREATE TABLE orders": "orders CREATE TABLE `orders`", "SHOW INDEX FROM orders": "orders 0 PRIMARY",
		}
		check := func(reader *site, question, when string) {
			if got := reader.rows(reader.db, question); len(got) != 1 || !strings.HasPrefix(got[0], questions[question]) {
				t.Errorf("%s, %s gave %q", when, question, got)
			}
		}
		// The whole change happens between the reader's look at the catalog and its question.
		var due atomic.Int64
		reader := s.reopen(func(cfg *sharding.Config) {
			cfg.Tracer = beforeEach(func() {
				if n := due.Swap(0); n != 0 {
					s.run(s.db, fmt.Sprint("ALTER TABLE orders ADD c", n, " INT"))
				}
			})
		})
		column := int64(0)
		for question := range questions {
			check(reader, question, "before a change")
			column++
			due.Store(column)
			check(reader, question, "beside a change")

			_ = s.stepwise("ALTER TABLE orders ADD never INT", func(step string) fate {
				if strings.Contains(step, "RENAME TABLE") && s.stored().Tables[0].Altering.Attempt != 0 {
					return killed
				}
				return goesOn
			})
			s.letPauseLapse()
			check(s, question, "with the tables parked by a dead process")
		}
	}, servers...)
}

// The copying process has not heard of the month, whose rows go to a table that it has copied already.
func TestACopyFollowsAMonthThatIsOpenedMeanwhile(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2, unkeyed, noRollover, func(cfg *sharding.Config) { cfg.TableRows, cfg.CatalogTrust = 0, time.Minute })
		s.run(s.db, createOrders)
		s.inEach(0)
		const many = 2500 // more than a first chunk
		first, values := s.inEach(-1)[0], make([]string, many)
		for i := range values {
			values[i] = fmt.Sprintf("(%d)", first+int64(i+1)<<22)
		}
		s.run(s.db, "INSERT INTO orders (id) VALUES "+strings.Join(values, ", "))
		other, opened := s.reopen(), false
		progress := migrations.WithCopyProgress(ctx, func(p migrations.CopyProgress) {
			if p.Done < 1000 || opened {
				return
			}
			opened = true
			eventually(t, "db1 is copied", func() bool {
				return len(s.tables(1, "^orders_202503g3$")) > 0 && len(s.rows(s.direct[1], "SELECT id FROM orders_202503g3")) == 2
			})
			s.setClock(april.AddDate(0, 2, 0))
			s.ok(migrations.Maintain(ctx, other.cluster))
			other.inEach(2)
			time.Sleep(200 * time.Millisecond) // a round's time, so that db0 needs another
		})
		s.ok(failure(s.db.ExecContext(progress, copying(k))))
		s.want(many+6, "SELECT COUNT(*) FROM orders")
	}, testserver.SQLite, testserver.MariaDB)
}

func TestRolloverFinishesThoughTheTableWasAlteredAfterItStopped(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2, unkeyed, noRollover, thisMonth)
		s.run(s.db, "CREATE TABLE orders (id BIGINT PRIMARY KEY, total INT, CONSTRAINT positive CHECK (total > 0))",
			"CREATE INDEX by_total ON orders (total)")
		s.setClock(april.AddDate(0, 1, 0))
		doomed := s.anyOperator(func(statement []byte) bool { return !bytes.Contains(statement, []byte("by_total")) })
		if migrations.Maintain(ctx, doomed.cluster) == nil || len(s.tables(0, "^orders_202506"))+len(s.tables(1, "^orders_202506")) == 0 {
			t.Fatal("rollover did not stop halfway")
		}
		s.run(s.db, "ALTER TABLE orders ADD note INT")
		s.ok(migrations.Maintain(ctx, s.cluster))
		s.wantTables("^orders_202506", "orders_202506g2")
	}, testserver.SQLite, testserver.MySQL)
}

func TestPeriodsThatAreMadeWhileARenameWaitsAreReadWithTheOthers(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2, unkeyed, noRollover)
		s.run(s.db, createOrders)
		s.inEach(0)
		reader, err := s.direct[1].Begin()
		s.ok(err)
		defer reader.Rollback()
		s.ok(failure(reader.Exec("UPDATE orders_202503 SET total = 0")))
		operator, changed := s.reopen(), make(chan error, 1)
		go func() { changed <- failure(operator.db.Exec(copying(k))) }()
		eventually(t, "db0 has the new names", func() bool { return len(s.tables(0, "^orders_202504g1$")) > 0 })
		s.setClock(april.AddDate(0, 2, 0))
		s.ok(migrations.Maintain(ctx, s.cluster))
		s.inEach(2)
		s.want(4, "SELECT SUM(total) FROM orders")
		s.ok(reader.Rollback())
		s.ok(<-changed)
		s.want(4, "SELECT SUM(total) FROM orders")
		s.wantProblems()
	}, servers...)
}

func TestStatementsFindTablesThatAreStillToBeRenamed(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		w := newAltered(t, k, 2)
		_ = w.stepwise("CREATE UNIQUE INDEX by_code ON orders (code)", func(string) fate {
			return map[bool]fate{true: killed, false: goesOn}[w.stored().Tables[0].Renaming]
		})
		w.both(bind("UPDATE orders SET n = (SELECT MAX(n) FROM (SELECT n FROM orders) AS every)"))
		for range 30 {
			w.both(w.randomWrite()...)
			w.both(w.randomRead())
		}
		w.sameDefinition()
		if !w.stored().Tables[0].Renaming {
			t.Error("the tables have been renamed")
		}
	})
}

// Without XA, an INSERT first reads the entries of its key's other rows.
func TestAKeyThatHasRowsTakesAnotherDuringACopy(t *testing.T) {
	t.Parallel()
	w := newTwins(t, testserver.SQLite, sharding.Table{Name: "orders", Key: "name", NoID: true},
		"CREATE TABLE orders (name TEXT, n INT UNIQUE, spare INT)", "INSERT INTO orders VALUES ('a', 0, 0)")
	n := 0
	busy := migrations.WithCopyProgress(ctx, func(migrations.CopyProgress) {
		n++
		w.both("INSERT INTO orders (name, n) VALUES ('a', ?)", n)
	})
	w.ok(failure(w.db.ExecContext(busy, "ALTER TABLE orders DROP spare")))
	w.same("a copy", "SELECT name, n FROM orders ORDER BY n")
}

func TestAStatementWhoseDeadlinePassesInAPauseSaysSo(t *testing.T) {
	t.Parallel()
	s := newSite(t, testserver.SQLite, 2, unkeyed, func(cfg *sharding.Config) { cfg.CatalogTrust = time.Hour })
	s.run(s.db, createOrders)
	id, asked := s.inEach(0)[0], false
	s.ok(s.stepwise("ALTER TABLE orders ADD note INT", func(step string) fate {
		if strings.Contains(step, "RENAME T") && len(s.tables(0, "^orders_202504$")) == 0 && !asked {
			asked = true
			impatient, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
			defer cancel()
			if err := failure(s.db.ExecContext(impatient, "DELETE FROM orders WHERE id = ?", id)); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got %v", err)
			}
		}
		return goesOn
	}))
	if !asked {
		t.Error("no table was parked")
	}
}

// The replica stands still in the middle of the copy.
func TestAReplicaThatLacksPartOfACopyIsPassedOver(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 1, unkeyed, thisMonth)
		s.run(s.db, createOrders)
		s.inEach(0)
		s.run(s.db, copying(k))
		primary, err := mysql.ParseDSN(s.cfg.Databases[0].DSN)
		s.ok(err)
		dsn := k.NewDatabase(t)
		replica := k.Open(t, dsn)
		replicate := func(table, where string) {
			s.run(replica, fmt.Sprintf("CREATE TABLE %[1]s AS SELECT * FROM %[2]s.%[1]s %[3]s", table, primary.DBName, where))
		}
		for _, table := range slices.DeleteFunc(s.tables(0, "."), func(table string) bool { return table == catalog.RebuiltTable }) {
			replicate(table, map[bool]string{true: "WHERE FALSE"}[strings.HasPrefix(table, "orders")])
		}
		app := s.reopen(func(cfg *sharding.Config) {
			cfg.Databases = []sharding.Database{cfg.Databases[0]}
			cfg.Databases[0].Replicas = []string{dsn}
		})
		want := func(sum string) {
			t.Helper()
			rows, err := dialect.Texts(sharding.WithReplica(context.Background()), app.db, "SELECT COALESCE(SUM(total), 0) FROM orders")
			if err != nil || rows[0][0] != sum {
				t.Errorf("got %v and %v, want %s", rows, err, sum)
			}
		}
		want("1")
		// A total of 100 shows that the replica has answered.
		s.run(replica, fmt.Sprintf("INSERT INTO %[1]s SELECT id, user_id, 100 FROM %[2]s.%[1]s", s.named("orders_202504"), primary.DBName))
		replicate(catalog.RebuiltTable, "")
		want("100")

		// A database that has joined the fleet since has no mark of the copy.
		s.run(replica, "DROP TABLE "+catalog.RebuiltTable)
		s.run(s.direct[0], "DROP TABLE "+catalog.RebuiltTable)
		app = app.reopen()
		want("100")
	}, testserver.MariaDB)
}
