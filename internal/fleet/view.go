package fleet

import (
	"context"
	"fmt"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
)

// view is what one reading of the catalog showed.
type view struct {
	catalog *catalog.Catalog
	members []*Database   // by the catalog's index; nil where the config lacks one
	asked   time.Time     // taken before the reading, so that its age errs on the long side
	offset  time.Duration // home's clock less ours
}

// Catalog returns the newest catalog that this process has read.
func (f *Fleet) Catalog() *catalog.Catalog { return f.view.Load().catalog }

// Reload reads the catalog. The result is at least as new as the call.
func (f *Fleet) Reload(ctx context.Context) (*catalog.Catalog, error) {
	called := time.Now()
	select {
	case f.reloading <- struct{}{}:
		defer func() { <-f.reloading }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	var next view
	if old := f.view.Load(); old != nil {
		if old.asked.After(called) {
			return old.catalog, nil
		}
		next = *old
	}
	for {
		next.asked = time.Now()
		version, now, err := f.Store.Poll(ctx)
		// The server tells whole seconds, so a smaller difference is not one.
		next.offset = time.Until(now).Truncate(2 * time.Second)
		if err == nil && (next.catalog == nil || version != next.catalog.Version) {
			if next.catalog, err = f.Store.Load(ctx); err == nil {
				next.members = f.match(next.catalog)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("read the catalog in %s: %w", f.Databases[0].Name, err)
		}
		if now.Unix() >= next.catalog.PausedUntil {
			f.view.Store(&next)
			return next.catalog, nil
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// Pause has every Reload wait for the next Update, but for two seconds at most.
func (f *Fleet) Pause(ctx context.Context) error {
	_, now, err := f.Store.Poll(ctx)
	if err != nil {
		return err
	}
	return f.Store.Update(ctx, func(s *catalog.State) error { s.PausedUntil = now.Unix() + 2; return nil })
}

func (f *Fleet) match(c *catalog.Catalog) []*Database {
	members := make([]*Database, len(c.Databases))
	for i, stored := range c.Databases {
		if d := f.Named(stored.Name); d != nil && sameShards(d.Shards, stored.Shards) {
			members[i] = d
		}
	}
	return members
}

// Update changes the catalog; see catalog.Store.Update. This process routes by the result at once.
func (f *Fleet) Update(ctx context.Context, change func(*catalog.State) error) (*catalog.Catalog, error) {
	if err := f.Store.Update(ctx, func(s *catalog.State) error { s.PausedUntil = 0; return change(s) }); err != nil {
		return nil, err
	}
	return f.Reload(ctx)
}

// TrustFor is how long this process relies on a reading of the catalog.
func (f *Fleet) TrustFor() time.Duration { return min(f.Trust, f.Catalog().Trust) }

// Trusts reports whether c is the newest catalog read, and recent enough that no
// rows can lie in places which it does not list.
func (f *Fleet) Trusts(c *catalog.Catalog) bool {
	v, now := f.view.Load(), time.Now()
	// The monotonic clock may stop during a suspend, and the wall clock may step back.
	age := max(now.Sub(v.asked), now.Round(0).Sub(v.asked.Round(0)))
	return v.catalog == c && age < f.TrustFor()
}

// Propagate waits until every process has either seen the changes stored so far,
// or stopped trusting its older catalog.
func (f *Fleet) Propagate(ctx context.Context) error {
	trust := f.Catalog().Trust
	select {
	case <-time.After(trust + trust/4):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Now is the time by home's clock, so that all processes agree which periods have begun.
func (f *Fleet) Now() time.Time {
	if f.Clock != nil {
		return f.Clock()
	}
	return time.Now().Add(f.view.Load().offset)
}
