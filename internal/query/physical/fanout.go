package physical

import (
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Reach is the tables that a read goes to.
type Reach struct {
	Fragment
	// Table, if set, is all that is read of the fragment.
	Table *plan.Source
}

// Fanout reads each database with a UNION ALL of one arm for each physical
// table. A connection has one cursor, so that is how its tables stream together.
type Fanout struct {
	Reach
	Arm splice.Part
	// Around encloses a union of several arms, and Outer each statement.
	Around, Outer splice.Frame
	// Together is set if a database's tables must share one statement.
	Together bool

	limited bool // the arm has a LIMIT
	// single, if set, is the statement for one table in place of Arm.
	single splice.Part
	// doubling reads a database's periods in turn, 1, 2, 4… to a statement, so that no server sorts them all at once.
	doubling bool
	// backward reads the newest period first, and periods, unless it is 0, only so many of them.
	backward bool
	periods  int
	// only, if set, picks among the tables that can match.
	only map[catalog.Place]bool
	// unlocked is set if the arms lock nothing, whatever the statement does.
	unlocked bool
	// unites is the Unites of its statements.
	unites bool
}

// A union is cut at this size, if it may be, to stay under max_allowed_packet.
const statementBytes = 2 << 20

// Routing is where the rows lie, as far as the inputs that are loaded tell.
func (o Reach) Routing() route.Routing { return o.route(o.Router()) }

func (o Reach) route(router *route.Router) route.Routing {
	switch {
	case o.Table == nil:
		return router.Route(o.Scope, o.Group)
	case o.Table.Unsharded:
		return route.Routing{Databases: []int{catalog.Home}, Exact: true}
	}
	return router.RouteTable(o.Table)
}

// Driving returns the source that has an arm for each of its tables. There is none in a join of
// sharded tables or under a WITH clause: then a database has one arm, with a union for each source.
func (o Reach) Driving(routing route.Routing) *plan.Source {
	if o.Table == nil && len(routing.Sources) == 1 && o.Scope.With == nil {
		return routing.Sources[0]
	}
	return o.Table
}

// crossesFence reports whether periods that are read in turn could deadlock with a split, after rows
// have gone out. Its RENAME locks tables in the order of their names, in which an adopted one comes last.
func (o Fanout) crossesFence() bool {
	c := o.Base.Catalog
	adopted := func(s *plan.Source) bool { return s.Logical.Legacy != "" }
	return c.Split != nil && (o.backward || slices.ContainsFunc(o.Base.Plan.Sharded, adopted))
}

// hasWith reports a WITH clause in or below a scope. One cannot follow ours, and on MariaDB a nested one may hide ours.
func hasWith(s *plan.Scope) bool { return s.With != nil || slices.ContainsFunc(s.Children, hasWith) }

// slots lists the periods that any database is read in, in the order of reading.
func (o Fanout) slots(router *route.Router, routing route.Routing) (slots []int) {
	source := o.Driving(routing)
	if source == nil || source.Logical == nil {
		return nil
	}
	for _, database := range routing.Databases {
		if own := router.Slots(source, database); !slices.Equal(own, slots) {
			slots = append(slots, own...)
			slices.Sort(slots)
			slots = slices.Compact(slots)
		}
	}
	if o.backward {
		slices.Reverse(slots)
	}
	return slots
}

// sites returns the arms of each database that is read. If no table can match, any one gives the columns and the errors.
func (o Fanout) sites(router *route.Router) (all [][]splice.Site) {
	routing := o.route(router)
	source, slots := o.Driving(routing), o.slots(router, routing)
	if o.periods > 0 {
		slots = slots[:min(o.periods, len(slots))]
	}
	base := splice.Site{Source: source, Shares: o.Table != nil || !hasWith(o.Scope)}
	for _, base.Database = range routing.Databases {
		if source == nil || source.Unsharded {
			all = append(all, []splice.Site{base})
			continue
		}
		own := router.Slots(source, base.Database)
		sites := make([]splice.Site, 0, min(len(own), len(slots)))
		for _, base.Slot = range slots {
			_, found := slices.BinarySearch(own, base.Slot)
			if found && (o.only == nil || o.only[catalog.Place{Database: base.Database, Slot: base.Slot}]) {
				sites = append(sites, base)
			}
		}
		if len(sites) > 0 {
			all = append(all, sites)
		}
	}
	if all == nil {
		base.Database, base.Slot = o.route(o.RouterFor(o.Inputs.Unloaded())).Databases[0], router.Present(source.Logical)
		all = [][]splice.Site{{base}}
	}
	return all
}

// Write implements operator.Template, for a fanout whose tables lie together in one database.
func (o Fanout) Write() (*session.Statement, error) {
	reads, err := o.Reads()
	if err != nil {
		return nil, err
	}
	return reads[0].First, nil
}

// Reads implements operator.Fanout.
func (o Fanout) Reads() ([]operator.Read, error) {
	o.Together = o.Together || o.InOneStep
	splicer := o.Splicer()
	all := o.sites(splicer.Router)
	reads := make([]operator.Read, len(all))
	for i, sites := range all {
		sites[0].Leads = true
		b := &batches{fanout: o, splicer: splicer, sites: sites, size: 1}
		first, err := b.next()
		if err != nil {
			return nil, err
		}
		first.Locks, first.Unites = first.Locks && !o.unlocked, o.unites
		reads[i] = operator.Read{First: first, Tables: len(first.Tables) + len(b.sites)}
		if len(b.sites) > 0 {
			reads[i].Rest = b.next
		}
	}
	return reads, nil
}

// batches yields the statements for one database.
type batches struct {
	fanout  Fanout
	splicer *splice.Splicer
	sites   []splice.Site // still to be read
	size    int           // of the next statement, when doubling
}

func (b *batches) next() (*session.Statement, error) {
	if len(b.sites) == 0 {
		return nil, nil
	}
	o, site := b.fanout, b.sites[0]
	query := b.splicer.Write(site, b.union())
	site.Shares = false // what encloses the statement cannot see its WITH
	return o.Address(site.Database, b.splicer.Write(site, func(w *splice.Writer) {
		w.Frame(o.Outer, func(w *splice.Writer) { w.Sharing(query) })
	}))
}

// union takes the next sites.
func (b *batches) union() splice.Func {
	o, d := b.fanout, b.splicer.Dialect
	most := dialect.MaxArms
	if o.doubling && !d.InProcess() {
		most, b.size = min(most, b.size), b.size*2
	}
	if o.single != nil && (len(b.sites) == 1 || most == 1) {
		b.sites = b.sites[1:]
		return o.single.Write
	}
	arms, bytes, params := make([]splice.SQL, 0, min(len(b.sites), most)), 0, 0
	for len(b.sites) > 0 && (o.Together || len(arms) < most) {
		arm := b.splicer.Write(b.sites[0], o.Arm.Write)
		bytes, params = bytes+Size(arm.Text, arm.Args), params+len(arm.Args)
		if len(arms) > 0 && !o.Together && (bytes > statementBytes || params > d.MaxParams()/2) {
			break
		}
		arms, b.sites = append(arms, arm), b.sites[1:]
	}
	switch {
	case len(arms) > 1:
		return func(w *splice.Writer) {
			w.Grow(min(bytes, statementBytes)+len(arms)*len("() UNION ALL "), params)
			w.Frame(o.Around, func(w *splice.Writer) { w.Union(len(arms), o.limited, func(i int) { arms[i].Write(w) }) })
		}
	case o.single != nil:
		return o.single.Write
	}
	return arms[0].Write
}
