package migrations_test

import (
	"context"
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/migrations/reshard"
	"github.com/snowshard/snowshard/sharding"
)

var everySpreadStep = flag.Bool("spread.every", false, "kill a spread after each of its steps, on every kind of server")

// By default the kills are those around the decision and one in the clean-up, on SQLite.
func TestASpreadSurvivesAKillAtAnyStep(t *testing.T) {
	kinds := []testserver.Kind{testserver.SQLite}
	if *everySpreadStep {
		kinds = nil
	}
	each(t, func(t *testing.T, k testserver.Kind) {
		steps := killSpread(t, k, -1)
		for n, step := range steps {
			parks := n > len(steps)/2 && strings.Contains(step, "RENAME T") && strings.Contains(step, "orders_legacy")
			if *everySpreadStep || parks || n == len(steps)-3 {
				t.Run(fmt.Sprint(n), func(t *testing.T) {
					t.Parallel()
					killSpread(t, k, n)
				})
			}
		}
	}, kinds...)
}

// killSpread writes between the steps of a spread, kills it after one of them, and then runs it again. It returns the steps.
func killSpread(t *testing.T, k testserver.Kind, fatal int) (steps []string) {
	w := &twins{plain: k.Open(t, k.NewDatabase(t)), site: newSite(t, k, 2, noRollover, func(cfg *sharding.Config) {
		cfg.Tables, cfg.CatalogTrust = nil, 100*time.Millisecond
	})}
	w.both("CREATE TABLE orders (id BIGINT NOT NULL PRIMARY KEY, user_id BIGINT, total INT)")
	w.both("CREATE TABLE items (id BIGINT NOT NULL PRIMARY KEY, order_id BIGINT)")
	const orders = 6
	w.both("INSERT INTO orders VALUES (1, 1, 0), (2, 2, 0), (3, 3, 0), (4, 4, 0), (5, 5, 0), (6, 6, 0)")
	w.both("INSERT INTO items SELECT id, id FROM orders")
	w.ok(migrations.Adopt(ctx, w.cluster, sharding.Table{Name: "orders", Key: "user_id"}, sharding.Table{Name: "items", Parent: "order_id"}))
	writes := 0
	write := func() {
		writes++
		order := 1 + writes%orders
		id, err := w.cluster.NewID(ctx, "items", order)
		w.ok(err)
		w.both("INSERT INTO items VALUES (?, ?)", id, order)
		w.both("UPDATE orders SET total = total + 1 WHERE id = ?", order)
		if state := w.stored(); state.Find("orders").LegacyAtHome() { // where any key fits
			w.both("UPDATE orders SET user_id = ? WHERE id = ?", writes%7, order)
		}
	}
	compare := func() {
		for n := range orders + 1 {
			for _, query := range []string{"orders WHERE id", "orders WHERE user_id", "items WHERE id", "items WHERE order_id"} {
				w.same(fmt.Sprint(len(steps), " steps"), fmt.Sprintf("SELECT * FROM %s = %d ORDER BY id", query, n))
			}
		}
	}
	err := w.inSteps(func(ctx context.Context, operator *site) error {
		return reshard.Spread(ctx, operator.cluster, "orders")
	},
		func(step string) fate {
			if steps = append(steps, step); len(steps)-1 == fatal {
				return killed
			}
			// Each write causes steps of its own, so they must thin out.
			if w.stored().PausedUntil == 0 && len(steps)%7 == 0 && writes < 12 {
				write()
			}
			return goesOn
		})
	if fatal < 0 || fatal >= len(steps) {
		w.ok(err)
	}
	w.letPauseLapse()
	write()
	compare()
	w.ok(reshard.Spread(ctx, w.cluster, "orders"))
	compare()
	w.wantTables("snowshard_changes")
	w.wantProblems()
	if state := w.stored(); state.Find("orders").LegacyAtHome() || state.Find("items").LegacyAtHome() {
		t.Error("the tables are not spread")
	}
	return steps
}
