package sharding

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/catalog/mint"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/engine"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/gate"
	"github.com/snowshard/snowshard/internal/txn/resolve"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Cluster is an open fleet of databases. It is safe for concurrent use, and is an [idgen.Source].
type Cluster struct {
	db     *sql.DB
	fleet  *fleet.Fleet
	engine *engine.Engine
	shared *session.Shared
	aside  *sql.DB    // for the locators
	leased *leasedIDs // nil with Config.IDs

	idChecks  singleflight.Group
	idRefusal atomic.Pointer[error] // what the last of them found

	stop    context.CancelFunc
	upkeep  sync.WaitGroup
	closing func() error
}

// Open connects to the fleet, and creates its catalog at the first use. It
// refuses a config that disagrees with the catalog. Once the catalog exists,
// only the home database must be up.
func Open(ctx context.Context, cfg Config) (*Cluster, error) {
	c, err := open(ctx, cfg)
	if err != nil {
		return nil, fmt.Errorf("sharding: %w", err)
	}
	return c, nil
}

func open(ctx context.Context, cfg Config) (*Cluster, error) {
	layoutChosen := cfg.Layout != (idgen.Layout{})
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	rules, err := cfg.rules()
	if err != nil {
		return nil, err
	}
	if err := cfg.checkDSNs(); err != nil {
		return nil, err
	}
	databases, err := cfg.databases()
	if err != nil {
		return nil, err
	}
	f, err := fleet.Open(ctx, fleet.Config{
		Driver: cfg.Driver, Databases: databases, Rules: rules, Layout: cfg.Layout, Since: cfg.Since, TableRows: int64(cfg.TableRows),
		Trust: cfg.CatalogTrust, NeedXA: cfg.Commit == Atomic && len(databases) > 1, TestClock: cfg.Now, Log: cfg.Logger,
		OneDatabase: cfg.Commit == OneDatabase, AllShards: cfg.AllShards,
		FoundRows: slices.ContainsFunc(cfg.Databases, func(d Database) bool { return dialect.CountsFoundRows(cfg.Driver, d.DSN) }),
	})
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		fleet: f,
		engine: &engine.Engine{Fleet: f, IDs: cfg.IDs, RequirePruning: cfg.RequirePruning,
			Described: describe.NewCache(),
			Limits:    operator.Limits{MaxTables: cfg.MaxTables, MaxHeldBytes: cfg.MaxHeldBytes, MaxSpillBytes: cfg.MaxSpillBytes}},
		shared: &session.Shared{Fleet: f, Mode: session.Mode(cfg.Commit), Resolver: resolve.New(f.View, f.Membership, f.Connections)},
	}
	c.shared.Trace = traceWith(cfg.Tracer, f.Dialect)
	if cfg.IDs == nil {
		c.leased = newLeasedIDs(f.Settings, f.Clock, cfg.LeaseLength)
		c.engine.IDs = c.leased
	}
	if err := f.ChangeLayout(ctx, layoutChosen, c.engine.IDs); err != nil {
		return nil, errors.Join(err, c.closeFleet())
	}
	if !cfg.NoStatementCache {
		// The server's limit is shared by all its clients.
		c.shared.Kept.Limit.Store(int64(min(session.MaxKept, f.Dialect.MaxPrepared/8)))
	}
	if !cfg.NoRollover {
		c.engine.CatchUp = func(ctx context.Context) error { return ddl.CatchUp(ctx, f) }
	}
	c.closing = sync.OnceValue(c.close)
	c.db = sql.OpenDB(connector{c.engine, c.shared, c.closing})
	c.lendToLocators()
	c.startUpkeep(ctx, !cfg.NoRecovery)
	return c, nil
}

// lendToLocators gives them connections that the app's limits and transactions do not concern.
func (c *Cluster) lendToLocators() {
	c.aside = sql.OpenDB(connector{c.engine, c.shared, func() error { return nil }})
	c.aside.SetMaxIdleConns(8)
	c.aside.SetConnMaxIdleTime(time.Minute)
	locators := c.fleet.Locators
	locators.Direct = func(ctx context.Context, d *fleet.Database) (context.Context, *sql.DB) {
		return engine.Options{Database: d.Name, Direct: true, Once: true}.In(ctx), c.aside
	}
	if !c.fleet.Dialect.InProcess() {
		locators.Gate = gate.Pass
	}
}

// DB returns the handle through which SQL is routed. Its pool settings count
// outer connections, which borrow a connection to a database while they need it.
func (c *Cluster) DB() *sql.DB { return c.db }

// Layout returns the layout of the fleet's IDs.
func (c *Cluster) Layout() idgen.Layout { return c.fleet.View.Catalog().IDLayout() }

// Close closes DB, gives back the worker number, and stops all background work. Closing DB does the same.
func (c *Cluster) Close() error { return cmp.Or(c.db.Close(), c.closing()) }

