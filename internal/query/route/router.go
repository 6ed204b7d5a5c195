// Package route applies a plan's conditions to the arguments of one execution,
// and so finds the physical tables that it must touch. Routing does no I/O but
// through the catalog's Locator, for an old ID that is not cached.
package route

import (
	"database/sql/driver"
	"math"
	"math/big"
	"strconv"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// Reads leave out periods that have not begun, since a table made after a
// transaction's snapshot fails its reads. That loses no row because writes
// refuse IDs from the future, and reads look further ahead than writes may go.
const (
	WriteAhead = time.Hour
	ReadAhead  = 2 * time.Hour
)

// MaxLead bounds a lease and the counter's MaxAhead. After a failover IDs start about that far ahead, and must still be writable.
const MaxLead = WriteAhead - 10*time.Minute

// Router routes one execution of a plan.
type Router struct {
	Plan    *plan.Plan
	Catalog *catalog.Catalog
	Args    []driver.NamedValue
	Now     catalog.Present

	// Inputs prune once their rows are loaded. A Router remembers its answers, so route with a new one then.
	Inputs Inputs
	// Confined and Displaced may be nil.
	Confined  *Confined
	Displaced *Displaced

	routes map[*plan.Source]*sourceRoute
	lists  map[*parse.Expr]*List
}

// Confined lists the only physical tables in which a table, which the statement names once, has rows that match.
type Confined struct {
	Table  *catalog.Table
	Places []catalog.Place
}

// Value returns the value of a literal, a placeholder, or a scalar subquery that is loaded.
func (r *Router) Value(e *parse.Expr) (driver.Value, bool) {
	e = e.Bare()
	switch e.Kind {
	case parse.Param:
		v := r.Args[e.Index].Value
		if b, ok := v.([]byte); ok && b == nil {
			return nil, true
		}
		return v, true
	case parse.Null:
		return nil, true
	case parse.Text:
		return e.Name, true
	case parse.Integer:
		if n, err := strconv.ParseInt(e.Name, 10, 64); err == nil {
			return n, true
		}
		n, err := strconv.ParseUint(e.Name, 10, 64)
		return n, err == nil
	case parse.Subquery:
		result := r.Inputs.Queries[r.Plan.Scope(e.Query)]
		if values, _ := result.Integers(); len(values) == 1 && result.Table.Len() == 1 && e.Name == "" {
			return values[0], true
		}
	}
	return nil, false
}

// CheckDigits refuses a float that stands for an ID or a key and is too large to be exact.
func (r *Router) CheckDigits() error {
	for _, e := range r.Plan.Exact {
		if f, ok := r.Args[e.Index].Value.(float64); ok && math.Abs(f) >= 1<<53 {
			return r.Plan.Refusef(refusal.Arguments, "argument %d is a float64, which has lost the last digits of an ID; "+
				"pass an idgen.ID, an integer or decimal text", e.Index+1)
		}
	}
	return nil
}

// Point returns the one table of a statement that names a single ID which a table could hold,
// or a single key or parent of a table that has one physical table in each database.
func (r *Router) Point() (catalog.Place, bool) {
	point := r.Plan.Point
	if point == nil {
		return catalog.Place{}, false
	}
	t := r.Plan.Sharded[0].Logical
	v, _ := r.Value(point.Values[0])
	if point.Column == plan.Key {
		var buf [4]int
		hash, ok := t.KeyType.Probe(v)
		databases := r.Catalog.KeyDatabases(buf[:0], t, hash)
		return catalog.Place{Database: databases[0], Slot: catalog.AllSlot}, ok && len(databases) == 1
	}
	id, ok := catalog.Integer(v)
	if !ok {
		return catalog.Place{}, false
	}
	if point.Column == plan.Parent {
		shard, err := r.Catalog.Sought(t.Old.Parents, idgen.ID(id))
		database, owned := r.Catalog.Owner(shard)
		return catalog.Place{Database: database, Slot: catalog.AllSlot}, err == nil && owned && (id != 0 || t.NoID)
	}
	shard, err := r.Catalog.Sought(t.Old.IDs, idgen.ID(id))
	at, held := r.Catalog.PlaceIn(t, idgen.ID(id), shard)
	return at, err == nil && held
}

// PointIsFinal reports whether Point gives the same under every later catalog.
func (r *Router) PointIsFinal() bool {
	point, t := r.Plan.Point, r.Plan.Sharded[0].Logical
	v, _ := r.Value(point.Values[0])
	return (point.Column == plan.ID || t.NoID) && r.Settled(t, point.Column, v)
}

// Settled is false for a small ID or parent in a column that has none yet, since its rule may still change.
func (r *Router) Settled(t *catalog.Table, column plan.Column, v driver.Value) bool {
	id, _ := catalog.Integer(v)
	return column == plan.Key || r.Catalog.Settled(catalog.IDColumn{Table: &t.TableState, Parent: column == plan.Parent}, idgen.ID(id))
}

// Present is the slot of the present period, or the nearest that exists. It
// stands in where any physical table will do.
func (r *Router) Present(t *catalog.Table) int { return t.SlotAt(r.Now.Earliest) }

// sourceRoute is the physical tables that may hold a source's rows.
type sourceRoute struct {
	places *big.Int // bit database*Slots + slot
	slots  [][]int  // the same, by database
	// exact is set if they follow from addresses alone, and so hold under any later catalog.
	exact bool
	// semijoins says how the values of each of its Semijoins divide among them, or is nil.
	semijoins []*List
}

func (r *Router) route(s *plan.Source) *sourceRoute {
	if r.routes[s] == nil {
		if r.routes == nil {
			r.routes, r.lists = map[*plan.Source]*sourceRoute{}, map[*parse.Expr]*List{}
		}
		r.routes[s] = newPruner(r, s).route()
	}
	return r.routes[s]
}

// Slots lists, oldest first, the tables of a database that may hold a source's rows. The caller must not change them.
func (r *Router) Slots(s *plan.Source, database int) []int {
	return r.route(s).slots[database]
}

// List returns how an IN is split among tables, or nil if it is not.
func (r *Router) List(in *parse.Expr, s *plan.Source) *List {
	r.route(s)
	if l := r.lists[in]; l != nil && l.source == s {
		return l
	}
	return nil
}

// SemijoinList is List for the values of one of a source's Semijoins.
func (r *Router) SemijoinList(s *plan.Source, i int) *List {
	if s.Logical == nil {
		return nil
	}
	return r.route(s).semijoins[i]
}
