package gormplugin_test

import (
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

type Country struct {
	ID   uint    `snowflake:"reference"`
	Name string  `gorm:"size:20;uniqueIndex"`
	Tax  float64 `gorm:"type:decimal(4,2)"`
}

type Shipment struct {
	ID        idgen.ID `snowflake:"pk"`
	CountryID uint
	Country   Country
}

func TestAReferenceTableIsMigratedWrittenAndJoined(t *testing.T) {
	type wider struct {
		ID   uint    `snowflake:"reference"`
		Name string  `gorm:"size:40;uniqueIndex;not null"`
		Tax  float64 `gorm:"type:decimal(4,2)"`
		Code string  `gorm:"size:2;default:xx;index"`
	}
	type misplaced struct {
		ID   uint
		Name string `snowflake:"reference"`
	}
	eachCluster(t, sharding.Config{CatalogTrust: 300 * time.Millisecond}, func(t *testing.T, s site) {
		wantJoined := func() {
			t.Helper()
			var shipments []Shipment
			check(t, s.Joins("Country").Find(&shipments).Error)
			if len(shipments) != 3 || shipments[0].Country.Tax != 0.25 || shipments[2].Country.Tax != 0.25 {
				t.Errorf("the join gave %+v", shipments)
			}
			const join = "SELECT * FROM shipments s JOIN countries c ON c.id = s.country_id WHERE s.id = ?"
			plan, err := s.cluster.Explain(t.Context(), join, shipments[0].ID)
			check(t, err)
			problems, err := migrations.Check(t.Context(), s.cluster)
			if check(t, err); len(plan.Steps) != 1 || problems != nil {
				t.Errorf("Check found %v, and the plan is\n%s", problems, plan)
			}
		}
		check(t, s.AutoMigrate(&Shipment{}))
		for _, name := range strings.Fields("Chile Peru Fiji") {
			shipment := Shipment{Country: Country{Name: name}}
			check(t, s.Create(&shipment).Error)
			shipment.Country.Tax = 0.25
			check(t, s.Save(&shipment.Country).Error)
		}
		wantJoined()

		view := fleet.Of(s.cluster.DB()).View
		epoch := view.Catalog().Reference("countries").Epoch
		check(t, s.AutoMigrate(&Shipment{}))
		if view.Catalog().Reference("countries").Epoch != epoch && !view.Dialect.SQLite {
			t.Error("a migration that changed nothing made the copies anew")
		}
		check(t, s.Table("countries").AutoMigrate(&wider{}))
		wantJoined()
		check(t, s.Table("countries").Migrator().DropColumn(&wider{}, "Code"))
		wantJoined()
		check(t, s.Migrator().DropTable(&Shipment{}, &Country{}))
		if view.Catalog().References != nil {
			t.Errorf("the catalog still has %v", view.Catalog().References)
		}
		wantError(t, s.AutoMigrate(&misplaced{}), "misplaced.Name", "not GORM's primary key")
	})
}
