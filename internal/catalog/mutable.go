package catalog

import (
	"database/sql/driver"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/idgen"
)

// Mutable reports whether the table's key or parent may take values that belong in another shard.
func (r Rule) Mutable() bool { return r.MutableKey || r.MutableParent }

// WithMutable adds to a rule the mutable columns that another declares.
func (r Rule) WithMutable(declared Rule) Rule {
	r.MutableKey = r.MutableKey || declared.MutableKey && strings.EqualFold(r.Key, declared.Key)
	r.MutableParent = r.MutableParent || declared.MutableParent && strings.EqualFold(r.Parent, declared.Parent)
	return r
}

// Bucket is where the displaced rows with one value of a mutable column are listed.
type Bucket struct {
	Shard int
	Hash  int64
}

// bucketHash is a stored format.
func bucketHash(t *Table, role string, value uint64) int64 {
	return int64(mix(strconv.AppendUint([]byte(strings.ToLower(t.Stem())+" "+role+" "), value, 10)))
}

// KeyBucket is the bucket of a key's hash. It lies on the fleet's first ring, which every lookup of the key reads anyway.
func (c *Catalog) KeyBucket(t *Table, hash uint64) Bucket {
	return Bucket{c.Ring[jump(hash, c.RingSizes[0])], bucketHash(t, "key", hash)}
}

// ParentBucket is the bucket of a parent other than 0, in the parent's shard.
func (c *Catalog) ParentBucket(t *Table, parent idgen.ID, shard int) Bucket {
	return Bucket{shard, bucketHash(t, "parent", uint64(parent))}
}

// Displaced returns the buckets that must list a row: one for each mutable column whose value belongs in
// another shard than the row's. It passes over a value that belongs nowhere, which a write refuses and a check reports.
func (c *Catalog) Displaced(t *Table, id idgen.ID, key, parent driver.Value) (buckets []Bucket, err error) {
	if !t.Mutable() {
		return nil, nil
	}
	shard, err := c.ShardOf(t, id)
	if err != nil {
		return nil, err
	}
	// Lookups by key always read an adopted table at home.
	if t.MutableKey && key != nil && (t.Slot(id) != Legacy || t.Old.IDs.Exists()) {
		hash, err := t.storeKey(key)
		if err == nil && !slices.ContainsFunc(c.RingSizes, func(n int) bool { return c.Ring[jump(hash, n)] == shard }) {
			buckets = append(buckets, c.KeyBucket(t, hash))
		}
	}
	if t.MutableParent && parent != nil {
		parentID, parentShard, err := c.parentID(t, parent)
		if errors.Is(err, ErrUnlocated) || errors.As(err, new(*FirstOld)) {
			return nil, err
		}
		if parentID != 0 && parentShard != shard {
			buckets = append(buckets, c.ParentBucket(t, parentID, parentShard))
		}
	}
	return buckets, nil
}

// MakeMutable has every process that reads the state list a table's displaced rows, and look for them.
// Until Pending is cleared, the new columns still take no value of another database.
func (s *State) MakeMutable(declared Rule) {
	t := s.Find(declared.Name)
	rule := t.WithMutable(declared)
	t.Pending.Key = t.Pending.Key || rule.MutableKey != t.MutableKey
	t.Pending.Parent = t.Pending.Parent || rule.MutableParent != t.MutableParent
	t.Rule = rule
	s.useRule(rule)
}

// Pending marks the columns that are being made mutable.
type Pending struct {
	Key    bool `json:"key,omitempty"`
	Parent bool `json:"parent,omitempty"`
}
