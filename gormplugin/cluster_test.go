package gormplugin_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/gormplugin"
	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

func TestAGORMThatIsNotOnTheClusterIsRefused(t *testing.T) {
	s := newClusterSite(t, testserver.SQLite, 2, sharding.Config{})
	wantError(t, openGORM(t, s.kind, s.direct[0], nil).Use(gormplugin.New(s.cluster)), "cluster.DB()")
}

func TestSpreadRowsShareAShardWithinATransaction(t *testing.T) {
	eachCluster(t, sharding.Config{}, func(t *testing.T, s site) {
		check(t, s.AutoMigrate(&Named{}))
		for name, db := range map[string]*gorm.DB{"plain": s.DB, "prepared": s.Session(&gorm.Session{PrepareStmt: true})} {
			used := map[int]bool{}
			for range 6 {
				rows := make([]Named, 5)
				check(t, db.Transaction(func(tx *gorm.DB) error {
					return errors.Join(tx.Create(&rows[0]).Error, tx.Create(rows[1:4]).Error, tx.Create(&rows[4]).Error)
				}))
				shard := shardOf(idgen.ID(rows[0].ID))
				used[shard] = true
				if slices.ContainsFunc(rows, func(r Named) bool { return shardOf(idgen.ID(r.ID)) != shard }) {
					t.Errorf("%s: one transaction's rows are in several shards: %v", name, rows)
				}
			}
			if len(used) != 3 {
				t.Errorf("%s: six transactions used the shards %v, want all three", name, used)
			}
		}
	})
}

func TestRowsWithoutTagsGetTheirOwnIDs(t *testing.T) {
	type Event struct {
		ID     uint64
		UserID int64
	}
	config := sharding.Config{Tables: []sharding.Table{{Name: "events", Key: "user_id"}}}
	eachCluster(t, config, func(t *testing.T, s site) {
		check(t, s.AutoMigrate(&Event{}))
		var events []Event
		var entries []map[string]any
		for user := range int64(9) {
			events, entries = append(events, Event{UserID: user}), append(entries, map[string]any{"user_id": user})
		}
		check(t, s.Create(&events).Error)
		check(t, s.Table("events").Create(entries[0]).Error)
		check(t, s.Table("events").Create(entries[1:]).Error)
		for user := range events {
			s.wantStored(t, "events", idgen.ID(events[user].ID), "user_id", user)
			s.wantStored(t, "events", idgen.ID(entries[user]["@id"].(int64)), "user_id", user)
		}
	})
}

func TestKeysOfEveryKindSteerAsLookupsDo(t *testing.T) {
	type Visit struct {
		ID     idgen.ID `snowflake:"pk"`
		Tenant *string  `snowflake:"key" gorm:"size:20;default:guest"`
	}
	type Login struct {
		ID     idgen.ID `snowflake:"pk"`
		UserID uint16   `snowflake:"key"`
	}
	eachCluster(t, sharding.Config{}, func(t *testing.T, s site) {
		check(t, s.AutoMigrate(&Visit{}, &Login{}))
		for i := range 9 {
			tenant := fmt.Sprint("tenant", i)
			visit, login := Visit{Tenant: &tenant}, Login{UserID: uint16(i)}
			check(t, errors.Join(s.Create(&visit).Error, s.Create(&login).Error))
			check(t, s.Take(&Visit{}, "tenant = ?", tenant).Error)
			check(t, s.Take(&Login{}, "user_id = ?", fmt.Sprint(i)).Error)
		}
		check(t, s.Create(&Visit{}).Error)
		check(t, s.Take(&Visit{}, "tenant = ?", "guest").Error)
		wantRefusal(t, s.Model(&Login{}).Create(map[string]any{"user_id": gorm.Expr("1 + 1")}).Error, "Login.UserID")
	})
}

func TestARowCannotBeMovedByItsKey(t *testing.T) {
	eachCluster(t, sharding.Config{}, func(t *testing.T, s site) {
		check(t, s.AutoMigrate(&Note{}))
		all := notes(9)
		check(t, s.Create(&all).Error)
		x := all[0]
		elsewhere := all[slices.IndexFunc(all, func(n Note) bool { return shardOf(n.ID) != shardOf(x.ID) })]
		wantRefusal(t, s.Model(&Note{ID: x.ID}).Updates(Note{UserID: elsewhere.UserID, Text: "moved"}).Error)
		wantRefusal(t, s.Save(&Note{ID: x.ID, UserID: elsewhere.UserID, Text: "moved"}).Error)
		wantRefusal(t, s.Create(&Note{ID: x.ID + 1000, UserID: elsewhere.UserID}).Error)
		s.wantStored(t, "notes", x.ID, "text", x.Text)
		check(t, s.Model(&x).Update("user_id", x.UserID).Error)
	})
}

