package speed

import (
	"database/sql/driver"
	"slices"
	"testing"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

func TestAStatementThatNamesARowKeyOrParentAsksHomeNothing(t *testing.T) {
	for _, tables := range []tableChoice{oneTable, threeTables} {
		t.Run(string(tables), func(t *testing.T) {
			t.Parallel()
			home, proxy := behindProxy(t, testserver.MySQL.NewDatabase)
			database := func() driver.Connector {
				if first := home; first != nil {
					home = nil
					return first()
				}
				connector, err := fleet.Connector("mysql", testserver.MySQL.NewDatabase(t))
				check(t, err)
				return connector
			}
			// No work in the background may be counted.
			s := openShardedStore(t, sharding.Config{CatalogTrust: time.Hour, NoRecovery: true}, database, storeSize{2, 6, tables})
			s.purchases = slices.DeleteFunc(s.purchases, func(p Purchase) bool { return layout().Decode(idgen.ID(p.ID)).Shard == 0 })
			pool, err := s.db.DB()
			check(t, err)
			pool.SetMaxIdleConns(0) // so that each statement also opens a connection
			for _, j := range storeJobs {
				// The first run of a statement counts, since it may ask for descriptions.
				asked := proxy.RoundTrips(func() { check(t, j.do(s)) })
				if needsHome := j.everywhere || j.name == "ByIDWithCustomer"; needsHome != (asked > 0) {
					t.Errorf("%s made %d round trips to home", j.name, asked)
				}
			}
		})
	}
}
