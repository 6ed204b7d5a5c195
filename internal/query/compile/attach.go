package compile

import (
	"slices"

	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/physical"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// attaching is a join that only adds, to a few rows of a sharded table, the rows at home that they refer to.
// Each table is read with a plain statement of its own, and no server joins carried rows, which would cost it more than both.
type attaching struct {
	*fragment
	// items are the columns that are read of each source.
	items map[*plan.Source][]string
}

// attach returns nil unless the query suits that.
func attach(c *compiler, s *plan.Scope, w want) (operator.Operator, error) {
	if !mayAttach(c, s, w) {
		return nil, nil
	}
	a := attaching{&fragment{c: c, scope: s}, map[*plan.Source][]string{}}
	references, sel := c.plan.References(s), a.selection(w)
	driver, terms := sel.driver()
	if references == nil || driver != s.From[0] || sel.unclear || !readsFew(sel, references) {
		return nil, nil
	}
	op := operator.Attach{Offset: sel.offset, Count: sel.count}
	for _, o := range sel.outputs {
		column := c.plan.Ref(o.Expr)
		if column.Field() == nil {
			return nil, nil
		}
		op.Outputs = append(op.Outputs, a.cell(column))
	}
	for _, r := range references {
		op.Joins = append(op.Joins, operator.Attached{From: a.cell(r.From), Key: a.cell(r.To).Column, Optional: r.To.Source.Nullable})
	}
	rows := a.stream(driver, route.Inputs{})
	rows.Order = s.OrderBy[:len(terms)]
	for i, term := range terms {
		if column := c.plan.Ref(term.expr); column.Field() != nil {
			terms[i].index = slices.Index(a.items[driver], column.Field().Name)
		}
	}
	if ok, err := rows.sortBy(terms, nil); !ok || err != nil {
		return nil, err
	}
	op.Driver = rows.Page(0, op.Most())
	for i, r := range references {
		a.readMatches(&op.Joins[i], r)
	}
	return w.project(op, 0), rows.admit(op.Most())
}

// mayAttach accepts the user's own SELECT, if it only filters, joins, sorts and limits. On SQLite a statement costs too little to matter.
// A FLOAT has other digits in a statement with no placeholder.
func mayAttach(c *compiler, s *plan.Scope, w want) bool {
	if w.shown.Columns == nil || c.in.Attempt != Optimistic || c.dialect.InProcess() || c.floats || c.locks() || len(c.plan.Scopes) > 1 {
		return false
	}
	other := func(source *plan.Source) bool {
		return source.Native != nil || source == s.From[0] && source.Logical == nil || source != s.From[0] && !source.Unsharded ||
			source.Copied
	}
	return !s.Aggregated && !s.Query.Distinct && s.Whole == "" && s.UnknownCalls == nil && !slices.ContainsFunc(s.From, other)
}

// readsFew reports whether the first table's own conditions or the limit are likely to leave few rows, of which the joins drop none.
func readsFew(sel *selection, references []plan.Reference) bool {
	driver := sel.f.scope.From[0]
	filters := func(r plan.Reference) bool { return !r.To.Source.Nullable && r.To.Source.Pushable != nil }
	if sel.count == 0 || !driver.Picked() && slices.ContainsFunc(references, filters) {
		return false
	}
	return physical.Need(sel.offset, sel.count) <= operator.MaxAttached || sel.count == operator.All && driver.Pushable != nil
}

// cell has a column read, and says where it will be.
func (a attaching) cell(column plan.Ref) operator.Cell {
	source, name := column.Source, column.Field().Name
	if !slices.Contains(a.items[source], name) {
		a.items[source] = append(a.items[source], name)
	}
	return operator.Cell{Table: slices.Index(a.scope.From, source), Column: slices.Index(a.items[source], name)}
}

func (a attaching) stream(source *plan.Source, inputs route.Inputs) stream {
	rows := (&fragment{c: a.c, scope: a.scope, inputs: inputs}).tableStream(source)
	for _, name := range a.items[source] {
		rows.Items = append(rows.Items, splice.Literal(sqltext.Quote(name)))
	}
	return rows
}

// readMatches gives a join its read of the rows whose keys are wanted.
func (a attaching) readMatches(join *operator.Attached, r plan.Reference) {
	source := r.To.Source
	join.Keys = a.c.newTable(source.Name, []dialect.Carried{{Name: r.To.Name, Type: r.From.Field().Type}})
	among := route.Semijoin{Column: r.To.Field().Name, From: join.Keys, Integers: true}
	rows := a.stream(source, route.Inputs{Semijoins: map[*plan.Source][]route.Semijoin{source: {among}}})
	if witness := a.c.in.Facts.Witness(source.Schema, source.Name); witness != nil && !a.dependsOnColumnsOf(source) {
		join.Excused, join.Input = witness, rows.AtLeast(operator.MaxAttached+1, dialect.Wrap{})
		return
	}
	join.Input = rows.witnessed(operator.MaxAttached+1, make([]dialect.Type, len(rows.Items)))
}

// dependsOnColumnsOf reports whether a new column of a table could change what the query means.
func (a attaching) dependsOnColumnsOf(source *plan.Source) bool {
	starred := func(o plan.Output) bool { return isOfStar(o) && a.c.plan.Ref(o.Expr).Source == source }
	unqualified := func(e *parse.Expr) bool { return e.Kind == parse.Column && e.Qualifier == "" }
	return slices.ContainsFunc(a.scope.Outputs, starred) || a.scope.Has(unqualified)
}
