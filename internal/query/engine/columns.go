package engine

import (
	"context"
	"database/sql/driver"

	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Columns returns the columns of a query, which home finds without reading a row.
func (e *Engine) Columns(ctx context.Context, s *session.Session, query string, args []driver.NamedValue) ([]describe.Column, error) {
	_, columns, err := client{e, s, args}.sample(ctx, e.Planner(), query)
	return columns, err
}
