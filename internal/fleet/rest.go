package fleet

import (
	"context"
	"sync/atomic"
	"time"
)

// A process that has had no statement for restAfter rests: it reads the catalog only now and then, so that hundreds of idle
// ones cost home little. Its next statement reads the catalog first, and so sees one as recent as a busy process would.

// restingTrusts is how many times TrustFor a resting process goes without a reading.
const restingTrusts = 3

type rest struct {
	used    atomic.Bool // since noteRest last looked
	resting atomic.Bool
	lastUse time.Time // belongs to noteRest's caller
}

// Wake precedes each statement. It does no I/O unless the process has been resting.
func (f *Freshness) Wake(ctx context.Context) {
	if !f.rest.used.Load() {
		f.rest.used.Store(true)
	}
	if !f.rest.resting.Load() {
		return
	}
	if f.view.Age() > f.TrustFor()/4 {
		_, _ = f.renew(ctx) // a statement that cannot do without it says so
	}
	if ctx.Err() == nil {
		f.rest.resting.Store(false)
	}
}

// Rests reports whether work in the background should leave the servers alone for now.
func (f *Freshness) Rests() bool {
	return f.rest.resting.Load() && f.view.Age() < restingTrusts*f.TrustFor()
}

func (r *rest) noteRest() {
	if r.used.Swap(false) || r.lastUse.IsZero() {
		r.lastUse = time.Now()
	} else if time.Since(r.lastUse) > restAfter {
		r.resting.Store(true)
	}
}
