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

// leasedIDs leases a worker number at the first ID, so that a process which only reads uses none.
type leasedIDs struct {
	settings  *fleet.Settings
	clock     *fleet.Clock
	length    time.Duration
	generator atomic.Pointer[idgen.Generator]
	wanted    atomic.Bool // an ID has been asked for
	waits     atomic.Int64
	waited    atomic.Int64 // nanoseconds

	starting chan struct{} // its one token guards closed, and the start of the generator
	closed   bool
}

func newLeasedIDs(settings *fleet.Settings, clock *fleet.Clock, length time.Duration) *leasedIDs {
	return &leasedIDs{settings: settings, clock: clock, length: min(length, route.MaxLead), starting: make(chan struct{}, 1)}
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
	s := l.settings
	store := sqlstore.Config{Driver: s.Driver, Length: l.length}
	g, err := idgen.New(ctx, idgen.Config{
		Layout: s.Layout, Worker: sqlstore.Leases(s.Store.DB, store), Now: s.TestClock, Logger: s.Log,
		OnWait: func(d time.Duration) { l.waits.Add(1); l.waited.Add(int64(d)) },
	})
	if err == nil {
		l.generator.Store(g)
	}
	return g, err
}

// checkFree fails if a first ID would find no lease. It takes none.
func (l *leasedIDs) checkFree(ctx context.Context) error {
	s := l.settings
	if lead := l.clock.Lead(); lead > sqlstore.DefaultMaxAhead {
		return fmt.Errorf("this process's clock is %w, by %v; correct whichever is wrong", idgen.ErrClockAhead, lead.Round(time.Second))
	}
	holders, err := sqlstore.Holders(ctx, s.Store.DB, s.Driver)
	hasRoom := func(h sqlstore.Holder) bool {
		return !h.Held || h.Label == "divided" && h.Parts < s.Layout.WorkerParts()
	}
	if held := slices.DeleteFunc(holders, hasRoom); len(held) >= s.Layout.Workers() {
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
