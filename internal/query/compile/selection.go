package compile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

// selection is a SELECT that is being taken apart, so that each table can answer for its own rows.
type selection struct {
	f    *fragment
	q    *parse.Query
	want want

	outputs       []plan.Output
	offset, count int64
	// unclear is set once something turns up that only a server can judge in the whole statement.
	unclear bool
}

func (f *fragment) selection(w want) *selection {
	s := &selection{f: f, q: f.scope.Query, want: w, outputs: f.scope.Outputs, count: operator.All}
	if !f.c.plan.Resolved {
		s.outputs = outputsOf(f.scope, w.shown.Columns)
	}
	s.unclear = s.outputs == nil || w.shown.Columns != nil && len(s.outputs) != len(w.shown.Columns) ||
		f.scope.Irregular && f.scope.MergesColumns()
	if limit := s.q.Limit; limit != nil {
		s.count = s.limitValue(limit.Count, operator.All)
		if limit.Offset != nil {
			s.offset = s.limitValue(limit.Offset, 0)
		}
	}
	s.count = min(s.count, w.most)
	return s
}

// outputsOf expands the stars of a query on one table from its result columns,
// so that physical tables whose columns differ in order still line up.
func outputsOf(s *plan.Scope, columns []describe.Column) (outputs []plan.Output) {
	items, source := s.Query.Items, s.From[0]
	stars := 0
	for _, item := range items {
		if item.Expr.Kind == parse.Star {
			stars++
		}
	}
	for i := range items {
		item := &items[i]
		if item.Expr.Kind != parse.Star {
			outputs = append(outputs, plan.ItemOutput(item))
			continue
		}
		own := columns[len(outputs):][:(len(columns)-len(items)+stars)/stars]
		// Under columnsWithAlias the driver puts the table's name before each.
		prefix := source.Label() + "."
		if slices.ContainsFunc(own, func(c describe.Column) bool { return !strings.HasPrefix(c.Name, prefix) }) {
			prefix = ""
		}
		for _, c := range own {
			outputs = append(outputs, plan.StarOutput(item, plan.Ref{Source: source, Name: strings.TrimPrefix(c.Name, prefix)}))
		}
	}
	return outputs
}

func (s *selection) limitValue(e *parse.Expr, ifNegative int64) int64 {
	v, _ := s.f.c.router(s.f.inputs).Value(e)
	n, ok := catalog.Integer(v)
	if _, huge := v.(uint64); huge && !ok {
		return operator.All
	}
	if ok && n < 0 && s.f.c.dialect.Grammar().NegativeLimit {
		return ifNegative
	}
	s.unclear = s.unclear || !ok || n < 0
	return n
}

// groupsLocally reports whether no group or duplicate can span two statements: there
// is no grouping, or each group has one address in a table that is always present and stays in place.
func (s *selection) groupsLocally() bool {
	pins := func(e *parse.Expr) bool {
		r := s.f.c.exactness().stored(e)
		return (r.Routing() == plan.ID || r.Routing() != plan.NoColumn && r.Source.Logical.NoID) &&
			slices.Contains(s.f.group, r.Source) && (r.Source == s.f.group[0] || r.Source.Scope == s.f.scope) && !r.Source.Nullable
	}
	grouped := !s.f.scope.Aggregated
	for _, e := range s.q.GroupBy {
		_, meant := s.term(e, false)
		grouped = grouped || pins(meant)
	}
	if !s.q.Distinct || !grouped {
		return grouped
	}
	for _, o := range s.q.OrderBy {
		// A hidden sort column would make duplicates distinct.
		if index, _ := s.term(o.Expr, true); index < 0 && len(s.f.scope.From) > 1 {
			return false
		}
	}
	return slices.ContainsFunc(s.outputs, func(o plan.Output) bool { return pins(o.Expr) })
}

// clause says where a name stands, which decides between an alias and a column of that name.
type clause uint8

const (
	inSelect clause = iota // aliases are not seen
	inGroup                // GROUP BY, or the argument of an aggregate: the column wins
	inHaving
	inOrder // within an ORDER BY expression
)

func isColumn(e *parse.Expr, name string) bool {
	return e.Bare().Kind == parse.Column && strings.EqualFold(e.Bare().Name, name)
}

// namesColumn reports whether some source has a column with e's name.
func (s *selection) namesColumn(e *parse.Expr) bool {
	for _, source := range s.f.scope.From {
		s.unclear = s.unclear || source.Fields == nil
		if source.Field(e.Name) != nil {
			return true
		}
	}
	return false
}

// meaning returns the expression that a name stands for if it is an alias here, or nil.
func (s *selection) meaning(e *parse.Expr, in clause) *parse.Expr {
	item := s.f.scope.Aliased(e)
	grouped := func(g *parse.Expr) bool { return isColumn(g, e.Name) }
	switch {
	case in == inSelect:
		return nil
	case item == nil && s.ambiguous(e):
		return s.shownAs(e)
	case item == nil:
		return nil
	case isColumn(item.Expr, e.Name) || !s.namesColumn(e):
		return item.Expr
	case in == inOrder:
		s.unclear = true // servers differ on which it means
	case in == inHaving && s.f.c.dialect.Grammar().HavingPrefersAlias && !slices.ContainsFunc(s.q.GroupBy, grouped):
		return item.Expr
	}
	return nil
}

// ambiguous reports whether e is a name that several tables may have. Outside the select list, a server looks for it there.
func (s *selection) ambiguous(e *parse.Expr) bool {
	return s.f.c.plan.Resolved && e.Kind == parse.Column && e.Qualifier == "" && s.f.c.plan.Ref(e).Source == nil && s.namesColumn(e)
}

