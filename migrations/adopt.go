package migrations

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/sharding"
)

// Adopt shards plain tables at home, with no row moved. Each is renamed to
// <name>_legacy and becomes the oldest physical table of its name: its rows are
// found as before, and new rows get Snowflake IDs and go to the shards. The old
// name stays taken, so that a program without the cluster fails, and makes no empty table.
//
// Adopt a parent and its children in one call. Their IDs must be positive and
// lower than any that a period can hold, as auto-increment IDs are. Processes
// that already use the tables through a cluster follow at their next statement.
//
// A table that has Reference set stays at home, and every other database gets a copy.
func Adopt(ctx context.Context, cluster *sharding.Cluster, tables ...sharding.Table) error {
	if len(tables) == 0 {
		return errors.New("migrations: name the tables to adopt")
	}
	f := fleetOf(cluster)
	tables, err := adoptReferences(ctx, f, tables)
	if err != nil || len(tables) == 0 {
		return err
	}
	return ddl.Locked(ctx, f, func(ctx context.Context, c *ddl.Coordinator) error {
		a := adoption{Coordinator: c, fleet: f, below: f.View.Catalog().LegacyBelow}
		for _, t := range tables {
			if err := a.add(ctx, catalog.Declared[sharding.Period](t).Rule()); err != nil {
				return err
			}
		}
		if len(a.tables) > 0 {
			if err := a.runWithKeys(ctx); err != nil {
				return err
			}
		}
		// A process that is cut off from home must not go on reading adopted IDs by their bits.
		if err := f.Freshness.Publish(ctx); err != nil {
			return err
		}
		if err := ddl.GuardAdopted(ctx, f, true); err != nil {
			return err
		}
		for _, t := range tables {
			if err := ddl.BuildIndexes(ddl.WithRule(ctx, catalog.Declared[sharding.Period](t).Rule()), f, t.Name); err != nil {
				return err
			}
		}
		return nil
	})
}

type adoption struct {
	*ddl.Coordinator
	fleet  *fleet.Fleet
	tables []*adoptee
	// below is the new LegacyBelow.
	below int64
	// renamed is set once the tables have their new names for good.
	renamed bool
}

type adoptee struct {
	catalog.TableState
	def ddl.Definition
	// name is what the table is called now: an interrupted adoption may have renamed it.
	name string
	// checked is the ID up to which its rows have been looked at.
	checked int64
}

func (a *adoption) add(ctx context.Context, rule catalog.Rule) error {
	if err := rule.Validate(); err != nil {
		return refusal.Schema.Errorf(rule.Name, "%w", err)
	}
	if rule.NoID {
		return refusal.Schema.Errorf(rule.Name, "with no ID its rows must lie where their %s leads, and an adoption moves none; "+
			"rename the table, create the sharded one, and copy the rows with INSERT … SELECT", rule.Address())
	}
	if declared, ok := a.fleet.View.Rule(rule.Name); ok {
		if err := declared.Agrees(rule); err != nil {
			return refusal.Schema.Errorf(rule.Name, "%w", err)
		}
	}
	if t := a.fleet.View.Catalog().Table(rule.Name); t != nil && t.Legacy != "" {
		return nil
	} else if t != nil || slices.ContainsFunc(a.tables, func(t *adoptee) bool { return t.Name == rule.Name }) {
		return refusal.Schema.Errorf(rule.Name, "the table is sharded already, or named twice; leave it out")
	}
	rule = a.fleet.View.Catalog().WithFreeStem(rule)
	if !a.fleet.View.Catalog().Owns(catalog.Home) {
		return refusal.Fleet.Errorf(rule.Name, "home has given away its shards, so no row of a sharded table can stay there; "+
			"rename the table, create the sharded one, and copy the rows with INSERT … SELECT")
	}
	existing, err := a.fleet.Dialect.DDL().Tables(ctx, a.Home())
	if err != nil {
		return err
	}
	plain, err := ddl.PlainTable(ctx, a.fleet.Dialect, a.Home(), existing, rule.Name)
	if err != nil {
		return err
	}
	legacy := existing.Find(rule.LegacyName())
	switch {
	case plain == "" && legacy == "":
		return refusal.NoTable.Errorf(rule.Name,
			"there is no plain table of this name at home; create a new sharded one with migrations.DB")
	case plain != "" && legacy != "":
		return refusal.Schema.Errorf(rule.Name, "its new name, %s, is taken; rename that table", legacy)
	}
	t := &adoptee{name: cmp.Or(plain, legacy), checked: math.MinInt64}
	t.def, t.TableState, err = a.Model(ctx, rule, t.name)
	if err != nil {
		return err
	}
	t.Legacy, a.tables = rule.LegacyName(), append(a.tables, t)
	return nil
}

