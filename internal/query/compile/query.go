package compile

import (
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// want says what a query's rows are for.
type want struct {
	// shown has the columns of the user's result, unless the rows are carried or no server could be asked. It has no Input.
	shown operator.Project
	// export has the types of rows that are carried.
	export []dialect.Type
	// widen goes around each item of the select list whose hidden digits are needed.
	widen map[int]dialect.Wrap
	// most is how many rows will be looked at.
	most int64
}

// project gives the user's rows their columns.
func (w want) project(input operator.Operator, hidden int) operator.Operator {
	if w.shown.Columns == nil {
		return input
	}
	w.shown.Input, w.shown.Hidden = input, hidden
	return w.shown
}

// query chooses how a query that needs nothing from outside itself runs. It takes the first of these that accepts it:
//
//   - Route: one database has all its rows, and runs it whole.
//   - Attach: a few rows of a sharded table are read, and then by primary key the rows at home that they refer to.
//   - Lookup: one table gives its order and limit, and only the matches of that table's first rows are fetched.
//   - Push down: each database, or each physical table, answers for its own rows, and the answers are merged.
//   - Broadcast: the same, once subqueries and the small sides of joins have been read and carried to each.
//   - Gather: every table's rows are carried to one database, which runs it whole. It accepts any query.
func (c *compiler) query(s *plan.Scope, w want) (operator.Operator, error) {
	f := c.fragment(s)
	if routing := f.route(); c.routes(routing) {
		return f.whole(routing, w)
	}
	if !c.plan.Resolved {
		// A query on one table seldom needs to know that table's columns.
		if op, err := (pushing{f, w}).scatter(); op != nil || err != nil {
			return op, err
		}
		if err := c.resolve(); err != nil {
			return nil, err
		}
		return c.query(c.plan.Root, w)
	}
	if c.in.General {
		return gather(c, s, w)
	}
	if op, err := attach(c, s, w); op != nil || err != nil {
		return op, err
	}
	if err := f.materialize(s, subqueries); err != nil {
		return nil, err
	}
	routing := f.route()
	if op, err := lookup(f, routing, w); op != nil || err != nil {
		return op, err
	}
	if op, err := (pushing{f, w}).compile(routing); op != nil || err != nil {
		return op, err
	}
	return gather(c, s, w)
}

// routes reports whether a query needs nothing but its physical tables' names.
func (c *compiler) routes(routing route.Routing) bool {
	return routing.Simple() && c.runsAt(routing.Databases) && (!c.in.General || routing.Sources == nil)
}
