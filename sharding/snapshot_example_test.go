package sharding_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	"github.com/snowshard/snowshard/configfile"
	"github.com/snowshard/snowshard/sharding"
)

// A snapshot sees each transfer between databases whole or not at all, so the sum is always right.
func Example_snapshot() {
	ctx := context.Background()
	config, err := configfile.Load("snowshard.yaml")
	if err != nil {
		log.Fatal(err)
	}
	cluster, err := sharding.Open(ctx, config)
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()
	db := cluster.DB()

	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelSnapshot, ReadOnly: true})
	if err != nil {
		log.Fatal(err)
	}
	defer tx.Rollback()
	var sum int64
	if err := tx.QueryRowContext(ctx, "SELECT COALESCE(SUM(amount), 0) FROM payments").Scan(&sum); err != nil {
		log.Fatal(err)
	}
	fmt.Println(sum)
}
