package idgen

import (
	"fmt"
	"math"
	"time"

	"github.com/snowshard/snowshard/idgen/internal/ticks"
)

// Layout says how the bits of an ID are split, and what its time field counts.
// The four widths add up to at most 63.
type Layout struct {
	Epoch time.Time     // the start of tick 0
	Tick  time.Duration // the unit of the time field

	TimeBits, ShardBits, WorkerBits, SequenceBits int
}

// Classic is the default: 41/5/5/12 bits, with 1 ms ticks since the start of
// 2025. It gives 32 shards, 32 worker numbers and 4,096 IDs a tick for each pair.
func Classic() Layout { return preset(5, 5, 12) }

// Wide is 41/5/8/9: 256 worker numbers, with 512 IDs a tick. Its IDs have the time
// and the shard where Classic has them, so they route alike.
func Wide() Layout { return preset(5, 8, 9) }

// Counter is 41/4/4/14, for the shared counter: 16 shards, and 16,384 IDs a tick
// for each worker number.
func Counter() Layout { return preset(4, 4, 14) }

// Compact is 37/5/4/7, with 10 ms ticks until July 2068. Its IDs have 53 bits, which a JavaScript
// number holds exactly. It gives 32 shards, 16 worker numbers and 128 IDs a tick for each pair.
func Compact() Layout {
	l := preset(5, 4, 7)
	l.Tick, l.TimeBits = 10*time.Millisecond, 37
	return l
}

func preset(shardBits, workerBits, sequenceBits int) Layout {
	return Layout{
		Epoch: time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC), Tick: time.Millisecond,
		TimeBits: 41, ShardBits: shardBits, WorkerBits: workerBits, SequenceBits: sequenceBits,
	}
}

// Validate says what, if anything, makes the layout unusable.
func (l Layout) Validate() error {
	var problem string
	switch {
	case l.Epoch.IsZero():
		problem = "it has no Epoch; set one, or start from idgen.Classic()"
	case l.Tick <= 0:
		problem = "Tick must be positive, such as time.Millisecond"
	case l.TimeBits < 1 || min(l.ShardBits, l.WorkerBits, l.SequenceBits) < 0:
		problem = "TimeBits must be at least 1, and no width negative"
	case max(l.TimeBits, l.ShardBits, l.WorkerBits, l.SequenceBits) > 62 || l.TimeBits+int(l.timeShift()) > 63:
		problem = "the fields must fit in 63 bits, and each in 62; narrow one"
	default:
		return nil
	}
	return fmt.Errorf("idgen: layout %v: %s", l, problem)
}

// Equal reports whether both layouts give every ID the same meaning.
func (l Layout) Equal(other Layout) bool {
	l.Epoch, other.Epoch = l.Epoch.UTC(), other.Epoch.UTC()
	return l == other
}

// String describes the layout, as in "41/5/5/12, 1ms since 2025-01-01T00:00:00Z".
// Equal layouts, and only they, give the same text. Stores record it.
func (l Layout) String() string {
	return fmt.Sprintf("%d/%d/%d/%d, %v since %s",
		l.TimeBits, l.ShardBits, l.WorkerBits, l.SequenceBits, l.Tick, l.Epoch.UTC().Format(time.RFC3339Nano))
}

// FitsJavaScript reports whether every ID is below 2⁵³, and so survives as a number in JSON.
func (l Layout) FitsJavaScript() bool { return l.TimeBits+int(l.timeShift()) <= 53 }

// Shards returns how many shard numbers there are.
func (l Layout) Shards() int { return 1 << uint(l.ShardBits) }

// Workers returns how many worker numbers there are.
func (l Layout) Workers() int { return 1 << uint(l.WorkerBits) }

