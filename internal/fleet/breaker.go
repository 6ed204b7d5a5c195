package fleet

import (
	"context"
	"sync/atomic"
	"time"
)

// health remembers a failure to connect for a short while.
type health struct{ failed atomic.Pointer[time.Time] }

const rememberFailure = 3 * time.Second

func (h *health) record(ctx context.Context, err error) {
	if err == nil {
		h.failed.Store(nil)
	} else if ctx.Err() == nil {
		now := time.Now()
		h.failed.Store(&now)
	}
}

func (h *health) down() bool {
	failed := h.failed.Load()
	return failed != nil && time.Since(*failed) < rememberFailure
}
