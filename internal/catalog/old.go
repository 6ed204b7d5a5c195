package catalog

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"strconv"

	"github.com/snowshard/snowshard/idgen"
)

// An old ID does not name its row's shard. It is an adopted row's, or a small one that a seed presets, or that of a
// child which was made at home under an adopted parent. Its row lies where its key or parent leads:
//
//	INSERT INTO users (id) VALUES (1)                  no key or parent: by a hash of the ID
//	INSERT INTO orders (id, user_id) VALUES (5, 1)     by its key, and the locator of orders notes the shard of 5
//	INSERT INTO items (order_id) VALUES (5)            gets a new ID, in the shard that this locator has for 5
//
// A locator's entry is written before its row, and never changes. So an old ID is as good an address as any other:
// equal IDs meet in one physical table, and what has been read of a locator stays true.

// oldIDsFeature is listed once an OldRule has placed a row, or a row is astray.
const oldIDsFeature Feature = "old_ids"

// LocatorTable holds the entries of all locators. Its name is a stored format.
const LocatorTable = ReservedPrefix + "locator"

// OldRule gives old IDs their shards. Under the zero rule an adopted ID means home, and any other is read by its bits.
type OldRule struct {
	// Below bounds the IDs that hold no time. Until bounds the later ones that are old too if their bits name HomeShard
	// or, with AnyShard, whatever those name.
	Below    int64 `json:"below"`
	Until    int64 `json:"until,omitempty"`
	AnyShard bool  `json:"any_shard,omitempty"`
	// Ring is the length of the ring on which IDs hash to their rows or, with a Locator, blocks of IDs to their entries.
	Ring int `json:"ring"`
	// Locator numbers the rule's entries in LocatorTable. It is 0 if the hash finds the rows.
	Locator int64 `json:"locator,omitempty"`
}

// Exists reports whether it is not the zero rule.
func (r OldRule) Exists() bool { return r.Ring > 0 }

func (r OldRule) fits(ring int) bool { return r == OldRule{} || r.Exists() && r.Ring <= ring }

// Old is what a table knows of old IDs.
type Old struct {
	// IDs is the rule of its own. Parents is a copy of the parent table's, so that children lie with their parents.
	IDs     OldRule `json:"ids,omitzero"`
	Parents OldRule `json:"parents,omitzero"`
	// Guessed is set if the parent table is not known. Parents then follow the hash.
	Guessed bool `json:"guessed,omitempty"`
	// HasIDs and HasParents are set before the first row that the rule places.
	HasIDs     bool `json:"has_ids,omitempty"`
	HasParents bool `json:"has_parents,omitempty"`
	// Astray is set if a row may lie away from its key or parent, since its old ID had been given another shard before.
	Astray bool `json:"astray,omitempty"`
	// Settling is set while some process may not have seen the rest. No old ID or parent is written meanwhile.
	Settling bool `json:"settling,omitempty"`
}

// Unbound stands for the shard of an ID that has no entry. No row has that ID, nor that parent.
const Unbound = -1

// Locator reads and writes the entries of locators, for one statement or job.
type Locator interface {
	// Find returns the shard of each ID, or Unbound. With steady, an ID that was Unbound once is not asked for again.
	Find(c *Catalog, r OldRule, ids []idgen.ID, steady bool) ([]int, error)
	// Bind gives each ID that has no entry the shard that is listed for it.
	Bind(c *Catalog, r OldRule, ids []idgen.ID, shards []int) error
	// Overtaken asks again for the IDs that Find has found Unbound, and reports whether one has an entry now.
	Overtaken(c *Catalog) (bool, error)
	Within(context.Context) Locator
}

// With returns the catalog with a Locator, without which its methods fail for an ID that only a locator can place.
func (c *Catalog) With(l Locator) *Catalog {
	with := *c
	with.locator, with.shared = l, c.Shared()
	return &with
}

// Shared undoes With.
func (c *Catalog) Shared() *Catalog { return cmp.Or(c.shared, c) }

// Within is the catalog with its Locator under another context.
func (c *Catalog) Within(ctx context.Context) *Catalog {
	if c.locator == nil {
		return c
	}
	return c.With(c.locator.Within(ctx))
}

