package ddl

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/job"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// lacks reports whether some table ends before the period that lies ahead periods from now.
func lacks(f *fleet.Fleet, ahead int) bool {
	now := f.Clock.Now()
	return slices.ContainsFunc(f.View.Catalog().Tables, func(t catalog.TableState) bool { return t.Last < t.Period.Ahead(now, ahead) })
}

// Maintain makes every table's periods through the next one, as the config declares them. It does no I/O if they exist.
func Maintain(ctx context.Context, f *fleet.Fleet) error {
	if err := setPeriods(ctx, f, f.Rules); err != nil || !lacks(f, 1) {
		return err
	}
	return beside(ctx, f, func(ctx context.Context, c *Coordinator) error {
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
	now := c.fleet.Clock.Now()
	present, last := t.Period.Of(now), t.Period.Ahead(now, 1)
	if last <= t.Last {
		return nil
	}
	size, err := c.measure(ctx, t, present)
	if err != nil {
		return err
	}
	next := size.extended(t.TableState, present, min(last, t.First+catalog.MaxPeriods-1), c.fleet.TableRows)
	if err := c.addTables(ctx, t, next.After(t.Last)); err != nil {
		return err
	}
	if err := c.Update(ctx, func(s *catalog.State) { s.Find(t.Name).Last, s.Find(t.Name).Starts = last, next.Starts }); err != nil {
		return err
	}
	c.fleet.Log.InfoContext(ctx, "snowshard: made coming periods", "table", t.Name, "periods", last-t.Last, "through", next.Physical(last))
	return nil
}

// addTables makes the tables of coming periods. Where a rename is still to come they get the
// names of the generation before, since a statement finds all of a database's tables under one.
func (c *Coordinator) addTables(ctx context.Context, t *catalog.Table, tables []string) error {
	members, err := c.fleet.View.Members()
	if err != nil {
		return err
	}
	def, err := c.Define(ctx, t)
	if err != nil {
		return err
	}
	if t.Generation == 0 || len(tables) == 0 {
		return c.CreateTables(ctx, members, def, tables)
	}
	behind := make([]bool, len(members))
	err = c.Each(ctx, members, func(i int, conn *sql.Conn) error {
		existing, err := c.fleet.Dialect.DDL().Tables(ctx, conn)
		if err != nil {
			return err
		}
		behind[i] = t.Renaming && existing.Find(catalog.FormerName(t.Physical(t.Last))) != ""
		return dropNamesakes(ctx, conn, existing, tables)
	})
	if err != nil {
		return err
	}
	var current, former []*fleet.Database
	for i, d := range members {
		if behind[i] {
			former = append(former, d)
		} else {
			current = append(current, d)
		}
	}
	formerNames := make([]string, len(tables))
	for i, table := range tables {
		formerNames[i] = catalog.FormerName(table)
	}
	return errors.Join(c.CreateTables(ctx, current, def, tables), c.CreateTables(ctx, former, def, formerNames))
}

// dropNamesakes drops the empty tables that an unfinished rollover has made for the same periods,
// before the logical table was altered. They hold the names of checks and indexes that the new ones need.
func dropNamesakes(ctx context.Context, conn *sql.Conn, existing dialect.Tables, tables []string) error {
	for _, found := range existing {
		namesake := func(table string) bool {
			return !strings.EqualFold(found, table) && strings.EqualFold(catalog.InGeneration(found, 0), catalog.InGeneration(table, 0))
		}
		if !slices.ContainsFunc(tables, namesake) {
			continue
		}
		full, err := populated(ctx, conn, found)
		if err == nil && !full {
			err = drop(ctx, conn, found)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// declaredPeriod is the first period that rules give a table, or empty.
func declaredPeriod(rules []catalog.Rule, table string) catalog.Period {
	for _, rule := range rules {
		if rule.Period != "" && strings.EqualFold(rule.Name, table) {
			return rule.Period
		}
	}
	return ""
}

// setPeriods changes existing tables between Auto and Month, as rules declare. It does no I/O if none changes.
func setPeriods(ctx context.Context, f *fleet.Fleet, rules []catalog.Rule) error {
	due := func(t catalog.TableState) bool {
		declared := t.Rule
		declared.Period = cmp.Or(declaredPeriod(rules, t.Name), t.Period)
		return declared != t.Rule && t.Agrees(declared) == nil
	}
	if !slices.ContainsFunc(f.View.Catalog().Tables, due) {
		return nil
	}
	return beside(ctx, f, func(ctx context.Context, c *Coordinator) error {
		return c.Update(ctx, func(s *catalog.State) {
			for _, t := range s.Tables {
				if due(t) {
					s.SetPeriod(t.Name, declaredPeriod(rules, t.Name))
				}
			}
		})
	})
}

// Define returns the present definition of a logical table: its sample's.
func (c *Coordinator) Define(ctx context.Context, t *catalog.Table) (Definition, error) {
	_, sample := Sample(c.fleet.Settings, t)
	return defineEither(ctx, c.fleet.Dialect, c.Home(), t.Rule, sample)
}
