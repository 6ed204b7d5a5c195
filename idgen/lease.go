package idgen

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/snowshard/snowshard/idgen/internal/ticks"
)

const (
	// A request to the store may take a third of the lease, within these bounds.
	minTimeout, maxTimeout = time.Second, 5 * time.Second
	// A failing store is asked no more often than the first, however many calls
	// wait, and no less often than the second.
	minRetry, maxRetry = 50 * time.Millisecond, time.Second
	// maxLag is how far a saturated sequence may trail the system's clock.
	maxLag = 2 * time.Millisecond
)

// lease keeps a generator supplied with granted ticks. One goroutine talks to the
// store, so replies cannot overtake each other.
type lease struct {
	term atomic.Pointer[term]

	store  Workers
	layout Layout
	clock  *clock
	logger *slog.Logger
	grant  Grant // owned by the renewing goroutine while it runs

	ctx     context.Context         // ends on close
	demand  chan struct{}           // asks for a renewal now
	pending atomic.Pointer[renewal] // the one that will end next
	close   func() error
}

type renewal struct {
	done chan struct{}
	err  error
}

func newLease(ctx context.Context, store Workers, layout Layout, c *clock, now int64, logger *slog.Logger) (*lease, error) {
	l := &lease{store: store, layout: layout, clock: c, logger: logger, demand: make(chan struct{}, 1)}
	l.pending.Store(&renewal{done: make(chan struct{})})
	if err := l.renew(ctx, now); err != nil {
		return nil, err
	}
	var cancel context.CancelFunc
	l.ctx, cancel = context.WithCancel(context.Background())
	var renewing sync.WaitGroup
	if l.grant.Length > 0 || l.grant.Last < layout.lastTick() {
		renewing.Go(l.keep)
	}
	l.close = sync.OnceValue(func() error {
		cancel()
		renewing.Wait()
		used := l.term.Load().seal()
		ctx, cancel := context.WithTimeout(context.Background(), l.timeout())
		defer cancel()
		return store.Release(ctx, l.grant, used)
	})
	return l, nil
}

// renew asks for ticks from tick on. They become usable only with the reply.
func (l *lease) renew(ctx context.Context, tick int64) error {
	grant, err := l.store.Grant(ctx, l.layout, l.grant, tick)
	if err != nil {
		return err
	}
	if err := checkField("worker", grant.Worker, l.layout.Workers()); err != nil {
		return err
	}
	old := l.term.Load()
	first, last := max(grant.First, 0), min(grant.Last, l.layout.lastTick())
	switch {
	case old == nil:
		l.begin(grant.Worker, first, last)
	case grant.Worker == l.grant.Worker && grant.Token == l.grant.Token:
		old.last.Store(last)
	default:
		// Start above the old term, or a lower worker number would lower the IDs.
		l.begin(grant.Worker, max(first, old.seal()+1), last)
		l.logger.Warn("idgen: the lease was lost; going on under a new one", "was", old.worker, "worker", grant.Worker)
	}
	l.grant = grant
	return nil
}

func (l *lease) begin(worker int, first, last int64) {
	var slack int64
	if !l.clock.injected {
		slack = int64(maxLag / l.layout.Tick)
	}
	l.term.Store(newTerm(l.layout, worker, min(first, l.layout.lastTick()+1), last, slack))
}

func (l *lease) timeout() time.Duration { return min(max(l.grant.Length/3, minTimeout), maxTimeout) }

// keep renews three times in each length of the lease, and on demand.
func (l *lease) keep() {
	for failing := false; ; {
		var due <-chan time.Time
		if failing {
			due = time.After(min(l.grant.Length/3, maxRetry))
		} else if l.grant.Length > 0 {
			due = time.After(l.grant.Length / 3)
		}
		select {
		case <-l.ctx.Done():
			return
		case <-due:
		case <-l.demand:
		}
		ctx, cancel := context.WithTimeout(l.ctx, l.timeout())
		err := l.renew(ctx, max(l.clock.tick(), l.term.Load().high.Load()))
		cancel()
		if l.ctx.Err() != nil {
			return
		}
		r := l.pending.Swap(&renewal{done: make(chan struct{})})
		r.err = err
		close(r.done)

		if err != nil && !failing {
			l.logger.Warn("idgen: cannot renew the lease; IDs stop when its ticks end", "worker", l.grant.Worker, "error", err)
		} else if err == nil && failing {
			l.logger.Info("idgen: the lease is renewed again", "worker", l.grant.Worker)
		}
		if failing = err != nil; failing && ticks.Sleep(l.ctx, minRetry) != nil {
			return
		}
	}
}

// await waits for one renewal on behalf of a reservation on t that failed. Nil means
// that the reservation is worth another try.
func (l *lease) await(ctx context.Context, t *term, why outcome, tick int64) error {
	// Whatever changes after the check below is followed by the end of r.
	r := l.pending.Load()
	if l.term.Load() != t || why == ungranted && tick <= t.last.Load() {
		return nil
	}
	select {
	case l.demand <- struct{}{}:
	default:
	}
	var err error
	select {
	case <-l.ctx.Done():
		return fmt.Errorf("idgen: %w", ErrClosed)
	case <-ctx.Done():
		err = ctx.Err()
	case <-r.done:
		err = r.err
	}
	if err != nil {
		return fmt.Errorf("idgen: worker %d has used up its granted ticks: %w: %w", t.worker, ErrUnavailable, err)
	}
	return nil
}
