package migrations_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	_ "github.com/mattn/go-sqlite3"

	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	ctx := context.Background()
	cluster, err := sharding.Open(ctx, sharding.Config{
		Driver:    "sqlite3",
		Databases: []sharding.Database{{Name: "db0", DSN: filepath.Join(dir, "0")}, {Name: "db1", DSN: filepath.Join(dir, "1")}},
		Tables:    []sharding.Table{{Name: "orders", Key: "user_id"}},
		Since:     time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC),
		TableRows: 1, // a table for every month
	})
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()

	db := migrations.DB(cluster)
	if _, err := db.ExecContext(ctx, "CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT)"); err != nil {
		log.Fatal(err)
	}
	march := time.Date(2025, time.March, 1, 0, 0, 0, 0, time.UTC)
	pruned, err := migrations.Prune(ctx, cluster, migrations.Retention{Before: march, Tables: []string{"orders"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("would drop", pruned.Tables)
	// Output: would drop [orders_202501 orders_202502]
}
