package speed

import (
	"fmt"
	"slices"
	"testing"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/sql/dialect"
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
		b.Run("AnyServers", compare)
		sharded.store.keepNeighbours(b)
		plain.store.purchases = sharded.store.purchases
		b.Run("TwoAtATime", compare)
	})
}

// keepNeighbours leaves the purchases whose entries lie in the database after their own. Each database keeps its share of both
// reads, and just two take turns on the cores, which is as near as this job comes to what enqueue gives the others.
func (s *store) keepNeighbours(b *testing.B) {
	pool, err := s.db.DB()
	check(b, err)
	f, entries := fleet.Of(pool), map[string]int{}
	cat := f.View.Catalog()
	table := cat.Table("purchases")
	directory := table.Indexes[len(table.Indexes)-1].Directory
	for i, d := range f.Databases {
		owners, err := dialect.Texts(b.Context(), d.Admin, "SELECT "+index.OwnerColumn+" FROM "+directory)
		check(b, err)
		for _, owner := range owners {
			entries[owner[0]] = i
		}
	}
	s.purchases = slices.DeleteFunc(slices.Clone(s.purchases), func(p Purchase) bool {
		at, _, err := cat.Locate(table, idgen.ID(p.ID))
		check(b, err)
		return entries[fmt.Sprint(p.ID)] != (at.Database+1)%len(f.Databases)
	})
}
