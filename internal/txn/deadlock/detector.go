// Package deadlock ends deadlocks across databases, which no server can see:
// to a server, the branches of one transaction are unrelated connections.
//
// Every member of a cycle is waiting, so only waiters take part. A process with
// a waiting transaction that has several branches announces which connections
// belong together, and reads the other processes' announcements and each
// server's lock waits. All processes thus build the same wait-for graph and
// choose the same victim, and the process that owns the victim aborts it.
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
	// tick is the life of an announcement, and the shortest pause between two
	// readings. So whatever is announced after the second was true after the first.
	tick = 20 * time.Millisecond
	// patience is how long a statement runs before it counts as waiting. The usual pause between readings is twice that.
	patience = 50 * time.Millisecond
	// alertFor is how long after a deadlock patience and the pause are one tick, since more are likely.
	alertFor = 2 * time.Second
	// maxPause bounds the pause after a reading that was costly to a server.
	maxPause = 200 * time.Millisecond
	// linger is how long the detector's connections outlast the last waiter.
	linger = 2 * time.Second
	// serverTimeout bounds a dial with a reading.
	serverTimeout = 5 * time.Second
)

// Detector watches the transactions of one process.
type Detector struct {
	fleet *fleet.Fleet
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
func New(f *fleet.Fleet) *Detector {
	return &Detector{fleet: f, name: rand.Text()[:8], wake: make(chan struct{}, 1), watched: map[*Transaction]uint64{}}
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

// hastened is a usual time, or one tick soon after a deadlock.
func (d *Detector) hastened(usual time.Duration) time.Duration {
	if time.Now().UnixNano() < d.alertUntil.Load() {
		return tick
	}
	return usual
}

// waiters returns the transactions that seem to wait, oldest first, and whether any is watched at all.
func (d *Detector) waiters() (waiters []waiter, watching bool) {
	before := time.Now().Add(-d.hastened(patience))
	d.mu.Lock()
	defer d.mu.Unlock()
	for t, serial := range d.watched {
		if w, ok := t.waitingSince(before); ok {
			w.name = d.name + strconv.FormatUint(serial, 36)
			waiters = append(waiters, w)
		}
	}
	slices.SortFunc(waiters, func(a, b waiter) int { return a.compare(b.member) })
	return waiters, len(d.watched) > 0
}

// Run detects deadlocks until ctx ends. It asks nothing of any server while no transaction waits.
func (d *Detector) Run(ctx context.Context) {
	defer d.tasks.Wait()
	monitors := newMonitors(d)
	defer monitors.close()
	var lastWaiter time.Time
	for pause := tick; fleet.Sleep(ctx, pause) == nil; {
		waiters, watching := d.waiters()
		if pause = tick; len(waiters) > 0 {
			pause = d.detect(ctx, monitors, waiters)
			lastWaiter = time.Now()
		} else if time.Since(lastWaiter) > linger {
			if monitors.close(); !watching {
				select {
				case <-d.wake:
				case <-ctx.Done():
				}
			}
		}
	}
}

// detect reads every server once, aborts this process's victims, and returns the pause before the next reading.
func (d *Detector) detect(ctx context.Context, monitors monitors, earlier []waiter) time.Duration {
	start := time.Now()
	r := monitors.read(ctx, earlier)
	waiters, _ := d.waiters()
	members := r.announced
	for _, w := range waiters {
		members = append(members, w.member)
	}
	members = merge(members)
	chosen := victims(members, r.confirmed)
	for _, w := range waiters {
		// A statement that began during the reading is not the one that was seen to wait.
		if slices.Contains(chosen, w.name) && w.since.Before(start) {
			d.abort(ctx, w)
		}
	}
	if len(chosen) > 0 {
		d.alertUntil.Store(time.Now().Add(alertFor).UnixNano())
	}
	if r.paced || len(chosen) > 0 || len(victims(members, r.waits)) > 0 {
		return tick
	}
	return max(d.hastened(2*patience), min(3*time.Since(start), maxPause))
}

// abort interrupts a victim's statements. Its own goroutine then rolls it back.
func (d *Detector) abort(ctx context.Context, w waiter) {
	running, again := w.transaction.doom(w.since)
	for _, c := range running {
		d.tasks.Go(func() {
			if again { // the first kill failed, or arrived between a prepare and its execution
				d.fleet.Kill(ctx, &c.database.Primary, c.thread)
			} else if err := c.database.Primary.Interrupt(ctx, c.thread); err != nil && ctx.Err() == nil {
				d.fleet.Log.WarnContext(ctx, "snowshard: cannot interrupt the victim of a deadlock; will try again",
					"database", c.database.Name, "error", err)
			}
		})
	}
}
