package sharding

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/sqlstore"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/query/route"
)

// maxLeaseLength keeps IDs writable after a failover, when they start a lease and a minute ahead of the clock.
const maxLeaseLength = route.WriteAhead - 10*time.Minute

// leasedIDs leases a worker number at the first ID, so that a process which only reads uses none.
type leasedIDs struct {
	fleet     *fleet.Fleet
	length    time.Duration
	generator atomic.Pointer[idgen.Generator]
	wanted    atomic.Bool // an ID has been asked for
	waits     atomic.Int64
	waited    atomic.Int64 // nanoseconds

	starting chan struct{} // its one token guards closed, and the start of the generator
	closed   bool
}

func newLeasedIDs(f *fleet.Fleet, length time.Duration) *leasedIDs {
	return &leasedIDs{fleet: f, length: min(length, maxLeaseLength), starting: make(chan struct{}, 1)}
}

func (l *leasedIDs) Fill(ctx context.Context, shard int, ids []idgen.ID) error {
	g := l.generator.Load()
	if g == nil {
		var err error
		if g, err = l.start(ctx); err != nil {
			return err
		}
	}
	return g.Fill(ctx, shard, ids)
}

func (l *leasedIDs) start(ctx context.Context) (*idgen.Generator, error) {
	l.wanted.Store(true)
	select {
	case l.starting <- struct{}{}:
		defer func() { <-l.starting }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if g := l.generator.Load(); g != nil {
		return g, nil
	}
	if l.closed {
		return nil, idgen.ErrClosed
	}
	f := l.fleet
	store := sqlstore.Config{Driver: f.Driver, Length: l.length}
	g, err := idgen.New(ctx, idgen.Config{
		Layout: f.Layout, Worker: sqlstore.Leases(f.Store.DB, store), Now: f.TestClock, Logger: f.Log,
		OnWait: func(d time.Duration) { l.waits.Add(1); l.waited.Add(int64(d)) },
	})
	if err == nil {
		l.generator.Store(g)
	}
	return g, err
}

// checkFree fails if a first ID would find no lease. It takes none.
func (l *leasedIDs) checkFree(ctx context.Context) error {
	f := l.fleet
	if lead := f.Clock.Lead(); lead > sqlstore.DefaultMaxAhead {
		return fmt.Errorf("this process's clock is %w, by %v; correct whichever is wrong", idgen.ErrClockAhead, lead.Round(time.Second))
	}
	holders, err := sqlstore.Holders(ctx, f.Store.DB, f.Driver)
	if held := slices.DeleteFunc(holders, func(h sqlstore.Holder) bool { return !h.Held }); len(held) >= f.Layout.Workers() {
		return fmt.Errorf("%w, all %d of them; stop a process, or move to the idgen.Wide layout", idgen.ErrNoWorker, len(held))
	}
	return err
}

func (l *leasedIDs) close() error {
	l.starting <- struct{}{}
	defer func() { <-l.starting }()
	l.closed = true
	if g := l.generator.Load(); g != nil {
		return g.Close()
	}
	return nil
}
