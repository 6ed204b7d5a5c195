package querier_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	"github.com/snowshard/snowshard/internal/sql/querier"
	"github.com/snowshard/snowshard/internal/sql/sqlitedriver"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func ExampleQuerier() {
	ctx := context.Background()
	db := must(sql.Open(sqlitedriver.Name, ":memory:"))
	defer db.Close()
	conn, tx := must(db.Conn(ctx)), must(db.BeginTx(ctx, nil))
	defer conn.Close()
	defer tx.Rollback()

	for _, q := range []querier.Querier{db, conn, tx} {
		var sum int
		err := q.QueryRowContext(ctx, "SELECT 1 + ?", 2).Scan(&sum)
		fmt.Printf("%T %d %v\n", q, sum, err)
	}
	// Output:
	// *sql.DB 3 <nil>
	// *sql.Conn 3 <nil>
	// *sql.Tx 3 <nil>
}
