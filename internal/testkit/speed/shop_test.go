package speed

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/sharding"
)

// The shop has buyers at home, their orders by key, and the orders' lines by parent.
type (
	Customer struct {
		ID   int64
		Name string `gorm:"size:64"`
	}
	Order struct {
		ID      int64    `snowflake:"pk"`
		BuyerID int64    `snowflake:"key" gorm:"index"`
		Buyer   Customer `gorm:"constraint:-"`
		Status  string   `gorm:"size:16"`
		Cents   int64
		Lines   []Line `gorm:"constraint:-"`
	}
	Line struct {
		ID      int64  `snowflake:"pk"`
		OrderID int64  `snowflake:"parent" gorm:"index"`
		Product string `gorm:"size:64"`
		Count   int
	}
)

const ordersEachMonth, linesEachOrder = 2, 3

type shop struct {
	db             *gorm.DB
	buyers, months int
	orders         []int64
	turn           atomic.Int64
}

// shopSize is what the figures are for.
type shopSize struct{ databases, months, buyers, tableRows int }

var usualShop = shopSize{databases: 4, months: 12, buyers: 500}

// openShops returns a shop on a cluster, and one with the same rows on one database.
func openShops(tb testing.TB, database newDatabase, size shopSize) (sharded, plain *shop) {
	sharded, cluster := openShardedShop(tb, database, size)
	plain = &shop{db: openPlain(tb, database), buyers: size.buyers, months: size.months}
	plain.fill(tb, cluster)
	return sharded, plain
}

func openShardedShop(tb testing.TB, database newDatabase, size shopSize) (*shop, *sharding.Cluster) {
	// It lives in the middle of last month. In a month's last hours, reads would open the next one's table too.
	behind := time.Since(monthsAgo(1).AddDate(0, 0, 14))
	now := func() time.Time { return time.Now().Add(-behind) }
	config := sharding.Config{Since: monthsAgo(size.months), TableRows: size.tableRows, Now: now}
	cluster := open(tb, config, database, size.databases)
	s := &shop{db: openGORM(tb, cluster.DB(), cluster), buyers: size.buyers, months: size.months}
	s.fill(tb, cluster)
	return s, cluster
}

// fill gives each buyer orders in every month. The newest is open.
func (s *shop) fill(tb testing.TB, cluster *sharding.Cluster) {
	check(tb, s.db.AutoMigrate(&Customer{}, &Order{}, &Line{}))
	buyers, shards := make([]Customer, s.buyers), make([]int, s.buyers)
	for i := range buyers {
		buyers[i] = Customer{ID: int64(i + 1), Name: fmt.Sprint("buyer ", i+1)}
		id, err := cluster.NewID(tb.Context(), "orders", buyers[i].ID)
		check(tb, err)
		shards[i] = layout().Decode(id).Shard
	}
	check(tb, s.db.Create(&buyers).Error)
	for month := s.months - 1; month >= 0; month-- {
		var orders []Order
		for n := range s.buyers * ordersEachMonth {
			buyer := n % s.buyers
			id, err := layout().Compose(idgen.Parts{Time: monthsAgo(month + 1).Add(time.Duration(n) * time.Millisecond), Shard: shards[buyer]})
			check(tb, err)
			order := Order{ID: int64(id), BuyerID: int64(buyer + 1), Status: "paid", Cents: int64(100 + n)}
			if month == 0 && n >= s.buyers*(ordersEachMonth-1) {
				order.Status = "open"
			}
			for line := range linesEachOrder {
				order.Lines = append(order.Lines, Line{ID: order.ID + int64(line), Product: "skis", Count: 1})
			}
			orders, s.orders = append(orders, order), append(s.orders, order.ID)
		}
		check(tb, s.db.Create(&orders).Error)
	}
}

// next goes through the numbers below n in steps that reach every database and month.
func (s *shop) next(n int) int { return int(s.turn.Add(1) * 7919 % int64(n)) }

func (s *shop) buyer() int64 { return int64(s.next(s.buyers) + 1) }
func (s *shop) order() int64 { return s.orders[s.next(len(s.orders))] }

// job is something that a shop does often.
type job struct {
	name string
	do   func(*shop) error
}

func (j job) on(tb testing.TB, s *shop) func(int) {
	return func(n int) {
		for range n {
			check(tb, j.do(s))
		}
	}
}

// wantRows keeps a job from becoming quick by finding nothing.
func wantRows(result *gorm.DB, rows int) error {
	if result.Error == nil && result.RowsAffected != int64(rows) {
		return fmt.Errorf("the job reached %d rows, want %d", result.RowsAffected, rows)
	}
	return result.Error
}

var (
	readJobs = []job{
		{"OrderByID", func(s *shop) error { return s.db.First(&Order{}, s.order()).Error }},
		{"OrderWithLines", func(s *shop) error { return s.db.Preload("Lines").First(&Order{}, s.order()).Error }},
		{"BuyersNewest20", func(s *shop) error {
			return wantRows(s.db.Where("buyer_id = ?", s.buyer()).Order("id DESC").Limit(20).Find(new([]Order)), 20)
		}},
		{"BuyersCount", func(s *shop) error {
			return s.db.Model(&Order{}).Where("buyer_id = ?", s.buyer()).Count(new(int64)).Error
		}},
		{"Newest20", func(s *shop) error { return wantRows(s.db.Order("id DESC").Limit(20).Find(new([]Order)), 20) }},
		{"Newest20WithBuyers", func(s *shop) error {
			return wantRows(s.db.Joins("Buyer").Order("orders.id DESC").Limit(20).Find(new([]Order)), 20)
		}},
		{"TotalsByStatus", func(s *shop) error {
			var totals []struct {
				Status string
				Cents  int64
			}
			return wantRows(s.db.Model(&Order{}).Select("status, SUM(cents) AS cents").Group("status").Find(&totals), 2)
		}},
	}
	writeJobs = []job{
		{"UpdateByID", func(s *shop) error { return wantRows(s.db.Model(&Order{ID: s.order()}).Update("cents", oneMore), 1) }},
		{"UpdateBuyersOpenOrder", func(s *shop) error {
			return wantRows(s.db.Model(&Order{}).Where("buyer_id = ? AND status = ?", s.buyer(), "open").Update("cents", oneMore), 1)
		}},
		{"CreateOrderWithLines", func(s *shop) error {
			return s.db.Create(&Order{BuyerID: s.buyer(), Status: "paid", Cents: 100, Lines: make([]Line, linesEachOrder)}).Error
		}},
	}
	fleetJobs = []job{
		{"InsertForAllBuyers", func(s *shop) error {
			orders := make([]Order, s.buyers)
			for i := range orders {
				orders[i] = Order{BuyerID: int64(i + 1), Status: "paid"}
			}
			return s.db.Create(&orders).Error
		}},
		{"UpdateEveryOpenOrder", func(s *shop) error {
			return wantRows(s.db.Model(&Order{}).Where("status = ?", "open").Update("cents", oneMore), s.buyers)
		}},
		{"ScanInATransaction", func(s *shop) error {
			return s.db.Transaction(func(tx *gorm.DB) error {
				return wantRows(tx.Where("status = ?", "open").Find(new([]Order)), s.buyers)
			})
		}},
	}

	oneMore = gorm.Expr("cents + 1")
)
