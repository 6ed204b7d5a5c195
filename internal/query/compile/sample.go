package compile

import (
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Sample writes a query for home, on one physical table of each sharded one. It has the query's columns, and reads no rows.
func Sample(in *Input) (*session.Statement, error) {
	c := &compiler{in: in, program: &Program{}, dialect: in.Planner.Dialect, plan: in.Plan, args: in.Args}
	if err := c.checkRearrangeable(); err != nil {
		return nil, err
	}
	root, site := c.plan.Root, splice.Site{Database: catalog.Home, Sample: true}
	return c.statement(site.Database, c.fragment(root).splicer().Write(site, withoutRows(body(root.Query)).Write))
}
