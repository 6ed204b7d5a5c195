package speed

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"testing"
	"time"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/gormplugin"
	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

func TestMain(m *testing.M) { testserver.Main(m) }

type Sale struct {
	ID      int64 `snowflake:"pk"`
	UserID  int64 `snowflake:"key"`
	Product string
	Cents   int64
}

// Offer is a Sale that is not sharded.
type Offer struct {
	ID      int64
	UserID  int64
	Product string
	Cents   int64
}

func check(tb testing.TB, err error) {
	if err != nil {
		tb.Helper()
		tb.Fatal(err)
	}
}

// newDatabase makes a database and returns a connector to it.
type newDatabase func() driver.Connector

func realMySQL(b *testing.B) newDatabase {
	return func() driver.Connector {
		connector, err := fleet.Connector("mysql", testserver.MySQL.NewDatabase(b))
		check(b, err)
		return connector
	}
}

func openGORM(tb testing.TB, pool *sql.DB, source idgen.Source) *gorm.DB {
	db, err := gorm.Open(mysql.New(mysql.Config{Conn: pool}), &gorm.Config{Logger: logger.Discard})
	check(tb, err)
	if source != nil {
		check(tb, db.Use(gormplugin.New(source)))
	}
	check(tb, db.AutoMigrate(&Sale{}, &Offer{}))
	return db
}

func openPlain(tb testing.TB, database newDatabase) *gorm.DB {
	pool := sql.OpenDB(database())
	tb.Cleanup(func() { pool.Close() })
	return openGORM(tb, pool, nil)
}

// layout has an epoch that is early enough for any number of months here.
func layout() idgen.Layout {
	l := idgen.Classic()
	l.Epoch = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)
	return l
}

// openCluster has four databases, with a table for each of a number of months up to the present.
func openCluster(b *testing.B, database newDatabase, months int, commit sharding.CommitMode) (*gorm.DB, *sharding.Cluster) {
	cluster := open(b, sharding.Config{Since: monthsAgo(months - 1), TableRows: 1, Commit: commit}, database, 4)
	return openGORM(b, cluster.DB(), cluster), cluster
}

func open(tb testing.TB, config sharding.Config, database newDatabase, databases int) *sharding.Cluster {
	config.Driver, config.Layout = "mysql", layout()
	for i := range databases {
		config.Databases = append(config.Databases, sharding.Database{Name: fmt.Sprint("db", i), Connector: database()})
	}
	cluster, err := sharding.Open(tb.Context(), config)
	check(tb, err)
	tb.Cleanup(func() { cluster.Close() })
	return cluster
}

func monthsAgo(n int) time.Time {
	now := time.Now().UTC()
	return time.Date(now.Year(), now.Month()-time.Month(n), 1, 0, 0, 0, 0, time.UTC)
}

// pastID is the nth ID of a month in a database.
func pastID(b *testing.B, months, database, n int) int64 {
	id, err := layout().Compose(idgen.Parts{Time: monthsAgo(months).Add(time.Duration(n) * time.Millisecond), Shard: database})
	check(b, err)
	return int64(id)
}

type work func(*gorm.DB) error

func (w work) on(b *testing.B, db *gorm.DB) func(int) {
	return func(n int) {
		for range n {
			check(b, w(db))
		}
	}
}

// create inserts rows that belong to a number of users.
func create(rows, users int) work {
	sales, first := make([]Sale, rows), 0
	return func(db *gorm.DB) error {
		first++
		for i := range sales {
			sales[i] = Sale{UserID: int64(1000 + (first+i%users)%1000), Product: "skis", Cents: 39900}
		}
		if rows == 1 {
			return db.Create(&sales[0]).Error
		}
		return db.Create(&sales).Error
	}
}

// readByID stores some rows, and returns work that reads them in turn.
func readByID(b *testing.B, db *gorm.DB) work {
	sales, next := make([]Sale, 1000), 0
	for i := range sales {
		sales[i] = Sale{UserID: int64(i), Product: "skis", Cents: 39900}
	}
	check(b, db.Create(&sales).Error)
	return func(db *gorm.DB) error {
		next++
		return db.First(&Sale{}, sales[next%len(sales)].ID).Error
	}
}
