package reshard

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// check fills in the plan.
func (s *spreader) check(ctx context.Context) (err error) {
	cat := s.fleet.View.Catalog()
	for _, name := range s.asked {
		if cat.Table(name) == nil {
			s.plan.refuse(name, "there is no sharded table of this name; adopt it first, or see snowshard status")
		}
	}
	switch {
	case len(s.Names) == 0:
		return nil
	case cat.Split != nil:
		s.plan.refuse("", "%s is being split; finish that with %s, or abort it", cat.Split.From, cat.Split.Command())
		return nil
	case cat.Writable < len(cat.Databases):
		s.plan.refuse("", "%s would get no rows, since its activation is unfinished; run snowshard activate again",
			cat.Databases[cat.Writable].Name)
	}
	s.plan.Tables = map[string]string{}
	for _, name := range s.Names {
		t := cat.Table(name)
		s.plan.Tables[name] = s.placedBy(t)
		if parent := cat.Table(s.parents[name]); parent != nil && cat.HasUnruledIDs(parent.TableState) && !slices.Contains(s.Names, parent.Name) {
			s.plan.refuse(name, "its rows must lie with their parents in %s, which are not spread; name that table too", parent.Name)
		}
		if t.BeingPruned() {
			s.plan.refuse(name, "a prune of it is unfinished; prune again first")
		}
		if err := s.checkMovable(ctx, &s.plan, t); err != nil {
			return fmt.Errorf("reshard: %s: %w", name, err)
		}
	}
	if s.plan.Rows, err = estimate(ctx, s.Move); err != nil {
		return err
	}
	return s.checkRows(ctx, cat)
}

func (s *spreader) placedBy(t *catalog.Table) string {
	switch {
	case s.parents[t.Name] != "":
		return "with their parents in " + s.parents[t.Name]
	case t.Parent != "":
		return "by a hash of " + t.Parent
	case t.Key != "":
		return "by their key " + t.Key
	}
	return "by a hash of " + t.ID
}

// mayMisfit reports whether a physical table can have a row with no place. An adopted one takes any key: one that does not hash,
// or that leads away from the row's parent. And a row of any shard of home may have been given an adopted parent.
func (s *spreader) mayMisfit(cat *catalog.Catalog, t *catalog.Table, at catalog.Place) bool {
	anyKey := t.Key != "" && (t.Parent != "" || t.KeyType.Kind != catalog.IntegerKey || s.fleet.Dialect.SQLite)
	anyShard := t.Parent != "" && at.Slot != catalog.Legacy && at.Database == cat.HomeShardOwner() &&
		len(cat.Databases[at.Database].Shards) > 1
	return !t.NoID && (anyKey || anyShard || t.Old.Astray)
}

func (s *spreader) checkRows(ctx context.Context, cat *catalog.Catalog) error {
	future, err := s.ruled(cat)
	if err != nil {
		return err
	}
	s.meter.Begin(string(Checking), 0, s.plan.Rows)
	for _, name := range s.Names {
		t := cat.Table(name)
		c := rowCheck{spreader: s, future: future, table: future.Table(name), faults: map[string]*fault{}}
		for slot := range t.Slots() {
			for _, database := range holders(cat, t, slot) {
				at := catalog.Place{Database: database, Slot: slot}
				if !s.mayMisfit(cat, t, at) {
					continue
				}
				if err := c.scan(ctx, at); err != nil {
					return fmt.Errorf("reshard: %s: %w", name, err)
				}
			}
		}
		for _, text := range slices.Sorted(maps.Keys(c.faults)) {
			s.plan.refuse(name, "in %d rows, such as %v, %s", c.faults[text].rows, c.faults[text].examples, text)
		}
	}
	return nil
}

// rowCheck places the rows of one table, and writes nothing.
type rowCheck struct {
	*spreader
	future *catalog.Catalog
	table  *catalog.Table
	faults map[string]*fault // by their text
}

type fault struct {
	rows     int
	examples []int64
}

func (c rowCheck) scan(ctx context.Context, at catalog.Place) error {
	conn, err := c.conn(ctx, at.Database)
	if err != nil {
		return err
	}
	const together = 1000
	for after := idgen.ID(math.MinInt64 + 1); ; {
		rows, err := ddl.ReadRouting(ctx, conn, c.table, c.table.At(at.Slot), fmt.Sprintf("> %d ORDER BY 1 LIMIT %d", int64(after), together))
		if dialect.IsMissingTable(err) || dialect.IsUnknownColumn(err) || err == nil && len(rows) == 0 {
			return nil // those are obstacles of their own
		}
		known := entries{}
		if err == nil {
			err = c.foresee(ctx, c.table, rows, known)
		}
		if err != nil {
			return err
		}
		cat := c.future.With(known)
		for _, row := range rows {
			if _, err := known.settle(cat, c.table, at.Slot, row); err != nil {
				c.note(row, err)
			}
		}
		if err := c.meter.Pace(ctx, int64(len(rows))); err != nil {
			return err
		}
		after = rows[len(rows)-1].ID
	}
}

func (c rowCheck) note(row catalog.NewRow, err error) {
	text := strings.TrimPrefix(err.Error(), "sharding: "+c.table.Name+": ")
	if c.faults[text] == nil {
		c.faults[text] = &fault{}
	}
	f := c.faults[text]
	if f.rows++; len(f.examples) < 5 {
		f.examples = append(f.examples, int64(row.ID))
	}
}

// foresee finds the entries that the parents of some rows will have, from the rows of their ancestors.
func (c rowCheck) foresee(ctx context.Context, t *catalog.Table, rows []catalog.NewRow, known entries) error {
	r := t.Old.Parents
	ids := slices.DeleteFunc(locatedParents(c.future, t, rows), func(id idgen.ID) bool {
		_, has := known[entryKey{r.Locator, id}]
		return has
	})
	if len(ids) == 0 {
		return nil
	}
	if !slices.Contains(c.Names, c.parents[t.Name]) {
		found, err := c.fleet.Locators.Read(ctx, c.future, r, ids)
		known.add(r, found)
		return err
	}
	digits := make([]string, len(ids))
	for i, id := range ids {
		// This stands for a parent that has no row, and ends a cycle.
		digits[i], known[entryKey{r.Locator, id}] = fmt.Sprint(int64(id)), c.future.Unsteered(r, id)
	}
	parent := c.future.Table(c.parents[t.Name])
	parents, err := ddl.ReadRouting(ctx, c.routed, parent, parent.Name, "IN ("+strings.Join(digits, ", ")+") ORDER BY 1")
	if err == nil {
		err = c.foresee(ctx, parent, parents, known)
	}
	cat := c.future.With(known)
	for _, row := range parents {
		_, _ = known.settle(cat, parent, parent.Slot(row.ID), row) // a fault is that table's to report
	}
	return err
}