func TestOneOfManyWritersOfAnIDSucceeds(t *testing.T) {
	eachCluster(t, sharding.Config{}, func(t *testing.T, s site) {
		check(t, s.AutoMigrate(&Note{}))
		note := Note{UserID: 1}
		check(t, s.Session(&gorm.Session{DryRun: true}).Create(&note).Error)
		db, _ := record(s.DB)
		errs := make([]error, 16)
		var all sync.WaitGroup
		for i := range errs {
			all.Go(func() { errs[i] = db.Create(&Note{ID: note.ID, UserID: 1}).Error })
		}
		all.Wait()
		errs = slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, gorm.ErrDuplicatedKey) })
		if len(errs) != 1 || errs[0] != nil {
			t.Errorf("want one success beside the duplicates, got %v", errs)
		}
	})
}

func TestOneConnectionServesManyScans(t *testing.T) {
	eachCluster(t, shopConfig(t, today.AddDate(0, -11, 0)), func(t *testing.T, s site) {
		check(t, s.AutoMigrate(&Note{}))
		check(t, s.Create(notes(30)).Error)
		s.cluster.DB().SetMaxOpenConns(1)
		var all sync.WaitGroup
		for range 20 {
			all.Go(func() {
				var found []Note
				if err := s.Order("text").Find(&found).Error; err != nil || len(found) != 30 {
					t.Errorf("found %d rows, error %v", len(found), err)
				}
			})
		}
		all.Wait()
	})
}

func TestCreatedBetweenSelectsByTheIDsTime(t *testing.T) {
	test := func(t *testing.T, s site) {
		check(t, s.AutoMigrate(&Named{}))
		from, to := time.Date(2026, time.January, 10, 0, 0, 0, 0, time.UTC), time.Date(2026, time.March, 1, 0, 0, 0, 0, time.UTC)
		for i, at := range []time.Time{opening, from.Add(-time.Millisecond), from, from.AddDate(0, 1, 0), to.Add(-time.Millisecond), to} {
			id, err := idgen.Classic().Compose(idgen.Parts{Time: at, Shard: i % 3, Worker: 31 * (i % 2)})
			check(t, err)
			check(t, s.Create(&Named{ID: serial(id), Text: fmt.Sprint(i)}).Error)
		}
		between := gormplugin.CreatedBetween(from, to)
		for name, query := range map[string]*gorm.DB{
			"model":    s.Model(&Named{}).Scopes(between),
			"alias":    s.Model(&Named{}).Table("nameds AS n").Scopes(between),
			"subquery": s.Table("nameds").Where("id IN (?)", s.Model(&Named{}).Select("id").Scopes(between)),
		} {
			var got []string
			check(t, query.Order("id").Pluck("text", &got).Error)
			if want := []string{"2", "3", "4"}; !slices.Equal(got, want) {
				t.Errorf("%s: got rows %v, want %v", name, got, want)
			}
		}
		if deleted := s.Scopes(between).Delete(&Named{}); deleted.Error != nil || deleted.RowsAffected != 3 {
			t.Errorf("deleted %d rows, error %v", deleted.RowsAffected, deleted.Error)
		}
		wantError(t, s.Scopes(between).Find(&[]Author{}).Error, "authors", "snowflake")
		bare := openGORM(t, s.kind, s.direct[0], nil)
		wantError(t, bare.Scopes(between).Find(&[]Named{}).Error, "not installed")
	}
	t.Run("generator", func(t *testing.T) { test(t, newPlainSite(t, testserver.SQLite)) })
	t.Run("cluster", func(t *testing.T) { eachCluster(t, shopConfig(t, opening), test) })
}

type countingTracer struct{ atomic.Int64 }

func (c *countingTracer) Start(ctx context.Context, _ sharding.Step) context.Context {
	c.Add(1)
	return ctx
}

func (*countingTracer) End(context.Context, sharding.Step, error) {}

func TestPreloadsRoundTripsDoNotGrowWithTheMonths(t *testing.T) {
	t.Parallel()
	trips := func(months int) int64 {
		config, tracer := shopConfig(t, today.AddDate(0, 1-months, 0)), &countingTracer{}
		config.Tracer = tracer
		s := newClusterSite(t, testserver.MySQL, 3, config)
		migrateBlog(t, s)
		for i := range 3 * months {
			id, err := idgen.Classic().Compose(idgen.Parts{Time: today.AddDate(0, -i/3, -1), Shard: i % 3})
			check(t, err)
			check(t, s.Exec("INSERT INTO posts (id) VALUES (?)", id).Error)
			check(t, s.Exec("INSERT INTO comments (id, post_id) VALUES (?, ?)", id, id).Error)
		}
		var posts []Post
		before := tracer.Load()
		check(t, s.Preload("Comments").Find(&posts).Error)
		if len(posts) != 3*months || slices.ContainsFunc(posts, func(p Post) bool { return len(p.Comments) != 1 }) {
			t.Errorf("got %+v", posts)
		}
		return tracer.Load() - before
	}
	if few, many := trips(2), trips(12); few != many {
		t.Errorf("2 months take %d statements, and 12 take %d", few, many)
	}
}
