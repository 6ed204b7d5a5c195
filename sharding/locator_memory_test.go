package sharding_test

import (
	"runtime"
	"testing"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// It runs alone, since it weighs the heap.
func TestALocatorsStatementsAreNotKeptInMemory(t *testing.T) {
	s := newShop(t, testserver.MariaDB, func(cfg *sharding.Config) { cfg.Tracer = nil }, "events")
	f, ids := fleet.Of(s.db), make([]idgen.ID, 150_000)
	s.ok(f.Locators.Prepare(t.Context()))
	for i := range ids {
		ids[i] = idgen.ID(1<<60 + i<<8)
	}
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	cat, before := f.View.Catalog(), live()
	rule := cat.Table("events").Old.IDs
	_, err := f.Locators.Read(t.Context(), cat, rule, ids)
	s.ok(err)
	if grown := live() - before; grown > 2<<20 {
		t.Errorf("the heap has kept %d bytes of statements that had 5 MB of text", grown)
	}
	runtime.KeepAlive(ids)
}
