package engine

import (
	"context"
	"database/sql/driver"

	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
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
	if asked, ok := classify.One(e.Fleet.Dialect.Syntax, req.SQL).Explanation(); ok {
		if p, _ := e.Planner().Plan(asked.Statement); p.Routed() || p.Views != nil {
			return e.explain(ctx, req, p, asked)
		}
	}
	for {
		before := e.Fleet.View.Catalog()
		result, rewritten, err := e.translate(ctx, req)
		if !rewritten || !req.Rows || req.Explain != nil {
			return result, err
		}
		undisturbed, failed := ddl.Undisturbed(ctx, e.Fleet, before)
		if undisturbed {
			return result, err
		}
		if result.Rows != nil {
			_ = result.Rows.Close() // they are of no use
		}
		if failed == nil && ddl.Stranded(e.Fleet.View.Catalog()) {
			failed = e.rescue(ctx)
		}
		if failed != nil {
			return operator.Result{}, failed
		}
	}
}

// translate runs a statement as the dictionary rewrites it. It reports whether the result rests on the names in a catalog.
func (e *Engine) translate(ctx context.Context, req Request) (_ operator.Result, rewritten bool, err error) {
	st := &session.Statement{SQL: req.SQL, Args: req.Args}
	patch, err := dictionary.Translate(ctx, e.Fleet.View, e.asker(req.Session), st)
	if err != nil {
		return operator.Result{}, false, err
	}
	if rewritten = st.SQL != req.SQL; rewritten {
		req.SQL, req.Args, req.Prepared = st.SQL, st.Args, nil
		opts := OptionsOf(ctx)
		opts.Replica = false // where the tables may not have these names yet
		ctx = opts.In(ctx)
	}
	result, err := e.Run(ctx, &req)
	if err == nil && patch != nil && result.Rows != nil {
		result.Rows = patched{result.Rows, patch}
	}
	return result, rewritten, err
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
