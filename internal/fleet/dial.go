package fleet

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"log/slog"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/snowshard/snowshard/internal/fleet/replication"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/unprepared"
)

// A server's variables can change at any time, and a DSN can come to name another server. So each new
// connection is checked against home as Open found it: one query reads its settings, and one SET adjusts them.

// admission is what an endpoint remembers of those checks.
type admission struct {
	admitted   atomic.Bool // some connection has passed
	verified   atomic.Bool // some connection has reached the right database
	overridden atomic.Pointer[[]string]
	maxPacket  atomic.Int64
}

// detect learns the dialect from home, and the settings that every connection must have.
func (s *Settings) detect(ctx context.Context) (err error) {
	db := s.Databases[0].pool(s.Databases[0].Primary.connector)
	defer db.Close()
	s.home, err = dialect.Detect(ctx, s.Driver, db)
	s.Dialect = s.home.Dialect
	if err == nil && s.hasConnectors() {
		s.options, err = dialect.ObserveOptions(ctx, db)
	}
	return err
}

// checked is the connector of the library's own connections.
type checked struct{ endpoint *Endpoint }

func (c checked) Driver() driver.Driver { return c.endpoint.connector.Driver() }

func (c checked) Connect(ctx context.Context) (driver.Conn, error) {
	conn, _, err := c.endpoint.dial(ctx)
	if err != nil || c.endpoint.database.inProcess {
		return conn, err
	}
	// Leases and recovery must go on when other programs have taken all of the server's prepared statements.
	return unprepared.AtLimit(conn, c.endpoint.database.view.Dialect.Syntax), nil
}

// CheckedApart is the library's own connector for a DSN that need not be one of a fleet's. What it finds first stands for home.
func CheckedApart(driverName, name, dsn string, log *slog.Logger) (driver.Connector, error) {
	connector, err := Connector(driverName, dsn)
	if err != nil {
		return nil, err
	}
	d := NewDatabase(driverName, name, nil, connector, nil)
	d.DSN = dsn
	d.view = &View{Settings: &Settings{Config: Config{Driver: driverName, Databases: []*Database{d}, Log: log}}}
	return &apart{checked: checked{&d.Primary}}, d.Admin.Close()
}

type apart struct {
	checked
	mu       sync.Mutex
	detected bool
}

func (a *apart) Connect(ctx context.Context) (driver.Conn, error) {
	if err := a.detect(ctx); err != nil {
		return nil, err
	}
	return a.checked.Connect(ctx)
}

func (a *apart) detect(ctx context.Context) (err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.detected {
		err = a.endpoint.database.view.detect(ctx)
		a.detected = err == nil
	}
	return err
}

// dial opens a connection that has home's settings and leads to the right database. On SQLite its Server is nil.
func (e *Endpoint) dial(ctx context.Context) (driver.Conn, *Server, error) {
	epoch := e.servers.epoch.Load()
	conn, err := e.connector.Connect(ctx)
	if err != nil || e.database.inProcess {
		return conn, nil, err
	}
	db := sql.OpenDB(borrowed{conn})
	defer db.Close()
	role, err := e.admit(ctx, db)
	if err == nil && (e.verified.Load() || e.isReplica()) && !e.servers.knows(role.Server) {
		var found identity
		if found, err = readIdentity(ctx, db); err == nil {
			err = found.checkIn(e.database.view.Catalog(), e.database.Name, true)
		}
	}
	if err != nil {
		_ = conn.Close() // which fails only if it is broken already
		return nil, nil, err
	}
	return conn, e.reached(role, epoch), nil
}

func (e *Endpoint) isReplica() bool { return e != &e.database.Primary }

// admit gives a new connection its settings, or refuses it. Those that have changed since the endpoint's
// first connection are set back, so that a SET GLOBAL affects this process no more than it does an open connection.
func (e *Endpoint) admit(ctx context.Context, db *sql.DB) (role replication.Role, err error) {
	home := e.database.view.home
	found, err := dialect.Inspect(ctx, db, home.Dialect, replication.RoleColumns, &role.Server, &role.Writable)
	if err != nil {
		return role, err
	}
	var restored []string
	if unfit := home.Check(found, e.isReplica()); unfit != nil {
		var restore string
		restore, restored = home.Restore(found, e.isReplica())
		if !e.admitted.Load() || len(restored) == 0 {
			return role, unfit
		}
		if _, err = db.ExecContext(ctx, restore); dialect.IsFromServer(err) {
			return role, unfit // no session can set it
		}
		if err == nil {
			found, err = dialect.Inspect(ctx, db, home.Dialect, replication.RoleColumns, &role.Server, &role.Writable)
		}
		if err = cmp.Or(err, home.Check(found, e.isReplica())); err != nil {
			return role, err
		}
	}
	setup, aligned := home.Setup(found)
	if _, err := db.ExecContext(ctx, setup); err != nil {
		return role, err
	}
	if !e.admitted.Load() {
		if err := e.database.view.checkOptions(ctx, db); err != nil {
			return role, err
		}
		e.admitted.Store(true)
	}
	e.maxPacket.Store(int64(found.MaxPacket))
	e.warnOnce(ctx, append(restored, aligned...))
	return role, nil
}

func (e *Endpoint) warnOnce(ctx context.Context, overridden []string) {
	if len(overridden) == 0 {
		return
	}
	if last := e.overridden.Swap(&overridden); last == nil || !slices.Equal(*last, overridden) {
		e.database.view.Log.WarnContext(ctx, "snowshard: session variables are overridden on each connection",
			"database", e.name, "variables", overridden)
	}
}

// MaxPacket is the max_allowed_packet of the newest connection. Before the first, and on SQLite, it is the most that any server allows.
func (e *Endpoint) MaxPacket() int { return int(cmp.Or(e.maxPacket.Load(), 1<<30)) }

// SmallestPacket is the least MaxPacket of some databases and their replicas.
func SmallestPacket(databases []*Database) int {
	least := math.MaxInt
	for _, d := range databases {
		least = min(least, d.Primary.MaxPacket())
		for _, r := range d.Replicas {
			least = min(least, r.MaxPacket())
		}
	}
	return least
}

// borrowed lends database/sql a connection that stays open afterwards. It is its own connector.
type borrowed struct{ driver.Conn }

func (b borrowed) Connect(context.Context) (driver.Conn, error) { return b, nil }
func (borrowed) Driver() driver.Driver                          { return nil }
func (borrowed) Close() error                                   { return nil }

func (b borrowed) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if queryer, ok := b.Conn.(driver.QueryerContext); ok {
		return queryer.QueryContext(ctx, query, args)
	}
	return nil, driver.ErrSkip
}

func (b borrowed) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if execer, ok := b.Conn.(driver.ExecerContext); ok {
		return execer.ExecContext(ctx, query, args)
	}
	return nil, driver.ErrSkip
}
