package reshard

import (
	"context"
	"slices"
	"time"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/txn/resolve"
)

// secondPhase is far longer than a live process leaves a branch prepared.
const secondPhase = 500 * time.Millisecond

// awaitPrepared comes behind a fence, and waits for the branches that are prepared now. Rows move without the tokens of their
// commits, so no read could tell that it sees a moved row of one whose other half is still prepared elsewhere.
// A database that does not answer is passed over: no read can see its half either.
func awaitPrepared(ctx context.Context, f *fleet.Fleet) error {
	resolver := resolve.New(f.View, f.Membership, f.Connections)
	list := func() []resolve.XID {
		ctx, cancel := context.WithTimeout(ctx, secondPhase)
		defer cancel()
		branches, _ := resolver.Prepared(ctx)
		return branches
	}
	for awaited, start := list(), time.Now(); len(awaited) > 0; {
		if time.Since(start) > secondPhase {
			return fleet.ErrBusy
		}
		if err := fleet.Sleep(ctx, time.Since(start)/4); err != nil {
			return err
		}
		still := list()
		awaited = slices.DeleteFunc(awaited, func(x resolve.XID) bool { return !slices.Contains(still, x) })
	}
	return nil
}
