package fleet

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"sync"

	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// Thread is a connection as its server knows it. The zero Thread is none.
type Thread struct {
	// ID is CONNECTION_ID().
	ID int64
	// Run tells one run of one server from every other. After a restart or a
	// switchover, the same ID is another client's.
	Run string
}

// serverRun is an expression for Thread.Run. The high bits of UUID_SHORT() are the
// second at which the server started, which no variable gives exactly.
func (f *Fleet) serverRun() string {
	server := "@@server_uuid"
	if f.Dialect.MariaDB {
		server = "@@datadir"
	}
	return "HEX(CONCAT_WS('/', " + server + ", @@hostname, @@port, UUID_SHORT() >> 24))"
}

// Identify asks a new connection for its thread.
func (f *Fleet) Identify(ctx context.Context, conn driver.Conn) (Thread, error) {
	queryer, ok := conn.(driver.QueryerContext)
	if !ok || f.Dialect.InProcess() {
		return Thread{}, nil
	}
	rows, err := queryer.QueryContext(ctx, "SELECT CONCAT(CONNECTION_ID(), ' ', "+f.serverRun()+") LIMIT 1", nil)
	if err != nil {
		return Thread{}, err
	}
	defer rows.Close()
	row := make([]driver.Value, 1)
	if err := rows.Next(row); err != nil {
		return Thread{}, err
	}
	var t Thread
	if _, err := fmt.Sscan(fmt.Sprintf("%s", row[0]), &t.ID, &t.Run); err != nil {
		return Thread{}, err
	}
	// Reading to the end keeps the wait under ctx, which Close does not.
	_ = rows.Next(row)
	return t, nil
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
// Since that connection is never used again, a late kill can hit nothing else.
//
// Kill returns at once if another call is at work, which then takes the thread
// over. Otherwise it returns when none is left, so run it in the background.
func (f *Fleet) Kill(ctx context.Context, e *Endpoint, t Thread) {
	if !e.kills.add(t) {
		return
	}
	for threads := e.kills.take(); len(threads) > 0; threads = e.kills.take() {
		kill := func(ctx context.Context, conn *sql.Conn) (err error) {
			threads, err = f.killOn(ctx, conn, threads)
			return err
		}
		err := e.withConn(ctx, shortProbe, kill)
		for attempt := 1; err != nil && attempt < killAttempts && Sleep(ctx, probeInterval) == nil; attempt++ {
			err = e.withConn(ctx, shortProbe, kill)
		}
		if err != nil && ctx.Err() == nil {
			f.Log.WarnContext(ctx, "snowshard: abandoned statements could not be killed", "database", e.name, "error", err)
		}
	}
}

// killOn returns the threads that it did not get to.
func (f *Fleet) killOn(ctx context.Context, conn *sql.Conn, threads []Thread) ([]Thread, error) {
	var run string
	if err := conn.QueryRowContext(ctx, "SELECT "+f.serverRun()+" LIMIT 1").Scan(&run); err != nil {
		return threads, err
	}
	for i, t := range threads {
		if t.Run != run {
			continue
		}
		if _, err := conn.ExecContext(ctx, fmt.Sprint("KILL ", t.ID)); err != nil && !dialect.IsUnknownThread(err) {
			return threads[i:], err
		}
	}
	return nil, nil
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
