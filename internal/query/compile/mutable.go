package compile

import (
	"database/sql/driver"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/index/displaced"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// mutable returns what keeps the entries of a target's displaced rows, or nil if it can have none.
func (c *compiler) mutable(target *plan.Source) (*operator.Mutable, error) {
	t, w, router := target.Logical, c.plan.Write, c.router(route.Inputs{})
	if t == nil || !t.Mutable() {
		return nil, nil
	}
	m := &operator.Mutable{List: displaced.List{Catalog: router.Catalog, Table: t, Dialect: c.dialect}, Member: c.in.Member}
	var assigned [plan.Parent + 1]bool
	for _, a := range w.Mutations {
		if a.Source != target {
			continue
		}
		m.Assigns, assigned[a.Routing()] = true, true
		if a.Routing() != plan.ID || !plan.IsValue(a.Value) {
			continue
		}
		v, known := router.Value(a.Value)
		if !known {
			return nil, c.plan.Refusef(refusal.Placement,
				"the new %s of a table with a mutable column must be known beforehand; pass the value", t.ID)
		}
		id, _ := catalog.Integer(v)
		m.NewIDs = append(m.NewIDs, idgen.ID(id))
	}
	m.Admit = func(row []driver.Value, at catalog.Place) error {
		for column := plan.Key; column <= plan.Parent; column++ {
			if assigned[column] {
				if err := router.CheckMove(plan.Move{Ref: target.Named(column)}, row[column-plan.ID], at); err != nil {
					return err
				}
			}
		}
		return nil
	}
	return m, nil
}

// changeDisplaced compiles an UPDATE or a DELETE that may add or remove entries of displaced rows.
func (c *compiler) changeDisplaced() (operator.Operator, error) {
	p, f := c.plan, c.fragment(c.plan.Root)
	target := p.Write.Targets[0]
	point := target.Filter.Point(plan.ID)
	if p.Unique != nil && p.Unique.Keeps {
		return c.indexedChange() // by key, as the plan has no Point
	} else if p.NeedsColumns || point == nil || p.Stateful != "" {
		return c.changeByKey()
	}
	v, _ := c.router(f.inputs).Value(point.Values[0])
	id, ok := catalog.Integer(v)
	if !ok {
		return c.changeByKey()
	}
	m, err := c.mutable(target)
	if err != nil {
		return nil, err
	}
	displace := operator.Displace{Mutable: m, ID: idgen.ID(id), Input: operator.Change{Pieces: f.pieces}}
	return operator.Atomic{Input: displace}, c.admit(f.inputs, f.route(), false)
}

// keepingEntries has an insert keep the entries of displaced rows, if its table can have any.
func (in *insertion) keepingEntries(insert operator.Insert) operator.Operator {
	if in.displaced.Mutable == nil {
		return insert
	}
	op := in.displaced
	op.Input = insert
	return op
}

func (in *insertion) findMutations() (err error) {
	c, op := in.f.c, &in.displaced
	if op.Mutable, err = c.mutable(in.target); op.Mutable == nil {
		return err
	}
	op.Assigns = op.Assigns || in.stmt.Replace
	for _, a := range c.plan.Write.Mutations {
		switch v, known := c.router(route.Inputs{}).Value(a.Value); {
		case !op.Table.LocalUnique || a.Routing() == plan.ID || a.New:
		case !known:
			return c.plan.Refusef(refusal.Placement, "through a local unique index this upsert could change the %s of any row; "+
				"set it to a literal, a placeholder or the new row's value", a.Name)
		case a.Routing() == plan.Key:
			op.Keys = append(op.Keys, v)
		default:
			op.Parents = append(op.Parents, v)
		}
	}
	return nil
}
