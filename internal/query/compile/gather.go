package compile

import (
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/carry"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
)

// gather carries the rows of every sharded table to one database, which runs the query
// as it was written. Only stored columns and exact results travel, so it is right for any query.
func gather(c *compiler, s *plan.Scope, w want) (operator.Operator, error) {
	finish, _, err := gathering{&fragment{c: c, scope: s}}.compile(nil, w)
	w.shown.BitBytes = map[int]int{}
	for i, o := range s.Outputs {
		if field := c.exactness().stored(o.Expr).Field(); field != nil && field.Type.Is("BIT") {
			w.shown.BitBytes[i] = field.Type.BitBytes()
		}
	}
	return w.project(finish, 0), err
}

// gathering is a query that is being gathered.
type gathering struct{ *fragment }

// compile also returns the side of the driver, which may be nil. Its Materialize is left without an input.
func (f gathering) compile(driver *plan.Source, w want) (finish operator.Finish, driving *side, err error) {
	c := f.c
	if err := f.materialize(f.scope, shardedTables); err != nil {
		return finish, nil, err
	}
	sides, err := f.sides(f.inputs.Remaining(f.scope), driver)
	if err != nil {
		return finish, nil, err
	}
	carried, local := f.mustCarry(sides, driver), map[*plan.Source]*carry.Table{}
	for _, s := range sides {
		load := &operator.Materialize{Table: s.table, Most: operator.All}
		if s.source == driver {
			driving = s
		} else if load, err = s.read(c.in.Limits.MaxHeldBytes + c.in.Limits.MaxSpillBytes); err != nil {
			return finish, nil, err
		}
		if carried[s] {
			f.load(load)
			f.inputs.Sources[s.source] = s.table
		} else {
			finish.Local, local[s.source] = append(finish.Local, load), s.table
		}
	}
	statement := f.single(f.database(len(local) > 0), f.wholeQuery(w))
	statement.Local = local
	finish.Text, finish.Inputs, finish.Statement, finish.Pinned = "Gather in one database", f.loads, statement, c.plan.Stateful != ""
	finish.Database, err = c.in.Member(statement.Database)
	return finish, driving, err
}

// mustCarry leaves a table at home where it is, with its indexes, unless its rows must be
// the very ones that narrowed another side, or be locked.
func (f gathering) mustCarry(sides []*side, driver *plan.Source) map[*side]bool {
	carried := map[*side]bool{}
	for i, s := range slices.Backward(sides) {
		narrows := func(later *side) bool {
			return carried[later] && slices.ContainsFunc(f.inputs.Semijoins[later.source], func(j route.Semijoin) bool { return j.From == s.table })
		}
		carried[s] = s.source.Logical != nil || s.source == driver || f.c.locks() || slices.ContainsFunc(sides[i+1:], narrows)
	}
	return carried
}

// database is home if the query needs it, and otherwise one that is read anyway.
func (f gathering) database(readsHome bool) int {
	if readsHome || f.homebound || f.c.plan.Stateful != "" {
		return catalog.Home
	}
	return f.c.fragment(f.scope).route().Databases[0]
}
