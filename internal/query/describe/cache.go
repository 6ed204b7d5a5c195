package describe

import (
	"errors"
	"slices"
	"strconv"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Cache keeps facts from one execution to the next, with no expiry.
//
// A change of a sharded table's definition is a new version of the catalog, and gives the physical tables new names. So a
// read trusts what is known of them under its catalog: if that is out of date, it meets a missing table. An unsharded table
// has no version, and every use of its definition is checked; see HomeFields.
type Cache struct{ entries *lru.Cache[key, entry] }

// key names a fact, under a version of the tables that it is about.
type key struct {
	kind, about string
	version     uint64
}

type entry struct {
	columns []Column
	// shapes are the digests of results that were seen while columns held.
	shapes []uint64
	types  []dialect.Type
	table  *table
}

const maxEntries, maxKeyBytes, maxShapes = 2048, 16 << 10, 8

// ErrChanged means that a fact has proved wrong, and that no row has gone out. See Facts.Reconsider.
var ErrChanged = errors.New("sharding: a table was altered while the statement ran; try again")

// NewCache returns an empty cache.
func NewCache() *Cache {
	entries, _ := lru.New[key, entry](maxEntries) // fails only for a size below 1
	return &Cache{entries}
}

func (c *Cache) put(k key, e entry) {
	if len(k.about) <= maxKeyBytes {
		c.entries.Add(k, e)
	}
}

// Use is what one execution has to do with a Cache.
type Use struct {
	Cache *Cache
	// Catalog is the version under which Plan was made.
	Catalog int64
	Plan    *plan.Plan
	// Typing has the arguments on which the types of the statement's columns may depend.
	Typing string
	// Trusts is set if cached facts may be used without asking. Otherwise they are only renewed.
	Trusts bool
}

// caching is a Use, and what has come of it.
type caching struct {
	Use
	recalled, starred bool
	// unsharded digests the definitions of the unsharded tables that have been looked up.
	unsharded uint64
	witnesses map[string]*Witness // by table; nil for one that has none
}

// Use makes f work with a cache.
func (f *Facts) Use(use Use) { f.caching = caching{Use: use} }

// Version differs if the definition of a sharded table does, or that of an unsharded one which has been looked up.
func (f *Facts) Version() uint64 { return uint64(f.Catalog) + f.unsharded }

func (f *Facts) recall(k key) (entry, bool) {
	if !f.Trusts {
		return entry{}, false
	}
	e, ok := f.Cache.entries.Get(k)
	f.recalled = f.recalled || ok
	return e, ok
}

// probeKey returns the key for the answer to a probe, unless that may change with no table's definition.
func (f *Facts) probeKey(kind string, probe *session.Statement) (_ key, lasts bool) {
	callsRoutine := func(s *plan.Scope) bool { return s.UnknownCalls != nil }
	if f.Cache == nil || f.Plan.Write != nil || f.Plan.Stateful != "" || slices.ContainsFunc(f.Plan.Scopes, callsRoutine) {
		return key{}, false
	}
	return key{kind, keyOf(probe) + strconv.Quote(f.Typing), f.Version()}, true
}

// Reconsider reports whether a read that has failed should be compiled and run again, because it
// relied on cached facts or on a star. If so, f has forgotten them. That happens at most twice.
func (f *Facts) Reconsider(err error) bool {
	changed := errors.Is(err, ErrChanged) || dialect.IsUnknownColumn(err) || dialect.IsColumnCount(err)
	switch {
	case f.recalled && !session.Retryable(err) && !dialect.IsTimeLimit(err) && !dialect.IsMissingTable(err):
		f.Trusts = false
		f.caching = caching{Use: f.caching.Use}
	case f.starred && changed:
		f.caching = caching{}
	default:
		return false
	}
	f.fields, f.columns, f.types, f.missing = nil, nil, nil, nil
	return true
}

// Star reports whether a statement should keep its star for one table of each database, so that a column which was
// added with no new version shows in the result. If that table's columns prove to differ, it fails with ErrChanged.
func (f *Facts) Star() bool {
	f.starred = f.Cache != nil
	return f.starred
}

// Cached ties a result's columns to the cache. It must see the result before its rows go out.
type Cached struct {
	facts *Facts
	key   key
	entry
}

// Result is Columns for the user's own query. Named says that the name of a column may hold an argument's value.
func (f *Facts) Result(probe *session.Statement, named bool) (columns []Column, _ *Cached, ok bool) {
	if f.Cache == nil {
		columns, ok = f.askColumns(probe, nil)
		return columns, nil, ok
	}
	c := &Cached{facts: f, key: key{"result", keyOf(probe), f.Version()}}
	if named {
		c.key.about += strconv.Quote(f.Typing)
	}
	if _, fresh := f.columns[keyOf(probe)]; !fresh {
		c.entry, ok = f.recall(c.key)
	}
	if !ok {
		c.columns, ok = f.askColumns(probe, nil)
	}
	return c.columns, c, ok
}

// Check fails with ErrChanged if a result's metadata is not what the cache has seen, or a witness has not been heard. The
// metadata shows what no version does: another type of an argument or a stored function, or an ALTER by an earlier release.
func (c *Cached) Check(r session.Rows) error {
	if err := c.facts.hearWitnesses(); err != nil {
		return err
	}
	shape, cache := shapeOf(r, 0), c.facts.Cache
	if c.shapes != nil {
		return changedUnless(slices.Contains(c.shapes, shape))
	}
	shapes := []uint64{shape}
	if old, _ := cache.entries.Peek(c.key); slices.Equal(old.columns, c.columns) {
		others := slices.DeleteFunc(slices.Clone(old.shapes), func(s uint64) bool { return s == shape })
		shapes = append(shapes, others[:min(len(others), maxShapes-1)]...)
	}
	cache.put(c.key, entry{columns: c.columns, shapes: shapes})
	return nil
}

func changedUnless(same bool) error {
	if same {
		return nil
	}
	return ErrChanged
}
