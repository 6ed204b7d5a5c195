package ddl

import (
	"context"
	"fmt"
	"slices"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/job"
)

// Coordinator makes, alters and drops the physical tables of logical ones, under the fleet's lock.
type Coordinator struct {
	*job.Lock
	fleet *fleet.Fleet
	// Indexes keeps the global indexes in step with them.
	Indexes Indexer
}

// Lock waits for the fleet's lock and reads the catalog. Work under the returned
// context, which must be one thing at a time, does not wait again.
func Lock(ctx context.Context, f *fleet.Fleet) (_ context.Context, unlock func(), err error) {
	return lock(ctx, f, job.Change, true)
}

// Locked runs work under the fleet's lock. It fails if a switchover has left any of the work on a former primary.
func Locked(ctx context.Context, f *fleet.Fleet, work func(context.Context, *Coordinator) error) error {
	ctx, unlock, err := Lock(ctx, f)
	if err != nil {
		return err
	}
	defer unlock()
	l := held(ctx, f, job.Change)
	if series := held(ctx, f, job.Series); series != nil {
		if err := series.Check(ctx); err != nil {
			return err
		}
	}
	if err := l.Check(ctx); err != nil {
		return err
	}
	if err := work(ctx, &Coordinator{l, f, Indexer{l}}); err != nil {
		l.KillAbandoned()
		return err
	}
	return l.Check(ctx)
}

// Series runs work under a second lock, which only other calls of Series wait for.
// Its changes each take the fleet's lock as usual, under whatever context.
func Series(ctx context.Context, f *fleet.Fleet, work func(context.Context) error) error {
	ctx, unlock, err := lock(ctx, f, job.Series, true)
	if err != nil {
		return err
	}
	defer unlock()
	return work(ctx)
}

func lock(ctx context.Context, f *fleet.Fleet, kind job.LockKind, wait bool) (context.Context, func(), error) {
	if held(ctx, f, kind) != nil {
		return ctx, func() {}, nil
	}
	if needed := scopeOf(ctx).needsLock; needed != nil {
		needed.Store(true)
		return nil, nil, errNeedsLock
	}
	l, err := job.Take(ctx, f, kind, wait)
	if err == nil && kind == job.Change {
		if err = Settle(ctx, l); err != nil {
			l.KillAbandoned()
			l.Close()
		}
	}
	if err != nil {
		return nil, nil, fmt.Errorf("sharding: take the schema lock in %s: %w", f.Databases[0].Name, err)
	}
	return narrow(ctx, func(s *scope) { s.locks = append(slices.Clip(s.locks), heldLock{f, kind, l}) }), l.Close, nil
}

// Settle finishes what a fence has left half done. Whoever takes the lock does so first.
func Settle(ctx context.Context, l *job.Lock) error {
	if err := (Splitter{l}).settle(ctx); err != nil {
		return err
	}
	return Indexer{l}.finishRenaming(ctx)
}
