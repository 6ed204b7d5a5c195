package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestTheCommandServesAFleetOnTheRedisCounter(t *testing.T) {
	t.Parallel()
	server, k := testserver.StartRedis(t), testserver.SQLite
	dsn := k.NewDatabase(t)
	section := func(url string) string {
		return fmt.Sprintf("redis_counter: {url: %q, dsn: %q, timeout: 20s}", url, dsn)
	}
	s, c, _ := newFleet(t, k, "", section("redis://"+server.Addr()))
	s.run(0, "applied", c+s.migrate(1, "CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT)"))
	s.run(0, "", c+"status")
	if _, err := k.Open(t, dsn).Exec("SELECT * FROM snowshard_id_workers"); err == nil {
		t.Error("the counter made its tables before the first ID")
	}
	id := strings.TrimSpace(s.run(0, `^\d+\n$`, c+"new|orders|--for|7"))
	s.run(0, "orders_", c+"locate|orders|"+id)
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer client.Close()
	if keys, err := client.Keys(t.Context(), "snowshard:ids:*").Result(); len(keys) == 0 {
		t.Error("Redis did not count the ID:", err)
	}
	_, c, _ = newFleet(t, k, "", section("redis://:hunter2%@"+server.Addr()))
	s.run(exitFailed, "url is malformed", c+"new")
}
