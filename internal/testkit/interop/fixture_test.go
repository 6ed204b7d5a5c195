package interop

import (
	"context"
	"database/sql"
	"fmt"
	"testing"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

func TestMain(m *testing.M) { testserver.Main(m) }

var ctx = context.Background()

// site is a fleet of two databases in which orders is sharded by user_id, or else one plain database.
type site struct {
	*testing.T
	cluster *sharding.Cluster // nil for the plain one
	db, ddl *sql.DB
	dsn     string // home's
}

// onBoth runs a test on a fleet, and on one plain database to show that it expects what the tool does there.
func onBoth(t *testing.T, test func(s site)) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		t.Run("plain", func(t *testing.T) {
			dsn := k.NewDatabase(t) + "&multiStatements=true"
			db := k.Open(t, dsn)
			test(site{T: t, db: db, ddl: db, dsn: dsn})
		})
		t.Run("fleet", func(t *testing.T) { test(newFleet(t, k)) })
	}, testserver.MySQL, testserver.MariaDB)
}

func newFleet(t *testing.T, k testserver.Kind) site {
	s := site{T: t, dsn: k.NewDatabase(t)}
	cluster, err := sharding.Open(ctx, sharding.Config{
		Driver:    k.Driver(),
		Databases: []sharding.Database{{Name: "db0", DSN: s.dsn}, {Name: "db1", DSN: k.NewDatabase(t)}},
		Tables:    []sharding.Table{{Name: "orders", Key: "user_id"}},
	})
	s.ok(err)
	t.Cleanup(func() { cluster.Close() })
	s.cluster, s.db, s.ddl = cluster, cluster.DB(), migrations.DB(cluster)
	return s
}

func (s site) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func failure[T any](_ T, err error) error { return err }

func (s site) rows(query string, args ...any) string {
	s.Helper()
	rows, err := dialect.Texts(ctx, s.db, query, args...)
	s.ok(err)
	return fmt.Sprint(rows)
}

func (s site) want(rows, query string, args ...any) {
	s.Helper()
	if got := s.rows(query, args...); got != rows {
		s.Errorf("%s %v gave %s, want %s", query, args, got, rows)
	}
}

// stored checks that the ID which a tool reports is that of the row with this total.
func (s site) stored(id, total int64) {
	s.Helper()
	s.want(fmt.Sprintf("[[%d]]", total), "SELECT total FROM orders WHERE id = ?", id)
}

// migratesOnce runs a migrator twice, and expects the second run to change nothing.
func (s site) migratesOnce(migrate func() error) {
	s.Helper()
	s.ok(migrate())
	before := s.rows("SHOW CREATE TABLE orders")
	s.ok(migrate())
	s.want(before, "SHOW CREATE TABLE orders")
}

// users has enough keys to reach both databases.
var users = []int64{1, 2, 3, 4, 5, 6, 7, 8}

// newID gives 0 on the plain database, which then numbers the row itself.
func (s site) newID(user int64) int64 {
	if s.cluster == nil {
		return 0
	}
	id, err := s.cluster.NewID(ctx, "orders", sql.Named("user_id", user))
	s.ok(err)
	return int64(id)
}
