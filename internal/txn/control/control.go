// Package control lets the layers above the driver call a connection of
// Cluster.DB in Go. A *sql.Tx has no Raw method, so the call travels in the
// context of an empty statement, which no database sees and no SQL text can imitate.
package control

import (
	"context"
	"database/sql/driver"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/querier"
)

// Session is a connection of Cluster.DB.
type Session interface {
	// Commit commits the open transaction, if any, as DDL does on MySQL. A change to a
	// sharded table runs on other connections, which the transaction's locks would block.
	Commit(ctx context.Context) error
	// CommitForDDL is Commit, unless the statement does not parse or the transaction is read-only.
	CommitForDDL(ctx context.Context, text string, args []driver.NamedValue) error
	// Begin starts a transaction, and Rollback ends any. They serve those that come as text.
	Begin(ctx context.Context, options driver.TxOptions) error
	Rollback(ctx context.Context)
	InTransaction() bool
	// Lender may be called once, before the first statement.
	Lender() Lender
	// Spread returns the shard for rows that nothing steers. It is the same throughout a transaction.
	Spread() int
	// Fleet is the cluster's, for a caller that cannot see past a wrapper of the pool.
	Fleet() *fleet.Fleet
}

type callKey struct{}

// Do runs call with the session behind conn, which is Cluster.DB or one of its connections or transactions. Call must not keep it.
func Do(ctx context.Context, conn querier.Querier, call func(Session) error) error {
	_, err := conn.ExecContext(context.WithValue(ctx, callKey{}, call), "")
	return err
}

// CallOf returns the call that a statement stands for, or nil if it is SQL.
func CallOf(ctx context.Context, query string) func(Session) error {
	if query != "" {
		return nil
	}
	call, _ := ctx.Value(callKey{}).(func(Session) error)
	return call
}
