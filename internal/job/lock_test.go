package job_test

import (
	"errors"
	"testing"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/job"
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

func TestAFenceWaitsInTurnsUnderTheLock(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		ctx, dsn := t.Context(), k.NewDatabase(t)
		cluster, err := sharding.Open(ctx, sharding.Config{Driver: "mysql",
			Databases: []sharding.Database{{Name: "home", DSN: dsn + "&lock_wait_timeout=2"}}})
		check(t, err)
		defer cluster.Close()
		f, app := fleet.Of(cluster.DB()), k.Open(t, dsn)
		lock, err := job.Take(ctx, f, job.Change, true)
		check(t, err)
		defer lock.Close()
		if _, err := job.Take(ctx, f, job.Change, false); !errors.Is(err, job.ErrLocked) {
			t.Errorf("a second lock gave %v", err)
		}
		fence, err := lock.Fence(ctx, f.Databases[0])
		check(t, err)
		_, err = app.Exec("CREATE TABLE t (n INT)")
		check(t, err)
		read := func() error { return app.QueryRow("SELECT COUNT(*) FROM t").Scan(new(int)) }
		from, to := []string{"t"}, []string{"aside"}

		open, err := app.Begin()
		check(t, err)
		check(t, open.QueryRow("SELECT COUNT(*) FROM t").Scan(new(int)))
		err = fence.InTurns(ctx, func(turn fleet.Turn) error {
			check(t, read())
			return turn(func() error { return f.Dialect.DDL().Rename(ctx, fence.Conn, from, to) })
		})
		var limit int
		check(t, fence.Conn.QueryRowContext(ctx, "SELECT @@lock_wait_timeout").Scan(&limit))
		if !errors.Is(err, fleet.ErrBusy) || limit != 2 {
			t.Errorf("beside an open transaction it gave %v, and left a limit of %d", err, limit)
		}

		check(t, open.Commit())
		check(t, fence.Raise(ctx, from, to))
		if read() == nil {
			t.Error("the table can be read behind the fence")
		}
		check(t, errors.Join(fence.Lift(ctx, from, to), fence.Lift(ctx, from, to), read()))
	}, testserver.MySQL, testserver.MariaDB)
}
