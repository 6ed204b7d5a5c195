package migrations_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

const uniqueTotal = "CREATE UNIQUE INDEX by_total ON orders (total)"

func (s *site) addTotal(user, total int) error {
	return failure(s.db.Exec("INSERT INTO orders (user_id, total) VALUES (?, ?)", user, total))
}

// wantTaken checks that no user, and so no database, can have a total again.
func (s *site) wantTaken(total int) {
	s.Helper()
	for user := range 6 {
		if err := s.addTotal(user, total); !dialect.IsDuplicate(err) {
			s.Errorf("a second total of %d gave %v", total, err)
		}
	}
}

// onDirectory runs a statement on the directory in each database that has it.
func (s *site) onDirectory(statement string) (rows []string) {
	for database, db := range s.direct {
		for _, name := range s.tables(database, "^snowshard_unique_") {
			rows = append(rows, s.rows(db, fmt.Sprintf(statement, name))...)
		}
	}
	return rows
}

func TestAnIndexIsAddedToATableWithRows(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2)
		s.run(s.ddl, createOrders)
		var values []string
		for n := range 450 {
			values = append(values, fmt.Sprintf("(%d, %d)", n%7, n))
		}
		s.run(s.db, "INSERT INTO orders (user_id, total) VALUES "+strings.Join(values, ", ")+", (1, NULL), (2, NULL), (9, 333)")
		if err := failure(s.ddl.Exec(uniqueTotal)); !dialect.IsDuplicate(err) {
			t.Errorf("got %v, want the server's error for a duplicate", err)
		}
		s.want(453, "SELECT COUNT(*) FROM orders")
		s.wantTables("^snowshard_unique")
		s.wantProblems()

		s.run(s.db, "DELETE FROM orders WHERE user_id = 9")
		app, stop := s.reopen(), make(chan struct{})
		var traffic sync.WaitGroup
		traffic.Go(func() {
			for n := 0; ; n++ {
				select {
				case <-stop:
					return
				case <-time.After(5 * time.Millisecond):
				}
				for _, err := range []error{
					app.addTotal(n, 1000+n), failure(app.db.Exec("UPDATE orders SET total = ? WHERE total = ?", -1-n, 10+n)),
				} {
					if err != nil && !sharding.Retryable(err) {
						t.Errorf("during the build: %v", err)
					}
				}
			}
		})
		var reports atomic.Int64
		_, err := s.ddl.ExecContext(migrations.WithProgress(ctx, func(int, int) { reports.Add(1) }), uniqueTotal)
		close(stop)
		traffic.Wait()
		if s.ok(err); reports.Load() == 0 {
			t.Error("no progress was reported")
		}
		s.wantProblems()
		app.wantTaken(5)

		s.run(s.ddl, map[bool]string{true: "DELETE FROM orders", false: "TRUNCATE TABLE orders"}[k == testserver.SQLite])
		if left := s.onDirectory("SELECT * FROM %s"); left != nil {
			t.Errorf("%d entries outlived their rows", len(left))
		}
		s.run(s.ddl, map[bool]string{true: "DROP INDEX by_total", false: "DROP INDEX by_total ON orders"}[k == testserver.SQLite])
		s.wantTables("^snowshard_unique")
		s.ok(app.addTotal(1, 5))
		s.ok(app.addTotal(1, 5))
	})
}

// freezer holds up the first statement that starts with a word.
type freezer struct {
	word           string
	once           sync.Once
	frozen, thawed chan struct{}
}

func (f *freezer) Start(ctx context.Context, step sharding.Step) context.Context {
	if strings.HasPrefix(step.SQL, f.word) {
		f.once.Do(func() { close(f.frozen); <-f.thawed })
	}
	return ctx
}

func (*freezer) End(context.Context, sharding.Step, error) {}