// Overtaken reports whether an ID that was sought in vain has been given a shard since.
func (c *Catalog) Overtaken() (bool, error) {
	if c.locator == nil {
		return false, nil
	}
	return c.locator.Overtaken(c)
}

// ErrUnlocated is in every failure of a Locator. Unlike a refusal, it says nothing of the value that was to be placed.
var ErrUnlocated = errors.New("sharding: the locator of old IDs has failed")

var errNoLocator = fmt.Errorf("%w: there is none", ErrUnlocated)

// Covers reports whether a rule places an ID.
func (c *Catalog) Covers(r OldRule, id idgen.ID) bool {
	return id > 0 && (int64(id) < r.Below || int64(id) < r.Until && (r.AnyShard || c.Shard(id) == c.HomeShard()))
}

// IsOld reports whether an ID of a table was not made for its row's shard.
func (c *Catalog) IsOld(t *Table, id idgen.ID) bool {
	return c.Covers(t.Old.IDs, id) || id > 0 && int64(id) < c.timelessBelow()
}

// HashShard is where an ID hashes to under a rule, as it would as a key.
func (c *Catalog) HashShard(r OldRule, id idgen.ID) int {
	var buf [20]byte
	return c.Ring[jump(mix(strconv.AppendInt(buf[:0], int64(id), 10)), r.Ring)]
}

// Unsteered is the shard for a row with an ID that a rule covers, if neither key nor parent leads anywhere.
func (c *Catalog) Unsteered(r OldRule, id idgen.ID) int {
	if int64(id) >= r.Below {
		return c.Shard(id)
	}
	return c.HashShard(r, id)
}

// shardUnder is the shard of an ID. One that is not bound gives the shard that Unsteered does.
func (c *Catalog) shardUnder(r OldRule, id idgen.ID, steady bool) (shard int, bound bool, err error) {
	switch {
	case !c.Covers(r, id):
		return c.Shard(id), true, nil
	case r.Locator == 0:
		return c.HashShard(r, id), true, nil
	case c.locator == nil:
		return 0, false, errNoLocator
	}
	shards, err := c.locator.Find(c, r, []idgen.ID{id}, steady)
	if err != nil || shards[0] == Unbound {
		return c.Unsteered(r, id), false, err
	}
	return shards[0], true, nil
}

// ShardOf is the shard of a table's row.
func (c *Catalog) ShardOf(t *Table, id idgen.ID) (int, error) {
	shard, _, err := c.shardUnder(t.Old.IDs, id, false)
	return shard, err
}

// Sought is the shard in which a statement looks for an ID or a parent, under its column's rule. It is the same throughout the statement.
func (c *Catalog) Sought(r OldRule, id idgen.ID) (int, error) {
	shard, _, err := c.shardUnder(r, id, true)
	return shard, err
}

// Located lists those of n values that are IDs which need a rule's locator.
func (c *Catalog) Located(r OldRule, n int, value func(int) driver.Value) (ids []idgen.ID) {
	for i := 0; i < n && r.Locator != 0; i++ {
		if id, ok := Integer(value(i)); ok && c.Covers(r, idgen.ID(id)) {
			ids = append(ids, idgen.ID(id))
		}
	}
	return ids
}

// Prefetch reads together the entries of n values, which would otherwise be read one by one.
func (c *Catalog) Prefetch(r OldRule, n int, value func(int) driver.Value) (err error) {
	if ids := c.Located(r, n, value); len(ids) > 1 && c.locator != nil {
		_, err = c.locator.Find(c, r, ids, true)
	}
	return err
}

// AddressRule is the rule of the column that Address names.
func (t *Table) AddressRule() OldRule {
	if t.NoID {
		return t.Old.Parents
	}
	return t.Old.IDs
}

// NewRow is what places a row that is to be inserted.
type NewRow struct {
	ID          idgen.ID
	Key, Parent driver.Value
}

