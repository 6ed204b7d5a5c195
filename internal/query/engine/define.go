package engine

import (
	"context"
	"database/sql/driver"

	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/query/operator"
)

// define applies DDL on a sharded table to all its physical tables. It reports whether the request was such DDL.
// The change runs on connections of its own, so it first commits the session's transaction, as DDL does on MySQL.
func (e *Engine) define(ctx context.Context, req *Request) (_ operator.Result, sharded bool, err error) {
	change, err := ddl.Read(ctx, e.Fleet, req.SQL)
	if change == nil {
		return operator.Result{}, err != nil, err
	}
	if err := req.Session.Tx.CommitForDDL(ctx, req.SQL, req.Args); err != nil {
		return operator.Result{}, true, err
	}
	return operator.Result{Write: driver.RowsAffected(0)}, true, change.ApplyUnder(ctx, req.Session.Settings())
}
