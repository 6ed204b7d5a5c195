package fleet

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// Fence shuts stale processes out of tables by renaming them. No wait could do that, since a process may pause between
// reading the catalog and sending its statement. A rename waits for open transactions, and whoever uses the old name
// afterwards meets a missing table, reloads the catalog, and plans the statement again.
//
//	RENAME TABLE orders TO orders_legacy               -- an adoption
//	RENAME TABLE orders_202612 TO orders_202612g1      -- a new global index, which every writer must keep
//	RENAME TABLE orders_202612 TO snowshard_old7_…     -- a split
//
// New statements queue behind a rename that waits, so it waits in short turns, with ever longer rests between them.
type Fence struct {
	Settings *Settings
	Database *Database
	// Conn runs the renames, and Thread is its thread.
	Conn   *sql.Conn
	Thread Thread
}

// ErrBusy ends a turn in which open transactions kept a fence from its tables.
var ErrBusy = errors.New("open transactions hold its tables")

const (
	// A turn's patience doubles once. The server's own limit, of a second, holds if this process freezes.
	firstPatience, longestPatience = 400 * time.Millisecond, 800 * time.Millisecond
	firstRest, longestRest         = 200 * time.Millisecond, 5 * time.Second
)

// Turn runs DDL, such as a rename, on the fence's connection. It fails with ErrBusy if that runs out of patience.
type Turn func(ddl func() error) error

// Raise renames tables, in as many turns as it takes.
func (f Fence) Raise(ctx context.Context, from, to []string) error {
	return f.Run(ctx, func() error { return f.Settings.Dialect.DDL().Rename(ctx, f.Conn, from, to) })
}

// Run runs DDL on the fence's connection, in as many turns as it takes.
func (f Fence) Run(ctx context.Context, ddl func() error) error {
	return f.InTurns(ctx, func(turn Turn) error { return turn(ddl) })
}

// InTurns is Patiently for an attempt that takes one turn, on the fence's connection.
func (f Fence) InTurns(ctx context.Context, attempt func(Turn) error) error {
	return f.Patiently(ctx, func(patience time.Duration) error {
		return attempt(func(ddl func() error) error { return f.Try(ctx, patience, ddl) })
	})
}

// Patiently calls attempt until it ends otherwise than in ErrBusy, or the DSN's lock_wait_timeout has passed. One that fails
// must hold nobody up afterwards, since the transaction that it waited for may itself need the catalog.
func (f Fence) Patiently(ctx context.Context, attempt func(patience time.Duration) error) error {
	limit, err := f.Settings.Dialect.DDL().TableLockWait(ctx, f.Conn)
	if err != nil {
		return err
	}
	var deadline time.Time
	for patience, rest := firstPatience, firstRest; ; patience, rest = longestPatience, min(2*rest, longestRest) {
		err := attempt(patience)
		if deadline.IsZero() {
			deadline = time.Now().Add(limit - patience)
		}
		if !errors.Is(err, ErrBusy) || time.Now().After(deadline) {
			return err
		}
		f.Settings.Log.InfoContext(ctx, "snowshard: a change of tables waits for an open transaction", "error", err)
		if err := Sleep(ctx, rest); err != nil {
			return err
		}
	}
}

// Try is one Turn.
func (f Fence) Try(ctx context.Context, patience time.Duration, ddl func() error) error {
	restore, err := f.Settings.Dialect.DDL().ShortenLockWaits(ctx, f.Conn, patience)
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), statementPatience)
		defer cancel()
		_, _ = f.Conn.ExecContext(ctx, restore) // if this fails the connection is lost, which the next step reports
	}()
	var watching sync.WaitGroup
	defer watching.Wait()
	running, ended := context.WithCancel(ctx)
	defer ended()
	if f.Thread != (Thread{}) {
		watching.Go(func() { f.interrupt(ctx, running, patience) })
	}
	err = ddl()
	if dialect.IsTransient(err) || dialect.IsInterrupted(err) {
		return fmt.Errorf("%w: %w", ErrBusy, err)
	}
	return err
}

// interrupt ends DDL that has waited for a lock for its patience, which is less than a server can be told to wait. One that has its
// locks goes on, however long it takes, and may wait again at its end. A kill is not cut short, or it could hit a later statement.
func (f Fence) interrupt(ctx, running context.Context, patience time.Duration) {
	if Sleep(running, patience) != nil {
		return
	}
	conn, err := f.Database.Admin.Conn(running)
	if err != nil {
		return // the server's own limit holds
	}
	defer conn.Close()
	query := "SELECT 1 FROM information_schema.processlist WHERE state LIKE 'Waiting for%lock' AND id = " + f.Thread.Holder()
	for free := time.Now().Add(-patience); running.Err() == nil; _ = Sleep(running, 50*time.Millisecond) {
		if waiting, _ := dialect.Texts(running, conn, query); len(waiting) == 0 {
			free = time.Now()
		} else if time.Since(free) >= patience {
			_ = f.Database.Primary.Interrupt(ctx, f.Thread) // likewise
		}
	}
}

// Lift undoes a rename, if that has happened. It can be repeated, and run beside itself. Nobody
// has a transaction on the new names, and the app waits for the old ones, so it takes no turns.
func (f Fence) Lift(ctx context.Context, from, to []string) error {
	raised := func() (bool, error) {
		existing, err := f.Settings.Dialect.DDL().Tables(ctx, f.Conn)
		return len(to) > 0 && existing.Find(to[0]) != "", err
	}
	if is, err := raised(); err != nil || !is {
		return err
	}
	err := f.Settings.Dialect.DDL().Rename(ctx, f.Conn, to, from)
	if dialect.IsFromServer(err) {
		if still, failed := raised(); failed == nil && !still {
			return nil // another process was quicker
		}
	}
	return err
}
