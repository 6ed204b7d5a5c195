package gormplugin_test

import (
	"reflect"
	"testing"

	"github.com/snowshard/snowshard/gormplugin"
	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

func TestBadTagsNameTheModelAndField(t *testing.T) {
	type Typo struct {
		ID idgen.ID `snowflake:"pkk"`
	}
	type Option struct {
		ID idgen.ID `snowflake:"pk,period=week"`
	}
	type Misplaced struct {
		ID idgen.ID `gorm:"snowflake:pk"`
	}
	type Narrow struct {
		ID int32 `snowflake:"pk"`
	}
	type Shrunk struct {
		ID int64 `snowflake:"pk" gorm:"size:32"`
	}
	type Text struct {
		ID string `snowflake:"pk"`
	}
	type NotPrimary struct {
		ID int64
		No int64 `snowflake:"pk"`
	}
	type ReadOnly struct {
		ID int64 `snowflake:"pk" gorm:"->"`
	}
	type KeyAlone struct {
		ID     int64
		UserID int64 `snowflake:"key"`
	}
	type TwoKeys struct {
		ID   int64 `snowflake:"pk"`
		A, B int64 `snowflake:"key"`
	}
	type NarrowParent struct {
		ID     int64  `snowflake:"pk"`
		PostID uint32 `snowflake:"parent"`
	}
	type KeyAtHome struct {
		ID     int64 `snowflake:"pk,unsharded"`
		UserID int64 `snowflake:"key"`
	}
	type PeriodAtHome struct {
		ID int64 `snowflake:"pk,unsharded,period=day"`
	}
	type OptionOnKey struct {
		ID     int64 `snowflake:"pk"`
		UserID int64 `snowflake:"key,period=day"`
	}
	s := newPlainSite(t, testserver.SQLite)
	for model, words := range map[any][]string{
		&Typo{}:         {"Typo.ID", "pkk"},
		&Option{}:       {"Option.ID", "period=week"},
		&Misplaced{}:    {"Misplaced.ID", "malformed"},
		&Narrow{}:       {"Narrow.ID", "64-bit"},
		&Shrunk{}:       {"Shrunk.ID", "64-bit"},
		&Text{}:         {"Text.ID", "64-bit"},
		&NotPrimary{}:   {"NotPrimary.No", "primaryKey"},
		&ReadOnly{}:     {"ReadOnly.ID", "does not write"},
		&KeyAlone{}:     {"KeyAlone.UserID", "pk"},
		&TwoKeys{}:      {"TwoKeys.B", "already"},
		&NarrowParent{}: {"NarrowParent.PostID", "64-bit"},
		&KeyAtHome{}:    {"KeyAtHome.UserID", "unsharded"},
		&PeriodAtHome{}: {"PeriodAtHome.ID", "unsharded"},
		&OptionOnKey{}:  {"OptionOnKey.UserID", "after pk"},
	} {
		t.Run(reflect.TypeOf(model).Elem().Name(), func(t *testing.T) {
			wantError(t, s.AutoMigrate(&Note{}, model), words...)
			wantError(t, s.Create(model).Error, words...)
		})
	}
	if s.Migrator().HasTable(&Note{}) {
		t.Error("a table was made before the tags were checked")
	}
}

func TestAGeneratorsIDsAreInItsOwnShard(t *testing.T) {
	k := testserver.SQLite
	db := openGORM(t, k, k.Open(t, k.NewDatabase(t)), newGenerator(t, 19))
	check(t, db.AutoMigrate(&Note{}))
	all := notes(5)
	check(t, db.Create(&all[0]).Error)
	check(t, db.Create(all[1:]).Error)
	for i, n := range all {
		if shardOf(n.ID) != 19 || i > 0 && n.ID <= all[i-1].ID {
			t.Errorf("row %d has ID %d, in shard %d", i, n.ID, shardOf(n.ID))
		}
	}
}

func TestANilSourceIsRefused(t *testing.T) {
	k := testserver.SQLite
	db := openGORM(t, k, k.Open(t, k.NewDatabase(t)), nil)
	for _, source := range []idgen.Source{nil, (*idgen.Generator)(nil), (*sharding.Cluster)(nil)} {
		wantError(t, db.Use(gormplugin.New(source)), "nil")
	}
}
