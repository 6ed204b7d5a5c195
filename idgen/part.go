package idgen

// part is one holder's share of a divided worker number. Every even tick is cut into equal ranges of the sequence, one for
// each part, so a part's IDs carry the present tick or the one before. The odd ticks go to the parts in turn, whole, so
// that a long batch gets consecutive IDs with no word to the store. With four parts and a sequence of 4,096:
//
//	tick     0          1       2          3       4          5       6          7
//	part 1   0–1023     0–4095  0–1023             0–1023             0–1023
//	part 2   1024–2047          1024–2047  0–4095  1024–2047          1024–2047
//
// This is a stored format: processes that share a number must agree on it.
type part struct {
	index, count uint64 // count is 0 for a whole number
	sequenceBits uint
}

// window returns the sequence numbers lo <= n < hi that a tick has for the part.
func (p part) window(tick uint64) (lo, hi uint64) {
	perTick := uint64(1) << p.sequenceBits
	switch width := perTick / p.count; {
	case tick%2 == 0:
		return p.index * width, (p.index + 1) * width
	case tick/2%p.count == p.index:
		return 0, perTick
	}
	return 0, 0
}

// fit returns the first position, from pos on, at which the part has n in a row. N is at most a whole tick.
func (p part) fit(pos, n uint64) uint64 {
	for tick, from := pos>>p.sequenceBits, pos&(1<<p.sequenceBits-1); ; tick, from = tick+1, 0 {
		if lo, hi := p.window(tick); max(from, lo)+n <= hi {
			return tick<<p.sequenceBits | max(from, lo)
		}
	}
}

// reserveInPart is reserve under a part of a number. It never splits a batch that a whole tick can hold.
// One that needs such a tick does not wait for its turn, and so may be a round of turns ahead of the clock.
func (t *term) reserveInPart(shard int, clock, permitted int64, n int) (pos uint64, count int, _ outcome) {
	s, bits := t.sequence(shard), t.sequenceBits
	wanted := min(uint64(n), 1<<bits)
	now := max(clock, t.high.Load())
	reached := max(now, permitted)
	latest := reached
	if wanted > t.partWidth {
		latest = max(reached, clock+2*int64(t.part.count))
	}
	for {
		next := s.next.Load()
		if next == sealed {
			return 0, 0, ended
		}
		pos = t.part.fit(max(next, uint64(now&^1)<<bits), wanted)
		tick := int64(pos >> bits)
		if tick > t.last.Load() {
			return pos, 0, ungranted
		}
		if begun := next > uint64(tick)<<bits; !begun && tick > latest {
			return pos, 0, tooEarly
		}
		if s.next.CompareAndSwap(next, pos+wanted) {
			t.raise(min(tick, reached))
			return pos, int(wanted), reserved
		}
	}
}
