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
	}, func(w *world) { w.populate(3, leaseHolder) })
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

func leaseHolder(p *process) {
	ctx := context.Background()
	store := &grantSpy{Workers: sqlstore.Leases(p.db, sqlstore.Config{Driver: "sqlite3", Length: time.Second, MaxAhead: 5 * time.Second})}
	g, err := idgen.New(ctx, idgen.Config{Layout: tiny, Now: p.now, Worker: store})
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
