package route

import (
	"cmp"
	"database/sql/driver"
	"math"
	"math/big"
	"math/bits"
	"slices"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/plan"
)

// pruner turns a Cond into a set of physical tables. A value that proves nothing leaves them all.
type pruner struct {
	*Router
	source *plan.Source
	table  *catalog.Table
	last   int      // the last slot that reads see
	all    *big.Int // never changed
}

func newPruner(r *Router, s *plan.Source) pruner {
	p := pruner{Router: r, source: s, table: s.Logical, last: s.Logical.SlotAt(r.Now.Latest.Add(ReadAhead))}
	p.all = p.between(catalog.Legacy, p.last)
	return p
}

func (p pruner) add(places *big.Int, at catalog.Place) {
	if bit := at.Database*p.table.Slots() + at.Slot; places.Bit(bit) == 0 {
		places.SetBit(places, bit, 1)
	}
}

// addRun adds the slots from first through last of one database.
func (p pruner) addRun(places *big.Int, database, first, last int) {
	if !p.Catalog.Holds(p.table, catalog.Place{Database: database, Slot: first}) {
		first++
	}
	if first <= last && p.Catalog.Owns(database) {
		one := big.NewInt(1)
		run := new(big.Int).Lsh(one, uint(last-first+1))
		places.Or(places, run.Lsh(run.Sub(run, one), uint(database*p.table.Slots()+first)))
	}
}

func (p pruner) between(first, last int) *big.Int {
	places := new(big.Int)
	for database := range p.Catalog.Databases {
		p.addRun(places, database, first, min(last, p.last))
	}
	return places
}

func (p pruner) route() *sourceRoute {
	r := &sourceRoute{}
	r.places, r.exact = p.eval(p.source.Filter)
	if p.Confined != nil && p.Confined.Table == p.table {
		places := new(big.Int)
		for _, at := range p.Confined.Places {
			p.add(places, at)
		}
		r.places = places.And(places, r.places)
	}
	for _, semijoin := range p.Inputs.Semijoins[p.source] {
		var list *List
		if values, known := semijoin.Values(); known && p.source.Column(semijoin.Column) != plan.NoColumn {
			var places *big.Int
			places, list, _ = p.among(p.source.Column(semijoin.Column), values)
			r.places = new(big.Int).And(r.places, places)
		}
		r.semijoins = append(r.semijoins, list)
	}
	r.slots = p.slots(r.places)
	return r
}

// slots lists a set's tables by database.
func (p pruner) slots(places *big.Int) [][]int {
	count, width := 0, p.table.Slots()
	for _, word := range places.Bits() {
		count += bits.OnesCount(uint(word))
	}
	all, slots := make([]int, 0, count), make([][]int, len(p.Catalog.Databases))
	for i, word := range places.Bits() {
		for ; word != 0; word &= word - 1 {
			bit := i*bits.UintSize + bits.TrailingZeros(uint(word))
			database := bit / width
			all = append(all, bit%width)
			slots[database] = slices.Clip(all[len(all)-len(slots[database])-1:])
		}
	}
	return slots
}

func (p pruner) eval(c *plan.Cond) (places *big.Int, exact bool) {
	if c == nil {
		return p.all, false
	}
	switch c.Op {
	case plan.OneOf:
		return p.oneOf(c)
	case plan.AtLeast, plan.AtMost:
		return p.bound(c), false
	}
	places = new(big.Int)
	var byID *big.Int // what the exact children leave
	for i, child := range c.Children {
		set, sure := p.eval(child)
		if sure || child.Op == plan.AtLeast || child.Op == plan.AtMost {
			byID = new(big.Int).And(cmp.Or(byID, set), set)
		}
		switch {
		case i == 0:
			places, exact = places.Set(set), sure
		case c.Op == plan.AllOf:
			places, exact = places.And(places, set), exact || sure
		default:
			places, exact = places.Or(places, set), exact && sure
		}
	}
	// A table that only a key or parent rules out could hold the row once that column is mutable.
	exact = exact && (c.Op != plan.AllOf || places.Cmp(byID) == 0)
	return places, exact
}

func (p pruner) bound(c *plan.Cond) *big.Int {
	v, _ := p.Value(c.Values[0])
	id, ok := catalog.Integer(v)
	switch {
	case !ok:
		return p.all
	case c.Op == plan.AtLeast:
		if c.Strict && id < math.MaxInt64 {
			id++
		}
		return p.between(p.table.Slot(idgen.ID(id)), p.last)
	case c.Strict && id > math.MinInt64:
		id--
	}
	return p.between(catalog.Legacy, max(p.table.Slot(idgen.ID(id)), p.table.Slot(idgen.ID(min(id, 1)))))
}

