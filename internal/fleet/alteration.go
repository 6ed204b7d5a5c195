package fleet

import (
	"context"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
)

// A change of a table's definition ends behind a Fence in every database at once. Transactions that span two databases
// would nearly always be in the way of one of them. So, during a pause, the table's users let no new transaction start on
// it, and the open ones end. That only spares the fence its waits: a process that misses the pause does no harm.

// WatchInterval is how old a reading of the catalog may be, for a statement on a table that is about to switch.
const WatchInterval = 50 * time.Millisecond

// PauseForSwitch has every Reload wait until release is called and an Update follows.
func (v *View) PauseForSwitch(ctx context.Context) (release func(), err error) {
	return v.hold(ctx, "the schema change", func(s *catalog.State, until int64) error {
		s.PausedUntil = until
		return nil
	})
}

// UpdateInPause is Update that leaves a pause as it is, and so does not read the result.
func (v *View) UpdateInPause(ctx context.Context, change func(*catalog.State) error) error {
	return v.onStore(ctx, (*Database).OnPrimary, func(store catalog.Store) error { return store.Update(ctx, change) })
}

// AwaitPause returns a catalog that was current within WatchInterval, and shows no pause.
func (v *View) AwaitPause(ctx context.Context) (*catalog.Catalog, error) {
	if r := v.latest.Load(); !r.paused && age(r.asked) < WatchInterval {
		return r.catalog, nil
	}
	return v.ReloadForStatement(ctx)
}