// RowOf takes an ID, a key and a parent, as a server has sent them.
func RowOf(values []any) NewRow {
	id, _ := Integer(values[0])
	return NewRow{idgen.ID(id), values[1], values[2]}
}

// Bind gives the old IDs of n new rows the shards that their keys or parents lead to, unless they have had others before.
func (c *Catalog) Bind(t *Table, n int, row func(int) NewRow) error {
	r := t.Old.IDs
	if r.Locator != 0 && r == t.Old.Parents && n > 1 { // a parent may be an earlier row
		for i := range n {
			if err := c.Bind(t, 1, func(int) NewRow { return row(i) }); err != nil {
				return err
			}
		}
		return nil
	}
	for _, id := range c.Located(r, n, func(i int) driver.Value { return int64(row(i).ID) }) {
		if err := c.admitOld(t, id); err != nil {
			return err
		}
	}
	if err := c.bindParents(t, n, func(i int) driver.Value { return row(i).Parent }); err != nil || r.Locator == 0 {
		return err
	}
	var (
		ids    []idgen.ID
		shards []int
	)
	for i := range n {
		next := row(i)
		if !c.Covers(r, next.ID) {
			continue
		}
		shard, steered, err := c.Steer(t, next.Key, next.Parent)
		if err != nil {
			return err
		} else if !steered {
			shard = c.Unsteered(r, next.ID)
		}
		ids, shards = append(ids, next.ID), append(shards, shard)
	}
	return c.bind(r, ids, shards)
}

// bindParents gives a shard to each old parent that has no row yet, so that its children stay where they are put.
func (c *Catalog) bindParents(t *Table, n int, parent func(int) driver.Value) error {
	ids := c.Located(t.Old.Parents, n, parent)
	shards := make([]int, len(ids))
	for i, id := range ids {
		if serial, err := c.admitOldParent(t, id); serial || err != nil {
			return err // which placing the row repeats
		}
		shards[i] = c.Unsteered(t.Old.Parents, id)
	}
	return c.bind(t.Old.Parents, ids, shards)
}

func (c *Catalog) bind(r OldRule, ids []idgen.ID, shards []int) error {
	switch {
	case len(ids) == 0:
		return nil
	case c.locator == nil:
		return errNoLocator
	}
	return c.locator.Bind(c, r, ids, shards)
}

// Bound reports whether an ID has its shard for good.
func (c *Catalog) Bound(t *Table, id idgen.ID) (bool, error) {
	_, bound, err := c.shardUnder(t.Old.IDs, id, false)
	return bound, err
}

// StraySlots is one more than the last slot in which rows may lie away from their keys and parents.
func (c *Catalog) StraySlots(t *Table) int {
	if !t.Old.Astray {
		return 0
	}
	last := max(t.Slot(1), t.Slot(idgen.ID(c.timelessBelow()-1)), t.Slot(idgen.ID(t.Old.IDs.Until)))
	return min(last+1, t.Slots())
}

func (c *Catalog) takesStrays(t *Table, p Place) bool { return p.Slot < c.StraySlots(t) }

// LegacyAtHome reports whether the table has adopted rows that have not been spread.
func (t TableState) LegacyAtHome() bool { return t.Legacy != "" && !t.Old.IDs.Exists() }

// Adopted reports whether the table was a plain one once.
func (t TableState) Adopted() bool { return InGeneration(t.Legacy, 0) == t.LegacyName() }

// KeepOldRows comes before the periods before first are pruned. Old IDs that hold no time lie in
// the first physical table if there is no Legacy. If that one is to go, it stays as Legacy instead.
func (t *TableState) KeepOldRows(first int) {
	if t.Old.HasIDs && t.Legacy == "" && t.StartOf(first) > t.StartOf(t.First) {
		t.Legacy = t.Physical(t.First)
	}
}

// SetOld gives a table the rules by which a spread has placed its rows.
func (s *State) SetOld(table string, old Old) {
	s.Find(table).Old = old
	s.Use(oldIDsFeature)
}

// Spreading reports whether a spread of the table is running, or has stopped and is not cleaned up yet.
func (t TableState) Spreading() bool { return t.Altering != nil && t.Altering.Locators != nil }
