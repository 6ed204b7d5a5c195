package catalog

import (
	"database/sql/driver"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/snowshard/snowshard/idgen"
)

// The values come from a separate implementation of the method in docs/internals/formats.md.
func TestTheKeyHashIsAStoredFormat(t *testing.T) {
	for _, c := range []struct {
		kind    KeyKind
		equal   []driver.Value
		hash    uint64
		buckets []int
	}{
		{IntegerKey, []driver.Value{int64(7), uint64(7), "7", []byte("7")}, 0x7aedddb772826587, []int{0, 0, 4, 8}},
		{IntegerKey, []driver.Value{int64(-1), "-1"}, 0xff45af1acc00771f, []int{1, 1, 1, 8}},
		{FoldedKey, []driver.Value{"ada", "ADA  "}, 0x7d3c4ad372fc321d, []int{1, 1, 3, 21}},
	} {
		for _, v := range c.equal {
			if got, err := (KeyType{Kind: c.kind, Min: math.MinInt64, Max: math.MaxInt64}).Store(v); err != nil || got != c.hash {
				t.Errorf("%#v hashes to %#x, %v; want %#x", v, got, err, c.hash)
			}
		}
		if got := []int{jump(c.hash, 2), jump(c.hash, 3), jump(c.hash, 8), jump(c.hash, 32)}; !slices.Equal(got, c.buckets) {
			t.Errorf("%v goes to %v, want %v", c.equal[0], got, c.buckets)
		}
	}
}

func fleetOf(t interface{ Fatal(...any) }, period Period, sizes ...int) *Catalog {
	n := slices.Max(sizes)
	state := State{Layout: Layout(idgen.Classic()), Sizes: sizes, Writable: n}
	for i := range n {
		state.Databases = append(state.Databases, Database{Name: fmt.Sprint("db", i), Shards: []int{i}})
	}
	state.deriveRing()
	state.Add(TableState{Rule: Rule{Name: "orders", Key: "user_id", Period: period}.WithDefaults(),
		KeyType: KeyType{Kind: IntegerKey, Max: math.MaxInt64},
		First:   period.Of(time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)),
		Last:    period.Of(time.Date(2029, time.January, 1, 0, 0, 0, 0, time.UTC))})
	c, err := New(state, 1)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestAnIDsTimeNamesItsTable(t *testing.T) {
	for period, layout := range map[Period]string{Day: "orders_20060102", Month: "orders_200601", Year: "orders_2006"} {
		c := fleetOf(t, period, 4)
		rapid.Check(t, func(t *rapid.T) {
			at := time.Date(2026, time.January, rapid.IntRange(2, 1000).Draw(t, "day"), 0, 0, 0, rapid.IntRange(-2, 2).Draw(t, "ms")*1e6, time.UTC)
			parts := idgen.Parts{
				Time: at, Shard: rapid.IntRange(0, 3).Draw(t, "shard"), Worker: 31, Sequence: rapid.IntRange(0, 4095).Draw(t, "sequence"),
			}
			id, err := c.IDLayout().Compose(parts)
			if place, ok, _ := c.Locate(c.Table("orders"), id); err != nil || !ok || place.Database != parts.Shard ||
				c.Table("orders").At(place.Slot) != at.Format(layout) {
				t.Fatalf("%v lies at %v, %v, %v", parts, place, ok, err)
			}
		})
	}
}

func TestAKeyIsFoundWhereverGrowthHasPutIt(t *testing.T) {
	history := []*Catalog{fleetOf(t, Year, 2), fleetOf(t, Year, 2, 3), fleetOf(t, Year, 2, 3, 8)}
	now, perShard := history[2], make([]int, 8)
	for key := range int64(8000) {
		hash, _ := now.Table("orders").KeyType.Probe(key)
		for _, then := range history {
			shard, _, err := then.Steer(then.Table("orders"), key, nil)
			if err != nil || !slices.Contains(now.KeyDatabases(nil, now.Table("orders"), hash), shard) {
				t.Fatalf("key %d went to %d of %d, and is looked for in %v: %v", key, shard, then.Writable,
					now.KeyDatabases(nil, now.Table("orders"), hash), err)
			}
			if then == now {
				perShard[shard]++
			}
		}
	}
	if slices.Min(perShard) < 900 || slices.Max(perShard) > 1100 {
		t.Errorf("the keys spread as %v", perShard)
	}
}

func ExampleTableState_Physical() {
	rule := Rule{Name: "orders", Period: Month}
	fmt.Println(TableState{Rule: rule}.Physical(rule.Period.Of(time.Date(2026, time.December, 25, 0, 0, 0, 0, time.UTC))))
	// Output: orders_202612
}
