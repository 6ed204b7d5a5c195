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

var everyStep = flag.Bool("unshard.every", false, "kill an unsharding after each of its steps, on every kind of server")

// By default the kills are those around the decision, on SQLite.
func TestAnUnshardingSurvivesAKillAtAnyStep(t *testing.T) {
	kinds := []testserver.Kind{testserver.SQLite}
	if *everyStep {
		kinds = nil
	}
	each(t, func(t *testing.T, k testserver.Kind) {
		steps := killUnsharding(t, k, func(int) bool { return false })
		for n, step := range steps {
			if *everyStep || n > len(steps)/2 && strings.Contains(step, "RENAME T") {
				t.Run(fmt.Sprint(n), func(t *testing.T) {
					t.Parallel()
					killUnsharding(t, k, func(at int) bool { return at == n })
				})
			}
		}
	}, kinds...)
}

// killUnsharding writes after each step of an unsharding, kills it if told to, and then runs it again. It returns the steps.
func killUnsharding(t *testing.T, k testserver.Kind, kill func(step int) bool) (steps []string) {
	tables := []string{"orders", "archive"}
	w := &twins{plain: k.Open(t, k.NewDatabase(t)), site: newSite(t, k, 2, noRollover, func(cfg *sharding.Config) {
		cfg.Tables = []sharding.Table{{Name: "orders", Period: sharding.NoPeriod}, {Name: "archive", Period: sharding.NoPeriod}}
		cfg.CatalogTrust = 100 * time.Millisecond
	})}
	for _, table := range tables {
		w.both("CREATE TABLE " + table + " (id BIGINT NOT NULL PRIMARY KEY, code INT UNIQUE, total INT)")
	}
	code := 0
	write := func() {
		code++
		w.both("INSERT INTO "+tables[code%2]+" VALUES (?, ?, 0)", w.newID(), code)
		w.both("UPDATE "+tables[code%2]+" SET total = total + 1 WHERE code = ?", code/2)
	}
	compare := func() {
		for _, table := range tables {
			w.same(fmt.Sprint(len(steps), " steps"), "SELECT * FROM "+table+" ORDER BY code")
		}
	}
	for range 6 {
		write()
	}
	dead := false
	unshard := func(ctx context.Context, operator *site) error {
		return reshard.Unshard(ctx, operator.cluster, tables...)
	}
	err := w.inSteps(unshard, func(step string) fate {
		steps = append(steps, step)
		if dead = kill(len(steps) - 1); dead {
			return killed
		}
		// Each write causes steps of its own, so they must thin out.
		if w.stored().PausedUntil == 0 && len(steps)%5 == 0 {
			write()
		}
		return goesOn
	})
	if !dead {
		w.ok(err)
	}
	w.letPauseLapse()
	write()
	write()
	compare()
	w.ok(reshard.Unshard(ctx, w.cluster, tables...))
	compare()
	w.want(strings.Join(w.rows(w.direct[0], "SELECT COUNT(*) FROM orders"), ""), "SELECT COUNT(*) FROM orders")
	w.wantTables("orders_|archive_|snowshard_(plain|changes|unique)")
	if problems, err := migrations.Check(ctx, w.cluster); err != nil || len(problems) > 0 {
		t.Errorf("Check found %+v, %v", problems, err)
	}
	return steps
}
