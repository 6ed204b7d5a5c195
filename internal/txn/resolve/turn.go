package resolve

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/snowshard/snowshard/internal/fleet/replication"
)

// One pass serves the whole fleet, so its processes take turns, and what recovery costs the servers does not grow with their
// number. Row 2 of home's snowshard_member holds the time of the last turn. It only saves work: whoever is in doubt makes a pass.

const (
	// Interval is how often a process should call RecoverInTurn. It is under two readings of the
	// catalog at the default pace, so that the reading which comes with it replaces one of those.
	Interval = 4800 * time.Millisecond
	// turnSeconds is how long a turn lasts. It has ended by its taker's next call.
	turnSeconds = 4
	// restingInterval is just under a resting process's time between readings at the default pace, for the same reason.
	restingInterval = 25 * time.Second
)

// RecoverInTurn is Recover, unless another process has just taken the turn. A process that has been
// triggered, or whose last pass left something undone, makes its pass anyway and takes no turn from the others.
// One that rests asks for a turn only if it had the last, or has not asked for restingInterval.
func (r *Resolver) RecoverInTurn(ctx context.Context, rests bool) error {
	if !r.wanted.Swap(false) {
		if rests && time.Since(r.lostTurn) < restingInterval {
			return nil
		}
		if r.othersTurn(ctx) {
			r.lostTurn = time.Now()
			return nil
		}
		r.lostTurn = time.Time{}
	}
	finished, err := r.Recover(ctx)
	// A branch that was left prepared explains the suspicion.
	if r.suspect.Swap(false) && err == nil && finished == nil && r.InDoubt.Load() == 0 {
		return r.level(ctx)
	}
	if err != nil || r.InDoubt.Load() > 0 {
		r.wanted.Store(true)
	}
	return err
}

func (r *Resolver) othersTurn(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var taken bool
	err := r.view.ReloadThen(ctx, func(home *sql.Conn) (err error) {
		taken, err = takeTurn(ctx, home)
		return err
	})
	return err == nil && !taken
}

func takeTurn(ctx context.Context, home *sql.Conn) (taken bool, err error) {
	var last, now int64
	err = home.QueryRowContext(ctx, "SELECT version, UNIX_TIMESTAMP() FROM snowshard_member WHERE id = 2").Scan(&last, &now)
	first := errors.Is(err, sql.ErrNoRows)
	if !first && (err != nil || last <= now && now < last+turnSeconds) {
		return false, err
	}
	role, err := replication.RoleOf(ctx, home)
	if err != nil {
		return false, err
	} else if !role.Writable {
		return false, replication.ErrReadOnly
	}
	// Behind a backup's lock or a commit that hangs, the processes must not pile up.
	if _, err := home.ExecContext(ctx, "SET SESSION innodb_lock_wait_timeout = 1, lock_wait_timeout = 1"); err != nil {
		return false, err
	}
	if first {
		_, err := home.ExecContext(ctx, "INSERT IGNORE INTO snowshard_member (id, version, retired, schema_name) VALUES (2, 0, 0, '')")
		if err != nil {
			return false, err
		}
	}
	result, err := home.ExecContext(ctx, "UPDATE snowshard_member SET version = UNIX_TIMESTAMP() WHERE id = 2 AND version = ?", last)
	if err != nil {
		return false, err
	}
	changed, err := result.RowsAffected()
	return changed > 0, err
}
