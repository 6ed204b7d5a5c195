package compile

import (
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// gather carries the rows of every sharded table to one database, which runs the query
// as it was written. Only stored columns and exact results travel, so it is right for any query.
func (c *compiler) gather(s *plan.Scope, w want) (operator.Operator, error) {
	f := &fragment{c: c, scope: s}
	finish, _, err := f.gathered(nil, w)
	return c.project(finish, w, 0), err
}

// gathered also returns the side of the driver, which may be nil. Its Materialize is left without an input.
func (f *fragment) gathered(driver *plan.Source, w want) (finish operator.Finish, driving *side, err error) {
	c := f.c
	if err := f.materialize(f.scope, shardedTables); err != nil {
		return finish, nil, err
	}
	sides, err := f.sides(f.inputs.Remaining(f.scope), driver)
	if err != nil {
		return finish, nil, err
	}
	carried := f.mustCarry(sides, driver)
	for _, s := range sides {
		load := &operator.Materialize{Table: s.table, Most: operator.All}
		if s.source == driver {
			driving = s
		} else if load, err = s.read(c.in.Limits.MaxHeldBytes + c.in.Limits.MaxSpillBytes); err != nil {
			return finish, nil, err
		}
		if carried[s] {
			f.load(load, s.portable)
			f.inputs.Sources[s.source] = s.table
		} else {
			finish.Local = append(finish.Local, load)
		}
	}
	database := f.gatheringDatabase(len(finish.Local) > 0)
	finish.Text, finish.Inputs, finish.Pinned = "Gather in one database", f.loads, c.plan.Stateful != ""
	finish.Statement = func() (*session.Statement, error) { return f.withLoaded(sides).wholeStatement(database, w) }
	finish.Database, err = c.in.Member(database)
	return finish, driving, err
}

// mustCarry leaves a table at home where it is, with its indexes, unless its rows must be
// the very ones that narrowed another side, or be locked.
func (f *fragment) mustCarry(sides []*side, driver *plan.Source) map[*side]bool {
	carried := map[*side]bool{}
	for i, s := range slices.Backward(sides) {
		narrows := func(later *side) bool {
			return carried[later] && slices.ContainsFunc(f.inputs.Semijoins[later.source], func(j route.Semijoin) bool { return j.From == s.table })
		}
		carried[s] = s.source.Logical != nil || s.source == driver || f.c.locks() || slices.ContainsFunc(sides[i+1:], narrows)
	}
	return carried
}

// gatheringDatabase is home if the query needs it, and otherwise one that is read anyway.
func (f *fragment) gatheringDatabase(readsHome bool) int {
	if readsHome || f.homebound || f.c.plan.Stateful != "" {
		return catalog.Home
	}
	return f.c.fragment(f.scope).route().Databases[0]
}

// withLoaded is the fragment with the tables at home that have been carried after all.
func (f *fragment) withLoaded(sides []*side) *fragment {
	loaded := *f
	loaded.inputs = f.inputs.Clone()
	for _, s := range sides {
		if s.table.Loaded() {
			loaded.inputs.Sources[s.source] = s.table
		}
	}
	return &loaded
}
