package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/parse"
)

// binder builds the scopes of a statement, and finds what each name refers to.
type binder struct {
	planner *Planner
	plan    *Plan
	tables  Tables // nil while only the text is known
	missing string // a table that is declared but not created
}

func (b *binder) statement(stmt *parse.Statement) {
	root := &Scope{}
	b.plan.Root = root
	switch {
	case stmt.Query != nil:
		b.query(root, stmt.Query)
	case stmt.Change != nil:
		b.block(root, &stmt.Change.Block)
	default:
		b.block(root, &stmt.Insert.Block)
		if q := stmt.Insert.Select; q != nil {
			b.child(&Scope{Parent: root, Role: Derived, noParent: true}, q)
		}
	}
}

func (b *binder) child(s *Scope, q *parse.Query) {
	parent := s.Parent
	parent.Children = append(parent.Children, s)
	b.query(s, q)
	parent.Sharded, parent.Unsharded = parent.Sharded || s.Sharded, parent.Unsharded || s.Unsharded
}

func (b *binder) query(s *Scope, q *parse.Query) {
	s.Query, s.Whole, s.Aggregated = q, q.Whole, len(q.GroupBy) > 0
	b.plan.scopes[q] = s
	b.block(s, &q.Block)
	for i, arm := range q.Arms {
		child := &Scope{Parent: s, Role: Arm}
		// The first arm names the columns, also for a recursive arm.
		b.child(child, arm)
		if i == 0 {
			s.Outputs = child.Outputs
		}
	}
}

func (b *binder) block(s *Scope, block *parse.Block) {
	s.Block = block
	b.plan.Scopes = append(b.plan.Scopes, s)
	b.with(s)
	for _, parsed := range block.Sources {
		s.From = append(s.From, b.source(s, parsed))
	}
	for i, source := range s.From {
		source.StandIn = source.Label()
		if source.IsTable() && len(b.labelled(s.From, source.Label())) > 1 {
			source.StandIn = fmt.Sprint("_table", i)
		}
		if source.Query != nil {
			source.Derived = &Scope{Parent: s, Role: Derived, noParent: !source.Lateral, Correlated: source.Lateral, References: []*Source{source}}
			b.child(source.Derived, source.Query)
		}
		source.Fields = b.fields(source)
	}
	b.outputs(s)
	for _, e := range block.Exprs {
		b.expr(s, e, false)
	}
}

func (b *binder) with(s *Scope) {
	all := make([]cte, len(s.With))
	for i, parsed := range s.With {
		all[i] = cte{parsed, &Scope{Parent: s, Role: Derived, noParent: true}}
	}
	for i, c := range all {
		// A CTE sees those before it, itself if recursive, and on SQLite all.
		s.ctes = all[:i]
		if b.planner.Dialect.Grammar().CTEsSeeLaterOnes {
			s.ctes = all
		} else if s.Recursive {
			s.ctes = all[:i+1]
		}
		b.child(c.scope, c.Query)
	}
	s.ctes = all
}

func (b *binder) source(s *Scope, parsed *parse.Source) *Source {
	source, d := &Source{Source: parsed, Scope: s}, b.planner.Dialect
	// The table that a statement writes to is never a CTE.
	written := s.Query == nil && len(s.From) == 0
	if parsed.Name == "" || parsed.Schema == "" && !written && b.findCTE(source) {
		return source
	}
	if parsed.Schema == "" || d.SameTable(parsed.Schema, d.Schema) {
		if t := b.planner.Catalog.Table(parsed.Name); t != nil && d.SameTable(t.Name, parsed.Name) {
			source.Logical = t
		} else if name, ok := b.planner.declared[strings.ToLower(parsed.Name)]; ok && d.SameTable(name, parsed.Name) {
			b.missing = name
		}
	}
	if source.Logical == nil {
		source.Unsharded, s.Unsharded, source.Watched = true, true, b.planner.watches(source)
		return source
	}
	s.Sharded = true
	b.plan.Sharded = append(b.plan.Sharded, source)
	return source
}

func (b *binder) findCTE(source *Source) bool {
	named := func(c cte) bool { return b.planner.Dialect.SameCTE(c.Name, source.Name) }
	for definer := source.Scope; definer != nil; definer = definer.Parent {
		if i := slices.IndexFunc(definer.ctes, named); i >= 0 {
			source.CTE, source.Derived = definer.ctes[i].CTE, definer.ctes[i].scope
			source.Derived.References = append(source.Derived.References, source)
			source.Scope.correlateWith(definer)
			return true
		}
	}
	return false
}

func (s *Scope) correlateWith(ancestor *Scope) {
	for ; s != ancestor && s.Parent != nil; s = s.Parent {
		s.Correlated = true
	}
}

func (b *binder) expr(s *Scope, e *parse.Expr, inAggregate bool) {
	switch effect := effectOf(e); {
	case e.Query != nil:
		b.child(&Scope{Parent: s, Role: Subquery, Use: e, inAggregate: inAggregate}, e.Query)
	case e.Window:
		s.Whole = "a window function"
	case e.Aggregates():
		s.aggregate(e)
		inAggregate = true
	case e.Kind == parse.Variable && len(e.Args) > 0:
		s.Whole = "an assignment to a variable"
	case e.Kind == parse.Call && (e.Name == "RAND" && len(e.Args) > 0 || e.Name == "ROWNUM"):
		s.Whole = "a function that counts rows"
	case effect == stateful && b.plan.Stateful == "":
		b.plan.Stateful = e.Name + "()"
	case effect == unknown && !inAggregate && s.takesAggregate(e) && !e.Contains((*parse.Expr).Aggregates):
		s.UnknownCalls = append(s.UnknownCalls, e)
	case e.Kind == parse.Column, e.Kind == parse.Star && e.Qualifier != "":
		b.column(s, e, inAggregate)
	}
	for _, arg := range e.Args {
		b.expr(s, arg, inAggregate)
	}
	for _, name := range e.Mentions {
		b.find(s, name, inAggregate)
	}
	if IsNative(e) && len(e.Args) > 0 {
		b.plan.NeedsColumns = b.plan.NeedsColumns || e.Name == "DEFAULT" || !b.plan.OnlyFilters(s, e)
		if owner := b.plan.owners[e.Args[0]]; owner != nil && owner.IsTable() {
			owner.Native = append(owner.Native, e)
		}
	}
}

// aggregate notes a call of one. In a subquery's WHERE, ON or GROUP BY it can only be over the rows of an outer query.
func (s *Scope) aggregate(call *parse.Expr) {
	if s.Parent == nil || s.takesAggregate(call) {
		s.Aggregated, s.CallsAggregate = true, true
		return
	}
	s.correlateWith(nil)
	for outer := s.Parent; outer != nil; outer = outer.Parent {
		outer.Whole = outerAggregate
	}
}

const outerAggregate = "an aggregate that stands in a subquery"

// takesAggregate reports whether e stands in the select list, the HAVING or the ORDER BY.
func (s *Scope) takesAggregate(e *parse.Expr) bool {
	holds := func(term *parse.Expr) bool { return term.Encloses(e.Span) }
	return s.Query != nil && !s.Query.From.Encloses(e.Span) && !slices.ContainsFunc(s.Query.GroupBy, holds)
}
