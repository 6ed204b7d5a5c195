package ledger

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/snowshard/snowshard/idgen"
)

// Lease extends the held grant past tick, or, if it no longer holds, makes a new one.
func (l *Ledger) Lease(ctx context.Context, layout idgen.Layout, held idgen.Grant, tick int64, holder string) (idgen.Grant, error) {
	r, err := l.grant(ctx, request{layout: layout, tick: tick, held: held.Last}, func(v *visit) (row, error) {
		if v.tick >= v.ceiling && v.tick < v.lastTick() {
			return row{}, v.beyondCeiling(v.tick + 1)
		}
		if held.Token != "" {
			if renewed, ok, err := v.renew(ctx, held, l.length); ok || err != nil {
				return renewed, err
			}
		}
		return v.lease(ctx, held, l.length, holder)
	})
	if err != nil {
		return idgen.Grant{}, err
	}
	return idgen.Grant{Worker: r.worker, First: r.first, Last: r.high, Token: r.token, Length: l.length}, nil
}

// renew extends a grant that the table shows exactly as its holder knows it. So of two copies of a process only one goes on.
func (v *visit) renew(ctx context.Context, held idgen.Grant, length time.Duration) (_ row, ok bool, err error) {
	r := row{worker: held.Worker, first: held.First, high: max(held.Last, min(v.tick+v.span, v.ceiling)), token: held.Token}
	// Below the floor the next ticks may be in a lost grant, unless the lease is too fresh for anyone to have taken it over.
	var freshUntil int64
	if held.Last < v.floor {
		freshUntil = v.now.Add(length / 3).UnixMilli()
	}
	ok, err = v.changed(ctx, "UPDATE snowshard_id_workers SET high_tick = ?, expires_ms = ?, version = version + 1"+
		" WHERE worker = ? AND token = ? AND high_tick = ? AND expires_ms >= ?",
		r.high, v.now.Add(length).UnixMilli(), held.Worker, held.Token, held.Last, freshUntil)
	if err != nil {
		return r, false, fmt.Errorf("renewing worker %d: %w", held.Worker, err)
	}
	return r, ok, nil
}

// lease makes a new grant: of the caller's old number if that still has its token, and otherwise of a free one.
func (v *visit) lease(ctx context.Context, held idgen.Grant, length time.Duration, holder string) (row, error) {
	for { // each lost race is another process's gain, so this ends
		old, err := v.former(ctx, held)
		if err == nil && (held.Token == "" || old.token != held.Token) {
			old, err = v.pick(ctx, length)
		}
		if err != nil {
			return row{}, err
		}
		next := row{worker: old.worker, token: rand.Text(), holder: holder, expires: v.now.Add(length).UnixMilli()}
		next.first = max(old.high, v.floor) + 1
		if next.first > v.ceiling {
			return row{}, v.beyondCeiling(next.first)
		}
		next.high = min(max(v.tick, next.first)+v.span, v.ceiling)
		if ok, err := v.take(ctx, old, next); err != nil {
			return row{}, fmt.Errorf("taking worker %d: %w", old.worker, err)
		} else if ok {
			return next, nil
		}
	}
}

// former reads the row of a held grant. A mark below that grant shows that the tables went back, even within one run.
func (v *visit) former(ctx context.Context, held idgen.Grant) (row, error) {
	if held.Token == "" {
		return row{}, nil
	}
	r, err := v.row(ctx, held.Worker)
	if err == nil && max(r.high, v.floor) < held.Last {
		err = v.settle(ctx, true)
	}
	return r, err
}

// pick chooses the free worker number with the lowest high-water mark. It adds a
// number to the table only if that mark would put the caller's IDs further ahead of its clock.
func (v *visit) pick(ctx context.Context, length time.Duration) (row, error) {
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
		if !r.heldAt(v.now, time.Duration(v.reach)*v.layout.Tick) && (best == nil || r.high < best.high) {
			best = &rows[i]
		}
	}
	switch {
	case best != nil && (best.high < max(v.tick, v.floor+1) || fresh == workers):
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
