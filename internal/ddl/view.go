package ddl

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// viewChange is a CREATE, ALTER or DROP VIEW. A view that reads a sharded table is text in the catalog, with a stand-in at home.
// The stand-in comes first and goes first, so after a crash DROP VIEW removes whatever there is.
type viewChange struct {
	compound
	// verb is CREATE, CREATE OR REPLACE, ALTER or DROP.
	verb string
	// columns is the list that names the view's columns, with its parentheses, or empty.
	columns, query string
}

func readViewChange(base compound) (v viewChange, ok bool) {
	v.compound, v.verb = base, strings.ToUpper(base.at(0).Text)
	at := slices.IndexFunc(v.tokens, func(t sqltext.Token) bool {
		return t.IsAny("VIEW", "TABLE", "INDEX", "TRIGGER", "PROCEDURE", "FUNCTION", "EVENT", "TEMP", "TEMPORARY")
	})
	if !v.at(0).IsAny("CREATE", "ALTER", "DROP") || !v.at(at).Is("VIEW") {
		return v, false
	}
	if v.at(1).Is("OR") {
		v.verb += " OR REPLACE"
	}
	for at++; v.at(at).IsAny("IF", "NOT", "EXISTS"); at++ {
		v.conditional = true
	}
	v.tables = nil
	for more := true; more; {
		r, ok := v.referenceAt(at)
		if !ok {
			return v, false
		}
		v.tables, at = append(v.tables, r), r.last+1
		if more = v.verb == "DROP" && v.at(at).Is(","); more {
			at++
		}
	}
	return v, v.verb == "DROP" || v.readQuery(at)
}

// readQuery passes over a CHECK OPTION, since no write goes through the view.
func (v *viewChange) readQuery(at int) bool {
	if v.at(at).Is("(") {
		length := slices.IndexFunc(v.tokens[at:], func(t sqltext.Token) bool { return t.Is(")") })
		if length < 0 {
			return false
		}
		v.columns, at = v.tokens[at:at+length+1].Joined(), at+length+1
	}
	end := v.end()
	if v.at(end - 2).Is("CHECK") {
		for end -= 3; end > at && !v.at(end).Is("WITH"); {
			end--
		}
	}
	if !v.at(at).Is("AS") || at+1 >= end {
		return false
	}
	if v.query = v.source(at+1, end-1); strings.Contains(v.query, "/*!") {
		v.query = v.tokens[at+1 : end].Joined()
	}
	return true
}

// stored reports whether the catalog has a view under a name.
func (c compound) stored(r reference) bool {
	view := c.fleet.View.Catalog().FindView(c.name(r))
	return view != nil && c.fleet.Dialect.SameTable(view.Name, c.name(r))
}

// plan returns nil if the statement concerns only views that home can have itself.
func (v viewChange) plan(ctx context.Context) (*Compound, error) {
	if v.verb == "DROP" {
		if !slices.ContainsFunc(v.tables, v.stored) {
			return nil, nil
		}
		return storingNothing(v.dropViews), nil
	}
	sources, err := v.client.Sources(v.query)
	name, views := v.name(v.tables[0]), v.client.Views(v.query)
	switch {
	case err != nil:
		return nil, err
	case sources == nil && views == nil && !v.stored(v.tables[0]):
		return nil, nil
	case name == "":
		return nil, refusal.Statement.Errorf("", "a view of sharded tables must lie in home's schema; leave the schema out of its name")
	case v.declares(ctx, v.tables[0]), v.fleet.View.Catalog().FindView(name) != nil && !v.stored(v.tables[0]):
		return nil, dialect.TableExists(v.fleet.Dialect, name)
	case v.verb != "CREATE" && v.fleet.Dialect.SQLite:
		return nil, refusal.Syntax.Errorf(name, "SQLite has no %s VIEW; drop the view, and create it again", v.verb)
	case v.verb != "CREATE" && slices.ContainsFunc(views, func(view string) bool { return strings.EqualFold(view, name) }):
		return nil, dialect.RecursiveView(v.fleet.Dialect, name)
	}
	return storingNothing(func(ctx context.Context) error {
		err := changing(ctx, v.fleet, name, func(ctx context.Context, c *Coordinator) error { return v.define(ctx, c, name) })
		return v.unlessExcused(err)
	}), nil
}

func (v viewChange) define(ctx context.Context, c *Coordinator, name string) error {
	old := v.fleet.View.Catalog().FindView(name)
	if v.verb == "CREATE" {
		if err := c.isFree(ctx, name); err != nil {
			return err
		}
	} else if old == nil {
		if err := v.checkUnnamed(ctx, c, name); err != nil {
			return err
		}
	}
	standIns := dialect.StandIns{Dialect: v.fleet.Dialect, Querier: c.Home()}
	own, columns, err := v.try(ctx, standIns, name)
	if err != nil {
		return err
	}
	if !v.fleet.Dialect.SQLite { // which looks the names up anew each time
		if v.query, err = v.client.PinNames(ctx, c.Home(), name, v.query); err != nil {
			return err
		}
	}
	view := catalog.View{Name: name}
	if view.Query, err = v.fixColumns(own, columns); err != nil {
		return err
	}
	if err := standIns.Define(ctx, v.verb, name, columns); err != nil || old != nil && *old == view {
		return err
	}
	err = c.Update(ctx, func(s *catalog.State) {
		s.DropView(name)
		s.Views = append(s.Views, view)
	})
	if err != nil || old == nil {
		return err
	}
	return v.fleet.Freshness.PropagateViews(ctx)
}