// run does the slow checks while the tables are still in use. After the rename,
// when their users are waiting, it looks only at the rows that came meanwhile.
func (a *adoption) run(ctx context.Context) error {
	if err := a.bound(ctx); err != nil {
		return err
	}
	narrow, err := a.narrowReferences(ctx)
	if err := cmp.Or(err, a.checkRows(ctx), a.checkChildren(ctx), a.checkLowIDs(ctx), a.checkPrivilege(ctx), cmp.Or(narrow...)); err != nil {
		return err
	}
	var (
		from, to []string
		rules    []catalog.Rule
	)
	for _, t := range a.tables {
		if err := a.CreatePeriods(ctx, t.def, t.TableState, a.below); err != nil {
			return err
		}
		rules = append(rules, t.Rule)
		if t.name != t.Legacy {
			from, to, t.name = append(from, t.name), append(to, t.Legacy), t.Legacy
		}
	}
	fence, err := a.Fence(ctx, a.fleet.Databases[catalog.Home])
	if err != nil {
		return err
	}
	release, err := a.rename(ctx, fence, rules, from, to)
	if err != nil {
		return err
	}
	defer release()
	// The tables have no name now, so a cancellation must not stop the rest.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	if err := a.checkRows(ctx); err != nil {
		return errors.Join(err, a.renameBack(ctx, fence, from, to))
	}
	a.renamed = true
	if err := a.transfer().DropNatives(ctx); err != nil {
		return err
	}
	release()
	return a.Update(ctx, func(s *catalog.State) {
		s.LegacyBelow = a.below
		for _, t := range a.tables {
			t.AdoptedAt = a.fleet.Clock.Now().UTC().Truncate(time.Millisecond)
			s.Add(t.TableState)
		}
	})
}

func (a *adoption) checkPrivilege(ctx context.Context) error {
	err := a.Placeholders().Try(ctx)
	if dialect.IsDenied(err) {
		return refusal.Fleet.Errorf("", "an adopted table's name is kept taken by a view, which this user cannot make; "+
			"grant it CREATE VIEW at home: %w", err)
	}
	return err
}

func (a *adoption) renameBack(ctx context.Context, fence fleet.Fence, from, to []string) error {
	for _, name := range from {
		if err := a.Placeholders().Drop(ctx, name); err != nil {
			return err
		}
	}
	return fence.Lift(ctx, from, to)
}

// rename returns with the tables renamed and the catalog's readers paused.
func (a *adoption) rename(ctx context.Context, fence fleet.Fence, rules []catalog.Rule, from, to []string) (release func(), err error) {
	err = fence.InTurns(ctx, func(turn fleet.Turn) (err error) {
		release, err = a.fleet.View.Pause(ctx, rules)
		if err != nil || len(from) == 0 {
			return err
		}
		if err = turn(func() error { return dialect.RenameLeavingPlaceholders(ctx, a.fleet.Dialect, fence.Conn, from, to) }); err == nil {
			return nil
		}
		release()
		if !errors.Is(err, fleet.ErrBusy) {
			return err // After a lost answer the server may still rename them, so they stay listed as being adopted.
		}
		return cmp.Or(a.Update(ctx, func(*catalog.State) {}), err)
	})
	return release, err
}

// bound chooses the ID below which rows mean home, with room for those that are still being added.
func (a *adoption) bound(ctx context.Context) error {
	states := slices.Clone(a.fleet.View.Catalog().Tables)
	for _, t := range a.tables {
		states = append(states, t.TableState)
	}
	ceiling, first := int64(math.MaxInt64), ""
	for _, t := range states {
		start := t.Period.Start(t.StartOf(t.First))
		if t.Period == catalog.None {
			start = a.fleet.Clock.Now().Add(-time.Hour) // checkLowIDs looks for older IDs
		}
		if lo, _ := a.fleet.View.Catalog().IDLayout().Bounds(start, start.AddDate(0, 0, 1)); int64(lo) < ceiling && !t.NoID {
			ceiling, first = int64(lo), t.Physical(t.First)
		}
	}
	for _, t := range a.tables {
		_, highest, err := a.ids(ctx, t)
		if err != nil {
			return err
		}
		if highest >= ceiling {
			return refusal.Placement.Errorf(t.Name, "its IDs reach %d, and those of %s start at %d; let the periods start later, "+
				"or if these are Snowflake IDs, insert the rows through a cluster with their layout",
				highest, first, ceiling)
		}
		a.below = max(a.below, highest+min(ceiling-highest, 1<<24))
	}
	return nil
}

