// Package shardingtest gives a test a throwaway fleet of several databases:
//
//	fleet := shardingtest.New(t, shardingtest.Tables(sharding.Table{Name: "orders", Key: "user_id"}))
//
// The databases are SQLite files unless [MySQL] names a server. The package links
// mattn/go-sqlite3 in a build with cgo, and modernc.org/sqlite in one without.
package shardingtest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

// Fleet is an open cluster with a clock of its own. Tests that run in parallel can each have one.
// A method that cannot do its work fails the test, so call it on the test's goroutine.
type Fleet struct {
	*sharding.Cluster

	tb     testing.TB
	config sharding.Config
	base   func() time.Time
	ahead  atomic.Int64 // of base, in nanoseconds
}

// An Option changes what [New] makes.
type Option func(*options)

type options struct {
	databases int
	server    string
	config    sharding.Config
}

// Databases sets the number of databases, which are named db0, db1 and so on. The default is 3.
func Databases(n int) Option { return func(o *options) { o.databases = n } }

// Tables declares sharded tables, for programs without GORM's tags.
func Tables(tables ...sharding.Table) Option {
	return func(o *options) { o.config.Tables = append(o.config.Tables, tables...) }
}

// MySQL puts the databases on a MySQL or MariaDB server, under new names that start with
// shardingtest_. The DSN's options are kept, and any database that it names is left alone.
// An empty DSN means SQLite, so it can come straight from an environment variable.
func MySQL(dsn string) Option { return func(o *options) { o.server = dsn } }

// Configure changes other settings of the cluster. Driver and Databases are the fleet's to set.
// Now becomes the clock to which [Fleet.Advance] adds; it must keep running. A source given
// as IDs does not follow the fleet's clock.
func Configure(change func(*sharding.Config)) Option { return func(o *options) { change(&o.config) } }

// New makes the databases and opens a cluster on them. Both are gone when the test ends.
func New(tb testing.TB, opts ...Option) *Fleet {
	tb.Helper()
	o := options{databases: 3}
	for _, apply := range opts {
		apply(&o)
	}
	cfg := o.config
	cfg.Layout = cmp.Or(cfg.Layout, idgen.Classic())
	cfg.CatalogTrust = cmp.Or(cfg.CatalogTrust, time.Second) // pruning and growth wait this long
	cfg.TableRows = cmp.Or(cfg.TableRows, 1)                 // so that a test's few rows lie in several tables
	f := &Fleet{tb: tb, base: cfg.Now}
	if f.base == nil {
		f.base = time.Now
	}
	cfg.Now = f.Now
	f.check(cfg.Layout.Validate())
	if o.databases < 1 || o.databases > cfg.Layout.Shards() {
		tb.Fatalf("shardingtest: %d databases were asked for; the layout allows 1 to %d", o.databases, cfg.Layout.Shards())
	}
	cfg.Databases = nil
	for i := range o.databases {
		d := sharding.Database{Name: fmt.Sprint("db", i)}
		cfg.Driver, d.DSN = f.newDatabase(o.server)
		cfg.Databases = append(cfg.Databases, d)
	}
	if cfg.IDs == nil {
		// A lease is refused to a clock that runs ahead of the server's, and no other process shares this fleet.
		ids, err := idgen.New(tb.Context(), idgen.Config{Layout: cfg.Layout, Worker: idgen.Fixed(0), Now: f.Now})
		f.check(err)
		tb.Cleanup(func() { f.report(ids.Close()) })
		cfg.IDs, cfg.LeaseLength = ids, 0
	}
	cluster, err := sharding.Open(tb.Context(), cfg)
	f.check(err)
	tb.Cleanup(func() { f.report(cluster.Close()) })
	f.Cluster, f.config = cluster, cfg
	return f
}

// Config returns the fleet's config, for code that opens its own cluster. That shares the clock and the source of IDs.
func (f *Fleet) Config() sharding.Config {
	cfg := f.config
	cfg.Databases, cfg.Tables = slices.Clone(cfg.Databases), slices.Clone(cfg.Tables)
	return cfg
}

// Migrate runs statements, such as CREATE TABLE, on migrations.DB.
func (f *Fleet) Migrate(statements ...string) {
	f.tb.Helper()
	db := migrations.DB(f.Cluster)
	defer db.Close()
	for _, statement := range statements {
		_, err := db.ExecContext(context.Background(), statement)
		f.check(err)
	}
}

// Now is the fleet's clock, which new IDs and periods follow, and SQL's NOW() does not.
// It runs at the usual pace, and is safe for concurrent use.
func (f *Fleet) Now() time.Time { return f.base().Add(time.Duration(f.ahead.Load())) }

// Advance moves the clock forward and makes the periods that are then due, unless NoRollover is set.
// On SQLite no transaction may be open.
func (f *Fleet) Advance(d time.Duration) {
	f.tb.Helper()
	if d < 0 {
		f.tb.Fatalf("shardingtest: the clock cannot go back by %v, since IDs only rise; to start earlier, set Now in Configure", -d)
	}
	f.ahead.Add(int64(d))
	if !f.config.NoRollover {
		f.check(migrations.Maintain(context.Background(), f.Cluster))
	}
}

// NextMonth advances the clock to the start of the next month, in UTC. That starts new
// physical tables, since a fleet's TableRows is 1 unless [Configure] sets it.
func (f *Fleet) NextMonth() {
	f.tb.Helper()
	now := f.Now().UTC()
	f.Advance(time.Date(now.Year(), now.Month()+1, 1, 0, 0, 0, 0, time.UTC).Sub(now))
}

func (f *Fleet) check(err error) {
	f.tb.Helper()
	if err != nil {
		f.tb.Fatalf("shardingtest: %v", err)
	}
}

// report lets the other cleanups run.
func (f *Fleet) report(err error) {
	if err != nil {
		f.tb.Errorf("shardingtest: clean up: %v", err)
	}
}
