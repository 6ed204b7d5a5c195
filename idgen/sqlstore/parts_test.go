package sqlstore_test

import (
	"slices"
	"testing"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/sqlstore"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

// await waits for a count of the numbers that are held whole, and of the parts that are held.
func (s *store) await(what string, wanted func(whole, parts int) bool) {
	s.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		var whole, parts int
		for _, h := range s.holders() {
			if h.Held && h.Label != "divided" {
				whole++
			}
			parts += h.Parts
		}
		if wanted(whole, parts) {
			return
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("want %s, and %d whole numbers and %d parts are held", what, whole, parts)
		}
	}
}

func TestADividedNumberLooksHeldToAReleaseThatKnowsNoParts(t *testing.T) {
	eachStore(t, func(t *testing.T, s *store) {
		var all issued
		cfg := idgen.Config{Layout: withWorkerBits(1)}
		s.start(cfg)
		first, second := s.start(cfg), s.start(cfg)
		last := slices.Max(append(all.mint(t, first, 4096), all.mint(t, second, 4096)...))
		if err := first.Close(); err != nil {
			t.Fatal(err)
		}
		// That release takes a row whose lease has ended, and the ticks above its mark.
		var expires, mark int64
		err := s.db.QueryRow("SELECT expires_ms, high_tick FROM snowshard_id_workers WHERE worker = ?", second.Worker()).Scan(&expires, &mark)
		layout := second.Layout()
		granted := layout.Epoch.Add(time.Duration(mark) * layout.Tick)
		covered := !granted.Before(layout.Decode(last).Time) && second.Headroom() < time.Until(granted)+time.Second
		if err != nil || time.Until(time.UnixMilli(expires)) < 0 || !covered {
			t.Errorf("the divided number is held until %v, with ticks until %v: %v", time.UnixMilli(expires), granted, err)
		}

		s.expire()
		for range 2 {
			g, err := sqlstore.Leases(s.db, s.cfg).Grant(t.Context(), layout, idgen.Grant{}, mark-1000)
			if err != nil || g.Part != 0 || g.Worker == second.Worker() && g.First <= mark {
				t.Errorf("once its parts had expired at tick %d, a whole number's holder got %+v: %v", mark, g, err)
			}
		}
	})
}

func TestIdleHoldersMakeWayForABusyOne(t *testing.T) {
	eachStore(t, func(t *testing.T, s *store) {
		var all issued
		s.cfg.Length = 3 * time.Second
		cfg := idgen.Config{Layout: withWorkerBits(2)}
		cfg.Layout.SequenceBits = 2 // and so four parts of one ID a tick
		var generators []*idgen.Generator
		for range 2 + 4 + 1 {
			generators = append(generators, s.start(cfg))
		}
		s.await("a number given up", func(whole, parts int) bool { return whole <= 1 && whole+parts == len(generators) })
		busy := generators[len(generators)-1]
		shared, last := busy.Worker(), idgen.ID(0)
		s.await("a whole number for the busy one", func(int, int) bool {
			ids := all.mint(t, busy, 40)
			if !slices.IsSorted(append([]idgen.ID{last}, ids...)) {
				t.Errorf("%v follow %d", ids, last)
			}
			last = ids[len(ids)-1]
			return busy.Worker() != shared
		})
		for _, g := range generators {
			all.mint(t, g, 20)
		}
		if h := s.holders()[busy.Worker()]; !h.Held || h.Label == "divided" {
			t.Errorf("the busy process has %+v", h)
		}
	}, testserver.MySQL)
}