func (c *Cluster) close() error {
	c.stop()
	c.upkeep.Wait()
	_ = c.aside.Close() // which cannot fail
	c.shared.Drain()
	return c.closeFleet()
}

func (c *Cluster) closeFleet() (err error) {
	if c.leased != nil {
		err = c.leased.close()
	}
	return errors.Join(err, c.fleet.Close())
}

// Location is a physical table.
type Location struct{ Database, Table string }

// Locate returns the physical table that holds, or would hold, a row of a sharded table.
func (c *Cluster) Locate(table string, id idgen.ID) (Location, error) {
	var location Location
	err := c.withTable(context.Background(), table, func(cat *catalog.Catalog, t *catalog.Table) error {
		if t.NoID {
			return errNoID(t)
		}
		at, ok, err := cat.Locate(t, id)
		if !ok && err == nil {
			_, err = cat.Admit(t, id)
		}
		bound := true
		if err == nil && int64(id) < t.Old.IDs.Below {
			bound, err = cat.Bound(t, id)
		}
		if err == nil && !bound || errors.As(err, new(*catalog.FirstOld)) {
			return refusal.NoTable.Errorf(t.Name, "it has no row with the small ID %d, and one would go where its key or parent leads", id)
		} else if err != nil {
			return err
		}
		location = Location{cat.Databases[at.Database].Name, t.At(at.Slot)}
		return nil
	})
	return location, err
}

// Fill makes new IDs in a shard. To have the shard chosen, use NewID.
func (c *Cluster) Fill(ctx context.Context, shard int, ids []idgen.ID) error {
	return c.engine.IDs.Fill(ctx, shard, ids)
}

// NewID returns an ID for a new row of a sharded table. Steer is the row's parent
// if the table has a parent column, and otherwise its key; it is converted as an
// argument of a statement is. Nil spreads the rows.
//
// To say which of the two it is, name its column. A row with no parent, in a table
// that has both, takes sql.Named("user_id", 7).
func (c *Cluster) NewID(ctx context.Context, table string, steer any) (idgen.ID, error) {
	var ids [1]idgen.ID
	err := c.withTable(ctx, table, func(cat *catalog.Catalog, t *catalog.Table) error {
		if t.NoID {
			return errNoID(t)
		}
		key, parent, err := keyOrParent(t, steer)
		if err != nil {
			return err
		}
		shard, err := mint.Shard(cat, t, key, parent)
		if err != nil {
			return err
		}
		return mint.Fill(ctx, c, func() (int, error) { return c.fleet.View.Spread(), nil }, []int{shard}, ids[:])
	})
	if cat := c.fleet.View.Catalog(); err != nil && cat.Unsharded(table) {
		err = c.Fill(ctx, cat.HomeShard(), ids[:]) // for the processes that ran when it was made plain
	}
	return ids[0], err
}

func errNoID(t *catalog.Table) error {
	return refusal.Arguments.Errorf(t.Name, "the table has no ID; to see where a value of %s leads, use Cluster.Explain", t.Address())
}

func keyOrParent(t *catalog.Table, steer any) (key, parent driver.Value, err error) {
	column := cmp.Or(t.Parent, t.Key)
	if named, ok := steer.(sql.NamedArg); ok {
		column, steer = named.Name, named.Value
	}
	value, err := mint.Value(steer)
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("sharding: %s: the key or parent: %w", t.Name, err)
	case column == "" && value != nil:
		return nil, nil, refusal.Arguments.Errorf(t.Name, "the table has no key or parent; pass nil")
	case strings.EqualFold(column, t.Parent):
		return nil, value, nil
	case strings.EqualFold(column, t.Key):
		return value, nil, nil
	}
	return nil, nil, refusal.Arguments.Errorf(t.Name, "%s is neither the table's key nor its parent; name one of those", column)
}

// withTable calls do again under the newest catalog if an older one had no place for it.
func (c *Cluster) withTable(ctx context.Context, name string, do func(*catalog.Catalog, *catalog.Table) error) error {
	c.fleet.Freshness.Wake(ctx)
	cat, t, err := c.fleet.View.Table(ctx, name)
	if err != nil {
		return err
	}
	err = do(c.fleet.Locators.Reader(ctx, cat), t)
	if use := (*catalog.FirstOld)(nil); errors.As(err, &use) {
		if err := c.fleet.Locators.Admit(ctx, use); err != nil {
			return err
		}
	} else if !errors.Is(err, catalog.ErrNoPlace) && !errors.Is(err, catalog.ErrUnlocated) {
		return err
	}
	if newest, failed := c.fleet.View.ReloadForStatement(ctx); failed == nil && newest != cat {
		return c.withTable(ctx, name, do)
	}
	return err
}
