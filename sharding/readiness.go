package sharding

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/fleet"
)

// probeTimeout bounds the wait for one database in Ready and DatabaseHealth.
const probeTimeout = 10 * time.Second

// Ready is for readiness probes. It fails only if another process might serve better than this one: the cluster is
// closed, its config lacks an active database, it reaches no database at all, or it is refused IDs, as when others hold
// every worker number. So one database that is down, even home, takes no process out of service, nor is it waited for.
// For alerts, use [Cluster.Health].
func (c *Cluster) Ready(ctx context.Context) error {
	err := c.reachAny(ctx)
	if err == nil {
		err = c.refusedIDs(ctx)
	}
	if err != nil {
		return fmt.Errorf("sharding: not ready: %w", err)
	}
	return nil
}

// reachAny returns at the first database that answers. One has a head start, so that a probe seldom costs the fleet more than a dial.
func (c *Cluster) reachAny(ctx context.Context) error {
	members, err := c.fleet.View.Members()
	if err != nil {
		return err
	}
	answered, failed := make(chan struct{}, len(members)), make(chan error, 1)
	go func() {
		// The slower probes run to their end: MySQL blocks a host that breaks off too many handshakes.
		ctx, cancel := context.WithTimeout(c.fleet.Life, probeTimeout)
		defer cancel()
		first, firstEnded := rand.IntN(len(members)), make(chan struct{})
		var reached atomic.Bool
		failed <- fleet.Each(members, func(i int, d *fleet.Database) error {
			if i == first {
				defer close(firstEnded)
			} else {
				select {
				case <-firstEnded:
				case <-time.After(fleet.HeadStart):
				}
			}
			if reached.Load() {
				return nil
			}
			err := c.fleet.Membership.Verified(ctx, d)
			if err == nil {
				err = d.Admin.PingContext(ctx)
			}
			if err == nil {
				reached.Store(true)
				answered <- struct{}{}
			}
			return err
		})
	}()
	select {
	case <-answered:
		return nil
	case err = <-failed:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil && len(answered) == 0 {
		return fmt.Errorf("no database answers: %w", err)
	}
	return nil
}

// idPatience is how long Ready waits for the store of the IDs. It is well within a probe's usual timeout of a second.
const idPatience = 500 * time.Millisecond

// idRefusals are the failures that do not come from a store being down.
var idRefusals = []error{idgen.ErrNoWorker, idgen.ErrClockAhead, idgen.ErrMismatch, idgen.ErrTimeRange, idgen.ErrClosed}

// refusedIDs returns why this process is refused IDs. If the store is slow to say, its last answer stands.
func (c *Cluster) refusedIDs(ctx context.Context) error {
	checked := c.idChecks.DoChan("", func() (any, error) {
		ctx, cancel := context.WithTimeout(c.fleet.Life, probeTimeout)
		defer cancel()
		err := c.checkIDs(ctx)
		if !slices.ContainsFunc(idRefusals, func(kind error) bool { return errors.Is(err, kind) }) {
			err = nil
		}
		c.idRefusal.Store(&err)
		return nil, nil
	})
	select {
	case <-checked:
	case <-time.After(idPatience):
	case <-ctx.Done():
	}
	if last := c.idRefusal.Load(); last != nil {
		return *last
	}
	return nil
}

// checkIDs makes an ID, unless that would lease a worker number to a process that has only read.
func (c *Cluster) checkIDs(ctx context.Context) (err error) {
	if c.leased != nil && !c.leased.wanted.Load() {
		err = c.leased.checkFree(ctx)
	} else {
		err = c.Fill(ctx, c.fleet.View.Catalog().HomeShard(), make([]idgen.ID, 1))
	}
	if err != nil {
		return fmt.Errorf("no ID can be made: %w", err)
	}
	return nil
}

// DatabaseHealth is how one database fares, as this process sees it.
type DatabaseHealth struct {
	// Name is the database's name in the config.
	Name string
	// Active is false for a database that is in the config but not yet activated, or that has been split.
	Active bool
	// Latency is how long the check took, with a new connection.
	Latency time.Duration
	// Err is nil if the DSN leads to the right database, which takes a new connection and has not turned read-only.
	Err error
}

// DatabaseHealth checks all databases of the config at once, and reports them in its order.
// It does not need home. A database that hangs takes until the context ends, or 10 seconds.
func (c *Cluster) DatabaseHealth(ctx context.Context) []DatabaseHealth {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	report, cat := make([]DatabaseHealth, len(c.fleet.Databases)), c.fleet.View.Catalog()
	var checks sync.WaitGroup
	for i, d := range c.fleet.Databases {
		checks.Go(func() {
			start := time.Now()
			err := c.checkDatabase(ctx, d)
			report[i] = DatabaseHealth{Name: d.Name, Active: cat.Active(cat.Index(d.Name)), Latency: time.Since(start), Err: err}
		})
	}
	checks.Wait()
	return report
}

func (c *Cluster) checkDatabase(ctx context.Context, d *fleet.Database) error {
	if err := c.fleet.Membership.Verified(ctx, d); err != nil {
		return err
	}
	return d.OnCurrent(ctx, func(conn *sql.Conn) error { return conn.PingContext(ctx) })
}
