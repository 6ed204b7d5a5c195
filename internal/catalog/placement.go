package catalog

import (
	"database/sql/driver"
	"errors"
	"slices"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// ErrNoPlace is in every refusal that a newer catalog may not repeat.
var ErrNoPlace = errors.New("there is no table")

// Steer returns the shard for the ID of a new row with this key and parent,
// either of which may be nil. If neither steers, the row is to be spread.
func (c *Catalog) Steer(t *Table, key, parent driver.Value) (shard int, steered bool, err error) {
	if t.Parent != "" && parent != nil {
		if id, shard, err := c.parentID(t, parent); err != nil || id != 0 {
			return shard, err == nil, err
		}
	}
	if t.Key == "" || key == nil {
		return 0, false, nil
	}
	hash, err := t.storeKey(key)
	return c.Ring[jump(hash, c.open)], err == nil, err
}

// AllSlot is the slot of a table without periods.
const AllSlot = 1

// LocateBy returns the shard and the place of a row of a table with no ID, from its key or parent.
// NULL, and a parent of 0, belong to home's shard.
func (c *Catalog) LocateBy(t *Table, value driver.Value) (shard int, p Place, err error) {
	switch shard = c.HomeShard(); {
	case value == nil && t.Key != "" && !t.KeyType.Nullable:
		err = t.errNullKey()
	case value == nil:
	case t.Key != "":
		var hash uint64
		hash, err = t.storeKey(value)
		shard = c.Ring[jump(hash, t.RingSize)]
	default:
		_, shard, err = c.parentID(t, value)
	}
	return shard, Place{c.owners[shard], AllSlot}, err
}

func (c *Catalog) liesAt(t *Table, p Place, value driver.Value) (bool, error) {
	_, own, err := c.LocateBy(t, value)
	return err == nil && own == p, err
}

func (t *Table) errNullKey() error {
	return refusal.Placement.Errorf(t.Name, "the key %s cannot be NULL; give it a value", t.Key)
}

// KeyFits reports whether lookups by key would find a row with this key at p, given its entry if the key is mutable.
func (c *Catalog) KeyFits(t *Table, p Place, key driver.Value) (bool, error) {
	if t.NoID {
		return c.liesAt(t, p, key)
	}
	if key == nil && !t.KeyType.Nullable {
		return false, t.errNullKey()
	}
	if key == nil || p.Slot == Legacy && t.LegacyAtHome() {
		return true, nil
	}
	hash, err := t.storeKey(key)
	var buf [4]int
	anywhere := t.MutableKey && !t.Pending.Key || c.takesStrays(t, p)
	return err == nil && (anywhere || slices.Contains(c.KeyDatabases(buf[:0], t, hash), p.Database)), err
}

// ParentFits reports whether a row at p shares the database of this parent, or need not.
// NULL and 0 mean no parent, and fit wherever an ID leads.
func (c *Catalog) ParentFits(t *Table, p Place, parent driver.Value) (bool, error) {
	if err := c.bindParents(t, 1, func(int) driver.Value { return parent }); err != nil {
		return false, err
	}
	if t.NoID {
		return c.liesAt(t, p, parent)
	}
	if parent == nil {
		return true, nil
	}
	id, shard, err := c.parentID(t, parent)
	anywhere := id == 0 || t.MutableParent && !t.Pending.Parent || c.takesStrays(t, p)
	return err == nil && (anywhere || c.owners[shard] == p.Database), err
}

// Admit returns the place of a row that is to be written with this ID, after Bind.
func (c *Catalog) Admit(t *Table, id idgen.ID) (Place, error) {
	if err := c.admitOld(t, id); err != nil {
		return Place{}, err
	}
	p, ok, err := c.Locate(t, id)
	timeless := id > 0 && int64(id) < t.Old.IDs.Below || p.Slot == Legacy && t.LegacyAtHome()
	pruned := !timeless && id < t.kept
	if err != nil || ok && !pruned && p.Database < c.Writable {
		return p, err
	}
	switch slot := t.Slot(id); {
	case slot == Legacy, pruned:
		if t.Period == None {
			return p, refusal.Placement.Errorf(t.Name, "ID %d is not positive; leave the ID out to be given one", id)
		}
		return p, refusal.NoTable.Errorf(t.Name, "ID %d is older than the first period, %s; leave the ID out to be given one, "+
			"or declare the table with an earlier Since",
			id, t.PeriodName(t.First))
	case slot == t.Slots():
		return p, refusal.NoTable.Errorf(t.Name, "%w for ID %d: it is later than the last period, %s; if the ID is right, "+
			"make the periods with migrations.Maintain",
			ErrNoPlace, id, t.PeriodName(t.Last))
	}
	return p, refusal.Placement.Errorf(t.Name, "%w for ID %d: no active database owns its shard, %d; take IDs from the cluster, "+
		"or list the shard in a database's Shards",
		ErrNoPlace, id, c.Shard(id))
}

func (t *Table) storeKey(key driver.Value) (uint64, error) {
	hash, err := t.KeyType.Store(key)
	if err != nil {
		return 0, refusal.Placement.Errorf(t.Name, "the value of the key %s %w", t.Key, err)
	}
	return hash, nil
}

// parentID reads a parent that can be stored, and gives its shard.
func (c *Catalog) parentID(t *Table, parent driver.Value) (id idgen.ID, shard int, err error) {
	n, ok := Integer(parent)
	if !ok {
		return 0, 0, refusal.Placement.Errorf(t.Name, "the value of the parent %s is not an ID; pass an integer or its decimal text", t.Parent)
	}
	id = idgen.ID(n)
	serial, err := c.admitOldParent(t, id)
	if err == nil && !serial {
		shard, _, err = c.shardUnder(t.Old.Parents, id, false)
	}
	switch database, owned := c.Owner(shard); {
	case err != nil:
		return 0, 0, err
	case serial || !owned && c.isSmall(id):
		return 0, 0, refusal.Placement.Errorf(t.Name, "the parent %s is %d, which looks like an auto-increment ID, and %w with such IDs; "+
			"declare the column as the key instead, or adopt the table that it points to", t.Parent, id, ErrNoPlace)
	case !owned || database >= c.Writable:
		return 0, 0, refusal.Placement.Errorf(t.Name,
			"%w for a child of %d: no active database owns its shard, %d; %s must hold an ID of this cluster",
			ErrNoPlace, id, shard, t.Parent)
	}
	return id, shard, nil
}
