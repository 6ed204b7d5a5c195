package session

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// stepTimeout bounds the library's own steps, which must not wait for ever.
	stepTimeout = 30 * time.Second
	// rollbackTimeout is short, since closing the connection rolls back as well.
	rollbackTimeout = 3 * time.Second
	// gracePeriod is how long clean-up may outlast the caller's context. A call
	// cleans up twice at most, so it returns within a second of its deadline.
	gracePeriod = 400 * time.Millisecond
)

// withGrace returns a context for clean-up. It ends at the timeout, or gracePeriod after ctx does.
func withGrace(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	graced, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	if ctx.Done() == nil {
		return graced, cancel
	}
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(gracePeriod):
			cancel()
		case <-graced.Done():
		}
	})
	return graced, func() { stop(); cancel() }
}

// tasks counts work that outlives the call that began it. Unlike a sync.WaitGroup,
// it may grow while it is waited for.
type tasks struct{ running atomic.Int64 }

func (t *tasks) start(do func()) {
	t.running.Add(1)
	go func() {
		defer t.running.Add(-1)
		do()
	}()
}

func (t *tasks) wait(timeout time.Duration) {
	for start := time.Now(); t.running.Load() > 0 && time.Since(start) < timeout; {
		time.Sleep(5 * time.Millisecond)
	}
}

// Drain gives background commits and kills a short time to finish. Closing the fleet ends the rest.
func (s *Shared) Drain() {
	s.side.closeIdle(0)
	s.pool.closeIdle(func(*shelf, connection) bool { return true })
	s.commits.wait(5 * time.Second)
	s.kills.wait(time.Second)
}
