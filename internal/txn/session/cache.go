package session

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/snowshard/snowshard/internal/fleet"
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
	// idleLife is how long a statement is kept without being used.
	idleLife = 10 * time.Second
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

	memory atomic.Int64
	quotas sync.Map // from a server's name to its *quota
}

func (b *Budget) quotaOn(server string) *quota {
	q, _ := b.quotas.LoadOrStore(server, &quota{})
	return q.(*quota)
}

// room is the memory that the cluster may hold with a statement of this size among it.
func room(memory int64) int64 {
	if memory > largeMemory {
		return keptMemory / 4 * 3
	}
	return keptMemory
}

func (b *Budget) reserve(q *quota, memory int64) bool {
	count, there, held := b.Count.Add(1), q.kept.Add(1), b.memory.Add(memory)
	if count <= b.Limit.Load() && there <= q.limit.Load() && held <= room(memory) {
		return true
	}
	b.release(q, memory)
	return false
}

func (b *Budget) release(q *quota, memory int64) {
	b.Count.Add(-1)
	q.kept.Add(-1)
	b.memory.Add(-memory)
}

// quota is how many statements a cluster may keep on one server. All clients share max_prepared_stmt_count,
// so a process keeps more only while under half of it is in use, and looks again after each small step.
type quota struct {
	kept, limit atomic.Int64
	// full is set if the last look found no room.
	full   atomic.Bool
	looked atomic.Int64 // in Unix nanoseconds
}

const (
	quotaLife = time.Second
	// quotaSteps is how many processes could each take a step at the same moment, and together fill no more than that half.
	quotaSteps = 256
)

func (q *quota) outdated() bool {
	return time.Since(time.Unix(0, q.looked.Load())) > quotaLife || !q.full.Load() && q.kept.Load() >= q.limit.Load()
}

func (q *quota) set(limit int64, full bool) {
	q.limit.Store(limit)
	q.full.Store(full)
	q.looked.Store(time.Now().UnixNano())
}

// renewQuota asks the server how many statements it holds, before the link prepares one that it would keep.
func (c *statementCache) renewQuota(ctx context.Context) error {
	l := c.link
	q := c.quota
	if l.session.Kept.Limit.Load() == 0 || !q.outdated() {
		return nil
	}
	var used, allowed int64
	err := fleet.Ask(ctx, l.conn, l.session.dialect().Status().PreparedCount(), &used, &allowed)
	switch half, kept := allowed/2, q.kept.Load(); {
	case err != nil && !l.valid():
		return err
	case err != nil: // a proxy may not say
		q.set(math.MaxInt64, false)
	case used < half:
		q.set(kept+max(1, (half-used)/quotaSteps), false)
	default:
		q.set(kept*half/max(1, used), true)
	}
	return nil
}

// statementCache prepares the statements of one connection, and keeps some.
type statementCache struct {
	link   *link
	budget *Budget
	quota  *quota
	lru    *simplelru.LRU[signature, *kept] // nil until one is kept
	memory int64
}

type kept struct {
	stmt   contextStmt
	memory int64
	used   time.Time
}

// get returns nil if no such statement is kept.
func (c *statementCache) get(key signature) contextStmt {
	if c.lru == nil {
		return nil
	}
	k, ok := c.lru.Get(key)
	if !ok {
		return nil
	}
	k.used = time.Now()
	return k.stmt
}

// keep reports whether the cache has taken the statement over. It makes room among its own.
func (c *statementCache) keep(key signature, stmt contextStmt, memory int64) bool {
	if memory > maxMemory || c.budget.memory.Load()-c.memory+memory > room(memory) {
		return false
	}
	if c.lru == nil {
		c.lru, _ = simplelru.NewLRU[signature, *kept](keptPerLink, nil)
	}
	c.remove(key)
	for c.lru.Len() == keptPerLink || !c.budget.reserve(c.quota, memory) {
		if !c.removeOldest() {
			return false
		}
	}
	c.lru.Add(key, &kept{stmt, memory, time.Now()})
	c.memory += memory
	return true
}

func (c *statementCache) remove(key signature) {
	if old, ok := c.lru.Peek(key); ok {
		c.lru.Remove(key)
		c.budget.release(c.quota, old.memory)
		c.memory -= old.memory
		_ = old.stmt.Close() // a broken connection shows at its next use
	}
}

func (c *statementCache) removeOldest() bool {
	key, _, ok := c.lru.GetOldest()
	if ok {
		c.remove(key)
	}
	return ok
}

// overfull reports whether a statement has been idle for long, or is beyond the quota.
func (c *statementCache) overfull() bool {
	if c.lru == nil {
		return false
	}
	_, oldest, ok := c.lru.GetOldest()
	return ok && (time.Since(oldest.used) >= idleLife || c.quota.kept.Load() > c.quota.limit.Load())
}

func (c *statementCache) trim() {
	for c.overfull() {
		c.removeOldest()
	}
}

func (c *statementCache) clear() {
	for c.lru != nil && c.lru.Len() > 0 {
		c.removeOldest()
	}
}

// evict answers a server that has run out of prepared statements: it closes all there that are not in use.
func (c *statementCache) evict() {
	c.quota.set(0, true)
	c.clear()
	c.link.session.trimStatements(&c.link.session.Links)
}

// CloseIdle closes the kept statements and the spare connections that have not been used for a while. Call it every few seconds.
func (s *Shared) CloseIdle() {
	s.side.closeIdle(idleLife)
	s.pool.shrink()
	s.trimStatements(nil)
}

// trimStatements trims the caches of idle connections and sessions, and of the caller's own session if it has one.
func (s *Shared) trimStatements(own *Links) {
	s.pool.trim()
	for key := range s.sessions.Range {
		links := key.(*Links)
		links.trim(links == own)
	}
}
