package testserver_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func TestEachKindIsTheProductItNames(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		var version string
		if err := k.Open(t, k.NewDatabase(t)).QueryRow("SELECT VERSION()").Scan(&version); err != nil {
			t.Fatal(err)
		}
		if strings.Contains(version, "MariaDB") != (k == testserver.MariaDB) {
			t.Errorf("%s reports version %s", k, version)
		}
	}, testserver.MySQL, testserver.MariaDB)
}

func TestACommitSurvivesAKill(t *testing.T) {
	k := testserver.MariaDB
	server := testserver.Start(t, k)
	db := k.Open(t, server.NewDatabase(t))
	if _, err := db.Exec("CREATE TABLE kept AS SELECT 7 AS n"); err != nil {
		t.Fatal(err)
	}
	server.Kill()
	if db.Ping() == nil {
		t.Fatal("a killed server answers")
	}
	server.Restart(t)
	var n int
	if err := db.QueryRow("SELECT n FROM kept").Scan(&n); err != nil || n != 7 {
		t.Fatalf("read %d, %v", n, err)
	}
}

func TestProxyFaults(t *testing.T) {
	proxy := testserver.NewProxy(t, testserver.StartRedis(t).Addr())
	client := redis.NewClient(&redis.Options{Addr: proxy.Addr(), MaxRetries: -1, ContextTimeoutEnabled: true})
	defer client.Close()
	for _, c := range []struct {
		name    string
		begin   func()
		arrives int64
	}{{"cut", proxy.Cut, 0}, {"black hole", proxy.BlackHole, 0}, {"dropped reply", proxy.DropReplies, 1}} {
		if err := client.Ping(t.Context()).Err(); err != nil {
			t.Fatal(err)
		}
		c.begin()
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		if client.Set(ctx, c.name, 1, 0).Err() == nil {
			t.Errorf("%s: the call succeeded", c.name)
		}
		cancel()
		proxy.Restore()
		if n, err := client.Exists(t.Context(), c.name).Result(); err != nil || n != c.arrives {
			t.Errorf("%s: %d keys were written (%v), want %d", c.name, n, err, c.arrives)
		}
	}
}
