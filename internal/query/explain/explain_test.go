package explain_test

import (
	"errors"
	"fmt"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/query/explain"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// The one database that lacks an index stands out.
func ExamplePlan() {
	tree := operator.Description{Text: "Concatenate"}
	for i := range 4 {
		d := &fleet.Database{Database: catalog.Database{Name: fmt.Sprint("db", i)}}
		tree.Statements = append(tree.Statements, &session.Statement{Database: d, SQL: "SELECT …"})
	}
	fmt.Print(explain.Plan(tree, func(st *session.Statement) ([]string, [][]string, error) {
		columns := []string{"id", "table", "type", "key", "rows", "Extra"}
		switch st.Database.Name {
		case "db1":
			return columns, [][]string{{"1", "orders_202601", "ALL", "", "900", "Using where"}}, nil
		case "db3":
			return nil, nil, errors.New("it is down")
		}
		return columns, [][]string{{"1", "orders_202601", "ref", "by_note", "2", ""}, {"2", "orders_202602", "ref", "by_note", "3", ""}}, nil
	}))
	// Output:
	// Concatenate
	//   db0: SELECT …
	//   db2: SELECT …
	//     -> table=orders_202601 type=ref key=by_note rows=10 (4 alike)
	//   db1: SELECT …
	//     -> table=orders_202601 type=ALL rows=900 Extra=Using where
	//   db3: SELECT …
	//     -> no plan: it is down
}
