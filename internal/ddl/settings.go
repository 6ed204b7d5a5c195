package ddl

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/snowshard/snowshard/internal/txn/session"
)

// ApplyUnder is Apply under the SET statements of the user's connection, since the change runs on
// other connections. Those are closed with the lock, so the settings reach no later work.
func (ch *Change) ApplyUnder(ctx context.Context, settings []session.Statement) error {
	ch.settings = settings
	return ch.Apply(ctx)
}

func repeatSettings(ctx context.Context, c *Coordinator, table string, settings []session.Statement) error {
	if len(settings) == 0 {
		return nil
	}
	err := c.EachMember(ctx, func(_ int, conn *sql.Conn) error {
		for _, setting := range settings {
			args := make([]any, len(setting.Args))
			for i, arg := range setting.Args {
				args[i] = arg.Value
			}
			if _, err := conn.ExecContext(ctx, setting.SQL, args...); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("sharding: %s: nothing was changed: repeat the connection's settings: %w", table, err)
	}
	return nil
}
