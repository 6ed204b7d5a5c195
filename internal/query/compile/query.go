package compile

import (
	"errors"
	"slices"

	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// want says what a query's rows are for.
type want struct {
	// columns are those of the user's result, unless the rows are carried or no server could be asked.
	columns []describe.Column
	// check, if set, must accept the result's metadata, since columns may be cached.
	check func(session.Rows) error
	// export has the types of rows that are carried.
	export []dialect.Type
	// widen goes around each item of the select list whose hidden digits are needed.
	widen map[int]dialect.Wrap
	// most is how many rows will be looked at.
	most int64
}

// project gives the user's rows their columns.
func (c *compiler) project(input operator.Operator, w want, hidden int) operator.Operator {
	if w.columns == nil {
		return input
	}
	return operator.Project{
		Input: input, Columns: w.columns, Hidden: hidden, Check: w.check, Text: len(c.args) == 0 && !c.in.Prepared, Typed: !c.dialect.SQLite,
	}
}

// root compiles the user's SELECT.
func (c *compiler) root() (operator.Operator, error) {
	f, w := c.fragment(c.plan.Root), want{most: operator.All}
	if rows, limited := c.dialect.SelectLimit(); limited && c.plan.Root.Limit == nil {
		w.most = rows
	}
	routing := f.route()
	if c.routes(routing) {
		return f.whole(routing, w)
	}
	if err := c.checkRearrangeable(); err != nil {
		return nil, err
	}
	var err error
	if c.plan.NeedsColumns || c.in.General {
		err = c.resolve()
	} else {
		err = c.admit(f.inputs, routing, c.plan.Root.Limit != nil)
	}
	if err == nil && c.plan.Stateful == "" {
		err = c.describeResult(&w)
	}
	if err == nil {
		err = c.alignStars(&w)
	}
	if err != nil {
		return nil, err
	}
	c.floats = slices.ContainsFunc(w.columns, func(column describe.Column) bool { return column.TypeName == "FLOAT" })
	return c.query(c.plan.Root, w)
}

// query chooses how a query that needs nothing from outside itself runs. It takes the first of these that is right:
//
//   - Route: one database has all its rows, and runs it whole.
//   - Lookup: one table gives its order and limit, and only the matches of that table's first rows are fetched.
//   - Push down: each database, or each physical table, answers for its own rows, and the answers are merged.
//   - Broadcast: the same, once subqueries and the small sides of joins have been read and carried to each.
//   - Gather: every table's rows are carried to one database, which runs it whole.
func (c *compiler) query(s *plan.Scope, w want) (operator.Operator, error) {
	f := c.fragment(s)
	if routing := f.route(); c.routes(routing) {
		return f.whole(routing, w)
	}
	if !c.plan.Resolved {
		// A query on one table seldom needs to know that table's columns.
		if op, err := f.scatter(w); op != nil || err != nil {
			return op, err
		}
		if err := c.resolve(); err != nil {
			return nil, err
		}
		return c.query(c.plan.Root, w)
	}
	if c.in.General {
		return c.gather(s, w)
	}
	if err := f.materialize(s, subqueries); err != nil {
		return nil, err
	}
	routing := f.route()
	if f.suitsLookup(routing) {
		if op, err := c.lookup(s, w); op != nil || err != nil {
			return op, err
		}
	}
	maxBytes := f.broadcastBytes()
	body, err := f.pushDown(routing, w)
	switch {
	case err != nil:
		return nil, err
	case body == nil:
		return c.gather(s, w)
	case len(f.loads) > 0:
		otherwise, err := c.gather(s, w)
		return f.broadcast(body, maxBytes, "gather", otherwise, err)
	case len(routing.Sources) > 1:
		return operator.Label{Operator: body, Text: "Push down the join"}, nil
	}
	return body, nil
}

// routes reports whether a query needs nothing but its physical tables' names.
func (c *compiler) routes(routing route.Routing) bool {
	return routing.Simple() && c.runsAt(routing.Databases) && (!c.in.General || routing.Sources == nil)
}

// pushDown returns the operator that runs the fragment where its rows lie, or nil if that
// cannot be. It adds the tables that must be carried there to the fragment's inputs.
func (f *fragment) pushDown(routing route.Routing, w want) (operator.Operator, error) {
	c := f.c
	if routing.Spans && c.needsInstants() && (len(routing.Sources) > 1 || len(routing.Databases) == 1 || f.scope.With != nil) {
		return nil, nil // MySQL's union of periods keeps only the local time
	}
	if len(routing.Databases) == 1 {
		return f.inOneDatabase(routing, w)
	}
	if f.group == nil {
		f.group = c.optionalAnchor(f.scope)
	}
	if f.group == nil || f.scope.Whole != "" || !c.runsAt(routing.Databases) {
		return nil, nil
	}
	routing = f.route()
	if len(routing.Foreign) > 0 {
		// Gather does better with few rows of the anchor, and locks only their matches.
		if c.locks() || slices.ContainsFunc(f.group, f.picked) {
			return nil, nil
		}
		if err := f.materialize(f.scope, derivedTables); err != nil {
			return nil, err
		}
		if err := f.broadcastTables(f.route().Foreign); err != nil {
			return nil, err
		}
	}
	if f.homebound {
		return nil, nil
	}
	return f.scatter(w)
}

func (f *fragment) inOneDatabase(routing route.Routing, w want) (operator.Operator, error) {
	if !f.c.runsAt(routing.Databases) || f.homebound && !atHome(routing) {
		return nil, nil
	}
	// Period by period, a table's own indexes serve its order and limit.
	if routing.Spans && len(routing.Sources) == 1 && f.group != nil {
		if op, err := f.scatter(w); op != nil || err != nil {
			return op, err
		}
	}
	if !f.c.repeatable(routing.Widest) {
		return nil, nil
	}
	return f.whole(routing, w)
}

// broadcastBytes is how much may be broadcast. Where few rows of the anchor may match,
// and all go to the client anyway, a large side costs more than gathering would.
func (f *fragment) broadcastBytes() int {
	if f.group != nil && len(f.group[0].Pushable) > 0 && !f.scope.Aggregated && len(f.loads) == 0 {
		return f.c.in.Limits.MaxHeldBytes / 16
	}
	return f.c.in.Limits.MaxHeldBytes
}

// broadcast loads the fragment's inputs and runs body. Otherwise is for inputs that prove too large;
// if that would be refused, so are they.
func (f *fragment) broadcast(
	body operator.Operator, maxBytes int, strategy string, otherwise operator.Operator, err error,
) (operator.Operator, error) {
	switch {
	case errors.Is(err, refusal.Err):
		otherwise = nil
	case err != nil:
		return nil, err
	}
	if len(f.loads) == 0 {
		return body, nil
	}
	return operator.Broadcast{Inputs: f.loads, MaxBytes: maxBytes, Body: body, Otherwise: otherwise, Alternative: strategy}, nil
}

// scatter merges each physical table's or database's answer. It returns nil if the query cannot be merged.
func (f *fragment) scatter(w want) (operator.Operator, error) {
	s := f.scope
	if s.Whole != "" || s.Query.Arms != nil || f.c.plan.Stateful != "" || f.drawsInPlace(s) {
		return nil, nil
	}
	sel := f.selection(w)
	if err := sel.checkUnknownCalls(); err != nil {
		return nil, err
	}
	switch local := sel.groupsLocally(); {
	case sel.unclear:
		return nil, nil
	case local && !f.group[0].Nullable:
		return sel.streamed()
	}
	return sel.aggregated()
}
