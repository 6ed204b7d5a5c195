package gormplugin_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"gorm.io/driver/mysql"
	"gorm.io/driver/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/gormplugin"
	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// wantError fails unless err's text has all of the words.
func wantError(tb testing.TB, err error, words ...string) {
	tb.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			tb.Fatalf("got error %v, want one with %q", err, word)
		}
	}
}

func wantRefusal(tb testing.TB, err error, words ...string) {
	tb.Helper()
	if !errors.Is(err, sharding.ErrUnsupported) {
		tb.Fatalf("got error %v, want ErrUnsupported", err)
	}
	wantError(tb, err, words...)
}

func openGORM(tb testing.TB, k testserver.Kind, pool *sql.DB, source idgen.Source) *gorm.DB {
	tb.Helper()
	dialector := mysql.New(mysql.Config{Conn: pool})
	if k == testserver.SQLite {
		dialector = sqlite.New(sqlite.Config{Conn: pool})
	}
	db, err := gorm.Open(dialector, &gorm.Config{Logger: logger.Discard, TranslateError: true})
	check(tb, err)
	if source != nil {
		check(tb, db.Use(gormplugin.New(source)))
	}
	return db
}

func newGenerator(tb testing.TB, shard int) *idgen.Generator {
	tb.Helper()
	g, err := idgen.New(tb.Context(), idgen.Config{Shard: shard, Worker: idgen.Fixed(1)})
	check(tb, err)
	tb.Cleanup(func() { g.Close() })
	return g
}

// site is a gorm.DB with the plugin, and direct connections to its databases.
type site struct {
	*gorm.DB
	kind    testserver.Kind
	direct  []*sql.DB
	cluster *sharding.Cluster // nil with a plain generator
	config  sharding.Config
}

func newPlainSite(tb testing.TB, k testserver.Kind) site {
	dsn := k.NewDatabase(tb)
	return site{DB: openGORM(tb, k, k.Open(tb, dsn), newGenerator(tb, 3)), kind: k, direct: []*sql.DB{k.Open(tb, dsn)}}
}

func newClusterSite(tb testing.TB, k testserver.Kind, databases int, config sharding.Config) site {
	tb.Helper()
	s := site{kind: k, config: config}
	s.config.Driver = k.Driver()
	if s.config.TableRows == 0 {
		s.config.TableRows = 1
	}
	if s.config.CatalogTrust == 0 {
		s.config.CatalogTrust = 700 * time.Millisecond
	}
	for i := range databases {
		dsn := k.NewDatabase(tb)
		s.config.Databases = append(s.config.Databases, sharding.Database{Name: fmt.Sprint("db", i), DSN: dsn})
		s.direct = append(s.direct, k.Open(tb, dsn))
	}
	return s.reopen(tb)
}

// reopen stands for another process on the same databases.
func (s site) reopen(tb testing.TB) site {
	tb.Helper()
	var err error
	s.cluster, err = sharding.Open(tb.Context(), s.config)
	check(tb, err)
	tb.Cleanup(func() { s.cluster.Close() })
	s.DB = openGORM(tb, s.kind, s.cluster.DB(), s.cluster)
	return s
}

// eachSite runs a test with a plain generator and with a cluster, on every server.
func eachSite(t *testing.T, test func(t *testing.T, s site)) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		t.Run("generator", func(t *testing.T) { test(t, newPlainSite(t, k)) })
		t.Run("cluster", func(t *testing.T) { test(t, newClusterSite(t, k, 3, sharding.Config{})) })
	})
}

func eachCluster(t *testing.T, config sharding.Config, test func(t *testing.T, s site)) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		test(t, newClusterSite(t, k, 3, config))
	})
}

// unscoped is the site in a session such as a hook is given, whose Migrator is the dialect's stock one.
func (s site) unscoped() site {
	s.DB = s.Session(&gorm.Session{NewDB: true, Initialized: true}).Session(&gorm.Session{})
	return s
}

// eachMigrator is eachCluster, from the root DB and from a session made with NewDB.
func eachMigrator(t *testing.T, config sharding.Config, test func(t *testing.T, s site)) {
	t.Parallel()
	t.Run("root", func(t *testing.T) { eachCluster(t, config, test) })
	t.Run("NewDB", func(t *testing.T) { eachCluster(t, config, func(t *testing.T, s site) { test(t, s.unscoped()) }) })
}

func eachSiteAndMigrator(t *testing.T, test func(t *testing.T, s site)) {
	t.Parallel()
	t.Run("root", func(t *testing.T) { eachSite(t, test) })
	t.Run("NewDB", func(t *testing.T) {
		eachCluster(t, sharding.Config{}, func(t *testing.T, s site) { test(t, s.unscoped()) })
	})
}

// stored reads one column of a row from where its ID says it is, past the router.
func (s site) stored(tb testing.TB, table, idColumn string, id idgen.ID, column string) string {
	tb.Helper()
	database := s.direct[0]
	if s.cluster != nil {
		parts := idgen.Classic().Decode(id)
		database, table = s.direct[parts.Shard], table+parts.Time.Format("_200601")
		for _, name := range tablesIn(tb, s.kind, database) {
			if strings.HasPrefix(name, table+"g") { // a later generation
				table = name
			}
		}
	}
	var value sql.NullString
	if err := database.QueryRow(fmt.Sprintf("SELECT %s FROM %s WHERE %s = ?", column, table, idColumn), id).Scan(&value); err != nil {
		tb.Fatalf("row %d of %s: %v", id, table, err)
	}
	return value.String
}

func (s site) wantStored(tb testing.TB, table string, id idgen.ID, column string, want any) {
	tb.Helper()
	if got := s.stored(tb, table, "id", id, column); got != fmt.Sprint(want) {
		tb.Errorf("row %d of %s has %s %q, want %v", id, table, column, got, want)
	}
}

func (s site) count(tb testing.TB, model any) (n int64) {
	tb.Helper()
	check(tb, s.Model(model).Count(&n).Error)
	return n
}

func shardOf(id idgen.ID) int { return idgen.Classic().Decode(id).Shard }

// recorder is a GORM logger that keeps the SQL.
type recorder struct {
	logger.Interface
	mu  sync.Mutex
	sql []string
}

func (r *recorder) Trace(_ context.Context, _ time.Time, statement func() (string, int64), _ error) {
	text, _ := statement()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sql = append(r.sql, text)
}

func record(db *gorm.DB) (*gorm.DB, *recorder) {
	r := &recorder{Interface: logger.Discard}
	return db.Session(&gorm.Session{Logger: r}), r
}
