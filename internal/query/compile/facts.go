package compile

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
)

func known[T any](fact T, ok bool) (T, error) {
	if !ok {
		return fact, ErrUndescribed
	}
	return fact, nil
}

// resolve replaces the plan by one in which every name has its source.
func (c *compiler) resolve() error {
	if c.plan.Resolved {
		return nil
	}
	var missing undescribed
	tables := plan.Tables{}
	for source := range c.plan.Tables() {
		if _, seen := tables[source.TableName()]; seen {
			continue
		}
		fields, err := c.fields(source)
		tables[source.TableName()] = fields
		if missing.fatal(err) {
			return err
		}
	}
	missing.fatal(c.learnMode())
	if missing.err != nil {
		return missing.err
	}
	resolved, err := c.in.Planner.Resolve(c.plan, tables)
	if err != nil {
		return err
	}
	c.plan, c.traits = resolved, nil
	for source := range resolved.Tables() {
		if err := c.checkDerivable(source); err != nil {
			return err
		}
	}
	return c.checkZeroFill()
}

// checkZeroFill refuses to take a ZEROFILL column as text: a UNION or carried rows drop its zeros.
func (c *compiler) checkZeroFill() error {
	filled := func(e *parse.Expr) bool {
		field := c.stored(e).Field()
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
func (c *compiler) checkDerivable(source *plan.Source) error {
	scope := source.Scope
	for _, e := range source.Native {
		if e.Name == "DEFAULT" && source.Nullable && !c.dialect.MariaDB {
			// MySQL gives it for a row without a match too, where a copy has NULL.
			return c.plan.Refusef(refusal.Statement, "DEFAULT() of a table on the optional side of an outer join cannot be carried; write its value")
		}
		if e.Name == "MATCH" && source.Logical != nil && !c.plan.OnlyFilters(scope, e) && c.router(route.Inputs{}).RouteTable(source).Tables > 1 {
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

// fields are the columns of a stored table, from a database that the statement is likely to use.
func (c *compiler) fields(source *plan.Source) ([]dialect.Field, error) {
	if source.Unsharded {
		home, err := c.in.Member(catalog.Home)
		if err != nil {
			return nil, err
		}
		return known(c.in.Facts.Fields(home, source.Schema, source.Name))
	}
	router := c.router(route.Inputs{})
	var database *fleet.Database
	if routing := router.RouteTable(source); len(routing.Databases) == 1 && routing.Tables > 0 {
		var err error
		if database, err = c.in.Member(routing.Databases[0]); err != nil {
			return nil, err
		}
	}
	return known(c.in.Facts.Fields(database, "", source.Logical.At(router.Present(source.Logical))))
}

func (c *compiler) learnMode() (err error) {
	c.sqlMode, err = known(c.in.Facts.SQLMode(nil))
	return err
}

// probe writes a query on one table of each source, to learn about its columns.
func (c *compiler) probe(s *plan.Scope, query splice.Part) (*session.Statement, error) {
	f := c.fragment(s)
	site := splice.Site{Database: catalog.Home, Sample: true} // home has every table
	if !s.Unsharded {
		site.Database = f.route().Databases[0]
	}
	st, err := c.statement(site.Database, f.splicer().Write(site, query))
	if err == nil {
		st.Locks, st.Verbatim = false, false
	}
	return st, err
}

func withoutRows(query splice.Part) splice.Part {
	return func(w *splice.Writer) {
		query(w)
		w.Text(" LIMIT 0")
	}
}

// renamable writes a query so that a CTE can name its columns, which MySQL fails to do for a ROLLUP's aggregates.
func renamable(s *plan.Scope, query splice.Part) splice.Part {
	if s.Query == nil || !strings.Contains(s.Query.Whole, "ROLLUP") {
		return query
	}
	return wrapped(dialect.Wrap{Before: "SELECT * FROM (", After: ") AS _rollup"}, query)
}

// body writes a query without its LIMIT and lock.
func body(q *parse.Query) splice.Part { return func(w *splice.Writer) { w.CopyQuery(q.Body, q) } }

// columns are the result columns that one table would give for a query. If the query is not valid, Learn fails as it would.
func (c *compiler) columns(s *plan.Scope) ([]describe.Column, error) {
	st, err := c.probe(s, withoutRows(body(s.Query)))
	if err != nil {
		return nil, err
	}
	return known(c.in.Facts.Columns(st))
}

// types returns how the wanted ones of a query's n columns compare. The query is on the tables of s, and has no LIMIT.
func (c *compiler) types(s *plan.Scope, query splice.Part, n int, wanted []int) ([]dialect.Type, error) {
	if len(wanted) == 0 {
		return nil, nil
	}
	st, err := c.probe(s, func(w *splice.Writer) {
		w.Wrap(c.dialect.Types().Describe(n, wanted), renamable(s, withoutRows(query)))
	})
	if err != nil {
		return nil, err
	}
	return known(c.in.Facts.Types(st))
}

// stored returns the table's column that an expression is, through any derived tables, or the zero Ref.
func (c *compiler) stored(e *parse.Expr) plan.Ref {
	if e == nil {
		return plan.Ref{}
	}
	if !c.plan.Resolved && e.Bare().Kind == parse.Column {
		return plan.Ref{Source: c.plan.Root.From[0], Name: e.Bare().Name} // there is no other table
	}
	if origin := c.plan.Origin(c.plan.Ref(e)); !c.mayBeQuotient(origin) {
		return origin
	}
	return plan.Ref{}
}

// storedColumn describes a table's column for carrying. It is not portable if it borrows its type from a table at home.
func (c *compiler) storedColumn(r plan.Ref, t dialect.Type) (column dialect.Carried, portable bool) {
	column = dialect.Carried{Name: r.Name, Type: c.withInstant(t)}
	if slices.ContainsFunc(c.plan.Scopes, func(s *plan.Scope) bool { return s.Recursive }) {
		column.Width = dialect.AnyWidth // a recursive CTE keeps the widths of its first rows
	}
	switch source := r.Source; {
	case !c.dialect.Carrier().NeedsSeed(t):
	case source.Unsharded:
		column.Seed, column.SeedAtHome = dialect.Seed(source.Schema, source.Name, r.Name), true
		return column, false
	default:
		column.Seed = dialect.Seed("", source.Logical.At(c.router(route.Inputs{}).Present(source.Logical)), r.Name)
	}
	return column, true
}
