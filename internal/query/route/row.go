package route

import (
	"cmp"
	"database/sql/driver"
	"fmt"
	"slices"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// Row is a row that is to be inserted.
type Row struct {
	// ID is zero if the row is to be given one, as AUTO_INCREMENT would, or if its table has none.
	ID          idgen.ID
	Generated   bool
	Key, Parent driver.Value
	Shard       int
	Place       catalog.Place
}

// Positions gives the index of each routing column in an INSERT's column list, or -1.
type Positions [plan.Parent + 1]int

// Positions finds the routing columns among those that an INSERT writes.
func (r *Router) Positions(columns []string) (Positions, error) {
	target := r.Plan.Write.Targets[0]
	t, at := target.Logical, Positions{-1, -1, -1, -1}
	for i, name := range columns {
		column := target.Column(name)
		if column != plan.NoColumn && at[column] >= 0 {
			return at, r.Plan.Refusef(refusal.Syntax, "the column %s is listed twice; list it once", name)
		}
		at[column] = i
	}
	if t.Key != "" && at[plan.Key] < 0 && !t.KeyType.DefaultNull {
		return at, r.Plan.Refusef(refusal.Placement, "the key %s says where a row belongs; list it in the INSERT", t.Key)
	}
	return at, nil
}

// Row reads a new row's routing values from a function of its columns' indexes.
func (r *Router) Row(at Positions, value func(column int) driver.Value) (Row, error) {
	var values [len(at)]driver.Value
	for column := plan.ID; column <= plan.Parent; column++ {
		if at[column] >= 0 {
			values[column] = value(at[column])
		}
	}
	id, ok := catalog.Integer(values[plan.ID])
	if !ok && values[plan.ID] != nil {
		return Row{}, r.notAnID(r.Plan.Write.Targets[0])
	}
	return Row{ID: idgen.ID(id), Key: values[plan.Key], Parent: values[plan.Parent]}, nil
}

func (r *Router) notAnID(target *plan.Source) error {
	return r.Plan.Refusef(refusal.Arguments, "the new %s is not a 63-bit integer or its decimal text (a float64 loses digits); "+
		"pass an idgen.ID", target.Logical.ID)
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
	}
	return ends, ok
}

// Place finds the table of each row, and refuses a row that lookups would miss there.
func (r *Router) Place(rows []Row) error {
	target := r.Plan.Write.Targets[0]
	t, future := target.Logical, r.future(target.Logical)
	for i := range rows {
		row := &rows[i]
		var err error
		if t.NoID {
			if row.Shard, row.Place, err = r.Catalog.LocateBy(t, cmp.Or(row.Key, row.Parent)); err != nil {
				return err
			}
			continue
		}
		if row.Shard = r.Catalog.Shard(row.ID); row.ID >= future {
			return r.Plan.Refusef(refusal.Placement, "ID %d lies in the future, at %v; "+
				"check the clocks of home and this process, and the clock and the layout of whatever made it",
				row.ID, r.Catalog.IDLayout().Decode(row.ID).Time)
		}
		if row.Place, err = r.Catalog.Admit(t, row.ID); err != nil {
			return err
		}
		for _, c := range [...]struct {
			column plan.Column
			name   string
			value  driver.Value
		}{{plan.Key, t.Key, row.Key}, {plan.Parent, t.Parent, row.Parent}} {
			if c.name == "" {
				continue
			}
			if ok, err := r.fits(target, c.column, c.value, row.Place); err != nil {
				return err
			} else if !ok {
				return Misplaced{r.Plan.Refusef(refusal.Placement, "ID %d lies in %s but its %s belongs in another database; "+
					"leave the ID out to be given one that fits, take it from Cluster.NewID, or tag the column mutable",
					row.ID, r.Catalog.Databases[row.Place.Database].Name, c.name)}
			}
		}
	}
	return nil
}

