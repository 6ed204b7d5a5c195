package compile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/query/describe"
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
	partials []partial
	byText   map[string]int // of partials
	groups   []int          // of partials
	values   []string       // the inner select list, _v0 and on

	items, order []splice.Part
	having       splice.Part

	// assumed is set if the types came from the cache.
	assumed *describe.Assumption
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
	if err := a.describe(routing.Databases); err != nil || s.unclear {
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
	special := func(p partial) bool { return p.column.Type.Wide || p.column.Type.NeedsDeclaration() }
	return len(routing.Databases) == 1 && routing.Widest <= dialect.MaxArms && a.s.f.c.repeatable(routing.Widest) &&
		!slices.ContainsFunc(a.partials, special)
}

func (a *aggregation) inOneStatement() operator.Operator {
	o := a.fanout()
	o.Together, o.Around = true, func(w *splice.Writer, union splice.Part) { union(w) }
	o.Outer = func(w *splice.Writer, partials splice.Part) { a.finish(w, wrapped(parentheses, partials)) }
	return operator.Route{Statement: o}
}

func (a *aggregation) inTwoSteps(database int) (operator.Operator, error) {
	f, c := a.s.f, a.s.f.c
	columns := make([]dialect.Carried, len(a.partials))
	for i, p := range a.partials {
		columns[i] = p.column
	}
	table, o := c.newTable("the partial groups", columns), a.fanout()
	wrap := c.dialect.Carrier().Exporting(table.Types(), len(columns))
	o.Outer = func(w *splice.Writer, statement splice.Part) { w.Wrap(wrap, statement) }
	d, err := c.in.Member(database)
	return operator.Finish{
		Text: "Aggregate in one database", Database: d, Assumed: a.assumed,
		Inputs:    []*operator.Materialize{{Input: operator.Concatenate{Input: operator.Scatter{Reads: o}}, Table: table, Most: operator.All}},
		Statement: f.single(database, func(w *splice.Writer) { a.finish(w, func(w *splice.Writer) { w.Carried(table) }) }),
	}, err
}

func (a *aggregation) fanout() physical.Fanout {
	return physical.Fanout{
		Reach: physical.Reach{Fragment: a.s.f.physical()},
		Arm: func(w *splice.Writer) {
			a.partialQuery(w, a.partialValue)
			w.Lock(a.s.f.scope, nil)
		},
		// A database joins its periods' groups, so that what is carried does not grow with them.
		Around: func(w *splice.Writer, union splice.Part) {
			w.Text("SELECT ")
			a.grouped(w, func(w *splice.Writer, i int) { w.Text(a.partials[i].combine, "(", columnName(i), ")") },
				wrapped(dialect.Wrap{Before: "FROM (", After: ") AS _periods"}, union))
		},
	}
}

func (a *aggregation) partialValue(w *splice.Writer, i int) {
	switch p := a.partials[i]; {
	case p.function == "":
		p.part(w)
	case len(a.groups) == 0:
		called(p.function, wrapped(p.widen, p.part))(w)
	default:
		// One table rounds each term only if it has groups, and then may or may not.
		w.Wrap(p.widen, called(p.function, p.part))
	}
}

func (a *aggregation) partialQuery(w *splice.Writer, item func(*splice.Writer, int)) {
	q := a.s.q
	w.Copy(parse.Span{Start: q.Start, End: q.Head.End}) // with any WITH clause
	w.Space()
	a.grouped(w, item, copied(q.From))
}

// grouped writes the select list of partial groups, then from, then their GROUP BY.
func (a *aggregation) grouped(w *splice.Writer, item func(*splice.Writer, int), from splice.Part) {
	var positions []int64
	w.List(len(a.partials), func(i int) {
		item(w, i)
		if a.partials[i].combine == "" {
			positions = append(positions, int64(i+1))
		} else {
			w.Text(a.s.f.c.dialect.Types().Collate(a.partials[i].column.Type))
		}
		w.Text(" AS ", columnName(i))
	})
	w.Space()
	from(w)
	if positions != nil {
		w.Text(" GROUP BY ")
		w.List(len(positions), func(i int) { w.Int(positions[i]) })
	}
}

// onlyCounts reports whether the user's result is one COUNT of all rows.
func (a *aggregation) onlyCounts() bool {
	s := a.s
	return len(a.partials) == 1 && a.partials[0].function == "COUNT" && len(s.outputs) == 1 && s.outputs[0].Expr.Aggregates() &&
		a.having == nil && a.order == nil && s.q.Limit == nil && s.count > 0 && s.want.export == nil
}

// finish writes the query that makes the result of a table of partial groups.
func (a *aggregation) finish(w *splice.Writer, partials splice.Part) {
	s := a.s
	if a.onlyCounts() {
		// Without the outer query, the server needs one temporary table less.
		w.Text("SELECT ", a.values[0], " FROM ")
		partials(w)
		w.Text(" AS _partial")
		return
	}
	wrap := s.f.c.dialect.Carrier().Exporting(s.want.export, len(a.items))
	w.Text(wrap.Before, "SELECT ")
	if s.q.Distinct && s.f.scope.Aggregated {
		w.Text("DISTINCT ")
	}
	w.List(len(a.items), func(i int) { w.Wrap(s.want.widen[i], a.items[i]) })
	w.Text(" FROM (SELECT ")
	for i, sql := range a.values {
		w.Text(sql, fmt.Sprint(" AS _v", i), ", ")
	}
	w.Text("COUNT(*) AS _count FROM ")
	partials(w)
	w.Text(" AS _partial")
	if len(a.groups) > 0 {
		names := make([]string, len(a.groups))
		for i, g := range a.groups {
			names[i] = columnName(g)
		}
		w.Text(" GROUP BY ", strings.Join(names, ", "))
	}
	w.Text(") AS _groups")
	if a.having != nil {
		w.Text(" WHERE ")
		a.having(w)
	}
	w.OrderBy(s.q.OrderBy, func(i int) { a.order[i](w) })
	switch {
	case s.q.Limit.HasParam():
		w.Text(" LIMIT ")
		w.Bind(s.count)
		w.Text(" OFFSET ")
		w.Bind(s.offset)
	case s.offset > 0:
		w.Text(fmt.Sprintf(" LIMIT %d OFFSET %d", s.count, s.offset))
	case s.count == operator.All && wrap.Before != "" && s.q.OrderBy != nil:
		w.Text(s.f.c.dialect.NoLimit())
	case s.count != operator.All:
		w.Text(fmt.Sprint(" LIMIT ", s.count))
	}
	w.Text(wrap.After)
}
