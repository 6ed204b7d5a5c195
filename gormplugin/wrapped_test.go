package gormplugin_test

import (
	"context"
	"database/sql"
	"slices"
	"testing"

	"gorm.io/driver/mysql"
	"gorm.io/driver/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/gormplugin"
	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// tracedPool wraps a pool as tracing libraries do, and does not tell GORM what lies behind it.
type tracedPool struct{ gorm.ConnPool }

func (p tracedPool) BeginTx(ctx context.Context, opts *sql.TxOptions) (*sql.Tx, error) {
	return p.ConnPool.(*sql.DB).BeginTx(ctx, opts)
}

func TestThePluginShardsOnAWrappedPool(t *testing.T) {
	eachCluster(t, sharding.Config{}, func(t *testing.T, s site) {
		open := func(pool *sql.DB) *gorm.DB {
			dialector := mysql.New(mysql.Config{Conn: tracedPool{pool}})
			if s.kind == testserver.SQLite {
				dialector = sqlite.New(sqlite.Config{Conn: tracedPool{pool}})
			}
			db, err := gorm.Open(dialector, &gorm.Config{Logger: logger.Discard})
			check(t, err)
			return db
		}
		db := open(s.cluster.DB())
		check(t, db.Use(gormplugin.New(s.cluster)))
		check(t, db.AutoMigrate(&Note{}))
		note := Note{Text: "sharded"}
		check(t, db.Create(&note).Error)
		s.wantStored(t, "notes", note.ID, "text", "sharded")
		wantError(t, open(s.direct[0]).Use(gormplugin.New(s.cluster)), "not open on the cluster")
	})
}

func TestALocalUpsertOnAWrappedClusterFindsItsOwnRow(t *testing.T) {
	type Badge struct {
		ID     idgen.ID `snowflake:"pk,localunique"`
		UserID int64    `snowflake:"key"`
		Code   string   `gorm:"size:20;uniqueIndex"`
	}
	eachCluster(t, sharding.Config{}, func(t *testing.T, s site) {
		db := openGORM(t, s.kind, s.cluster.DB(), &metered{s.cluster})
		check(t, db.AutoMigrate(&Badge{}))
		byShard := map[int]idgen.ID{}
		for user := range int64(12) {
			badge := Badge{UserID: user, Code: "same"}
			check(t, db.Clauses(clause.OnConflict{DoNothing: true}).Create(&badge).Error)
			if first, met := byShard[shardOf(badge.ID)]; met && first != badge.ID {
				t.Errorf("user %d got the ID %d, not %d", user, badge.ID, first)
			}
			byShard[shardOf(badge.ID)] = badge.ID
		}
		if n := s.count(t, &Badge{}); n != 3 || len(byShard) != 3 {
			t.Errorf("%d rows are stored, and the upserts gave %v", n, byShard)
		}
	})
}

func TestAnUpsertFindsItsRowByAnIndexThatOnlyTheCatalogKnows(t *testing.T) {
	eachCluster(t, sharding.Config{}, func(t *testing.T, s site) {
		type Handle struct {
			ID   idgen.ID `snowflake:"pk"`
			Name string   `gorm:"size:20"`
		}
		check(t, s.AutoMigrate(&Handle{}))
		check(t, s.Exec("CREATE UNIQUE INDEX one_name ON handles (name)").Error)
		first, second := Handle{Name: "ada"}, Handle{Name: "ada"}
		check(t, s.Create(&first).Error)
		check(t, s.Clauses(clause.OnConflict{DoNothing: true}).Create(&second).Error)
		if second.ID != first.ID {
			t.Errorf("the upsert gave the ID %d, want %d", second.ID, first.ID)
		}
	})
}

func TestPreloadGivesChildrenByID(t *testing.T) {
	type Track struct {
		ID      idgen.ID `snowflake:"pk"`
		AlbumID uint     `gorm:"index"`
		N       int
	}
	type Album struct {
		ID     uint
		Tracks []Track
	}
	eachCluster(t, sharding.Config{}, func(t *testing.T, s site) {
		check(t, s.AutoMigrate(&Album{}, &Track{}))
		album := Album{}
		check(t, s.Create(&album).Error)
		var want []Track
		for n := range 9 {
			want = append(want, Track{AlbumID: album.ID, N: n})
			check(t, s.Create(&want[n]).Error)
		}
		slices.SortFunc(want, func(a, b Track) int { return int(a.ID - b.ID) })

		var found []Track
		check(t, s.Model(&album).Association("Tracks").Find(&found))
		check(t, s.Preload("Tracks", "n >= 0").First(&album).Error)
		if !slices.Equal(album.Tracks, want) || !slices.Equal(found, want) {
			t.Errorf("Preload gave %v and Find %v, want %v", album.Tracks, found, want)
		}
		check(t, s.Preload("Tracks", func(db *gorm.DB) *gorm.DB { return db.Order("n DESC") }).First(&album).Error)
		if album.Tracks[0].N != 8 {
			t.Errorf("an order of the app's own gave %v", album.Tracks)
		}
	})
}
