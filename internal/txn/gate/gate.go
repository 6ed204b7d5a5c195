// Package gate pauses the fleet's commits over several databases, so that readers
// can take a snapshot of each database, or its log position, with none half done.
//
// Such a commit reads the empty table snowshard_gate of its deciding database before
// it prepares a branch, and so holds a metadata lock on it until it is decided. Once
// the table is write-locked in every database, each commit has either prepared nothing
// or been decided. Once the prepared branches are gone too, the decided ones are whole.
//
//	commit:  INSERT INTO snowshard_decisions … (SELECT … FROM snowshard_gate)   -- passes the gate
//	pause:   LOCK TABLES snowshard_gate WRITE    -- in each database; waits for that commit
//	pause:   XA RECOVER                          -- until its branches are finished
//	reader:  SELECT 1 FROM snowshard_decisions … -- takes its snapshot
//	pause:   UNLOCK TABLES                       -- which shows that the lock has held
//
// A process's readers share a pause, and processes take turns by a named lock.
package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// Pass is an expression that is always 1. A transaction that evaluates it waits
// for a pause to end, and holds off the next until it ends itself.
const Pass = "((SELECT 1 FROM snowshard_gate WHERE FALSE) IS NULL)"

// TakeSnapshot is the first read of a REPEATABLE READ transaction, which fixes its snapshot.
// Unlike WITH CONSISTENT SNAPSHOT, it lets the transaction begin before the pause.
const TakeSnapshot = "SELECT 1 FROM snowshard_decisions WHERE xid = ''"

// Missing explains the failure of a statement that found no gate.
func Missing(err error) error {
	return refusal.Fleet.Errorf("", "a database lacks the library's tables, as one from an old backup may; run snowshard upgrade: %v", err)
}

// retryFor outlasts the recovery of a branch whose process has just died.
const retryFor = 15 * time.Second

// ErrNotPaused means that a pause proved nothing, and that another may do.
var ErrNotPaused = errors.New("commits could not be paused")

// Gate is safe for concurrent use, and beside those of other processes.
type Gate struct {
	view        *fleet.View
	membership  *fleet.Membership
	connections *fleet.Connections
	// OnPrepared, if set, is called when a prepared branch is in the way.
	OnPrepared func()
	// Partial leaves out the databases that do not answer. It is for readers who can tell by themselves whether a pause has served.
	Partial bool

	arrived chan struct{} // wakes serve
	mu      sync.Mutex    // guards the fields below
	waiting []*reader
	serving bool
}

// New returns a gate that holds no connection until it is used.
func New(view *fleet.View, membership *fleet.Membership, connections *fleet.Connections) *Gate {
	return &Gate{view: view, membership: membership, connections: connections, arrived: make(chan struct{}, 1)}
}

// reader is a call of During.
type reader struct {
	paused   chan *Pause
	finished chan struct{} // closed when it needs the pause no longer
	verdict  chan error
}

// During calls read while commits are paused. Calls that wait together share a pause.
// What read learned counts only if During returns nil, which shows that the pause
// outlasted it. Read should take one round trip.
func (g *Gate) During(ctx context.Context, read func(*Pause) error) error {
	r := &reader{make(chan *Pause, 1), make(chan struct{}), make(chan error, 1)}
	g.enqueue(r)
	var err error
	select {
	case p := <-r.paused:
		err = read(p)
	case err = <-r.verdict:
	case <-ctx.Done():
		err = ctx.Err()
		g.withdraw(r)
	}
	close(r.finished)
	if err != nil {
		return err
	}
	select {
	case err = <-r.verdict:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Retry repeats an attempt that ends in ErrNotPaused, for a limited time.
func Retry(ctx context.Context, attempt func() error) error {
	for start := time.Now(); ; {
		err := attempt()
		switch {
		case !errors.Is(err, ErrNotPaused), time.Since(start) > retryFor:
			return err
		case fleet.Sleep(ctx, 10*time.Millisecond) != nil:
			return fmt.Errorf("%w, after %w", ctx.Err(), err)
		}
	}
}

func (g *Gate) enqueue(r *reader) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waiting = append(g.waiting, r)
	if !g.serving {
		g.serving = true
		go g.serve()
	}
	select {
	case g.arrived <- struct{}{}:
	default:
	}
}

func (g *Gate) withdraw(r *reader) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waiting = slices.DeleteFunc(g.waiting, func(other *reader) bool { return other == r })
}

func (g *Gate) take() (readers []*reader) {
	g.mu.Lock()
	defer g.mu.Unlock()
	readers, g.waiting = g.waiting, nil
	return readers
}

func (g *Gate) wanted() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.waiting) > 0
}

// serve makes pauses until no reader waits. It runs apart from them, so that one who gives up spoils nothing.
func (g *Gate) serve() {
	for {
		g.serveConnected(g.view.Life)
		g.mu.Lock()
		g.serving = len(g.waiting) > 0
		serving := g.serving
		g.mu.Unlock()
		if !serving {
			return
		}
	}
}

// reuse is how long connections serve further pauses. It spares a busy reader most
// dials, and is too short for them to be idle for wait_timeout or to miss a switchover for long.
const reuse = 500 * time.Millisecond

func (g *Gate) serveConnected(ctx context.Context) {
	p, err := g.connect(ctx)
	defer p.close()
	if err != nil {
		tell(g.take(), err)
		return
	}
	for expired := time.After(reuse); ; {
		if g.wanted() && !g.pause(ctx, p) {
			return
		}
		select {
		case <-g.arrived:
		case <-expired:
			return
		case <-ctx.Done():
			return
		}
	}
}

// pause serves the waiting readers, and reports whether the connections are fit for another.
func (g *Gate) pause(ctx context.Context, p *Pause) bool {
	if err := p.awaitTurn(ctx); err != nil {
		if errors.Is(err, errPrepared) && g.OnPrepared != nil {
			g.OnPrepared()
		}
		tell(g.take(), explain(err))
		return false
	}
	var readers []*reader
	start := time.Now()
	err := p.hold(ctx, func(ctx context.Context) error {
		readers = g.take()
		return admit(ctx, p, readers)
	})
	length := time.Since(start)
	if err != nil {
		p.close()
		tell(append(readers, g.take()...), explain(err))
	} else {
		tell(readers, nil)
	}
	// Resting before the turn is passed on leaves commits half of the time, however many readers there are.
	return fleet.Sleep(ctx, length) == nil && err == nil && p.endTurn(ctx) == nil
}

func admit(ctx context.Context, p *Pause, readers []*reader) error {
	for _, r := range readers {
		r.paused <- p
	}
	for _, r := range readers {
		select {
		case <-r.finished:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func tell(readers []*reader, verdict error) {
	for _, r := range readers {
		r.verdict <- verdict
	}
}
