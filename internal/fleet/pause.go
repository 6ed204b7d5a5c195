package fleet

import (
	"context"
	"sync"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
)

// A pause lapses pauseSeconds after its last renewal, so that a dead process holds nobody up for long.
const (
	pauseSeconds = 3
	pauseRenewal = 400 * time.Millisecond
)

// hold has extend store a deadline in the catalog, in Unix seconds by home's clock, now and until release is called.
func (v *View) hold(ctx context.Context, what string, extend func(s *catalog.State, until int64) error) (release func(), err error) {
	renew := func(ctx context.Context) error {
		return v.onStore(ctx, (*Database).OnPrimary, func(store catalog.Store) error {
			_, now, err := store.Poll(ctx)
			if err != nil {
				return err
			}
			return store.Update(ctx, func(s *catalog.State) error { return extend(s, now.Unix()+pauseSeconds) })
		})
	}
	if err := renew(ctx); err != nil {
		return nil, err
	}
	var renewing sync.WaitGroup
	released := make(chan struct{})
	renewing.Go(func() {
		for {
			select {
			case <-released:
				return
			case <-time.After(pauseRenewal):
			}
			// Release does not cancel a renewal, which could then land after the Update.
			ctx, cancel := context.WithTimeout(v.Life, pauseSeconds*time.Second)
			if err := renew(ctx); err != nil {
				v.Log.WarnContext(ctx, "snowshard: cannot keep statements waiting for "+what, "error", err)
			}
			cancel()
		}
	})
	return sync.OnceFunc(func() { close(released); renewing.Wait() }), nil
}
