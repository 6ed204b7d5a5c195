// Package resolve finishes the XA branches that dead processes left prepared.
//
// A global transaction has a branch in each of its databases. The first is its decider, and
// uses a plain transaction. Its commit, with a row in snowshard_decisions, is the decision:
//
//	db0: INSERT INTO snowshard_decisions VALUES ('F-0-X', 1)   -- "committed", not yet visible
//	db1: XA PREPARE 'F-0-X','1'
//	db0: COMMIT
//	db1: XA COMMIT 'F-0-X','1'
//
// A branch that stays prepared is in doubt. The resolver inserts an "aborted" row under
// the same key. The insert waits while the outcome is open, fails as a duplicate if the
// transaction committed, and otherwise proves that it never will. Decisions that no branch
// needs any more are purged.
//
// Only a database's present primary proves anything: a replica or a former
// primary may lack a decision, or a branch that still needs one.
package resolve

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/gate"
)

// requestTimeout bounds each exchange, so that a database that hangs holds up no other.
const requestTimeout = 5 * time.Second

// Resolver is safe for concurrent use, and beside those of other processes.
type Resolver struct {
	view       *fleet.View
	membership *fleet.Membership
	// Gate pauses commits, and Partial those of the databases that answer. They trigger a pass when a prepared branch is in their way.
	Gate, Partial *gate.Gate
	// Triggered asks the owner of the resolver for a pass soon.
	Triggered chan struct{}
	// InDoubt is the number of prepared branches that the last pass could not finish.
	InDoubt atomic.Int64

	wanted   atomic.Bool // the next pass must not be left to another process
	lostTurn time.Time   // when RecoverInTurn last asked, unless it got the turn
	suspect  atomic.Bool // the next pass must level the tokens
}

// Outcome is a branch that a pass finished.
type Outcome struct {
	XID
	Committed bool
}

// New returns a resolver that runs only when it is called.
func New(view *fleet.View, membership *fleet.Membership, connections *fleet.Connections) *Resolver {
	r := &Resolver{view: view, membership: membership, Gate: gate.New(view, membership, connections), Triggered: make(chan struct{}, 1)}
	r.Partial = gate.New(view, membership, connections)
	r.Gate.OnPrepared, r.Partial.OnPrepared, r.Partial.Partial = r.Trigger, r.Trigger, true
	return r
}

// Trigger asks for a pass soon, since a branch may have been left prepared.
func (r *Resolver) Trigger() {
	r.wanted.Store(true)
	select {
	case r.Triggered <- struct{}{}:
	default:
	}
}

// connector is fleet.Database.OnPrimary or OnCurrent.
type connector func(*fleet.Database, context.Context, func(*sql.Conn) error) error

// on runs do on a connection to the database at an index of the catalog.
func (r *Resolver) on(ctx context.Context, connect connector, index int, do func(context.Context, *sql.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	d, err := r.view.Member(index)
	if err != nil {
		return err
	}
	// A wrong database would show no branch, and take an "aborted" row whatever the outcome.
	if err := r.membership.Verified(ctx, d); err != nil {
		return err
	}
	if err := r.membership.Claimed(ctx); err != nil {
		return err
	}
	return connect(d, ctx, func(conn *sql.Conn) error { return do(ctx, conn) })
}

func (r *Resolver) onPrimary(ctx context.Context, index int, do func(context.Context, *sql.Conn) error) error {
	return r.on(ctx, (*fleet.Database).OnPrimary, index, do)
}

// readAll reads a list from each active database, in parallel. That of a database which fails is nil.
func readAll[T any](
	ctx context.Context, r *Resolver, connect connector, read func(ctx context.Context, index int, conn *sql.Conn) ([]T, error),
) ([][]T, error) {
	if !r.view.Dialect.Transactions().HasXA {
		return nil, nil
	}
	members, err := r.view.Enrolled(r.view.Catalog())
	if err != nil {
		return nil, err
	}
	lists := make([][]T, len(members))
	return lists, fleet.Each(members, func(index int, _ *fleet.Database) error {
		err := r.on(ctx, connect, index, func(ctx context.Context, conn *sql.Conn) (err error) {
			lists[index], err = read(ctx, index, conn)
			return err
		})
		if err != nil {
			lists[index] = nil
		}
		return err
	})
}

// Prepared lists this fleet's prepared branches in the databases that answer.
func (r *Resolver) Prepared(ctx context.Context) ([]XID, error) {
	branches, err := readAll(ctx, r, (*fleet.Database).OnCurrent, r.readPrepared)
	return slices.Concat(branches...), err
}

func (r *Resolver) readPrepared(ctx context.Context, index int, conn *sql.Conn) (branches []XID, err error) {
	rows, err := conn.QueryContext(ctx, "XA RECOVER")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var (
			format               int64
			globalLength, length int
			data                 string
		)
		if err := rows.Scan(&format, &globalLength, &length, &data); err != nil {
			return nil, err
		}
		if x, ours := parseXID(r.view.Catalog().Fleet, format, globalLength, data); ours && x.Database == index {
			branches = append(branches, x)
		}
	}
	return branches, rows.Err()
}

