package plan

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

// TableName names a stored table as a statement does.
type TableName struct{ Schema, Name string }

// Tables holds the columns of the tables that a statement names.
type Tables map[TableName][]dialect.Field

// TableName is the key of a stored table in Tables.
func (s *Source) TableName() TableName {
	if s.Logical != nil {
		return TableName{Name: s.Logical.Name}
	}
	return TableName{s.Schema, s.Name}
}

// Ref is a column of a source. The zero Ref is none.
type Ref struct {
	Source *Source
	Name   string
}

// Is reports whether both are the same column.
func (r Ref) Is(other Ref) bool {
	return r.Source != nil && r.Source == other.Source && strings.EqualFold(r.Name, other.Name)
}

// Routing classifies the column.
func (r Ref) Routing() Column {
	if r.Source == nil {
		return NoColumn
	}
	return r.Source.Column(r.Name)
}

// Field describes the column, or is nil.
func (r Ref) Field() *Field {
	if r.Source == nil {
		return nil
	}
	return r.Source.Field(r.Name)
}

// Ref returns the column that e is, if that is certain.
func (p *Plan) Ref(e *parse.Expr) Ref {
	e = e.Bare()
	if e.Kind != parse.Column || p.owners[e] == nil {
		return Ref{}
	}
	return Ref{p.owners[e], e.Name}
}

// Inner returns the column that a derived table selects unchanged for r.
func (p *Plan) Inner(r Ref) Ref {
	if f := r.Field(); f != nil && f.Expr != nil {
		return p.Ref(f.Expr)
	}
	return Ref{}
}

// Origin follows a column through derived tables to the stored table that has it.
func (p *Plan) Origin(r Ref) Ref {
	for r.Source != nil && !r.Source.IsTable() {
		r = p.Inner(r)
	}
	return r
}

func (b *binder) fields(source *Source) (fields []*Field) {
	if source.IsTable() {
		for _, f := range b.tables[source.TableName()] {
			fields = append(fields, &Field{Field: f})
		}
		return fields
	}
	if source.Derived == nil || b.tables == nil {
		return nil
	}
	names, outputs := source.Columns, source.Derived.Outputs
	if source.CTE != nil {
		names = source.CTE.Columns
	}
	for i := range max(len(names), len(outputs)) {
		f := &Field{}
		if i < len(outputs) {
			f.Name = outputs[i].Name
			if source.Derived.Query.Arms == nil {
				f.Expr = outputs[i].Expr
			}
		}
		if i < len(names) {
			f.Name = names[i]
		}
		fields = append(fields, f)
	}
	return fields
}

// column finds the source of a column, or of a qualified star.
func (b *binder) column(s *Scope, e *parse.Expr, inAggregate bool) {
	if !b.find(s, e, inAggregate) {
		s.correlateWith(nil) // the server may find it anywhere
	}
}

// find looks a name up from the inside out, and reports whether a scope may have it. Each column
// that the name could mean is used, but it has an owner only if no server could take it for another.
func (b *binder) find(s *Scope, e *parse.Expr, inAggregate bool) (found bool) {
	if b.tables == nil && e.Qualifier == "" {
		b.routingColumn(s, e)
		return true
	}
	var owner *Source
	for at, hidden := s, false; at != nil; at, hidden = at.Parent, at.noParent {
		m := meaning{}
		if !hidden {
			m = b.meaning(at, e, at != s, inAggregate)
		}
		if m.possible && at != s {
			s.correlateWith(at)
			if inAggregate || s.aggregatedBelow(at) {
				at.Whole = outerAggregate
			} else if m.item {
				at.Whole = "a subquery that names an item of the outer query"
			}
		}
		if m.possible {
			// Of two scopes that may have the name, it is not known which does.
			owner = m.owner
			if found {
				owner = nil
			}
			found = true
		}
		if m.certain {
			break
		}
	}
	if owner != nil {
		b.plan.owners[e] = owner
	}
	return found
}

// aggregatedBelow reports whether s lies within an aggregate of a scope between it and outer.
func (s *Scope) aggregatedBelow(outer *Scope) bool {
	for ; s.Parent != outer; s = s.Parent {
		if s.inAggregate {
			return true
		}
	}
	return false
}

// meaning is what one scope makes of a name.
type meaning struct {
	// possible is set if the name may be the scope's own, and certain if a server looks no further.
	possible, certain bool
	// item is set if it may mean an item of the select list, by its alias or as one of several columns of that name.
	item  bool
	owner *Source
}

func (b *binder) meaning(s *Scope, e *parse.Expr, nested, inAggregate bool) (m meaning) {
	if q := s.Query; q != nil && q.Arms != nil {
		// The ORDER BY of a set operation sees its result.
		if e.Qualifier == "" && e.Start >= q.Arms[len(q.Arms)-1].End {
			m.certain = s.shows(e.Name)
			m.possible = m.certain || s.Outputs == nil
		}
		return m
	}
	sources := b.visible(s, e)
	if e.Qualifier != "" {
		sources = b.labelled(s.From, e.Qualifier)
	}
	having := slices.DeleteFunc(slices.Clone(sources), func(f *Source) bool { return f.Field(e.Name) == nil })
	unlisted := slices.ContainsFunc(sources, func(f *Source) bool { return f.Fields == nil })
	if e.Qualifier != "" && len(having) == 0 && (unlisted || e.Kind == parse.Star) {
		having = sources
	}
	for _, source := range having {
		Ref{source, e.Name}.use()
	}
	alias := b.seesAlias(s, e, nested)
	if len(having) > 0 && (!alias || !nested) && (len(having) == 1 || e.Qualifier != "" || s.mergesInto(having, e.Name)) {
		m.owner = having[0]
		if e.Qualifier != "" {
			m.owner.Qualifiers = append(m.owner.Qualifiers, e.Inner)
		}
	}
	m.item = alias || len(having) > 1 && m.owner == nil && s.Query != nil && e.Start >= s.Query.From.End
	m.certain = alias || len(having) > 0 && (inAggregate || b.tables == nil || !b.hiddenFromHaving(s, e))
	m.possible = alias || len(having) > 0 || unlisted
	return m
}

