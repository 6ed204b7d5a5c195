package catalog

import (
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/snowshard/snowshard/idgen"
)

// Catalog is one version of the state, ready to route by. It never changes.
type Catalog struct {
	State
	Version int64

	tables map[string]*Table // by lower-case name
	stems  map[string]*Table // by lower-case stem
	owners map[int]int       // shard to database
	open   int               // the length of Ring at Writable

	// These are nil but in a copy that With has made.
	locator Locator
	shared  *Catalog
}

// Table is a logical table. Its physical tables are numbered by slot: Legacy,
// then those of its periods from 1.
type Table struct {
	TableState
	names  []string   // by slot
	starts []idgen.ID // the lowest ID of each slot, and the end of the last
	opens  []int      // the first period of each slot after Legacy
	// kept is the lowest ID of the period First. Pruning can leave that in the middle of a physical table,
	// which is still read whole, so that a row is found by its ID for as long as it is found otherwise.
	kept idgen.ID
}

// Legacy is the slot of an adopted table, or of one that retention has left for its old IDs.
const Legacy = 0

// Place is a physical table.
type Place struct{ Database, Slot int }

// New checks a state and prepares it for routing.
func New(state State, version int64) (*Catalog, error) {
	if err := state.validate(); err != nil {
		return nil, fmt.Errorf("the catalog is not valid: %w", err)
	}
	c := &Catalog{State: state, Version: version, tables: map[string]*Table{}, stems: map[string]*Table{}, owners: map[int]int{}}
	for i, d := range state.Databases {
		for _, shard := range d.Shards {
			c.owners[shard] = i
		}
	}
	for _, shard := range state.Ring {
		if _, owned := c.owners[shard]; !owned {
			return nil, fmt.Errorf("the catalog is not valid: no database owns shard %d of its ring", shard)
		}
	}
	c.open = state.RingSizes[slices.Index(state.Sizes, state.Writable)]
	for _, s := range state.Tables {
		t := &Table{TableState: s, names: []string{s.Legacy}, starts: []idgen.ID{0}, opens: s.StartsIn(s.First, s.Last)}
		for _, n := range t.opens {
			lo, _ := c.Bounds(s, n)
			t.names, t.starts = append(t.names, s.PeriodName(n)), append(t.starts, lo)
		}
		_, end := c.Bounds(s, s.Last)
		t.starts = append(t.starts, end)
		t.kept, _ = c.Bounds(s, s.First)
		if s.Period != None && int64(t.starts[1]) < state.LegacyBelow {
			return nil, fmt.Errorf("%s would hold IDs below %d, which belong to adopted tables; start it in a later period", t.names[1],
				state.LegacyBelow)
		}
		c.tables[strings.ToLower(s.Name)], c.stems[strings.ToLower(s.Stem())] = t, t
	}
	return c, nil
}

// Bounds are those of the IDs in period n of a table.
func (c *Catalog) Bounds(t TableState, n int) (lo, hi idgen.ID) {
	switch {
	case t.Period != None:
		return c.IDLayout().Bounds(t.Period.Start(n), t.Period.Start(n+1))
	case t.Legacy != "":
		return idgen.ID(c.LegacyBelow), math.MaxInt64
	}
	return 1, math.MaxInt64
}

// IDLayout is the layout of the fleet's IDs.
func (c *Catalog) IDLayout() idgen.Layout { return idgen.Layout(c.Layout) }

// Table returns a logical table, or nil. Names match in any case.
func (c *Catalog) Table(name string) *Table { return c.tables[strings.ToLower(name)] }

// Logical returns the logical table that a physical one belongs to, or nil.
func (c *Catalog) Logical(physical string) *Table {
	t := c.ByStem(physical[:max(0, strings.LastIndexByte(physical, '_'))])
	if t == nil || !slices.ContainsFunc(t.names, func(name string) bool { return strings.EqualFold(name, physical) }) {
		return nil
	}
	return t
}

// Slots is one more than the last slot.
func (t *Table) Slots() int { return len(t.names) }

// At is the name of the physical table in a slot.
func (t *Table) At(slot int) string { return t.names[slot] }

