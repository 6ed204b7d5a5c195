package fleet

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// Database is one database of the config.
type Database struct {
	catalog.Database
	// ByPosition is set if the config lists no shards, and Shards is its position there.
	ByPosition bool
	// DSN is empty if the config gives a connector. It holds a password.
	DSN string
	// Admin gives direct connections, for DDL and upkeep. To a server, each is newly dialled.
	Admin    *sql.DB
	Primary  Endpoint
	Replicas []*Endpoint

	view        *View
	inProcess   bool   // is a SQLite file
	registered  string // the driver's own name
	wasWritable atomic.Bool
}

// NewDatabase connects to nothing yet.
func NewDatabase(driverName, name string, shards []int, primary driver.Connector, replicas []driver.Connector) *Database {
	d := &Database{Database: catalog.Database{Name: name, Shards: shards}}
	d.registered, d.inProcess = driverName, dialect.OfDriver(driverName) == dialect.SQLiteDriver
	d.Primary.name, d.Primary.database, d.Primary.connector = name, d, primary
	d.Admin = d.pool(checked{&d.Primary})
	for _, connector := range replicas {
		d.Replicas = append(d.Replicas, &Endpoint{name: name + " (replica)", database: d, connector: connector})
	}
	return d
}

// Connections opens the connections of users' statements, and looks after those that fail or are abandoned.
type Connections struct {
	*Settings
	membership *Membership
}

// Connect opens a connection for users' statements. A database that was down
// at Open shows first that it is the right one.
func (c *Connections) Connect(ctx context.Context, d *Database) (conn driver.Conn, server *Server, err error) {
	err = c.membership.Verified(ctx, d)
	if err == nil {
		conn, server, err = d.Primary.dial(ctx)
	}
	d.Primary.servers.used.Store(true)
	c.dialled(ctx, &d.Primary, err)
	return conn, server, err
}

// Verified is Verify, unless that has succeeded before.
func (m *Membership) Verified(ctx context.Context, d *Database) error {
	if d.Primary.verified.Load() {
		return nil
	}
	return m.Verify(ctx, d)
}

// replicaPatience bounds the wait for a replica, since the primary can answer instead.
const replicaPatience = 2 * time.Second

// ConnectReplica opens a connection to one of d's replicas, or returns nil if none answers.
func (c *Connections) ConnectReplica(ctx context.Context, d *Database) (driver.Conn, *Endpoint) {
	first := rand.IntN(len(d.Replicas))
	for i := range d.Replicas {
		r := d.Replicas[(first+i)%len(d.Replicas)]
		if r.Down() {
			continue
		}
		patient, cancel := context.WithTimeout(ctx, replicaPatience)
		conn, _, err := r.dial(patient)
		cancel()
		c.dialled(ctx, r, err)
		if err == nil {
			return conn, r
		}
		c.Log.WarnContext(ctx, "snowshard: replica passed over", "database", d.Name, "error", err)
	}
	return nil, nil
}

// Connector returns a connector for a DSN of a registered driver.
func Connector(driverName, dsn string) (driver.Connector, error) {
	if !slices.Contains(sql.Drivers(), driverName) {
		return nil, fmt.Errorf("no driver %q is registered; import its package", driverName)
	}
	// The driver's error can quote any part of a malformed DSN, the password too.
	malformed := errors.New("the DSN is malformed; write it as user:password@tcp(host:3306)/database?option=value")
	if dialect.MisplacesPassword(driverName, dsn) {
		return nil, malformed
	}
	dsn = withBusyTimeout(driverName, dsn)
	db, err := sql.Open(driverName, dsn)
	if err != nil {
		return nil, malformed
	}
	defer db.Close()
	if d, ok := db.Driver().(driver.DriverContext); ok {
		return d.OpenConnector(dsn)
	}
	return dsnConnector{db.Driver(), dsn}, nil
}

type dsnConnector struct {
	driver driver.Driver
	dsn    string
}

func (c dsnConnector) Connect(context.Context) (driver.Conn, error) { return c.driver.Open(c.dsn) }
func (c dsnConnector) Driver() driver.Driver                        { return c.driver }