// ownerDelay is long enough for a live owner to finish its branch, and for a
// server to let go of a dead one's connection.
const ownerDelay = 500 * time.Millisecond

// listInDoubt lists the branches that are prepared both before and after ownerDelay.
func (r *Resolver) listInDoubt(ctx context.Context) ([]XID, error) {
	before, err := r.Prepared(ctx)
	if len(before) == 0 {
		return nil, err
	}
	if err := fleet.Sleep(ctx, ownerDelay); err != nil {
		return before, err
	}
	after, err := r.Prepared(ctx)
	return slices.DeleteFunc(after, func(x XID) bool { return !slices.Contains(before, x) }), err
}

// Recover is one pass of recovery. It finishes every prepared branch whose outcome can be learned, and purges the decisions.
func (r *Resolver) Recover(ctx context.Context) (finished []Outcome, err error) {
	branches, err := r.listInDoubt(ctx)
	errs := []error{err}
	unavailable := map[int]bool{}
	for _, x := range branches {
		if unavailable[x.Decider] || unavailable[x.Database] {
			continue
		}
		asked := x.Decider
		committed, err := r.Decide(ctx, x)
		if err == nil {
			asked, err = x.Database, r.finish(ctx, x, committed)
		}
		switch {
		case err == nil:
			finished = append(finished, Outcome{x, committed})
			r.view.Log.InfoContext(ctx, "snowshard: finished a prepared branch", "xid", x.Global,
				"database", r.view.Catalog().Databases[x.Database].Name, "committed", committed)
		case dialect.IsUnknownBranch(err), dialect.IsLockTimeout(err), errors.Is(err, errPurged):
			// Its owner is alive, or another resolver was quicker.
		default:
			unavailable[asked] = !dialect.IsFromServer(err)
			errs = append(errs, fmt.Errorf("branch %s: %w", x.Global, err))
		}
	}
	r.InDoubt.Store(int64(len(branches) - len(finished)))
	if err := errors.Join(errs...); err != nil {
		return finished, err
	}
	return finished, r.purge(ctx)
}

// Decide returns the outcome of a prepared branch's transaction, and aborts it
// if its first database has rolled back.
func (r *Resolver) Decide(ctx context.Context, x XID) (committed bool, err error) {
	if x.Decider >= len(r.view.Catalog().Databases) {
		return false, errors.New("its deciding database is not in the catalog")
	}
	if r.view.Catalog().Retired(x.Decider) {
		return false, nil // it was retired with no decision left, and can record none
	}
	err = r.onPrimary(ctx, x.Decider, func(ctx context.Context, conn *sql.Conn) error {
		// An open decision belongs to a live owner, who is not worth a long wait.
		if _, err := conn.ExecContext(ctx, "SET SESSION innodb_lock_wait_timeout = 1"); err != nil {
			return err
		}
		if _, err := conn.ExecContext(ctx, x.record(decidedAbort)); !dialect.IsDuplicate(err) {
			return err
		}
		err := conn.QueryRowContext(ctx, "SELECT committed FROM snowshard_decisions WHERE xid = ?", x.Global).Scan(&committed)
		if errors.Is(err, sql.ErrNoRows) {
			return errPurged
		}
		if committed {
			// InnoDB shows a commit just before it is durable. Any later commit, here of
			// a row that decides nothing, flushes the log beyond it.
			_, err = conn.ExecContext(ctx, XID{Global: NewGlobal(r.view.Catalog().Fleet, x.Decider)}.record(decidedAbort))
		}
		return err
	})
	return committed, r.named(x.Decider, err)
}

var errPurged = errors.New("another process has finished the transaction")

func (r *Resolver) finish(ctx context.Context, x XID, committed bool) error {
	return r.named(x.Database, r.onPrimary(ctx, x.Database, func(ctx context.Context, conn *sql.Conn) error {
		_, err := conn.ExecContext(ctx, Finish(x, committed))
		return err
	}))
}

func (r *Resolver) named(index int, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("database %s: %w", r.view.Catalog().Databases[index].Name, err)
}

// Finish is the statement that ends a prepared branch.
func Finish(x XID, committed bool) string {
	if committed {
		return "XA COMMIT " + x.String()
	}
	return "XA ROLLBACK " + x.String()
}