// WorkerParts returns how many processes can share a worker number that is divided: 32, or fewer if
// the sequence is shorter than that or a tick is longer than 7 ms.
func (l Layout) WorkerParts() int {
	const most, longestRound = 32, 500 * time.Millisecond // of two ticks for each part
	parts := min(most, l.IDsPerTick())
	for parts > 1 && l.Tick > longestRound/time.Duration(2*parts) {
		parts /= 2
	}
	return parts
}

// IDsPerTick returns how many IDs one worker can make for one shard in one tick.
func (l Layout) IDsPerTick() int { return 1 << uint(l.SequenceBits) }

// End returns the first time that the layout cannot express.
func (l Layout) End() time.Time { return ticks.Start(l.Epoch, l.Tick, 1<<uint(l.TimeBits)) }

// Parts are the fields of an ID.
type Parts struct {
	Time                    time.Time
	Shard, Worker, Sequence int
}

// Decode takes an ID apart. The time is the start of its tick, in UTC. An ID
// outside the layout, such as a negative one, gets a time at or after [Layout.End].
func (l Layout) Decode(id ID) Parts {
	return Parts{
		Time:     ticks.Start(l.Epoch, l.Tick, uint64(id)>>l.timeShift()),
		Shard:    int(id>>l.shardShift()) & (l.Shards() - 1),
		Worker:   int(id>>uint(l.SequenceBits)) & (l.Workers() - 1),
		Sequence: int(id) & (l.IDsPerTick() - 1),
	}
}

// Compose builds the ID that has these parts, with the time rounded down to its
// tick. It reserves nothing: only a [Source] makes unique IDs.
func (l Layout) Compose(p Parts) (ID, error) {
	if err := l.Validate(); err != nil {
		return 0, err
	}
	tick, _ := ticks.At(l.Epoch, l.Tick, p.Time)
	if tick < 0 || tick > l.lastTick() {
		return 0, l.rangeError(p.Time)
	}
	for _, err := range []error{
		checkField("shard", p.Shard, l.Shards()),
		checkField("worker", p.Worker, l.Workers()),
		checkField("sequence", p.Sequence, l.IDsPerTick()),
	} {
		if err != nil {
			return 0, err
		}
	}
	return ID(tick)<<l.timeShift() | ID(p.Shard)<<l.shardShift() | ID(p.Worker)<<l.SequenceBits | ID(p.Sequence), nil
}

// Bounds returns the range lo <= id < hi of the IDs made from one time up to,
// but not including, another. It widens to whole ticks, and is clamped to the
// layout's range; hi is at most the largest int64.
func (l Layout) Bounds(from, to time.Time) (lo, hi ID) {
	first, _ := ticks.At(l.Epoch, l.Tick, from)
	lo = l.firstID(first)
	if !to.After(from) {
		return lo, lo
	}
	last, _ := ticks.At(l.Epoch, l.Tick, to.Add(-1))
	return lo, l.firstID(min(last, l.lastTick()) + 1)
}

func (l Layout) firstID(tick int64) ID {
	return ID(min(uint64(min(max(tick, 0), l.lastTick()+1))<<l.timeShift(), math.MaxInt64))
}

func (l Layout) shardShift() uint { return uint(l.WorkerBits + l.SequenceBits) }
func (l Layout) timeShift() uint  { return uint(l.ShardBits) + l.shardShift() }
func (l Layout) lastTick() int64  { return 1<<uint(l.TimeBits) - 1 }

func (l Layout) rangeError(t time.Time) error {
	return fmt.Errorf("idgen: %w: %s is not in [%s, %s); check the clock and the layout's Epoch", ErrTimeRange,
		t.UTC().Format(time.RFC3339Nano), l.Epoch.UTC().Format(time.RFC3339Nano), l.End().Format(time.RFC3339Nano))
}

func checkField(name string, value, limit int) error {
	if value < 0 || value >= limit {
		return fmt.Errorf("idgen: %s %d does not fit the layout: use 0 to %d, or a layout with more %[1]s bits", name, value, limit-1)
	}
	return nil
}
