package migrations

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/sharding"
)

// Retention says which periods Prune drops.
type Retention struct {
	// Before drops the periods that end at or before this time, which must have passed.
	Before time.Time
	// Tables are the logical tables. At least one must be named.
	Tables []string
	// Apply drops them. Without it, Prune only reports.
	Apply bool
}

// Pruned is what Prune dropped, or would drop.
type Pruned struct {
	// Tables are the physical tables, each of which is in every database.
	Tables []string
	// Trimmed are the physical tables that hold later months too, as under sharding.Auto, or rows with small IDs.
	// They stay, and lose their older rows.
	Trimmed []Trimmed
	// Warnings tell of children that would outlive their parents, and of old rows
	// that stay: adopted ones, and those of a table without periods.
	Warnings []string
	// Blocked is set if there are such children. Apply is refused until they are gone.
	Blocked bool
}

// Trimmed is a physical table that loses the rows whose IDs were made before a time.
type Trimmed struct {
	Table  string
	Before time.Time
}

// Prune drops old periods with their rows. It refuses while a row that stays has one of
// them as its parent or key, unless a foreign key cascades to it or sets it to NULL.
// Adopted rows and those with small IDs are never dropped.
// Other processes stop reading
// the periods before they go, so with Apply it takes a little longer than Config.CatalogTrust,
// or twice that if a foreign key refers to them.
func Prune(ctx context.Context, cluster *sharding.Cluster, r Retention) (pruned Pruned, err error) {
	f := fleetOf(cluster)
	switch {
	case r.Before.IsZero():
		return pruned, errors.New("migrations: Retention.Before is not set")
	case r.Before.After(f.Clock.Now()):
		return pruned, fmt.Errorf("migrations: %s has not come yet; give a time in the past", r.Before.Format(time.RFC3339))
	case len(r.Tables) == 0:
		return pruned, errors.New("migrations: name the tables to prune in Retention.Tables")
	}
	err = ddl.Locked(ctx, f, func(ctx context.Context, c *ddl.Coordinator) error {
		cat := f.View.Catalog()
		firsts, err := r.firsts(cat)
		if err != nil {
			return err
		}
		keys, err := newPrunedKeys(ctx, cluster, cat, firsts)
		if err != nil {
			return err
		}
		orphans, err := orphanSearch{c, cluster.DB(), cat, firsts, keys}.run(ctx)
		if err != nil {
			return err
		}
		if len(orphans) > 0 && r.Apply {
			return errors.Join(append(orphans, reopen(ctx, c, cat, firsts))...)
		}
		pruned = report(cat, firsts, orphans)
		if !r.Apply {
			return nil
		} else if len(pruned.Tables)+len(pruned.Trimmed) == 0 {
			return reopen(ctx, c, cat, firsts)
		}
		if err := keys.settle(ctx, c, firsts); err != nil {
			return errors.Join(err, reopen(ctx, c, f.View.Catalog(), firsts))
		}
		return dropPeriods(ctx, f, c, firsts)
	})
	return pruned, err
}

// firsts is the first period that each named table keeps.
func (r Retention) firsts(cat *catalog.Catalog) (map[string]int, error) {
	firsts := map[string]int{}
	for _, name := range r.Tables {
		t := cat.Table(name)
		if t == nil {
			return nil, fleet.NotCreated(name)
		}
		// The last period stays as the model of the next.
		firsts[t.Name] = min(max(t.Period.Of(r.Before), t.First), t.Last)
	}
	return firsts, nil
}

func report(cat *catalog.Catalog, firsts map[string]int, orphans []error) Pruned {
	pruned := Pruned{Blocked: len(orphans) > 0}
	for _, orphan := range orphans {
		pruned.Warnings = append(pruned.Warnings, strings.TrimPrefix(orphan.Error(), "sharding: "))
	}
	for _, t := range cat.Tables {
		first, named := firsts[t.Name]
		if !named {
			continue
		}
		pruned.Tables = append(pruned.Tables, t.Before(first)...)
		for _, table := range trimmed(t, first) {
			pruned.Trimmed = append(pruned.Trimmed, Trimmed{table, t.Period.Start(first)})
		}
		if t.Period == catalog.None {
			pruned.Warnings = append(pruned.Warnings, t.Name+": it has no periods, so it keeps all its rows; remove old ones with DELETE")
		} else if t.Adopted() {
			pruned.Warnings = append(pruned.Warnings, fmt.Sprintf("%s: its adopted rows stay, though they are its oldest; "+
				"remove them with DELETE FROM %[1]s WHERE %s < %d", t.Name, t.ID, cat.LegacyBelow))
		}
	}
	return pruned
}

// trimmed lists the physical tables that stay, and lose their rows of the periods before first.
func trimmed(t catalog.TableState, first int) (tables []string) {
	if first <= t.First-t.Pruning {
		return nil
	}
	if t.KeepOldRows(first); slices.Contains(t.Periods(t.First-t.Pruning, first), t.Legacy) {
		tables = append(tables, t.Legacy)
	}
	if t.StartOf(first) < first {
		tables = append(tables, t.Physical(first))
	}
	return tables
}

func dropPeriods(ctx context.Context, f *fleet.Fleet, c *ddl.Coordinator, firsts map[string]int) error {
	err := c.Update(ctx, func(s *catalog.State) {
		for name, first := range firsts {
			t := s.Find(name)
			t.KeepOldRows(first)
			t.First, t.Pruning, t.Closing = first, t.Pruning+first-t.First, 0
		}
	})
	if err != nil {
		return err
	}
	if err := f.Freshness.Propagate(ctx); err != nil {
		return err
	}
	// Children are mostly made after their parents, and should go before them.
	for _, t := range slices.Backward(f.View.Catalog().Tables) {
		if _, chosen := firsts[t.Name]; !chosen || t.Pruning == 0 {
			continue
		}
		if err := ddl.DropTables(ctx, c.Lock, t.Name, t.Before(t.First)); err != nil {
			return err
		}
		lo, hi := f.View.Catalog().IDLayout().Bounds(t.Period.Start(t.First-t.Pruning), t.Period.Start(t.First))
		for _, table := range trimmed(t, t.First) {
			if err := deleteRange(ctx, c, table, t.ID, t.Old.IDs.Below, int64(hi)); err != nil {
				return fmt.Errorf("migrations: delete the old rows of %s; prune again: %w", table, err)
			}
		}
		if err := c.Indexes.SweepRange(ctx, t.Rule, max(int64(lo), t.Old.IDs.Below), int64(hi)); err != nil {
			return err
		}
		if err := c.Update(ctx, func(s *catalog.State) { s.Find(t.Name).EndPruning() }); err != nil {
			return err
		}
	}
	return nil
}
