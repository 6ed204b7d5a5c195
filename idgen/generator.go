package idgen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/snowshard/snowshard/idgen/internal/ticks"
)

// Config sets up a [Generator]. Only Worker is required.
type Config struct {
	Layout Layout  // zero: Classic
	Shard  int     // the shard of the IDs from Next
	Worker Workers // Fixed, or a lease store

	// Now is the clock, and must be safe for concurrent use. Nil: the system's.
	Now func() time.Time
	// Logger hears of failed renewals and of a change of worker number. Nil: silent.
	Logger *slog.Logger
	// OnWait is called after a call had to wait for a tick or a grant, on the
	// caller's goroutine, with how long it waited. Nil: off.
	OnWait func(time.Duration)
}

// Generator mints IDs for every shard under one worker number, or one part of it, at a time. It is
// safe for concurrent use, and takes no lock.
//
// The IDs of a shard always rise. When the clock steps back they stay at the
// highest tick so far, and leave it only as fast as real time passes. When a
// tick is full a call sleeps until the next.
type Generator struct {
	layout Layout
	shard  int
	onWait func(time.Duration)
	clock  *clock
	lease  *lease

	// From the layout, for the path of a call.
	shards                int
	lastTick              int64
	timeShift, shardShift uint
}

// New takes a worker number and returns a generator. The context bounds only
// that. A leased number is renewed in the background until [Generator.Close].
func New(ctx context.Context, cfg Config) (*Generator, error) {
	l := cmp.Or(cfg.Layout, Classic())
	if err := cmp.Or(l.Validate(), checkField("shard", cfg.Shard, l.Shards())); err != nil {
		return nil, err
	}
	if cfg.Worker == nil {
		return nil, errors.New("idgen: Config.Worker is nil, and a default number would collide with other processes: " +
			"lease one with sqlstore.Leases, or vouch for one with idgen.Fixed")
	}
	g := &Generator{
		layout: l, shard: cfg.Shard, onWait: cfg.OnWait, clock: newClock(l, cfg.Now),
		shards: l.Shards(), lastTick: l.lastTick(), timeShift: l.timeShift(), shardShift: l.shardShift(),
	}
	now := g.clock.tick()
	if now < 0 || now > g.lastTick {
		return nil, l.rangeError(g.clock.now())
	}
	var err error
	if g.lease, err = newLease(ctx, cfg.Worker, l, g.clock, now, cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))); err != nil {
		return nil, err
	}
	return g, nil
}

// Next returns a new ID in the configured shard. The context bounds any wait.
func (g *Generator) Next(ctx context.Context) (ID, error) {
	// Most IDs cost one reading of the clock and one swap.
	t, c := g.lease.term.Load(), g.clock
	s := t.sequence(g.shard)
	if c.good(time.Since(c.base)) {
		if pos, ok := t.follow(s, c.reading.Load()); ok {
			return g.id(t, g.shard, pos), nil
		}
	}
	var waited time.Duration
	id, _, err := g.reserve(ctx, g.shard, 1, &waited)
	g.report(waited)
	return id, err
}

// Fill sets every element of ids to a new ID of the shard, in ascending order.
// It reserves all that one tick has room for in one step.
func (g *Generator) Fill(ctx context.Context, shard int, ids []ID) error {
	var waited time.Duration
	err := checkField("shard", shard, g.shards)
	for err == nil && len(ids) > 0 {
		var first ID
		var n int
		first, n, err = g.reserve(ctx, shard, len(ids), &waited)
		for i := range ids[:n] {
			ids[i] = first + ID(i)
		}
		ids = ids[n:]
	}
	g.report(waited)
	return err
}

// reserve takes from 1 to n consecutive IDs, and adds any wait to waited.
func (g *Generator) reserve(ctx context.Context, shard, n int, waited *time.Duration) (first ID, count int, err error) {
	var permitted int64
	for {
		now := g.clock.tick()
		if now < 0 || now > g.lastTick {
			return 0, 0, g.layout.rangeError(g.clock.now())
		}
		t := g.lease.term.Load()
		pos, count, outcome := t.reserve(shard, now, permitted, n)
		if outcome == reserved {
			return g.id(t, shard, pos), count, nil
		}
		tick := int64(pos >> t.sequenceBits)
		if tick > g.lastTick {
			return 0, 0, g.layout.rangeError(g.layout.End())
		}
		if outcome == tooEarly && t.part.count != 0 && !t.busy.Swap(true) {
			g.lease.hurry() // for a whole number
		}
		start := time.Now()
		switch {
		case outcome != tooEarly:
			err = g.lease.await(ctx, t, outcome, tick)
		case tick == now+1:
			err = ticks.Sleep(ctx, min(g.clock.until(tick), g.layout.Tick))
		default:
			// The clock is behind the IDs, perhaps by hours, or a part's next tick is some way off: let real time pace them.
			steps := max(1, tick-max(now, t.high.Load()))
			err, permitted = ticks.Sleep(ctx, time.Duration(steps)*g.layout.Tick), tick
		}
		*waited += time.Since(start)
		if err != nil {
			return 0, 0, err
		}
	}
}

// id puts the machine bits into a position. The masks spare each shift a range check.
func (g *Generator) id(t *term, shard int, pos uint64) ID {
	bits := t.sequenceBits & 63
	return ID(pos>>bits)<<(g.timeShift&63) | ID(shard)<<(g.shardShift&63) | ID(t.worker)<<bits | ID(pos&(1<<bits-1))
}

func (g *Generator) report(waited time.Duration) {
	if waited > 0 && g.onWait != nil {
		g.onWait(waited)
	}
}

// Layout returns the layout of the IDs.
func (g *Generator) Layout() Layout { return g.layout }

// Worker returns the present worker number. It changes with the lease, and other processes have it too if it is divided.
func (g *Generator) Worker() int { return g.lease.term.Load().worker }

// Headroom returns how much granted time is left: for how long IDs would still
// flow if the store failed now. It is zero after Close.
func (g *Generator) Headroom() time.Duration {
	if g.lease.ctx.Err() != nil {
		return 0
	}
	t, l := g.lease.term.Load(), g.layout
	end := t.last.Load() + 1
	afterIDs := ticks.Start(l.Epoch, l.Tick, uint64(end)).Sub(ticks.Start(l.Epoch, l.Tick, uint64(t.high.Load())))
	return max(0, min(g.clock.until(end), afterIDs))
}

// Close stops the generator, then gives back its worker number and unused ticks.
// After an error it is stopped all the same, and the number frees itself when
// the lease runs out. Later calls return the first one's result.
func (g *Generator) Close() error {
	if err := g.lease.close(); err != nil {
		return fmt.Errorf("idgen: worker %d stays held until its lease runs out: %w", g.Worker(), err)
	}
	return nil
}
