package migrations_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

func TestTwoProcessesPassNewYear(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2, func(cfg *sharding.Config) { cfg.Since = time.Time{} })
		s.setClock(time.Date(2025, time.December, 31, 23, 59, 0, 0, time.UTC))
		s.run(s.ddl, createOrders)
		other := s.reopen()
		kept := s.order(1)

		s.setClock(time.Date(2026, time.January, 1, 0, 0, 1, 0, time.UTC))
		tx, err := other.db.Begin()
		s.ok(err)
		s.ok(failure(tx.Exec("INSERT INTO orders (user_id) VALUES (1)")))
		s.ok(tx.Rollback())
		eventually(t, "February is made", func() bool { return len(s.problems()) == 0 })
		s.wantTables("^orders", "orders_202512", "orders_202601", "orders_202602")
		other.want(kept, "SELECT id FROM orders")
	})
}

func TestAProcessCatchesUpAfterMonthsOff(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2, noRollover)
		s.run(s.ddl, createOrders)
		s.setClock(april.AddDate(0, 4, 0))
		s.refused(failure(s.db.Exec("INSERT INTO orders (user_id) VALUES (1)")), "Maintain")
		if err := s.cluster.Health(ctx); err == nil || !strings.Contains(err.Error(), "orders_202508") {
			t.Errorf("Health gave %v", err)
		}
		s.wantTables("^orders", "orders_202503", "orders_202504", "orders_202505")

		var all sync.WaitGroup
		for range 3 {
			all.Go(func() {
				cfg := s.cfg
				cfg.NoRollover = false
				cluster, err := sharding.Open(ctx, cfg)
				if err == nil {
					defer cluster.Close()
					_, err = cluster.DB().Exec("INSERT INTO orders (user_id) VALUES (1)")
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
		s.want(3, "SELECT COUNT(*) FROM orders")
		s.wantTables("^orders_20250[5-9]", "orders_202505", "orders_202506", "orders_202507", "orders_202508", "orders_202509")
		s.ok(s.cluster.Health(ctx))
	})
}

func TestRolloverWaitsItsTurnBesideAMigration(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2, noRollover)
		s.run(s.ddl, createOrders)
		s.setClock(april.AddDate(0, 1, 0))
		s.ok(ddl.Locked(ctx, fleet.Of(s.db), func(ctx context.Context, _ *ddl.Coordinator) error {
			app := s.reopen(func(cfg *sharding.Config) { cfg.NoRollover = false })
			app.order(1)
			s.wantTables("^orders_202506")
			return failure(s.ddl.ExecContext(ctx, "ALTER TABLE orders ADD note INT"))
		}))
		eventually(t, "June is made with the new column", func() bool { return s.with("note") == 8 })
	})
}

// oldID is an ID of a month of 2025 in the database of another.
func (s *site) oldID(month time.Month, like idgen.ID) idgen.ID {
	parts := idgen.Classic().Decode(like)
	parts.Time = parts.Time.AddDate(0, int(month-parts.Time.Month()), 0)
	id, err := idgen.Classic().Compose(parts)
	s.ok(err)
	return id
}

func TestPruneIsADryRunUntilApplied(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2, func(cfg *sharding.Config) { cfg.Since = january })
		s.run(s.ddl, createOrders, createItems)
		recent := s.order(1)
		old, kept := s.oldID(time.February, recent), s.oldID(time.March, recent)
		s.insert("INSERT INTO orders (id, user_id) VALUES (?, 1), (?, 1)", old, kept)
		s.insert("INSERT INTO items (id, order_id) VALUES (?, ?), (?, ?), (?, ?), (?, ?)",
			old+2, old, kept+2, old, recent+2, kept, recent+3, old+1)
		other := s.reopen()

		retention := migrations.Retention{Before: time.Date(2025, time.March, 31, 0, 0, 0, 0, time.UTC), Tables: []string{"orders", "items"}}
		pruned, err := migrations.Prune(ctx, s.cluster, retention)
		s.ok(err)
		if want := []string{"orders_202501", "orders_202502", "items_202501", "items_202502"}; !slices.Equal(pruned.Tables, want) ||
			len(pruned.Warnings) != 1 || !strings.HasPrefix(pruned.Warnings[0], "items: 1 rows would outlive their parents in orders") {
			t.Errorf("got %+v", pruned)
		}
		s.want(3, "SELECT COUNT(*) FROM orders")

		s.run(s.db, fmt.Sprint("DELETE FROM items WHERE order_id = ", old))
		retention.Tables, retention.Apply = []string{"orders"}, true
		stopped, stop := context.WithCancel(ctx)
		defer stop()
		if _, err := migrations.Prune(migrations.WithProgress(stopped, func(int, int) { stop() }), s.cluster, retention); err == nil {
			t.Fatal("it was not interrupted")
		}
		s.wantProblems("^unfinished .orders")
		_, err = migrations.Prune(ctx, s.cluster, retention)
		s.ok(err)
		s.wantProblems()
		s.wantTables("_20250[1-3]", "items_202501", "items_202502", "items_202503", "orders_202503")
		other.want(fmt.Sprint(kept, ", ", recent), "SELECT id FROM orders WHERE user_id = 1 ORDER BY id")
		other.want("", "SELECT id FROM orders WHERE id = ?", old)
		s.refused(failure(other.db.Exec("INSERT INTO orders (id, user_id) VALUES (?, 1)", old)), "older than the first period")

		for _, bad := range []migrations.Retention{
			{Tables: retention.Tables, Apply: true}, {Before: april.AddDate(1, 0, 0), Tables: retention.Tables, Apply: true},
			beforeApril("sales"), beforeApril(),
		} {
			if _, err := migrations.Prune(ctx, s.cluster, bad); err == nil {
				t.Errorf("%+v was accepted", bad)
			}
		}
		s.want(2, "SELECT COUNT(*) FROM orders")
	})
}

