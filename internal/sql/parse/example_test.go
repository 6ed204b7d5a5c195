package parse_test

import (
	"fmt"

	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

func ExampleParse() {
	stmt, err := parse.Parse(sqltext.Syntax{}, "SELECT o.total FROM `orders` o WHERE o.id IN (?, ?) FOR UPDATE")
	if err != nil {
		panic(err)
	}
	q := stmt.Query
	fmt.Println(stmt.Source(q.Sources[0].Table), "|", stmt.Source(q.Where.Span), "|", stmt.Source(q.Lock))
	// Output: `orders` | o.id IN (?, ?) | FOR UPDATE
}
