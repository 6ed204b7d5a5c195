package engine

import (
	"context"
	"database/sql/driver"
	"reflect"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/dictionary"
	"github.com/snowshard/snowshard/internal/query/merge"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// inspect runs a statement that asks about tables or plans, so that it sees logical tables.
func (e *Engine) inspect(ctx context.Context, req Request) (operator.Result, error) {
	req.translated = true
	if inner := classify.One(e.Fleet.Dialect.Syntax, req.SQL).Explained(); inner != "" {
		if p, _ := e.Planner().Plan(inner); p.Routed() {
			return e.explain(ctx, req, inner)
		}
	}
	st := &session.Statement{SQL: req.SQL, Args: req.Args}
	patch, err := dictionary.Translate(ctx, e.Fleet.View, e.asker(req.Session), st)
	if err != nil {
		return operator.Result{}, err
	}
	if st.SQL != req.SQL {
		req.SQL, req.Args, req.Prepared = st.SQL, st.Args, nil
	}
	result, err := e.Run(ctx, &req)
	if err == nil && patch != nil && result.Rows != nil {
		result.Rows = patched{result.Rows, patch}
	}
	return result, err
}

// explain answers with one value, as MySQL's EXPLAIN FORMAT=TREE does.
func (e *Engine) explain(ctx context.Context, req Request, statement string) (operator.Result, error) {
	var tree operator.Description
	_, err := e.Run(ctx, &Request{Session: req.Session, SQL: statement, Args: req.Args, Rows: true, Explain: &tree})
	if req.Explain != nil {
		*req.Explain = tree
	}
	if err != nil || !req.Rows {
		return req.done(), err
	}
	column := describe.Column{Name: "EXPLAIN", TypeName: "TEXT", ScanType: reflect.TypeFor[string]()}
	return operator.Result{Rows: operator.Buffered([]describe.Column{column}, [][]driver.Value{{tree.String()}})}, nil
}

// asker asks on the user's own connections, whose settings apply, and whose transaction may have made tables on SQLite.
func (e *Engine) asker(s *session.Session) dictionary.Ask {
	return func(ctx context.Context, d *fleet.Database, query string) ([]string, [][]string, error) {
		result, err := e.Run(Options{Database: d.Name, Direct: true}.In(ctx), &Request{Session: s, SQL: query, Rows: true})
		if err != nil {
			return nil, nil, err
		}
		columns := result.Rows.Columns()
		rows, err := merge.All(result.Rows)
		return columns, dialect.AsTexts(rows), err
	}
}

// patched changes each row as it is read.
type patched struct {
	session.Rows
	patch dictionary.Patch
}

func (p patched) Next(dest []driver.Value) error {
	err := p.Rows.Next(dest)
	if err == nil {
		p.patch(dest)
	}
	return err
}
