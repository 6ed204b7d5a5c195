package fleet

import (
	"context"
	"database/sql"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/snowshard/snowshard/internal/catalog"
)

// View is a process's knowledge of the catalog, and its way to change it.
type View struct {
	*Settings
	clock *Clock

	latest    atomic.Pointer[reading]
	reloading chan struct{}      // holds a token during a reload
	lifting   singleflight.Group // of a split's fence
	turn      atomic.Uint64      // of Spread
}

// reading is what the catalog showed at one moment.
type reading struct {
	catalog *catalog.Catalog
	members []*Database // by the catalog's index; nil where the config lacks one
	asked   time.Time   // taken before the reading, so that its age errs on the long side
	paused  bool        // an adoption is renaming tables
	fenced  bool        // a split is, and has not run out of time
}

// Catalog returns the newest catalog that this process has read.
func (v *View) Catalog() *catalog.Catalog { return v.latest.Load().catalog }

// Reload reads the catalog. The result is at least as new as the call. While an
// adoption renames tables, it waits for the catalog that lists them.
func (v *View) Reload(ctx context.Context) (*catalog.Catalog, error) {
	return v.reload(func(since time.Time) (*reading, error) { return v.read(ctx, since) }, ctx.Done())
}

// statementPatience bounds what a statement waits for a database that hangs, when it needs the catalog.
const statementPatience = 3 * time.Second

// ReloadForStatement is Reload, except that it soon gives up on a home that hangs. It also
// waits out the fence of a split, and lifts one that has lapsed.
func (v *View) ReloadForStatement(ctx context.Context) (*catalog.Catalog, error) {
	return v.ReloadYielding(ctx, func(string) {})
}

// ReloadYielding is ReloadForStatement for a caller whose locks could keep a fence from being lifted. Yield must free those in the source.
func (v *View) ReloadYielding(ctx context.Context, yield func(source string)) (*catalog.Catalog, error) {
	return v.reload(func(since time.Time) (*reading, error) {
		patient, cancel := context.WithTimeout(ctx, statementPatience)
		defer cancel()
		r, err := v.read(patient, since)
		if err != nil || !r.catalog.Split.Copying() {
			return r, err
		}
		waiting := *r
		// After a decision the catalog is read again, since it may have gone the other way.
		waiting.paused = r.paused || r.catalog.Split.FencedUntil != 0
		if !r.fenced && r.catalog.Split.Attempt != 0 {
			yield(r.catalog.Split.From)
			_, err, _ = v.lifting.Do(fmt.Sprint(r.catalog.Version), func() (any, error) {
				ctx, cancel := context.WithTimeout(v.Life, statementPatience)
				defer cancel()
				return nil, v.LiftFence(ctx, r.catalog)
			})
		}
		return &waiting, err
	}, ctx.Done())
}

// pausePoll is how often the catalog is read during a pause, by all waiters together.
const pausePoll = 20 * time.Millisecond

func (v *View) reload(read func(since time.Time) (*reading, error), done <-chan struct{}) (*catalog.Catalog, error) {
	var paused *reading
	for since := time.Now(); ; {
		r, err := read(since)
		switch {
		case err != nil && paused != nil && len(paused.catalog.Adopting) > 0:
			return nil, fmt.Errorf("tables are being renamed; if that has stopped, run %s: %w", adoptCommand(paused.catalog.Adopting), err)
		case err != nil:
			return nil, fmt.Errorf("read the catalog in %s: %w", v.Databases[catalog.Home].Name, err)
		case !r.paused:
			return r.catalog, nil
		}
		paused, since = r, time.Now()
		select {
		case <-time.After(pausePoll):
		case <-done:
		}
	}
}

// ReloadThen reads the catalog, and then spares other work a dial by lending it that connection to home. It waits out no pause.
func (v *View) ReloadThen(ctx context.Context, do func(home *sql.Conn) error) error {
	var conn *sql.Conn
	_, err := v.readBy(ctx, time.Now(), func(home *Database, ctx context.Context, read func(*sql.Conn) error) (err error) {
		if conn, err = home.Admin.Conn(ctx); err != nil {
			return err
		}
		return home.inRole(ctx, conn, false, read)
	})
	if conn != nil {
		defer conn.Close()
	}
	switch {
	case err != nil:
		return err
	case conn == nil: // it has shared another's reading
		return v.Databases[catalog.Home].OnCurrent(ctx, do)
	}
	return do(conn)
}

// Age is how long ago the newest reading was asked for.
func (v *View) Age() time.Duration { return age(v.latest.Load().asked) }

// read returns a reading that was asked for after since. Callers that arrive together share one.
func (v *View) read(ctx context.Context, since time.Time) (*reading, error) {
	return v.readBy(ctx, since, (*Database).OnCurrent)
}

// connector is OnCurrent, OnPrimary or the like.
type connector func(*Database, context.Context, func(*sql.Conn) error) error

func (v *View) readBy(ctx context.Context, since time.Time, on connector) (*reading, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case v.reloading <- struct{}{}:
		defer func() { <-v.reloading }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	var next reading
	if old := v.latest.Load(); old != nil {
		if old.asked.After(since) {
			return old, nil
		}
		next = *old
	}
	next.asked = time.Now()
	err := v.onStore(ctx, on, func(store catalog.Store) error {
		version, now, err := store.Poll(ctx)
		if err != nil {
			return err
		}
		if next.catalog == nil || version != next.catalog.Version {
			if next.catalog, err = store.Load(ctx); err != nil {
				return err
			}
			next.members = v.match(next.catalog)
		}
		v.clock.observe(next.catalog, now)
		next.paused = pending(next.catalog.PausedUntil, now)
		next.fenced = next.catalog.Split.Copying() && pending(next.catalog.Split.FencedUntil, now)
		return nil
	})
	if err != nil {
		return nil, err
	}
	v.latest.Store(&next)
	return &next, nil
}

// pending reports whether a deadline of a few seconds is still to come. One that is much further off was set before home's clock fell back.
func pending(deadline int64, now time.Time) bool {
	return now.Unix() < deadline && deadline < now.Add(time.Minute/2).Unix()
}

func (v *View) onStore(ctx context.Context, on connector, do func(catalog.Store) error) error {
	if v.CatalogFile != "" {
		return do(v.Store)
	}
	return on(v.Databases[catalog.Home], ctx, func(conn *sql.Conn) error { return do(v.Store.On(conn)) })
}

func (v *View) match(c *catalog.Catalog) []*Database {
	members := make([]*Database, len(c.Databases))
	for i, stored := range c.Databases {
		if d := v.Named(stored.Name); d != nil && d.matches(c, stored) {
			members[i] = d
		}
	}
	return members
}

// Update changes the catalog, and ends any pause; see catalog.Store.Update. This process routes by the result at once.
func (v *View) Update(ctx context.Context, change func(*catalog.State) error) (*catalog.Catalog, error) {
	err := v.onStore(ctx, (*Database).OnPrimary, func(store catalog.Store) error {
		return store.Update(ctx, func(s *catalog.State) error { s.PausedUntil = 0; return change(s) })
	})
	if err != nil {
		return nil, err
	}
	return v.Reload(ctx)
}
