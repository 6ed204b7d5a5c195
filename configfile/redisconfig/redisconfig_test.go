package redisconfig_test

import (
	"testing"
	"time"

	"github.com/snowshard/snowshard/configfile"
	"github.com/snowshard/snowshard/configfile/redisconfig"
	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func TestTheCounterOutlastsChangesToItsServer(t *testing.T) {
	redis := testserver.StartRedis(t)
	redis.Kill() // so that every ID comes from SQL
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		server := testserver.Start(t, k)
		dsn := server.NewDatabase(t)
		cluster, err := redisconfig.Open(t.Context(), configfile.File{
			Config: sharding.Config{
				Driver: k.Driver(), Layout: idgen.Counter(), Tables: []sharding.Table{{Name: "events"}},
				Databases: []sharding.Database{{Name: "db0", DSN: dsn}},
			},
			RedisCounter: &configfile.RedisCounter{URL: "redis://" + redis.Addr(), DSN: dsn, Timeout: 5 * time.Second, MaxAhead: 3 * time.Hour},
		})
		if err != nil {
			t.Fatal(err)
		}
		defer cluster.Close()
		if _, err := cluster.DB().Exec("CREATE TABLE events (id BIGINT PRIMARY KEY, n INT)"); err != nil {
			t.Fatal(err)
		}
		direct := k.Open(t, dsn)
		for _, change := range []string{
			"DO 0",
			"UPDATE snowshard_id_workers SET token = 'a former run' WHERE worker = -1",
			"SET GLOBAL autocommit = 0",
			"SET GLOBAL max_prepared_stmt_count = 0",
		} {
			if _, err := direct.Exec(change); err != nil {
				t.Fatal(err)
			}
			// A block of IDs, and the dial behind it, serve for 100 ms.
			for began := time.Now(); time.Since(began) < 300*time.Millisecond; {
				if _, err := cluster.DB().Exec("INSERT INTO events (n) VALUES (1)"); err != nil {
					t.Fatalf("after %s: %v", change, err)
				}
			}
		}
	}, testserver.MySQL, testserver.MariaDB)
}