func (a *adoption) ids(ctx context.Context, t *adoptee) (lowest, highest int64, err error) {
	query := fmt.Sprintf("SELECT COALESCE((SELECT MIN(%[1]s) FROM %[2]s), 1), COALESCE((SELECT MAX(%[1]s) FROM %[2]s), 0)",
		sqltext.Quote(t.ID), sqltext.Quote(t.name))
	if err := a.Home().QueryRowContext(ctx, query).Scan(&lowest, &highest); err != nil {
		return 0, 0, fmt.Errorf("migrations: %s: read its IDs: %w", t.Name, err)
	}
	return lowest, highest, nil
}

// checkRows makes sure that lookups by ID and by parent will lead home.
func (a *adoption) checkRows(ctx context.Context) error {
	for _, t := range a.tables {
		lowest, highest, err := a.ids(ctx, t)
		switch {
		case err != nil:
			return err
		case lowest <= 0:
			return refusal.Placement.Errorf(t.Name, "it has a row with the ID %d, and only a positive one names a row; renumber it", lowest)
		case highest >= a.below:
			return refusal.Placement.Errorf(t.Name, "its IDs leapt to %d during the adoption; try again", highest)
		}
		if t.Parent != "" {
			if err := a.checkParents(ctx, t); err != nil {
				return err
			}
		}
		t.checked = highest
	}
	return nil
}

func (a *adoption) checkParents(ctx context.Context, t *adoptee) error {
	query := fmt.Sprintf("SELECT %[1]s FROM %[2]s WHERE %[3]s > ? AND %[1]s >= ?", sqltext.Quote(t.Parent), sqltext.Quote(t.name),
		sqltext.Quote(t.ID))
	rows, err := a.Home().QueryContext(ctx, query, t.checked, a.below)
	if err != nil {
		return err
	}
	defer rows.Close()
	for cat := a.fleet.View.Catalog(); rows.Next(); {
		var parent idgen.ID
		if err := rows.Scan(&parent); err != nil {
			return err
		}
		if database, owned := cat.Owner(cat.Shard(parent)); !owned || database != catalog.Home {
			return refusal.Placement.Errorf(t.Name, "a row's parent, %d, does not lead home, where the row would stay; "+
				"adopt the parent's table in the same call, or name no parent column", parent)
		}
	}
	return rows.Err()
}

// checkChildren looks for sharded rows whose parent ID, read by its bits so far, would come to mean home.
func (a *adoption) checkChildren(ctx context.Context) error {
	cat := a.fleet.View.Catalog()
	return a.EachMember(ctx, func(database int, conn *sql.Conn) error {
		for _, t := range cat.Tables {
			if t.Parent == "" || database == catalog.Home || a.below == cat.LegacyBelow {
				continue
			}
			for _, table := range t.Periods(t.First, t.Last) {
				found, err := dialect.Texts(ctx, conn, fmt.Sprintf("SELECT %[1]s FROM %[2]s WHERE %[1]s BETWEEN ? AND ? LIMIT 1",
					sqltext.Quote(t.Parent), sqltext.Quote(table)), max(1, t.Old.Parents.Below), a.below-1)
				if err != nil {
					return err
				}
				if len(found) > 0 {
					return refusal.Placement.Errorf(table,
						"a row's parent is %s, which after the adoption would lead home, where the row is not; "+
							"a parent column must hold IDs of this cluster", found[0][0])
				}
			}
		}
		return nil
	})
}

// checkLowIDs looks for rows of tables without periods, which take any ID, whose own would come to mean another table.
func (a *adoption) checkLowIDs(ctx context.Context) error {
	cat := a.fleet.View.Catalog()
	return a.EachMember(ctx, func(database int, conn *sql.Conn) error {
		for _, t := range cat.Tables {
			if t.Period != catalog.None || t.NoID || database == catalog.Home && t.Legacy == "" {
				continue
			}
			var ruled int64 // IDs below it stay where they are
			if t.Legacy == "" {
				ruled = t.Old.IDs.Below
			}
			found, err := dialect.Texts(ctx, conn, fmt.Sprintf("SELECT %[1]s FROM %[2]s WHERE %[1]s >= ? AND %[1]s < ? LIMIT 1",
				sqltext.Quote(t.ID), sqltext.Quote(t.Physical(t.First))), ruled, a.below)
			if err != nil {
				return err
			}
			if len(found) > 0 {
				return refusal.Placement.Errorf(t.Name, "a row has the ID %s, and after the adoption "+
					"IDs below %d would mean adopted rows; renumber it", found[0][0], a.below)
			}
		}
		return nil
	})
}
