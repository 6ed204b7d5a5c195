package gormplugin_test

import (
	"database/sql"
	"testing"
	"time"

	"github.com/snowshard/snowshard/gormplugin"
	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

func TestThePreviousPlainReleaseFailsAfterAnAdoption(t *testing.T) {
	type Account struct {
		ID   uint
		Name string
	}
	eachCluster(t, sharding.Config{}, func(t *testing.T, s site) {
		plain := openGORM(t, s.kind, s.direct[0], nil)
		check(t, plain.AutoMigrate(&Account{}))
		check(t, plain.Create(&Account{Name: "root"}).Error)
		check(t, migrations.Adopt(t.Context(), s.cluster, sharding.Table{Name: "accounts"}))

		for what, err := range map[string]error{
			"AutoMigrate": plain.AutoMigrate(&Account{}),
			"Count":       plain.Model(&Account{}).Count(new(int64)).Error,
			"Find":        plain.Find(&[]Account{}).Error,
			"Create":      plain.Create(&Account{Name: "admin"}).Error,
		} {
			if err == nil {
				t.Errorf("the plain release's %s succeeded", what)
			}
		}
		check(t, s.AutoMigrate(&Account{}))
		if n := s.count(t, &Account{}); n != 1 {
			t.Errorf("%d accounts, want 1", n)
		}
	})
}

func TestAutoMigrateKeepsTheDefinitionOfAnEmptyPlainTable(t *testing.T) {
	type Coupon struct {
		ID      idgen.ID `snowflake:"pk"`
		Code    string   `gorm:"size:20"`
		Percent int
		Note    string
	}
	eachMigrator(t, sharding.Config{}, func(t *testing.T, s site) {
		check(t, s.Exec("CREATE TABLE coupons (id BIGINT NOT NULL PRIMARY KEY, code VARCHAR(20), percent BIGINT, campaign INT DEFAULT 7, "+
			"CONSTRAINT one_code UNIQUE (code), CONSTRAINT sane CHECK (percent <= 100))").Error)
		check(t, s.AutoMigrate(&Coupon{}))
		check(t, s.reopen(t).AutoMigrate(&Coupon{}))
		coupon := Coupon{Code: "A", Percent: 5, Note: "added"}
		check(t, s.Create(&coupon).Error)
		if n := s.count(t, &Coupon{}); n != 1 || s.First(&Coupon{}, "campaign = 7 AND note = 'added'").Error != nil {
			t.Errorf("%d coupons are stored, and none has the table's own default", n)
		}
		for range 3 {
			wantError(t, s.Create(&Coupon{Code: "A"}).Error, "duplicate")
		}
		if s.Create(&Coupon{Code: "B", Percent: 101}).Error == nil {
			t.Error("the CHECK is gone")
		}
	})
}

func TestAForeignKeyWithNoRoomForAnIDIsAnError(t *testing.T) {
	type Stamp struct {
		ID      uint
		CrateID int32
	}
	type Crate struct {
		ID     idgen.ID `snowflake:"pk"`
		Stamps []Stamp
	}
	type Seal struct {
		ID      uint
		CrateID sql.NullInt32
		Crate   *Crate
	}
	eachSite(t, func(t *testing.T, s site) {
		s.DisableForeignKeyConstraintWhenMigrating = true
		check(t, s.AutoMigrate(&Crate{}, &Stamp{}, &Seal{}))
		wantError(t, s.Create(&Crate{Stamps: make([]Stamp, 1)}).Error, "Stamp.CrateID", "64-bit")
		wantError(t, s.Model(&Crate{ID: 1 << 40}).Association("Stamps").Append(&Stamp{}), "Stamp.CrateID")
		wantError(t, s.Create(&Seal{Crate: &Crate{}}).Error, "Seal.CrateID")
		if n := s.count(t, &Stamp{}) + s.count(t, &Seal{}) + s.count(t, &Crate{}); n != 0 {
			t.Errorf("%d rows were stored", n)
		}
	})
}

func TestCreatedBetweenRefusesARangeThatMayHoldAdoptedRows(t *testing.T) {
	type Ticket struct{ ID, Seat int64 }
	eachCluster(t, sharding.Config{}, func(t *testing.T, s site) {
		check(t, s.AutoMigrate(&Ticket{}))
		check(t, s.Create(make([]Ticket, 3)).Error)
		check(t, migrations.Adopt(t.Context(), s.cluster, sharding.Table{Name: "tickets"}))
		adopted := time.Now()
		check(t, s.Create(&Ticket{}).Error)

		var found []Ticket
		end := adopted.Add(time.Hour)
		wantRefusal(t, s.Scopes(gormplugin.CreatedBetween(adopted.Add(-time.Hour), end)).Find(&found).Error, "adopted rows")
		check(t, s.Scopes(gormplugin.CreatedBetween(adopted, end)).Find(&found).Error)
		if len(found) != 1 {
			t.Errorf("since the adoption: %v", found)
		}
	})
}

func TestAChangedColumnOfAnAdoptedTableKeepsItsRowsAndIndexes(t *testing.T) {
	type Seat struct {
		ID   int64
		Name string `gorm:"size:20;default:free"`
	}
	eachMigrator(t, sharding.Config{}, func(t *testing.T, s site) {
		for _, statement := range []string{
			"CREATE TABLE seats (id BIGINT NOT NULL PRIMARY KEY, name VARCHAR(9), line INT, place INT)",
			"CREATE UNIQUE INDEX one_place ON seats (line, place)", "INSERT INTO seats VALUES (1, 'ada', 1, 1)",
		} {
			check(t, s.Exec(statement).Error)
		}
		check(t, migrations.Adopt(t.Context(), s.cluster, sharding.Table{Name: "seats"}))
		check(t, s.Migrator().AlterColumn(&Seat{}, "Name"))
		wantError(t, s.Exec("INSERT INTO seats (line, place) VALUES (1, 1)").Error, "duplicate")
		check(t, s.Exec("INSERT INTO seats (line, place) VALUES (1, 2)").Error)
		var seats []Seat
		check(t, s.Order("id").Find(&seats).Error)
		if len(seats) != 2 || seats[0].Name != "ada" || seats[1].Name != "free" {
			t.Errorf("got %v", seats)
		}
	})
}
