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

// term is a generator's time under one worker number, or one part of it.
type term struct {
	worker       int
	part         part
	partWidth    uint64 // the IDs that a part has in a tick, or would have
	sequenceBits uint
	slack        int64 // how many ticks a saturated sequence may trail the clock

	last      atomic.Int64 // the last granted tick
	high      atomic.Int64 // the highest tick begun on any shard: time never falls below it
	busy      atomic.Bool  // it has lately needed more IDs than a part has
	sequences []sequence
}

// sequence counts the IDs of one shard.
type sequence struct {
	next    atomic.Uint64 // the first free position: tick<<sequenceBits | sequence
	awaited atomic.Int64  // the last tick that a caller had to wait for
	_       [48]byte      // a cache line to each
}

func newTerm(l Layout, grant Grant, first, last, slack int64) *term {
	t := &term{
		worker: grant.Worker, partWidth: uint64(l.IDsPerTick() / l.WorkerParts()), sequenceBits: uint(l.SequenceBits), slack: slack,
		sequences: make([]sequence, min(l.Shards(), maxSequences)),
	}
	if grant.Part != 0 {
		t.part = part{index: uint64(grant.Part - 1), count: uint64(l.WorkerParts()), sequenceBits: t.sequenceBits}
		first = max(first+first%2, 2) // a tick that every part has, past ID 0
	}
	t.last.Store(last)
	t.high.Store(first)
	for i := range t.sequences {
		t.sequences[i].next.Store(uint64(first) << t.sequenceBits)
	}
	if t.worker == 0 && first == 0 {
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
	if t.part.count != 0 {
		return t.reserveInPart(shard, now, permitted, n)
	}
	s := t.sequence(shard)
	bits := t.sequenceBits & 63
	perTick := uint64(1) << bits
	now = max(now, t.high.Load())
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
			t.raise(tick)
			if spent+free > t.partWidth && !t.busy.Load() {
				t.busy.Store(true)
			}
			return pos, int(free), reserved
		}
	}
}

func (t *term) raise(tick int64) {
	for high := t.high.Load(); tick > high && !t.high.CompareAndSwap(high, tick); {
		high = t.high.Load()
	}
}

// follow reserves one position if the sequence is partway through a part's width of the
// present tick, which an earlier reservation has then found granted.
func (t *term) follow(s *sequence, now int64) (pos uint64, ok bool) {
	pos = s.next.Load()
	return pos, pos>>(t.sequenceBits&63) == uint64(now) && pos&(t.partWidth-1) != 0 && s.next.CompareAndSwap(pos, pos+1)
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
