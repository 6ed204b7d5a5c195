package migrations_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

func tableRows(n int) func(*sharding.Config) { return func(cfg *sharding.Config) { cfg.TableRows = n } }

func ordersBy(period sharding.Period) func(*sharding.Config) {
	return func(cfg *sharding.Config) {
		cfg.Tables = []sharding.Table{{Name: "orders", Key: "user_id", Period: period}}
	}
}

// enter moves the clock to the middle of a month of 2025, and makes the coming one.
func (s *site) enter(month time.Month) {
	s.Helper()
	s.setClock(april.AddDate(0, int(month-time.April), 0))
	s.ok(migrations.Maintain(ctx, s.cluster))
}

// withOwnIDs lets the clock run ahead of the servers', which a lease does not.
func (s *site) withOwnIDs() func(*sharding.Config) {
	ids, err := idgen.New(ctx, idgen.Config{Worker: idgen.Fixed(0), Now: s.cfg.Now})
	s.ok(err)
	s.Cleanup(func() { ids.Close() })
	return func(cfg *sharding.Config) { cfg.IDs = ids }
}

func newMovingSite(t *testing.T, k testserver.Kind, changes ...func(*sharding.Config)) *site {
	s := unopened(t, k, 2)
	return s.reopen(append(changes, noRollover, s.withOwnIDs())...)
}

func (s *site) listsAuto() bool {
	return slices.Contains(fleet.Of(s.db).View.Catalog().Features, "auto_period")
}

func TestATableStartsWhenTheLastWouldGrowTooLarge(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newMovingSite(t, k, tableRows(35), func(cfg *sharding.Config) { cfg.Since = time.Time{} })
		s.run(s.ddl, createOrders, "CREATE UNIQUE INDEX one_total ON orders (total)")
		s.wantTables("^orders_2", "orders_202504g3")
		homes := map[idgen.ID]sharding.Location{}
		// One database gains ten rows a month, and the other none.
		for month := time.April; month <= time.November; month++ {
			s.enter(month)
			for range 10 {
				id := s.insert("INSERT INTO orders (user_id, total) VALUES (7, ?)", len(homes))
				at, err := s.cluster.Locate("orders", id)
				s.ok(err)
				homes[id] = at
			}
		}
		tables := s.tables(0, "^orders_2")
		if !slices.Equal(tables, []string{"orders_202504g3", "orders_202507g3", "orders_202510g3"}) {
			t.Errorf("the tables are %v, want one for each three months", tables)
		}
		other := s.reopen(tableRows(0))
		for id, was := range homes {
			at, err := other.cluster.Locate("orders", id)
			if err != nil || at != was {
				t.Fatalf("%d was in %v, and is in %v, %v", id, was, at, err)
			}
			other.want(id, "SELECT id FROM orders WHERE id = ?", id)
		}
		other.want(80, "SELECT COUNT(*) FROM orders WHERE user_id = 7")
		other.want(7, "SELECT user_id FROM orders WHERE total = 45")
		lo, hi := idgen.Classic().Bounds(april.AddDate(0, 1, -1), april.AddDate(0, 3, 1))
		other.want("10 39", "SELECT MIN(total), MAX(total) FROM orders WHERE id >= ? AND id < ?", lo, hi)
		if err := failure(other.db.Exec("INSERT INTO orders (user_id, total) VALUES (8, 3)")); err == nil {
			t.Error("a value of the first table was stored again in the last")
		}
		report, err := migrations.Status(ctx, other.cluster)
		s.ok(err)
		var periods []string
		for _, p := range report.Tables[0].Periods {
			periods = append(periods, fmt.Sprint(p.Start.Month(), " ", p.Rows))
		}
		if want := []string{"April 30", "July 30", "October 20"}; !slices.Equal(periods, want) || report.Tables[0].Period != sharding.Auto {
			t.Errorf("the status has %v under %q, want %v", periods, report.Tables[0].Period, want)
		}
		other.wantProblems()
	})
}

func TestASmallTableStaysOneThroughYearsOff(t *testing.T) {
	s := newMovingSite(t, testserver.SQLite, tableRows(0))
	s.run(s.ddl, createOrders)
	s.order(1)
	s.enter(time.April + 30)
	s.order(1)
	s.wantTables("^orders_", "orders_202503")
	s.want(2, "SELECT COUNT(*) FROM orders WHERE user_id = 1")
}

func TestATableChangesBetweenMonthAndAutoFromItsNextUnmadeMonth(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newMovingSite(t, k, tableRows(0), ordersBy(sharding.Month))
		s.run(s.ddl, createOrders)
		live := func(period sharding.Period, months ...time.Month) {
			s = s.reopen(ordersBy(period))
			for _, month := range months {
				s.enter(month)
				s.order(1)
			}
		}
		live("", time.April, time.May)
		if s.listsAuto() {
			t.Error("the catalog lists a feature that no table uses, and so shuts out the earlier release")
		}
		live(sharding.Auto, time.June, time.July)
		if !s.listsAuto() {
			t.Error("the catalog does not list the feature, so the earlier release would look for a table in each month")
		}
		live("", time.August)
		live(sharding.Month, time.September, time.October)
		s.wantTables("^orders_", "orders_202503", "orders_202504", "orders_202505", "orders_202506", "orders_202510", "orders_202511")
		s.want(7, "SELECT COUNT(*) FROM orders WHERE user_id = 1")
		s.wantProblems()

		ordersBy(sharding.Year)(&s.cfg)
		if _, err := sharding.Open(ctx, s.cfg); err == nil || !strings.Contains(err.Error(), "its period is") {
			t.Errorf("a change to years gave %v", err)
		}
	})
}

