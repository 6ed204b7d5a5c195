package sharding

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/fleet/replication"
	"github.com/snowshard/snowshard/internal/txn/deadlock"
	"github.com/snowshard/snowshard/internal/txn/resolve"
)

// idleInterval is how often idle statements are looked for.
const idleInterval = 2 * time.Second

// catchUpTimeout bounds what Open spends on missing periods. The rest is done in the background.
const catchUpTimeout = 20 * time.Second

// startUpkeep catches up on periods, then keeps the catalog fresh, the coming
// periods made, deadlocks ended and dead processes' branches finished, each in a
// loop of its own so that a slow one delays no other.
func (c *Cluster) startUpkeep(opening context.Context, recovers bool) {
	ctx, stop := context.WithCancel(context.Background())
	c.stop = stop
	if len(c.fleet.Databases) > 1 && !c.fleet.Dialect.InProcess() {
		c.shared.Deadlocks = deadlock.New(c.fleet.View, c.fleet.Connections)
		c.upkeep.Go(func() { c.shared.Deadlocks.Run(ctx) })
	}
	c.repeat(ctx, "close what is idle", idleInterval, nil, func(context.Context) error {
		c.shared.CloseIdle()
		return nil
	})
	refresh := c.fleet.Freshness.TrustFor() / 4
	c.repeat(ctx, "read the catalog", refresh, nil, func(ctx context.Context) error {
		if c.fleet.Freshness.Rests() {
			return nil
		}
		return pollCatalog(ctx, c.fleet.View, refresh)
	})
	if catchUp := c.engine.CatchUp; catchUp != nil {
		const what = "make the coming periods"
		// A failure need not stop Open: reads still work, and writes say what is missing.
		bounded, cancel := context.WithTimeout(opening, catchUpTimeout)
		c.report(opening, what, catchUp(bounded))
		if err := ddl.GuardAdopted(bounded, c.fleet, false); err != nil {
			c.fleet.Log.WarnContext(opening, "snowshard: cannot guard the adopted tables; run snowshard maintain", "error", err)
		}
		cancel()
		c.repeat(ctx, what, refresh, nil, catchUp)
		c.repeat(ctx, "clean up after a schema change", refresh, nil, func(ctx context.Context) error { return ddl.CleanUp(ctx, c.fleet) })
	}
	if resolver := c.shared.Resolver; recovers && c.fleet.NeedXA && c.fleet.Dialect.Transactions().HasXA {
		resolver.Trigger()
		c.repeat(ctx, "finish prepared branches", resolve.Interval, resolver.Triggered, func(ctx context.Context) error {
			err := resolver.RecoverInTurn(ctx, c.fleet.Freshness.Rests())
			if errors.Is(err, replication.ErrReadOnly) && !slices.ContainsFunc(c.fleet.Databases, (*fleet.Database).WasWritable) {
				return nil // this process reads replicas, and leaves recovery to those that write
			}
			return err
		})
	}
}

// pollCatalog reads the catalog once the newest reading is as old as refresh. Other work may have made one meanwhile.
func pollCatalog(ctx context.Context, view *fleet.View, refresh time.Duration) error {
	for view.Age() < refresh && !view.Catalog().Split.Copying() {
		if err := fleet.Sleep(ctx, refresh-view.Age()); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, max(2*refresh, 5*time.Second))
	defer cancel()
	cat, err := view.Reload(ctx)
	if err == nil && cat.Split.Copying() && cat.Split.FencedUntil != 0 {
		_, err = view.ReloadForStatement(ctx) // which lifts the fence of a splitter that has died
	}
	return err
}

// repeat runs a task at an interval, or shortly after it is woken.
func (c *Cluster) repeat(ctx context.Context, what string, interval time.Duration, wake <-chan struct{}, task func(context.Context) error) {
	c.upkeep.Go(func() {
		timer := time.NewTimer(interval)
		defer timer.Stop()
		for woken := wake; ; {
			select {
			case <-ctx.Done():
				return
			case <-woken:
				// A server needs a moment to notice that a branch's connection has closed.
				woken = nil
				timer.Reset(200 * time.Millisecond)
			case <-timer.C:
				c.report(ctx, what, task(ctx))
				woken = wake
				timer.Reset(interval)
			}
		}
	})
}

func (c *Cluster) report(ctx context.Context, what string, err error) {
	if err != nil && ctx.Err() == nil {
		c.fleet.Log.WarnContext(ctx, "snowshard: cannot "+what+"; will try again", "error", err)
	}
}
