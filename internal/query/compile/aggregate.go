package compile

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/physical"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

// aggregation answers a query with aggregates, GROUP BY or DISTINCT in two steps.
// Each table makes partial groups. One database then gets them all and finishes the
// query, so that every expression, collation and rounding is the server's own:
//
//	SELECT <items> FROM (SELECT <values> FROM <partial groups> GROUP BY <groups>) WHERE <having> ORDER BY … LIMIT …
type aggregation struct {
	s        *selection
	partials []*partial
	byText   map[string]int // of partials
	groups   []int          // of partials
	values   []string       // the inner select list, _v0 and on

	items, order []splice.Part
	having       splice.Part
}

// partial is a column of the partial groups, _c0 and on.
type partial struct {
	// expr is the value, or the argument of function, which is nil for COUNT(*).
	expr *parse.Expr
	part splice.Part
	// function makes a partial value, and combine joins two. Both are empty for a value that is grouped by.
	function, combine string
	// nested is set if the finishing query computes with the value, rather than only showing it.
	nested bool
	// paired is set if it is one of several arguments of COUNT(DISTINCT …).
	paired bool
	widen  dialect.Wrap
	column dialect.Carried
}

// aggregated returns nil if the groups cannot be put together from parts.
func (s *selection) aggregated() (operator.Operator, error) {
	a := &aggregation{s: s, byText: map[string]int{}}
	a.split()
	if s.unclear || !a.ignoresUnmatched() {
		return nil, nil
	}
	f, c := s.f, s.f.c
	routing := f.route()
	if err := a.describe(); err != nil || s.unclear {
		return nil, err
	}
	if (physical.Reach{Fragment: f.physical()}).Driving(routing) == nil && !c.repeatable(routing.Widest) {
		return nil, nil
	}
	if err := c.admit(f.inputs, routing, false); err != nil {
		return nil, err
	}
	if a.fitsOneStatement(routing) {
		return s.want.project(a.inOneStatement(), 0), nil
	}
	op, err := a.inTwoSteps(routing.Databases[0])
	return s.want.project(op, 0), err
}

// fitsOneStatement reports whether one database can finish its own partial groups. They lose in a union what a declaration says.
func (a *aggregation) fitsOneStatement(routing route.Routing) bool {
	special := func(p *partial) bool { return p.column.Type.Wide || p.column.Type.NeedsDeclaration() }
	return len(routing.Databases) == 1 && routing.Widest <= dialect.MaxArms && a.s.f.c.repeatable(routing.Widest) &&
		!slices.ContainsFunc(a.partials, special)
}

func (a *aggregation) inOneStatement() operator.Operator {
	o, finishing := a.fanout(), a.finishing()
	o.Together = true
	o.Outer = splice.Frame{Before: splice.Parts{finishing.Before, splice.Text("(")}, After: splice.Parts{splice.Text(")"), finishing.After}}
	return operator.Route{Statement: o}
}

func (a *aggregation) inTwoSteps(database int) (operator.Operator, error) {
	f, c := a.s.f, a.s.f.c
	columns := make([]dialect.Carried, len(a.partials))
	for i, p := range a.partials {
		columns[i] = p.column
	}
	table, o, finishing := c.newTable("the partial groups", columns), a.fanout(), a.finishing()
	o.Around, o.Outer = a.overPeriods(), splice.FrameOf(c.dialect.Carrier().Exporting(table.Types(), len(columns)))
	d, err := c.in.Member(database)
	return operator.Finish{
		Text: "Aggregate in one database", Database: d,
		Inputs:    []*operator.Materialize{{Input: operator.Concatenate{Input: operator.Scatter{Reads: o}}, Table: table, Most: operator.All}},
		Statement: f.single(database, splice.Parts{finishing.Before, splice.Carried{Table: table}, finishing.After}),
	}, err
}

func (a *aggregation) fanout() physical.Fanout {
	return physical.Fanout{
		Reach: physical.Reach{Fragment: a.s.f.physical()},
		Arm:   splice.Parts{a.partialQuery(a.partialValue), splice.Lock{Scope: a.s.f.scope}},
	}
}

// overPeriods has a database join its periods' groups, so that what is carried does not grow with them.
func (a *aggregation) overPeriods() splice.Frame {
	items, groupBy := a.grouped(func(i int) splice.Part { return splice.Literal(a.partials[i].combine, "(", columnName(i), ")") })
	return splice.Frame{
		Before: splice.Parts{splice.Text("SELECT "), items, splice.Text(" FROM (")},
		After:  splice.Literal(") AS _periods", groupBy),
	}
}