func TestPruneRemovesTheSameMonthsUnderAutoAsUnderMonth(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		for _, limit := range []int{1, 5, 0} {
			s := newMovingSite(t, k, tableRows(limit))
			s.run(s.direct[0], createOrders, "INSERT INTO orders VALUES (5, 7, -1)")
			s.ok(migrations.Adopt(ctx, s.cluster, rules[0]))
			s.run(s.ddl, createItems, "CREATE UNIQUE INDEX one_total ON orders (total)")
			ids := map[time.Month]idgen.ID{}
			for month := time.April; month <= time.September; month++ {
				s.enter(month)
				for n := range 2 {
					ids[month] = s.insert("INSERT INTO orders (user_id, total) VALUES (7, ?)", 10*int(month)+n)
					s.insert("INSERT INTO items (order_id) VALUES (?)", ids[month])
				}
			}
			late := s.insert("INSERT INTO items (order_id) VALUES (?)", ids[time.July])
			retention := migrations.Retention{Before: april.AddDate(0, 4, 0), Tables: []string{"orders", "items"}, Apply: true}
			_, err := migrations.Prune(ctx, s.cluster, retention)
			s.refused(err, "items: 1 rows would outlive")
			s.run(s.db, fmt.Sprint("DELETE FROM items WHERE id = ", late))

			pruned, err := migrations.Prune(ctx, s.cluster, retention)
			if err != nil || (len(pruned.Tables) == 0) != (limit == 0) || (len(pruned.Trimmed) == 0) != (limit == 1) {
				t.Errorf("with tables of %d rows, Prune gave %+v, %v", limit, pruned, err)
			}
			s.want("-1, 80, 81, 90, 91", "SELECT total FROM orders ORDER BY id")
			s.want(4, "SELECT COUNT(*) FROM items")
			s.refused(failure(s.db.Exec("INSERT INTO orders (id, user_id) VALUES (?, 7)", ids[time.July])), "first period, orders_202508")
			s.insert("INSERT INTO orders (user_id, total) VALUES (8, 70)")
			s.wantProblems()
			if again, err := migrations.Prune(ctx, s.cluster, retention); err != nil || len(again.Tables)+len(again.Trimmed) > 0 {
				t.Errorf("a second Prune gave %+v, %v", again, err)
			}
		}
	})
}

func TestPruneDeletesManyChunks(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newMovingSite(t, k, tableRows(0))
		s.run(s.ddl, createOrders, "INSERT INTO orders (user_id) VALUES (1)"+strings.Repeat(", (1)", 2999))
		s.enter(time.May)
		kept := s.order(1)
		_, err := migrations.Prune(ctx, s.cluster, migrations.Retention{Before: april.AddDate(0, 1, 0), Tables: []string{"orders"}, Apply: true})
		s.ok(err)
		s.want(kept, "SELECT id FROM orders")
	})
}

func TestTablesOfSeveralMonthsKeepTheirRowsThroughEveryChange(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newMovingSite(t, k, tableRows(7))
		s.run(s.direct[0], createOrders, "INSERT INTO orders VALUES (5, 7, 0)")
		s.ok(migrations.Adopt(ctx, s.cluster, rules[0]))
		var ids []idgen.ID
		for month := time.April; month <= time.November; month++ {
			s.enter(month)
			for range 2 {
				ids = append(ids, s.insert("INSERT INTO orders (user_id, total) VALUES (7, ?)", len(ids)+1))
			}
		}
		retention := migrations.Retention{Before: april.AddDate(0, 1, 0), Tables: []string{"orders"}, Apply: true}
		pruned, err := migrations.Prune(ctx, s.cluster, retention)
		if left := s.tables(0, "^orders_2"); err != nil || len(pruned.Trimmed) != 1 || len(left) < 2 {
			t.Fatalf("Prune gave %+v, %v, and left %v", pruned, err, left)
		}
		wantAll := func(table string) {
			t.Helper()
			s.want("15 133", "SELECT COUNT(*), SUM(total) FROM "+table+" WHERE user_id = 7")
			for i := 2; i < len(ids); i++ {
				s.want(i+1, "SELECT total FROM "+table+" WHERE id = ?", ids[i])
			}
			s.wantProblems()
		}
		changes := []string{"ALTER TABLE orders ADD note INT", "CREATE UNIQUE INDEX one_total ON orders (total)"}
		if k != testserver.SQLite {
			changes = append(changes, "ALTER TABLE orders MODIFY total BIGINT NOT NULL")
		}
		for _, change := range changes {
			s.run(s.ddl, change)
			wantAll("orders")
		}

		s.addDatabase()
		s = s.reopen(noRules)
		s.ok(migrations.Activate(ctx, s.cluster, "db2"))
		s.run(s.ddl, "ALTER TABLE orders RENAME TO sales")
		s.enter(time.December)
		wantAll("sales")
		if k == testserver.SQLite {
			return
		}
		s.run(s.ddl, "CREATE TABLE copies LIKE sales", "INSERT INTO copies SELECT * FROM sales", "TRUNCATE sales")
		wantAll("copies")
		s.run(s.db, "INSERT INTO sales SELECT * FROM copies")
		wantAll("sales")
		s.run(s.ddl, "DROP TABLE sales, copies")
		s.wantTables("^(orders|sales|copies)_")
	})
}
