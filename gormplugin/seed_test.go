package gormplugin_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

type Keeper struct {
	ID   uint64 `snowflake:"pk"`
	Name string
	Pets []Beast `gorm:"foreignKey:OwnerID"`
}

type Beast struct {
	ID      uint64 `snowflake:"pk"`
	OwnerID uint64 `snowflake:"parent"`
	Meals   []Meal
}

type Meal struct {
	ID      uint64 `snowflake:"pk"`
	BeastID uint64 `snowflake:"parent"`
}

func TestSeedsPresetSmallIDs(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		// A step that waited for other processes would run out of time.
		config := sharding.Config{CatalogTrust: time.Hour}
		if k == testserver.MariaDB {
			config.Layout = idgen.Compact()
		}
		s := newClusterSite(t, k, 3, config)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		s.DB = s.WithContext(ctx)
		check(t, s.AutoMigrate(&Keeper{}, &Beast{}, &Meal{}))
		seeded := []Keeper{
			{ID: 1, Pets: []Beast{{ID: 1, Meals: []Meal{{ID: 1}, {}}}, {ID: 2}, {ID: 3}}},
			{ID: 2, Pets: []Beast{{ID: 4, Meals: []Meal{{}, {ID: 2}}}, {}}},
			{Pets: []Beast{{ID: 5, Meals: []Meal{{ID: 3}, {ID: 4}}}}},
		}
		for _, keeper := range seeded {
			check(t, s.Create(&keeper).Error)
			var found Keeper
			check(t, s.reopen(t).Preload("Pets.Meals").First(&found, keeper.ID).Error)
			if len(found.Pets) != len(keeper.Pets) || len(found.Pets[0].Meals) != 2 {
				t.Errorf("found %+v, want %+v", found, keeper)
			}
			home, err := s.cluster.Locate("keepers", idgen.ID(keeper.ID))
			check(t, err)
			for _, meal := range keeper.Pets[0].Meals {
				if at, err := s.cluster.Locate("meals", idgen.ID(meal.ID)); err != nil || at.Database != home.Database {
					t.Errorf("meal %d lies in %v, %v, and its keeper in %v", meal.ID, at, err, home)
				}
			}
			found.Name = "saved"
			check(t, s.Session(&gorm.Session{FullSaveAssociations: true}).Save(&found).Error)
		}
		for _, row := range []any{&Keeper{ID: 1}, &Beast{ID: 1, OwnerID: 1}, &Beast{ID: 1, OwnerID: 2}, &Meal{ID: 3, BeastID: 1}} {
			if err := s.Create(row).Error; !errors.Is(err, gorm.ErrDuplicatedKey) {
				t.Errorf("%+v again: %v", row, err)
			}
		}
	})
}
