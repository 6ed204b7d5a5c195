package compile

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

// A table's column is carried exactly. A computed value may be more than its type shows:
// 1/3 has digits beyond 0.3333, and 0x10 is bytes or a number as its place asks. Such a
// value is not carried. Its query is gathered instead, and one server computes it.

// exactness judges whether the values of one plan's expressions can be carried.
type exactness struct {
	plan    *plan.Plan
	dialect dialect.Dialect
	// repeatsHours is set if the time zone may, and stores if the plan serves a write.
	repeatsHours, stores bool
	traits               map[*parse.Expr]traits
}

func (c *compiler) exactness() *exactness {
	if c.judged == nil || c.judged.plan != c.plan {
		c.judged = &exactness{plan: c.plan, dialect: c.dialect, repeatsHours: c.in.Facts.RepeatsHours(), stores: c.in.Plan.Write != nil}
	}
	return c.judged
}

// traits are what an expression's type does not show.
type traits struct {
	// quotients counts the divisions whose hidden digits reach its value.
	quotients int
	// twoFaced is set if it looks like text or bytes, but acts as a number, a date or JSON where it can.
	twoFaced bool
	// typeless is set if it may be a bare NULL, which shows as bytes but takes the type of what it stands beside.
	typeless bool
	// timestamp is set if it may be a TIMESTAMP column's value.
	timestamp bool
}

func (v *exactness) traitsOf(e *parse.Expr) traits {
	if e == nil {
		return traits{}
	}
	if t, ok := v.traits[e]; ok {
		return t
	}
	if v.traits == nil {
		v.traits = map[*parse.Expr]traits{}
	}
	t := traits{quotients: e.Divisions, twoFaced: v.twoFaced(e), typeless: e.Kind == parse.Null || e.Kind == parse.Param}
	if field := v.plan.Ref(e).Field(); field != nil {
		t.timestamp = field.Type.Is("TIMESTAMP")
	}
	if e.Kind == parse.Call && e.Name == "AVG" || e.Kind == parse.Column && v.mayBeQuotient(v.plan.Ref(e)) {
		t.quotients++
	}
	v.traits[e] = t // a recursive CTE meets itself
	for _, operand := range v.operands(e) {
		inner := v.traitsOf(operand)
		t.quotients = min(t.quotients+inner.quotients, 2)
		if passesOn(e) {
			t.twoFaced, t.typeless, t.timestamp = t.twoFaced || inner.twoFaced, t.typeless || inner.typeless, t.timestamp || inner.timestamp
		}
	}
	if isCondition(e) ||
		e.Kind == parse.Call && slices.Contains([]string{"CAST", "CONVERT", "COUNT", "ROUND", "TRUNCATE", "FLOOR", "CEIL"}, e.Name) {
		t.quotients = 0
	}
	v.traits[e] = t
	return t
}

// passesOn reports whether e's value is that of one of its operands.
func passesOn(e *parse.Expr) bool {
	return e.Kind == parse.Paren || e.Kind == parse.Column || e.Kind == parse.Subquery ||
		slices.Contains([]string{"CASE", "IF", "IFNULL", "COALESCE", "NULLIF", "GREATEST", "LEAST", "MIN", "MAX", "ANY_VALUE"}, e.Name)
}

// mayBeQuotient reports whether a column may be a division in a view, which shows no primary key.
func (v *exactness) mayBeQuotient(r plan.Ref) bool {
	const quotientScale = 4 // the least that a quotient shows
	f := r.Field()
	if f == nil || v.dialect.SQLite || !r.Source.Unsharded || !f.Type.Is("DECIMAL") || f.Type.Scale < quotientScale {
		return false
	}
	return primaryFields(r.Source) == nil
}

// operands are the expressions that e's value comes from, also in subqueries and derived tables.
func (v *exactness) operands(e *parse.Expr) []*parse.Expr {
	var scope *plan.Scope
	switch r := v.plan.Ref(e); {
	case e.Kind == parse.Subquery:
		scope = v.plan.Scope(e.Query)
	case e.Kind == parse.Column && r.Field() != nil && r.Field().Expr != nil:
		return []*parse.Expr{r.Field().Expr}
	default:
		return e.Args
	}
	var items []*parse.Expr
	for _, o := range scope.Outputs {
		items = append(items, o.Expr)
	}
	return items
}

func (v *exactness) twoFaced(e *parse.Expr) bool {
	switch e.Kind {
	case parse.Constant:
		source := strings.ToLower(v.plan.Statement.Source(e.Span))
		return len(source) > 1 && slices.Contains([]string{"0x", "0b", "x'", "b'"}, source[:2])
	case parse.Column:
		field := v.plan.Ref(e).Field()
		return field != nil && (field.Type.Is("BIT") || !field.Type.Ranked() && v.dialect.MariaDB && v.dialect.Carrier().NeedsSeed(field.Type))
	case parse.Call:
		json := strings.HasPrefix(e.Name, "JSON") && !slices.Contains([]string{"JSON_UNQUOTE", "JSON_VALUE", "JSON_TYPE"}, e.Name)
		return json || slices.Contains([]string{"ADDTIME", "SUBTIME", "ADDDATE", "SUBDATE", "DATE_ADD", "DATE_SUB", "TIMESTAMPADD"}, e.Name)
	}
	return slices.ContainsFunc(e.Args, func(arg *parse.Expr) bool { return arg.Kind == parse.Interval })
}

