package fleet

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
)

// view is what one reading of the catalog showed.
type view struct {
	catalog *catalog.Catalog
	members []*Database // by the catalog's index; nil where the config lacks one
	asked   time.Time   // taken before the reading, so that its age errs on the long side
	clock   *Clock
	paused  bool // an adoption is renaming tables
	fenced  bool // a split is, and has not run out of time
}

// Catalog returns the newest catalog that this process has read.
func (f *Fleet) Catalog() *catalog.Catalog { return f.view.Load().catalog }

// Reload reads the catalog. The result is at least as new as the call. While an
// adoption renames tables, it waits for the catalog that lists them.
func (f *Fleet) Reload(ctx context.Context) (*catalog.Catalog, error) {
	return f.reload(func(since time.Time) (*view, error) { return f.read(ctx, since) }, ctx.Done())
}

// statementPatience bounds what a statement waits for a database that hangs, when it needs the catalog.
const statementPatience = 3 * time.Second

// ReloadForStatement is Reload, except that it soon gives up on a home that hangs. It also
// waits out the fence of a split, and lifts one that has lapsed.
func (f *Fleet) ReloadForStatement(ctx context.Context) (*catalog.Catalog, error) {
	return f.ReloadYielding(ctx, func(string) {})
}

// ReloadYielding is ReloadForStatement for a caller whose locks could keep a fence from being lifted. Yield must free those in the source.
func (f *Fleet) ReloadYielding(ctx context.Context, yield func(source string)) (*catalog.Catalog, error) {
	return f.reload(func(since time.Time) (*view, error) {
		patient, cancel := context.WithTimeout(ctx, statementPatience)
		defer cancel()
		v, err := f.read(patient, since)
		if err != nil || !v.catalog.Split.Copying() {
			return v, err
		}
		waiting := *v
		// After a decision the catalog is read again, since it may have gone the other way.
		waiting.paused = v.paused || v.catalog.Split.FencedUntil != 0
		if !v.fenced && v.catalog.Split.Attempt != 0 {
			yield(v.catalog.Split.From)
			_, err, _ = f.lifting.Do(fmt.Sprint(v.catalog.Version), func() (any, error) {
				ctx, cancel := context.WithTimeout(f.Life, statementPatience)
				defer cancel()
				return nil, f.LiftFence(ctx, v.catalog)
			})
		}
		return &waiting, err
	}, ctx.Done())
}

// pausePoll is how often the catalog is read during a pause, by all waiters together.
const pausePoll = 20 * time.Millisecond

func (f *Fleet) reload(read func(since time.Time) (*view, error), done <-chan struct{}) (*catalog.Catalog, error) {
	var paused *view
	for since := time.Now(); ; {
		v, err := read(since)
		switch {
		case err != nil && paused != nil && len(paused.catalog.Adopting) > 0:
			return nil, fmt.Errorf("tables are being renamed; if that has stopped, run %s: %w", adoptCommand(paused.catalog.Adopting), err)
		case err != nil:
			return nil, fmt.Errorf("read the catalog in %s: %w", f.Databases[catalog.Home].Name, err)
		case !v.paused:
			return v.catalog, nil
		}
		paused, since = v, time.Now()
		select {
		case <-time.After(pausePoll):
		case <-done:
		}
	}
}

// read returns a view that was asked for after since. Callers that arrive together share one.
func (f *Fleet) read(ctx context.Context, since time.Time) (*view, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case f.reloading <- struct{}{}:
		defer func() { <-f.reloading }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	next := view{clock: &Clock{given: f.Clock}}
	if old := f.view.Load(); old != nil {
		if old.asked.After(since) {
			return old, nil
		}
		next = *old
	}
	next.asked = time.Now()
	err := f.onStore(ctx, (*Database).OnCurrent, func(store catalog.Store) error {
		version, now, err := store.Poll(ctx)
		if err != nil {
			return err
		}
		if next.catalog == nil || version != next.catalog.Version {
			if next.catalog, err = store.Load(ctx); err != nil {
				return err
			}
			next.members = f.match(next.catalog)
		}
		next.clock.observe(next.catalog, now)
		next.paused = pending(next.catalog.PausedUntil, now)
		next.fenced = next.catalog.Split.Copying() && pending(next.catalog.Split.FencedUntil, now)
		return nil
	})
	if err != nil {
		return nil, err
	}
	f.view.Store(&next)
	return &next, nil
}

// pending reports whether a deadline of a few seconds is still to come. One that is much further off was set before home's clock fell back.
func pending(deadline int64, now time.Time) bool {
	return now.Unix() < deadline && deadline < now.Add(time.Minute/2).Unix()
}

// onStore reaches the catalog through OnCurrent or OnPrimary.
func (f *Fleet) onStore(
	ctx context.Context, on func(*Database, context.Context, func(*sql.Conn) error) error, do func(catalog.Store) error,
) error {
	if f.CatalogFile != "" {
		return do(f.Store)
	}
	return on(f.Databases[catalog.Home], ctx, func(conn *sql.Conn) error { return do(f.Store.On(conn)) })
}

func (f *Fleet) match(c *catalog.Catalog) []*Database {
	members := make([]*Database, len(c.Databases))
	for i, stored := range c.Databases {
		if d := f.Named(stored.Name); d != nil && d.matches(c, stored) {
			members[i] = d
		}
	}
	return members
}

// Update changes the catalog, and ends any pause; see catalog.Store.Update. This process routes by the result at once.
func (f *Fleet) Update(ctx context.Context, change func(*catalog.State) error) (*catalog.Catalog, error) {
	err := f.onStore(ctx, (*Database).OnPrimary, func(store catalog.Store) error {
		return store.Update(ctx, func(s *catalog.State) error { s.PausedUntil = 0; return change(s) })
	})
	if err != nil {
		return nil, err
	}
	return f.Reload(ctx)
}

// Time returns the fleet's clock.
func (f *Fleet) Time() *Clock { return f.view.Load().clock }

// Now is a time that has surely come.
func (f *Fleet) Now() time.Time { return f.Time().Now() }
