package compile

import (
	"slices"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

// split divides a grouped query's expressions between the partial groups and the query that finishes them.
func (a *aggregation) split() {
	s := a.s
	a.splitGroups()
	for _, o := range s.outputs {
		a.items = append(a.items, a.final(o.Expr, inSelect, s.want.export != nil))
	}
	if s.q.Having != nil {
		a.having = a.final(s.q.Having, inHaving, true)
	}
	for _, o := range s.q.OrderBy {
		if index, _ := s.term(o.Expr, true); index >= 0 {
			a.order = append(a.order, splice.Literal(strconv.Itoa(index+1)))
		} else {
			a.order = append(a.order, a.final(o.Expr, inOrder, false))
		}
	}
	// Partial groups have no aliases for a condition to use.
	alias := func(e *parse.Expr) bool { return s.f.scope.Aliased(e) != nil && !s.namesColumn(e) }
	for _, e := range s.q.Exprs {
		s.unclear = s.f.c.dialect.Grammar().AliasInWhere && s.q.From.Encloses(e.Span) && e.Contains(alias) || s.unclear
	}
}

func (a *aggregation) splitGroups() {
	s := a.s
	if !s.f.scope.Aggregated {
		s.unclear = s.unclear || s.q.Having != nil
		for _, o := range s.outputs {
			a.groups = append(a.groups, a.grouping(o.Expr, inSelect, false))
		}
	}
	for _, e := range s.q.GroupBy {
		if index, meant := s.term(e, false); index >= 0 {
			a.groups = append(a.groups, a.grouping(meant, inSelect, false))
		} else {
			a.groups = append(a.groups, a.grouping(e, inGroup, false))
		}
	}
}

func (a *aggregation) add(identity string, p partial) int {
	if _, ok := a.byText[identity]; !ok {
		p.column.Name = columnName(len(a.partials))
		a.byText[identity], a.partials = len(a.partials), append(a.partials, &p)
	}
	return a.byText[identity]
}

// grouping makes the partial groups group by an expression without aggregates, and returns its column.
func (a *aggregation) grouping(e *parse.Expr, in clause, nested bool) int {
	i := a.add(a.s.identity(e), partial{expr: a.unaliased(e, in), part: a.s.withoutAliases(e, in)})
	a.partials[i].nested = a.partials[i].nested || nested
	return i
}

func (a *aggregation) unaliased(e *parse.Expr, in clause) *parse.Expr {
	if meant := a.s.meaning(e.Bare(), in); meant != nil {
		return meant
	}
	return e
}

// value adds an expression to the inner select list, and returns its name.
func (a *aggregation) value(sql string) string {
	i := slices.Index(a.values, sql)
	if i < 0 {
		i, a.values = len(a.values), append(a.values, sql)
	}
	return "_v" + columnName(i)[len("_c"):]
}

// perRow reports whether e itself has a value only for a row of the tables.
func (a *aggregation) perRow(e *parse.Expr) bool {
	if scope := a.s.f.c.plan.Scope(e.Query); scope != nil {
		return !a.s.f.inputs.Materialized(scope) && (scope.Correlated || scope.Sharded || scope.Unsharded)
	}
	return e.Kind == parse.Column
}

// final rewrites an expression for the finishing query. Its aggregates, and its
// largest parts that read rows without one, become values; the rest stays as written.
func (a *aggregation) final(e *parse.Expr, in clause, nested bool) splice.Part {
	s := a.s
	late := func(e *parse.Expr) bool { return e.Aggregates() || in != inSelect && s.indirect(e) }
	_, known := a.byText[s.identity(e)]
	// FIND_IN_SET counts in a SET's declaration or in its text, by the clause that it stands in.
	countsMembers := func(e *parse.Expr) bool { return e.Name == "FIND_IN_SET" && len(e.Args) == 2 && isConstant(e.Args[0]) }
	s.unclear = s.unclear || in == inHaving && !e.Aggregates() && !e.Contains(late) && e.Contains(countsMembers) ||
		countsMembers(e) && len(a.groups) == 0 && !e.Contains(late)
	switch meant := s.meaning(e, in); {
	case meant != nil:
		return wrapped(parentheses, a.final(meant, inSelect, nested))
	case e.Aggregates():
		return a.aggregate(e, in, nested)
	case e.Kind == parse.Column, known && len(a.groups) > 0 && !e.Contains(late) && e.Kind != parse.Paren:
	case !e.Contains(func(e *parse.Expr) bool { return late(e) || a.perRow(e) }):
		return text(e)
	case e.Contains(late), e.Kind == parse.Interval, e.Kind == parse.Tuple, e.Kind == parse.Paren,
		// With no groups there may be no row to have evaluated it.
		len(a.groups) == 0:
		s.unclear = s.unclear || a.perRow(e) || plan.IsNative(e) || e.Name == "ANY_VALUE"
		edits := make([]splice.Edit, len(e.Args))
		for i, arg := range e.Args {
			edits[i] = splice.Edit{Span: arg.Span, With: a.final(arg, in, nested || e.Kind != parse.Paren)}
			// A JSON function tells a condition from the number that stands for it.
			s.unclear = s.unclear || strings.HasPrefix(e.Name, "JSON_") && isCondition(arg) && !arg.Contains(late)
		}
		return text(e, edits...)
	}
	i := a.grouping(e, inSelect, nested)
	if slices.Contains(a.groups, i) {
		return splice.Literal(a.value(columnName(i)))
	}
	return splice.Literal(a.value(s.f.c.dialect.Grouping().AnyValue(columnName(i))))
}

func isCondition(e *parse.Expr) bool {
	e = e.Bare()
	return e.Kind >= parse.And && e.Kind <= parse.In || e.Name == "IS NULL" || e.Name == "LIKE" || e.Name == "EXISTS"
}

func (a *aggregation) aggregate(e *parse.Expr, in clause, nested bool) splice.Part {
	s, d := a.s, a.s.f.c.dialect
	if in != inSelect {
		in = inGroup
	}
	extreme := e.Name == "MIN" || e.Name == "MAX"
	if e.Modified || len(e.Args) == 0 && e.Name != "COUNT" ||
		!extreme && !slices.Contains([]string{"COUNT", "SUM", "AVG", "TOTAL", "BIT_AND", "BIT_OR", "BIT_XOR"}, e.Name) {
		s.unclear = true // it needs all of a group's rows
		return text(e)
	}
	if e.Distinct && !extreme {
		// The distinct values themselves are carried.
		names := make([]string, len(e.Args))
		for i, arg := range e.Args {
			column := a.grouping(arg, in, e.Name != "COUNT")
			names[i], a.partials[column].paired = columnName(column), a.partials[column].paired || len(e.Args) > 1
		}
		return splice.Literal(a.value(e.Name + "(DISTINCT " + strings.Join(names, ", ") + ")"))
	}
	base := partial{part: splice.Literal("*")}
	if len(e.Args) > 0 && e.Args[0].Kind != parse.Star {
		base = partial{expr: a.unaliased(e.Args[0], in), part: s.withoutAliases(e.Args[0], in)}
	}
	column := func(function, combine string) int {
		base.function, base.combine = function, combine
		i := a.add(function+" of "+s.identity(e), base)
		a.partials[i].nested = a.partials[i].nested || nested
		return i
	}
	combined := func(i int) splice.Part {
		return narrowed{a.value(a.partials[i].combine + "(" + columnName(i) + ")"), &a.partials[i].column.Type}
	}
	switch e.Name {
	case "COUNT":
		return splice.Literal(a.value(d.Grouping().SumOfCounts(columnName(column("COUNT", "SUM")))))
	case "AVG":
		// Dividing in the outer query keeps the digits that AVG keeps.
		sum, count := combined(column(d.Grouping().AverageSum(), "SUM")), combined(column("COUNT", "SUM"))
		return wrapped(parentheses, splice.Parts{sum, splice.Text(" / "), count})
	}
	return combined(column(e.Name, e.Name))
}

// narrowed is a value with the digits that its type hides. That type is filled in when the partial groups are described.
type narrowed struct {
	value string
	of    *dialect.Type
}

func (n narrowed) Write(w *splice.Writer) { w.Text(n.of.Narrow(n.value)) }

// describe gives each partial column its type, and finds those that would not survive the trip.
func (a *aggregation) describe() error {
	c := a.s.f.c
	if err := c.learnMode(); err != nil {
		return err
	}
	var wanted []int
	for i, p := range a.partials {
		a.partials[i].column.Type = dialect.BigInt
		if p.function != "COUNT" {
			wanted = append(wanted, i)
		}
	}
	if wanted == nil {
		return nil
	}
	types, err := c.types(a.s.f.scope, a.partialQuery(a.describedValue), len(a.partials), wanted)
	if err != nil {
		return err
	}
	for n, t := range types {
		if err := a.setType(a.partials[wanted[n]], t); err != nil {
			return err
		}
	}
	a.checkCollations()
	return nil
}

func (a *aggregation) describedValue(i int) splice.Part {
	if p := a.partials[i]; a.s.f.c.dialect.SQLite && (p.function == "MIN" || p.function == "MAX") {
		return p.part // which has the collation that they compare by
	}
	return a.partialValue(i)
}

func (a *aggregation) setType(p *partial, t dialect.Type) (err error) {
	c, name := a.s.f.c, p.column.Name
	stored := c.exactness().stored(p.expr)
	// Whether an instant is needed shows only in a resolved plan. For the BIT, see splice's guards.
	a.s.unclear = a.s.unclear || t.Is("TIMESTAMP") && !c.plan.Resolved && c.in.Facts.RepeatsHours() ||
		p.paired && (t.Is("BIT") || stored.Field() != nil && stored.Field().Type.Is("BIT"))
	if stored.Source != nil && p.function == "" {
		// The driver's name for a type may leave out what matters, and grouping may change it.
		if stored.Field() != nil || t.NeedsDeclaration() || t.Is("BOOLEAN") {
			if t, err = declaredType(c, stored); err != nil {
				return err
			}
		}
		p.column = c.storedColumn(stored, t)
		p.column.Name, a.s.unclear = name, a.s.unclear || p.column.SeedAtHome || !c.dialect.Carrier().Carries(t)
		return nil
	}
	t = c.exactness().withInstant(computed(t))
	extreme := p.function == "MIN" || p.function == "MAX"
	switch hides := stored.Source == nil && c.exactness().hidesDigits(p.expr, t); {
	case c.dialect.SQLite && extreme:
		t.Name = ""
	case strings.HasPrefix(p.function, "BIT_"):
		a.s.unclear = a.s.unclear || !t.Integer()
	case p.function == "" && t.Is("NULL") && !p.nested:
	case (extreme || p.function == "") && !c.exactness().survives(p.expr, t), hides && t.FixedPoint(),
		extreme && p.nested && !c.exactness().extremeSurvives(p.expr, t, a.s.q):
		a.s.unclear = true
	case hides && p.function != "":
		p.widen, t = t.Widen()
		a.s.unclear = a.s.unclear || !t.Wide
	case hides && p.nested && !a.s.f.scope.Aggregated, hides && p.nested && a.s.want.export == nil:
		a.s.unclear = true
	}
	p.column.Type = t
	return nil
}

// checkCollations finds text that should yield to another column's collation, which once carried it does not.
func (a *aggregation) checkCollations() {
	for _, p := range a.partials {
		t := p.column.Type
		differs := func(other *partial) bool {
			return other.nested && other.column.Type.Collation != "" && other.column.Type.Collation != t.Collation
		}
		computes := a.s.want.export == nil || a.having != nil
		if t.Coercible && p.nested && computes && (slices.ContainsFunc(a.partials, differs) || len(a.s.f.loads) > 0) {
			a.s.unclear = true
		}
	}
}

// declaredType is the type of a table's column, whether or not the plan is resolved.
func declaredType(c *compiler, r plan.Ref) (dialect.Type, error) {
	fields, err := c.fields(r.Source)
	for _, f := range fields {
		if strings.EqualFold(f.Name, r.Name) {
			return f.Type, nil
		}
	}
	return dialect.Type{}, err
}