// computed is the type of an expression's value: an ENUM that has been through a function is text.
func computed(t dialect.Type) dialect.Type {
	if t.Ranked() {
		t.Name = "VARCHAR"
	}
	return t
}

// survives reports whether a computed value of type t acts the same once carried, its digits and coercibility apart.
// E is nil for the column of a set operation.
func (v *exactness) survives(e *parse.Expr, t dialect.Type) bool {
	if v.dialect.SQLite {
		// These have an affinity, a declared type or a precedence of collation that no column shows.
		marked := e != nil && (e.Bare().Name == "CAST" || e.Bare().Name == "COLLATE" || e.Bare().Kind == parse.Column)
		return !marked && t.Name == "" && !v.traitsOf(e).twoFaced
	}
	traits := v.traitsOf(e)
	return t.Number() || t.Temporal() ||
		v.dialect.Carrier().Carries(t) && !t.Is("JSON", "GEOMETRY", "NULL") && !traits.twoFaced && (t.Collation != "" || !traits.typeless)
}

// extremeSurvives reports whether a query computes with the MIN or MAX of e as it would with a column that holds its value. That of a
// TIME is compared as text. To a function, that of a FLOAT shows a DOUBLE's digits, and that of a condition may be true, not 1.
func (v *exactness) extremeSurvives(e *parse.Expr, t dialect.Type, q *parse.Query) bool {
	passes := func(e *parse.Expr) bool {
		return e.Kind == parse.Call && !e.Aggregates() && e.Name != "ROUND" && e.Contains((*parse.Expr).Aggregates)
	}
	if t.Is("FLOAT") || isCondition(e) {
		return !slices.ContainsFunc(q.Exprs, func(e *parse.Expr) bool { return e.Contains(passes) })
	}
	return t.Number() || t.Collation != "" ||
		t.Is("DATE", "DATETIME", "TIMESTAMP", "BINARY", "VARBINARY", "TINYBLOB", "BLOB", "MEDIUMBLOB", "LONGBLOB")
}

// hidesDigits reports whether a computed value may have more digits than its type shows.
func (v *exactness) hidesDigits(e *parse.Expr, t dialect.Type) bool {
	return !v.dialect.SQLite && e != nil && (t.FixedPoint() && !v.isExtreme(e) || t.Is("DECIMAL") && v.traitsOf(e).quotients > 0)
}

// isExtreme reports whether e is the MIN or MAX of a table's column, and so one of its values.
func (v *exactness) isExtreme(e *parse.Expr) bool {
	e = e.Bare()
	return e.Aggregates() && (e.Name == "MIN" || e.Name == "MAX") && v.stored(e.Args[0]).Source != nil
}

// isConstant reports whether an expression is one literal or placeholder.
func isConstant(e *parse.Expr) bool {
	return e != nil && slices.Contains([]parse.Kind{parse.Integer, parse.Text, parse.Null, parse.Param, parse.Constant}, e.Bare().Kind)
}

// onlyShown reports whether no expression puts a derived table's column beside another
// column or a subquery, whose collation it would have to yield to.
func (v *exactness) onlyShown(derived *plan.Scope, index int) bool {
	for _, source := range derived.References {
		if source.Scope != v.plan.Root || index >= len(source.Fields) || source.Scope.MergesColumns() {
			return false
		}
		column := plan.Ref{Source: source, Name: source.Fields[index].Name}
		is := func(e *parse.Expr) bool { return v.plan.Ref(e).Is(column) }
		other := func(e *parse.Expr) bool { return e.Query != nil || e.Kind == parse.Column && !is(e) }
		for _, s := range v.plan.Scopes {
			if slices.ContainsFunc(s.Exprs, func(e *parse.Expr) bool { return e.Contains(is) && (s != source.Scope || mixes(e, is, other)) }) {
				return false
			}
		}
	}
	return true
}

// mixes reports whether one operand of e's AND and OR has both kinds of part.
func mixes(e *parse.Expr, a, b func(*parse.Expr) bool) bool {
	e = e.Bare()
	if e.Kind == parse.And || e.Kind == parse.Or {
		return slices.ContainsFunc(e.Args, func(arg *parse.Expr) bool { return mixes(arg, a, b) })
	}
	return e.Contains(a) && e.Contains(b)
}

// stored returns the table's column that an expression is, through any derived tables, or the zero Ref.
func (v *exactness) stored(e *parse.Expr) plan.Ref {
	if e == nil {
		return plan.Ref{}
	}
	if !v.plan.Resolved && e.Bare().Kind == parse.Column {
		return plan.Ref{Source: v.plan.Root.From[0], Name: e.Bare().Name} // there is no other table
	}
	if origin := v.plan.Origin(v.plan.Ref(e)); !v.mayBeQuotient(origin) {
		return origin
	}
	return plan.Ref{}
}
