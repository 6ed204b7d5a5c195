package idgen

import (
	"cmp"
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

	// These two are owned by the renewing goroutine while it runs.
	grant     Grant
	exchanged *spentGrant // is still to be released

	ctx     context.Context         // ends on close
	demand  chan struct{}           // asks for a renewal now
	pending atomic.Pointer[renewal] // the one that will end next
	close   func() error
}

// spentGrant is a grant under which minting has stopped, with the last tick used.
type spentGrant struct {
	Grant
	used int64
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
		l.releaseExchanged()
		return l.release(spentGrant{l.grant, used})
	})
	return l, nil
}

// renew asks for ticks from tick on. They become usable only with the reply.
func (l *lease) renew(ctx context.Context, tick int64) error {
	old := l.term.Load()
	busy := old != nil && old.busy.Load()
	grant, err := l.ask(ctx, tick, busy)
	if err != nil {
		return err
	}
	if err := cmp.Or(checkField("worker", grant.Worker, l.layout.Workers()), l.checkPart(grant.Part)); err != nil {
		return err
	}
	first, last := max(grant.First, 0), min(grant.Last, l.layout.lastTick())
	switch {
	case old == nil:
		l.begin(grant, first, last, busy)
	case grant.Worker == l.grant.Worker && grant.Token == l.grant.Token:
		old.last.Store(last)
	default:
		// Start above the old term, or a lower worker number would lower the IDs.
		used := old.seal()
		l.begin(grant, max(first, used+1), last, busy)
		if (grant.Part == 0) == (l.grant.Part == 0) {
			l.logger.Warn("idgen: the lease was lost; going on under a new one", "was", old.worker, "worker", grant.Worker)
		} else {
			l.logger.Info("idgen: going on under another lease", "was", old.worker, "worker", grant.Worker, "part", grant.Part)
			l.exchanged = &spentGrant{l.grant, used}
		}
	}
	l.grant = grant
	return nil
}

func (l *lease) ask(ctx context.Context, tick int64, busy bool) (Grant, error) {
	if divider, ok := l.store.(Divider); ok {
		return divider.GrantWholeOrPart(ctx, l.layout, l.grant, tick, busy)
	}
	return l.store.Grant(ctx, l.layout, l.grant, tick)
}

func (l *lease) checkPart(part int) error {
	if part < 0 || part > l.layout.WorkerParts() {
		return fmt.Errorf("idgen: the store granted part %d of a worker number, and the layout has %d", part, l.layout.WorkerParts())
	}
	return nil
}

func (l *lease) begin(grant Grant, first, last int64, busy bool) {
	var slack int64
	if !l.clock.injected {
		slack = int64(maxLag / l.layout.Tick)
	}
	t := newTerm(l.layout, grant, min(first, l.layout.lastTick()+1), last, slack)
	t.busy.Store(busy)
	l.term.Store(t)
}

func (l *lease) release(spent spentGrant) error {
	ctx, cancel := context.WithTimeout(context.Background(), l.timeout())
	defer cancel()
	return l.store.Release(ctx, spent.Grant, spent.used)
}

// releaseExchanged comes after the calls that waited for the exchange have gone on.
func (l *lease) releaseExchanged() {
	if l.exchanged != nil {
		_ = l.release(*l.exchanged) // if this fails, the lease runs out
		l.exchanged = nil
	}
}

// hurry asks for a renewal now.
func (l *lease) hurry() {
	select {
	case l.demand <- struct{}{}:
	default:
	}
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
		regular := false
		select {
		case <-l.ctx.Done():
			return
		case <-due:
			regular = true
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
		l.releaseExchanged()
		if regular { // and not on demand, or a part that gets no more would ask without pause
			l.term.Load().busy.Store(false)
		}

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
	l.hurry()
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
