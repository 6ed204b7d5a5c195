package fleet

import (
	"context"
	"database/sql/driver"
	"errors"
	"sync/atomic"

	"github.com/snowshard/snowshard/internal/dialect"
)

// unlimited lifts sql_select_limit from each new connection, which would cut short the library's
// own queries and each physical table's part of a result. A session applies it to users' results.
type unlimited struct {
	driver.Connector
	needed *atomic.Bool
}

func (u unlimited) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := u.Connector.Connect(ctx)
	if err != nil || !u.needed.Load() {
		return conn, err
	}
	execer, ok := conn.(driver.ExecerContext)
	if err = dialect.Unfit("sql_select_limit is set, and the driver cannot lift it; leave it out of the DSN"); ok {
		_, err = execer.ExecContext(ctx, dialect.LiftSelectLimit, nil)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// detect learns the dialect from home.
func (f *Fleet) detect(ctx context.Context) (err error) {
	home := f.Databases[0]
	f.Dialect, err = dialect.Detect(ctx, f.Driver, home.Admin)
	if _, limited := f.Dialect.SelectLimit(); !limited {
		return err
	}
	for _, d := range f.Databases {
		d.limited.Store(true)
	}
	f.Dialect, err = dialect.Detect(ctx, f.Driver, home.Admin) // the limit may have cut its list of variables short
	return err
}
