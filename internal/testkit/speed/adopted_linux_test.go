package speed

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/migrations/reshard"
	"github.com/snowshard/snowshard/sharding"
)

// BenchmarkAdoptedScaling is BenchmarkScaling for a store whose rows all have auto-increment IDs: once adopted, and once spread too.
func BenchmarkAdoptedScaling(b *testing.B) {
	const databases = 4
	servers := startMeasured(b, 1+databases)
	for _, stage := range []string{"Adopted", "Spread"} {
		b.Run(stage, func(b *testing.B) {
			cluster := open(b, sharding.Config{}, oneOnEach(b, servers[1:]), databases)
			sharded := numberedStore(databases).copyTo(b, openGORM(b, cluster.DB(), nil))
			check(b, migrations.Adopt(b.Context(), cluster,
				sharding.Table{Name: "purchases", Key: "customer_id"}, sharding.Table{Name: "parts", Parent: "purchase_id"}))
			if stage == "Spread" {
				check(b, reshard.Spread(b.Context(), cluster, "purchases", "parts"))
			}
			sharded.db = openGORM(b, cluster.DB(), cluster)
			sharded.sortByShard(b, cluster)
			sharded.analyze(b)
			plain := sharded.copyTo(b, openPlain(b, oneOnEach(b, servers[:1])))
			compareCosts(b, deployment{sharded, servers[1:]}, deployment{plain, servers[:1]})
		})
	}
}

// numberedStore has the rows of a store, and no database.
func numberedStore(databases int) *store {
	s, at := &store{}, monthsAgo(12)
	for i := range int64(databases * customersEachDatabase) {
		s.customers = append(s.customers, Customer{ID: i + 1, Name: fmt.Sprint("customer ", i+1)})
	}
	for n := range len(s.customers) * purchasesEachCustomer {
		id := int64(n + 1)
		s.purchases = append(s.purchases, s.purchase(n, id, partsEachPurchase*id, at.Add(time.Duration(n)*time.Second)))
	}
	return s
}

// sortByShard goes by the customers, so that the process caches no purchase's place.
func (s *store) sortByShard(tb testing.TB, cluster *sharding.Cluster) {
	shards := map[int64]int{}
	for _, c := range s.customers {
		id, err := cluster.NewID(tb.Context(), "purchases", c.ID)
		check(tb, err)
		shards[c.ID] = layout().Decode(id).Shard
	}
	slices.SortStableFunc(s.purchases, func(a, b Purchase) int { return cmp.Compare(shards[a.CustomerID], shards[b.CustomerID]) })
}
