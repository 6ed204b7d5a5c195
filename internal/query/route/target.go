package route

import (
	"cmp"
	"database/sql/driver"
	"fmt"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// Target is a sharded table that a statement writes to. It says where each row lies, and refuses one that lookups would miss there.
type Target struct {
	Router *Router
	Source *plan.Source
}

// Row is a new row with these routing values.
func (t Target) Row(id, key, parent driver.Value) (Row, error) {
	n, ok := catalog.Integer(id)
	if !ok && id != nil {
		return Row{}, t.notAnID()
	}
	return Row{ID: idgen.ID(n), Key: key, Parent: parent}, nil
}

func (t Target) notAnID() error {
	return t.Router.Plan.Refusef(refusal.Arguments, "the new %s is not a 63-bit integer or its decimal text (a float64 loses digits); "+
		"pass an idgen.ID", t.Source.Logical.ID)
}

// Place finds the table of each new row.
func (t Target) Place(rows []Row) (err error) {
	r, logical := t.Router, t.Source.Logical
	future := r.future(logical)
	err = r.Catalog.Bind(logical, len(rows), func(i int) catalog.NewRow {
		return catalog.NewRow{ID: rows[i].ID, Key: rows[i].Key, Parent: rows[i].Parent}
	})
	for i := 0; i < len(rows) && err == nil; i++ {
		if row := &rows[i]; logical.NoID {
			row.Shard, row.Place, err = r.Catalog.LocateBy(logical, cmp.Or(row.Key, row.Parent))
		} else {
			err = t.placeByID(row, future)
		}
	}
	return err
}

func (t Target) placeByID(row *Row, future idgen.ID) (err error) {
	r, logical := t.Router, t.Source.Logical
	if row.ID >= future {
		return r.Plan.Refusef(refusal.Placement, "ID %d lies in the future, at %v; "+
			"check the clocks of home and this process, and the clock and the layout of whatever made it",
			row.ID, r.Catalog.IDLayout().Decode(row.ID).Time)
	}
	if row.Place, err = r.Catalog.Admit(logical, row.ID); err != nil {
		return err
	}
	if row.Shard, err = r.Catalog.ShardOf(logical, row.ID); err != nil {
		return err
	}
	for _, c := range [...]struct {
		column plan.Column
		name   string
		value  driver.Value
	}{{plan.Key, logical.Key, row.Key}, {plan.Parent, logical.Parent, row.Parent}} {
		if c.name == "" {
			continue
		}
		if ok, err := t.fits(c.column, c.value, row.Place); err != nil {
			return err
		} else if !ok && r.Catalog.IsOld(logical, row.ID) {
			row.Astray = true
		} else if !ok {
			return Misplaced{r.Plan.Refusef(refusal.Placement, "ID %d lies in %s but its %s belongs in another database; "+
				"leave the ID out to be given one that fits, take it from Cluster.NewID, or tag the column mutable",
				row.ID, r.Catalog.Databases[row.Place.Database].Name, c.name)}
		}
	}
	return nil
}

// Locate returns the table of a stored row, from the value of its address.
func (t Target) Locate(address driver.Value) (catalog.Place, error) {
	c, logical := t.Router.Catalog, t.Source.Logical
	if logical.NoID {
		_, at, err := c.LocateBy(logical, address)
		return at, err
	}
	id, _ := catalog.Integer(address)
	at, ok, err := c.Locate(logical, idgen.ID(id))
	if !ok && err == nil {
		err = t.Astray()
	}
	return at, err
}

// Prefetch comes before Locate is called for n addresses.
func (t Target) Prefetch(n int, address func(int) driver.Value) error {
	if t.Source.Logical == nil {
		return nil
	}
	return t.Router.Catalog.Prefetch(t.Source.Logical.AddressRule(), n, address)
}

// Astray refuses to change a row that Locate cannot find.
func (t Target) Astray() error {
	return t.Router.Plan.Refusef(refusal.Placement, "a row does not lie where its %s points; find such rows with migrations.Check",
		t.Source.Logical.Address())
}

// Routes reports whether a column is the ID, the key or the parent.
func (t Target) Routes(column string) bool { return t.Source.Column(column) != plan.NoColumn }

// Check refuses a value of such a column with which a row at this place would not belong there.
func (t Target) Check(column string, value driver.Value, at catalog.Place) error {
	role := t.Source.Column(column)
	if ok, err := t.fits(role, value, at); err != nil || ok {
		return err
	}
	return Misplaced{t.Router.Plan.Refusef(refusal.Placement,
		"this would give a row in %s.%s a %s that belongs elsewhere, where it could not be found; %s",
		t.Router.Catalog.Databases[at.Database].Name, t.Source.Logical.At(at.Slot), column, t.wayOut(role))}
}

// CheckRows is Check for each value that a write has brought.
func (t Target) CheckRows(before, after []index.Row) error {
	type value struct{ owner, column, text string }
	logical, old := t.Source.Logical, map[value]bool{}
	for i, row := range append(before[:len(before):len(before)], after...) {
		for column, v := range map[string]driver.Value{logical.Key: row.Key, logical.Parent: row.Parent, logical.Address(): row.Owner} {
			seen := value{fmt.Sprint(row.Owner, row.Place), column, fmt.Sprint(v)}
			if i >= len(before) && column != "" && !old[seen] {
				if err := t.Check(column, v, row.Place); err != nil {
					return err
				}
			}
			old[seen] = true
		}
	}
	return nil
}

// wayOut says how a row can be given a key or parent of another database.
func (t Target) wayOut(column plan.Column) string {
	role := [...]string{plan.Key: "key", plan.Parent: "parent"}[column]
	switch {
	case column == plan.ID:
		return "delete the row and create it anew"
	case t.Source.Logical.NoID:
		return "delete the row and create it anew, or give the table an ID and tag the column mutable"
	case t.Source.Mutable(column):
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

// CheckMoves is Check for the statement's assignments to the table.
func (t Target) CheckMoves(at catalog.Place) error {
	for _, move := range t.Router.Plan.Write.Moves {
		if move.Source != t.Source {
			continue
		}
		v, ok := t.Router.Value(move.Value)
		if !ok {
			return t.Router.Plan.Refusef(refusal.Placement,
				"the new value of %s is not known before the statement runs; pass a literal or a placeholder", move.Name)
		}
		if err := t.Check(move.Name, v, at); err != nil {
			return err
		}
	}
	return nil
}

func (t Target) fits(column plan.Column, v driver.Value, at catalog.Place) (bool, error) {
	c, logical := t.Router.Catalog, t.Source.Logical
	switch column {
	case plan.Key:
		return c.KeyFits(logical, at, v)
	case plan.Parent:
		return c.ParentFits(logical, at, v)
	}
	n, ok := catalog.Integer(v)
	if !ok {
		return false, t.notAnID()
	}
	id := idgen.ID(n)
	place, ok, err := c.Locate(logical, id)
	if ok = ok && place == at && n > 0 && id < t.Router.future(logical); !ok || !c.IsOld(logical, id) {
		return ok, err
	}
	if _, err := c.Admit(logical, id); err != nil {
		return false, err
	}
	return c.Bound(logical, id)
}
