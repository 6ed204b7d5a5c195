// Package fleet is a process's contact with its databases and their catalog.
// The driver, the migrations and the GORM plugin share one Fleet, whose parts each build on those before:
//
//   - Settings are fixed once Open has returned, and every part embeds them.
//   - Clock bounds the present time.
//   - View reads and changes the catalog.
//   - Membership checks that each DSN leads to the database that the catalog means.
//   - Freshness tells whether the view is recent enough to route by, and makes changes wait until all views are.
//   - Connections dials for users' statements, watches servers that fail, and kills what is abandoned.
//   - Locators knows the shards of old IDs.
//   - Timestamps knows which tables store the time by themselves.
//
// Code that needs one or two parts takes just those.
package fleet

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// Config is a checked sharding.Config.
type Config struct {
	Driver string
	// Databases are those of the config, home first. Some may await activation, or be retired.
	Databases []*Database
	// Rules are the config's tables, created or not.
	Rules []catalog.Rule
	// References names those that are reference tables. Open takes them out of Rules.
	References []string
	Layout     idgen.Layout
	Since      time.Time
	Trust      time.Duration
	// TableRows is the size that a physical table of the period Auto should not reach.
	TableRows int64
	// AllShards deals out the whole layout at the founding.
	AllShards bool
	// NeedXA asks that every database allow the recovery of prepared branches.
	NeedXA bool
	// OneDatabase is set if a transaction may write to one database only.
	OneDatabase bool
	// FoundRows is set under clientFoundRows, where an upsert that changes nothing counts as an insert does.
	FoundRows bool
	// TestClock, if set, replaces the clocks of home and of this process.
	TestClock func() time.Time
	Log       *slog.Logger
}

// Settings are the config, and what Open has learned.
type Settings struct {
	Config
	// Dialect is home's. The other databases read SQL alike.
	Dialect dialect.Dialect
	// Store reaches the catalog on connections of its own.
	Store catalog.Store
	// CatalogFile is the path of the catalog on SQLite, and empty otherwise.
	CatalogFile string
	// Life ends at Close.
	Life context.Context

	home           dialect.Server  // as Open found it
	options        dialect.Options // home's, if the fleet hasConnectors
	knowsFoundRows bool
}

// Fleet and its parts are safe for concurrent use.
type Fleet struct {
	*Settings
	Clock       *Clock
	View        *View
	Membership  *Membership
	Freshness   *Freshness
	Connections *Connections
	Locators    *Locators
	Timestamps  *Timestamps

	end context.CancelFunc
}

func newFleet(cfg Config) *Fleet {
	s := &Settings{Config: cfg}
	f := &Fleet{Settings: s, Clock: &Clock{given: cfg.TestClock}}
	s.Life, f.end = context.WithCancel(context.Background())
	f.View = &View{Settings: s, clock: f.Clock, reloading: make(chan struct{}, 1)}
	f.Membership = &Membership{Settings: s, view: f.View}
	f.Freshness = &Freshness{Settings: s, view: f.View, membership: f.Membership}
	f.Connections = &Connections{Settings: s, membership: f.Membership}
	f.Locators = newLocators(s, f.View, f.Freshness)
	f.Timestamps = &Timestamps{Settings: s, view: f.View}
	for _, d := range cfg.Databases {
		d.view = f.View
	}
	return f
}

// Of returns the fleet behind Cluster.DB.
func Of(db *sql.DB) *Fleet { return db.Driver().(interface{ Fleet() *Fleet }).Fleet() }

// Named returns the config's database of that name, active or not, or nil.
func (s *Settings) Named(name string) *Database {
	if i := slices.IndexFunc(s.Databases, func(d *Database) bool { return d.Name == name }); i >= 0 {
		return s.Databases[i]
	}
	return nil
}

// Entries returns the catalog's entries for databases that join a fleet, which may have none yet. Where shards are
// dealt, those with none listed get unowned ones: at the founding all of those, and later one each.
func Entries(s catalog.State, joining []*Database) ([]catalog.Database, error) {
	var (
		entries, dealt []catalog.Database
		layout         = idgen.Layout(s.Layout)
	)
	for _, d := range joining {
		if s.Dealt && d.ByPosition {
			dealt = append(dealt, catalog.Database{Name: d.Name})
		} else {
			entries = append(entries, d.Database)
		}
	}
	taken := slices.Concat(s.Databases, entries)
	if err := catalog.ValidateShards(layout, taken); err != nil || dealt == nil {
		return entries, err
	}
	unowned := catalog.Unowned(s.Layout, taken)
	if len(unowned) < len(dealt) {
		return nil, fmt.Errorf("the layout has %d shards that no database owns, too few for %d more databases; "+
			"hand over those of an active one with snowshard split", len(unowned), len(dealt))
	}
	if len(s.Databases) > 0 {
		unowned = unowned[:len(dealt)]
	}
	catalog.Deal(unowned, dealt)
	position := func(e catalog.Database) int {
		return slices.IndexFunc(joining, func(d *Database) bool { return d.Name == e.Name })
	}
	entries = append(entries, dealt...)
	slices.SortFunc(entries, func(a, b catalog.Database) int { return position(a) - position(b) })
	return entries, nil
}

// Each calls do for every database that is not nil, in parallel, and joins the errors under their names.
func Each(databases []*Database, do func(i int, d *Database) error) error {
	errs := make([]error, len(databases))
	var wg sync.WaitGroup
	for i, d := range databases {
		if d == nil {
			continue
		}
		wg.Go(func() {
			if err := do(i, d); err != nil {
				errs[i] = fmt.Errorf("database %s: %w", d.Name, err)
			}
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}

// Close closes the fleet's own connections.
func (f *Fleet) Close() error {
	f.end()
	var errs []error
	if f.Store.DB != nil {
		errs = append(errs, f.Store.DB.Close())
	}
	for _, d := range f.Databases {
		errs = append(errs, d.Admin.Close())
	}
	return errors.Join(errs...)
}
