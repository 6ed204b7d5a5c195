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
	if e = e.Bare(); e.Kind != parse.Column || p.owners[e] == nil {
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
			if f.Name = outputs[i].Name; source.Derived.Query.Arms == nil {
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
	var at *Scope
	switch {
	case e.Qualifier != "":
		owner := b.labelled(s, e.Qualifier)
		if owner == nil {
			s.correlateWith(nil)
			return
		}
		at, b.plan.owners[e], owner.qualifiers = owner.Scope, owner, append(owner.qualifiers, e.Inner)
		Ref{owner, e.Name}.use()
	case b.tables == nil:
		b.routingColumn(s, e)
	default:
		at = b.unqualified(s, e)
	}
	if at != nil && at != s {
		if s.correlateWith(at); inAggregate {
			at.Whole = "an aggregate of an outer query's column"
		}
	}
}

func (r Ref) use() {
	if f := r.Field(); f != nil {
		f.Used = true
	}
}

// labelled returns the nearest source with a label.
func (b *binder) labelled(s *Scope, label string) *Source {
	named := func(f *Source) bool { return b.planner.Dialect.SameTable(f.Label(), label) }
	for at, hidden := s, false; at != nil; at, hidden = at.Parent, at.noParent {
		if i := slices.IndexFunc(at.From, named); i >= 0 && !hidden {
			return at.From[i]
		}
	}
	return nil
}

// routingColumn resolves what the text alone shows: a sharded table has its ID, key
// and parent, so the server takes the name for that column or rejects it as ambiguous.
func (b *binder) routingColumn(s *Scope, e *parse.Expr) {
	if s.Aliased(e) != nil && !s.Query.From.Encloses(e.Span) && !s.inItems(e) && !s.ordersBy(e) ||
		b.planner.Dialect.AliasInWhere() && s.Aliased(e) != nil && s.Query.From.Encloses(e.Span) {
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

// unqualified resolves a name from the inside out, and returns the scope that has it.
func (b *binder) unqualified(s *Scope, e *parse.Expr) *Scope {
	certain := true
	for at, hidden := s, false; at != nil; at, hidden = at.Parent, at.noParent {
		if hidden {
			continue
		}
		sources := b.visible(at, e)
		having := slices.DeleteFunc(slices.Clone(sources), func(f *Source) bool { return f.Field(e.Name) == nil })
		alias := b.seesAlias(at, e, at != s)
		if alias && at != s {
			at.Whole = "a subquery that uses an alias of the outer query"
		}
		for _, source := range having {
			Ref{source, e.Name}.use()
		}
		// Of the columns that a join merges, the left one has the value, unless the join keeps right rows.
		keepsRight := at.Irregular || slices.ContainsFunc(at.Joins, func(j *parse.Join) bool { return j.Kind > parse.LeftJoin })
		if certain && (!alias || at == s) && (len(having) == 1 || len(having) > 1 && !keepsRight) {
			b.plan.owners[e] = having[0]
		}
		if len(having) > 0 || alias || at.Query != nil && at.Query.Arms != nil && at == s {
			return at
		}
		certain = certain && !slices.ContainsFunc(sources, func(f *Source) bool { return f.Fields == nil })
	}
	return nil
}

// seesAlias reports whether a name may mean an item of the scope's select list other than the column of that name.
func (b *binder) seesAlias(s *Scope, e *parse.Expr, nested bool) bool {
	item := s.Aliased(e)
	switch {
	case item == nil, item.Expr.Bare().Kind == parse.Column && strings.EqualFold(item.Expr.Bare().Name, e.Name):
		return false
	case s.Query.From.Encloses(e.Span):
		return b.planner.Dialect.AliasInWhere()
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
	if b.planner.Dialect.SQLite || s.Irregular {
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
