package deadlock

import (
	"sync"
	"time"

	"github.com/snowshard/snowshard/internal/fleet"
)

// Transaction is what the detector knows of a transaction. The zero value is ready, and
// its methods allocate nothing. Only one with several branches is watched.
type Transaction struct {
	mu       sync.Mutex // guards the fields below, and those of the branches
	branches *Branch
	detector *Detector // set while it is watched
	began    time.Time
	since    time.Time // when its latest statement began
	marked   time.Time // when it was last told to abort
}

// Branch is a transaction's connection to one database.
type Branch struct {
	connection
	transaction *Transaction
	next        *Branch
	running     bool
	kills       int
}

type connection struct {
	database *fleet.Database
	thread   fleet.Thread
}

// Join adds a branch. With a nil detector, the transaction is never watched.
func (t *Transaction) Join(d *Detector, b *Branch, database *fleet.Database, thread fleet.Thread) {
	t.mu.Lock()
	*b = Branch{connection: connection{database, thread}, transaction: t, next: t.branches}
	t.branches = b
	watch := d != nil && b.next != nil && t.detector == nil
	if b.next == nil {
		t.began = time.Now()
	} else if watch {
		t.detector, t.since = d, time.Now()
	}
	t.mu.Unlock()
	if watch {
		d.watch(t)
	}
}

// End stops the watch. It may be called more than once.
func (t *Transaction) End() {
	t.mu.Lock()
	d := t.detector
	t.detector = nil
	t.mu.Unlock()
	if d != nil {
		d.forget(t)
	}
}

// Start notes that a statement is about to be sent. If it reports false, the
// transaction is a victim and the statement must not be.
func (b *Branch) Start() bool {
	t := b.transaction
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.detector != nil {
		t.since = time.Now()
	}
	b.running = t.marked.IsZero()
	return b.running
}

// Stop notes that the statement is over, with its rows, and returns how many kills
// were aimed at it. After any, the transaction is a victim and must roll back. A kill
// can arrive late, so the connection must be closed unless it was seen to take them all.
func (b *Branch) Stop() (kills int) {
	b.transaction.mu.Lock()
	defer b.transaction.mu.Unlock()
	kills, b.kills, b.running = b.kills, 0, false
	return kills
}

// waiter is a transaction of this process at one moment.
type waiter struct {
	global
	transaction *Transaction
	connections []connection
	since       time.Time
}

// waitingSince describes the transaction if a statement has been running since before a time.
func (t *Transaction) waitingSince(before time.Time) (w waiter, waiting bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for b := t.branches; b != nil; b = b.next {
		waiting = waiting || b.running
	}
	if !waiting || t.since.After(before) {
		return w, false
	}
	w = waiter{global: global{began: t.began.UnixMicro()}, transaction: t, since: t.since}
	for b := t.branches; b != nil; b = b.next {
		if b.thread.ID != 0 {
			w.connections, w.threads = append(w.connections, b.connection), append(w.threads, threadID{b.thread.ID, b.thread.Server})
		}
	}
	return w, true
}

// killAgainAfter is how long a victim may go on waiting before its connections are killed.
const killAgainAfter = time.Second

// markVictim makes the transaction a victim, unless it has moved on to another
// statement, and returns the connections to interrupt.
func (t *Transaction) markVictim(since time.Time) (running []connection, again bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	again = !t.marked.IsZero()
	if !t.since.Equal(since) || again && time.Since(t.marked) < killAgainAfter {
		return nil, again
	}
	for b := t.branches; b != nil; b = b.next {
		if b.running {
			b.kills++
			running, t.marked = append(running, b.connection), time.Now()
		}
	}
	return running, again
}
