package sharding

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Tracer sees each statement that DB sends to a database, from several
// goroutines at once. It is given no arguments, but the SQL can hold integers of
// a long IN list and, on SQLite, the values of carried rows.
type Tracer interface {
	// Start returns the context for the statement, and for End.
	Start(ctx context.Context, step Step) context.Context
	// End is called when the statement fails, or its rows are closed.
	// For a COMMIT that nothing depends on, that may be after the user's call has returned.
	End(ctx context.Context, step Step, err error)
}

func traceWith(t Tracer, d dialect.Dialect) func(context.Context, *session.Statement) (context.Context, func(error)) {
	if t == nil {
		return nil
	}
	return func(ctx context.Context, st *session.Statement) (context.Context, func(error)) {
		step := stepOf(d, st)
		ctx = t.Start(ctx, step)
		return ctx, func(err error) { t.End(ctx, step, err) }
	}
}

// Stats are a cluster's counters since Open, and some present values.
type Stats struct {
	// Statements named a sharded table. Of them, Refusals matched ErrUnsupported
	// and PlanCacheHits needed no parsing.
	Statements, Refusals, PlanCacheHits int64
	// Tables is the number of physical tables that they were routed to.
	Tables int64
	// RowsMoved counts the rows that they read in order to carry them to another database:
	// the sides of joins, the results of subqueries and partial groups.
	RowsMoved int64
	// RepeatedReads met a commit over several databases, and took another try so as
	// not to see half of it. Of them, PausedReads paused such commits for a moment.
	RepeatedReads, PausedReads int64
	// KeptStatements are prepared now, on all connections.
	KeptStatements int64
	// PreparedBranches is how many the last recovery pass had to leave.
	PreparedBranches int64

	// IDWaits counts calls that waited for a tick or a lease, for IDWaitTime in
	// all. LeaseHeadroom is how long IDs would flow with home down. All are zero
	// before the first ID, and with Config.IDs.
	IDWaits       int64
	IDWaitTime    time.Duration
	LeaseHeadroom time.Duration
}

// Stats does no I/O.
func (c *Cluster) Stats() Stats {
	e := c.engine
	misses := e.PlanMisses.Load()
	s := Stats{
		Statements: e.Routed.Load(), Refusals: e.Refused.Load(), Tables: e.Tables.Load(), RowsMoved: e.Moved.Load(),
		RepeatedReads: c.shared.Repeated.Load(), PausedReads: c.shared.Paused.Load(),
		KeptStatements: c.shared.Kept.Count.Load(), PreparedBranches: c.shared.Resolver.InDoubt.Load(),
	}
	s.PlanCacheHits = s.Statements - misses
	if g := c.generator(); g != nil {
		s.IDWaits, s.IDWaitTime, s.LeaseHeadroom = c.leased.waits.Load(), time.Duration(c.leased.waited.Load()), g.Headroom()
	}
	return s
}

// Health returns nil if every database takes a new connection and has not turned
// read-only, the catalog can be read, each sharded table has its present period,
// the clocks agree, and an ID can be made. Otherwise it says all that is wrong.
// Give it a context with a deadline. It is for alerts; for readiness probes, use [Cluster.Ready].
func (c *Cluster) Health(ctx context.Context) error {
	cat, err := c.fleet.View.Reload(ctx)
	if err != nil {
		return fmt.Errorf("sharding: %w", err)
	}
	members, err := c.fleet.View.Members()
	errs := []error{err, fleet.Each(members, func(_ int, d *fleet.Database) error { return c.checkDatabase(ctx, d) })}
	errs = append(errs, c.fleet.Membership.Unfinished(ctx, cat), c.fleet.Clock.Check(), c.checkIDs(ctx))
	for _, t := range cat.Tables {
		if now := t.Period.Of(c.fleet.Clock.Present().Latest); now > t.Last {
			errs = append(errs, fmt.Errorf("%s does not exist; make it with migrations.Maintain", t.Physical(now)))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("sharding: %w", err)
	}
	return nil
}

// generator is the cluster's own, or nil if it has none yet.
func (c *Cluster) generator() *idgen.Generator {
	if c.leased == nil {
		return nil
	}
	return c.leased.generator.Load()
}
