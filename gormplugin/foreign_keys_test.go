package gormplugin_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

type (
	Trolley struct {
		ID    idgen.ID `snowflake:"pk"`
		Loads []Load   `gorm:"constraint:OnDelete:CASCADE"`
	}
	Load struct {
		ID        idgen.ID `snowflake:"pk"`
		TrolleyID idgen.ID `snowflake:"parent"`
	}
	// Complaint lies at home.
	Complaint struct {
		ID     uint
		Text   string
		LoadID *idgen.ID
		Load   *Load `gorm:"constraint:OnUpdate:CASCADE,OnDelete:SET NULL"`
	}
)

// eachKeyedMigrator is eachMigrator with SQLite's foreign keys turned on.
func eachKeyedMigrator(t *testing.T, test func(t *testing.T, s site)) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		keyed := func(t *testing.T) site {
			s := newClusterSite(t, k, 2, sharding.Config{})
			for i := 0; i < len(s.config.Databases) && k == testserver.SQLite; i++ {
				s.config.Databases[i].DSN += "&_foreign_keys=1"
			}
			return s.reopen(t)
		}
		t.Run("root", func(t *testing.T) { test(t, keyed(t)) })
		if k != testserver.MariaDB {
			t.Run("NewDB", func(t *testing.T) { test(t, keyed(t).unscoped()) })
		}
	})
}

func wantViolation(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, gorm.ErrForeignKeyViolated) {
		t.Fatalf("got %v, want a violated foreign key", err)
	}
}

func TestAssociationsGetTheirForeignKeys(t *testing.T) {
	eachKeyedMigrator(t, func(t *testing.T, s site) {
		models, m := []any{&Trolley{}, &Load{}, &Complaint{}}, s.Migrator()
		check(t, s.AutoMigrate(models...))
		wantNoDDL(t, s, models...)
		trolley := Trolley{Loads: make([]Load, 2)}
		check(t, s.Create(&trolley).Error)
		complaint := Complaint{LoadID: &trolley.Loads[0].ID}
		check(t, s.Create(&complaint).Error)
		wantViolation(t, s.Create(&Complaint{LoadID: &trolley.ID}).Error)

		check(t, m.AlterColumn(&Complaint{}, "Text")) // which on SQLite drops the table for a copy
		check(t, s.Delete(&trolley).Error)
		complaint.LoadID = nil
		check(t, s.First(&complaint).Error)
		if n := s.count(t, &Load{}); n != 0 || complaint.LoadID != nil {
			t.Errorf("%d loads are left, and the complaint is about %v", n, complaint.LoadID)
		}
		wantViolation(t, s.Create(&Load{TrolleyID: trolley.ID}).Error)

		if strings.HasSuffix(t.Name(), "sqlite/NewDB") { // whose migrator does not say which key it means
			check(t, s.Exec("ALTER TABLE loads DROP FOREIGN KEY fk_trolleys_loads").Error)
		} else {
			check(t, m.DropConstraint(&Trolley{}, "Loads"))
		}
		if m.HasConstraint(&Trolley{}, "Loads") || !m.HasConstraint(&Complaint{}, "fk_complaints_load") {
			t.Error("HasConstraint does not tell the keys that are there")
		}
		check(t, s.Create(&Load{TrolleyID: trolley.ID}).Error)
		check(t, m.DropTable(&Load{}, &Trolley{}))
	})
}

func TestAutoMigrateAddsTheKeysThatWereLeftOutDespiteOrphans(t *testing.T) {
	eachKeyedMigrator(t, func(t *testing.T, s site) {
		earlier := s.Session(&gorm.Session{})
		earlier.DisableForeignKeyConstraintWhenMigrating = true
		check(t, earlier.AutoMigrate(&Trolley{}, &Load{}, &Complaint{}))
		trolley := Trolley{Loads: make([]Load, 1)}
		check(t, s.Create(&trolley).Error)
		check(t, s.Delete(&trolley).Error)

		check(t, s.AutoMigrate(&Trolley{}, &Load{}, &Complaint{}))
		wantViolation(t, s.Create(&Load{TrolleyID: trolley.ID}).Error)
		wantViolation(t, s.Create(&Complaint{LoadID: &trolley.ID}).Error)
		problems, err := migrations.Check(t.Context(), s.cluster)
		if err != nil || len(problems) != 1 || problems[0].Kind != migrations.Orphan ||
			!strings.Contains(problems[0].Detail, trolley.ID.String()) {
			t.Errorf("got %v, %v", problems, err)
		}
	})
}

func TestAKeyThatCannotBeEnforcedIsWarnedOfOnNewAndOldTables(t *testing.T) {
	type Depot struct {
		ID   idgen.ID `snowflake:"pk"`
		Town string   `gorm:"size:20"`
	}
	type Van struct {
		ID    idgen.ID `snowflake:"pk"`
		Base  string   `gorm:"size:20"`
		Depot Depot    `gorm:"foreignKey:Base;references:Town"`
	}
	eachKeyedMigrator(t, func(t *testing.T, s site) {
		for _, state := range []string{"new", "existing"} {
			log := &warnings{Interface: logger.Discard}
			check(t, s.Session(&gorm.Session{Logger: log}).AutoMigrate(&Van{}))
			if !slices.ContainsFunc(log.texts, func(text string) bool { return strings.Contains(text, "fk_vans_depot") }) {
				t.Errorf("%s tables: the warnings are %q", state, log.texts)
			}
		}
		check(t, s.Create(&Van{Base: "Ely"}).Error)
	})
}

func TestAKeyOnAColumnThatTakesNoIndexStopsNoApp(t *testing.T) {
	type Port struct {
		Code string `gorm:"primaryKey;size:10"`
	}
	type Ferry struct {
		ID   idgen.ID `snowflake:"pk"`
		Home string   `gorm:"type:text"`
		Port Port     `gorm:"foreignKey:Home"`
	}
	t.Parallel()
	s := newClusterSite(t, testserver.MySQL, 2, sharding.Config{})
	for range 2 { // for a new table, and for one that is there
		check(t, s.AutoMigrate(&Ferry{}))
		wantViolation(t, s.Create(&Ferry{Home: "Ely"}).Error)
		check(t, s.Migrator().DropConstraint(&Ferry{}, "Port"))
	}
}
