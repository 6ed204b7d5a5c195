package interop

import (
	"runtime"
	"testing"

	"xorm.io/xorm"
	"xorm.io/xorm/core"
)

type xormOrder struct {
	ID     int64 `xorm:"'id' pk autoincr"`
	UserID int64 `xorm:"'user_id' index"`
	Total  int64
}

func (xormOrder) TableName() string { return "orders" }

func TestXorm(t *testing.T) {
	onBoth(t, func(s site) {
		ddl, err := xorm.NewEngineWithDB("mysql", s.dsn, core.FromDB(s.ddl))
		s.ok(err)
		db, err := xorm.NewEngineWithDB("mysql", s.dsn, core.FromDB(s.db))
		s.ok(err)
		// An engine's finalizer closes its pool, which the rest of the test shares.
		defer runtime.KeepAlive([]*xorm.Engine{ddl, db})
		s.migratesOnce(func() error { return ddl.Sync(new(xormOrder)) })
		tables, err := db.DBMetas()
		if s.ok(err); len(tables) != 1 || tables[0].Name != "orders" || len(tables[0].Columns()) != 3 || len(tables[0].Indexes) != 1 {
			s.Errorf("the tables are %v", tables)
		}

		one := xormOrder{UserID: 7, Total: 100}
		s.ok(failure(db.Insert(&one)))
		s.stored(one.ID, 100)
		var spread []xormOrder
		for _, user := range users {
			spread = append(spread, xormOrder{UserID: user, Total: user})
		}
		s.ok(failure(db.Insert(&spread)))

		s.ok(failure(db.ID(one.ID).Update(&xormOrder{Total: 200})))
		s.ok(failure(db.Where("total < ?", 3).Delete(new(xormOrder))))
		var top []xormOrder
		n, err := db.Desc("total").Limit(2).FindAndCount(&top)
		if s.ok(err); n != 7 || len(top) != 2 || top[0].Total != 200 || top[1].Total != 8 {
			s.Errorf("of %d orders, the largest are %v", n, top)
		}
	})
}
