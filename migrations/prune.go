package migrations

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/index/directory"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/sharding"
)

// Retention says which periods Prune drops.
type Retention struct {
	// Before drops the periods that end at or before this time, which must have passed.
	Before time.Time
	// Tables are the logical tables. None is all of them.
	Tables []string
	// Apply drops them. Without it, Prune only reports.
	Apply bool
}

// Pruned is what Prune dropped, or would drop.
type Pruned struct {
	// Tables are the physical tables, each of which is in every database.
	Tables []string
	// Warnings tell of children that outlive their parents, and of named tables that have no periods.
	Warnings []string
}

// Prune drops old periods with their rows. An adopted table is never dropped.
// Other processes stop reading the periods before they go, so with Apply it takes
// a little longer than Config.CatalogTrust.
func Prune(ctx context.Context, cluster *sharding.Cluster, r Retention) (pruned Pruned, err error) {
	f := fleetOf(cluster)
	switch {
	case r.Before.IsZero():
		return pruned, errors.New("migrations: Retention.Before is not set")
	case r.Before.After(f.Now()):
		return pruned, fmt.Errorf("migrations: %s has not come yet; give a time in the past", r.Before.Format(time.RFC3339))
	}
	err = ddl.Locked(ctx, f, func(ctx context.Context, c *ddl.Coordinator) error {
		firsts, err := r.firsts(f.Catalog())
		if err != nil {
			return err
		}
		for _, t := range f.Catalog().Tables {
			if first, ok := firsts[t.Name]; ok {
				pruned.Tables = append(pruned.Tables, t.Periods(t.First-t.Retired, first-1)...)
			}
		}
		pruned.Warnings, err = orphans(ctx, f, c, firsts)
		for _, name := range r.Tables {
			if t := f.Catalog().Table(name); t.Period == catalog.None {
				pruned.Warnings = append(pruned.Warnings, t.Name+": it has no periods, so it keeps all its rows; remove old ones with DELETE")
			}
		}
		if err != nil || !r.Apply || len(pruned.Tables) == 0 {
			return err
		}
		return retire(ctx, f, c, firsts)
	})
	return pruned, err
}

// firsts is the first period that each chosen table keeps.
func (r Retention) firsts(cat *catalog.Catalog) (map[string]int, error) {
	names, firsts := r.Tables, map[string]int{}
	if len(names) == 0 {
		for _, t := range cat.Tables {
			names = append(names, t.Name)
		}
	}
	for _, name := range names {
		t := cat.Table(name)
		if t == nil {
			return nil, fleet.NotCreated(name)
		}
		// The last period stays as the model of the next.
		firsts[t.Name] = min(max(t.Period.Of(r.Before), t.First), t.Last)
	}
	return firsts, nil
}

func retire(ctx context.Context, f *fleet.Fleet, c *ddl.Coordinator, firsts map[string]int) error {
	err := c.Update(ctx, func(s *catalog.State) {
		for name, first := range firsts {
			t := s.Find(name)
			t.First, t.Retired = first, t.Retired+first-t.First
		}
	})
	if err != nil {
		return err
	}
	if err := f.Propagate(ctx); err != nil {
		return err
	}
	for _, t := range f.Catalog().Tables {
		if _, chosen := firsts[t.Name]; !chosen || t.Retired == 0 {
			continue
		}
		if err := c.DropTables(ctx, t.Name, t.Periods(t.First-t.Retired, t.First-1)); err != nil {
			return err
		}
		lo, hi := f.Layout.Bounds(t.Period.Start(t.First-t.Retired), t.Period.Start(t.First))
		err := ddl.EachDirectory(f, f.Catalog(), t.Name, func(u *directory.Upkeep, index *directory.Index, database int) error {
			return u.DropRange(ctx, index, database, int64(lo), int64(hi))
		})
		if err != nil {
			return err
		}
		if err := c.SweepDisplaced(ctx, t.Rule); err != nil {
			return err
		}
		if err := c.Update(ctx, func(s *catalog.State) { s.Find(t.Name).Retired = 0 }); err != nil {
			return err
		}
	}
	return nil
}

// orphans looks at the rows, since the catalog does not say to which table a parent column points.
func orphans(ctx context.Context, f *fleet.Fleet, c *ddl.Coordinator, firsts map[string]int) (warnings []string, err error) {
	cat := f.Catalog()
	for _, child := range cat.Tables {
		kept := ddl.Places(cat, cat.Table(child.Name))
		going := child.Periods(child.First, firsts[child.Name]-1)
		for database := range kept {
			kept[database] = slices.DeleteFunc(kept[database], func(table string) bool { return slices.Contains(going, table) })
		}
		for _, parent := range cat.Tables {
			if child.Parent == "" || firsts[parent.Name] <= parent.First {
				continue
			}
			var total atomic.Int64
			err := c.EachMember(ctx, func(database int, conn *sql.Conn) error {
				for _, table := range kept[database] {
					n, err := countOrphans(ctx, conn, table, child.Parent, cat.Table(parent.Name), firsts[parent.Name]-parent.First)
					if total.Add(n); err != nil {
						return err
					}
				}
				return nil
			})
			if err != nil {
				return nil, fmt.Errorf("migrations: look for children in %s: %w", child.Name, err)
			}
			if n := total.Load(); n > 0 {
				warnings = append(warnings, fmt.Sprintf("%s: %d rows would outlive their parents in %s; delete them by %s, "+
					"or keep those periods", child.Name, n, parent.Name, child.Parent))
			}
		}
	}
	return warnings, nil
}

// countOrphans counts a physical table's rows whose parents lie in the first periods of another table.
func countOrphans(ctx context.Context, conn *sql.Conn, table, column string, parent *catalog.Table, periods int) (total int64, err error) {
	table, column = sqltext.Quote(table), sqltext.Quote(column)
	lo, _ := parent.Range(1)
	_, hi := parent.Range(periods)
	some, err := dialect.Texts(ctx, conn, fmt.Sprintf("SELECT 1 FROM %s WHERE %s BETWEEN ? AND ? LIMIT 1", table, column), int64(lo),
		int64(hi-1))
	for slot := 1; slot <= periods && len(some) > 0 && err == nil; slot++ {
		var n int64
		err = conn.QueryRowContext(ctx, fmt.Sprintf("SELECT COUNT(*) FROM %s AS c JOIN %s AS p ON p.%s = c.%s",
			table, sqltext.Quote(parent.At(slot)), sqltext.Quote(parent.ID), column)).Scan(&n)
		total += n
	}
	return total, err
}
