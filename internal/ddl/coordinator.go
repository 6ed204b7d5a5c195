package ddl

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/job"
)

// Coordinator makes, alters and drops the physical tables of logical ones, on the connections of a lock.
//
// There are two locks, and a table's is taken first. The fleet's is held for a moment by rollover and by the steps of a table's
// change, and throughout by work on the whole fleet, such as a split. A table's is held for as long as a change of it runs.
type Coordinator struct {
	*job.Lock
	fleet *fleet.Fleet
	// Indexes keeps the global indexes in step with them.
	Indexes Indexer
}

func coordinator(l *job.Lock) *Coordinator { return &Coordinator{l, l.Fleet, Indexer{l}} }

// Locked runs work under the fleet's lock, once no table is being altered. Work under its context, which must be
// one thing at a time, does not wait again. It fails if a switchover has left any of the work on a former primary.
func Locked(ctx context.Context, f *fleet.Fleet, work func(context.Context, *Coordinator) error) error {
	for held(ctx, f, job.Change) == nil {
		locked, unlock, err := lock(ctx, f, job.Change, true)
		if err != nil {
			return err
		}
		tables := f.View.Catalog().Tables
		i := slices.IndexFunc(tables, func(t catalog.TableState) bool { return t.Altering != nil })
		if i < 0 {
			defer unlock()
			return beside(locked, f, work)
		}
		unlock()
		if _, unlock, err = LockTable(ctx, f, tables[i].Name); err != nil {
			return err
		}
		unlock()
	}
	return beside(ctx, f, work)
}

// beside is Locked for work that can run while other tables are being altered.
func beside(ctx context.Context, f *fleet.Fleet, work func(context.Context, *Coordinator) error) error {
	ctx, unlock, err := lock(ctx, f, job.Change, true)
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
	if err := work(ctx, coordinator(l)); err != nil {
		l.KillAbandoned()
		return err
	}
	return l.Check(ctx)
}

// LockTable waits for the lock of a table, which need not exist, and cleans up after a change of it that has stopped.
// Whoever has the fleet's lock needs none: no change can begin, and Locked has waited for those that had.
func LockTable(ctx context.Context, f *fleet.Fleet, name string) (_ context.Context, unlock func(), err error) {
	return lockTable(ctx, f, name, true)
}

func lockTable(ctx context.Context, f *fleet.Fleet, name string, wait bool) (context.Context, func(), error) {
	if held(ctx, f, job.Change) != nil {
		return ctx, func() {}, nil
	}
	ctx, unlock, err := lock(ctx, f, job.Table(name), wait)
	if err != nil {
		return nil, nil, err
	}
	if t := f.View.Catalog().Table(name); t != nil && t.Altering != nil {
		c := coordinator(held(ctx, f, job.Table(name)))
		if err := c.cleanUp(ctx, name); err != nil {
			c.KillAbandoned()
			unlock()
			return nil, nil, fmt.Errorf("sharding: %s: clean up after an earlier change: %w", name, err)
		}
	}
	return ctx, unlock, nil
}

// changing runs work under a table's lock, and cleans up after it. What it cannot remove in time is left to CleanUp.
func changing(ctx context.Context, f *fleet.Fleet, name string, work func(context.Context, *Coordinator) error) error {
	locked, unlock, err := LockTable(ctx, f, name)
	if err != nil {
		return err
	}
	defer unlock()
	c := coordinator(cmp.Or(held(locked, f, job.Table(name)), held(locked, f, job.Change)))
	if err := c.Check(locked); err != nil {
		return err
	}
	if err = work(locked, c); err != nil {
		c.KillAbandoned()
	} else {
		err = unlessCancelled(ctx, c.Check(locked))
	}
	if t := f.View.Catalog().Table(name); t == nil || t.Altering == nil {
		return err
	}
	graced, cancel := withGrace(locked)
	defer cancel()
	var left error
	if c.Check(graced) == nil {
		left = c.cleanUp(graced, name)
	} else {
		// A cancellation has broken the lock's connections.
		c.Close()
		if _, unlock, left = LockTable(graced, f, name); left == nil {
			unlock()
		}
	}
	if left != nil {
		c.KillAbandoned()
		f.Log.WarnContext(ctx, "snowshard: a schema change has left tables behind, which rollover will drop", "table", name, "error", left)
	}
	return err
}

// unlessCancelled drops the error of a step that the caller has cut short, after the change was made.
func unlessCancelled(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// onTable is beside for work on one table, which waits for any change of that.
func onTable(ctx context.Context, f *fleet.Fleet, name string, work func(context.Context, *Coordinator) error) error {
	return changing(ctx, f, name, func(ctx context.Context, c *Coordinator) error {
		return beside(ctx, f, func(ctx context.Context, _ *Coordinator) error { return work(ctx, c) })
	})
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
	if Stranded(l.Fleet.View.Catalog()) {
		if err := Rescue(ctx, l.Fleet); err != nil {
			return err
		}
	}
	return Indexer{l}.finishRenaming(ctx)
}
