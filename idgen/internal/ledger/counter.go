package ledger

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/snowshard/snowshard/idgen"
)

// counterRedial is how long the SQL counter relies on a dial. It is asked for each
// block, and a dial for each would swamp the server just when Redis is down.
const counterRedial = 100 * time.Millisecond

// Reserve sets ticks of a worker number aside for the Redis key that has this token: about a grant's length past tick,
// and at least through needed. Neither end of a token's ticks ever falls, so answers can be passed on in any order.
func (l *Ledger) Reserve(
	ctx context.Context, layout idgen.Layout, worker int, token string, tick, needed int64,
) (first, last int64, err error) {
	r, err := l.grant(ctx, request{layout: layout, tick: tick}, func(v *visit) (row, error) { return v.reserve(ctx, worker, token, needed) })
	return r.first, r.high, err
}

func (v *visit) reserve(ctx context.Context, worker int, token string, needed int64) (row, error) {
	for { // each lost race is another process's gain, so this ends
		old, err := v.row(ctx, worker)
		if err != nil {
			return row{}, err
		}
		next, ours := row{worker: worker, first: old.first, token: token, holder: "redis"}, old.token == token && old.high >= v.floor
		if !ours {
			next.first = max(old.high, v.floor) + 1
		}
		from := max(needed, next.first)
		if from > v.ceiling {
			return row{}, v.beyondCeiling(from)
		}
		// A key that is already ahead of the clock gets little more: each loss of
		// it wastes what it had, and would push the IDs further ahead.
		next.high = min(max(v.tick+v.span, from+v.span/16), v.ceiling)
		var ok bool
		if ours {
			ok, err = v.extend(ctx, next)
		} else {
			ok, err = v.take(ctx, old, next)
		}
		if err != nil {
			return row{}, fmt.Errorf("reserving ticks of worker %d: %w", worker, err)
		}
		if ok {
			return next, nil
		}
	}
}

// extend raises the high-water mark, never lowering it, if the token has held the
// number ever since first. Then every tick from first through high is its own.
func (v *visit) extend(ctx context.Context, r row) (bool, error) {
	return v.changed(ctx, "UPDATE snowshard_id_workers SET high_tick = "+v.dialect.greatest+"(high_tick, ?), version = version + 1"+
		" WHERE worker = ? AND token = ? AND first_tick = ?", r.high, r.worker, r.token, r.first)
}

// Advance takes n positions from the SQL counter of a worker number and shard, no
// earlier than tick, and returns the first. A position is tick<<SequenceBits | sequence,
// so a full tick carries into the next and never wraps.
func (l *Ledger) Advance(ctx context.Context, layout idgen.Layout, worker, shard int, tick int64, n int) (first int64, err error) {
	err = l.serve(ctx, request{layout: layout, tick: tick, redial: counterRedial}, func(v *visit) (err error) {
		first, err = v.count(ctx, worker, shard, int64(n))
		return err
	})
	return first, err
}

func (v *visit) count(ctx context.Context, worker, shard int, n int64) (first int64, err error) {
	from, bits := max(v.tick, v.floor+1), v.layout.SequenceBits
	if from > v.ceiling {
		return 0, v.beyondCeiling(from)
	}
	floor, ceiling := from<<bits, (v.ceiling+1)<<bits-n
	end, err := v.advance(ctx, floor, n, worker, shard, ceiling)
	if errors.Is(err, sql.ErrNoRows) {
		_, err = v.db.ExecContext(ctx, v.dialect.insertIgnore+
			" INTO snowshard_id_counters (worker, shard, next_position) VALUES (?, ?, 0)", worker, shard)
		if err == nil {
			end, err = v.advance(ctx, floor, n, worker, shard, ceiling)
		}
	}
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return 0, v.beyondCeiling(v.ceiling + 1)
	case err != nil:
		return 0, fmt.Errorf("advancing the SQL counter: %w", err)
	}
	return end - n, nil
}

// advance returns the counter's new value, or sql.ErrNoRows if the counter is
// missing or above the ceiling.
func (v *visit) advance(ctx context.Context, floor, count int64, worker, shard int, ceiling int64) (int64, error) {
	statement := "UPDATE snowshard_id_counters SET " + v.dialect.advance +
		" WHERE worker = ? AND shard = ? AND next_position <= ?" + v.dialect.returning
	args := []any{floor, count, worker, shard, ceiling}
	if v.dialect.returning != "" {
		return v.returned(ctx, statement, args)
	}
	result, err := v.db.ExecContext(ctx, statement, args...)
	if err != nil {
		return 0, err
	}
	if n, err := result.RowsAffected(); n == 0 {
		return 0, cmp.Or(err, sql.ErrNoRows)
	}
	return result.LastInsertId()
}

// returned reads a statement's one value. It reads on to the end, as QueryRow does
// not, because only there does SQLite commit and report a failure to.
func (v *visit) returned(ctx context.Context, statement string, args []any) (value int64, err error) {
	rows, err := v.db.QueryContext(ctx, statement, args...)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	for err = sql.ErrNoRows; rows.Next(); {
		err = rows.Scan(&value)
	}
	return value, cmp.Or(rows.Err(), err)
}
