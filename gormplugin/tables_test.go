package gormplugin_test

import (
	"errors"
	"fmt"
	"testing"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/sharding"
)

type (
	Player struct {
		ID     idgen.ID `snowflake:"pk,period=none"`
		Name   string
		Purse  *Purse
		Skills []Skill `gorm:"many2many:player_skills"`
		Titles []Skill `gorm:"many2many:player_titles"`
	}
	Purse struct {
		PlayerID idgen.ID `gorm:"primaryKey" snowflake:"key"`
		Cents    int64
	}
	Skill struct {
		ID   int64
		Name string
	}
	PlayerSkill struct {
		PlayerID idgen.ID `gorm:"primaryKey" snowflake:"parent"`
		SkillID  int64    `gorm:"primaryKey"`
	}
)

func TestModelsWithNoPeriodsOrNoID(t *testing.T) {
	// One join table has a model with tags, and the other a rule in the config.
	config := sharding.Config{Tables: []sharding.Table{{Name: "player_titles", Parent: "player_id", NoID: true}}}
	eachMigrator(t, config, func(t *testing.T, s site) {
		check(t, s.SetupJoinTable(&Player{}, "Skills", &PlayerSkill{}))
		check(t, s.AutoMigrate(&Player{}, &Purse{}))
		again, sent := record(s.DB)
		check(t, again.AutoMigrate(&Player{}, &Purse{}))
		for _, text := range sent.sql {
			if text[:5] == "ALTER" || text[:6] == "CREATE" {
				t.Errorf("a second migration ran %s", text)
			}
		}
		skills := []Skill{{Name: "run"}, {Name: "swim"}}
		check(t, s.Create(&skills).Error)
		players := make([]Player, 4)
		for i := range players {
			p := &players[i]
			*p = Player{Purse: &Purse{Cents: int64(i)}, Skills: skills, Titles: skills[:1]}
			check(t, s.Create(p).Error)
			var links int
			query := fmt.Sprintf("SELECT (SELECT COUNT(*) FROM player_skills_all WHERE player_id = %[1]d) + "+
				"(SELECT COUNT(*) FROM player_titles_all WHERE player_id = %[1]d) FROM players_all WHERE id = %[1]d", p.ID)
			check(t, s.direct[shardOf(p.ID)].QueryRow(query).Scan(&links))
			if links != 3 {
				t.Errorf("%d links lie with player %d, want 3", links, p.ID)
			}
		}
		last := players[3]
		if err := s.Create(&Purse{PlayerID: last.ID}).Error; !errors.Is(err, gorm.ErrDuplicatedKey) {
			t.Errorf("a second purse: %v", err)
		}
		check(t, s.Save(&Purse{PlayerID: last.ID, Cents: 70}).Error)
		check(t, s.Model(&last).Association("Skills").Replace(&skills[1]))
		var got Player
		check(t, s.Joins("Purse").Preload("Skills").Preload("Titles").First(&got, last.ID).Error)
		if got.Purse.Cents != 70 || len(got.Skills) != 1 || got.Skills[0] != skills[1] || len(got.Titles) != 1 {
			t.Errorf("got %+v with %+v", got, got.Purse)
		}
		// GORM would take this primary key for auto-increment. No player has these IDs.
		check(t, s.Migrator().DropConstraint(&Player{}, "Purse"))
		purses := []Purse{{PlayerID: 3}, {PlayerID: 0}, {PlayerID: 1}}
		check(t, s.Create(&purses).Error)
		check(t, s.Model(&Purse{}).Create([]map[string]any{{"player_id": 4}, {"player_id": 5}}).Error)
		if n := s.count(t, &Purse{}); n != 9 || fmt.Sprint(purses) != "[{3 0} {0 0} {1 0}]" {
			t.Errorf("%d purses, among them %v", n, purses)
		}
	})
}

type (
	Basket struct {
		ID      idgen.ID `snowflake:"pk"`
		OwnerID int64    `snowflake:"key,mutable" gorm:"index"`
		Goods   []Good
	}
	Good struct {
		ID       idgen.ID `snowflake:"pk"`
		BasketID idgen.ID `snowflake:"parent,mutable" gorm:"index"`
	}
)

func TestAMutableTagTakesEffectWithTheNextMigration(t *testing.T) {
	eachCluster(t, sharding.Config{RequirePruning: true}, func(t *testing.T, s site) {
		baskets := make([]Basket, 6)
		{
			type Basket struct {
				ID      idgen.ID `snowflake:"pk"`
				OwnerID int64    `snowflake:"key" gorm:"index"`
			}
			check(t, s.AutoMigrate(&Basket{}, &Good{}))
		}
		for i := range baskets {
			baskets[i] = Basket{OwnerID: int64(i + 1), Goods: []Good{{}}}
		}
		check(t, s.Create(&baskets).Error)
		other := s.reopen(t)
		all := s.WithContext(sharding.AllowUnpruned(t.Context())).Model(&Basket{}).Where("owner_id > 0")
		wantRefusal(t, all.Update("owner_id", 9).Error, `snowflake:"key,mutable"`)
		check(t, s.AutoMigrate(&Basket{}, &Good{}))
		for i := range baskets {
			baskets[i].OwnerID = 9
			check(t, other.Save(&baskets[i]).Error)
			check(t, other.Model(&Basket{ID: baskets[0].ID}).Association("Goods").Append(&baskets[i].Goods[0]))
		}
		var got []Basket
		check(t, s.Where("owner_id = ?", 9).Find(&got).Error)
		check(t, s.Preload("Goods").First(&baskets[0]).Error)
		if len(got) != 6 || len(baskets[0].Goods) != 6 {
			t.Errorf("got the baskets %v, and in the first %v", got, baskets[0].Goods)
		}
	})
}