// indirect reports whether a name outside the select list may mean one of its items.
func (s *selection) indirect(e *parse.Expr) bool {
	return s.f.scope.Aliased(e) != nil || s.ambiguous(e)
}

// shownAs returns the column that an ambiguous name means: the only one of that name that is selected or grouped by.
func (s *selection) shownAs(e *parse.Expr) *parse.Expr {
	index := s.output(e)
	if index < 0 || s.f.scope.MergesColumns() {
		s.unclear = true
		return nil
	}
	meant := s.outputs[index].Expr
	other := func(g *parse.Expr) bool {
		return isColumn(g, e.Name) && g.Bare().Qualifier != "" && s.identity(g) != s.identity(meant)
	}
	s.unclear = s.unclear || slices.ContainsFunc(s.q.GroupBy, other)
	return meant
}

// output returns the index of the result's column with a name, or -1. Between two that differ, each server has its own rule.
func (s *selection) output(name *parse.Expr) int {
	found := -1
	for i, o := range s.outputs {
		switch {
		case name.Kind != parse.Column || name.Qualifier != "" || !strings.EqualFold(o.Name, name.Name):
		case found < 0:
			found = i
		default:
			s.unclear = s.unclear || s.identity(o.Expr) != s.identity(s.outputs[found].Expr)
		}
	}
	return found
}

// checkUnknownCalls finds a user-defined aggregate, which alone gives a row where there is none.
func (s *selection) checkUnknownCalls() error {
	var missing undescribed
	for _, call := range s.f.scope.UnknownCalls {
		in := inGroup
		if call.Start < s.q.From.Start {
			in = inSelect
		}
		item := s.withoutAliases(call, in)
		if s.unclear {
			return nil
		}
		noRows := wrapped(dialect.Wrap{After: " WHERE FALSE"}, copied(s.q.From))
		if where := s.q.Where; where != nil {
			noRows = copied(s.q.From, splice.Edit{Span: where.Span, With: splice.Literal(" FALSE")})
		}
		probe, err := s.f.c.probe(s.f.scope, splice.Parts{copied(parse.Span{Start: s.q.Start, End: s.q.Head.End}), item, splice.Space{}, noRows})
		if err != nil {
			return err
		}
		aggregates, err := known(s.f.c.in.Facts.HasRows(probe))
		s.unclear = s.unclear || aggregates
		missing.fatal(err)
	}
	return missing.err
}

// withoutAliases writes an expression with its aliases spelled out, so that it can stand in a select list.
func (s *selection) withoutAliases(e *parse.Expr, in clause) splice.Part {
	var (
		edits []splice.Edit
		visit func(e *parse.Expr, in clause)
	)
	visit = func(e *parse.Expr, in clause) {
		if meant := s.meaning(e, in); meant != nil {
			edits = append(edits, splice.Edit{Span: e.Span, With: wrapped(parentheses, text(meant))})
		}
		if e.Aggregates() && in != inSelect {
			in = inGroup
		}
		s.unclear = s.unclear || slices.ContainsFunc(e.Mentions, func(name *parse.Expr) bool { return s.meaning(name, in) != nil })
		for _, arg := range e.Args {
			visit(arg, in)
		}
	}
	visit(e, in)
	return text(e, edits...)
}

// mayBePosition reports whether some server reads a term as a position, as SQLite does +0x1 and MariaDB TRUE.
func (s *selection) mayBePosition(e *parse.Expr) bool {
	e = e.Bare()
	switch e.Kind {
	case parse.Operation:
		return len(e.Args) == 1 && s.mayBePosition(e.Args[0])
	case parse.Constant:
		return !strings.ContainsAny(s.f.c.plan.Statement.Source(e.Span), `.'"`)
	}
	return e.Kind == parse.Integer || e.Kind == parse.Param
}

// term returns the index of the output that an ORDER BY or GROUP BY term names, or -1, and the expression that it means.
func (s *selection) term(e *parse.Expr, ordering bool) (index int, meant *parse.Expr) {
	bare := e.Bare()
	if n, ok := plan.Position(bare); ok && n < len(s.outputs) {
		return n, s.outputs[n].Expr
	}
	s.unclear = s.unclear || s.mayBePosition(bare)
	// In an ORDER BY the name of a result's column wins, and in a GROUP BY that of a table's.
	index = s.output(bare)
	if index >= 0 && (ordering || s.f.scope.Aliased(bare) != nil && !s.namesColumn(bare)) {
		return index, s.outputs[index].Expr
	}
	if s.ambiguous(bare) && s.shownAs(bare) != nil {
		return index, s.outputs[index].Expr
	}
	index = slices.IndexFunc(s.outputs, func(o plan.Output) bool { return s.identity(o.Expr) == s.identity(bare) })
	if index >= 0 {
		return index, s.outputs[index].Expr
	}
	return -1, e
}

// identity is equal for two expressions that surely have the same value.
func (s *selection) identity(e *parse.Expr) string {
	scope, source := s.f.scope, s.f.c.plan.Statement.Source
	aliased := func(e *parse.Expr) bool { return scope.Aliased(e) != nil }
	e = e.Bare()
	switch {
	case e.Kind == parse.Column && aliased(e):
		return "name " + strings.ToLower(e.Name)
	case e.Kind == parse.Column && len(scope.From) == 1:
		return "column " + strings.ToLower(e.Name)
	case e.Kind == parse.Column && s.f.c.plan.Ref(e).Source != nil:
		return "column " + s.f.c.plan.Ref(e).Source.Label() + "." + strings.ToLower(e.Name)
	case e.Contains(aliased), strings.ContainsAny(source(e.Span), "?:@$"):
		return fmt.Sprint("at ", e.Span)
	}
	return source(e.Span)
}