// checkUnnamed refuses to put a stand-in in the place of a view that other SQL at home reads.
func (v viewChange) checkUnnamed(ctx context.Context, c *Coordinator, name string) error {
	dependents, err := dialect.Dependents(ctx, v.fleet.Dialect, c.Home(), name)
	for _, d := range dependents {
		if !d.Unread {
			return refusal.Statement.Errorf(name, "%s names this view, and could not read sharded tables through it; drop that first", d.Name)
		}
	}
	return err
}

// try has home judge the view, on one physical table of each sharded one. It returns the query's own names, and the view's columns.
func (v viewChange) try(ctx context.Context, standIns dialect.StandIns, name string) (own []string, _ []dialect.ViewColumn, _ error) {
	trial := fmt.Sprintf("%sview_%08x", catalog.ReservedPrefix, crc32.ChecksumIEEE([]byte(strings.ToLower(name))))
	drop := "DROP VIEW IF EXISTS " + trial
	if err := v.client.AtHome(ctx, drop); err != nil {
		return nil, nil, err
	}
	own, err := v.client.CreateEmpty(ctx, "CREATE VIEW "+trial+" "+v.columns, v.query)
	if err != nil {
		return nil, nil, err
	}
	columns, err := standIns.Columns(ctx, trial)
	if err == nil && len(columns) != len(own) {
		err = refusal.Statement.Errorf(name, "the view names %d columns, but its query has %d; name each", len(columns), len(own))
	}
	graced, cancel := withGrace(ctx)
	defer cancel()
	return own, columns, cmp.Or(err, v.client.AtHome(graced, drop))
}

// fixColumns returns the query with the view's names for its columns. A star that PinNames has left keeps those that it has now.
func (v viewChange) fixColumns(own []string, columns []dialect.ViewColumn) (string, error) {
	d := v.fleet.Dialect
	stmt, err := parse.Parse(d.Syntax, v.query)
	if err != nil || stmt.Query == nil || len(stmt.Locks) > 0 {
		return "", refusal.Statement.Errorf("", "a view of sharded tables takes a SELECT that locks no rows; write it as one")
	}
	query, first := v.query, stmt.Query
	if first.OrderBy != nil && first.Limit == nil {
		query += dialect.KeepOrder(d)
	}
	for first.Arms != nil {
		first = first.Arms[0]
	}
	names, items, renames := make([]string, len(own)), make([]string, len(own)), false
	for i, column := range columns {
		names[i], renames = sqltext.Quote(column.Name), renames || column.Name != own[i]
		items[i] = sqltext.Quote(own[i]) + " AS " + names[i]
	}
	distinct := len(slices.CompactFunc(slices.SortedFunc(slices.Values(own), compareFolded), strings.EqualFold)) == len(own)
	unfit := slices.ContainsFunc(own, func(name string) bool { return !dialect.FitsView(name) })
	star := slices.ContainsFunc(first.Items, func(item parse.Item) bool { return item.Expr.Kind == parse.Star })
	switch {
	case !d.SQLite && distinct && !unfit && star:
		return "SELECT " + strings.Join(items, ", ") + " FROM (" + query + ") AS _view" + keepOrder(d, stmt.Query), nil
	case renames:
		return "WITH _view (" + strings.Join(names, ", ") + ") AS (" + query + ") SELECT * FROM _view" + keepOrder(d, stmt.Query), nil
	}
	return query, nil
}

func keepOrder(d dialect.Dialect, q *parse.Query) string {
	if q.OrderBy == nil {
		return ""
	}
	return dialect.KeepOrder(d)
}

// dropViews lets a server drop the stand-ins, and any views of its own, with the user's text.
func (v viewChange) dropViews(ctx context.Context) error {
	var names []string
	for _, r := range v.tables {
		if v.stored(r) && !slices.Contains(names, v.name(r)) {
			names = append(names, v.name(r))
		}
	}
	return changingAll(ctx, v.fleet, names, func(ctx context.Context, all map[string]*Coordinator) error {
		c := all[names[0]]
		var err error
		if len(v.tables) == 1 {
			err = dialect.StandIns{Dialect: v.fleet.Dialect, Querier: c.Home()}.Drop(ctx, names[0])
		} else if err = v.client.AtHome(ctx, v.text); err != nil {
			// MariaDB drops those that it finds, and then fails for the others.
			names = slices.DeleteFunc(names, func(name string) bool { return !v.fleet.Dialect.MariaDB || c.isFreeAtHome(ctx, name) != nil })
		}
		if err != nil && (len(v.tables) == 1 || len(names) == 0) {
			return err
		}
		if err := c.Update(ctx, func(s *catalog.State) {
			for _, name := range names {
				s.DropView(name)
			}
		}); err != nil {
			return err
		}
		return cmp.Or(err, v.fleet.Freshness.PropagateViews(ctx))
	})
}
