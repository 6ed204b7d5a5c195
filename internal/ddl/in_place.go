package ddl

import (
	"context"
	"database/sql"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
)

// addedIndexes names the plain indexes that the change adds, if it does no more.
func (a *alteration) addedIndexes() []string {
	if a.edit.text == "" || !a.edit.addsIndexes() || a.addsDirectory() {
		return nil
	}
	v := a.unfinished()[0]
	added := slices.DeleteFunc(v.after.indexNames(), v.hasIndex)
	if len(added) == 0 {
		return nil
	}
	return added
}

// addInPlace adds plain indexes to one table after another. The sample comes last, so it has them only if all the others do.
// Rollover may meanwhile make tables that lack them.
func (a *alteration) addInPlace(ctx context.Context) error {
	done := map[catalog.Place]bool{}
	for {
		var left []catalog.Place
		err := beside(ctx, a.fleet, func(ctx context.Context, _ *Coordinator) error {
			left = slices.DeleteFunc(allPlaces(a.fleet.View.Catalog(), a.table()), func(at catalog.Place) bool { return done[at] })
			if len(left) > 0 {
				return nil
			}
			return a.record(ctx)
		})
		if err != nil || len(left) == 0 {
			return err
		}
		err = a.eachTable(ctx, a.table(), left, func(conn *sql.Conn, table string) error {
			def, err := Define(ctx, a.fleet.Dialect, conn, a.rule, table)
			if v := a.variants[variantKey(def)]; err != nil || v == nil || v.finished {
				return err // a new period may have been made from the changed sample
			}
			return a.edit.apply(ctx, conn, table, def)
		})
		if err != nil {
			return err
		}
		for _, at := range left {
			done[at] = true
		}
	}
}

// undoInPlace drops the indexes that an alteration was adding, unless it came as far as the sample.
func (c *Coordinator) undoInPlace(ctx context.Context, t *catalog.Table) error {
	added := t.Altering.Indexes
	if len(added) == 0 {
		return nil
	}
	if sample, err := c.Define(ctx, t); err != nil || sample.hasIndex(added[0]) {
		return err
	}
	d := c.fleet.Dialect
	return c.eachTable(quietly(ctx), t, allPlaces(c.fleet.View.Catalog(), t), func(conn *sql.Conn, table string) error {
		def, err := Define(ctx, d, conn, t.Rule, table)
		for _, name := range added {
			if err == nil && def.hasIndex(name) {
				err = editOf(d, read(d, d.DDL().DropIndex(t.Name, name))).apply(ctx, conn, table, def)
			}
		}
		return err
	})
}

// eachTable runs DDL on physical tables, databases in parallel and the sample last. It waits for each table in short turns.
func (c *Coordinator) eachTable(ctx context.Context, t *catalog.Table, places []catalog.Place, do func(*sql.Conn, string) error) error {
	progress := newTally(ctx, len(places))
	sample := catalog.Place{Database: catalog.Home, Slot: t.Slots() - 1}
	for _, last := range []bool{false, true} {
		err := c.eachFence(ctx, func(database int, fence fleet.Fence) error {
			var tables []string
			for _, at := range places {
				if at.Database == database && last == (at == sample) {
					tables = append(tables, t.At(at.Slot))
				}
			}
			return progress.each(ctx, fence.Database.Name, tables, func(table string) error {
				return fence.Run(ctx, func() error { return do(fence.Conn, table) })
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// eachFence is EachMember for DDL that may have to wait for the app's transactions.
func (c *Coordinator) eachFence(ctx context.Context, work func(database int, fence fleet.Fence) error) error {
	return c.EachMember(ctx, func(database int, _ *sql.Conn) error {
		fence, err := c.Fence(ctx, c.fleet.Named(c.fleet.View.Catalog().Databases[database].Name))
		if err != nil {
			return err
		}
		return work(database, fence)
	})
}

// allPlaces lists the physical tables of a logical one. Home's stand-ins are among them.
func allPlaces(cat *catalog.Catalog, t *catalog.Table) (places []catalog.Place) {
	for database := range cat.Databases {
		for slot := range t.Slots() {
			if at := (catalog.Place{Database: database, Slot: slot}); cat.Holds(t, at) || slot != catalog.Legacy && cat.Active(database) {
				places = append(places, at)
			}
		}
	}
	return places
}
