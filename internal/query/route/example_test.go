package route_test

import (
	"database/sql/driver"
	"fmt"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

func ExampleRouter_Slots() {
	state := catalog.State{Layout: catalog.Layout(idgen.Classic()), Sizes: []int{1}, Ring: []int{0}, RingSizes: []int{1}, Writable: 1}
	state.Databases = append(state.Databases, catalog.Database{Name: "db0", Shards: []int{0}})
	state.Tables = append(state.Tables, catalog.TableState{
		Rule: catalog.Rule{Name: "events", Period: "year"}.WithDefaults(), First: 2025, Last: 2028,
	})
	c, err := catalog.New(state, 1)
	if err != nil {
		panic(err)
	}
	p, _ := plan.NewPlanner(dialect.Dialect{}, c, nil).Plan("SELECT * FROM events WHERE id >= ?")

	now := time.Date(2027, time.June, 1, 0, 0, 0, 0, time.UTC)
	yearAgo, _ := idgen.Classic().Bounds(now.AddDate(-1, 0, 0), now)
	present := catalog.Present{Earliest: now, Latest: now}
	router := route.Router{Plan: p, Catalog: c, Args: []driver.NamedValue{{Value: int64(yearAgo)}}, Now: present}
	for _, slot := range router.Slots(p.Sharded[0], catalog.Home) {
		fmt.Println(c.Table("events").At(slot))
	}
	// Output:
	// events_2026
	// events_2027
}
