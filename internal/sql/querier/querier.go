// Package querier names what database/sql's handles have in common. It imports no driver, so that ID stores can use it.
package querier

import (
	"context"
	"database/sql"
)

// Querier is a *sql.DB, a *sql.Conn, a *sql.Tx, or a wrapper of those.
type Querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}
