// Package testcatalog has a catalog for the tests that plan statements and need no server.
package testcatalog

import (
	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
)

// Shop has two databases, and orders by user_id with their items, in a table for each of 2025 and 2026.
func Shop() *catalog.Catalog {
	c, err := catalog.New(catalog.State{
		Layout:    catalog.Layout(idgen.Classic()),
		Databases: []catalog.Database{{Name: "db0", Shards: []int{0}}, {Name: "db1", Shards: []int{1}}},
		Sizes:     []int{2}, Ring: []int{0, 1}, RingSizes: []int{2}, Writable: 2,
		Tables: []catalog.TableState{
			{
				Rule:    catalog.Rule{Name: "orders", Key: "user_id", Period: "year"}.WithDefaults(),
				KeyType: catalog.KeyType{Kind: catalog.IntegerKey}, First: 2025, Last: 2026,
			},
			{Rule: catalog.Rule{Name: "items", Parent: "order_id", Period: "year"}.WithDefaults(), First: 2025, Last: 2026},
		},
	}, 1)
	if err != nil {
		panic(err)
	}
	return c
}
