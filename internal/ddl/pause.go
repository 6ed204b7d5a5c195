package ddl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/job"
)

// pause is a moment, of under a second, in which the app waits and a table's physical tables get other names.
//
//	park      orders_202612 → orders_202612g1, in every database. Nobody knows that name, so nobody can write.
//	decide    the catalog lists generation 2, by compare-and-swap.
//
// If a database cannot be parked in time, or the process dies before it decides, the catalog lists generation 1 instead.
// Any process may store that. The tables are then as they were, under either name, and the app needs no DDL to go on.
type pause struct {
	*Coordinator
	catalog  *catalog.Catalog
	table    *catalog.Table
	patience time.Duration

	attempt int64
	// parked is set once a RENAME may have had its effect.
	parked atomic.Bool
	// last, if set, is stored as the pause ends.
	last func(*catalog.TableState)
}

const (
	// longestTurn leaves time within a second for the rest of a pause.
	longestTurn = 500 * time.Millisecond
	// grace is how long work that must not be left halfway goes on after its context has ended.
	grace = 2 * time.Second
)

// withGrace returns a context that ends some time after ctx.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	graced, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return graced, func() { stop(); cancel() }
}

// inPauses calls work in one pause after another, until open transactions are no longer in its way. Every database has
// the catalog's names when it is called. Before, if set, comes first each time, when rollover is already held off.
func (c *Coordinator) inPauses(
	ctx context.Context, name string, before func(context.Context) error, work func(context.Context, *pause) error,
) error {
	home, err := c.Fence(ctx, c.fleet.Databases[catalog.Home])
	if err != nil {
		return err
	}
	return home.Patiently(ctx, func(patience time.Duration) error {
		ctx, unlock, err := lock(ctx, c.fleet, job.Change, true)
		if err != nil {
			return err
		}
		defer unlock()
		if !c.fleet.View.Catalog().Table(name).Altering.Switching {
			if err := c.Update(ctx, func(s *catalog.State) { s.Find(name).Altering.Switching = true }); err != nil {
				return err
			}
		}
		if before != nil {
			if err := before(ctx); err != nil {
				return err
			}
		}
		cat := c.fleet.View.Catalog()
		p := &pause{Coordinator: c, catalog: cat, table: cat.Table(name), patience: min(patience, longestTurn)}
		return p.run(ctx, work)
	})
}

func (p *pause) run(ctx context.Context, work func(context.Context, *pause) error) error {
	if err := p.Check(ctx); err != nil {
		return err
	}
	release, err := p.fleet.View.PauseForSwitch(ctx)
	if err != nil {
		return err
	}
	err = fleet.Sleep(ctx, fleet.WatchInterval*3/2) // for the transactions that have begun, and for Undisturbed
	if err == nil && p.table.Renaming {
		err = p.finishRenaming(ctx)
	}
	if err == nil {
		err = work(ctx, p)
	}
	release()
	ctx, cancel := withGrace(ctx)
	defer cancel()
	_, unended := p.fleet.View.Update(ctx, p.end)
	return cmp.Or(err, unended)
}

func (p *pause) end(s *catalog.State) error {
	switch t := s.Find(p.table.Name); {
	case t == nil || t.Altering == nil:
	case p.last != nil:
		p.last(t)
	case p.parked.Load():
		s.GiveUpAttempt(t.Name, p.attempt)
	case t.Altering.Attempt == p.attempt:
		t.Altering.Attempt = 0
	}
	return nil
}

// errOvertaken means that the pause lapsed, and that another process has given up the attempt.
var errOvertaken = fmt.Errorf("the pause was ended by another process, as if %w", fleet.ErrBusy)

// update changes the table's entry, and what the pause knows of it, unless the pause has been overtaken.
func (p *pause) update(ctx context.Context, change func(*catalog.State, *catalog.TableState)) error {
	if err := p.Check(ctx); err != nil {
		return err
	}
	var next *catalog.Catalog
	err := p.fleet.View.UpdateInPause(ctx, func(s *catalog.State) (err error) {
		t := s.Find(p.table.Name)
		if t == nil || t.Altering == nil || t.Generation != p.table.Generation || t.Altering.Attempt != p.table.Altering.Attempt {
			return errOvertaken
		}
		change(s, t)
		next, err = catalog.New(*s, p.catalog.Version)
		return err
	})
	if err == nil {
		p.catalog, p.table = next, next.Table(p.table.Name)
	}
	return err
}

func (p *pause) finishRenaming(ctx context.Context) error {
	err := p.eachFence(ctx, func(_ int, fence fleet.Fence) error {
		from, to, err := stillToRename(ctx, fence, p.table.TableState)
		if err != nil || len(from) == 0 {
			return err
		}
		return fence.Try(ctx, p.patience, func() error { return p.fleet.Dialect.DDL().Rename(ctx, fence.Conn, from, to) })
	})
	if err != nil {
		return err
	}
	return p.update(ctx, func(_ *catalog.State, t *catalog.TableState) { t.Renaming = false })
}

// park takes the tables away from the app in every database. Once it returns, all that was written to them has committed.
func (p *pause) park(ctx context.Context) error {
	if err := checkRoom(p.table.TableState, p.table.Generation+2); err != nil {
		return err
	}
	p.attempt = p.catalog.Version
	if err := p.update(ctx, func(_ *catalog.State, t *catalog.TableState) { t.Altering.Attempt = p.attempt }); err != nil {
		return err
	}
	places := Places(p.catalog, p.table)
	return p.eachFence(ctx, func(database int, fence fleet.Fence) error {
		from := places[database]
		to := make([]string, len(from))
		for i := range from {
			to[i] = catalog.LaterName(from[i], 1)
		}
		err := fence.Try(ctx, p.patience, func() error { return p.fleet.Dialect.DDL().Rename(ctx, fence.Conn, from, to) })
		if !errors.Is(err, fleet.ErrBusy) {
			p.parked.Store(true)
		}
		return err
	})
}

// decide lists the generation that follows the parked one.
func (p *pause) decide(ctx context.Context, change func(*catalog.State, *catalog.TableState)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := withGrace(ctx) // since an update that is cut off may have been stored
	defer cancel()
	return p.update(ctx, func(s *catalog.State, t *catalog.TableState) {
		s.Switch(t)
		change(s, t)
		if also := scopeOf(ctx).atSwitch; also != nil {
			also(s)
		}
	})
}

// Stranded reports whether a catalog that shows no pause has tables that are parked. Rescue makes them usable again.
func Stranded(c *catalog.Catalog) bool { return slices.ContainsFunc(c.Tables, stranded) }

func stranded(t catalog.TableState) bool {
	return t.Altering != nil && (t.Altering.Attempt != 0 || t.Altering.Decided != nil || t.Altering.Unsharded)
}
