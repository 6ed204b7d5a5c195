package engine

import (
	"context"
	"database/sql/driver"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/compile"
	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// client implements ddl.Client for a request, whose arguments are those of its query.
type client struct {
	engine  *Engine
	session *session.Session
	args    []driver.NamedValue
}

func (c client) Settings() []session.Statement { return c.session.Settings() }

func (c client) AtHome(ctx context.Context, text string) error {
	_, err := c.direct(ctx, &Request{SQL: text})
	return err
}

func (c client) direct(ctx context.Context, req *Request) (operator.Result, error) {
	req.Session = c.session
	return c.engine.Run(Options{Direct: true, Database: c.engine.Fleet.Databases[catalog.Home].Name}.In(ctx), req)
}

func (c client) Sources(query string) (tables []*catalog.Table, err error) {
	p, _ := c.engine.Planner().Plan(query)
	for _, source := range p.Sharded {
		tables = append(tables, source.Logical)
	}
	return tables, p.Err
}

func (c client) CreateEmpty(ctx context.Context, create, query string) ([]string, error) {
	for {
		planner := c.engine.Planner()
		columns, err := c.createEmpty(ctx, planner, create, query)
		if !dialect.IsMissingTable(err) {
			return columns, err
		}
		if newest, failed := c.engine.Fleet.View.Reload(ctx); failed != nil || newest == planner.Catalog {
			return nil, err
		}
	}
}

func (c client) createEmpty(ctx context.Context, planner *plan.Planner, create, query string) ([]string, error) {
	sample, columns, err := c.sample(ctx, planner, query)
	if err != nil {
		return nil, err
	}
	_, err = c.direct(ctx, &Request{SQL: create + " AS " + sample.SQL, Args: sample.Args})
	return describe.Names(columns), err
}

// sample returns a statement for home that has a query's columns and no rows, and those columns.
func (c client) sample(ctx context.Context, planner *plan.Planner, query string) (*session.Statement, []describe.Column, error) {
	f := c.engine.Fleet
	p, err := planner.Read(&plan.Plan{}, query)
	if err != nil {
		return nil, nil, err
	}
	args, err := bind(p, c.args)
	if err != nil {
		return nil, nil, err
	}
	sample, err := compile.Sample(&compile.Input{
		Planner: planner, Plan: p, Args: args, Now: f.Clock.Present(), Facts: describe.New(f.Dialect, nil), Members: f.View,
	})
	if err != nil {
		return nil, nil, err
	}
	r, err := c.direct(ctx, &Request{SQL: sample.SQL, Args: sample.Args, Rows: true})
	if err != nil {
		return nil, nil, err
	}
	return sample, describe.ColumnsOf(r.Rows), r.Rows.Close()
}

func (c client) Fill(ctx context.Context, insert string) (int64, error) {
	r, err := c.engine.Run(ctx, &Request{Session: c.session, SQL: insert, Args: c.args, fills: true})
	if err != nil {
		return 0, err
	}
	return r.Write.RowsAffected()
}
