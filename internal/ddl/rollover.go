package ddl

import (
	"context"
	"errors"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/job"
)

// lacks reports whether some table ends before the period that lies ahead periods from now.
func lacks(f *fleet.Fleet, ahead int) bool {
	now := f.Clock.Now()
	return slices.ContainsFunc(f.View.Catalog().Tables, func(t catalog.TableState) bool { return t.Last < t.Period.Ahead(now, ahead) })
}

// Maintain makes every table's periods through the next one. It does no I/O if they exist.
func Maintain(ctx context.Context, f *fleet.Fleet) error {
	if !lacks(f, 1) {
		return nil
	}
	return Locked(ctx, f, func(ctx context.Context, c *Coordinator) error {
		var errs []error
		cat := f.View.Catalog()
		for _, t := range cat.Tables {
			errs = append(errs, c.extend(ctx, cat.Table(t.Name)))
		}
		return errors.Join(errs...)
	})
}

// CatchUp is Maintain, except that it waits for a migration only if a present period is missing.
func CatchUp(ctx context.Context, f *fleet.Fleet) error {
	if !lacks(f, 1) {
		return nil
	}
	ctx, unlock, err := lock(ctx, f, job.Change, lacks(f, 0))
	if errors.Is(err, job.ErrLocked) {
		return nil
	} else if err != nil {
		return err
	}
	defer unlock()
	return Maintain(ctx, f)
}

func (c *Coordinator) extend(ctx context.Context, t *catalog.Table) error {
	last := t.Period.Ahead(c.fleet.Clock.Now(), 1)
	if last <= t.Last {
		return nil
	}
	members, err := c.fleet.View.Members()
	if err != nil {
		return err
	}
	def, err := c.Define(ctx, t)
	if err != nil {
		return err
	}
	tables := t.Periods(t.Last+1, min(last, t.First+catalog.MaxPeriods-1))
	if err := c.CreateTables(ctx, members, def, tables); err != nil {
		return err
	}
	if err := c.Update(ctx, func(s *catalog.State) { s.Find(t.Name).Last = last }); err != nil {
		return err
	}
	c.fleet.Log.InfoContext(ctx, "snowshard: made coming periods", "table", t.Name, "periods", len(tables), "through", t.Physical(last))
	return nil
}

// Define returns the present definition of a logical table: its sample's.
func (c *Coordinator) Define(ctx context.Context, t *catalog.Table) (Definition, error) {
	_, sample := Sample(c.fleet.Settings, t)
	return Define(ctx, c.fleet.Dialect, c.Home(), t.Rule, sample)
}
