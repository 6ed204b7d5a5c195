package compile

import (
	"errors"
	"slices"

	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// pushing is a query that is being pushed down: each database, or each physical table, answers for its own rows.
type pushing struct {
	*fragment
	want want
}

// compile returns nil if the query must be gathered.
func (f pushing) compile(routing route.Routing) (operator.Operator, error) {
	maxBytes := f.broadcastBytes()
	body, err := f.inPlace(routing)
	switch {
	case body == nil || err != nil:
		return nil, err
	case len(f.loads) == 0 && len(routing.Sources) > 1:
		return operator.Label{Operator: body, Text: "Push down the join"}, nil
	case len(f.loads) == 0:
		return body, nil
	}
	// Inputs that prove too large are gathered. If that would be refused, so are they.
	otherwise, err := gather(f.c, f.scope, f.want)
	if errors.Is(err, refusal.Err) {
		otherwise, err = nil, nil
	}
	return operator.Broadcast{Inputs: f.loads, MaxBytes: maxBytes, Body: body, Otherwise: otherwise, Alternative: "gather"}, err
}

// inPlace returns the operator that runs the fragment where its rows lie, or nil if that
// cannot be. It adds the tables that must be carried there to the fragment's inputs.
func (f pushing) inPlace(routing route.Routing) (operator.Operator, error) {
	c := f.c
	if routing.Spans && c.exactness().needsInstants() && (len(routing.Sources) > 1 || len(routing.Databases) == 1 || f.scope.With != nil) {
		return nil, nil // MySQL's union of periods keeps only the local time
	}
	if len(routing.Databases) == 1 {
		return f.inOneDatabase(routing)
	}
	if f.group == nil {
		f.group = optionalAnchor(c.plan, f.scope)
	}
	if f.group == nil || f.scope.Whole != "" || !c.runsAt(routing.Databases) {
		return nil, nil
	}
	routing = f.route()
	if len(routing.Foreign) > 0 {
		// Gather does better with few rows of the anchor, and locks only their matches.
		if c.locks() || slices.ContainsFunc(f.group, (*plan.Source).Picked) {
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
	return f.scatter()
}

func (f pushing) inOneDatabase(routing route.Routing) (operator.Operator, error) {
	if !f.c.runsAt(routing.Databases) || f.homebound && !atHome(routing) {
		return nil, nil
	}
	// Period by period, a table's own indexes serve its order and limit.
	if routing.Spans && len(routing.Sources) == 1 && f.group != nil {
		if op, err := f.scatter(); op != nil || err != nil {
			return op, err
		}
	}
	if !f.c.repeatable(routing.Widest) {
		return nil, nil
	}
	return f.whole(routing, f.want)
}

// broadcastBytes is how much may be broadcast. Where few rows of the anchor may match,
// and all go to the client anyway, a large side costs more than gathering would.
func (f *fragment) broadcastBytes() int {
	if f.group != nil && len(f.group[0].Pushable) > 0 && !f.scope.Aggregated && len(f.loads) == 0 {
		return f.c.in.Limits.MaxHeldBytes / 16
	}
	return f.c.in.Limits.MaxHeldBytes
}

// scatter merges each physical table's or database's answer. It returns nil if the query cannot be merged.
func (f pushing) scatter() (operator.Operator, error) {
	s := f.scope
	if s.Whole != "" || s.Query.Arms != nil || f.c.plan.Stateful != "" || f.drawsInPlace(s) {
		return nil, nil
	}
	sel := f.selection(f.want)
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
