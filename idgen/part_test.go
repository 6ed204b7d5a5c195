package idgen_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/snowshard/snowshard/idgen"
)

// fixedPart grants one part of worker 3 for good.
type fixedPart int

func (p fixedPart) Grant(context.Context, idgen.Layout, idgen.Grant, int64) (idgen.Grant, error) {
	return idgen.Grant{Worker: 3, Part: int(p), Last: 1<<41 - 1}, nil
}

func (fixedPart) Release(context.Context, idgen.Grant, int64) error { return nil }

func inPart(t *testing.T, part int, now func() time.Time) *idgen.Generator {
	layout := idgen.Classic()
	layout.Epoch = time.Now().AddDate(-1, 0, 0)
	g, err := idgen.New(t.Context(), idgen.Config{Layout: layout, Worker: fixedPart(part), Now: now})
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func TestThePartsOfANumberShareNoIDAndKeepBatchesConsecutive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			mu      sync.Mutex
			seen    = map[idgen.ID]bool{}
			holders sync.WaitGroup
		)
		note := func(ids []idgen.ID) {
			mu.Lock()
			defer mu.Unlock()
			before := len(seen)
			for _, id := range ids {
				seen[id] = true
			}
			if repeats := before + len(ids) - len(seen); repeats > 0 {
				t.Errorf("%d IDs from %d on were issued twice", repeats, ids[0])
			}
		}
		for part := 1; part <= idgen.Classic().WorkerParts(); part++ {
			g, random := inPart(t, part, nil), rand.New(rand.NewPCG(uint64(part), 1))
			holders.Go(func() {
				var last idgen.ID
				for range 30 {
					ids := make([]idgen.ID, []int{1, 1, 2, 127, 128, 129, 4096}[random.IntN(7)])
					err := g.Fill(t.Context(), 0, ids)
					if err != nil || ids[0] <= last || ids[len(ids)-1] != ids[0]+idgen.ID(len(ids)-1) {
						t.Errorf("after %d, part %d gave %d IDs from %d to %d: %v", last, part, len(ids), ids[0], ids[len(ids)-1], err)
					}
					last = ids[len(ids)-1]
					for range 130 * random.IntN(2) { // past the end of the part's range
						last, _ = g.Next(t.Context())
						note([]idgen.ID{last})
					}
					if lead := time.Until(g.Layout().Decode(last).Time); lead > 64*time.Millisecond {
						t.Errorf("part %d is %v ahead of the clock", part, lead)
					}
					note(ids)
					time.Sleep(time.Duration(random.IntN(3000)) * time.Microsecond)
				}
			})
		}
		holders.Wait()
	})
}

func TestAPartsIDsCarryThePresentTimeWithoutAWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := inPart(t, 7, nil)
		for range 200 {
			time.Sleep(time.Millisecond)
			asked := time.Now()
			id, err := g.Next(t.Context())
			if lag := asked.Sub(g.Layout().Decode(id).Time); err != nil || lag < 0 || lag > time.Millisecond || time.Since(asked) > 0 {
				t.Fatalf("an ID took %v, and trails the clock by %v: %v", time.Since(asked), lag, err)
			}
		}
	})
}

func TestAPartWhoseClockIsBehindDoesNotOutrunRealTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var behind time.Duration
		g, start := inPart(t, 7, func() time.Time { return time.Now().Add(-behind) }), time.Now()
		ids := make([]idgen.ID, 4096)
		for range 50 {
			if err := g.Fill(t.Context(), 0, ids); err != nil {
				t.Fatal(err)
			}
			behind = time.Hour
		}
		if lead := time.Until(g.Layout().Decode(ids[0]).Time); lead > 64*time.Millisecond || time.Since(start) > 50*2*64*time.Millisecond {
			t.Errorf("after %v its IDs are %v ahead of real time", time.Since(start), lead)
		}
	})
}
