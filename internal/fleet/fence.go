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

// Turn runs a statement that renames tables on the fence's connection. It fails with ErrBusy if that runs out of patience.
type Turn func(rename func() error) error

// Raise renames tables, in as many turns as it takes.
func (f Fence) Raise(ctx context.Context, from, to []string) error {
	return f.InTurns(ctx, func(turn Turn) error {
		return turn(func() error { return f.Settings.Dialect.DDL().Rename(ctx, f.Conn, from, to) })
	})
}

// InTurns calls attempt until it ends otherwise than in ErrBusy, or the DSN's lock_wait_timeout has passed. One that fails
// must hold nobody up afterwards, since the transaction that it waited for may itself need the catalog.
func (f Fence) InTurns(ctx context.Context, attempt func(Turn) error) error {
	limit, err := f.Settings.Dialect.DDL().TableLockWait(ctx, f.Conn)
	if err != nil {
		return err
	}
	var deadline time.Time
	for patience, rest := firstPatience, firstRest; ; patience, rest = longestPatience, min(2*rest, longestRest) {
		err := attempt(func(rename func() error) error { return f.turn(ctx, patience, rename) })
		if deadline.IsZero() {
			deadline = time.Now().Add(limit - patience)
		}
		if !errors.Is(err, ErrBusy) || time.Now().After(deadline) {
			return err
		}
		f.Settings.Log.InfoContext(ctx, "snowshard: a change of table names waits for an open transaction", "database", f.Database.Name)
		if err := Sleep(ctx, rest); err != nil {
			return err
		}
	}
}

func (f Fence) turn(ctx context.Context, patience time.Duration, rename func() error) error {
	shorten, restore := f.Settings.Dialect.DDL().ShortLockWaits()
	if _, err := f.Conn.ExecContext(ctx, shorten); err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), statementPatience)
		defer cancel()
		_, _ = f.Conn.ExecContext(ctx, restore) // if this fails the connection is lost, which the next step reports
	}()
	var watching sync.WaitGroup
	defer watching.Wait()
	renaming, renamed := context.WithCancel(ctx)
	defer renamed()
	if f.Thread != (Thread{}) {
		watching.Go(func() { f.interrupt(ctx, renaming, patience) })
	}
	err := rename()
	if dialect.IsTransient(err) || dialect.IsInterrupted(err) {
		return fmt.Errorf("%w: %w", ErrBusy, err)
	}
	return err
}

// interrupt ends a rename that still waits for a lock after its patience, which is less than a server can be told to wait.
// One that has its locks goes on, however many tables it has. A kill is not cut short, or it could hit a later statement.
func (f Fence) interrupt(ctx, renaming context.Context, patience time.Duration) {
	waiting := "SELECT 1 FROM information_schema.processlist WHERE state LIKE 'Waiting for%lock' AND id = " + f.Thread.Holder()
	for ; Sleep(renaming, patience) == nil; patience = 20 * time.Millisecond {
		if rows, _ := dialect.Texts(renaming, f.Database.Admin, waiting); len(rows) > 0 {
			_ = f.Database.Primary.Interrupt(ctx, f.Thread) // the server's own limit holds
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
