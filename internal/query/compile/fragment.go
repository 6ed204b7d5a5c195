package compile

import (
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// fragment is a scope together with the choice of which parts of it are read first.
type fragment struct {
	c     *compiler
	scope *plan.Scope
	// group is the anchor, by whose physical tables the scope is partitioned, and the tables co-located with it.
	group  []*plan.Source
	inputs route.Inputs
	// loads fill the inputs, in order.
	loads []*operator.Materialize
	// homebound is set if only home can read some input.
	homebound bool
	// omitted is text that the fragment's statements leave out.
	omitted []parse.Span
}

// fragment anchors a scope at the table that has most others co-located with it.
func (c *compiler) fragment(s *plan.Scope) *fragment {
	f := &fragment{c: c, scope: s}
	if s.Query == nil {
		if target := c.plan.Write.Targets[0]; c.plan.Statement.Change != nil && target.Logical != nil && (!target.Nullable || len(s.From) == 1) {
			f.group = c.plan.Colocated(s, target)
		}
		return f
	}
	for _, anchor := range s.Anchors() {
		if slices.Contains(f.group, anchor) {
			continue
		}
		if group := c.plan.Colocated(s, anchor); len(group) > len(f.group) {
			f.group = group
		}
	}
	return f
}

// load adds an input.
func (f *fragment) load(m *operator.Materialize, portable bool) {
	if f.inputs.Queries == nil {
		f.inputs = f.inputs.Clone()
	}
	f.loads, f.homebound = append(f.loads, m), f.homebound || !portable
}

func (f *fragment) omits(span parse.Span) bool {
	return slices.ContainsFunc(f.omitted, func(o parse.Span) bool { return o.Encloses(span) })
}

// router returns the same one each time, with the answers that it remembers, unless rows still to be read can change them.
func (c *compiler) router(inputs route.Inputs) *route.Router {
	settled := inputs.None() && c.in.Confined == nil && c.in.Displaced == nil
	if settled && c.bare != nil && c.bare.Plan == c.plan {
		return c.bare
	}
	router := &route.Router{
		Plan: c.plan, Catalog: c.in.Planner.Catalog, Args: c.args, Now: c.in.Now, Inputs: inputs,
		Confined: c.in.Confined, Displaced: c.in.Displaced,
	}
	if settled {
		c.bare = router
	}
	return router
}

// route routes the fragment with what is loaded so far, which while compiling is nothing.
func (f *fragment) route() route.Routing { return f.c.router(f.inputs).Route(f.scope, f.group) }

// splicer is likewise for the present moment.
func (f *fragment) splicer() *splice.Splicer {
	c := f.c
	s := splice.Splicer{Router: c.router(f.inputs), Dialect: c.dialect, Lock: c.lock, KeepsPlaceholder: c.floats}
	if c.plan.Resolved {
		s.GroupHint = c.dialect.Grouping().UnsetFullGroupBy(c.sqlMode)
	}
	return s.For(f.scope)
}

// locks reports whether the statement's reads lock rows.
func (c *compiler) locks() bool { return c.plan.Locks || c.lock != "" }

// statement addresses spliced SQL to a database, as a read.
func (c *compiler) statement(database int, sql splice.SQL) (*session.Statement, error) {
	d, err := c.in.Member(database)
	if err != nil {
		return nil, err
	}
	if len(sql.Args) > c.dialect.MaxParams() {
		return nil, c.plan.Refusef(refusal.Size, "its placeholders come to %d, and a server takes %d; pass fewer values",
			len(sql.Args), c.dialect.MaxParams())
	}
	return &session.Statement{
		Database: d, SQL: sql.Text, Args: sql.Args, Tables: sql.Tables, Carried: sql.Carried,
		Keep: !sql.Once && !c.in.Once, Binary: c.in.Prepared, Strict: c.failsOnWarnings(),
		Locks: c.locks(), Verbatim: c.plan.Stateful != "", Replica: c.in.Replica && c.in.Plan.Write == nil && !c.locks(),
	}, nil
}

// failsOnWarnings reports whether the reads are part of a write that one table would fail where they only warn.
func (c *compiler) failsOnWarnings() bool {
	stmt := c.in.Plan.Statement
	return stmt.Query == nil && !stmt.Ignore && dialect.FailsOnWarnings(c.dialect, c.sqlMode, stmt.Change != nil && stmt.Change.Delete)
}

// runsAt reports whether the statement may run in these databases: what it uses of a connection is at home.
func (c *compiler) runsAt(databases []int) bool {
	return c.plan.Stateful == "" || len(databases) == 1 && databases[0] == catalog.Home
}

// admit checks the tables that a routing reaches. One that may stop early is charged as it reads.
func (c *compiler) admit(inputs route.Inputs, routing route.Routing, stopsEarly bool) error {
	router := c.router(inputs)
	if c.in.RequirePruning {
		if source := router.Unpruned(routing); source != nil {
			return refusal.Unpruned.Errorf(source.Logical.Name, "no condition on the ID, key or parent rules out any physical table; "+
				"add one, or use a context from sharding.AllowUnpruned")
		}
	}
	if limit := c.in.Limits.MaxTables; routing.Tables > limit && !stopsEarly && !slices.ContainsFunc(routing.Sources, router.Narrowed) {
		return operator.TooManyTables(c.plan.Mention, routing.Tables, limit)
	}
	for _, source := range routing.Sources {
		if !routing.Exact && !slices.Contains(c.program.Scanned, source.Logical) {
			c.program.Scanned = append(c.program.Scanned, source.Logical)
		}
	}
	return nil
}

// checkRearrangeable is for a statement that needs more than other names for its tables.
func (c *compiler) checkRearrangeable() error {
	if c.plan.Statement.Executable {
		return c.plan.Refusef(refusal.Statement, "this statement must be rearranged, and a /*! … */ comment cannot be; write its SQL plainly")
	}
	return nil
}

// repeatable reports whether one statement can hold the text and arguments so many times over.
func (c *compiler) repeatable(times int) bool {
	const maxBytes, carriedArgs = 8 << 20, 2000 // within max_allowed_packet, and with room for inputs
	return times <= 1 || times*len(c.args) <= c.dialect.MaxParams()-carriedArgs && times*sizeOf(c.plan.Statement.Text, c.args) <= maxBytes
}