// Only is At as a list, which the caller must not change.
func (t *Table) Only(slot int) []string { return t.names[slot : slot+1 : slot+1] }

// Range bounds the IDs of a slot: lo <= id < hi. An adopted table may also hold negative IDs.
func (t *Table) Range(slot int) (lo, hi idgen.ID) {
	if slot == t.Slot(1) {
		return min(t.starts[slot], 1), t.starts[slot+1]
	}
	return t.starts[slot], t.starts[slot+1]
}

// Slot is the slot whose range holds id. Every ID before the first period gives Legacy, and every ID after
// the last gives Slots(). But with no Legacy table, the first period's holds the old IDs that have no time.
func (t *Table) Slot(id idgen.ID) int {
	if t.Legacy == "" && id > 0 && int64(id) < t.Old.IDs.Below {
		id = max(id, t.starts[1])
	}
	return sort.Search(len(t.starts)-1, func(i int) bool { return t.starts[i+1] > id })
}

// SlotAt is the slot that holds a time, or the nearest.
func (t *Table) SlotAt(at time.Time) int { return max(1, sort.SearchInts(t.opens, t.Period.Of(at)+1)) }

// Shard is the shard that an ID belongs to, unless an OldRule says otherwise.
func (c *Catalog) Shard(id idgen.ID) int {
	if int64(id) < max(c.LegacyBelow, 1) {
		return c.HomeShard()
	}
	return int(id>>(c.Layout.WorkerBits+c.Layout.SequenceBits)) & (1<<c.Layout.ShardBits - 1)
}

// HomeShard is the shard for the IDs of unsharded tables, so that their children live at home.
func (c *Catalog) HomeShard() int { return c.Ring[0] }

// HomeShardOwner is the database of HomeShard, and so of adopted tables. It is home until that is split.
func (c *Catalog) HomeShardOwner() int { return c.owners[c.HomeShard()] }

// Holds reports whether a place has a physical table that can have rows.
func (c *Catalog) Holds(t *Table, p Place) bool {
	if p.Slot == Legacy && t.LegacyAtHome() {
		return p.Database == c.HomeShardOwner()
	}
	return c.Owns(p.Database) && (p.Slot != Legacy || t.Legacy != "")
}

// Owner is the database that owns a shard.
func (c *Catalog) Owner(shard int) (database int, ok bool) {
	database, ok = c.owners[shard]
	return database, ok
}

// WritableShards are the shards that take new rows. The caller must not change them.
func (c *Catalog) WritableShards() []int { return c.Ring[:c.open] }

// Locate is the physical table that holds id, if any could. Only a locator's failure is an error.
func (c *Catalog) Locate(t *Table, id idgen.ID) (p Place, held bool, err error) {
	shard, err := c.ShardOf(t, id)
	p, held = c.PlaceIn(t, id, shard)
	return p, held && err == nil, err
}

// PlaceIn is Locate for an ID whose shard is known.
func (c *Catalog) PlaceIn(t *Table, id idgen.ID, shard int) (p Place, held bool) {
	switch slot := t.Slot(id); {
	case slot == Legacy && !t.Old.IDs.Exists():
		return Place{c.HomeShardOwner(), Legacy}, t.Legacy != "" && int64(id) < c.LegacyBelow
	case slot == Legacy && t.Legacy == "":
		return Place{c.HomeShardOwner(), Legacy}, false
	case slot == t.Slots():
		return Place{}, false
	default:
		database, ok := c.Owner(shard)
		return Place{database, slot}, ok
	}
}

// Rings are the lengths of the ring under which a table's keys may have been placed. The caller must not change them.
func (c *Catalog) Rings(t *Table) []int {
	if i := slices.Index(c.RingSizes, t.RingSize); i >= 0 {
		return c.RingSizes[i : i+1]
	}
	return c.RingSizes
}

// KeyDatabases appends the databases that a key's hash has led to, under each
// of the table's rings. An adopted table may hold the key as well.
func (c *Catalog) KeyDatabases(databases []int, t *Table, hash uint64) []int {
	for _, n := range c.Rings(t) {
		if d := c.owners[c.Ring[jump(hash, n)]]; !slices.Contains(databases, d) {
			databases = append(databases, d)
		}
	}
	return databases
}
