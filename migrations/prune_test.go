package migrations_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

func beforeApril(tables ...string) migrations.Retention {
	return migrations.Retention{Before: april, Tables: tables, Apply: true}
}

func TestPruneLeavesNoOrphanAndTouchesOnlyNamedTables(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2, func(cfg *sharding.Config) {
			cfg.Tables = []sharding.Table{rules[0], {Name: "items", Parent: "order_id", MutableParent: true},
				{Name: "refunds", Key: "order_id", NoID: true}}
		})
		s.run(s.ddl, createOrders, createItems, "CREATE TABLE refunds (order_id BIGINT)")
		for range 4 {
			recent := s.insert("INSERT INTO orders (total) VALUES (1)")
			old := s.oldID(time.March, recent)
			s.insert("INSERT INTO orders (id) VALUES (?)", old)
			s.insert("INSERT INTO refunds (order_id) VALUES (?), (?)", old, recent)
			s.insert("INSERT INTO items (id, order_id) VALUES (?, ?), (?, ?)", old, old, recent, recent)
		}
		// Half of these lie in another database than their new parent.
		s.run(s.db, "UPDATE items SET order_id = "+s.rows(s.db, "SELECT MIN(id) FROM orders")[0])

		for _, c := range []struct{ table, words, mend string }{
			{"items", "items: 8 rows would outlive", "UPDATE items SET order_id = NULL"},
			{"refunds", "refunds: 4 rows would outlive", ""},
		} {
			pruned, err := migrations.Prune(ctx, s.cluster, migrations.Retention{Before: april, Tables: []string{"orders"}})
			if err != nil || !pruned.Blocked || !strings.HasPrefix(pruned.Warnings[0], c.words) {
				t.Fatalf("the dry run gave %+v, %v", pruned, err)
			}
			_, err = migrations.Prune(ctx, s.cluster, beforeApril("orders"))
			s.refused(err, c.words)
			s.want(8, "SELECT COUNT(*) FROM orders")
			if _, rows, _ := strings.Cut(pruned.Warnings[0], "delete the rows"); c.mend == "" {
				c.mend = fmt.Sprint("DELETE FROM ", c.table, rows)
			}
			s.run(s.db, c.mend)
		}
		_, err := migrations.Prune(ctx, s.cluster, beforeApril("orders"))
		s.ok(err)
		s.want("4 8 4", "SELECT (SELECT COUNT(*) FROM orders), (SELECT COUNT(*) FROM items), (SELECT COUNT(*) FROM refunds)")
	})
}

func TestPruneSaysThatAdoptedRowsStay(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := plainShop(t, k)
		s.ok(migrations.Adopt(ctx, s.cluster, rules...))
		recent := s.order(1)
		pruned, err := migrations.Prune(ctx, s.cluster, beforeApril("orders"))
		if err != nil || len(pruned.Warnings) != 1 {
			t.Fatalf("got %+v, %v", pruned, err)
		}
		s.want(5, "SELECT COUNT(*) FROM orders")
		_, advice, _ := strings.Cut(pruned.Warnings[0], "remove them with ")
		s.run(s.db, advice)
		s.want(recent, "SELECT id FROM orders")
	})
}
