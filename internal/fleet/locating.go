package fleet

import (
	"context"
	"slices"
	"sync"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
)

// Writer returns a catalog that can place old IDs, for the work of one context.
func (l *Locators) Writer(ctx context.Context, c *catalog.Catalog) *catalog.Catalog {
	return c.With(&locating{Locators: l, ctx: ctx})
}

// Reader is Writer for work that stores no row. It only remembers the entries that it would have written.
func (l *Locators) Reader(ctx context.Context, c *catalog.Catalog) *catalog.Catalog {
	return c.With(&locating{Locators: l, ctx: ctx, pretends: true})
}

// Splitting is Reader for the catalog that a split will switch to. It reads the entries where they still lie, behind the fence too.
func (l *Locators) Splitting(ctx context.Context, after *catalog.Catalog) *catalog.Catalog {
	return after.With(&locating{Locators: l, ctx: ctx, pretends: true, splits: true})
}

// locating is a catalog.Locator.
type locating struct {
	*Locators
	ctx      context.Context
	pretends bool
	splits   bool

	mu sync.Mutex // guards the fields below
	// own has what is not for others to see: IDs that were found Unbound, and entries that were not written.
	own map[locatorKey]int
	// rules has one for each locator in which an ID was found Unbound.
	rules map[int64]catalog.OldRule
}

func (l *locating) Find(c *catalog.Catalog, r catalog.OldRule, ids []idgen.ID, steady bool) ([]int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	shards := make([]int, len(ids))
	var missing []idgen.ID
	for i, id := range ids {
		cached, _ := l.cache.Get(blockOf(r, id))
		shard := int(cached[id%blockIDs]) - 1
		known := shard >= 0
		if !known {
			shard, known = l.own[locatorKey{r.Locator, id}]
		}
		if shards[i] = shard; !known || shard == catalog.Unbound && !steady {
			shards[i], missing = catalog.Unbound, append(missing, id)
		}
	}
	if missing == nil {
		return shards, nil
	}
	var parked string
	if l.splits {
		if c = l.view.Catalog(); c.Split.Copying() {
			parked = c.Split.Parked(catalog.LocatorTable)
		}
	}
	found, err := l.read(l.ctx, c, r, missing, parked, len(missing) == 1 && !l.cache.Contains(blockOf(r, missing[0])))
	if err != nil {
		return nil, err
	}
	for id, shard := range found {
		cached, _ := l.cache.Peek(blockOf(r, id))
		cached[id%blockIDs] = int32(shard + 1)
		l.cache.Add(blockOf(r, id), cached)
	}
	for i, id := range ids {
		if shard, ok := found[id]; ok {
			shards[i] = shard
		} else if shards[i] == catalog.Unbound {
			l.remember(r, id, catalog.Unbound)
		}
	}
	return shards, nil
}

func (l *locating) Overtaken(c *catalog.Catalog) (bool, error) {
	for r, ids := range l.takeUnbound() {
		shards, err := l.Find(c, r, ids, false)
		if err != nil || slices.ContainsFunc(shards, func(shard int) bool { return shard != catalog.Unbound }) {
			return err == nil, err
		}
	}
	return false, nil
}

// takeUnbound forgets the IDs that were found Unbound, and returns them.
func (l *locating) takeUnbound() (ids map[catalog.OldRule][]idgen.ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.own == nil {
		return nil
	}
	ids = map[catalog.OldRule][]idgen.ID{}
	for key, shard := range l.own {
		if r := l.rules[key.locator]; shard == catalog.Unbound {
			ids[r] = append(ids[r], key.id)
			delete(l.own, key)
		}
	}
	return ids
}

func (l *locating) Within(ctx context.Context) catalog.Locator {
	return &locating{Locators: l.Locators, ctx: ctx, pretends: l.pretends, splits: l.splits}
}

func (l *locating) remember(r catalog.OldRule, id idgen.ID, shard int) {
	if l.own == nil || len(l.own) == 2*cachedBlocks {
		l.own, l.rules = map[locatorKey]int{}, map[int64]catalog.OldRule{}
	}
	l.own[locatorKey{r.Locator, id}], l.rules[r.Locator] = shard, r
}

func (l *locating) Bind(c *catalog.Catalog, r catalog.OldRule, ids []idgen.ID, shards []int) error {
	known, err := l.Find(c, r, ids, true)
	if err != nil {
		return err
	}
	entries := map[idgen.ID]int{}
	for i, id := range slices.Backward(ids) { // so that the first of equal IDs decides
		if known[i] == catalog.Unbound {
			entries[id] = shards[i]
		}
	}
	if l.pretends {
		l.mu.Lock()
		defer l.mu.Unlock()
		for id, shard := range entries {
			l.remember(r, id, shard)
		}
		return nil
	}
	if err := l.write(l.ctx, c, r, entries, "INSERT", l.Dialect.KeepDuplicate("id")); err != nil {
		return err
	}
	_, err = l.Find(c, r, ids, false) // another process may have been first
	return err
}
