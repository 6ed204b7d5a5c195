package fleet

import (
	"context"
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"sync"

	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// Thread is a connection as its server knows it. The zero Thread is none.
//
// A kill never names the ID, which is another client's after a restart or a switchover, or to a
// proxy that numbers connections itself. It names a random lock that only this connection holds.
type Thread struct {
	// ID is CONNECTION_ID(), by which the server lists lock waits.
	ID int64
	// Server tells its server from every other.
	Server string

	lock string // as a literal
}

// Holder is an expression for the thread's ID. It is NULL on any other server, and once the connection is gone.
func (t Thread) Holder() string { return "IS_USED_LOCK(" + t.lock + ")" }

// Lock is a statement that takes the thread's lock again, if RELEASE_ALL_LOCKS() has freed it.
func (t Thread) Lock() string { return t.Unlock() + ", GET_LOCK(" + t.lock + ", 0)" }

// Unlock is a statement that gives the lock up. The thread cannot be killed until Lock.
func (t Thread) Unlock() string { return "DO RELEASE_LOCK(" + t.lock + ")" }

// Identify gives a new connection its lock, and returns its thread.
func (c *Connections) Identify(ctx context.Context, conn driver.Conn) (Thread, error) {
	if _, asks := conn.(driver.QueryerContext); !asks || c.Dialect.InProcess() {
		return Thread{}, nil
	}
	t := Thread{lock: "'snowshard_" + rand.Text() + "'"}
	query := "SELECT CONCAT_WS(' ', CONNECTION_ID(), " + c.Dialect.Status().ServerName() + ", GET_LOCK(" + t.lock + ", 0)) LIMIT 1"
	if err := Ask(ctx, conn, query, &t.ID, &t.Server); err != nil {
		return Thread{}, err
	}
	return t, nil
}

// IdentifyAdmin is Identify for a connection of Database.Admin.
func (c *Connections) IdentifyAdmin(ctx context.Context, conn *sql.Conn) (t Thread, err error) {
	err = conn.Raw(func(raw any) (err error) {
		t, err = c.Identify(ctx, raw.(driver.Conn))
		return err
	})
	return t, err
}

// Ask runs a query for one text on a driver's connection, and scans the words of that text into dest.
func Ask(ctx context.Context, conn driver.Conn, query string, dest ...any) error {
	queryer, ok := conn.(driver.QueryerContext)
	if !ok {
		return driver.ErrSkip
	}
	rows, err := queryer.QueryContext(ctx, query, nil)
	if err != nil {
		return err
	}
	defer rows.Close()
	row := make([]driver.Value, 1)
	if err := rows.Next(row); err != nil {
		return err
	}
	_, err = fmt.Sscan(fmt.Sprintf("%s", row[0]), dest...)
	// Reading to the end keeps the wait under ctx, which Close does not.
	_ = rows.Next(row)
	return err
}

// Interrupt ends the statement that a thread is running, and leaves its connection open.
// It dials the thread's own DSN, since a user may kill only its own statements.
func (e *Endpoint) Interrupt(ctx context.Context, t Thread) error {
	return e.withConn(ctx, shortProbe, func(ctx context.Context, conn *sql.Conn) error { return kill(ctx, conn, "QUERY", t) })
}

func kill(ctx context.Context, conn *sql.Conn, what string, t Thread) error {
	if _, err := conn.ExecContext(ctx, "KILL "+what+" "+t.Holder()); !dialect.IsUnknownThread(err) {
		return err
	}
	return nil
}

// killQueue lets a burst of cancellations share one connection.
type killQueue struct {
	mu      sync.Mutex // guards the fields below
	threads []Thread
	serving bool
}

// killAttempts are probeInterval apart, and each may wait for shortProbe.
const killAttempts = 20

// Kill ends a thread whose connection the client has closed. A server does not
// notice the closing while a statement runs or waits, and so keeps its locks.
//
// Kill returns at once if another call is at work, which then takes the thread
// over. Otherwise it returns when none is left, so run it in the background.
func (c *Connections) Kill(ctx context.Context, e *Endpoint, t Thread) {
	if !e.kills.add(t) {
		return
	}
	for threads := e.kills.take(); len(threads) > 0; threads = e.kills.take() {
		killAll := func(ctx context.Context, conn *sql.Conn) error {
			for ; len(threads) > 0; threads = threads[1:] {
				if err := kill(ctx, conn, "CONNECTION", threads[0]); err != nil {
					return err
				}
			}
			return nil
		}
		err := e.withConn(ctx, shortProbe, killAll)
		for attempt := 1; err != nil && attempt < killAttempts && Sleep(ctx, probeInterval) == nil; attempt++ {
			err = e.withConn(ctx, shortProbe, killAll)
		}
		if err != nil && ctx.Err() == nil {
			c.Log.WarnContext(ctx, "snowshard: abandoned statements could not be killed", "database", e.name, "error", err)
		}
	}
}

// add reports whether the caller must serve the queue.
func (q *killQueue) add(t Thread) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	idle := !q.serving
	q.threads, q.serving = append(q.threads, t), true
	return idle
}

// take empties the queue. If it was empty, the caller no longer serves it.
func (q *killQueue) take() []Thread {
	q.mu.Lock()
	defer q.mu.Unlock()
	threads := q.threads
	q.threads, q.serving = nil, len(threads) > 0
	return threads
}
