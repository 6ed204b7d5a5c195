package sharding

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"time"

	"github.com/snowshard/snowshard/internal/fleet"
)

// probeTimeout bounds the wait for one database in Ready and DatabaseHealth.
const probeTimeout = 10 * time.Second

// Ready is for readiness probes. It fails only if another process might serve better than
// this one: the cluster is closed, its config lacks an active database, or it reaches no
// database at all. So one database that is down, even home, takes no process out of service.
// It returns at the first answer. For alerts, use [Cluster.Health].
func (c *Cluster) Ready(ctx context.Context) error {
	members, err := c.fleet.Members()
	if err != nil {
		return fmt.Errorf("sharding: not ready: %w", err)
	}
	answered, failed := make(chan struct{}, len(members)), make(chan error, 1)
	go func() {
		// The slower probes run to their end: MySQL blocks a host that breaks off too many handshakes.
		ctx, cancel := context.WithTimeout(c.fleet.Life, probeTimeout)
		defer cancel()
		failed <- fleet.Each(members, func(_ int, d *fleet.Database) error {
			err := c.fleet.Verified(ctx, d)
			if err == nil {
				err = d.Admin.PingContext(ctx)
			}
			if err == nil {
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
		return fmt.Errorf("sharding: not ready: no database answers: %w", err)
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
	report, cat := make([]DatabaseHealth, len(c.fleet.Databases)), c.fleet.Catalog()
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
	if err := c.fleet.Verified(ctx, d); err != nil {
		return err
	}
	return d.OnCurrent(ctx, func(conn *sql.Conn) error { return conn.PingContext(ctx) })
}
