package migrations

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/job"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/sharding"
)

// Problem is something that Check found.
type Problem struct {
	Kind ProblemKind
	// Database is empty if the problem is the whole fleet's.
	Database, Table string
	// Detail says what is wrong and what to do, in words that may change.
	Detail string
}

// ProblemKind classifies a Problem.
type ProblemKind string

// The kinds of problem.
const (
	Missing    ProblemKind = "missing"    // a physical table does not exist
	Drift      ProblemKind = "drift"      // its definition differs from the newest one at home
	Misplaced  ProblemKind = "misplaced"  // it has rows that their ID, key or parent does not lead to
	Hidden     ProblemKind = "hidden"     // a plain table has a sharded table's name
	Unfinished ProblemKind = "unfinished" // a DROP, Prune, Activate, Adopt, Claim or split stopped halfway
	Restored   ProblemKind = "restored"   // a database comes from a backup, and needs Claim or Upgrade
	Directory  ProblemKind = "directory"  // the directory of a unique index disagrees with the rows, and needs Reindex
	StaleCopy  ProblemKind = "copy"       // the copy of a reference table differs from the table at home, and needs Reindex
)

// Check compares every database with the catalog, and reads the ID, key and parent
// of every row, in one snapshot as at sql.LevelSnapshot if the fleet allows that. It
// changes nothing and holds off no migration, so one in progress shows as drift. An
// error means that the list may be incomplete.
func Check(ctx context.Context, cluster *sharding.Cluster) ([]Problem, error) {
	f := fleetOf(cluster)
	cat, err := f.View.Reload(ctx)
	if err != nil {
		return nil, err
	}
	members, err := f.View.Members()
	if err != nil {
		return nil, err
	}
	c := checker{fleet: f, catalog: cat, models: map[string]ddl.Definition{}, progress: job.NewMeter(ctx, job.Tables, physicalTables(cat))}
	for _, t := range cat.Tables {
		home, sample := ddl.Sample(f.Settings, cat.Table(t.Name))
		if def, err := ddl.Define(ctx, f.Dialect, home.Admin, t.Rule, sample); err == nil {
			c.models[t.Name] = def
		} else if !dialect.IsMissingTable(err) {
			return nil, err
		}
	}
	c.snapshot = takeSnapshot(ctx, f, members)
	defer c.snapshot.close()
	byDatabase := make([][]Problem, len(members))
	err = fleet.Each(members, func(i int, d *fleet.Database) (err error) {
		byDatabase[i], err = c.database(ctx, cat.Index(d.Name), d)
		return err
	})
	found := [][]Problem{slices.Concat(byDatabase...)}
	if err == nil {
		var problems []Problem
		problems, err = c.indexes(ctx)
		found = append(found, problems)
	}
	if err == nil && !slices.ContainsFunc(slices.Concat(found...), failsSearch) {
		var orphans []Problem
		orphans, err = checkForeignKeys(ctx, cluster, cat)
		found = append(found, orphans)
	}
	if err == nil {
		var problems []Problem
		problems, err = c.references(ctx)
		found = append(found, problems)
	}
	halfAdopted, adopting := f.View.HalfAdopted(ctx, cat)
	unguarded, guarding := ddl.Unguarded(ctx, f, cat)
	return append(c.fleetWide(halfAdopted, unguarded), slices.Concat(found...)...), errors.Join(err, adopting, guarding)
}

func physicalTables(cat *catalog.Catalog) (n int) {
	for _, t := range cat.Tables {
		n += len(slices.Concat(ddl.Places(cat, cat.Table(t.Name))...))
	}
	return n
}

type checker struct {
	fleet    *fleet.Fleet
	catalog  *catalog.Catalog
	models   map[string]ddl.Definition
	progress *job.Meter
	snapshot snapshot
}

func (c checker) fleetWide(halfAdopted []catalog.Rule, unguarded []string) (problems []Problem) {
	for _, name := range unguarded {
		problems = append(problems, Problem{Unfinished, "", name,
			"its name is free at home, where a program without the cluster could make an empty table; run snowshard maintain"})
	}
	for _, rule := range halfAdopted {
		problems = append(problems, Problem{Unfinished, "", rule.Name, fleet.ExplainHalfAdopted(halfAdopted).Error()})
	}
	for _, j := range job.Pending(c.catalog) {
		if j.Kind != job.Adopt { // which harms nothing before its rename
			problems = append(problems, Problem{Unfinished, j.Database, j.Table, j.Advice})
		}
	}
	for _, t := range c.catalog.Tables {
		for _, table := range t.Periods(t.Last+1, t.Period.Ahead(c.fleet.Clock.Now(), 1)) {
			problems = append(problems, Problem{Missing, "", table, "the period has not been made; maintain the fleet"})
		}
	}
	return problems
}

