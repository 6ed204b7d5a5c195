package compile

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// checkZeroFill refuses to take a ZEROFILL column as text: a UNION or carried rows drop its zeros.
func checkZeroFill(c *compiler) error {
	filled := func(e *parse.Expr) bool {
		field := c.exactness().stored(e).Field()
		return field != nil && strings.Contains(field.Type.Declared, " zerofill")
	}
	numeric := []string{"COUNT", "SUM", "AVG", "MIN", "MAX", "ROUND", "ABS", "FLOOR", "CEIL", "MOD", "COALESCE", "IFNULL"}
	asText := func(e *parse.Expr) bool {
		return (e.Name == "LIKE" || e.Kind == parse.Call && !slices.Contains(numeric, e.Name)) && slices.ContainsFunc(e.Args, filled)
	}
	for _, s := range c.plan.Scopes {
		if s.Has(asText) {
			return c.plan.Refusef(refusal.Value, "a ZEROFILL column loses its zeros when its rows are combined; write LPAD(column + 0, width, '0')")
		}
	}
	return nil
}

// checkDerivable refuses what would differ once a table is replaced by a copy of its rows.
func checkDerivable(c *compiler, source *plan.Source) error {
	scope := source.Scope
	for _, e := range source.Native {
		if e.Name == "DEFAULT" && source.Nullable && !c.dialect.MariaDB {
			// MySQL gives it for a row without a match too, where a copy has NULL.
			return c.plan.Refusef(refusal.Statement, "DEFAULT() of a table on the optional side of an outer join cannot be carried; write its value")
		}
		if e.Name != "MATCH" || source.Logical == nil {
			continue
		}
		routing := c.router(route.Inputs{}).RouteTable(source)
		searched := func(variable string) bool { return strings.Contains(c.plan.Statement.Source(e.Span), variable) }
		if slices.ContainsFunc(c.plan.Statement.Variables, searched) && !atHome(routing) {
			return refusal.FullText.Errorf(source.Logical.Name, "each database searches its own rows, and only home has this connection's "+
				"variables; give AGAINST an argument")
		}
		if !c.plan.OnlyFilters(scope, e) && routing.Tables > 1 {
			return refusal.FullText.Errorf(source.Logical.Name, "each physical table has a full-text index of its own, "+
				"so relevance cannot be compared; use MATCH … AGAINST (… IN BOOLEAN MODE) as a condition")
		}
	}
	if !source.Hides() || scope.Query == nil {
		return nil
	}
	if scope.Outputs == nil || slices.ContainsFunc(scope.Joins, func(j *parse.Join) bool { return j.Natural }) {
		return c.plan.Refusef(refusal.Statement, "beside an invisible column, DEFAULT() or MATCH(), a NATURAL join or the * of a table function "+
			"would take in other columns; list the columns")
	}
	return nil
}
