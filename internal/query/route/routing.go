package route

import (
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/plan"
)

// Routing is where the rows of a scope lie, leaving out its Inputs.
type Routing struct {
	Sources []*plan.Source // the sharded ones
	// Databases is never empty: if no table can hold a match, it is home.
	Databases []int
	// Foreign are the tables, sharded or not, that are not co-located with the anchor.
	// Without any, each database can answer alone.
	Foreign []*plan.Source
	// Tables counts physical tables, and Widest those of the database that has most.
	Tables, Widest int
	// Spans is set if some source has several tables in one database.
	Spans bool
	// Exact is set if a newer catalog would route alike.
	Exact bool
}

// Simple reports whether renaming tables is all that the statement needs.
func (r Routing) Simple() bool { return len(r.Databases) == 1 && !r.Spans }

// Route routes a scope. Group is its anchor and the tables that are co-located with it, or nil.
// The table that an INSERT writes to is left out: its rows route it.
func (r *Router) Route(root *plan.Scope, group []*plan.Source) Routing {
	var routing Routing
	needed := r.groupDatabases(root, group)
	for _, source := range r.Inputs.Remaining(root) {
		switch {
		case source.Logical != nil && source.Scope.Query == nil && r.Plan.Statement.Insert != nil:
			continue
		case source.Logical != nil:
			routing.Sources = append(routing.Sources, source)
		}
		if source.Copied || slices.Contains(group, source) {
			continue
		}
		routing.Foreign = append(routing.Foreign, source)
		for database := range needed {
			holds := source.Unsharded && database == catalog.Home || source.Logical != nil && len(r.Slots(source, database)) > 0
			needed[database] = needed[database] || holds
		}
	}
	return r.count(routing, needed)
}

// RouteTable routes one sharded table, by its own conditions.
func (r *Router) RouteTable(source *plan.Source) Routing {
	needed := make([]bool, len(r.Catalog.Databases))
	for database := range needed {
		needed[database] = len(r.Slots(source, database)) > 0
	}
	return r.count(Routing{Sources: []*plan.Source{source}}, needed)
}

// groupDatabases are those in which every member that a result row needs can have a match.
func (r *Router) groupDatabases(root *plan.Scope, group []*plan.Source) []bool {
	needed := slices.Repeat([]bool{group != nil}, len(r.Catalog.Databases))
	for _, m := range group {
		if m.Scope != root && m.Scope != group[0].Scope {
			continue
		}
		slots := r.route(m).slots
		if m.Nullable && m != group[0] {
			p := newPruner(r, m)
			places, _ := p.eval(m.Confines)
			slots = p.slots(places)
		}
		for database := range needed {
			needed[database] = needed[database] && len(slots[database]) > 0
		}
	}
	return needed
}

func (r *Router) count(routing Routing, needed []bool) Routing {
	routing.Databases = make([]int, 0, len(needed))
	for database, ok := range needed {
		if ok {
			routing.Databases = append(routing.Databases, database)
		}
	}
	if len(routing.Databases) == 0 {
		routing.Databases = append(routing.Databases, catalog.Home)
	}
	for _, database := range routing.Databases {
		tables := 0
		for _, source := range routing.Sources {
			slots := len(r.Slots(source, database))
			tables, routing.Spans = tables+slots, routing.Spans || slots > 1
		}
		routing.Tables, routing.Widest = routing.Tables+tables, max(routing.Widest, tables)
	}
	routing.Exact = !slices.ContainsFunc(routing.Sources, func(s *plan.Source) bool { return !r.route(s).exact })
	return routing
}

// Unpruned returns a source none of whose several tables is ruled out, now or once the Inputs are loaded.
func (r *Router) Unpruned(routing Routing) *plan.Source {
	for database := range r.Catalog.Databases {
		if r.Catalog.Owns(database) && !slices.Contains(routing.Databases, database) {
			return nil
		}
	}
	if slices.ContainsFunc(routing.Sources, r.Narrowed) {
		return nil
	}
	for _, source := range routing.Sources {
		// The displaced rows of a value may happen to lie in every table.
		picked := source.Filter.Picks(func(c *plan.Cond) bool { return source.Mutable(c.Column) })
		if !picked && r.route(source).places.Cmp(newPruner(r, source).all) == 0 && r.RouteTable(source).Tables > 1 {
			return source
		}
	}
	return nil
}

// Narrowed reports whether the rows of the Inputs will prune a source's tables.
func (r *Router) Narrowed(source *plan.Source) bool {
	waits := func(c *plan.Cond) bool {
		if c.Subquery != nil {
			return r.Inputs.Queries[c.Subquery].Literal
		}
		return len(c.Values) == 1 && r.Inputs.Queries[r.Plan.Scope(c.Values[0].Bare().Query)].Literal
	}
	routes := func(s Semijoin) bool { return source.Column(s.Column) != plan.NoColumn }
	return source.Filter.Picks(waits) || slices.ContainsFunc(r.Inputs.Semijoins[source], routes)
}
