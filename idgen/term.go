package idgen

import (
	"math"
	"sync/atomic"
)

const (
	// maxSequences bounds a generator's memory. Shards beyond it share sequences,
	// which costs capacity but not uniqueness.
	maxSequences = 1024
	// sealed, in place of a position, stops a sequence for good.
	sealed = math.MaxUint64
)

// term is a generator's time under one worker number.
type term struct {
	worker       int
	sequenceBits uint
	slack        int64 // how many ticks a saturated sequence may trail the clock

	last      atomic.Int64 // the last granted tick
	high      atomic.Int64 // the highest tick begun on any shard: time never falls below it
	sequences []sequence
}

// sequence counts the IDs of one shard.
type sequence struct {
	next    atomic.Uint64 // the first free position: tick<<sequenceBits | sequence
	awaited atomic.Int64  // the last tick that a caller had to wait for
	_       [48]byte      // a cache line to each
}

func newTerm(l Layout, worker int, first, last, slack int64) *term {
	t := &term{
		worker: worker, sequenceBits: uint(l.SequenceBits), slack: slack,
		sequences: make([]sequence, min(l.Shards(), maxSequences)),
	}
	t.last.Store(last)
	t.high.Store(first)
	for i := range t.sequences {
		t.sequences[i].next.Store(uint64(first) << t.sequenceBits)
	}
	if worker == 0 && first == 0 {
		t.sequences[0].next.Store(1) // ID 0 means "not set"
	}
	return t
}

func (t *term) sequence(shard int) *sequence { return &t.sequences[shard&(len(t.sequences)-1)] }

type outcome int

const (
	reserved  outcome = iota
	tooEarly          // the tick before is full, and this one has not begun
	ungranted         // the tick is past the grant
	ended             // the term is sealed
)

// reserve takes up to n positions of one tick in a single compare-and-swap. It
// begins a tick that the clock has not reached only if that tick is permitted.
// Whatever the outcome, pos is in the tick that it concerns.
func (t *term) reserve(shard int, now, permitted int64, n int) (pos uint64, count int, _ outcome) {
	s := t.sequence(shard)
	bits := t.sequenceBits & 63
	perTick := uint64(1) << bits
	high := t.high.Load()
	now = max(now, high)
	for {
		next := s.next.Load()
		if next == sealed {
			return 0, 0, ended
		}
		pos = next
		tick := int64(pos >> bits)
		if tick < now {
			floor := now
			if now-s.awaited.Load() <= 3*t.slack {
				// A sleeper wakes late. Skipping the ticks it slept through would cost throughput.
				floor -= t.slack
			}
			if tick < floor {
				tick, pos = floor, uint64(floor)<<bits
			}
		}
		if tick > t.last.Load() {
			return pos, 0, ungranted
		}
		spent := pos & (perTick - 1)
		if spent == 0 && tick > max(now, permitted) {
			s.awaited.Store(tick)
			return pos, 0, tooEarly
		}
		free := min(uint64(n), perTick-spent)
		if s.next.CompareAndSwap(next, pos+free) {
			for tick > high && !t.high.CompareAndSwap(high, tick) {
				high = t.high.Load()
			}
			return pos, int(free), reserved
		}
	}
}

// follow reserves one position if the sequence is partway through the present tick,
// which an earlier reservation has then found granted.
func (s *sequence) follow(now int64, bits uint) (pos uint64, ok bool) {
	pos = s.next.Load()
	return pos, pos>>(bits&63) == uint64(now) && (pos-1)>>(bits&63) == uint64(now) && s.next.CompareAndSwap(pos, pos+1)
}

// seal stops every sequence and returns the last tick used. A reservation either made
// its swap before, and is counted, or fails.
func (t *term) seal() (used int64) {
	used = -1
	for i := range t.sequences {
		used = max(used, int64(t.sequences[i].next.Swap(sealed)-1)>>t.sequenceBits)
	}
	return used
}
