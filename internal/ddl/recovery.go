package ddl

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/job"
)

// An alteration may stop at any point. Two things follow. Rescue, which any statement calls when it meets a parked table, lets
// the app go on. The clean-up, by whoever takes the table's lock next, removes what is left over.

// Rescue ends the switches whose pause has lapsed: it gives up one that is not decided, and finishes one that is. It takes no lock.
func Rescue(ctx context.Context, f *fleet.Fleet) error {
	for {
		cat, err := f.View.Reload(ctx)
		if err != nil || !Stranded(cat) {
			return err
		}
		if slices.ContainsFunc(cat.Tables, comingHome) {
			if err := finishUnsharding(ctx, f, cat.Tables); err != nil {
				return err
			}
			continue
		}
		t := cat.Table(cat.Tables[slices.IndexFunc(cat.Tables, stranded)].Name)
		if err := finishDecided(ctx, f, cat, t); err != nil {
			return fmt.Errorf("sharding: %s: a schema change has stopped after it was decided; "+
				"run snowshard maintain as a user who may alter tables: %w", t.Name, err)
		}
		err = f.View.UpdateInPause(ctx, func(s *catalog.State) error {
			s.GiveUpAttempt(t.Name, t.Altering.Attempt)
			if now := s.Find(t.Name); now != nil && now.Altering != nil && now.Generation == t.Generation {
				now.Altering.Decided = nil
			}
			return nil
		})
		if err != nil {
			return err
		}
		f.Log.WarnContext(ctx, "snowshard: ended the switch of a schema change that had stopped", "table", t.Name)
	}
}

func finishDecided(ctx context.Context, f *fleet.Fleet, cat *catalog.Catalog, t *catalog.Table) error {
	if t.Altering.Decided == nil {
		return nil
	}
	members, err := f.View.Members()
	if err != nil {
		return err
	}
	return fleet.Each(members, func(_ int, d *fleet.Database) error {
		conn, err := d.Admin.Conn(ctx)
		if err != nil {
			return err
		}
		defer job.Discard(conn) // with its settings
		return alterParked(ctx, f.Dialect, conn, t, Places(cat, t)[cat.Index(d.Name)], func(string) {})
	})
}

// cleanUp removes what an alteration has left, whether it has ended or failed. The caller has the table's lock.
func (c *Coordinator) cleanUp(ctx context.Context, name string) error {
	// Which tables are left over depends on the decision, so none may still be on its way to the catalog.
	if err := Rescue(ctx, c.fleet); err != nil {
		return err
	}
	t := c.fleet.View.Catalog().Table(name)
	if t == nil || t.Altering == nil {
		return nil
	}
	if t.Filling() {
		return c.dropUnfilled(ctx, name)
	}
	// This needs no DDL, and is all that the app has to gain.
	if t.ChangeLog() != "" || t.Altering.Switching {
		err := c.Update(ctx, func(s *catalog.State) {
			s.SetChangeLog(s.Find(name), "")
			s.Find(name).Altering.Switching = false
		})
		if err != nil {
			return err
		}
	}
	if err := c.undoInPlace(ctx, t); err != nil {
		return err
	}
	if err := c.dropLeftovers(ctx, t); err != nil {
		return err
	}
	if t.Renaming {
		if err := c.inPauses(ctx, name, nil, func(context.Context, *pause) error { return nil }); err != nil {
			return err
		}
	}
	if err := c.afterSpread(ctx, t); err != nil {
		return err
	}
	if err := c.movePlaceholder(ctx, t.TableState, t.Altering.FormerName); err != nil {
		return err
	}
	return c.Update(ctx, func(s *catalog.State) { s.Find(name).Altering = nil })
}

// dropLeftovers spares a stray whose physical table is missing, since it may then be all that there is of those rows.
func (c *Coordinator) dropLeftovers(ctx context.Context, t *catalog.Table) error {
	return c.eachFence(ctx, func(database int, fence fleet.Fence) error {
		existing, err := c.fleet.Dialect.DDL().Tables(ctx, fence.Conn)
		if err != nil {
			return err
		}
		replaced := map[string]bool{}
		for _, name := range t.Names() {
			replaced[catalog.InGeneration(name, 0)] = existing.Find(name) != "" || t.Renaming && existing.Find(catalog.FormerName(name)) != ""
		}
		if !c.fleet.View.Catalog().Holds(t, catalog.Place{Database: database, Slot: catalog.Legacy}) {
			replaced[catalog.InGeneration(t.Legacy, 0)] = true // a move may have begun to give it a share
		}
		tables := slices.Concat(
			slices.DeleteFunc(t.Strays(), func(stray string) bool { return !replaced[catalog.InGeneration(stray, 0)] }),
			slices.DeleteFunc(slices.Clone(t.Altering.Leftovers), func(table string) bool { return slices.Contains(t.Directories(), table) }))
		tables = slices.DeleteFunc(tables, func(table string) bool { return existing.Find(table) == "" })
		return dropInTurns(ctx, fence, tables, func(string) {})
	})
}

// CleanUp removes what dead processes have left of their schema changes. It does no I/O unless the catalog shows a change.
func CleanUp(ctx context.Context, f *fleet.Fleet) error {
	var errs []error
	for _, t := range f.View.Catalog().Tables {
		if t.Altering == nil {
			continue
		}
		_, unlock, err := lockTable(ctx, f, t.Name, false)
		if err == nil {
			unlock()
		} else if !errors.Is(err, job.ErrLocked) {
			errs = append(errs, err)
		}
	}
	return errors.Join(append(errs, dropUnfinished(ctx, f), resumeReferences(ctx, f))...)
}