func (c checker) database(ctx context.Context, index int, d *fleet.Database) (problems []Problem, err error) {
	if err := c.fleet.Membership.Verified(ctx, d); err != nil {
		return nil, err
	}
	signs, err := c.fleet.Membership.Restored(ctx, d)
	if err != nil {
		return nil, err
	}
	for _, sign := range signs {
		problems = append(problems, Problem{Restored, d.Name, "", sign})
	}
	existing, err := c.fleet.Dialect.DDL().Tables(ctx, d.Admin)
	if err != nil {
		return nil, err
	}
	for _, state := range c.catalog.Tables {
		t := c.catalog.Table(state.Name)
		if name, err := ddl.PlainTable(ctx, c.fleet.Dialect, d.Admin, existing, t.Name); err != nil {
			return nil, err
		} else if name != "" {
			problems = append(problems, Problem{Hidden, d.Name, name, "no routed statement reaches this plain table; rename or drop it"})
		}
		for slot := range t.Slots() {
			switch {
			case slot == catalog.Legacy && !c.catalog.Holds(t, catalog.Place{Database: index, Slot: slot}):
				continue
			case existing.Find(t.At(slot)) == "":
				problems = append(problems, Problem{Missing, d.Name, t.At(slot),
					"the table does not exist; restore it, or make it anew, empty, with snowshard maintain --remake"})
			default:
				found, err := c.table(ctx, d, t, catalog.Place{Database: index, Slot: slot})
				if problems = append(problems, found...); err != nil {
					return problems, fmt.Errorf("%s: %w", t.At(slot), err)
				}
			}
			c.progress.Count(1)
		}
	}
	return problems, nil
}

func (c checker) table(ctx context.Context, d *fleet.Database, t *catalog.Table, at catalog.Place) (problems []Problem, err error) {
	name := t.At(at.Slot)
	def, err := ddl.Define(ctx, c.fleet.Dialect, d.Admin, t.Rule, name)
	if err != nil {
		return nil, err
	}
	if model, ok := c.models[t.Name]; ok && def.Differences(model) != "" {
		problems = append(problems, Problem{Drift, d.Name, name,
			"it " + def.Differences(model) + "; run the last change again, or its reverse"})
	}
	var (
		count    int
		examples []any
	)
	err = c.snapshot.read(ctx, d, func(q dialect.Querier) (err error) {
		count, examples, err = c.misplaced(ctx, q, t, at)
		return err
	})
	if count > 0 {
		problems = append(problems, Problem{Misplaced, d.Name, name,
			fmt.Sprintf("%d rows, such as %v, lie where their ID, key or parent does not lead; %sdelete them here and create them anew",
				count, examples, map[bool]string{true: "if snowshard reindex does not mend that, "}[t.Old.HasIDs])})
	}
	if problems != nil && dialect.IsUnknownColumn(err) {
		err = nil // part of the drift
	}
	return problems, err
}

func (c checker) misplaced(
	ctx context.Context, q dialect.Querier, t *catalog.Table, at catalog.Place,
) (count int, examples []any, err error) {
	column := func(name string) string {
		if name == "" {
			return "NULL"
		}
		return sqltext.Quote(name)
	}
	rows, err := q.QueryContext(ctx, fmt.Sprintf("SELECT %s, %s, %s FROM %s", column(t.ID), column(t.Key), column(t.Parent),
		sqltext.Quote(t.At(at.Slot))))
	if err != nil {
		return 0, nil, err
	}
	defer rows.Close()
	const together = 2000
	var batch []routingValues
	for first := true; first || len(batch) == together; first = false {
		for batch = batch[:0]; len(batch) < together && rows.Next(); {
			var row routingValues
			if err := rows.Scan(&row.id, &row.key, &row.parent); err != nil {
				return count, examples, err
			}
			batch = append(batch, row)
		}
		misfits, err := misfits(c.fleet.Locators.Reader(ctx, c.catalog), t, at, batch)
		if err != nil {
			return count, examples, err
		}
		count, examples = count+len(misfits), append(examples, misfits[:min(len(misfits), 3-len(examples))]...)
	}
	return count, examples, rows.Err()
}

type routingValues struct{ id, key, parent any }

// misfits names each row by its ID, or else by its key or parent.
func misfits(cat *catalog.Catalog, t *catalog.Table, at catalog.Place, rows []routingValues) (names []any, err error) {
	err = errors.Join(cat.Prefetch(t.Old.IDs, len(rows), func(i int) driver.Value { return rows[i].id }),
		cat.Prefetch(t.Old.Parents, len(rows), func(i int) driver.Value { return rows[i].parent }))
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		// A value that could not have been written, whatever the reason, is a misfit.
		if ok, err := fits(cat, t, at, row); errors.Is(err, catalog.ErrUnlocated) {
			return nil, err
		} else if ok || errors.As(err, new(*catalog.FirstOld)) && t.Old.Settling {
			continue
		}
		name := cmp.Or(row.id, row.key, row.parent)
		if text, ok := name.([]byte); ok {
			name = string(text)
		}
		names = append(names, name)
	}
	return names, nil
}

func fits(cat *catalog.Catalog, t *catalog.Table, at catalog.Place, row routingValues) (bool, error) {
	if t.NoID {
		_, place, err := cat.LocateBy(t, cmp.Or(row.key, row.parent))
		return err == nil && place == at, err
	}
	n, isID := catalog.Integer(row.id)
	if place, ok, err := cat.Locate(t, idgen.ID(n)); !isID || !ok || place != at {
		return false, err
	}
	if row.key != nil {
		if ok, _ := cat.KeyFits(t, at, row.key); !ok {
			return false, nil
		}
	}
	return cat.ParentFits(t, at, row.parent)
}
