package interop

import (
	"slices"
	"testing"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/plugin/dbresolver"

	"github.com/snowshard/snowshard/gormplugin"
	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

type Order struct {
	ID     idgen.ID `snowflake:"pk"`
	UserID int64    `snowflake:"key"`
	Total  int64
}

// Report lives in a database outside the fleet.
type Report struct{ ID int64 }

func TestDBResolverBeforeOrAfterThePlugin(t *testing.T) {
	t.Parallel()
	for _, order := range []string{"before", "after"} {
		t.Run(order, func(t *testing.T) {
			k := testserver.MySQL
			s, outside := newFleet(t, k), k.Open(t, k.NewDatabase(t))
			s.ok(failure(outside.Exec("CREATE TABLE reports (id BIGINT PRIMARY KEY) SELECT 42 AS id")))
			db, err := gorm.Open(mysql.New(mysql.Config{Conn: s.db}))
			s.ok(err)
			elsewhere := []gorm.Dialector{mysql.New(mysql.Config{Conn: outside})}
			plugins := []gorm.Plugin{dbresolver.Register(dbresolver.Config{Sources: elsewhere}, &Report{}), gormplugin.New(s.cluster)}
			if order == "after" {
				slices.Reverse(plugins)
			}
			for _, plugin := range plugins {
				s.ok(db.Use(plugin))
			}

			s.migratesOnce(func() error { return db.AutoMigrate(&Order{}) })
			orders := []Order{{UserID: 1, Total: 1}, {UserID: 2, Total: 2}, {UserID: 3, Total: 3}}
			s.ok(db.Create(&orders).Error)
			for _, order := range orders {
				s.stored(int64(order.ID), order.Total)
			}
			var report Report
			s.ok(db.Find(&orders).Error)
			if s.ok(db.First(&report).Error); report.ID != 42 || len(orders) != 3 {
				t.Errorf("read %v and %v", report, orders)
			}
		})
	}
}
