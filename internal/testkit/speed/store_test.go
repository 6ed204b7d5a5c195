package speed

import (
	"cmp"
	"database/sql/driver"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

// The store is a shop whose purchases have a time and a receipt, each with an index, and whose age does not change its size.
type (
	Purchase struct {
		ID         int64     `snowflake:"pk"`
		CustomerID int64     `snowflake:"key" gorm:"index"`
		Customer   Customer  `gorm:"constraint:-"`
		CreatedAt  time.Time `gorm:"index"`
		Receipt    string    `gorm:"size:32;index"`
		Status     string    `gorm:"size:16"`
		Cents      int64
		Parts      []Part `gorm:"constraint:-"`
	}
	childPurchase struct {
		ID         int64     `snowflake:"pk"`
		CustomerID int64     `snowflake:"parent" gorm:"index"`
		CreatedAt  time.Time `gorm:"index"`
		Receipt    string    `gorm:"size:32;index"`
		Status     string    `gorm:"size:16"`
		Cents      int64
		Parts      []Part `gorm:"constraint:-;foreignKey:PurchaseID"`
	}
	Part struct {
		ID         int64  `snowflake:"pk"`
		PurchaseID int64  `snowflake:"parent" gorm:"index"`
		Product    string `gorm:"size:64"`
		Count      int
	}
)

func (childPurchase) TableName() string { return "purchases" }

const customersEachDatabase, purchasesEachCustomer, partsEachPurchase = 125, 24, 3

// tableChoice is how many physical tables a store has in each database, of purchases and of parts.
type tableChoice string

const (
	oneTable      tableChoice = "Auto"
	threeTables   tableChoice = "AutoInThreeTables"
	monthlyTables tableChoice = "Month"
)

type storeSize struct {
	databases, months int
	tables            tableChoice
}

type store struct {
	db        *gorm.DB
	customers []Customer
	purchases []Purchase // by shard
	parents   bool       // the customers are the parents of their purchases, and not their keys
	turn      int
	queue     []int // the purchases that the next jobs pick
}

// openShardedStore lives through a store's months.
func openShardedStore(tb testing.TB, config sharding.Config, database newDatabase, size storeSize) *store {
	month := func(n int) time.Time { return monthsAgo(size.months - n) }
	var behind atomic.Int64
	behind.Store(int64(time.Since(month(0))))
	config.NoRollover, config.Now = true, func() time.Time { return time.Now().Add(-time.Duration(behind.Load())) }
	ids, err := idgen.New(tb.Context(), idgen.Config{Layout: layout(), Worker: idgen.Fixed(1), Now: config.Now})
	check(tb, err)
	tb.Cleanup(func() { ids.Close() })
	config.IDs = ids
	if size.tables == monthlyTables {
		config.Tables = []sharding.Table{
			{Name: "purchases", Key: "customer_id", Period: sharding.Month}, {Name: "parts", Parent: "purchase_id", Period: sharding.Month},
		}
	}
	var connectors []driver.Connector
	cluster := open(tb, config, func() driver.Connector {
		connectors = append(connectors, database())
		return connectors[len(connectors)-1]
	}, size.databases)
	s := &store{db: openGORM(tb, cluster.DB(), cluster)}
	s.parents = slices.ContainsFunc(config.Tables, func(t sharding.Table) bool { return t.Parent == "customer_id" })
	if s.parents {
		check(tb, s.db.AutoMigrate(&Customer{}, &childPurchase{}, &Part{}))
	} else {
		check(tb, s.db.AutoMigrate(&Customer{}, &Purchase{}, &Part{}))
	}
	shards := s.addCustomers(tb, cluster, size.databases*customersEachDatabase)
	for n := range size.months {
		behind.Store(int64(time.Since(month(n).AddDate(0, 0, 1))))
		// No one TableRows gives both tables three, since there are more parts than purchases.
		if third := size.months / 3; size.tables == threeTables && n%third == third-1 && n < 2*third {
			config.TableRows = 1
			next := -1
			full := open(tb, config, func() driver.Connector { next++; return connectors[next] }, size.databases)
			check(tb, migrations.Maintain(tb.Context(), full))
			check(tb, full.Close())
		}
		check(tb, migrations.Maintain(tb.Context(), cluster))
		s.addPurchases(tb, shards, month(n), (n+1)*len(shards)*purchasesEachCustomer/size.months)
	}
	shard := func(p Purchase) int { return layout().Decode(idgen.ID(p.ID)).Shard }
	slices.SortStableFunc(s.purchases, func(a, b Purchase) int { return cmp.Compare(shard(a), shard(b)) })
	s.analyze(tb)
	return s
}

// addCustomers returns the shard of each one's purchases.
func (s *store) addCustomers(tb testing.TB, cluster *sharding.Cluster, n int) (shards []int) {
	for i := range int64(n) {
		customer := Customer{ID: i + 1, Name: fmt.Sprint("customer ", i+1)}
		if s.parents {
			id, err := cluster.NewID(tb.Context(), "customers", nil)
			check(tb, err)
			customer.ID = int64(id)
		}
		id, err := cluster.NewID(tb.Context(), "purchases", customer.ID)
		check(tb, err)
		s.customers = append(s.customers, customer)
		shards = append(shards, layout().Decode(id).Shard)
	}
	check(tb, s.db.Create(&s.customers).Error)
	return shards
}

// addPurchases makes one a second, for each customer in turn, up to a total. A customer's last is open.
func (s *store) addPurchases(tb testing.TB, shards []int, at time.Time, total int) {
	first := len(s.purchases)
	for n := first; n < total; n, at = n+1, at.Add(time.Second) {
		id, err := layout().Compose(idgen.Parts{Time: at, Shard: shards[n%len(shards)]})
		check(tb, err)
		s.purchases = append(s.purchases, s.purchase(n, int64(id), int64(id), at))
	}
	check(tb, s.db.CreateInBatches(s.purchases[first:], 2000).Error)
}

// purchase is a store's nth.
func (s *store) purchase(n int, id, firstPart int64, at time.Time) Purchase {
	customer := s.customers[n%len(s.customers)]
	p := Purchase{ID: id, CustomerID: customer.ID, CreatedAt: at, Receipt: fmt.Sprint("R", n), Status: "paid", Cents: 100}
	if n/len(s.customers) == purchasesEachCustomer-1 {
		p.Status = "open"
	}
	for part := range int64(partsEachPurchase) {
		p.Parts = append(p.Parts, Part{ID: firstPart + part, PurchaseID: id, Product: "skis", Count: 1})
	}
	return p
}

// copyTo makes a store with the same rows.
func (s *store) copyTo(tb testing.TB, db *gorm.DB) *store {
	check(tb, db.AutoMigrate(&Customer{}, &Purchase{}, &Part{}))
	check(tb, db.Create(&s.customers).Error)
	byID := slices.SortedFunc(slices.Values(s.purchases), func(a, b Purchase) int { return cmp.Compare(a.ID, b.ID) })
	check(tb, db.CreateInBatches(byID, 2000).Error)
	other := &store{db: db, customers: s.customers, purchases: s.purchases}
	other.analyze(tb)
	return other
}

// analyze gives the optimizer the statistics that it would have had in time.
func (s *store) analyze(tb testing.TB) {
	for _, table := range []string{"customers", "purchases", "parts"} {
		check(tb, s.db.Exec("ANALYZE TABLE "+table).Error)
	}
}

// enqueue chooses the purchases of n jobs. They are evenly spaced, so that even a short run gives each database its true share.
// One database's jobs come together: servers that took turns on the same cores would each find the CPU's caches cold, as the
// plain server does not, and as none would on a machine of its own.
func (s *store) enqueue(n int) {
	s.turn++
	_, offset := math.Modf(float64(s.turn) * math.Phi)
	s.queue = make([]int, n)
	for i := range s.queue {
		s.queue[i] = int((float64(i) + offset) / float64(n) * float64(len(s.purchases)))
	}
}

func (s *store) pick() *Purchase {
	if len(s.queue) == 0 {
		s.enqueue(1)
	}
	next := s.queue[0]
	s.queue = s.queue[1:]
	return &s.purchases[next]
}

func (s *store) ofACustomer() *gorm.DB {
	return s.db.Model(&Purchase{}).Where("customer_id = ?", s.pick().CustomerID)
}

// storeJob is a job with its share of a store's mix. Everywhere is set if it asks every database.
type storeJob struct {
	name       string
	share      float64
	everywhere bool
	do         func(*store) error
}

var storeJobs = []storeJob{
	{"ByID", 0.25, false, func(s *store) error { return s.db.First(&Purchase{}, s.pick().ID).Error }},
	{"ByIDWithParts", 0.15, false, func(s *store) error { return s.db.Preload("Parts").First(&Purchase{}, s.pick().ID).Error }},
	{"Newest20ByID", 0.10, false, func(s *store) error {
		return wantRows(s.ofACustomer().Order("id DESC").Limit(20).Find(new([]Purchase)), 20)
	}},
	{"Newest20ByTime", 0.10, false, func(s *store) error {
		return wantRows(s.ofACustomer().Order("created_at DESC").Limit(20).Find(new([]Purchase)), 20)
	}},
	{"Count", 0.10, false, func(s *store) error { return s.ofACustomer().Count(new(int64)).Error }},
	{"ByReceipt", 0.05, true, func(s *store) error {
		return wantRows(s.db.Where("receipt = ?", s.pick().Receipt).Find(new([]Purchase)), 1)
	}},
	{"TenSeconds", 0.02, true, func(s *store) error {
		from := s.pick().CreatedAt
		result := s.db.Where("created_at >= ? AND created_at < ?", from, from.Add(10*time.Second)).Find(new([]Purchase))
		return wantRows(result, min(max(int(result.RowsAffected), 1), 10))
	}},
	{"ByIDWithCustomer", 0.05, false, func(s *store) error { return s.db.Joins("Customer").First(&Purchase{}, s.pick().ID).Error }},
	{"UpdateByID", 0.07, false, func(s *store) error {
		return wantRows(s.db.Model(&Purchase{ID: s.pick().ID}).Update("cents", oneMore), 1)
	}},
	{"UpdateOpenPurchase", 0.03, false, func(s *store) error {
		return wantRows(s.ofACustomer().Where("status = ?", "open").Update("cents", oneMore), 1)
	}},
	{"CreateWithParts", 0.08, false, func(s *store) error {
		if s.parents {
			return s.db.Create(&childPurchase{CustomerID: s.pick().CustomerID, Status: "paid", Parts: make([]Part, partsEachPurchase)}).Error
		}
		return s.db.Create(&Purchase{CustomerID: s.pick().CustomerID, Status: "paid", Parts: make([]Part, partsEachPurchase)}).Error
	}},
}
