package sharding_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

func ExampleCluster_Explain() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "explain")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	cluster, err := sharding.Open(ctx, sharding.Config{
		Driver:    "sqlite3",
		Databases: []sharding.Database{{Name: "db0", DSN: filepath.Join(dir, "0")}, {Name: "db1", DSN: filepath.Join(dir, "1")}},
		Tables:    []sharding.Table{{Name: "orders", Period: sharding.Year}},
		Since:     time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC),
		Now:       func() time.Time { return time.Date(2026, time.June, 1, 0, 0, 0, 0, time.UTC) },
	})
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()
	if _, err := migrations.DB(cluster).Exec("CREATE TABLE orders (id BIGINT PRIMARY KEY, total BIGINT)"); err != nil {
		log.Fatal(err)
	}
	a, b := idgen.ID(54720567705600000), idgen.ID(144955146240131072)

	plan, err := cluster.Explain(ctx, "SELECT id FROM orders WHERE id IN (?, ?) ORDER BY id DESC", a, b)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(plan)
	// Output:
	// MergeSort by column 1 descending
	//   db0: SELECT id FROM `orders_2025` AS `orders` WHERE id IN (?) ORDER BY 1 DESC
	//   db1: SELECT id FROM `orders_2026` AS `orders` WHERE id IN (?) ORDER BY 1 DESC
}