func TestAWriterThatIsFrozenAcrossABuildKeepsTheIndex(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2)
		s.run(s.ddl, createOrders)
		s.ok(s.addTotal(0, 7))
		thawed, results := make(chan struct{}), make(chan error)
		for user := range 4 {
			f := &freezer{word: "INSERT", frozen: make(chan struct{}), thawed: thawed}
			writer := s.reopen(func(cfg *sharding.Config) { cfg.Tracer = f })
			go func() { results <- writer.addTotal(user, 7+user/3) }()
			<-f.frozen
		}
		s.run(s.ddl, uniqueTotal)
		close(thawed)
		for range 4 {
			if err := <-results; err != nil && !dialect.IsDuplicate(err) {
				t.Error(err)
			}
		}
		s.want("7, 8", "SELECT total FROM orders ORDER BY total")
		s.wantProblems()
	}, testserver.SQLite, testserver.MySQL)
}

func TestABuildResumesAfterAKill(t *testing.T) {
	t.Parallel()
	// Each kill comes later than the one before, on the same fleet.
	s := newSite(t, testserver.MariaDB, 2, noRollover)
	s.run(s.ddl, createOrders)
	for user := range 6 {
		s.ok(s.addTotal(user, user))
	}
	for i, after := range []string{
		"UPDATE snowshard_catalog", "CREATE TABLE IF NOT EXISTS `snowshard_unique", "RENAME TABLE", "INSERT INTO `snowshard_unique",
		"REPLACE INTO snowshard_rebuilt",
	} {
		doomed := s.operator(func(statement []byte) bool { return !strings.Contains(string(statement), after) })
		if err := failure(doomed.ddl.Exec(uniqueTotal)); err == nil {
			t.Fatalf("the build was not killed after %s", after)
		}
		app := s.reopen(noRollover)
		app.ok(app.addTotal(i, 100+i))
		app.want(7+i, "SELECT COUNT(*) FROM orders")
		if i == 3 {
			app.wantProblems("unfinished .*run it again")
		}
	}
	s.run(s.ddl, uniqueTotal)
	s.wantProblems()
	s.wantTaken(3)
	s.wantTaken(101)
}

func TestCheckFindsADamagedDirectoryAndReindexMendsIt(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2)
		s.run(s.ddl, strings.Replace(createOrders, "total INT", "total INT UNIQUE", 1))
		for user := range 4 {
			s.ok(s.addTotal(user, user))
		}
		s.onDirectory("UPDATE %s SET total = 99 WHERE total = 2")
		s.wantProblems(`^directory db.\.orders_202504: 1 rows, such as those with '2'`, `^directory .*1 entries, such as '99'`)
		s.ok(migrations.Reindex(ctx, s.cluster, "orders"))
		s.wantProblems()

		s.onDirectory("DROP TABLE %s")
		s.wantProblems("^directory .*reindex")
		s.ok(migrations.Reindex(ctx, s.cluster, "orders"))
		s.wantTaken(2)

		old, err := idgen.Classic().Compose(idgen.Parts{Time: april.AddDate(0, -1, 0), Shard: 1})
		s.ok(err)
		s.run(s.db, fmt.Sprintf("INSERT INTO orders VALUES (%d, NULL, 50)", int64(old)))
		_, err = migrations.Prune(ctx, s.cluster, beforeApril("orders"))
		if s.ok(err); len(s.onDirectory("SELECT * FROM %s")) != 4 {
			t.Error("the entry of a pruned row is left")
		}
		s.run(s.ddl, "DROP TABLE orders")
		s.wantTables("^snowshard_unique")
	}, testserver.SQLite, testserver.MariaDB)
}

func TestAdoptKeepsUniqueIndexes(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2, noRules)
		s.run(s.direct[0], createOrders, uniqueTotal, "INSERT INTO orders VALUES (1, 1, 10), (2, 2, 20)")
		s.ok(migrations.Adopt(ctx, s.cluster, rules[0]))
		s.wantTaken(10)
		s.run(s.db, "UPDATE orders SET total = 30 WHERE total = 20")
		s.ok(s.addTotal(3, 20))
		s.run(s.ddl, "ALTER TABLE orders ADD COLUMN code VARCHAR(9)", "CREATE UNIQUE INDEX by_code ON orders (code)",
			"UPDATE orders SET code = 'a' WHERE id = 1")
		s.want(1, "SELECT id FROM orders WHERE code = 'a'")
		if s.wantProblems(); !slices.Contains(s.tables(0, "^orders_"), "orders_legacyg5") {
			t.Errorf("home has %v", s.tables(0, "^orders_"))
		}
	}, testserver.SQLite, testserver.MariaDB)
}
