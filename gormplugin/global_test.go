package gormplugin_test

import (
	"strings"
	"testing"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/sharding"
)

func TestAutoMigrateMakesTheTaggedIndexesGlobal(t *testing.T) {
	type before struct {
		ID       idgen.ID `snowflake:"pk"`
		Tracking string   `gorm:"size:20;index" snowflake:"global"`
		Carrier  string   `gorm:"size:20;index"`
	}
	type after struct {
		ID       idgen.ID `snowflake:"pk"`
		Tracking string   `gorm:"size:20;index" snowflake:"global"`
		Carrier  string   `gorm:"size:20;index" snowflake:"global"`
		Depot    int      `gorm:"index;default:4" snowflake:"global"`
	}
	type unindexed struct {
		ID   idgen.ID `snowflake:"pk"`
		Code int      `snowflake:"global"`
	}
	eachCluster(t, sharding.Config{}, func(t *testing.T, s site) {
		wantLookup := func(column string, value any, want bool) {
			t.Helper()
			plan, err := s.cluster.Explain(t.Context(), "SELECT * FROM parcels WHERE "+column+" = ?", value)
			check(t, err)
			var n int64
			check(t, s.Table("parcels").Where(column+" = ?", value).Count(&n).Error)
			if strings.Contains(plan.Tree, "entries of idx_parcels_"+column) != want || n != 2 {
				t.Errorf("%d rows were found by the plan\n%s", n, plan)
			}
		}
		check(t, s.Table("parcels").AutoMigrate(&before{}))
		for range 2 {
			check(t, s.Table("parcels").Create(&before{Tracking: "t", Carrier: "c"}).Error)
		}
		wantLookup("tracking", "t", true)
		wantLookup("carrier", "c", false)
		check(t, s.Table("parcels").AutoMigrate(&after{}))
		wantLookup("carrier", "c", true)
		wantLookup("depot", 4, true)

		db, sent := record(s.DB)
		check(t, db.Table("parcels").AutoMigrate(&after{}))
		if all := strings.Join(sent.sql, "\n"); strings.Contains(all, "DROP INDEX") {
			t.Errorf("a second migration sent\n%s", all)
		}
		wantError(t, s.AutoMigrate(&unindexed{}), "unindexed.Code", "has no index")
	})
}
