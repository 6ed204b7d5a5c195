package sharding

import (
	"context"
	"database/sql/driver"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/txn/control"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Control is how the migrations and the GORM plugin reach the connection's session.
func (c *conn) Control() control.Session { return controlled{c.session} }

// Columns is how the endpoint describes a prepared statement.
func (c *conn) Columns(ctx context.Context, query string, args []driver.NamedValue) ([]describe.Column, error) {
	return c.engine.Columns(ctx, c.session, query, args)
}

type controlled struct{ session *session.Session }

func (c controlled) Commit(ctx context.Context) error { return c.session.Tx.Commit(ctx) }
func (c controlled) InTransaction() bool              { return c.session.InTransaction() }
func (c controlled) Lender() control.Lender           { return session.NewLender(c.session) }
func (c controlled) Rollback(ctx context.Context)     { c.session.Tx.Rollback(ctx) }
func (c controlled) Spread() int                      { return c.session.Spread() }
func (c controlled) Fleet() *fleet.Fleet              { return c.session.Fleet }

func (c controlled) Begin(ctx context.Context, options driver.TxOptions) error {
	return c.session.Tx.BeginTx(ctx, options)
}

func (c controlled) CommitForDDL(ctx context.Context, text string, args []driver.NamedValue) error {
	return c.session.Tx.CommitForDDL(ctx, text, args)
}
