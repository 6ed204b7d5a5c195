// Package deadlock ends deadlocks across databases, which no server can see.
//
// A global transaction has a branch in each of several databases, and to a server
// those are unrelated threads. Here each server sees one wait, and neither a cycle:
//
//	A: UPDATE orders … WHERE id = 1    -- db0, thread 10
//	B: UPDATE orders … WHERE id = 2    -- db1, thread 21
//	A: UPDATE orders … WHERE id = 2    -- db1, thread 20 waits for 21
//	B: UPDATE orders … WHERE id = 1    -- db0, thread 11 waits for 10
//
// A waiter is a global transaction whose statement has been running for a while. Its process
// publishes an announcement, which says that threads 10 and 20 are both A. A monitor for each
// server takes readings of the lock waits and of other processes' announcements. All processes
// thus build the same wait-for graph, and choose the same victim: B, the younger. The process
// that owns B interrupts its statement, and B fails with error 1213.
package deadlock

import (
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/snowshard/snowshard/internal/fleet"
)

const (
	// interval is the life of an announcement, and the shortest pause between two
	// readings. So whatever is announced after the second was true after the first.
	interval = 20 * time.Millisecond
	// waitThreshold is how long a statement runs before it counts as waiting.
	waitThreshold = 50 * time.Millisecond
	// alertFor is how long after a deadlock waitThreshold is one interval, since more are likely.
	alertFor = 2 * time.Second
	// linger is how long the detector's connections outlast the last waiter.
	linger = 2 * time.Second
	// serverTimeout bounds a dial with a reading.
	serverTimeout = 5 * time.Second
)

// Detector watches the transactions of one process.
type Detector struct {
	view        *fleet.View
	connections *fleet.Connections
	// name tells this process's announcements from others'.
	name       string
	wake       chan struct{}
	alertUntil atomic.Int64 // in Unix nanoseconds
	advised    sync.Once    // of a missing grant or setting
	tasks      sync.WaitGroup

	mu      sync.Mutex              // guards the fields below
	watched map[*Transaction]uint64 // to their serial numbers
	serial  uint64
}

// New returns a detector, which does nothing until Run.
func New(view *fleet.View, connections *fleet.Connections) *Detector {
	return &Detector{
		view: view, connections: connections,
		name: rand.Text()[:8], wake: make(chan struct{}, 1), watched: map[*Transaction]uint64{},
	}
}

func (d *Detector) watch(t *Transaction) {
	d.mu.Lock()
	d.serial++
	d.watched[t] = d.serial
	d.mu.Unlock()
	select {
	case d.wake <- struct{}{}:
	default:
	}
}

func (d *Detector) forget(t *Transaction) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.watched, t)
}

// waiters returns the transactions that seem to wait, oldest first, and whether any is watched at all.
func (d *Detector) waiters() (waiters []waiter, watching bool) {
	before := time.Now().Add(-waitThreshold)
	if time.Now().UnixNano() < d.alertUntil.Load() {
		before = time.Now().Add(-interval)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for t, serial := range d.watched {
		if w, ok := t.waitingSince(before); ok {
			w.name = d.name + strconv.FormatUint(serial, 36)
			waiters = append(waiters, w)
		}
	}
	slices.SortFunc(waiters, func(a, b waiter) int { return a.compare(b.global) })
	return waiters, len(d.watched) > 0
}

// Run detects deadlocks until ctx ends. It asks nothing of any server while no transaction waits.
func (d *Detector) Run(ctx context.Context) {
	defer d.tasks.Wait()
	monitors := newMonitors(d)
	defer monitors.close()
	var lastWaiter time.Time
	for suspected := false; fleet.Sleep(ctx, interval) == nil; {
		waiters, watching := d.waiters()
		if len(waiters) > 0 {
			suspected = d.detect(ctx, monitors, waiters, suspected) && !suspected
			lastWaiter = time.Now()
			continue
		}
		suspected = false
		if time.Since(lastWaiter) < linger {
			continue
		}
		monitors.close()
		if !watching {
			select {
			case <-d.wake:
			case <-ctx.Done():
			}
		}
	}
}

// detect reads every server once, and aborts this process's victims. It reports a cycle that another reading must confirm.
func (d *Detector) detect(ctx context.Context, monitors monitors, earlier []waiter, again bool) (suspected bool) {
	start := time.Now()
	r := monitors.read(ctx, earlier, again)
	waiters, _ := d.waiters()
	globals := r.announced
	for _, w := range waiters {
		globals = append(globals, w.global)
	}
	globals = merge(globals)
	chosen := victims(globals, r.confirmed)
	for _, w := range waiters {
		// A statement that began during the reading is not the one that was seen to wait.
		if slices.Contains(chosen, w.name) && w.since.Before(start) {
			d.abort(ctx, w)
		}
	}
	if len(chosen) > 0 {
		d.alertUntil.Store(time.Now().Add(alertFor).UnixNano())
	}
	return len(victims(globals, r.waits)) > len(chosen)
}

// abort interrupts a victim's statements. Its own goroutine then rolls it back.
func (d *Detector) abort(ctx context.Context, w waiter) {
	running, again := w.transaction.markVictim(w.since)
	for _, c := range running {
		d.tasks.Go(func() {
			if again { // the first kill failed, or arrived between a prepare and its execution
				d.connections.Kill(ctx, &c.database.Primary, c.thread)
			} else if err := c.database.Primary.Interrupt(ctx, c.thread); err != nil && ctx.Err() == nil {
				d.view.Log.WarnContext(ctx, "snowshard: cannot interrupt the victim of a deadlock; will try again",
					"database", c.database.Name, "error", err)
			}
		})
	}
}
