package describe

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Cache keeps facts from one execution to the next. Any process may alter a table, so each
// use of a cached fact is checked before a row goes out:
//
//   - result columns, against the metadata of the result itself (Cached);
//   - types and collations, by asking again beside the statement's last step (Assumption);
//   - a table's fields, against its definition, which is quicker to ask for.
type Cache struct {
	entries *lru.Cache[string, entry]
	// booleans is set if the driver may give a TINYINT(1) as a bool.
	booleans bool
}

type entry struct {
	columns []Column
	// shapes are the digests of results that were seen while columns held.
	shapes []uint64
	types  []dialect.Type
	fields []dialect.Field
	until  time.Time
}

const (
	maxEntries, maxKeyBytes, maxShapes = 2048, 16 << 10, 8
	// lifetime bounds how long a change that alters no value, such as the name of a text type, can go unseen.
	lifetime = time.Minute
)

// ErrChanged means that a fact has proved wrong, and that no row has gone out. See Facts.Reconsider.
var ErrChanged = errors.New("sharding: a table was altered while the statement ran; try again")

// NewCache returns an empty cache. Booleans says that the driver may give a TINYINT(1) as a bool.
func NewCache(booleans bool) *Cache {
	entries, _ := lru.New[string, entry](maxEntries) // fails only for a size below 1
	return &Cache{entries, booleans}
}

func (c *Cache) get(key string) (entry, bool) {
	e, ok := c.entries.Get(key)
	return e, ok && time.Now().Before(e.until)
}

func (c *Cache) put(key string, e entry) {
	e.until = time.Now().Add(lifetime)
	if len(key) <= maxKeyBytes {
		c.entries.Add(key, e)
	}
}

// caching is what one execution has to do with a Cache.
type caching struct {
	cache *Cache
	// assumes is set if cached facts may be used. Otherwise they are only renewed.
	assumes bool
	assumed []string // keys
	starred bool
	// definitions are those of the tables whose fields are known, and undefined is set if one has none.
	definitions string
	undefined   bool
	asked       []asked
	// compared is what definitions were when the result's columns were asked for.
	compared string
}

// Use makes f add to a cache and, if assume is set, take from it.
func (f *Facts) Use(c *Cache, assume bool) { f.caching = caching{cache: c, assumes: assume} }

func (f *Facts) recall(key string) (entry, bool) {
	if !f.assumes {
		return entry{}, false
	}
	e, ok := f.cache.get(key)
	if ok {
		f.assumed = append(f.assumed, key)
	}
	return e, ok
}

// Reconsider reports whether a read that has failed should be compiled and run again, because it
// relied on cached facts or on a star. If so, f has forgotten them. That happens at most twice.
func (f *Facts) Reconsider(err error) bool {
	changed := errors.Is(err, ErrChanged) || dialect.IsUnknownColumn(err) || dialect.IsColumnCount(err)
	switch {
	case f.assumed != nil && !session.Retryable(err) && !dialect.IsTimeLimit(err):
		if !errors.Is(err, ErrChanged) {
			for _, key := range f.assumed {
				f.cache.entries.Remove(key)
			}
		}
		f.caching = caching{cache: f.cache}
	case f.starred && changed:
		f.caching = caching{}
	default:
		return false
	}
	f.fields, f.columns, f.types, f.missing = nil, nil, nil, nil
	return true
}

// Star reports whether a statement should keep its star for one table of each database, so
// that a new column shows in the result. If that table's columns prove to differ, it fails with ErrChanged.
func (f *Facts) Star() bool {
	f.starred = f.cache != nil
	return f.starred
}

// Cached ties a result's columns to the cache. It must see the result before its rows go out.
type Cached struct {
	cache *Cache
	key   string
	entry
	// recalled is set if the columns came from the cache. Otherwise they are added, if a change would show in the result or the key.
	recalled, defined bool
	constant          []bool
}

// Result is Columns for the user's own query. Constant, which may be nil, tells the columns whose type no table decides.
func (f *Facts) Result(probe *session.Statement, constant []bool) (columns []Column, _ *Cached, ok bool) {
	if f.cache == nil {
		columns, ok = f.Columns(probe)
		return columns, nil, ok
	}
	key := "columns " + keyOf(probe) + f.definitions
	if _, fresh := f.columns[keyOf(probe)]; !fresh {
		if e, ok := f.recall(key); ok {
			return e.columns, &Cached{entry: e, recalled: true}, true
		}
	}
	columns, ok = f.Columns(probe)
	if !ok {
		f.note("definitions", func(ctx context.Context, server Server) error {
			return f.compareDefinitions(ctx, server, probe.Database)
		})
	}
	defined := f.definitions != "" && f.definitions == f.compared && !f.undefined
	return columns, &Cached{cache: f.cache, key: key, entry: entry{columns: columns}, defined: defined, constant: constant}, ok
}

// Check fails with ErrChanged if a result's metadata is not what the cache has seen.
func (c *Cached) Check(r session.Rows) error {
	if c.recalled {
		return changedUnless(slices.Contains(c.shapes, shapeOf(r)))
	}
	// A UNION gives a TINYINT(1) as any other TINYINT.
	hidden := c.cache.booleans && slices.ContainsFunc(c.columns, func(c Column) bool { return c.TypeName == "TINYINT" })
	if c.defined || !hidden && reflects(ColumnsOf(r), c.columns, c.constant) {
		c.cache.addShape(c.key, c.columns, shapeOf(r))
	} else {
		c.cache.entries.Remove(c.key)
	}
	return nil
}

func (c *Cache) addShape(key string, columns []Column, shape uint64) {
	shapes := []uint64{shape}
	if old, _ := c.entries.Peek(key); slices.Equal(old.columns, columns) {
		others := slices.DeleteFunc(slices.Clone(old.shapes), func(s uint64) bool { return s == shape })
		shapes = append(shapes, others[:min(len(others), maxShapes-1)]...)
	}
	c.put(key, entry{columns: columns, shapes: shapes})
}

func changedUnless(same bool) error {
	if same {
		return nil
	}
	return ErrChanged
}

// Assumption is types that came from the cache.
type Assumption struct {
	facts *Facts
	probe *session.Statement
	types []dialect.Type
}

// Confirm asks for them again. It must succeed before a row goes out.
func (a *Assumption) Confirm(ctx context.Context, server Server) error {
	now, err := a.facts.fetchTypes(ctx, server, a.probe)
	if err != nil {
		return err
	}
	return changedUnless(reflect.DeepEqual(now, a.types))
}

// Assume is Types for a statement that has time to confirm them. The Assumption is nil if they are fresh.
func (f *Facts) Assume(probe *session.Statement) (types []dialect.Type, _ *Assumption, ok bool) {
	key := "types " + keyOf(probe)
	if _, fresh := f.types[keyOf(probe)]; !fresh {
		if e, ok := f.recall(key); ok {
			return e.types, &Assumption{f, probe, e.types}, true
		}
	}
	types, ok = f.Types(probe)
	if ok && f.cache != nil {
		f.cache.put(key, entry{types: types})
	}
	return types, nil, ok
}
