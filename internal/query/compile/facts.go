package compile

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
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
	c.plan = resolved
	for source := range resolved.Tables() {
		if err := checkDerivable(c, source); err != nil {
			return err
		}
	}
	return checkZeroFill(c)
}

// fields are the columns of a stored table, from a database that the statement is likely to use.
func (c *compiler) fields(source *plan.Source) ([]dialect.Field, error) {
	if source.Copied {
		return known(c.in.Facts.Fields(nil, source.Name)) // a change of its definition is a new version of the catalog
	}
	if source.Unsharded {
		home, err := c.in.Member(catalog.Home)
		if err != nil {
			return nil, err
		}
		return known(c.in.Facts.HomeFields(home, source.Schema, source.Name))
	}
	router := c.router(route.Inputs{})
	var database *fleet.Database
	if routing := router.RouteTable(source); len(routing.Databases) == 1 && routing.Tables > 0 {
		var err error
		if database, err = c.in.Member(routing.Databases[0]); err != nil {
			return nil, err
		}
	}
	return known(c.in.Facts.Fields(database, source.Logical.At(router.Present(source.Logical))))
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
	st, err := c.statement(site.Database, f.splicer().Write(site, query.Write))
	if err == nil {
		st.Locks, st.Verbatim = false, false
	}
	return st, err
}

func withoutRows(query splice.Part) splice.Part {
	return wrapped(dialect.Wrap{After: " LIMIT 0"}, query)
}

// renamable writes a query so that a CTE can name its columns, which MySQL fails to do for a ROLLUP's aggregates.
// MariaDB renames those of a set operation before its ORDER BY has found them.
func (c *compiler) renamable(s *plan.Scope, query splice.Part) splice.Part {
	byName := func(o parse.Order) bool {
		return o.Expr.Contains(func(e *parse.Expr) bool { return e.Kind == parse.Column })
	}
	q := s.Query
	ordered := c.dialect.MariaDB && q != nil && q.Arms != nil && slices.ContainsFunc(q.OrderBy, byName)
	if !ordered && (q == nil || !strings.Contains(q.Whole, "ROLLUP")) {
		return query
	}
	return wrapped(dialect.Wrap{Before: "SELECT * FROM (", After: ") AS _rollup"}, query)
}

// body writes a query without its LIMIT and lock.
func body(q *parse.Query) splice.Part { return splice.Copy{Span: q.Body, Query: q} }

// types returns how the wanted ones of a query's n columns compare. The query is on the tables of s, and has no LIMIT.
func (c *compiler) types(s *plan.Scope, query splice.Part, n int, wanted []int) ([]dialect.Type, error) {
	if len(wanted) == 0 {
		return nil, nil
	}
	st, err := c.probe(s, wrapped(c.dialect.Types().Describe(n, wanted), c.renamable(s, withoutRows(query))))
	if err != nil {
		return nil, err
	}
	return known(c.in.Facts.Types(st))
}

// storedColumn describes a table's column for carrying. It may borrow its type from a table that only home has.
func (c *compiler) storedColumn(r plan.Ref, t dialect.Type) dialect.Carried {
	column := dialect.Carried{Name: r.Name, Type: c.exactness().withInstant(t)}
	if slices.ContainsFunc(c.plan.Scopes, func(s *plan.Scope) bool { return s.Recursive }) {
		column.Width = dialect.AnyWidth // a recursive CTE keeps the widths of its first rows
	}
	switch source := r.Source; {
	case !c.dialect.Carrier().NeedsSeed(t):
	case source.Unsharded:
		column.Seed, column.SeedAtHome = dialect.Seed(source.Schema, source.Name, r.Name), true
	default:
		column.Seed = dialect.Seed("", source.Logical.At(c.router(route.Inputs{}).Present(source.Logical)), r.Name)
	}
	return column
}
