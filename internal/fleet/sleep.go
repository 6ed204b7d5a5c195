package fleet

import (
	"context"
	"time"
)

// Sleep waits for d or for the end of ctx, and returns the error of ctx.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
