package proof

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/sqlstore"
)

var (
	trustOnSend      = flaw{name: "a grant is used without its reply"}
	mintAfterRelease = flaw{name: "minting goes on after release"}
)

func TestSimulatedLeases(t *testing.T) {
	simulate(t, []flaw{
		trustOnSend, mintAfterRelease, unnoticedFailover,
		{"a stale lease is renewed below the floor", "AND expires_ms >= ?", "AND ? IS NOT NULL"},
		{"a release forgets the mark", "MIN(high_tick, ?)", "MIN(-1, ?)"},
		{"a renewal ignores who holds the number", "AND token = ? AND high_tick = ?", "AND ? || ? IS NOT NULL"},
		{"a release ignores who holds the number", "expires_ms = 0, version = version + 1 WHERE worker = ? AND token = ?",
			"expires_ms = 0 WHERE worker = ? AND ? IS NOT NULL"},
		{"a number is taken without comparing", "AND first_tick = ? AND high_tick = ? AND expires_ms = ?", "AND ? || ? || ? IS NOT NULL"},
	}, func(w *world) { w.populate(3, func(p *process) { leaseHolder(p, tiny, false) }) })
}

// TestSimulatedParts has six processes share four worker numbers. One life in three knows only whole numbers.
func TestSimulatedParts(t *testing.T) {
	layout := tiny
	layout.WorkerBits = 2
	simulate(t, []flaw{
		unnoticedFailover,
		{"a part's ticks are not covered by its number", "high_tick = MAX(high_tick, ?)", "high_tick = high_tick + 0 * ?"},
		{"a part is granted from a number that is whole again", "AND token = 'divided' AND first_tick <= ?", "AND ? IS NOT NULL"},
		{"a released part forgets its mark", "MIN(high_tick, ?)", "CASE WHEN worker < 0 THEN -1 ELSE MIN(high_tick, ?) END"},
	}, func(w *world) { w.populate(6, func(p *process) { leaseHolder(p, layout, !p.oneIn(3)) }) })
}

// grantSpy notes the latest grant.
type grantSpy struct {
	idgen.Workers
	latest atomic.Pointer[idgen.Grant]
}

func (s *grantSpy) Grant(ctx context.Context, l idgen.Layout, held idgen.Grant, tick int64) (idgen.Grant, error) {
	grant, err := s.Workers.Grant(ctx, l, held, tick)
	if err == nil {
		s.latest.Store(&grant)
	}
	return grant, err
}

func leaseHolder(p *process, layout idgen.Layout, divides bool) {
	ctx := context.Background()
	store := &grantSpy{Workers: sqlstore.Leases(p.db, sqlstore.Config{Driver: "sqlite3", Length: time.Second, MaxAhead: 5 * time.Second})}
	cfg := idgen.Config{Layout: layout, Now: p.now, Worker: store}
	if divides {
		cfg.Worker = store.Workers // the spy is no idgen.Divider
	}
	g, err := idgen.New(ctx, cfg)
	if err != nil {
		return // the network, the clock, or no free number: the next life tries again
	}
	defer g.Close()
	var last [2]idgen.ID
	rising := func(shard int, ids []idgen.ID) {
		if ids[0] <= last[shard] {
			p.t.Errorf("ID %d follows %d", ids[0], last[shard])
		}
		last[shard] = ids[len(ids)-1]
	}
	p.work(g, rising)
	if p.flaw == mintAfterRelease {
		used := tiny.Decode(max(last[0], last[1])).Time.Sub(tiny.Epoch) / tiny.Tick
		if store.Release(ctx, *store.latest.Load(), int64(used)) == nil {
			p.work(g, rising)
		}
	}
	p.offline.Store(p.oneIn(2)) // a crash: the store hears nothing of the close
}