// shows reports whether a column of the scope's result has a name.
func (s *Scope) shows(name string) bool {
	return slices.ContainsFunc(s.Outputs, func(o Output) bool { return strings.EqualFold(o.Name, name) })
}

// hiddenFromHaving reports whether e stands in a HAVING, and is neither selected nor grouped by.
// MySQL and MariaDB then pass over the scope's tables, and look in the outer query.
func (b *binder) hiddenFromHaving(s *Scope, e *parse.Expr) bool {
	if s.Query == nil || s.Query.Having == nil || !s.Query.Having.Encloses(e.Span) {
		return false
	}
	same := func(other *parse.Expr) bool {
		other = other.Bare()
		return other.Kind == parse.Column && strings.EqualFold(other.Name, e.Name) && (e.Qualifier == "" || other.Qualifier == e.Qualifier)
	}
	return !slices.ContainsFunc(s.Query.GroupBy, same) && !slices.ContainsFunc(s.Outputs, func(o Output) bool { return same(o.Expr) })
}

// mergesInto reports whether joins make one column of those of several sources, with the first one's value.
func (s *Scope) mergesInto(sources []*Source, name string) bool {
	if s.Irregular || slices.ContainsFunc(s.Joins, func(j *parse.Join) bool { return j.Kind > parse.LeftJoin }) {
		return false
	}
	merged := 0
	for _, terms := range s.merged {
		for _, t := range terms {
			if strings.EqualFold(t.right.Name, name) && slices.Contains(sources[1:], t.right.Source) {
				merged++
			}
		}
	}
	return merged == len(sources)-1
}

func (r Ref) use() {
	if f := r.Field(); f != nil {
		f.Used = true
	}
}

// labelled returns the sources with a label.
func (b *binder) labelled(sources []*Source, label string) (named []*Source) {
	for _, source := range sources {
		if b.planner.Dialect.SameTable(source.Label(), label) {
			named = append(named, source)
		}
	}
	return named
}

// routingColumn resolves what the text alone shows: a sharded table has its ID, key
// and parent, so the server takes the name for that column or rejects it as ambiguous.
func (b *binder) routingColumn(s *Scope, e *parse.Expr) {
	if s.Aliased(e) != nil && !s.Query.From.Encloses(e.Span) && !s.inItems(e) && !s.ordersBy(e) ||
		b.planner.Dialect.Grammar().AliasInWhere && s.Aliased(e) != nil && s.Query.From.Encloses(e.Span) {
		b.plan.NeedsColumns = true // the alias, or a column of its name?
	}
	if s.MergesColumns() || s.Irregular {
		return
	}
	for _, source := range b.visible(s, e) {
		if source.Column(e.Name) != NoColumn {
			b.plan.owners[e] = source
			return
		}
	}
}

func (s *Scope) inItems(e *parse.Expr) bool { return e.Start < s.Query.From.Start }

// ordersBy reports whether e is a whole term of the ORDER BY, where an alias always wins.
func (s *Scope) ordersBy(e *parse.Expr) bool {
	return slices.ContainsFunc(s.OrderBy, func(o parse.Order) bool { return o.Expr.Bare() == e })
}

// seesAlias reports whether a name may mean an item of the scope's select list other than the column of that name.
func (b *binder) seesAlias(s *Scope, e *parse.Expr, nested bool) bool {
	item := s.Aliased(e)
	switch {
	case item == nil, item.Expr.Bare().Kind == parse.Column && strings.EqualFold(item.Expr.Bare().Name, e.Name):
		return false
	case s.Query.From.Encloses(e.Span):
		return b.planner.Dialect.Grammar().AliasInWhere
	}
	return !s.inItems(e) || nested && item.End <= e.Start
}

// Aliased returns the item of the select list that an unqualified name could mean, or nil.
func (s *Scope) Aliased(e *parse.Expr) *parse.Item {
	if s.Query == nil || e.Kind != parse.Column || e.Qualifier != "" {
		return nil
	}
	for i := range s.Query.Items {
		if item := &s.Query.Items[i]; item.Name != "" && strings.EqualFold(item.Name, e.Name) {
			return item
		}
	}
	return nil
}

// visible returns the sources of a scope that a name at e's place can refer to.
func (b *binder) visible(s *Scope, e *parse.Expr) []*Source {
	if b.planner.Dialect.Grammar().OnSeesAllTables || s.Irregular {
		return s.From
	}
	for _, j := range s.Joins {
		if j.On != nil && j.On.Encloses(e.Span) {
			return s.From[j.Start:j.End]
		}
	}
	if i := slices.IndexFunc(s.From, func(f *Source) bool { return f.Encloses(e.Span) }); i >= 0 {
		return s.From[:i]
	}
	return s.From
}
