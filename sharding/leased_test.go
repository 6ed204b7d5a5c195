package sharding_test

import (
	"errors"
	"testing"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

func TestAProcessWithoutAWorkerNumberIsUnreadyUntilAPoolIsClosed(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		cfg := newConfig(t, k, 1)
		cfg.Layout = idgen.Classic()
		cfg.Layout.WorkerBits = 0
		holder, reader, writer := open(t, cfg), open(t, cfg), open(t, cfg)
		mint := func(c *sharding.Cluster) error { return c.Fill(t.Context(), 0, make([]idgen.ID, 1)) }
		want := func(c *sharding.Cluster, kind error) {
			t.Helper()
			if err := c.Health(t.Context()); !errors.Is(err, kind) {
				t.Fatalf("Health gave %v, want %v", err, kind)
			}
			eventually(t, "Ready agrees with Health", func() bool { return errors.Is(c.Ready(t.Context()), kind) })
		}
		want(reader, nil) // which must leave the one number free
		if first, second := mint(holder), mint(writer); first != nil || !errors.Is(second, idgen.ErrNoWorker) {
			t.Fatalf("two processes asked for one number, and got %v and %v", first, second)
		}
		want(holder, nil)
		want(reader, idgen.ErrNoWorker)
		want(writer, idgen.ErrNoWorker)

		if err := holder.DB().Close(); err != nil {
			t.Fatal(err)
		}
		if err := mint(holder); !errors.Is(err, idgen.ErrClosed) || fleet.Of(holder.DB()).Life.Err() == nil {
			t.Errorf("with its pool closed the cluster lives on, and an ID gave %v", err)
		}
		want(reader, nil)
		want(writer, nil)
		if err := errors.Join(mint(writer), holder.Close()); err != nil {
			t.Error(err)
		}
	})
}
