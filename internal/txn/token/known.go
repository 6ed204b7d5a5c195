package token

import (
	"sync"
	"sync/atomic"
	"time"
)

// Known is the sums on which a process has last seen databases agree. A pair that it has never compared counts as agreed
// on 0, as it was before its first commit. A read is whole if the sums after it are still those that were known before it.
// Known is safe for concurrent use.
type Known struct {
	moment atomic.Uint64

	mu     sync.Mutex // guards the fields below
	agreed map[pair]agreement
	apart  map[int64]time.Time // when each difference was first seen
}

type pair struct {
	table     Key
	low, high int
}

func pairOf(table Key, a, b int) pair { return pair{table, min(a, b), max(a, b)} }

type agreement struct {
	sum   int64
	since uint64 // the moment
}

// Moment marks the start of a read, which can rely only on what was known by then.
func (k *Known) Moment() uint64 { return k.moment.Load() }

// Learn keeps the sums of sides that agree, and reports whether any is new.
func (k *Known) Learn(tables []Key, sides []Side) (changed bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, table := range tables {
		for i, a := range sides {
			for _, b := range sides[:i] {
				if p, sum := pairOf(table, a.Database, b.Database), a.Sums[Entry{table, b.Database}]; k.agreed[p].sum != sum {
					k.set(p, sum)
					changed = true
				}
			}
		}
	}
	return changed
}

// Add takes in a commit of the process's own, once every database shows it. If it has been learnt already, the next read learns it again.
func (k *Known) Add(c Commit) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for p, token := range c.tokens {
		k.set(p, k.agreed[p].sum^token)
	}
}

func (k *Known) set(p pair, sum int64) {
	if k.agreed == nil {
		k.agreed = map[pair]agreement{}
	}
	k.agreed[p] = agreement{sum, k.moment.Add(1)}
}

// Total is what TotalQuery gives in a database if nothing has been committed with its peers since a moment.
// It reports false if something is known to have been.
func (k *Known) Total(tables []Key, database int, peers []int, moment uint64) (total int64, ok bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, table := range tables {
		for _, peer := range peers {
			a := k.agreed[pairOf(table, database, peer)]
			if a.since > moment {
				return 0, false
			}
			total ^= a.sum
		}
	}
	return total, true
}

const (
	// longestCommit is more than a live process takes between the commits of two databases.
	longestCommit  = 200 * time.Millisecond
	maxDifferences = 1024
)

// Persists notes a Difference, and reports whether it has lasted too long to be a commit in progress.
func (k *Known) Persists(difference int64, now time.Time) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if first, seen := k.apart[difference]; seen {
		return now.Sub(first) > longestCommit
	}
	if k.apart == nil || len(k.apart) >= maxDifferences {
		k.apart = map[int64]time.Time{}
	}
	k.apart[difference] = now
	return false
}