func TestCheckAndStatusSeeWhatIsThere(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2)
		s.run(s.ddl, createOrders, createItems)
		var ids [2]idgen.ID
		var users [2]int
		for user := range 12 {
			id := s.order(user)
			shard := idgen.Classic().Decode(id).Shard
			ids[shard], users[shard] = id, user
		}
		report, err := migrations.Status(ctx, s.cluster)
		s.ok(err)
		second := report.Tables[0].Periods[1]
		if got := fmt.Sprint(second.Table, second.Rows, report.Databases[1].Rows, len(report.Leases)); got !=
			fmt.Sprint("orders_202504", 12, len(s.rows(s.direct[1], "SELECT id FROM orders_202504")), 1) {
			t.Errorf("got %+v", report)
		}
		s.wantProblems()

		s.run(s.direct[0], "CREATE TABLE items (n INT)", fmt.Sprintf("INSERT INTO items_202504 VALUES (%d, %d)", ids[0], ids[1]))
		s.run(s.direct[1], "DROP TABLE items_202503", "CREATE INDEX extra ON items_202505 (order_id)",
			fmt.Sprintf("INSERT INTO orders_202503 VALUES (%d, %d, 0)", ids[1], users[1]),
			fmt.Sprintf("INSERT INTO orders_202504 VALUES (%d, NULL, 0), (%d, %d, 0)", ids[0], ids[1]+99, users[0]))
		s.wantProblems("^hidden db0.items", fmt.Sprintf(`^misplaced db0.items_202504: 1 rows, such as \[%d\]`, ids[0]),
			"^misplaced db1.orders_202503: 1 rows", "^misplaced db1.orders_202504: 2 rows",
			"^missing db1.items_202503", "^drift db1.items_202505: it has .*extra")
		if report, err = migrations.Status(ctx, s.cluster); err == nil || !report.Databases[0].Answered || report.Databases[1].Answered {
			t.Errorf("got %+v and %v, want db1 to fail", report.Databases, err)
		}
	})
}

func TestStatusEstimatesALargeTable(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 1)
		s.run(s.ddl, createOrders)
		s.run(s.db, "INSERT INTO orders (user_id) VALUES (1)"+strings.Repeat(", (1)", 11_999))
		report, err := migrations.Status(ctx, s.cluster)
		s.ok(err)
		if p := report.Tables[0].Periods[1]; p.Estimated != (k != testserver.SQLite) || p.Rows <= 10_000 ||
			p.Rows > 24_000 || !p.Estimated && p.Rows != 12_000 {
			t.Errorf("got %+v for 12,000 rows", p)
		}
	})
}

func TestAnAppNeedsNoDDLPrivilege(t *testing.T) {
	s := newSite(t, testserver.MySQL, 2, noRollover)
	s.run(s.ddl, createOrders)
	s.order(1)
	s.run(s.direct[0], "CREATE USER IF NOT EXISTS clerk", "GRANT XA_RECOVER_ADMIN ON *.* TO clerk")
	app := s.reopen(func(cfg *sharding.Config) {
		cfg.Databases = slices.Clone(cfg.Databases)
		for i, d := range cfg.Databases {
			s.run(s.direct[i], "GRANT SELECT, INSERT, UPDATE, DELETE ON * TO clerk")
			cfg.Databases[i].DSN = strings.Replace(d.DSN, "root@", "clerk@", 1)
		}
	})
	s.setClock(april.AddDate(0, 2, 0))
	if migrations.Maintain(ctx, app.cluster) == nil {
		t.Fatal("the app can make tables")
	}
	s.ok(migrations.Maintain(ctx, s.cluster))
	app.run(app.db, "INSERT INTO orders (user_id) VALUES (1), (12)")
	app.want(3, "SELECT COUNT(*) FROM orders")
}
