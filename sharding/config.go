package sharding

import (
	"cmp"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// Config describes a cluster. Only Driver and Databases are required.
type Config struct {
	// Driver is the registered driver and the dialect: "mysql", "sqlite3" (mattn/go-sqlite3)
	// or "sqlite" (modernc.org/sqlite).
	Driver string
	// Databases lists the fleet. The first is home, which also holds the
	// unsharded tables and the catalog.
	Databases []Database
	// AllShards deals out all the layout's shards when the fleet is founded, to the databases that list
	// no Shards. Each can then be split, and none can be added with migrations.Activate.
	AllShards bool
	// Tables declares sharded tables for programs without GORM. A table that
	// is in the catalog need not be listed.
	Tables []Table
	// Layout is the layout of IDs. Zero is idgen.Classic.
	Layout idgen.Layout
	// IDs makes new IDs, and is not closed by the cluster. Nil is a generator
	// with a worker number leased from the catalog.
	IDs idgen.Source
	// LeaseLength is the length of that lease. New rows get IDs for at least two
	// thirds of it while home is down, and a killed process keeps its worker
	// number for all of it. Zero is 30 seconds, and over 50 minutes is 50 minutes.
	LeaseLength time.Duration
	// Since lies in the first period of a newly declared table. Zero is the present.
	Since time.Time
	// TableRows is the size, in one database, that a physical table of the period Auto should not reach.
	// Zero is 20 million, and 1 starts a table in every month.
	TableRows int

	// Commit says how a transaction that wrote to several databases ends.
	Commit CommitMode
	// RequirePruning refuses a statement whose conditions rule out none of a
	// sharded table's physical tables, unless its context is from AllowUnpruned.
	RequirePruning bool
	// NoRollover stops this process from making coming periods, for a user with
	// no DDL privilege. Something else must then call migrations.Maintain.
	NoRollover bool
	// NoRecovery stops this process from finishing prepared branches in the
	// background, for tools that must change nothing. Some other process must.
	NoRecovery bool
	// NoStatementCache stops routed statements from being kept prepared, for
	// proxies that cannot hold them.
	NoStatementCache bool
	// CatalogTrust is how long a process goes on with a catalog that no database
	// has confirmed, and so how long growth and retention wait for other
	// processes. Zero is 10 seconds. The value at a fleet's first Open is stored,
	// and later configs can only shorten it for their own process.
	CatalogTrust time.Duration
	// MaxTables bounds the physical tables that one statement touches. Zero is 32,768.
	MaxTables int
	// MaxHeldBytes bounds the rows that one statement holds in memory to carry them
	// between databases. Zero is 12 MiB. They are sent to a server in one statement, so
	// three quarters of the servers' smallest max_allowed_packet bounds them too.
	MaxHeldBytes int
	// MaxSpillBytes bounds the rows beyond those, which go into temporary tables on a server. Zero is 1 GiB.
	MaxSpillBytes int

	// Logger is told of leases, fallbacks, rollover and recovery. Nil is silent.
	Logger *slog.Logger
	// Tracer sees each physical statement. Nil is off.
	Tracer Tracer
	// Now replaces the clock, for tests. Nil is the home server's clock for
	// periods, and this machine's for IDs.
	Now func() time.Time

	registered string // Driver as it was given; withDefaults leaves the dialect there
}

// Database is one database of the fleet.
type Database struct {
	// Name is how the catalog, errors and WithDatabase know the database.
	Name string
	DSN  string
	// Connector is used instead of DSN. The cluster does not close it.
	Connector driver.Connector
	// Shards are the shard numbers that the database owns. Nil is its index in
	// Config.Databases or, with AllShards and after a split, what the catalog says.
	Shards []int
	// Replicas are the DSNs of read replicas; see WithReplica.
	Replicas []string
}

// Table is the rule of a sharded table, or declares a reference table, as the snowflake tags give it.
type Table struct {
	// Name is the logical name, which SQL uses.
	Name string
	// ID is the column that holds the Snowflake ID. Empty is "id".
	ID string
	// Key is a column whose hash chooses the shard of a new row.
	Key string
	// Parent is a column that holds the ID of another row, whose shard a new row takes.
	Parent string
	// Period is the span of one physical table. Empty is Auto for a new table, or NoPeriod with NoID,
	// and what the catalog has for an existing one. That can change between Auto and Month.
	Period Period
	// LocalUnique accepts unique indexes that hold within one physical table only.
	LocalUnique bool
	// NoID declares a table without a Snowflake ID. It has no periods, and either Key or Parent places its rows.
	NoID bool
	// MutableKey and MutableParent let that column be changed to any value. Lookups by it read one more table.
	MutableKey, MutableParent bool
	// Reference declares an unsharded table of which every database has a copy. It takes no other field but Name.
	Reference bool
}

// Period is the span of time, in UTC, that one physical table holds.
type Period string

// The sizes of a period.
const (
	// Auto starts a new physical table, with a month, only when the last is large: see Config.TableRows.
	// A table has the name of its first month.
	Auto  Period = "auto"
	Day   Period = "day"   // orders_20261225
	Month Period = "month" // orders_202612
	Year  Period = "year"  // orders_2026
	// NoPeriod keeps one physical table in each database.
	NoPeriod Period = "none" // users_all
)

// CommitMode says how a transaction that wrote to several databases ends.
type CommitMode int

const (
	// Atomic commits on all databases or on none, through XA. SQLite has no
	// two-phase commit, so there it is BestEffort.
	Atomic CommitMode = iota
	// OneDatabase refuses a write to a second database.
	OneDatabase
	// BestEffort commits one database after another. If only some commit, the
	// error is a *PartialCommitError.
	BestEffort
)

// withDefaults checks the settings that need no database.
func (c Config) withDefaults() (Config, error) {
	if c.Layout == (idgen.Layout{}) {
		c.Layout = idgen.Classic()
	}
	if err := c.Layout.Validate(); err != nil {
		return c, err
	}
	c.registered, c.Driver = c.Driver, dialect.OfDriver(c.Driver)
	switch {
	case c.Driver != dialect.MySQLDriver && c.Driver != dialect.SQLiteDriver:
		return c, fmt.Errorf("unknown Driver %q; use %q or %q, or %q for SQLite without cgo",
			c.Driver, dialect.MySQLDriver, dialect.SQLiteDriver, dialect.PureSQLiteDriver)
	case len(c.Databases) == 0:
		return c, errors.New("the config lists no database")
	case c.Commit < Atomic || c.Commit > BestEffort:
		return c, fmt.Errorf("unknown Commit mode %d", c.Commit)
	case c.MaxTables < 0 || c.MaxHeldBytes < 0 || c.MaxSpillBytes < 0:
		return c, errors.New("MaxTables, MaxHeldBytes and MaxSpillBytes cannot be negative")
	case c.TableRows < 0:
		return c, errors.New("TableRows cannot be negative")
	case c.LeaseLength != 0 && c.LeaseLength < time.Second:
		return c, fmt.Errorf("LeaseLength is %v; use at least 1s", c.LeaseLength)
	case c.LeaseLength != 0 && c.IDs != nil:
		return c, errors.New("LeaseLength has no effect on Config.IDs; set the length where that source is made")
	case c.CatalogTrust != 0 && c.CatalogTrust < 50*time.Millisecond:
		return c, fmt.Errorf("CatalogTrust is %v; use at least 50ms", c.CatalogTrust)
	}
	if ids, ok := c.IDs.(interface{ Layout() idgen.Layout }); ok && !ids.Layout().Equal(c.Layout) {
		return c, fmt.Errorf("IDs has the layout %v but Layout is %v; set both alike", ids.Layout(), c.Layout)
	}
	c.CatalogTrust = cmp.Or(c.CatalogTrust, 10*time.Second)
	c.TableRows = cmp.Or(c.TableRows, 20_000_000)
	c.MaxTables = cmp.Or(c.MaxTables, 32768)
	c.MaxHeldBytes = cmp.Or(c.MaxHeldBytes, 12<<20)
	c.MaxSpillBytes = cmp.Or(c.MaxSpillBytes, 1<<30)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	return c, nil
}

func (c Config) rules() (rules []catalog.Rule, _ error) {
	for i, t := range c.Tables {
		if slices.ContainsFunc(c.Tables[:i], func(other Table) bool { return strings.EqualFold(other.Name, t.Name) }) {
			return nil, fmt.Errorf("table %s is listed twice", t.Name)
		}
		declared := catalog.Declared[Period](t)
		if err := declared.Validate(); err != nil {
			return nil, err
		}
		rules = append(rules, declared.Rule())
	}
	return rules, nil
}

func (c Config) databases() ([]*fleet.Database, error) {
	owners := make([]catalog.Database, len(c.Databases))
	var listed []catalog.Database
	connectors := make([][]driver.Connector, len(c.Databases))
	for i, d := range c.Databases {
		if d.Name == "" || len(d.Name) > 255 {
			return nil, fmt.Errorf("database %d of the config needs a name of 1 to 255 bytes", i+1)
		}
		if slices.ContainsFunc(owners[:i], func(o catalog.Database) bool { return o.Name == d.Name }) {
			return nil, fmt.Errorf("database %s is listed twice", d.Name)
		}
		owners[i] = catalog.Database{Name: d.Name, Shards: slices.Clone(d.Shards)}
		if len(d.Shards) == 0 {
			owners[i].Shards = []int{i}
		} else {
			listed = append(listed, owners[i])
		}
		var err error
		if connectors[i], err = d.connectors(c.registered); err != nil {
			return nil, fmt.Errorf("database %s: %w", d.Name, err)
		}
	}
	// Only the catalog can tell whether a position stands for a shard.
	if err := catalog.ValidateShards(c.Layout, listed); err != nil {
		return nil, err
	}
	databases := make([]*fleet.Database, len(owners))
	for i, o := range owners {
		databases[i] = fleet.NewDatabase(c.registered, o.Name, o.Shards, connectors[i][0], connectors[i][1:])
		databases[i].ByPosition, databases[i].DSN = len(c.Databases[i].Shards) == 0, c.Databases[i].DSN
	}
	return databases, nil
}

// connectors returns the primary's connector, then the replicas'.
func (d Database) connectors(driverName string) ([]driver.Connector, error) {
	if (d.DSN == "") == (d.Connector == nil) {
		return nil, errors.New("set either DSN or Connector")
	}
	all, dsns := []driver.Connector{d.Connector}, d.Replicas
	if d.Connector == nil {
		all, dsns = nil, append([]string{d.DSN}, dsns...)
	}
	for _, dsn := range dsns {
		connector, err := fleet.Connector(driverName, dsn)
		if err != nil {
			return nil, err
		}
		all = append(all, connector)
	}
	return all, nil
}
