package gormplugin_test

import (
	"fmt"
	"testing"

	"gorm.io/gorm/clause"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

type Setting struct {
	ID     idgen.ID `snowflake:"pk,localunique"`
	UserID int64    `snowflake:"key" gorm:"uniqueIndex:one_each"`
	Name   string   `gorm:"size:20;uniqueIndex:one_each"`
	Value  string
	Origin string `gorm:"size:20;default:(lower('DB'))"`
}

func TestAnUpsertTakesTheIDOfTheRowThatItMeets(t *testing.T) {
	target := []clause.Column{{Name: "user_id"}, {Name: "name"}}
	eachSite(t, func(t *testing.T, s site) {
		check(t, s.AutoMigrate(&Setting{}))
		for name, c := range map[string]struct {
			clause clause.Expression
			value  string
		}{
			"nothing": {clause.OnConflict{DoNothing: true}, "old"},
			"ignore":  {clause.Insert{Modifier: map[bool]string{true: "OR IGNORE", false: "IGNORE"}[s.kind == testserver.SQLite]}, "old"},
			"update":  {clause.OnConflict{Columns: target, DoUpdates: clause.AssignmentColumns([]string{"value"})}, "new"},
			"all":     {clause.OnConflict{Columns: target, UpdateAll: true}, "new"},
		} {
			t.Run(name, func(t *testing.T) {
				var old, fresh []Setting
				for user := range int64(450) {
					if user%2 == 0 {
						old = append(old, Setting{UserID: user, Name: name, Value: "old", Origin: fmt.Sprint(user)})
					}
					fresh = append(fresh, Setting{UserID: user, Name: name, Value: "new"})
				}
				fresh = append(fresh, fresh[2], fresh[3]) // twice in one statement
				check(t, s.Create(&old).Error)
				check(t, s.Clauses(c.clause).Create(&fresh[0]).Error)
				check(t, s.Clauses(c.clause).Create(fresh[1:]).Error)
				for _, got := range fresh {
					s.wantStored(t, "settings", got.ID, "user_id", got.UserID)
					if got.UserID%2 == 0 {
						s.wantStored(t, "settings", got.ID, "value", c.value)
					}
					if got.Origin != "" {
						s.wantStored(t, "settings", got.ID, "origin", got.Origin)
					}
				}
			})
		}
	})
}

func TestAnUpsertThatMeetsAnUndeclaredIndexLeavesNoFalseID(t *testing.T) {
	type Coupon struct {
		ID   idgen.ID `snowflake:"pk,unsharded"`
		Code string   `gorm:"size:20"`
		Uses int
	}
	eachSite(t, func(t *testing.T, s site) {
		check(t, s.AutoMigrate(&Coupon{}))
		check(t, s.Exec("CREATE UNIQUE INDEX by_code ON coupons (code)").Error)
		first := Coupon{Code: "a"}
		check(t, s.Create(&first).Error)

		skipped := []Coupon{{Code: "a"}, {Code: "b"}}
		check(t, s.Clauses(clause.OnConflict{DoNothing: true}).Create(&skipped).Error)
		if skipped[0].ID != 0 || skipped[1].ID == 0 {
			t.Errorf("only the second was written, but the structs are %v", skipped)
		}

		update := clause.OnConflict{DoUpdates: clause.AssignmentColumns([]string{"uses"})}
		again := Coupon{Code: "a", Uses: 5}
		wantRefusal(t, s.Clauses(update).Create(&again).Error, "Coupon.ID", "OnConflict.Columns")
		var read Coupon
		check(t, s.First(&read, first.ID).Error)
		if read != first || again.ID != 0 {
			t.Errorf("after the refusal the row is %v and the struct %v", read, again)
		}

		update.Columns = []clause.Column{{Name: "code"}}
		check(t, s.Clauses(update).Create(&again).Error)
		if again.ID != first.ID {
			t.Errorf("the struct has ID %d, its row %d", again.ID, first.ID)
		}
	})
}

func TestSavingChildrenCostsNoExtraStatement(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		migrateBlog(t, s)
		author := Author{}
		check(t, s.Create(&author).Error)
		db, log := record(s.DB)
		check(t, db.Create(&Post{AuthorID: author.ID, Comments: make([]Comment, 3)}).Error)
		if len(log.sql) != 2 {
			t.Errorf("want two INSERTs, got %q", log.sql)
		}
	})
}

// Under clientFoundRows, an upsert that meets an equal row counts 1, as an insert does.
func TestClientFoundRowsLeavesNoFalseID(t *testing.T) {
	type Seat struct {
		ID     idgen.ID `snowflake:"pk,localunique"`
		HallID idgen.ID `snowflake:"parent"`
		Number int
	}
	type Hall struct {
		ID    idgen.ID `snowflake:"pk"`
		Seats []Seat
	}
	t.Parallel()
	s := newClusterSite(t, testserver.MariaDB, 1, sharding.Config{})
	s.config.Databases[0].DSN += "&clientFoundRows=true"
	s = s.reopen(t)
	check(t, s.AutoMigrate(&Hall{}, &Seat{}))
	ddl := migrations.DB(s.cluster)
	_, err := ddl.Exec("CREATE UNIQUE INDEX by_number ON seats (hall_id, number)")
	check(t, err)
	hall := Hall{Seats: []Seat{{Number: 1}}}
	check(t, s.Create(&hall).Error)

	hall.Seats = []Seat{{Number: 1}}
	wantRefusal(t, s.Save(&hall).Error, "Seat.ID")
	result, err := ddl.Exec("INSERT INTO seats (hall_id, number) VALUES (?, 1) ON DUPLICATE KEY UPDATE number = 1", hall.ID)
	check(t, err)
	if id, _ := result.LastInsertId(); id != 0 {
		t.Errorf("LastInsertId is %d, which no row has", id)
	}
}
