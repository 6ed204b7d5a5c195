package speed

import (
	"fmt"
	"testing"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/testkit/bench"
	"github.com/snowshard/snowshard/sharding"
)

type (
	// Member has a unique index whose entries lie in any database.
	Member struct {
		ID    int64  `snowflake:"pk"`
		Email string `gorm:"size:100;uniqueIndex"`
	}
	// Balance has one that includes the key.
	Balance struct {
		ID       int64  `snowflake:"pk"`
		UserID   int64  `snowflake:"key" gorm:"uniqueIndex:one_each"`
		Currency string `gorm:"size:3;uniqueIndex:one_each"`
	}
)

// BenchmarkUnique compares twelve months on four databases with plain GORM on one table with the same indexes.
func BenchmarkUnique(b *testing.B) {
	plain := openPlain(b, realMySQL(b))
	sharded, _ := openCluster(b, realMySQL(b), 12, sharding.Atomic)
	const stored = 1000
	email := func(n int) string { return fmt.Sprintf("user%d@example.com", n) }
	for _, db := range []*gorm.DB{plain, sharded} {
		members := make([]Member, stored)
		for i := range members {
			members[i].Email = email(i)
		}
		check(b, db.AutoMigrate(&Member{}, &Balance{}))
		check(b, db.Create(&members).Error)
	}
	next := stored
	compare := func(times int, w work) func(*testing.B) {
		return func(b *testing.B) { bench.Compare(b, times, w.on(b, sharded), w.on(b, plain)) }
	}
	b.Run("Create", compare(100, func(db *gorm.DB) error { next++; return db.Create(&Member{Email: email(next)}).Error }))
	b.Run("CreateWithKey", compare(100, func(db *gorm.DB) error {
		next++
		return db.Create(&Balance{UserID: int64(next), Currency: "EUR"}).Error
	}))
	b.Run("Lookup", compare(700, func(db *gorm.DB) error { next++; return db.First(&Member{}, "email = ?", email(next%stored)).Error }))
}
