package gormplugin_test

import (
	"slices"
	"strings"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/idgen"
)

func TestATriggerThatCouldBreakAKeyStopsNoApp(t *testing.T) {
	type Pier struct{ ID int64 }
	type Storm struct{ ID int64 }
	type Barge struct {
		ID     idgen.ID `snowflake:"pk"`
		PierID int64
		Pier   Pier
	}
	eachKeyedMigrator(t, func(t *testing.T, s site) {
		check(t, s.AutoMigrate(&Pier{}, &Storm{}))
		check(t, s.Exec("CREATE TRIGGER wrecking AFTER INSERT ON storms FOR EACH ROW BEGIN DELETE FROM piers; END").Error)
		for _, state := range []string{"new", "existing"} {
			log := &warnings{Interface: logger.Discard}
			check(t, s.Session(&gorm.Session{Logger: log}).AutoMigrate(&Barge{}))
			if !slices.ContainsFunc(log.texts, func(text string) bool { return strings.Contains(text, "the trigger wrecking") }) {
				t.Errorf("%s table: the warnings are %q", state, log.texts)
			}
		}
		check(t, s.Create(&Barge{PierID: 7}).Error)
		check(t, s.Exec("DROP TRIGGER wrecking").Error)
		check(t, s.AutoMigrate(&Barge{}))
		wantViolation(t, s.Create(&Barge{PierID: 7}).Error)
	})
}
