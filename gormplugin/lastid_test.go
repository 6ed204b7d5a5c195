package gormplugin_test

import (
	"testing"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/sharding"
)

func TestLastInsertIDIsThatOfTheRowCreated(t *testing.T) {
	eachCluster(t, sharding.Config{}, func(t *testing.T, s site) {
		check(t, s.AutoMigrate(&Note{}))
		ask := "SELECT LAST_INSERT_ID()"
		if s.Name() == "sqlite" {
			ask = "SELECT last_insert_rowid()"
		}
		check(t, s.Transaction(func(tx *gorm.DB) error {
			var last idgen.ID
			for _, note := range notes(3) {
				check(t, tx.Create(&note).Error)
				check(t, tx.Raw(ask).Scan(&last).Error)
				if last != note.ID {
					t.Errorf("%s gave %d, want %d", ask, last, note.ID)
				}
			}
			check(t, tx.Create(notes(2)).Error)
			wantRefusal(t, tx.Raw(ask).Scan(&last).Error, "not known")
			return nil
		}))
	})
}
