package gormplugin_test

import (
	"database/sql"
	"testing"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/sharding"
)

type entry struct {
	ID      idgen.ID `snowflake:"pk"`
	UserID  *int64   `snowflake:"key"`
	OrderID idgen.ID `snowflake:"parent"`
}

func TestNoSQLTextControlsTheDriver(t *testing.T) {
	eachCluster(t, sharding.Config{}, func(t *testing.T, s site) {
		for _, table := range []string{"spread", "commit"} {
			check(t, s.Table(table).AutoMigrate(&entry{}))
			for _, db := range []*gorm.DB{s.DB, s.Session(&gorm.Session{PrepareStmt: true})} {
				var first, second entry
				check(t, db.Transaction(func(tx *gorm.DB) error {
					check(t, tx.Table(table).Create(&first).Error)
					return tx.Table(table).Create(&second).Error
				}))
				if shardOf(first.ID) != shardOf(second.ID) {
					t.Errorf("one transaction spread %d and %d over two shards", first.ID, second.ID)
				}
			}
		}
		check(t, s.Migrator().DropTable("commit"))
		tx := s.Begin()
		check(t, tx.Exec("DELETE FROM spread").Error)
		wantError(t, tx.Exec("SNOWSHARD COMMIT").Error, "syntax")
		check(t, tx.Rollback().Error)
		var n int64
		check(t, s.Table("spread").Count(&n).Error)
		if n != 4 {
			t.Errorf("%d rows are left after the rollback, want 4", n)
		}
	})
}

func TestNewIDSteersByANamedKeyBesideAParent(t *testing.T) {
	eachCluster(t, sharding.Config{}, func(t *testing.T, s site) {
		check(t, s.AutoMigrate(&entry{}))
		for user := range int64(9) {
			id, err := s.cluster.NewID(t.Context(), "entries", sql.Named("user_id", user))
			check(t, err)
			check(t, s.Create(&entry{ID: id, UserID: &user}).Error)
			for _, parent := range []any{id, sql.Named("order_id", id)} {
				child, err := s.cluster.NewID(t.Context(), "entries", parent)
				check(t, err)
				if shardOf(child) != shardOf(id) {
					t.Errorf("%d does not share the shard of its parent %d", child, id)
				}
			}
		}
		_, err := s.cluster.NewID(t.Context(), "entries", sql.Named("id", 1))
		wantRefusal(t, err, "neither the table's key nor its parent")
	})
}
