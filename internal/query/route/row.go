package route

import (
	"database/sql/driver"
	"slices"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

// Row is a row that is to be inserted.
type Row struct {
	// ID is zero if the row is to be given one, as AUTO_INCREMENT would, or if its table has none.
	ID          idgen.ID
	Generated   bool
	Key, Parent driver.Value
	Shard       int
	Place       catalog.Place
	// Astray is set if its old ID has been given another database than its key or parent leads to.
	Astray bool
}

// Positions gives the index of each routing column in an INSERT's column list, or -1.
type Positions [plan.Parent + 1]int

// Positions finds the routing columns among those that an INSERT writes. It reports
// false if one is listed twice, or if the key is left to a default other than NULL.
func (r *Router) Positions(columns []string) (at Positions, known bool) {
	target := r.Plan.Write.Targets[0]
	at = Positions{-1, -1, -1, -1}
	for i, name := range columns {
		column := target.Column(name)
		if column != plan.NoColumn && at[column] >= 0 {
			return at, false
		}
		at[column] = i
	}
	t := target.Logical
	return at, t == nil || t.Key == "" || at[plan.Key] >= 0 || t.KeyType.DefaultNull
}

// Row reads a new row's routing values from a function of its columns' indexes.
func (r *Router) Row(at Positions, value func(column int) driver.Value) (Row, error) {
	var values [len(at)]driver.Value
	for column := plan.ID; column <= plan.Parent; column++ {
		if at[column] >= 0 {
			values[column] = value(at[column])
		}
	}
	return Target{r, r.Plan.Write.Targets[0]}.Row(values[plan.ID], values[plan.Key], values[plan.Parent])
}

// extremes returns the rows of an INSERT with the lowest and the highest ID, if all
// have IDs of one shard, and one key and parent. Then all belong where those two do.
func (r *Router) extremes() (ends [2]parse.Row, ok bool) {
	in, layout := r.Plan.Statement.Insert, r.Catalog.Layout
	shardBits := (int64(1)<<layout.ShardBits - 1) << (layout.WorkerBits + layout.SequenceBits)
	if slices.ContainsFunc(in.Rows, func(row parse.Row) bool { return len(row.Values) != len(in.Columns) }) {
		return ends, false
	}
	ends, ok = [2]parse.Row{in.Rows[0], in.Rows[0]}, r.Plan.Write.Targets[0].Logical.NoID
	for i, name := range in.Columns {
		column := r.Plan.Write.Targets[0].Column(name)
		if column == plan.NoColumn {
			continue
		}
		first, _ := r.Value(in.Rows[0].Values[i])
		lowest, _ := first.(int64)
		highest := lowest
		ok = ok || column == plan.ID
		for j := range in.Rows {
			v, known := r.Value(in.Rows[j].Values[i])
			switch id, _ := v.(int64); {
			case !known, column != plan.ID && j > 0 && !same(first, v), column == plan.ID && (id <= 0 || (id^lowest)&shardBits != 0):
				return ends, false
			case column != plan.ID:
			case id < lowest:
				lowest, ends[0] = id, in.Rows[j]
			case id > highest:
				highest, ends[1] = id, in.Rows[j]
			}
		}
		if column == plan.ID && r.Catalog.IsOld(r.Plan.Write.Targets[0].Logical, idgen.ID(lowest)) {
			return ends, false
		}
	}
	return ends, ok
}

func same(a, b driver.Value) bool {
	switch a := a.(type) {
	case nil:
		return b == nil
	case int64:
		return b == a
	case string:
		return b == a
	}
	return false
}

// future is the lowest ID that may not be written yet. Where the clocks disagree, a period opens only by the slower.
func (r *Router) future(t *catalog.Table) idgen.ID {
	end := r.Now.Latest.Add(WriteAhead)
	if next := t.Period.Of(r.Now.Earliest.Add(WriteAhead)) + 1; t.Period.Of(end) >= next {
		end = t.Period.Start(next)
	}
	_, id := r.Catalog.IDLayout().Bounds(r.Now.Earliest, end)
	return id
}

// OnePlace returns a row of an INSERT whose rows all bring their IDs and belong in one table,
// if that is quick to see. Any fault is left for the compiler to report.
func (r *Router) OnePlace() (Row, bool) {
	in := r.Plan.Statement.Insert
	at, known := r.Positions(in.Columns)
	ends, ok := r.extremes()
	if !known || !ok || r.Plan.Write.Displaces {
		return Row{}, false
	}
	var (
		storage [2]Row
		err     error
	)
	rows := storage[:min(len(in.Rows), 2)]
	for i := range rows {
		rows[i], err = r.Row(at, func(column int) driver.Value { v, _ := r.Value(ends[i].Values[column]); return v })
		if err != nil {
			return Row{}, false
		}
	}
	target := Target{r, r.Plan.Write.Targets[0]}
	ok = target.Place(rows) == nil && rows[0].Place == rows[len(rows)-1].Place && target.CheckMoves(rows[0].Place) == nil
	for i := 0; i < len(rows) && ok; i++ {
		buckets, err := r.Catalog.Displaced(target.Source.Logical, rows[i].ID, rows[i].Key, rows[i].Parent)
		ok = buckets == nil && err == nil
	}
	return rows[0], ok
}

// OwnID is the ID that the first row of an INSERT brings, or 0.
func (r *Router) OwnID() int64 {
	in := r.Plan.Statement.Insert
	at, _ := r.Positions(in.Columns)
	if at[plan.ID] < 0 {
		return 0
	}
	v, _ := r.Value(in.Rows[0].Values[at[plan.ID]])
	id, _ := catalog.Integer(v)
	return id
}
