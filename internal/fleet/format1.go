package fleet

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
)

// migrate takes a fleet out of format 1. It returns once no process can still go by that format,
// in which commits do not pass the gate, and so could tear this process's snapshots.
func (f *Fleet) migrate(ctx context.Context) error {
	if f.View.Catalog().Format == 1 {
		if err := leaveFormat1(ctx, f); err != nil {
			return fmt.Errorf("the fleet has format 1, and cannot be upgraded; with every database up, "+
				"run snowshard upgrade as a user who may create tables: %w", err)
		}
	}
	if !f.Dialect.Transactions().HasXA {
		return nil
	}
	return f.awaitUpgrade(ctx)
}

func leaveFormat1(ctx context.Context, f *Fleet) error {
	home, err := lockFormat1(ctx, f, f.Databases[catalog.Home])
	if err != nil {
		return err
	}
	defer home.Close()
	if c, err := f.View.Reload(ctx); err != nil || c.Format != 1 {
		return err
	}
	members, err := f.View.Members()
	if err != nil {
		return err
	}
	for i, d := range members {
		if err := f.Membership.Verify(ctx, d); err != nil {
			return fmt.Errorf("database %s: %w", d.Name, err)
		}
		if i != catalog.Home {
			// The lock has another name from now on, so a statement that has outlived its process must end first.
			conn, err := lockFormat1(ctx, f, d)
			if err != nil {
				return err
			}
			defer conn.Close()
		}
		if err := f.Membership.Enroll(ctx, d); err != nil {
			return fmt.Errorf("database %s: %w", d.Name, err)
		}
	}
	f.Membership.newlyRecorded = true
	_, err = f.View.Update(ctx, func(s *catalog.State) error { s.LeaveFormat1(time.Now()); return nil })
	return err
}

// lockFormat1 waits for a database's schema lock under format 1's name, and holds it until the connection is closed.
// Home's has the same name in every format. SQLite needs none, since there only the catalog changes.
func lockFormat1(ctx context.Context, f *Fleet, d *Database) (*sql.Conn, error) {
	conn, err := d.Admin.Conn(ctx)
	name := fmt.Sprintf("snowshard-lock-%s-%d", f.View.Catalog().Fleet, slices.Min(d.Shards))
	for taken := f.Dialect.InProcess(); err == nil && !taken; {
		if taken, err = f.Dialect.DDL().TryLock(ctx, conn, name, 1); err != nil {
			_ = conn.Close() // the first error says more
		}
	}
	if err != nil {
		return nil, fmt.Errorf("database %s: take the schema lock: %w", d.Name, err)
	}
	return conn, nil
}
