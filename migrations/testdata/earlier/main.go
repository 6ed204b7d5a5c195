// This program is built against the first release. It opens the fleet in the databases that
// its arguments name, and answers each line of SQL with one line: the first value, or the error.
package main

import (
	"bufio"
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

func main() {
	cfg := sharding.Config{Driver: "mysql", CatalogTrust: 200 * time.Millisecond, Tables: []sharding.Table{{Name: "orders", Key: "user_id"}}}
	for i, dsn := range os.Args[1:] {
		cfg.Databases = append(cfg.Databases, sharding.Database{Name: fmt.Sprint("db", i), DSN: dsn})
	}
	cluster, err := sharding.Open(context.Background(), cfg)
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()
	db := migrations.DB(cluster)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		answer, err := run(db, lines.Text())
		if err != nil {
			answer = strings.ReplaceAll(err.Error(), "\n", " ")
		}
		fmt.Println(answer)
	}
}

func run(db *sql.DB, statement string) (answer string, err error) {
	if strings.HasPrefix(statement, "SELECT") {
		err = db.QueryRow(statement).Scan(&answer)
		return answer, err
	}
	_, err = db.Exec(statement)
	return "ok", err
}
