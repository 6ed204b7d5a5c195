package fleet

import (
	"context"
	"database/sql"
	"database/sql/driver"

	"github.com/snowshard/snowshard/internal/fleet/replication"
	"github.com/snowshard/snowshard/internal/sql/querier"
)

// A switchover leaves the old primary's connections open, and the server may even
// stay writable. So the library keeps no idle connection to a server: each piece of
// its own work dials, and reaches whichever server the DSN names at that moment.

// pool leaves the connector, which may be the user's, open when it is closed.
func (d *Database) pool(c driver.Connector) *sql.DB {
	db := sql.OpenDB(struct{ driver.Connector }{c})
	if d.inProcess {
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
	return d.inRole(ctx, conn, mustWrite, do)
}

// inRole checks the role of conn's server before do and after.
func (d *Database) inRole(ctx context.Context, conn *sql.Conn, mustWrite bool, do func(*sql.Conn) error) error {
	if _, err := d.checkRole(ctx, conn, mustWrite); err != nil {
		return err
	}
	if err := do(conn); err != nil {
		return err
	}
	_, err := d.checkRole(ctx, conn, mustWrite)
	return err
}

// checkRole returns the name of conn's server, or replication.ErrReadOnly.
func (d *Database) checkRole(ctx context.Context, conn *sql.Conn, mustWrite bool) (server string, err error) {
	role, err := d.role(ctx, conn)
	switch {
	case err != nil:
		return "", err
	case role.Writable:
		d.wasWritable.Store(true)
	case mustWrite || d.WasWritable():
		return "", replication.ErrReadOnly
	}
	return role.Server, nil
}

func (d *Database) role(ctx context.Context, server querier.Querier) (replication.Role, error) {
	if d.inProcess {
		return replication.Role{Writable: true}, nil
	}
	return replication.RoleOf(ctx, server)
}

// StillPrimary checks a connection that has been held for long, such as one with
// a lock: its server must be writable, and one that d's DSN still reaches.
func (d *Database) StillPrimary(ctx context.Context, held *sql.Conn) error {
	server, err := d.checkRole(ctx, held, true)
	if err != nil {
		return err
	}
	return d.Primary.seek(ctx, server)
}
