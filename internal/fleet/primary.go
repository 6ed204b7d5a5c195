package fleet

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"github.com/snowshard/snowshard/internal/dialect"
)

// A switchover leaves the old primary's connections open, and the server may even
// stay writable. So the library keeps no idle connection to a server: each piece of
// its own work dials, and reaches whichever server the DSN names at that moment.

var (
	// ErrReadOnly means that a DSN leads to a server that takes no writes, and so may lag behind the primary.
	ErrReadOnly = errors.New("its server is read-only; point the DSN at the primary, or let the switchover finish")
	// ErrSuperseded means that a connection's server is no longer the one that its DSN reaches.
	ErrSuperseded = errors.New("its DSN now leads to another server")
)

// pool leaves the connector, which may be the user's, open when it is closed.
func pool(driverName string, c driver.Connector) *sql.DB {
	db := sql.OpenDB(struct{ driver.Connector }{c})
	if driverName == dialect.SQLiteDriver {
		db.SetMaxIdleConns(1)
	} else {
		db.SetMaxIdleConns(0)
	}
	return db
}

// OnPrimary runs do on a new connection to d, and succeeds only if the server was
// writable both before and after. Then what do read is no older than the call.
// After an error, believe nothing that it read. The connection is not used again,
// so do may change its settings.
func (d *Database) OnPrimary(ctx context.Context, do func(*sql.Conn) error) error {
	return d.onServer(ctx, true, do)
}

// OnCurrent is OnPrimary for reads. It also accepts a read-only server if this
// process has never found d writable: its DSN names a replica on purpose.
func (d *Database) OnCurrent(ctx context.Context, do func(*sql.Conn) error) error {
	return d.onServer(ctx, false, do)
}

// WasWritable reports whether this process has ever found d's server writable.
func (d *Database) WasWritable() bool { return d.wasWritable.Load() }

func (d *Database) onServer(ctx context.Context, mustWrite bool, do func(*sql.Conn) error) error {
	conn, err := d.Admin.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := d.checkRole(ctx, conn, mustWrite); err != nil {
		return err
	}
	if err := do(conn); err != nil {
		return err
	}
	_, err = d.checkRole(ctx, conn, mustWrite)
	return err
}

// checkRole returns the name of conn's server, or ErrReadOnly. It asks rather than
// trying a write, since read_only does not stop a privileged user.
func (d *Database) checkRole(ctx context.Context, conn *sql.Conn, mustWrite bool) (server string, err error) {
	role, err := dialect.RoleOf(ctx, d.driver, conn)
	switch {
	case err != nil:
		return "", err
	case role.Writable:
		d.wasWritable.Store(true)
	case mustWrite || d.WasWritable():
		return "", ErrReadOnly
	}
	return role.Server, nil
}

// primaryDials is how many dials must all miss a server before it counts as
// superseded. A cluster product may have several primaries behind one name.
const primaryDials = 32

// StillPrimary checks a connection that has been held for long, such as one with
// a lock: its server must be writable, and one that d's DSN still reaches.
func (d *Database) StillPrimary(ctx context.Context, held *sql.Conn) error {
	server, err := d.checkRole(ctx, held, true)
	if err != nil {
		return err
	}
	for range primaryDials {
		if role, err := dialect.RoleOf(ctx, d.driver, d.Admin); err != nil || role.Server == server {
			return err
		}
	}
	return ErrSuperseded
}