// List says which entries of an IN each physical table needs.
type List struct {
	source  *plan.Source
	entries map[catalog.Place][]int
	// Disjoint is set if no entry is needed by two tables.
	Disjoint bool
}

// everySlot stands for all periods of a database in a List.
const everySlot = -1

// At returns the indexes of the entries that may match rows at a place.
func (l *List) At(at catalog.Place) []int {
	if entries, ok := l.entries[at]; ok {
		return entries
	}
	return l.entries[catalog.Place{Database: at.Database, Slot: everySlot}]
}

func (p pruner) oneOf(c *plan.Cond) (*big.Int, bool) {
	values, ok := p.values(c)
	if !ok {
		return p.all, false
	}
	places, list, exact := p.among(c.Column, values)
	if c.List != nil && list != nil {
		p.lists[c.List] = list
	}
	return places, exact
}

// among finds the tables in which a column may have one of the values. The list is nil if some value proves nothing.
func (p pruner) among(column plan.Column, values []driver.Value) (places *big.Int, list *List, exact bool) {
	addresses := column == plan.ID || p.table.NoID
	list, exact = &List{p.source, map[catalog.Place][]int{}, addresses}, addresses
	var (
		found []catalog.Place
		ok    bool
		known = true
	)
	if p.Catalog.Prefetch(p.rule(column), len(values), func(i int) driver.Value { return values[i] }) != nil {
		return p.all, nil, false
	}
	for i, v := range values {
		if v == nil {
			continue
		}
		if found, ok = p.holders(found[:0], column, v); !ok {
			known = false
			if !p.source.Mutable(column) {
				break // otherwise go on to learn every bucket that is wanted
			}
		}
		exact = exact && len(found) > 0 && p.Settled(p.table, column, v)
		for _, at := range found {
			list.entries[at] = append(list.entries[at], i)
		}
	}
	if !known {
		return p.all, nil, false
	}
	places = new(big.Int)
	if p.source.Mutable(column) {
		list.shareEverySlot()
	}
	for at := range list.entries {
		if at.Slot == everySlot {
			p.addRun(places, at.Database, catalog.Legacy, p.last)
		} else {
			p.add(places, at)
		}
	}
	return places, list, exact
}

func (p pruner) values(c *plan.Cond) ([]driver.Value, bool) {
	if c.Subquery != nil {
		return p.Inputs.Queries[c.Subquery].Integers()
	}
	values := make([]driver.Value, len(c.Values))
	for i, e := range c.Values {
		var ok bool
		if values[i], ok = p.Value(e); !ok {
			return nil, false
		}
	}
	return values, true
}

// rule is the one for the old IDs in a column.
func (p pruner) rule(column plan.Column) catalog.OldRule {
	return [...]catalog.OldRule{plan.Key: {}, plan.ID: p.table.Old.IDs, plan.Parent: p.table.Old.Parents}[column]
}

// holders appends the places where a column may equal v, if v proves them. It proves nothing while its locator cannot be read.
func (p pruner) holders(found []catalog.Place, column plan.Column, v driver.Value) ([]catalog.Place, bool) {
	if column == plan.Key {
		hash, ok := p.table.KeyType.Probe(v)
		var buf [4]int
		for _, database := range p.Catalog.KeyDatabases(buf[:0], p.table, hash) {
			found = append(found, catalog.Place{Database: database, Slot: everySlot})
		}
		if p.table.LegacyAtHome() && !p.table.Old.Astray {
			found = append(found, catalog.Place{Database: p.Catalog.HomeShardOwner(), Slot: catalog.Legacy})
		}
		if found = p.strays(found); ok && p.table.MutableKey {
			return p.displaced(found, p.Catalog.KeyBucket(p.table, hash))
		}
		return found, ok
	}
	n, ok := catalog.Integer(v)
	shard, err := p.Catalog.Sought(p.rule(column), idgen.ID(n))
	if ok = ok && err == nil; column == plan.Parent {
		if database, owned := p.Catalog.Owner(shard); owned {
			found = p.strays(append(found, catalog.Place{Database: database, Slot: everySlot}))
			if ok && n != 0 && p.table.MutableParent {
				return p.displaced(found, p.Catalog.ParentBucket(p.table, idgen.ID(n), shard))
			}
		}
		return found, ok && (n != 0 || p.table.NoID)
	}
	if at, held := p.Catalog.PlaceIn(p.table, idgen.ID(n), shard); held {
		found = append(found, at)
	}
	return found, ok
}

// strays appends the places in which a row with any key or parent may lie.
func (p pruner) strays(found []catalog.Place) []catalog.Place {
	for slot := range p.Catalog.StraySlots(p.table) {
		for database := range p.Catalog.Databases {
			if at := (catalog.Place{Database: database, Slot: slot}); p.Catalog.Holds(p.table, at) {
				found = append(found, at)
			}
		}
	}
	return found
}
