package reshard_test

import (
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations/reshard"
	"github.com/snowshard/snowshard/sharding"
)

func TestASplitKeepsForeignKeys(t *testing.T) {
	t.Parallel()
	tables := []sharding.Table{{Name: "orders", Key: "user_id"}, {Name: "items", Parent: "order_id"}}
	s := unopened(t, startServers(t, testserver.MariaDB), tables...).reopen().withTargets("db2", "db3")
	s.run(s.ddl, "CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT)",
		"CREATE TABLE items (id BIGINT PRIMARY KEY, order_id BIGINT, FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE)")
	for user := range 12 {
		s.insert("INSERT INTO items (order_id) VALUES (?)", s.insert("INSERT INTO orders (user_id) VALUES (?)", user))
	}
	s.ok(reshard.Split(ctx, s.cluster, "db1", "db2", "db3"))
	moved := s.orderIn("db2")
	s.insert("INSERT INTO items (order_id) VALUES (?)", moved)
	s.run(s.db, "DELETE FROM orders")
	s.want(0, "SELECT COUNT(*) FROM items")
	s.fails(failure(s.db.Exec("INSERT INTO items (order_id) VALUES (?)", moved)), "1452")
}
