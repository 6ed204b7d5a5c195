package classify_test

import (
	"fmt"

	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

func ExampleScan() {
	sharded := classify.Names{}
	sharded.Add("orders")
	for _, text := range []string{"SELECT * FROM Orders FOR UPDATE", "SELECT 'orders' FROM users -- no orders"} {
		r := classify.Scan(sqltext.Syntax{}, text, sharded)
		fmt.Printf("mentions %q, locks: %v\n", r.Mention, r.Locks)
	}
	// Output:
	// mentions "orders", locks: true
	// mentions "", locks: false
}

func ExampleSplit() {
	for _, st := range classify.Split(sqltext.Syntax{}, "DROP TABLE a;INSERT INTO b VALUES (';');") {
		fmt.Println(st.Text, st.IsDDL())
	}
	// Output:
	// DROP TABLE a true
	// INSERT INTO b VALUES (';') false
}
