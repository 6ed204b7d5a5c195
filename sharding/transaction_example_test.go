package sharding_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

func payAcross(ctx context.Context, db *sql.DB, buyer, seller int64) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	const insert = "INSERT INTO payments (user_id, amount) VALUES (?, -30), (?, 30)"
	if _, err := tx.ExecContext(ctx, insert, buyer, seller); err != nil {
		return err
	}
	return tx.Commit()
}

// A transaction is written as on one database. Only its commit can fail in new ways.
func Example_transaction() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "payments")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	cluster, err := sharding.Open(ctx, sharding.Config{
		Driver:    "sqlite3",
		Databases: []sharding.Database{{Name: "db0", DSN: filepath.Join(dir, "0.db")}, {Name: "db1", DSN: filepath.Join(dir, "1.db")}},
		Tables:    []sharding.Table{{Name: "payments", Key: "user_id"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()
	ddl := migrations.DB(cluster)
	if _, err := ddl.Exec("CREATE TABLE payments (id BIGINT NOT NULL PRIMARY KEY, user_id BIGINT, amount BIGINT)"); err != nil {
		log.Fatal(err)
	}

	var partial *sharding.PartialCommitError
	switch err := payAcross(ctx, cluster.DB(), 1, 5); {
	case err == nil:
		fmt.Println("stored")
	case errors.As(err, &partial): // BestEffort and SQLite only
		fmt.Println("stored only in", partial.Committed)
	case errors.Is(err, sharding.ErrCommitUnknown):
		fmt.Println("read back before trying again")
	default:
		fmt.Println("nothing is stored; safe to try again")
	}
	// Output: stored
}
