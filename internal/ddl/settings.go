package ddl

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/snowshard/snowshard/internal/txn/control"
)

// ApplyUnder is Apply under the SET statements of the user's connection, since the change runs on
// other connections. Those are closed with the lock, so the settings reach no later work.
func (ch *Change) ApplyUnder(ctx context.Context, settings []control.Setting) error {
	if len(settings) == 0 {
		return ch.Apply(ctx)
	}
	return Locked(ctx, ch.fleet, func(ctx context.Context, c *Coordinator) error {
		err := c.EachMember(ctx, func(_ int, conn *sql.Conn) error {
			for _, setting := range settings {
				if _, err := conn.ExecContext(ctx, setting.SQL, setting.Args...); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("sharding: %s: nothing was changed: repeat the connection's settings: %w", ch.table, err)
		}
		return ch.Apply(ctx)
	})
}
