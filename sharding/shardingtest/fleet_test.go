package shardingtest_test

import (
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
	"github.com/snowshard/snowshard/sharding/shardingtest"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func TestOrdersOutliveTheMonth(t *testing.T) {
	fleet := shardingtest.New(t, shardingtest.Tables(sharding.Table{Name: "orders", Key: "user_id"}))
	fleet.Migrate("CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT NOT NULL)")

	_, err := fleet.DB().Exec("INSERT INTO orders (user_id) VALUES (7)")
	check(t, err)
	fleet.NextMonth()
	_, err = fleet.DB().Exec("INSERT INTO orders (user_id) VALUES (7)")
	check(t, err)

	var first, last idgen.ID
	check(t, fleet.DB().QueryRow("SELECT MIN(id), MAX(id) FROM orders WHERE user_id = 7").Scan(&first, &last))
	older, err := fleet.Locate("orders", first)
	check(t, err)
	newer, err := fleet.Locate("orders", last)
	check(t, err)
	if older.Table >= newer.Table || newer.Table != fleet.Now().UTC().Format("orders_200601") {
		t.Errorf("the orders lie in %v and %v", older, newer)
	}
}

// With CGO_ENABLED=0 this is also the proof of modernc.org/sqlite.
func TestAFleetWorksAndLeavesNothing(t *testing.T) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { useFleet(t, "") })
	t.Run("mysql", func(t *testing.T) {
		dsn := testserver.MySQL.NewDatabase(t)
		server, left := testserver.MySQL.Open(t, dsn), 0
		t.Run("use", func(t *testing.T) { useFleet(t, dsn) })
		check(t, server.QueryRow(`SELECT COUNT(*) FROM information_schema.tables
			WHERE table_schema LIKE 'shardingtest%' OR table_schema = DATABASE()`).Scan(&left))
		if left > 0 {
			t.Errorf("%d tables are left", left)
		}
	})
}

func useFleet(t *testing.T, dsn string) {
	fleet := shardingtest.New(t, shardingtest.MySQL(dsn), shardingtest.Databases(2),
		shardingtest.Tables(sharding.Table{Name: "orders", Key: "user_id"}))
	fleet.Migrate("CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT NOT NULL, note VARCHAR(20))",
		"CREATE TABLE users (id BIGINT PRIMARY KEY, name VARCHAR(20))", "INSERT INTO users VALUES (1, 'ann'), (2, 'bo')")
	db := fleet.DB()
	var writers sync.WaitGroup
	for user := range 8 {
		writers.Go(func() {
			if _, err := db.Exec("INSERT INTO orders (user_id, note) VALUES (?, ?)", user, fmt.Sprint("n", user)); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	fleet.NextMonth()
	boundary := fleet.Now()
	tx, err := db.Begin()
	check(t, err)
	_, err = tx.Exec("DELETE FROM orders")
	check(t, err)
	check(t, tx.Rollback())

	// A second cluster leases no worker number, and so is not refused for its clock.
	second, err := sharding.Open(t.Context(), fleet.Config())
	check(t, err)
	defer second.Close()
	_, err = second.DB().Exec("INSERT INTO orders (user_id, note) VALUES (1, 'new'), (2, '')")
	check(t, err)
	fleet.Migrate("ALTER TABLE orders ADD total INT")

	want := func(query, want string) {
		t.Helper()
		var got string
		if err := db.QueryRow(query).Scan(&got); err != nil || got != want {
			t.Errorf("%s gave %q, %v; want %q", query, got, err, want)
		}
	}
	want("SELECT SUM(user_id) FROM orders", "31")
	want("SELECT note FROM orders ORDER BY note DESC LIMIT 1 OFFSET 1", "n7")
	want("SELECT COUNT(*) FROM orders WHERE note IN (SELECT MIN(note) FROM orders)", "1")
	want("SELECT u.name FROM orders o JOIN users u ON u.id = o.user_id WHERE o.note = 'new'", "ann")
	_, err = migrations.Prune(t.Context(), fleet.Cluster, migrations.Retention{Before: boundary, Tables: []string{"orders"}, Apply: true})
	check(t, err)
	want("SELECT COUNT(*) FROM orders", "2")
	if problems, err := migrations.Check(t.Context(), fleet.Cluster); len(problems) > 0 || err != nil {
		t.Error(problems, err)
	}
}

func TestLeasesWorkOnThisBuildsSQLite(t *testing.T) {
	t.Parallel()
	cfg := shardingtest.New(t).Config()
	cfg.IDs = nil
	cluster, err := sharding.Open(t.Context(), cfg)
	check(t, err)
	defer cluster.Close()
	check(t, cluster.Fill(t.Context(), 0, make([]idgen.ID, 3)))
	check(t, cluster.Health(t.Context()))
}

type failure struct {
	testing.TB
	message string
}

func (f *failure) Fatalf(format string, args ...any) {
	f.message = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestMistakesFailTheTestWithTheirCause(t *testing.T) {
	t.Parallel()
	for want, mistake := range map[string]func(testing.TB){
		"allows 1 to 32": func(tb testing.TB) { shardingtest.New(tb, shardingtest.Databases(0)) },
		"malformed":      func(tb testing.TB) { shardingtest.New(tb, shardingtest.MySQL("root:hunter2")) },
		"cannot go back": func(tb testing.TB) { shardingtest.New(tb).Advance(-time.Hour) },
	} {
		f := &failure{TB: t}
		var done sync.WaitGroup
		done.Go(func() { mistake(f) })
		if done.Wait(); !strings.Contains(f.message, want) || strings.Contains(f.message, "hunter2") {
			t.Errorf("got %q, want %q", f.message, want)
		}
	}
}
