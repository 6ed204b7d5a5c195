package migrations

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/sharding"
)

// Activate gives databases of the cluster's config their tables and their share of
// new rows. No row moves. Roll the config out to every process first: one that
// lacks an active database refuses whatever could concern it.
//
// Name all new databases in one call, since each call adds a place in which a
// key's rows must be looked for. It takes a little longer than Config.CatalogTrust.
func Activate(ctx context.Context, cluster *sharding.Cluster, databases ...string) error {
	f := fleetOf(cluster)
	err := ddl.Locked(ctx, f, func(ctx context.Context, c *ddl.Coordinator) error {
		joining, err := inactive(f, databases)
		if err != nil {
			return err
		}
		if len(joining) > 0 {
			if err := addDatabases(ctx, f, c, joining); err != nil {
				return err
			}
		}
		if cat := f.View.Catalog(); cat.Writable == len(cat.Databases) {
			return nil
		}
		// No row may go there until every process would look for it there.
		if err := f.Freshness.Propagate(ctx); err != nil {
			return err
		}
		return c.Update(ctx, func(s *catalog.State) { s.Writable = len(s.Databases) })
	})
	if err != nil {
		return err
	}
	return ddl.KeepReferences(ctx, f)
}

// inactive keeps the order of the config, and passes over those that are active.
func inactive(f *fleet.Fleet, names []string) (joining []*fleet.Database, err error) {
	if len(names) == 0 {
		return nil, errors.New("migrations: name the databases to activate")
	}
	for _, name := range names {
		switch cat := f.View.Catalog(); {
		case f.Named(name) == nil:
			return nil, fmt.Errorf("migrations: database %s is not in the config; list it there, and roll that out first", name)
		case cat.Split.Copying() && slices.Contains(cat.Split.Targets(), name):
			return nil, fmt.Errorf("migrations: database %s is a target of the split of %s; finish that, or abort it", name, cat.Split.From)
		case cat.Index(name) >= 0 && !cat.Owns(cat.Index(name)):
			return nil, fmt.Errorf("migrations: database %s has been split, and takes no shards again; add a database of another name", name)
		}
	}
	if _, err := f.View.Members(); err != nil {
		return nil, err
	}
	for _, d := range f.Databases {
		if slices.Contains(names, d.Name) && f.View.Catalog().Index(d.Name) < 0 {
			joining = append(joining, d)
		}
	}
	return joining, nil
}

func addDatabases(ctx context.Context, f *fleet.Fleet, c *ddl.Coordinator, joining []*fleet.Database) error {
	cat := f.View.Catalog()
	entries, err := fleet.Entries(cat.State, joining)
	if err != nil {
		return fmt.Errorf("migrations: %w", err)
	}
	for _, d := range joining {
		if err := enroll(ctx, f, c, d); err != nil {
			return fmt.Errorf("migrations: %w", err)
		}
	}
	for _, state := range cat.Tables {
		def, err := c.Define(ctx, cat.Table(state.Name))
		if err != nil {
			return err
		}
		if err := c.CreateTables(ctx, joining, def, state.Periods(state.First, state.Last)); err != nil {
			return err
		}
		if state.Legacy != "" && !state.LegacyAtHome() {
			if err := c.CreateTables(ctx, joining, def, []string{state.Legacy}); err != nil {
				return err
			}
		}
	}
	_, err = f.View.Update(ctx, func(s *catalog.State) error {
		if s.Locators != cat.Locators {
			return errors.New("migrations: a table got its first small ID meanwhile; activate again")
		}
		s.Grow(entries...)
		return nil
	})
	return err
}

func enroll(ctx context.Context, f *fleet.Fleet, c *ddl.Coordinator, d *fleet.Database) error {
	return c.On(ctx, d, func(conn *sql.Conn) error {
		for _, t := range f.View.Catalog().Tables {
			if err := ddl.CheckNoPlainRows(ctx, f.Dialect, conn, t.Rule); err != nil {
				return err
			}
		}
		if slices.ContainsFunc(f.View.Catalog().Tables, catalog.TableState.Mutable) {
			if err := index.CreateDisplaced(ctx, f.Dialect, conn); err != nil {
				return err
			}
		}
		if f.View.Catalog().Locators && f.CatalogFile == "" {
			if _, err := conn.ExecContext(ctx, f.Locators.CreateTable()); err != nil {
				return err
			}
		}
		return f.Membership.Enroll(ctx, d)
	})
}
