package ledger

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/snowshard/snowshard/idgen"
)

// When whole worker numbers run low, some are divided. A divided number's row is held like any other, under the token
// "divided", so whoever knows nothing of parts keeps off it. Each part has a row of its own below runRow, with its
// own mark, which is leased, renewed and released as a number's is. Two rules keep parts and whole numbers apart:
//
//   - Before a part is granted ticks, its number's row is extended to cover them, and to expire no sooner.
//   - That row is never lowered or released. It expires after its last part, and is then anybody's from its mark on.

const (
	divided = "divided"
	// partKeys is how many keys each number has for its parts.
	partKeys = 32
)

// Need is what a caller can do with.
type Need int

// The needs.
const (
	Whole Need = iota // it cannot use a part
	Busy              // it makes more IDs than a part has
	Idle              // a part will do
)

// keyOf returns the key of a part's row or, for part 0, of the whole number's.
func keyOf(worker, part int) int {
	if part == 0 {
		return worker
	}
	return runRow - worker*partKeys - part
}

// splitKey is the inverse of keyOf.
func splitKey(key int) (worker, part int) {
	if key >= 0 {
		return key, 0
	}
	n := runRow - 1 - key
	return n / partKeys, n%partKeys + 1
}

// wantsWhole says whether a caller should have a whole number. Newcomers leave half of the numbers free, which once divided
// are enough for a burst of hundreds. Idle holders make way below a quarter, and busy ones may use all but an eighth.
func (v *visit) wantsWhole(need Need, hasWhole bool) bool {
	workers := v.layout.Workers()
	free := workers
	for _, r := range v.numbers {
		if v.held(r) {
			free--
		}
	}
	switch {
	case need == Whole, v.layout.WorkerParts() == 1:
		return true
	case hasWhole:
		return need == Busy || free >= workers/4
	case need == Busy:
		return free > workers/8
	}
	return free > workers/2
}

// pickPart chooses a free part of the lowest divided number that has one, so that the others empty. Failing that, it divides
// a free number. Callers choose among the parts at random, or those that start together would all race for one.
func (v *visit) pickPart(ctx context.Context) (lot, bool, error) {
	rows, err := v.rows(ctx, keyOf(v.layout.Workers()-1, partKeys), runRow-1)
	if err != nil {
		return lot{}, false, err
	}
	parts := make(map[int]row, len(rows))
	for _, r := range rows {
		parts[r.worker] = r
	}
	for _, number := range v.numbers {
		if number.token != divided || !v.held(number) {
			continue
		}
		if part, ok := v.freePart(number, parts); ok {
			return lot{number, part}, true, nil
		}
	}
	whole, ok := v.pickWhole()
	if !ok {
		return lot{}, false, nil
	}
	part, ok := v.freePart(whole.number, parts)
	return lot{whole.number, part}, ok, nil
}

// freePart prefers a part whose mark would not put the caller's IDs ahead of its clock.
func (v *visit) freePart(number row, parts map[int]row) (best row, found bool) {
	for _, i := range rand.Perm(v.layout.WorkerParts()) {
		key := keyOf(number.worker, i+1)
		r, used := parts[key]
		if !used {
			r = unused(key)
		}
		switch {
		case v.held(r):
		case v.behind(r.high):
			return r, true
		case !found || r.high < best.high:
			best, found = r, true
		}
	}
	return best, found
}

// cover makes sure that a part's ticks lie within its number's division. It reports false if the number has gone to another.
func (v *visit) cover(ctx context.Context, part row) (bool, error) {
	worker, _ := splitKey(part.worker)
	greatest := v.dialect.greatest
	ok, err := v.changed(ctx, "UPDATE snowshard_id_workers SET high_tick = "+greatest+"(high_tick, ?), expires_ms = "+greatest+
		"(expires_ms, ?), version = version + 1 WHERE worker = ? AND token = 'divided' AND first_tick <= ?",
		part.high, part.expires, worker, part.first)
	if err != nil {
		return false, fmt.Errorf("extending the divided worker %d: %w", worker, err)
	}
	return ok, nil
}

// divide is cover for a new grant, whose number may not be divided yet.
func (v *visit) divide(ctx context.Context, number, part row) (bool, error) {
	if number.token == divided {
		return v.cover(ctx, part)
	}
	return v.take(ctx, number, row{
		worker: number.worker, first: number.high + 1, high: part.high, token: divided, holder: divided, expires: part.expires,
	})
}

// exchange grants a part to the holder of a whole number, or the reverse, if that suits it better. The holder then releases
// what it had. Nothing is lost if this fails, so it tries once, and not where the new ticks would lie ahead of the caller's clock.
func (v *visit) exchange(ctx context.Context, held idgen.Grant, need Need, length time.Duration, holder string) (row, bool) {
	hasWhole := held.Part == 0
	if v.wantsWhole(need, hasWhole) == hasWhole {
		return row{}, false
	}
	l, ok, err := v.pick(ctx, !hasWhole)
	if !ok || err != nil || max(l.mark(), v.floor) >= v.tick {
		return row{}, false
	}
	granted, ok, err := v.grantLot(ctx, l, length, holder)
	return granted, ok && err == nil
}
