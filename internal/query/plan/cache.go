package plan

import (
	"sync"
	"sync/atomic"
)

// CacheBytes bounds the plan cache, by an estimate that errs on the large side.
const CacheBytes = 32 << 20

// cache takes no lock on a hit, which an LRU would. It evicts by second chance.
type cache struct {
	limit    int64
	entries  sync.Map // text to *entry
	bytes    atomic.Int64
	sweeping sync.Mutex
}

type entry struct {
	plan *Plan
	size int64
	used atomic.Bool
}

func (c *cache) get(text string) *Plan {
	found, ok := c.entries.Load(text)
	if !ok {
		return nil
	}
	e := found.(*entry)
	if !e.used.Load() {
		e.used.Store(true)
	}
	return e.plan
}

func (c *cache) put(text string, p *Plan) {
	e := &entry{plan: p, size: size(text, p)}
	if e.size > c.limit/4 {
		return
	}
	if _, raced := c.entries.LoadOrStore(text, e); raced || c.bytes.Add(e.size) <= c.limit {
		return
	}
	c.sweeping.Lock()
	defer c.sweeping.Unlock()
	// A sweep frees a quarter of the cache, so its cost is shared by many puts.
	for full := c.bytes.Load() > c.limit; full; {
		c.entries.Range(func(text, found any) bool {
			if e := found.(*entry); !e.used.Swap(false) {
				c.entries.Delete(text)
				full = c.bytes.Add(-e.size) > c.limit/4*3
			}
			return full
		})
	}
}

func size(text string, p *Plan) int64 {
	n := 512 + len(text)
	if p.Views != nil {
		n += len(p.Text)
	}
	if p.Statement != nil {
		n += 2*len(p.Text) + 200*p.Statement.Tokens + 1536*len(p.Scopes) + 512*len(p.Sharded)
	}
	return int64(n)
}
