package speed

import (
	"testing"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/testkit/bench"
	"github.com/snowshard/snowshard/sharding"
)

type (
	// Seat has an ID and no periods.
	Seat struct {
		ID     int64 `snowflake:"pk,period=none"`
		UserID int64 `snowflake:"key" gorm:"index"`
		Cents  int64
	}
	// Purse has no ID.
	Purse struct {
		UserID int64 `snowflake:"key" gorm:"primaryKey"`
		Cents  int64
	}
)

// BenchmarkReadByKey compares tables without periods on four databases with plain GORM on one table.
func BenchmarkReadByKey(b *testing.B) {
	plain := openPlain(b, realMySQL(b))
	sharded, _ := openCluster(b, realMySQL(b), 1, sharding.Atomic)
	const users = 1000
	for _, db := range []*gorm.DB{plain, sharded} {
		seats, purses := make([]Seat, users), make([]Purse, users)
		for i := range seats {
			seats[i].UserID, purses[i].UserID = int64(i+1), int64(i+1)
		}
		check(b, db.AutoMigrate(&Seat{}, &Purse{}))
		check(b, db.Create(&seats).Error)
		check(b, db.Create(&purses).Error)
	}
	compare := func(row func() any) func(*testing.B) {
		next := 0
		read := work(func(db *gorm.DB) error { next++; return db.Where("user_id = ?", 1+next%users).First(row()).Error })
		return func(b *testing.B) { bench.Compare(b, 700, read.on(b, sharded), read.on(b, plain)) }
	}
	b.Run("NoPeriods", compare(func() any { return &Seat{} }))
	b.Run("NoID", compare(func() any { return &Purse{} }))
}
