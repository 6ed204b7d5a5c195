package cookbook

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
	"github.com/snowshard/snowshard/sharding/shardingtest"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func moveIn(ctx context.Context, cluster *sharding.Cluster) error {
	tables := []sharding.Table{{Name: "orders", Key: "user_id"}, {Name: "items", Parent: "order_id"}}
	obstacles, err := migrations.CheckAdoption(ctx, cluster, tables...)
	for _, obstacle := range obstacles {
		err = errors.Join(err, obstacle)
	}
	if err != nil {
		return err
	}
	return migrations.Adopt(ctx, cluster, tables...)
}

func TestAnAppMovesIn(t *testing.T) {
	t.Parallel()
	fleet := shardingtest.New(t)
	fleet.Migrate("CREATE TABLE orders (id INTEGER PRIMARY KEY, user_id BIGINT)", "INSERT INTO orders (user_id) VALUES (7)",
		"CREATE TABLE items (id INTEGER PRIMARY KEY, order_id BIGINT)", "CREATE VIEW latest AS SELECT MAX(id) FROM orders")
	if err := moveIn(t.Context(), fleet.Cluster); !errors.Is(err, sharding.ErrUnsupported) {
		t.Fatal("the view was no obstacle:", err)
	}
	fleet.Migrate("DROP VIEW latest")
	check(t, moveIn(t.Context(), fleet.Cluster))
	fleet.Migrate("INSERT INTO orders (user_id) VALUES (7)", "INSERT INTO items (order_id) VALUES (1)")
	var old, fresh idgen.ID
	check(t, fleet.DB().QueryRow("SELECT MIN(id), MAX(id) FROM orders WHERE user_id = 7").Scan(&old, &fresh))
	if old != 1 || fresh < 1<<40 {
		t.Errorf("the orders are %d and %d", old, fresh)
	}
}

func workOne(ctx context.Context, db *sql.DB, work func(payload string) error) error {
	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer tx.Rollback()
	var id idgen.ID
	var payload string
	err = tx.QueryRowContext(ctx, "SELECT id, payload FROM jobs ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED").Scan(&id, &payload)
	if err != nil {
		return err // sql.ErrNoRows: no job is free
	}
	if err := work(payload); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, "DELETE FROM jobs WHERE id = ?", id); err != nil {
		return err
	}
	return tx.Commit()
}

func TestEachJobIsDoneOnce(t *testing.T) {
	t.Parallel()
	fleet := shardingtest.New(t, shardingtest.MySQL(testserver.MySQL.NewDatabase(t)), shardingtest.Databases(2),
		shardingtest.Tables(sharding.Table{Name: "jobs", Period: sharding.NoPeriod}))
	fleet.Migrate("CREATE TABLE jobs (id BIGINT PRIMARY KEY, payload TEXT)",
		"INSERT INTO jobs (payload) VALUES ('a')", "INSERT INTO jobs (payload) VALUES ('b')")
	var done []string
	note := func(payload string) error { done = append(done, payload); return nil }
	// A second worker comes while the first holds its job.
	check(t, workOne(t.Context(), fleet.DB(), func(payload string) error {
		return errors.Join(note(payload), workOne(t.Context(), fleet.DB(), note))
	}))
	err := workOne(t.Context(), fleet.DB(), note)
	slices.Sort(done)
	if !errors.Is(err, sql.ErrNoRows) || !slices.Equal(done, []string{"a", "b"}) {
		t.Errorf("did %q, then %v", done, err)
	}
}

var ordersTable = regexp.MustCompile(`^orders_(\d{4}|\d{6}|\d{8}|all|legacy)(g\d+)?$`)

func TestChangeCaptureFindsThePhysicalTables(t *testing.T) {
	t.Parallel()
	for _, period := range []sharding.Period{sharding.Day, sharding.Month, sharding.Year, sharding.NoPeriod} {
		fleet := shardingtest.New(t, shardingtest.Databases(1), shardingtest.Tables(sharding.Table{Name: "orders", Period: period}))
		fleet.Migrate("CREATE TABLE orders (id BIGINT PRIMARY KEY)")
		id, err := fleet.NewID(t.Context(), "orders", nil)
		check(t, err)
		at, err := fleet.Locate("orders", id)
		check(t, err)
		if !ordersTable.MatchString(at.Table) || ordersTable.MatchString("orders_archive_202612") {
			t.Errorf("the pattern misses %s, or takes another table", at.Table)
		}
	}
}

func verifyRestore(ctx context.Context, cluster *sharding.Cluster) error {
	if _, err := cluster.Recover(ctx); err != nil {
		return err
	}
	if err := migrations.Maintain(ctx, cluster); err != nil {
		return err
	}
	problems, err := migrations.Check(ctx, cluster)
	for _, p := range problems {
		err = errors.Join(err, fmt.Errorf("%s %s: %s", p.Database, p.Table, p.Detail))
	}
	return err
}

func TestARestoreThatLacksATableIsNoticed(t *testing.T) {
	t.Parallel()
	fleet := shardingtest.New(t, shardingtest.Tables(sharding.Table{Name: "orders", Period: sharding.NoPeriod}))
	fleet.Migrate("CREATE TABLE orders (id BIGINT PRIMARY KEY)")
	check(t, verifyRestore(t.Context(), fleet.Cluster))
	_, err := fleet.DB().ExecContext(sharding.WithDatabase(t.Context(), "db1"), "DROP TABLE orders_all")
	check(t, err)
	if verifyRestore(t.Context(), fleet.Cluster) == nil {
		t.Error("the lost table went unnoticed")
	}
	remade, err := migrations.Remake(t.Context(), fleet.Cluster)
	check(t, err)
	if !slices.Equal(remade, []sharding.Location{{Database: "db1", Table: "orders_all"}}) {
		t.Error("remade", remade)
	}
	check(t, verifyRestore(t.Context(), fleet.Cluster))
}
