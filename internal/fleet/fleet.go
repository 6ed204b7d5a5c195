// Package fleet is a process's contact with its databases and their catalog.
// The driver, the migrations and the GORM plugin share one Fleet.
package fleet

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// Config is a checked sharding.Config.
type Config struct {
	Driver string
	// Databases are those of the config, home first. Some may await activation, or be retired.
	Databases []*Database
	// Rules are the config's tables, created or not.
	Rules  []catalog.Rule
	Layout idgen.Layout
	Since  time.Time
	Trust  time.Duration
	// AllShards deals out the whole layout at the founding.
	AllShards bool
	// NeedXA asks that every database allow the recovery of prepared branches.
	NeedXA bool
	// OneDatabase is set if a transaction may write to one database only.
	OneDatabase bool
	// FoundRows is set under clientFoundRows, where an upsert that changes nothing counts as an insert does.
	FoundRows bool
	// Clock, if set, replaces the home server's clock.
	Clock func() time.Time
	Log   *slog.Logger
}

// Fleet is safe for concurrent use.
type Fleet struct {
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

	end       context.CancelFunc
	view      atomic.Pointer[view]
	reloading chan struct{} // holds a token during a reload
	turn      atomic.Uint64

	confirming singleflight.Group
	confirmed  atomic.Pointer[confirmation]    // the latest
	outdated   atomic.Pointer[catalog.Catalog] // a database has shown a higher version than this one's

	lifting singleflight.Group // of a split's fence

	clockUses sync.Map // of a logical table's name to its clockUse

	unclaimed sync.Map    // of *Database to the schema that it records
	relocated atomic.Bool // some database records a schema that is gone

	newlyRecorded bool // Open has made the records of the schemas
}

// Of returns the fleet behind Cluster.DB.
func Of(db *sql.DB) *Fleet { return db.Driver().(interface{ Fleet() *Fleet }).Fleet() }

// Named returns the config's database of that name, active or not, or nil.
func (f *Fleet) Named(name string) *Database {
	if i := slices.IndexFunc(f.Databases, func(d *Database) bool { return d.Name == name }); i >= 0 {
		return f.Databases[i]
	}
	return nil
}

// Member returns the database at an index of the catalog.
func (f *Fleet) Member(index int) (*Database, error) {
	v := f.view.Load()
	if d := v.members[index]; d != nil {
		return d, nil
	}
	stored := v.catalog.Databases[index]
	shards := fmt.Sprint("with shards ", stored.Shards)
	if v.catalog.Dealt {
		shards = "with no shards"
	}
	return nil, refusal.Fleet.Errorf("",
		"database %s is active but this process's config does not match it; list it %s and restart", stored.Name, shards)
}

// Members returns the active databases, in the order of the catalog.
func (f *Fleet) Members() ([]*Database, error) {
	c := f.Catalog()
	return withoutGaps(f.byIndex(c, c.Active))
}

func withoutGaps(databases []*Database, err error) ([]*Database, error) {
	return slices.DeleteFunc(databases, func(d *Database) bool { return d == nil }), err
}

// byIndex returns the databases by their index in c, with nil for those that are not wanted.
func (f *Fleet) byIndex(c *catalog.Catalog, wanted func(index int) bool) (databases []*Database, err error) {
	databases = make([]*Database, len(c.Databases))
	for i := range databases {
		if !wanted(i) {
			continue
		}
		if databases[i], err = f.Member(i); err != nil {
			return nil, err
		}
	}
	return databases, nil
}

// Rule returns the rule of a table that the catalog or the config calls sharded.
func (f *Fleet) Rule(name string) (catalog.Rule, bool) {
	if t := f.Catalog().Table(name); t != nil {
		return t.Rule, true
	}
	for _, r := range f.Rules {
		if strings.EqualFold(r.Name, name) {
			return r, true
		}
	}
	return catalog.Rule{}, false
}

// Table returns a logical table, reading the catalog again if it seems not to exist.
func (f *Fleet) Table(ctx context.Context, name string) (*catalog.Catalog, *catalog.Table, error) {
	c := f.Catalog()
	if t := c.Table(name); t != nil {
		return c, t, nil
	}
	c, err := f.Reload(ctx)
	if err != nil {
		return nil, nil, err
	}
	if t := c.Table(name); t != nil {
		return c, t, nil
	}
	return nil, nil, NotCreated(name)
}

// NotCreated is the error for a sharded table that is not in the catalog.
func NotCreated(table string) error {
	return refusal.NoTable.Errorf(table, "%w of this name in the catalog; create it with AutoMigrate or migrations.DB, "+
		"or adopt an existing one with migrations.Adopt", catalog.ErrNoPlace)
}

// Spread returns the next shard for rows that nothing steers. It passes over
// databases that are down.
func (f *Fleet) Spread() int {
	v := f.view.Load()
	shards := v.catalog.WritableShards()
	var shard int
	for range shards {
		shard = shards[f.turn.Add(1)%uint64(len(shards))]
		if owner, _ := v.catalog.Owner(shard); v.members[owner] != nil && !v.members[owner].Primary.Down() {
			break
		}
	}
	return shard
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
