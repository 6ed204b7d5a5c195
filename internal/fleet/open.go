package fleet

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// openPatience bounds the wait at Open for a database other than home.
const openPatience = 10 * time.Second

// Open reads the catalog, creating it at a fleet's first use, and refuses a
// config that disagrees with it. After the first use only home must be up.
func Open(ctx context.Context, cfg Config) (*Fleet, error) {
	for _, rule := range cfg.Rules {
		if rule.Reference {
			cfg.References = append(cfg.References, rule.Name)
		}
	}
	cfg.Rules = slices.DeleteFunc(slices.Clone(cfg.Rules), func(rule catalog.Rule) bool { return rule.Reference })
	f := newFleet(cfg)
	err := f.open(ctx)
	if err == nil {
		err = f.migrate(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	f.Membership.followMove(ctx)
	go f.Freshness.keepConfirmed()
	for _, d := range f.Databases {
		go d.Primary.keepFollowing(f.Life)
	}
	return f, nil
}

func (f *Fleet) open(ctx context.Context) error {
	if err := f.openStore(ctx); err != nil {
		return fmt.Errorf("database %s: %w", f.Databases[0].Name, err)
	}
	c, err := f.View.Reload(ctx)
	if absent := errors.Is(err, catalog.ErrAbsent); mustExist(ctx) && (absent || err == nil && !c.Enrolled) {
		return fmt.Errorf("database %s: %w", f.Databases[0].Name, errNoFleet)
	} else if absent {
		c, err = f.create(ctx)
	}
	if err != nil {
		return err
	}
	if err := f.agrees(c); err != nil {
		return err
	}
	if !c.Enrolled {
		if err := f.enrollFirst(ctx); err != nil {
			return err
		}
	}
	if err := f.learnFoundRows(ctx); err != nil {
		return fmt.Errorf("database %s: %w", f.Databases[0].Name, err)
	}
	return Each(f.Databases, func(i int, d *Database) error {
		if c.Retired(c.Index(d.Name)) {
			return nil
		}
		patient, cancel := context.WithTimeout(ctx, openPatience)
		defer cancel()
		err := f.Membership.Verify(patient, d)
		if err == nil && c.Enrolled && c.Index(d.Name) >= 0 {
			f.Membership.addTokens(patient, d)
		}
		var unfit dialect.Unfit
		refused := errors.As(err, &unfit) || dialect.IsFromServer(err) && !dialect.IsUnavailable(err)
		if err == nil || i == 0 || f.Dialect.InProcess() || ctx.Err() != nil || refused {
			return err
		}
		f.Connections.dialled(ctx, &d.Primary, err)
		f.Log.WarnContext(ctx, "snowshard: database does not answer; it will be checked at first use", "database", d.Name, "error", err)
		return nil
	})
}

func (s *Settings) openStore(ctx context.Context) (err error) {
	home := s.Databases[0]
	if err = s.detect(ctx); err != nil {
		return err
	}
	var connector driver.Connector = checked{&home.Primary}
	if home.inProcess {
		// A user's open transaction locks the whole of home's file, so the catalog has its own.
		path, err := sqliteFile(ctx, home)
		if err != nil {
			return err
		}
		s.CatalogFile = path + ".catalog"
		if _, err := os.Stat(s.CatalogFile); mustExist(ctx) && errors.Is(err, os.ErrNotExist) {
			return errNoFleet
		}
		if connector, err = home.SideFile(s.CatalogFile); err != nil {
			return err
		}
	}
	s.Store = catalog.Store{DB: home.pool(connector), Dialect: s.Dialect}
	return nil
}

func sqliteFile(ctx context.Context, d *Database) (path string, err error) {
	err = d.Admin.QueryRowContext(ctx, "SELECT file FROM pragma_database_list WHERE name = 'main'").Scan(&path)
	if err == nil && path == "" {
		err = dialect.Unfit("an in-memory SQLite database is not shared among connections; use a file in a temporary folder")
	}
	return path, err
}

// create makes the catalog, if no database belongs to a fleet already.
func (f *Fleet) create(ctx context.Context) (*catalog.Catalog, error) {
	state := catalog.State{
		Format: catalog.Format, Fleet: catalog.NewFleetName(), Layout: catalog.Layout(f.Layout), Trust: f.Trust,
		Writable: len(f.Databases), Dealt: f.AllShards,
	}
	entries, err := Entries(state, f.Databases)
	if err != nil {
		return nil, err
	}
	state.Grow(entries...)
	if err := f.checkAllShards(&state); err != nil {
		return nil, err
	}
	err = Each(f.Databases, func(_ int, d *Database) error {
		found, err := f.Membership.inspect(ctx, d)
		if err != nil {
			return err
		}
		return found.check("", d.Name, false)
	})
	if err != nil {
		// Another process may have founded the fleet since the catalog was read.
		if c, again := f.View.Reload(ctx); again == nil {
			return c, nil
		}
		return nil, err
	}
	if err := f.View.onStore(ctx, (*Database).OnPrimary, func(store catalog.Store) error { return store.Create(ctx, state) }); err != nil {
		return nil, fmt.Errorf("create the catalog in %s: %w", f.Databases[0].Name, err)
	}
	return f.View.Reload(ctx)
}

// enrollFirst goes one database at a time, so that of two names with one DSN the later is refused.
func (f *Fleet) enrollFirst(ctx context.Context) error {
	members, err := f.View.Members()
	if err != nil {
		return err
	}
	for _, d := range members {
		if err := f.Membership.Enroll(ctx, d); err != nil {
			return fmt.Errorf("database %s: %w", d.Name, err)
		}
	}
	_, err = f.View.Update(ctx, func(s *catalog.State) error { s.Enrolled = true; return nil })
	return err
}

func (s *Settings) agrees(c *catalog.Catalog) error {
	if home := c.Databases[catalog.Home].Name; home != s.Databases[0].Name {
		return fmt.Errorf("the config lists %s first but the fleet's home is %s; list that first", s.Databases[0].Name, home)
	}
	var listed []catalog.Database
	for _, d := range s.Databases {
		if c.Index(d.Name) >= 0 && !c.Dealt {
			listed = append(listed, d.Database)
		}
	}
	if err := catalog.ValidateShards(s.Layout, listed); err != nil {
		return err
	}
	for i, stored := range c.Databases {
		d := s.Named(stored.Name)
		if c.Retired(i) {
			continue
		}
		if d == nil {
			return fmt.Errorf("database %s is in the catalog but missing from the config; add it", stored.Name)
		}
		if !d.matches(c, stored) {
			return fmt.Errorf("database %s owns shards %v in the catalog but %v in the config; "+
				"a shard never changes its database except by a split, so restore the order or Shards",
				d.Name, stored.Shards, d.Shards)
		}
	}
	for _, rule := range s.Rules {
		if t := c.Table(rule.Name); t != nil {
			if err := t.Agrees(rule); err != nil {
				return err
			}
		}
	}
	return s.checkAllShards(&c.State)
}

func (s *Settings) checkAllShards(state *catalog.State) error {
	if all := s.Layout.Shards(); s.AllShards && len(state.Ring) < all {
		return fmt.Errorf("AllShards is set, but the fleet's databases own %d of the layout's %d shards; "+
			"it deals them only at the founding, to databases that list no Shards, so take it out", len(state.Ring), all)
	}
	return nil
}

// matches reports whether the config gives a database the shards that it has, or has had before a split.
func (d *Database) matches(c *catalog.Catalog, stored catalog.Database) bool {
	return c.Dealt && d.ByPosition || len(stored.Shards) == 0 ||
		slices.Equal(slices.Sorted(slices.Values(d.Shards)), slices.Sorted(slices.Values(stored.Shards)))
}
