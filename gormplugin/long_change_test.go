package gormplugin_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

type Reading struct {
	ID    int64 `snowflake:"pk"`
	Level int32
}

type widerReading struct {
	ID    int64 `snowflake:"pk"`
	Level int64
}

func (widerReading) TableName() string { return "readings" }

type Ping struct {
	ID   int64  `snowflake:"pk,period=day"`
	Code string `gorm:"size:9;uniqueIndex"`
}

type Sensor struct{ ID int64 }

type Alarm struct {
	ID int64 `snowflake:"pk"`
}

func waitUntil(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestALongMigrationHoldsUpNoStartNoRolloverAndNoOtherTable(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		var days atomic.Int64
		now := func() time.Time { return time.Now().AddDate(0, 0, int(days.Load())) }
		s := newClusterSite(t, k, 2, sharding.Config{Now: now})
		check(t, s.AutoMigrate(&Reading{}, &Ping{}))
		atHome := func(query string) (answer string) {
			_ = s.direct[0].QueryRow(query).Scan(&answer) // empty if there is no row
			return answer
		}

		// An open transaction keeps the change from its end.
		open := s.Begin()
		defer open.Rollback()
		check(t, open.Create(&Reading{}).Error)
		migrated := make(chan error, 1)
		go func() { migrated <- s.AutoMigrate(&widerReading{}, &Ping{}) }()
		waitUntil(t, "the change runs", func() bool { return strings.Contains(atHome("SELECT body FROM snowshard_catalog"), `"altering"`) })

		patient, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		other := s.reopen(t).WithContext(patient)
		check(t, other.AutoMigrate(&Reading{}, &Ping{}))
		check(t, other.AutoMigrate(&Sensor{}, &Reading{}, &Alarm{}))
		for range 2 {
			tomorrow := "pings_" + now().UTC().AddDate(0, 0, 2).Format("20060102")
			days.Add(1)
			waitUntil(t, tomorrow+" is made", func() bool { return atHome("SHOW TABLES LIKE '"+tomorrow+"'") != "" })
		}
		select {
		case err := <-migrated:
			t.Fatalf("the change did not wait: %v", err)
		default:
		}
		check(t, open.Commit().Error)
		check(t, <-migrated)
		check(t, s.Exec("UPDATE readings SET level = 5000000000").Error)
	}, testserver.MySQL, testserver.MariaDB)
}

func TestAMigrationWithNothingToDoWaitsForNoLock(t *testing.T) {
	eachCluster(t, sharding.Config{}, func(t *testing.T, s site) {
		check(t, s.AutoMigrate(&Reading{}, &Ping{}, &Sensor{}))
		f, ctx := fleet.Of(s.cluster.DB()), t.Context()
		for _, table := range []string{"readings", "pings", "sensors"} {
			_, unlock, err := ddl.LockTable(ctx, f, table)
			check(t, err)
			defer unlock()
		}
		check(t, ddl.Locked(ctx, f, func(context.Context, *ddl.Coordinator) error {
			patient, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			return s.WithContext(patient).AutoMigrate(&Reading{}, &Ping{}, &Sensor{})
		}))
	})
}

func TestRenameTableTakesAShardedTable(t *testing.T) {
	eachMigrator(t, sharding.Config{}, func(t *testing.T, s site) {
		check(t, s.reopen(t).AutoMigrate(&Ping{}))
		check(t, s.Exec("INSERT INTO pings (code) VALUES ('a'), ('b')").Error)
		check(t, s.Migrator().RenameTable(&Ping{}, "old_pings"))
		var n int64
		check(t, s.Table("old_pings").Count(&n).Error)
		if n != 2 || s.Migrator().HasTable(&Ping{}) {
			t.Errorf("old_pings has %d rows, or pings is still there", n)
		}
		check(t, s.Migrator().RenameTable("old_pings", &Ping{}))
		check(t, s.reopen(t).AutoMigrate(&Ping{}))
		wantError(t, s.Create(&Ping{Code: "a"}).Error, "duplicate")
	})
}
