package speed

import (
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/testkit/bench"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// addKey adds a foreign key to rows that are known to be sound.
func addKey(tb testing.TB, db *gorm.DB, child, column, parent string) {
	statement := "ALTER TABLE `" + child + "` ADD FOREIGN KEY (" + column + ") REFERENCES " + parent + " (id) ON DELETE CASCADE"
	check(tb, db.WithContext(ddl.Leniently(tb.Context())).Exec(statement).Error)
}

func TestTheKeyOfNewLinesCostsNoRoundTrip(t *testing.T) {
	t.Parallel()
	const withoutKeys = 4
	database, proxy := behindProxy(t, testserver.MySQL.NewDatabase)
	s, cluster := openShardedShop(t, database, shopSize{databases: 2, months: 1, buyers: 4})
	addKey(t, s.db, "lines", "order_id", "orders")
	cluster.DB().SetMaxOpenConns(1)
	create := func() {
		check(t, s.db.Create(&Order{BuyerID: 1, Lines: make([]Line, linesEachOrder)}).Error)
	}
	create()
	least := math.MaxInt
	for try := 0; try < 20 && least > withoutKeys; try++ {
		least = min(least, proxy.RoundTrips(create))
	}
	if least != withoutKeys {
		t.Errorf("an order with its lines takes %d round trips, want %d", least, withoutKeys)
	}
}

// BenchmarkForeignKeys creates an order with its lines, beside plain GORM with the same keys. Each case adds a key.
func BenchmarkForeignKeys(b *testing.B) {
	type (
		Basket struct {
			ID      int64 `snowflake:"pk"`
			BuyerID int64 `snowflake:"key"`
		}
		Pick struct {
			ID       int64 `snowflake:"pk"`
			TicketID int64 `snowflake:"parent"`
		}
		Ticket struct {
			ID       int64 `snowflake:"pk"`
			BuyerID  int64 `snowflake:"key"`
			BasketID int64
			Picks    []Pick
		}
	)
	cluster := open(b, sharding.Config{}, realMySQL(b), 4)
	sides := []*gorm.DB{openGORM(b, cluster.DB(), cluster), openPlain(b, realMySQL(b))}
	var creates []func(int)
	for _, db := range sides {
		check(b, db.AutoMigrate(&Customer{}, &Basket{}, &Ticket{}, &Pick{}))
		baskets, next := make([]Basket, 100), 0
		for i := range baskets {
			baskets[i].BuyerID = int64(i + 1)
			check(b, db.Create(&Customer{ID: baskets[i].BuyerID}).Error)
		}
		check(b, db.Create(&baskets).Error)
		creates = append(creates, work(func(db *gorm.DB) error {
			next++
			basket := baskets[next%len(baskets)]
			return db.Create(&Ticket{BuyerID: basket.BuyerID, BasketID: basket.ID, Picks: make([]Pick, linesEachOrder)}).Error
		}).on(b, db))
	}
	for _, c := range []struct{ name, column, parent string }{
		{name: "OfTheLines"}, {"AndToItsOwnDatabase", "basket_id", "baskets"}, {"AndToHome", "buyer_id", "customers"},
	} {
		for i := 0; i < len(sides) && c.parent != ""; i++ {
			addKey(b, sides[i], "tickets", c.column, c.parent)
		}
		b.Run(c.name, func(b *testing.B) { bench.Compare(b, 30, creates[0], creates[1]) })
	}
}

// BenchmarkCascade deletes one row, whose children have a child each, and reports the largest live heap meanwhile.
func BenchmarkCascade(b *testing.B) {
	for name, rows := range map[string]int{"100Thousand": 100_000, "1Million": 1_000_000} {
		b.Run(name, func(b *testing.B) {
			cluster := open(b, sharding.Config{}, realMySQL(b), 4)
			db := openGORM(b, cluster.DB(), cluster)
			check(b, db.AutoMigrate(&Customer{}, &Order{}, &Line{}))
			addKey(b, db, "orders", "buyer_id", "customers")
			addKey(b, db, "lines", "order_id", "orders")
			var heaps []uint64
			for b.Loop() {
				b.StopTimer()
				check(b, db.Create(&Customer{ID: 1}).Error)
				for range rows / 2 / 10_000 {
					check(b, db.Exec("INSERT INTO orders (buyer_id) VALUES (1)"+strings.Repeat(", (1)", 9_999)).Error)
				}
				check(b, db.Exec("INSERT INTO `lines` (order_id) SELECT id FROM orders").Error)
				b.StartTimer()
				done := make(chan error)
				go func() { done <- db.Delete(&Customer{ID: 1}).Error }()
				heaps = append(heaps, liveHeaps(b, done)...)
			}
			b.ReportMetric(float64(slices.Max(heaps))/(1<<20), "MiB")
		})
	}
}

// liveHeaps samples the heap until some work is done.
func liveHeaps(b *testing.B, done <-chan error) (heaps []uint64) {
	for {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		heaps = append(heaps, stats.HeapAlloc)
		select {
		case err := <-done:
			check(b, err)
			return heaps
		case <-time.After(200 * time.Millisecond):
		}
	}
}
