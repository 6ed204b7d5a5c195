package speed

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestRoundTripsOfAShop(t *testing.T) {
	for _, size := range []shopSize{{databases: 4, months: 12, buyers: 80, tableRows: 1}, {databases: 16, months: 12, buyers: 80}} {
		t.Run(fmt.Sprint(size.databases, " databases"), func(t *testing.T) {
			t.Parallel()
			limits := map[string]int{
				"OrderByID": 1, "OrderWithLines": 2, "BuyersNewest20": 1, "BuyersCount": 1, "Newest20": 1, "Newest20WithBuyers": 3,
				"TotalsByStatus": 2, "UpdateByID": 3, "UpdateBuyersOpenOrder": 4, "CreateOrderWithLines": 4,
				"InsertForAllBuyers": 8, "UpdateEveryOpenOrder": 2*size.databases + 9, "ScanInATransaction": 5,
			}
			database, proxy := behindProxy(t, testserver.MySQL.NewDatabase)
			s, cluster := openShardedShop(t, database, size)
			cluster.DB().SetMaxIdleConns(0) // which closes the session that the migration has pinned to a connection
			cluster.DB().SetMaxIdleConns(1)
			cluster.DB().SetMaxOpenConns(1)
			for _, j := range slices.Concat(readJobs, writeJobs, fleetJobs) {
				// The same buyer and order each time, so that the statements are prepared.
				once := func() { s.turn.Store(0); check(t, j.do(s)) }
				once()
				least := math.MaxInt
				for try := 0; try < 20 && least > limits[j.name]; try++ {
					check(t, cluster.DB().Ping()) // which waits for what the last job has left to the background
					least = min(least, proxy.RoundTrips(once))
				}
				if t.Logf("%s: %d", j.name, least); least < 1 || least > limits[j.name] {
					t.Errorf("%s takes %d round trips, want 1 to %d", j.name, least, limits[j.name])
				}
			}
		})
	}
}
