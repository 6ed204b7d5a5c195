package speed

import (
	"testing"

	"github.com/snowshard/snowshard/sharding"
)

// BenchmarkKeyedScaling is BenchmarkScaling on four servers with foreign keys on both sides, for each place of the customers.
func BenchmarkKeyedScaling(b *testing.B) {
	const servers = 4
	all := startMeasured(b, 1+servers)
	for _, c := range []struct {
		name   string
		tables []sharding.Table
	}{
		{name: "AtHome"},
		{"Reference", []sharding.Table{{Name: "customers", Reference: true}}},
		{"Sharded", []sharding.Table{{Name: "customers", Period: sharding.NoPeriod}}},
		{"Parents", []sharding.Table{{Name: "customers", Period: sharding.NoPeriod}, {Name: "purchases", Parent: "customer_id"}}},
	} {
		b.Run(c.name, func(b *testing.B) {
			sharded := openShardedStore(b, sharding.Config{Tables: c.tables}, oneOnEach(b, all[1:]), storeSize{servers, 12, oneTable})
			plain := sharded.copyTo(b, openPlain(b, oneOnEach(b, all[:1])))
			for _, s := range []*store{sharded, plain} {
				addKey(b, s.db, "purchases", "customer_id", "customers")
				addKey(b, s.db, "parts", "purchase_id", "purchases")
			}
			compareCosts(b, deployment{sharded, all[1:]}, deployment{plain, all[:1]})
		})
	}
}
