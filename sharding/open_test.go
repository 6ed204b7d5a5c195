package sharding_test

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/XSAM/otelsql"
	"github.com/redis/go-redis/v9"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/redisstore"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

func TestAConfigThatDisagreesWithTheCatalogIsRefused(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s, foreign := newShop(t, k, nil, "orders"), newShop(t, k, nil)
		type config = *sharding.Config
		for _, c := range []struct {
			want   string
			change func(config)
		}{
			{"swapped", func(c config) { d := c.Databases; d[1].DSN, d[2].DSN = d[2].DSN, d[1].DSN }},
			{"swapped", func(c config) { d := c.Databases; d[0].DSN, d[1].DSN = d[1].DSN, d[0].DSN }},
			{"repeated", func(c config) {
				c.Databases = append(c.Databases, sharding.Database{Name: "db3", DSN: c.Databases[1].DSN})
			}},
			{"not part of this fleet", func(c config) { c.Databases[2].DSN = k.NewDatabase(t) }},
			{"fleet whose catalog", func(c config) { c.Databases[2].DSN = foreign.cfg.Databases[2].DSN }},
			{"fleet whose catalog", func(c config) { c.Databases[0].DSN = k.NewDatabase(t) }},
			{"db2 is in the catalog but missing", func(c config) { c.Databases = c.Databases[:2] }},
			{"never changes its database", func(c config) { d := c.Databases; d[1], d[2] = d[2], d[1] }},
			{"key column", func(c config) { c.Tables = []sharding.Table{{Name: "orders", Key: "status"}} }},
			{"unknown Driver", func(c config) { c.Driver = "postgres" }},
			{"no database", func(c config) { c.Databases = nil }},
			{"listed twice", func(c config) { c.Databases[1].Name = "db0" }},
			{"either DSN or Connector", func(c config) { c.Databases[1].DSN = "" }},
			{"given to both", func(c config) { c.Databases[1].Shards = []int{2} }},
			{"more shard bits", func(c config) { c.Databases[1].Shards = []int{32} }},
			{"unknown period", func(c config) { c.Tables = []sharding.Table{{Name: "logs", Period: "week"}} }},
		} {
			cfg := s.cfg
			cfg.Databases = slices.Clone(cfg.Databases)
			c.change(&cfg)
			if _, err := sharding.Open(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want an error that says %q", err, c.want)
			}
		}

		id := s.id(1, 2)
		s.both("INSERT INTO orders (id) VALUES (?)", id)
		s.cfg.Tables = nil
		if n := s.number(open(t, s.cfg).DB(), "SELECT COUNT(*) FROM orders WHERE id = ?", id); n != 1 {
			t.Error("a process with no rules of its own does not find the row")
		}
		s.exec(fleet.Of(s.db).Store.DB, "UPDATE snowshard_catalog SET format = 99")
		if _, err := sharding.Open(t.Context(), s.cfg); err == nil || !strings.Contains(err.Error(), "upgrade") {
			t.Errorf("a later format gave %v", err)
		}
	})
}

func TestProcessesThatStartTogetherShareAFleetAndNoID(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		cfg := newConfig(t, k, 2)
		cfg.Now = func() time.Time { return today }
		ids := make([]idgen.ID, 400)
		var all sync.WaitGroup
		for own := range slices.Chunk(ids, 100) {
			all.Go(func() {
				cluster, err := sharding.Open(t.Context(), cfg)
				if err == nil {
					t.Cleanup(func() { cluster.Close() })
					err = cluster.Fill(t.Context(), 1, own)
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
		slices.Sort(ids)
		if n := len(slices.Compact(slices.Clone(ids))); n != len(ids) ||
			slices.ContainsFunc(ids, func(id idgen.ID) bool { return idgen.Classic().Decode(id).Shard != 1 }) {
			t.Errorf("%d of %d IDs are distinct, or some are in another shard", n, len(ids))
		}
	})
}

func TestTheSharedCounterServesACluster(t *testing.T) {
	t.Parallel()
	client := redis.NewClient(&redis.Options{Addr: testserver.StartRedis(t).Addr()})
	defer client.Close()
	s := newShop(t, testserver.MySQL, func(cfg *sharding.Config) {
		home := testserver.MySQL.Open(t, cfg.Databases[0].DSN)
		counter, err := redisstore.New(t.Context(), redisstore.Config{
			Redis: client, DB: home, Driver: "mysql", Layout: idgen.Classic(), Now: now,
		})
		if err != nil {
			t.Fatal(err)
		}
		cfg.IDs = counter
	}, "orders")
	s.exec(s.db, "INSERT INTO orders (user_id) VALUES (1), (2), (3), (4), (5), (6)")
	if n := len(s.stored("orders")); n != 6 {
		t.Errorf("%d rows are stored", n)
	}
	s.cfg.IDs = nil
	if _, err := open(t, s.cfg).NewID(t.Context(), "orders", 1); !errors.Is(err, idgen.ErrMismatch) {
		t.Errorf("leases beside the counter gave %v", err)
	}
}

func TestOtelsqlSeesPhysicalStatementsThroughConnector(t *testing.T) {
	t.Parallel()
	spans := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, func(cfg *sharding.Config) {
			for i, d := range cfg.Databases {
				plain, err := fleet.Connector(k.Driver(), d.DSN)
				if err != nil {
					t.Fatal(err)
				}
				connector, err := otelsql.WrapDriver(plain.Driver(), otelsql.WithTracerProvider(provider)).(driver.DriverContext).OpenConnector(d.DSN)
				if err != nil {
					t.Fatal(err)
				}
				cfg.Databases[i] = sharding.Database{Name: d.Name, Connector: connector}
			}
		}, "events")
		s.both("INSERT INTO events VALUES (?, ?), (?, ?)", s.id(0, 1), uint64(3), s.id(2, 3), 4)
		s.same("SELECT * FROM events ORDER BY n DESC")
		s.same("SELECT AVG(n) FROM events")
		spans.Reset()
		ctx, parent := provider.Tracer("").Start(t.Context(), "request")
		_, err := s.db.ExecContext(ctx, "UPDATE events SET n = 1 WHERE id = ?", s.id(1, 2))
		s.ok(err)
		if !slices.ContainsFunc(spans.Ended(), func(span sdktrace.ReadOnlySpan) bool {
			return span.Parent().Equal(parent.SpanContext()) && strings.Contains(fmt.Sprint(span.Attributes()), "events_202503")
		}) {
			t.Error("no span under the request names the physical table")
		}
	}, servers...)
}

func TestPoolSettingsBoundTheConnectionsToEachDatabase(t *testing.T) {
	t.Parallel()
	s := newShop(t, testserver.MySQL, func(cfg *sharding.Config) { cfg.NoRecovery = true }, "events")
	s.db.SetMaxOpenConns(2)
	var all sync.WaitGroup
	for range 16 {
		all.Go(func() {
			if _, err := s.db.ExecContext(context.Background(), "SELECT COUNT(*) FROM events"); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	others := func() int64 {
		return s.number(s.direct[1], "SELECT COUNT(*) - 1 FROM information_schema.processlist WHERE db = DATABASE()")
	}
	eventually(t, "db1 has two connections of the pool and at most one for upkeep", func() bool { return others() <= 3 })
	s.db.SetMaxIdleConns(0)
	eventually(t, "the idle ones are closed", func() bool { return others() <= 1 })
}
