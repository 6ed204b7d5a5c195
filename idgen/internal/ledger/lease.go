package ledger

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/snowshard/snowshard/idgen"
)

// Lease extends the held grant past tick, or, if it no longer holds or no longer suits the need, makes a new one.
func (l *Ledger) Lease(
	ctx context.Context, layout idgen.Layout, held idgen.Grant, tick int64, need Need, holder string,
) (idgen.Grant, error) {
	r, err := l.grant(ctx, request{layout: layout, tick: tick, held: held.Last}, func(v *visit) (row, error) {
		if v.tick >= v.ceiling && v.tick < v.lastTick() {
			return row{}, v.beyondCeiling(v.tick + 1)
		}
		renewed, ok, err := v.renew(ctx, held, l.length)
		switch {
		case err != nil:
			return row{}, err
		case !ok:
			return v.lease(ctx, held, need, l.length, holder)
		}
		if other, ok := v.exchange(ctx, held, need, l.length, holder); ok {
			return other, nil
		}
		return renewed, nil
	})
	if err != nil {
		return idgen.Grant{}, err
	}
	worker, part := splitKey(r.worker)
	return idgen.Grant{Worker: worker, Part: part, First: r.first, Last: r.high, Token: r.token, Length: l.length}, nil
}

// renew extends a grant that the table shows exactly as its holder knows it. So of two copies of a process only one goes on.
func (v *visit) renew(ctx context.Context, held idgen.Grant, length time.Duration) (_ row, ok bool, err error) {
	if held.Token == "" {
		return row{}, false, nil
	}
	r := row{
		worker: keyOf(held.Worker, held.Part), first: held.First, high: max(held.Last, min(v.tick+v.span, v.ceiling)),
		token: held.Token, expires: v.now.Add(length).UnixMilli(),
	}
	if held.Part != 0 {
		if ok, err := v.cover(ctx, r); !ok {
			return r, false, err
		}
	}
	// Below the floor the next ticks may be in a lost grant, unless the lease is too fresh for anyone to have taken it over.
	var freshUntil int64
	if held.Last < v.floor {
		freshUntil = v.now.Add(length / 3).UnixMilli()
	}
	ok, err = v.changed(ctx, "UPDATE snowshard_id_workers SET high_tick = ?, expires_ms = ?, version = version + 1"+
		" WHERE worker = ? AND token = ? AND high_tick = ? AND expires_ms >= ?",
		r.high, r.expires, r.worker, held.Token, held.Last, freshUntil)
	if err != nil {
		return r, false, fmt.Errorf("renewing worker %d: %w", held.Worker, err)
	}
	return r, ok, nil
}

// lot is what can be leased: the row of a part and that of its number, or a whole number's row twice.
type lot struct{ number, row row }

// mark is the last tick that a new holder cannot have.
func (l lot) mark() int64 {
	if l.number.token == divided && l.row != l.number {
		return max(l.row.high, l.number.first-1)
	}
	return max(l.row.high, l.number.high)
}

// lease makes a new grant: of the caller's old lot if that still has its token, and otherwise of a free one.
func (v *visit) lease(ctx context.Context, held idgen.Grant, need Need, length time.Duration, holder string) (row, error) {
	for { // each lost race is another process's gain, so this ends
		l, found, err := v.former(ctx, held)
		if err == nil && !found {
			l, found, err = v.pick(ctx, v.wantsWhole(need, false))
		}
		if err != nil {
			return row{}, err
		}
		if !found {
			return row{}, fmt.Errorf("%w, all %d of them: stop a process (a killed one keeps its number for up to %v), "+
				"or move to more worker bits (the idgen.Wide layout has 256 numbers) or to the shared counter (package redisstore)",
				idgen.ErrNoWorker, v.layout.Workers(), length)
		}
		if granted, ok, err := v.grantLot(ctx, l, length, holder); ok || err != nil {
			return granted, err
		}
		if v.numbers, err = v.rows(ctx, 0, v.layout.Workers()-1); err != nil {
			return row{}, err
		}
	}
}

// grantLot reports false if another process has changed the lot since it was read.
func (v *visit) grantLot(ctx context.Context, l lot, length time.Duration, holder string) (_ row, ok bool, err error) {
	next := row{worker: l.row.worker, token: rand.Text(), holder: holder, expires: v.now.Add(length).UnixMilli()}
	next.first = max(l.mark(), v.floor) + 1
	if next.first > v.ceiling {
		return row{}, false, v.beyondCeiling(next.first)
	}
	next.high = min(max(v.tick, next.first)+v.span, v.ceiling)
	ok = true
	if l.row != l.number {
		ok, err = v.divide(ctx, l.number, next)
	}
	if ok {
		ok, err = v.take(ctx, l.row, next)
	}
	if err != nil {
		return row{}, false, fmt.Errorf("taking worker %d: %w", l.number.worker, err)
	}
	return next, ok, nil
}

// former finds the lot of a held grant, if that still has its token.
// A mark below that grant shows that the tables went back, even within one run.
func (v *visit) former(ctx context.Context, held idgen.Grant) (l lot, found bool, err error) {
	if held.Token == "" {
		return lot{}, false, nil
	}
	l.row, err = v.row(ctx, keyOf(held.Worker, held.Part))
	if err == nil && max(l.row.high, v.floor) < held.Last {
		err = v.settle(ctx, true)
	}
	l.number, found = l.row, l.row.token == held.Token
	if err == nil && found && held.Part != 0 {
		l.number, err = v.row(ctx, held.Worker)
		found = l.number.token == divided
	}
	return l, found, err
}

func (v *visit) pick(ctx context.Context, whole bool) (lot, bool, error) {
	if !whole {
		return v.pickPart(ctx)
	}
	l, found := v.pickWhole()
	return l, found, nil
}

// pickWhole chooses the free worker number with the lowest high-water mark. It adds a
// number to the table only if that mark would put the caller's IDs further ahead of its clock.
func (v *visit) pickWhole() (_ lot, found bool) {
	var best row
	fresh := 0
	for _, r := range v.numbers {
		if r.worker == fresh {
			fresh++
		}
		if !v.held(r) && (!found || r.high < best.high) {
			best, found = r, true
		}
	}
	if fresh < v.layout.Workers() && (!found || !v.behind(best.high)) {
		best, found = unused(fresh), true
	}
	return lot{best, best}, found
}

func (v *visit) held(r row) bool { return r.heldAt(v.now, time.Duration(v.reach)*v.layout.Tick) }

// behind reports whether the ticks after a mark are no later than those that the caller must have anyway.
func (v *visit) behind(mark int64) bool { return mark < max(v.tick, v.floor+1) }

// Release frees a worker number or a part, and lowers its high-water mark to the last tick
// used. Clearing the token disarms any renewal that is still on its way.
func (l *Ledger) Release(ctx context.Context, held idgen.Grant, used int64) error {
	p, err := l.connect(ctx, 0)
	if err != nil {
		return err
	}
	defer p.close()
	_, err = p.db.ExecContext(ctx, "UPDATE snowshard_id_workers SET high_tick = "+l.dialect.least+
		"(high_tick, ?), token = '', expires_ms = 0, version = version + 1 WHERE worker = ? AND token = ?",
		max(used, held.First-1), keyOf(held.Worker, held.Part), held.Token)
	return err
}
