package speed

import (
	"fmt"
	"slices"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// BenchmarkTaggedScaling is BenchmarkScaling with customers as a reference table, and then with a global index on the receipt.
func BenchmarkTaggedScaling(b *testing.B) {
	var all []*testserver.Server
	for _, servers := range []int{4, 16} {
		b.Run(fmt.Sprint(servers, "Servers"), func(sub *testing.B) {
			all = append(all, startMeasured(b, 1+servers-len(all))...)
			config := sharding.Config{Tables: []sharding.Table{{Name: "customers", Reference: true}}}
			sharded := openShardedStore(sub, config, oneOnEach(sub, all[1:]), storeSize{servers, 12, oneTable})
			plain := sharded.copyTo(sub, openPlain(sub, oneOnEach(sub, all[:1])))
			compareTagged(sub, deployment{sharded, all[1:]}, deployment{plain, all[:1]})
		})
	}
}

func compareTagged(b *testing.B, sharded, plain deployment) {
	b.Run("Reference", func(b *testing.B) { compareCosts(b, sharded, plain) })
	b.Run("GlobalIndex", func(b *testing.B) {
		check(b, sharded.store.db.Exec("ALTER TABLE purchases DROP KEY idx_purchases_receipt, ADD KEY (receipt) COMMENT 'global'").Error)
		sharded.store.analyze(b)
		j := storeJobs[slices.IndexFunc(storeJobs, func(j storeJob) bool { return j.name == "ByReceipt" })]
		compare := func(b *testing.B) {
			n := jobsEachServer * len(sharded.servers)
			ours, theirs := alternate(func() cost { return sharded.run(b, j, n) }, func() cost { return plain.run(b, j, n) })
			reportGain(b, ours, theirs)
		}
		b.Run("Whole", compare)
		sharded.store.db = sharded.store.db.WithContext(sharding.AllowTornReads(b.Context()))
		b.Run("Torn", compare)
	})
}
