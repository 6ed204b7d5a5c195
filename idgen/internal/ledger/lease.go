package ledger

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/snowshard/snowshard/idgen"
)

// tokenPrefix tells migrations.Upgrade that the holder reads the catalog's format 2. It is a stored format.
const tokenPrefix = "2:"

// Lease extends the held grant by length past tick, or, if it no longer holds,
// takes a free worker number.
func (l *Ledger) Lease(
	ctx context.Context, layout idgen.Layout, held idgen.Grant, tick int64, length time.Duration, holder string,
) (idgen.Grant, error) {
	r, err := l.grant(ctx, layout, tick, func(v *visit) (row, error) { return v.lease(ctx, held, tick, length, holder) })
	if err != nil {
		return idgen.Grant{}, err
	}
	return idgen.Grant{Worker: r.worker, First: r.first, Last: r.high, Token: r.token, Length: length}, nil
}

func (v *visit) lease(ctx context.Context, held idgen.Grant, tick int64, length time.Duration, holder string) (row, error) {
	span, expires := v.ticksIn(length), v.now.Add(length).UnixMilli()
	if held.Token != "" {
		// A new primary may have missed the last renewal, so this one covers it too.
		last := max(held.Last, min(tick+span, v.lastTick()))
		renewed := row{worker: held.Worker, first: held.First, high: last, token: held.Token, expires: expires}
		if ok, err := v.extend(ctx, renewed); err != nil {
			return row{}, fmt.Errorf("renewing worker %d: %w", held.Worker, err)
		} else if ok {
			return renewed, nil
		}
	}
	for { // each lost race is another process's gain, so this ends
		old, err := v.pick(ctx, tick, length)
		if err != nil {
			return row{}, err
		}
		if old.high >= v.horizon {
			return row{}, v.refuse(old.high + 1)
		}
		next := row{worker: old.worker, first: old.high + 1, token: tokenPrefix + rand.Text(), holder: holder, expires: expires}
		next.high = min(max(tick, next.first)+span, v.lastTick())
		if ok, err := v.take(ctx, old, next); err != nil {
			return row{}, fmt.Errorf("taking worker %d: %w", old.worker, err)
		} else if ok {
			return next, nil
		}
	}
}

// pick chooses the free worker number with the lowest high-water mark. It adds a
// number to the table only if that mark would put the caller's IDs ahead of its clock.
func (v *visit) pick(ctx context.Context, tick int64, length time.Duration) (row, error) {
	workers := v.layout.Workers()
	rows, err := v.rows(ctx, 0, workers-1)
	if err != nil {
		return row{}, err
	}
	var best *row
	fresh := 0
	for i, r := range rows {
		if r.worker == fresh {
			fresh++
		}
		if r.expires <= v.now.UnixMilli() && (best == nil || r.high < best.high) {
			best = &rows[i]
		}
	}
	switch {
	case best != nil && (best.high < tick || fresh == workers):
		return *best, nil
	case fresh < workers:
		return unused(fresh), nil
	}
	return row{}, fmt.Errorf("%w, all %d of them: stop a process (a killed one keeps its number for up to %v), "+
		"or move to more worker bits (the idgen.Wide layout has 256 numbers) or to the shared counter (package redisstore)",
		idgen.ErrNoWorker, workers, length)
}

// Release frees a worker number and lowers its high-water mark to the last tick
// used. Clearing the token disarms any renewal that is still on its way.
func (l *Ledger) Release(ctx context.Context, held idgen.Grant, used int64) error {
	p, err := l.connect(ctx, 0)
	if err != nil {
		return err
	}
	defer p.close()
	_, err = p.db.ExecContext(ctx, "UPDATE snowshard_id_workers SET high_tick = "+l.dialect.least+
		"(high_tick, ?), token = '', expires_ms = 0, version = version + 1 WHERE worker = ? AND token = ?",
		max(used, held.First-1), held.Worker, held.Token)
	return err
}
