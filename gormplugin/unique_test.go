package gormplugin_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

type Subscriber struct {
	ID        idgen.ID `snowflake:"pk"`
	Email     string   `gorm:"size:50;uniqueIndex"`
	Phone     *string  `gorm:"size:20;unique"`
	Visits    int
	UpdatedAt time.Time
}

func (s site) wantSound(tb testing.TB) {
	tb.Helper()
	problems, err := migrations.Check(tb.Context(), s.cluster)
	check(tb, err)
	if problems != nil {
		tb.Errorf("Check found %v", problems)
	}
}

func wantDuplicate(tb testing.TB, err error) {
	tb.Helper()
	if !errors.Is(err, gorm.ErrDuplicatedKey) {
		tb.Errorf("got error %v, want ErrDuplicatedKey", err)
	}
}

func TestAUniqueIndexHoldsAcrossDatabases(t *testing.T) {
	eachCluster(t, sharding.Config{}, func(t *testing.T, s site) {
		check(t, s.AutoMigrate(&Subscriber{}))
		check(t, s.AutoMigrate(&Subscriber{}))
		phone := "555"
		ann := Subscriber{Email: "ann", Phone: &phone}
		check(t, s.Create(&ann).Error)
		s.wantStored(t, "subscribers", ann.ID, "email", "ann")

		// Rows without a key take turns among the databases.
		for i := range 3 {
			wantDuplicate(t, s.Create(&Subscriber{Email: "ann"}).Error)
			wantDuplicate(t, s.Create(&Subscriber{Email: "other", Phone: &phone}).Error)
			again := []Subscriber{{Email: fmt.Sprint("new", i)}, {Email: "ann", Visits: i}}
			check(t, s.Clauses(clause.OnConflict{
				Columns: []clause.Column{{Name: "email"}}, DoUpdates: clause.AssignmentColumns([]string{"visits"}),
			}).Create(&again).Error)
			skipped, found := Subscriber{Email: "ann"}, Subscriber{}
			check(t, s.Clauses(clause.OnConflict{DoNothing: true}).Create(&skipped).Error)
			check(t, s.FirstOrCreate(&found, Subscriber{Email: "ann"}).Error)
			if again[1].ID != ann.ID || skipped.ID != ann.ID || found.ID != ann.ID || found.Visits != i {
				t.Errorf("ann is %d, and the upserts and the lookup gave %d, %d and %+v", ann.ID, again[1].ID, skipped.ID, found)
			}
		}
		ann.Email = "new1"
		wantDuplicate(t, s.Save(&ann).Error)
		ann.Email = "anne"
		check(t, s.Save(&ann).Error)
		check(t, s.Create(&Subscriber{Email: "ann"}).Error)
		if n := s.count(t, &Subscriber{}); n != 5 {
			t.Errorf("there are %d rows, want 5", n)
		}
		s.wantSound(t)
	})
}

func TestAutoMigrateMakesALocalIndexARealOne(t *testing.T) {
	type Local struct {
		ID    idgen.ID `snowflake:"pk,localunique"`
		Email string   `gorm:"size:50;uniqueIndex:by_email"`
	}
	type Real struct {
		ID    idgen.ID `snowflake:"pk"`
		Email string   `gorm:"size:50;uniqueIndex:by_email"`
	}
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		s := newClusterSite(t, k, 2, sharding.Config{})
		people := s.Table("people").Session(&gorm.Session{})
		check(t, people.AutoMigrate(&Local{}))
		first, second := Local{Email: "ann"}, Local{Email: "ann"}
		check(t, errors.Join(people.Create(&first).Error, people.Create(&second).Error))

		wantRefusal(t, people.AutoMigrate(&Real{}), "'ann'", fmt.Sprint(int64(first.ID)), fmt.Sprint(int64(second.ID)))
		s.wantSound(t)
		check(t, people.Delete(&second).Error)
		check(t, people.AutoMigrate(&Real{}))
		check(t, people.AutoMigrate(&Local{})) // as an older deployment would
		for range 2 {
			wantDuplicate(t, people.Create(&Real{Email: "ann"}).Error)
		}
		s.wantSound(t)
	}, testserver.SQLite, testserver.MariaDB)
}

func TestOneDatabaseTakesOnlyIndexesThatIncludeTheKey(t *testing.T) {
	type Wallet struct {
		ID       idgen.ID `snowflake:"pk"`
		UserID   int64    `snowflake:"key" gorm:"uniqueIndex:one_each"`
		Currency string   `gorm:"size:3;uniqueIndex:one_each"`
	}
	t.Parallel()
	s := newClusterSite(t, testserver.SQLite, 3, sharding.Config{Commit: sharding.OneDatabase})
	wantRefusal(t, s.AutoMigrate(&Subscriber{}), "second database", "localunique")
	if s.Migrator().HasTable(&Subscriber{}) {
		t.Error("the refused table was made")
	}
	check(t, s.AutoMigrate(&Wallet{}))
	for user := range int64(6) {
		check(t, s.Create(&Wallet{UserID: user, Currency: "EUR"}).Error)
		check(t, s.Model(&Wallet{}).Where("user_id = ? AND currency = ?", user, "EUR").Update("currency", "USD").Error)
		wantDuplicate(t, s.Create(&Wallet{UserID: user, Currency: "USD"}).Error)
		check(t, s.Transaction(func(tx *gorm.DB) error {
			none := tx.Where("user_id = ? AND currency = ?", user, "NOK").Delete(&Wallet{})
			return errors.Join(none.Error, tx.Create(&Wallet{UserID: user, Currency: "NOK"}).Error)
		}))
	}
	s.wantSound(t)
}
