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

// Reserve sets ticks of a worker number aside for the Redis key that has this
// token: about length past tick, and at least through needed. All who ask for one
// token get the same first tick, so they can pass their answers on in any order.
func (l *Ledger) Reserve(
	ctx context.Context, layout idgen.Layout, worker int, token string, tick, needed int64, length time.Duration,
) (first, last int64, err error) {
	r, err := l.grant(ctx, layout, tick, func(v *visit) (row, error) { return v.reserve(ctx, worker, token, tick, needed, length) })
	return r.first, r.high, err
}

func (v *visit) reserve(ctx context.Context, worker int, token string, tick, needed int64, length time.Duration) (row, error) {
	span := v.ticksIn(length)
	for { // each lost race is another process's gain, so this ends
		rows, err := v.rows(ctx, worker, worker)
		if err != nil {
			return row{}, err
		}
		old := append(rows, unused(worker))[0]
		next, ours := row{worker: worker, first: old.first, token: token, holder: "redis"}, old.token == token
		if !ours {
			next.first = old.high + 1
		}
		from := max(needed, next.first)
		if from > min(v.horizon+span, v.lastTick()) {
			return row{}, v.refuse(from)
		}
		// A key that is already ahead of the clock gets little more: each loss of
		// it wastes what it had, and would push the IDs further ahead.
		next.high = min(max(tick+span, from+span/16), v.lastTick())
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

// Advance takes n positions from the SQL counter of a worker number and shard, no
// earlier than tick, and returns the first. A position is tick<<SequenceBits | sequence,
// so a full tick carries into the next and never wraps.
func (l *Ledger) Advance(ctx context.Context, layout idgen.Layout, worker, shard int, tick int64, n int) (int64, error) {
	p, err := l.connect(ctx, counterRedial)
	if err != nil {
		return 0, err
	}
	defer p.close()
	v, err := l.visit(ctx, p, layout, tick)
	if err != nil {
		return 0, err
	}
	bits, count := v.layout.SequenceBits, int64(n)
	floor, ceiling := tick<<bits, (v.horizon+1)<<bits-count
	end, err := v.advance(ctx, floor, count, worker, shard, ceiling)
	if errors.Is(err, sql.ErrNoRows) {
		_, err = v.db.ExecContext(ctx, v.dialect.insertIgnore+
			" INTO snowshard_id_counters (worker, shard, next_position) VALUES (?, ?, 0)", worker, shard)
		if err == nil {
			end, err = v.advance(ctx, floor, count, worker, shard, ceiling)
		}
	}
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return 0, v.refuse(v.horizon + 1)
	case err != nil:
		return 0, fmt.Errorf("advancing the SQL counter: %w", err)
	}
	return end - count, nil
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
