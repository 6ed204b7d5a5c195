package reshard_test

import (
	"testing"

	"gorm.io/driver/mysql"
	"gorm.io/driver/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/gormplugin"
	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations/reshard"
)

func (s *site) gorm(pool gorm.ConnPool) *gorm.DB {
	dialector := mysql.New(mysql.Config{Conn: pool})
	if s.kind == testserver.SQLite {
		dialector = sqlite.New(sqlite.Config{Conn: pool})
	}
	db, err := gorm.Open(dialector, &gorm.Config{Logger: logger.Discard})
	s.ok(err)
	return db
}

func unshardTagged(t *testing.T, on servers) {
	type Item struct {
		ID      idgen.ID `snowflake:"pk"`
		OrderID idgen.ID `snowflake:"parent" gorm:"index"`
	}
	type Order struct {
		ID    idgen.ID `snowflake:"pk"`
		Code  string   `gorm:"size:20;uniqueIndex"`
		Items []Item   `gorm:"constraint:OnDelete:CASCADE"`
	}
	s := unopened(t, on).reopen()
	app := s.reopen()
	db := s.gorm(app.db)
	s.ok(db.Use(gormplugin.New(app.cluster)))
	s.ok(db.AutoMigrate(&Order{}, &Item{}))
	create := func(code string) { s.ok(db.Create(&Order{Code: code, Items: make([]Item, 2)}).Error) }
	create("before")
	s.ok(reshard.Unshard(ctx, s.cluster, "orders", "items"))
	create("unaware")
	create("aware")
	s.ok(db.AutoMigrate(&Order{}, &Item{}))
	id, err := app.cluster.NewID(ctx, "orders", nil)
	s.ok(err)
	s.ok(db.Create(&Order{ID: id, Code: "preset"}).Error)
	s.wantOnlyPlain("items", "orders")

	// The release from before the library finds its schema, and is given IDs.
	{
		type Item struct {
			ID      int64
			OrderID int64 `gorm:"index"`
		}
		type Order struct {
			ID    int64
			Code  string `gorm:"size:20;uniqueIndex"`
			Items []Item `gorm:"constraint:OnDelete:CASCADE"`
		}
		plain := s.gorm(s.direct("db0"))
		s.ok(plain.AutoMigrate(&Order{}, &Item{}))
		s.ok(plain.Create(&Order{Code: "plain", Items: make([]Item, 2)}).Error)
	}
	s.want("aware 2\nbefore 2\nplain 2\npreset 0\nunaware 2",
		"SELECT code, COUNT(items.id) FROM orders LEFT JOIN items ON order_id = orders.id GROUP BY code ORDER BY code")
}
