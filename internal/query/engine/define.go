package engine

import (
	"context"
	"database/sql/driver"

	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/sql/classify"
)

// define applies DDL on a sharded table to all its physical tables. It reports whether the request was such DDL.
// The change runs on connections of its own, so it first commits the session's transaction, as DDL does on MySQL.
func (e *Engine) define(ctx context.Context, req *Request, verb classify.Verb) (_ operator.Result, sharded bool, err error) {
	if result, handled, err := e.defineReference(ctx, req); handled {
		return result, true, err
	}
	compound, err := ddl.ReadKeyed(ctx, e.Fleet, req.SQL, keyClient{client{e, req.Session, req.Args}})
	if compound == nil && err == nil {
		compound, err = ddl.ReadCompound(ctx, e.Fleet, req.SQL, client{e, req.Session, req.Args})
	}
	if err != nil {
		return operator.Result{}, true, err
	}
	if compound != nil {
		rows, err := applyCompound(ctx, e.Fleet, req, verb, compound)
		return operator.Result{Write: operator.Written{Affected: rows}}, true, err
	}
	change, err := ddl.Read(ctx, e.Fleet, req.SQL)
	if change == nil {
		return operator.Result{}, err != nil, err
	}
	if err := req.Session.Tx.CommitForDDL(ctx, req.SQL, req.Args); err != nil {
		return operator.Result{}, true, err
	}
	return operator.Result{Write: driver.RowsAffected(0)}, true, change.ApplyUnder(ctx, req.Session.Settings())
}

func applyCompound(ctx context.Context, f *fleet.Fleet, req *Request, verb classify.Verb, compound *ddl.Compound) (int64, error) {
	if err := protect(ctx, f, req, verb); err != nil {
		return 0, err
	}
	if !compound.Temporary {
		if err := req.Session.Tx.CommitForDDL(ctx, req.SQL, req.Args); err != nil {
			return 0, err
		}
	}
	return compound.Apply(ctx)
}
