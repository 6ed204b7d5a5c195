package fleet

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync/atomic"

	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// adjusted changes the settings of each new connection, where they call for it.
type adjusted struct {
	driver.Connector
	// limited lifts sql_select_limit, which would cut short the library's own queries
	// and each physical table's part of a result. A session applies it to users' results.
	limited   *atomic.Bool
	alignment *atomic.Pointer[string]
}

func (a adjusted) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := a.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	if a.limited.Load() {
		err = set(ctx, conn, dialect.LiftSelectLimit)
	}
	if alignment := a.alignment.Load(); alignment != nil && err == nil {
		err = set(ctx, conn, *alignment)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

func set(ctx context.Context, conn driver.Conn, statement string) error {
	execer, ok := conn.(driver.ExecerContext)
	if !ok {
		return dialect.Unfit("its connections need " + statement + ", which the driver cannot run; put those values in the DSN")
	}
	_, err := execer.ExecContext(ctx, statement, nil)
	return err
}

// align describes the server behind db, a pool of e's that keeps no connection. If its
// variables differ from home's, e's connections take home's values from then on.
func (f *Fleet) align(ctx context.Context, e *Endpoint, db *sql.DB) (dialect.Dialect, error) {
	server, err := dialect.Detect(ctx, f.Driver, db)
	statement, differing := f.Dialect.Alignment(server)
	if err != nil || len(differing) == 0 {
		return server, err
	}
	f.Log.WarnContext(ctx, "snowshard: session variables are overridden on each connection", "database", e.name, "variables", differing)
	e.alignment.Store(&statement)
	return dialect.Detect(ctx, f.Driver, db)
}

// detect learns the dialect from home.
func (f *Fleet) detect(ctx context.Context) (err error) {
	home := f.Databases[0]
	f.Dialect, err = dialect.Detect(ctx, f.Driver, home.Admin)
	_, limited := f.Dialect.SelectLimit()
	if _, chains := f.Dialect.Alignment(f.Dialect); !limited && len(chains) == 0 {
		return err
	}
	if limited {
		for _, d := range f.Databases {
			d.limited.Store(true)
		}
		// The limit may have cut the list of variables short.
		if f.Dialect, err = dialect.Detect(ctx, f.Driver, home.Admin); err != nil {
			return err
		}
	}
	f.Dialect, err = f.align(ctx, &home.Primary, home.Admin)
	return err
}
