package session

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// The bounds on statements that are kept prepared.
const (
	keptPerLink = 64
	// MaxKept is the most for a cluster, where the server's own limit is generous.
	MaxKept = 2048
	// keptMemory bounds the servers' memory for a cluster's statements, as memoryOf estimates it.
	keptMemory = 128 << 20
	// A statement over largeMemory leaves a quarter of keptMemory to the small ones, and one over maxMemory is not kept.
	largeMemory, maxMemory = 256 << 10, 8 << 20
	// After a server has run out of statements, the limit doubles at each regrowth until it is whole.
	regrowth = 5 * time.Second
	// keptLife bounds how long MySQL takes an argument for a time after its column has ceased to be one. See also plan.Plan.Reusable.
	keptLife = time.Minute
)

// memoryOf estimates, on the high side, what a server holds for a prepared statement:
// its parse tree, its placeholders, and the columns that * stands for in each table.
func memoryOf(st *Statement) int64 {
	return int64(8<<10 + 160*len(st.SQL) + 512*len(st.Args) + 8<<10*max(1, len(st.Tables)))
}

// columnMemory is added for each column of a result in each of its tables.
const columnMemory = 512

// Budget bounds the statements that a cluster keeps prepared on all its connections.
type Budget struct {
	Limit, Count atomic.Int64

	memory   atomic.Int64
	shortage atomic.Pointer[shortage]
	sessions sync.Map // of *Session
}

// shortage is the last time that a server ran out of statements, and the limit set then.
type shortage struct {
	at    time.Time
	limit int64
}

// limit is Limit, or less for a while after a shortage.
func (b *Budget) limit() int64 {
	full, s := b.Limit.Load(), b.shortage.Load()
	if s == nil {
		return full
	}
	limit := s.limit
	for range time.Since(s.at) / regrowth {
		if limit = max(2*limit, keptPerLink); limit >= full {
			b.shortage.CompareAndSwap(s, nil)
			break
		}
	}
	return min(limit, full)
}

func (b *Budget) halve() {
	b.shortage.Store(&shortage{time.Now(), min(b.limit(), b.Count.Load()/2)})
}

// room is the memory that the cluster may hold with a statement of this size among it.
func room(memory int64) int64 {
	if memory > largeMemory {
		return keptMemory / 4 * 3
	}
	return keptMemory
}

func (b *Budget) reserve(memory int64) bool {
	if count, held := b.Count.Add(1), b.memory.Add(memory); count <= b.limit() && held <= room(memory) {
		return true
	}
	b.release(memory)
	return false
}

func (b *Budget) release(memory int64) {
	b.Count.Add(-1)
	b.memory.Add(-memory)
}

// statementCache is the statements that one connection keeps prepared.
type statementCache struct {
	*simplelru.LRU[signature, kept]
	memory int64
}

type kept struct {
	stmt   contextStmt
	memory int64
	since  time.Time
}

// keep reports whether the link has taken the statement over. It makes room among its own.
func (l *link) keep(key signature, k kept) bool {
	budget, cache := &l.session.Kept, &l.kept
	if k.memory > maxMemory || budget.memory.Load()-cache.memory+k.memory > room(k.memory) {
		return false
	}
	if cache.LRU == nil {
		cache.LRU, _ = simplelru.NewLRU(keptPerLink, func(_ signature, old kept) {
			budget.release(old.memory)
			cache.memory -= old.memory
			_ = old.stmt.Close() // a broken connection shows at its next use
		})
	}
	cache.Remove(key) // it has grown old, or SQLite has run one text twice at once
	for !budget.reserve(k.memory) {
		if _, _, removed := cache.RemoveOldest(); !removed {
			return false
		}
	}
	cache.Add(key, k)
	cache.memory += k.memory
	return true
}

// shed closes the link's statements if the budget has shrunk below what is kept.
func (l *link) shed() {
	if budget := &l.session.Kept; !l.busy && budget.shortage.Load() != nil && budget.Count.Load() > budget.limit() {
		l.forget()
	}
}

// forget closes the statements that the link has kept.
func (l *link) forget() {
	if l.kept.LRU != nil {
		l.kept.Purge()
	}
}

// giveWay answers a server that has run out of prepared statements: it closes
// all that are not in use, and for a while keeps half as many as it had.
func (l *link) giveWay() {
	budget := &l.session.Kept
	budget.halve()
	l.forget()
	budget.sessions.Range(func(key, _ any) bool {
		s := key.(*Session)
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, other := range s.links {
			if (s.idle || s == l.session) && other != l && other.starting.TryLock() {
				if !other.busy {
					other.forget()
				}
				other.starting.Unlock()
			}
		}
		return true
	})
}
