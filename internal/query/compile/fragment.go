package compile

import (
	"cmp"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/physical"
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
func (f *fragment) load(m *operator.Materialize) {
	if f.inputs.Queries == nil {
		f.inputs = f.inputs.Clone()
	}
	f.loads, f.homebound = append(f.loads, m), f.homebound || dialect.NeedsHome(m.Table.Columns)
}

func (f *fragment) omits(span parse.Span) bool {
	return slices.ContainsFunc(f.omitted, func(o parse.Span) bool { return o.Encloses(span) })
}

// execution is what the statements of the plan share, as far as that is known by now.
func (c *compiler) execution() *physical.Execution {
	if c.shared == nil || c.shared.Base.Plan != c.plan {
		in := c.in
		c.shared = &physical.Execution{Members: in.Members, Base: route.Router{
			Plan: c.plan, Catalog: cmp.Or(in.Located, in.Planner.Catalog),
			Args: c.args, Now: in.Now, Confined: in.Confined, Displaced: in.Displaced,
		}}
		if c.plan.Resolved {
			c.shared.Splicing.GroupHint = c.dialect.Grouping().UnsetFullGroupBy(c.sqlMode)
		}
	}
	e := c.shared
	e.InOneStep = c.in.StepsApart && !c.locks()
	e.Splicing.Dialect, e.Splicing.Lock, e.Splicing.KeepsPlaceholder = c.dialect, c.lock, c.floats
	// Only a resolved plan has asked for the definitions of its unsharded tables, which are part of the version.
	unversioned := !c.plan.Resolved && c.dialect.Preparing().RemembersArgumentTypes && c.plan.BindsUnsharded()
	fragile := c.dialect.Preparing().LosesOuterColumns && slices.ContainsFunc(c.plan.Scopes, func(s *plan.Scope) bool { return s.Correlated })
	e.Flags = session.Statement{
		Keep: !c.in.Once && !unversioned && !fragile, Version: c.in.Facts.Version(), Binary: c.in.Prepared, Strict: c.failsOnWarnings(),
		Locks: c.locks(), Replica: c.in.Replica && c.in.Plan.Write == nil && !c.locks(),
		Verbatim: c.plan.Stateful != "" || c.plan.Write != nil && c.plan.Write.Watched,
	}
	return e
}

func (c *compiler) router(inputs route.Inputs) *route.Router { return c.execution().RouterFor(inputs) }

// physical is the fragment as it stands, for the operators.
func (f *fragment) physical() physical.Fragment {
	return physical.Fragment{Execution: f.c.execution(), Scope: f.scope, Group: f.group, Inputs: f.inputs}
}

// route routes the fragment with what is loaded so far, which while compiling is nothing.
func (f *fragment) route() route.Routing { return f.c.router(f.inputs).Route(f.scope, f.group) }

func (f *fragment) splicer() *splice.Splicer { return f.physical().Splicer() }

// single is a statement of the fragment for one database.
func (f *fragment) single(database int, text splice.Part) physical.Single {
	return physical.Single{Fragment: f.physical(), Database: database, Text: text}
}

// locks reports whether the statement's reads lock rows.
func (c *compiler) locks() bool { return c.plan.Locks || c.lock != "" }

// statement addresses spliced SQL to a database, as a read.
func (c *compiler) statement(database int, sql splice.SQL) (*session.Statement, error) {
	return c.execution().Address(database, sql)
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
	return times <= 1 ||
		times*len(c.args) <= c.dialect.MaxParams()-carriedArgs && times*physical.Size(c.plan.Statement.Text, c.args) <= maxBytes
}