func (a *aggregation) partialValue(i int) splice.Part {
	switch p := a.partials[i]; {
	case p.function == "":
		return p.part
	case len(a.groups) == 0:
		return called(p.function, wrapped(p.widen, p.part))
	default:
		// One table rounds each term only if it has groups, and then may or may not.
		return wrapped(p.widen, called(p.function, p.part))
	}
}

func (a *aggregation) partialQuery(value func(int) splice.Part) splice.Part {
	q := a.s.q
	head := copied(parse.Span{Start: q.Start, End: q.Head.End}) // with any WITH clause
	items, groupBy := a.grouped(value)
	return splice.Parts{head, splice.Space{}, items, splice.Space{}, copied(q.From), splice.Text(groupBy)}
}

// grouped returns the select list of partial groups, and their GROUP BY.
func (a *aggregation) grouped(value func(int) splice.Part) (items splice.List, groupBy string) {
	var positions []string
	items = make(splice.List, len(a.partials))
	for i, p := range a.partials {
		alias := " AS " + columnName(i)
		if p.combine == "" {
			positions = append(positions, strconv.Itoa(i+1))
		} else {
			alias = a.s.f.c.dialect.Types().Collate(p.column.Type) + alias
		}
		items[i] = wrapped(dialect.Wrap{After: alias}, value(i))
	}
	return items, groupByClause(positions)
}

func groupByClause(terms []string) string {
	if terms == nil {
		return ""
	}
	return " GROUP BY " + strings.Join(terms, ", ")
}

// onlyCounts reports whether the user's result is one COUNT of all rows.
func (a *aggregation) onlyCounts() bool {
	s := a.s
	return len(a.partials) == 1 && a.partials[0].function == "COUNT" && len(s.outputs) == 1 && s.outputs[0].Expr.Aggregates() &&
		a.having == nil && a.order == nil && s.q.Limit == nil && s.count > 0 && s.want.export == nil
}

// finishing is the query that makes the result, around a table of partial groups.
func (a *aggregation) finishing() splice.Frame {
	s := a.s
	if a.onlyCounts() {
		// Without the outer query, the server needs one temporary table less.
		return splice.FrameOf(dialect.Wrap{Before: "SELECT " + a.values[0] + " FROM ", After: " AS _partial"})
	}
	export := s.f.c.dialect.Carrier().Exporting(s.want.export, len(a.items))
	head, items := export.Before+"SELECT ", make(splice.List, len(a.items))
	if s.q.Distinct && s.f.scope.Aggregated {
		head += "DISTINCT "
	}
	for i, item := range a.items {
		items[i] = wrapped(s.want.widen[i], item)
	}
	inner := []string{" FROM (SELECT "}
	for i, sql := range a.values {
		inner = append(inner, sql, " AS _v", strconv.Itoa(i), ", ")
	}
	var groups []string
	for _, g := range a.groups {
		groups = append(groups, columnName(g))
	}
	after := splice.Parts{splice.Literal(" AS _partial", groupByClause(groups), ") AS _groups")}
	if a.having != nil {
		after = append(after, splice.Text(" WHERE "), a.having)
	}
	return splice.Frame{
		Before: splice.Parts{splice.Text(head), items, splice.Literal(append(inner, "COUNT(*) AS _count FROM ")...)},
		After:  append(after, splice.OrderBy{Order: s.q.OrderBy, Terms: a.order}, a.limit(export.Before != ""), splice.Text(export.After)),
	}
}

// limit ends the finishing query. One that is enclosed keeps its order only with a LIMIT.
func (a *aggregation) limit(enclosed bool) splice.Part {
	switch s := a.s; {
	case s.q.Limit.HasParam():
		return splice.Parts{splice.Arg{Before: " LIMIT ", Value: s.count}, splice.Arg{Before: " OFFSET ", Value: s.offset}}
	case s.offset > 0:
		return splice.Literal(fmt.Sprintf(" LIMIT %d OFFSET %d", s.count, s.offset))
	case s.count != operator.All:
		return splice.Literal(fmt.Sprint(" LIMIT ", s.count))
	case enclosed && s.q.OrderBy != nil:
		return splice.Literal(s.f.c.dialect.NoLimit())
	}
	return splice.Literal()
}