// Locate returns the table of a stored row, from the value of its address.
func (r *Router) Locate(t *catalog.Table, address driver.Value) (catalog.Place, error) {
	if t.NoID {
		_, at, err := r.Catalog.LocateBy(t, address)
		return at, err
	}
	id, _ := catalog.Integer(address)
	at, ok := r.Catalog.Locate(t, idgen.ID(id))
	if !ok {
		return at, r.Plan.Refusef(refusal.Placement, "row %d does not lie where its ID points; find such rows with migrations.Check", id)
	}
	return at, nil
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

// CheckMove refuses an assignment after which a row at this place would not belong there.
func (r *Router) CheckMove(move plan.Move, value driver.Value, at catalog.Place) error {
	if ok, err := r.fits(move.Source, move.Routing(), value, at); err != nil || ok {
		return err
	}
	return Misplaced{r.Plan.Refusef(refusal.Placement,
		"this would give a row in %s.%s a %s that belongs elsewhere, where it could not be found; %s",
		r.Catalog.Databases[at.Database].Name, move.Source.Logical.At(at.Slot), move.Name, wayOut(move.Source, move.Routing()))}
}

// wayOut says how a row can be given a key or parent of another database.
func wayOut(source *plan.Source, column plan.Column) string {
	role := map[plan.Column]string{plan.Key: "key", plan.Parent: "parent"}[column]
	switch {
	case column == plan.ID:
		return "delete the row and create it anew"
	case source.Logical.NoID:
		return "delete the row and create it anew, or give the table an ID and tag the column mutable"
	case source.Mutable(column):
		return "the column is still being made mutable, so wait for that or finish it with migrations.Maintain"
	}
	return fmt.Sprintf(`tag the column snowflake:"%s,mutable" (mutable_%[1]s in a config) and migrate, `+
		`or delete the row and create it anew`, role)
}

// Misplaced is the refusal of a value that is valid, but only in another place.
type Misplaced struct{ error }

// Is has the statement tried again under a newer catalog, in which the column may be mutable.
func (Misplaced) Is(target error) bool { return target == catalog.ErrNoPlace }

func (m Misplaced) Unwrap() error { return m.error }

// CheckMoves is CheckMove for all of the statement's assignments.
func (r *Router) CheckMoves(at catalog.Place) error {
	for _, move := range r.Plan.Write.Moves {
		v, ok := r.Value(move.Value)
		if !ok {
			return r.Plan.Refusef(refusal.Placement,
				"the new value of %s is not known before the statement runs; pass a literal or a placeholder", move.Name)
		}
		if err := r.CheckMove(move, v, at); err != nil {
			return err
		}
	}
	return nil
}

func (r *Router) fits(target *plan.Source, column plan.Column, v driver.Value, at catalog.Place) (bool, error) {
	t := target.Logical
	switch column {
	case plan.Key:
		return r.Catalog.KeyFits(t, at, v)
	case plan.Parent:
		return r.Catalog.ParentFits(t, at, v)
	}
	n, ok := catalog.Integer(v)
	if !ok {
		return false, r.notAnID(target)
	}
	place, ok := r.Catalog.Locate(t, idgen.ID(n))
	return ok && place == at && n > 0 && idgen.ID(n) < r.future(t), nil
}

// OnePlace returns a row of an INSERT whose rows all bring their IDs and belong in one table,
// if that is quick to see. Any fault is left for the general path to report.
func (r *Router) OnePlace() (Row, bool) {
	in := r.Plan.Statement.Insert
	at, err := r.Positions(in.Columns)
	ends, ok := r.extremes()
	if err != nil || !ok || r.Plan.Write.Displaces {
		return Row{}, false
	}
	var storage [2]Row
	rows := storage[:min(len(in.Rows), 2)]
	for i := range rows {
		rows[i], err = r.Row(at, func(column int) driver.Value { v, _ := r.Value(ends[i].Values[column]); return v })
		if err != nil {
			return Row{}, false
		}
	}
	for _, row := range rows {
		if buckets, _ := r.Catalog.Displaced(r.Plan.Sharded[0].Logical, row.ID, row.Key, row.Parent); buckets != nil {
			return Row{}, false
		}
	}
	ok = r.Place(rows) == nil && rows[0].Place == rows[len(rows)-1].Place && r.CheckMoves(rows[0].Place) == nil
	return rows[0], ok
}
