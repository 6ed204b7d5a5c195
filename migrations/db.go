package migrations

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"slices"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/control"
	"github.com/snowshard/snowshard/internal/txn/textual"
	"github.com/snowshard/snowshard/sharding"
)

// DB returns a handle for migration files. It is Cluster.DB, except that a text without
// arguments may hold several statements, its own BEGIN and COMMIT, and the SETs and locks of a dump.
// It has a pool of its own, and closes with the cluster.
//
// On either handle, DDL on a table that the catalog or Config.Tables lists reaches all of its
// physical tables. It first commits the transaction that it is in, as DDL does on
// MySQL, and on SQLite too. If it stops halfway, the error is a *[PartialError].
func DB(cluster *sharding.Cluster) *sql.DB {
	f := fleetOf(cluster)
	c := &connector{Connector: cluster.DB().Driver().(driver.Connector), fleet: f}
	db := sql.OpenDB(c)
	alive, release := context.WithCancel(f.Life)
	c.release = release
	context.AfterFunc(alive, func() { db.Close() })
	return db
}

func fleetOf(cluster *sharding.Cluster) *fleet.Fleet { return fleet.Of(cluster.DB()) }

type connector struct {
	driver.Connector
	fleet   *fleet.Fleet
	release context.CancelFunc
}

func (c *connector) Connect(ctx context.Context) (driver.Conn, error) {
	inner, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	opened := &conn{routed: inner.(routed), fleet: c.fleet}
	opened.startAfresh()
	return opened, nil
}

func (c *connector) Close() error {
	c.release()
	return nil
}

// routed is a connection of Cluster.DB.
type routed interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.NamedValueChecker
	driver.Pinger
	driver.SessionResetter
	driver.Validator
	Control() control.Session
}

type conn struct {
	routed
	fleet *fleet.Fleet
	text  *textual.Session
	inTx  bool // from BeginTx to its Commit or Rollback
	// abandon is set from a BEGIN that came on its own to its COMMIT or ROLLBACK.
	abandon context.CancelCauseFunc
}

func (c *conn) startAfresh() { c.text = textual.New(c.routed, textual.Options{Pooled: true}) }

func (c *conn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	inner, err := c.routed.PrepareContext(ctx, query)
	if err != nil || !hasDDL(c.fleet.Dialect, query) {
		return inner, err
	}
	return definition{inner, c, query}, nil
}

func hasDDL(d dialect.Dialect, text string) bool {
	return slices.ContainsFunc(classify.Split(d.Syntax, text), classify.Statement.IsDDL)
}

// definition is prepared DDL.
type definition struct {
	driver.Stmt
	conn  *conn
	query string
}

func (d definition) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return d.conn.ExecContext(ctx, d.query, args)
}
