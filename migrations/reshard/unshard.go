package reshard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/job/mover"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/sharding"
)

// Unshard makes sharded tables plain ones at home, while the app runs. No ID changes. They get their unique indexes, the foreign
// keys that have no sharded end left, and an ID column that the server numbers, so a program without the cluster can use them.
// Processes that still declare them as sharded go on working. Name a parent and its children in one call.
// A reference table loses its copies, until a process that still declares it so migrates or maintains the fleet.
//
// It starts with the checks of [DryRunUnshard], and its error then lists every obstacle. At the end statements on the tables pause briefly.
//
// It can be stopped or killed at any point. A second call resumes, or succeeds at once if all is done.
func Unshard(ctx context.Context, cluster *sharding.Cluster, tables ...string) error {
	if err := dropCopies(ctx, cluster, tables); err != nil {
		return err
	}
	again := "run " + unshardCommand(tables) + " again"
	return unsharding(ctx, cluster, tables, func(ctx context.Context, u *unsharder) error {
		if err := u.check(ctx); err != nil {
			return err
		}
		if len(u.plan.Obstacles) > 0 {
			return joined(u.plan.Obstacles)
		}
		if len(u.Names) > 0 {
			if err := u.bringHome(ctx); err != nil {
				return fmt.Errorf("reshard: the unsharding has stopped; %s to resume, or abort it: %w", again, err)
			}
		}
		if err := u.AfterUnsharding(ctx, tables); err != nil {
			return fmt.Errorf("reshard: the tables are plain, but may lack foreign keys and have left their old rows; %s: %w", again, err)
		}
		return nil
	})
}

// DryRunUnshard tells what [Unshard] would copy, and every obstacle with its fix. It moves nothing.
func DryRunUnshard(ctx context.Context, cluster *sharding.Cluster, tables ...string) (plan Plan, err error) {
	err = unsharding(ctx, cluster, tables, func(ctx context.Context, u *unsharder) error {
		defer func() { plan = u.plan }()
		return u.check(ctx)
	})
	return plan, err
}

// AbortUnshard drops what an [Unshard] that has not switched has copied of some tables or, with none named, of all.
// It waits for one that is running, so stop that first.
func AbortUnshard(ctx context.Context, cluster *sharding.Cluster, tables ...string) error {
	f := fleet.Of(cluster.DB())
	cat, err := f.View.Reload(ctx)
	if err != nil {
		return err
	}
	if len(tables) == 0 {
		if tables = cat.Unsharding(); len(tables) == 0 {
			return nil
		}
	}
	return moving(ctx, f, tables, func(ctx context.Context, m *move) error {
		var errs []error
		for _, name := range tables {
			switch cat := f.View.Catalog(); {
			case cat.Table(name) != nil:
				errs = append(errs, m.DropHomeCopy(ctx, cat.Table(name)))
			case cat.Unsharded(name):
				errs = append(errs, refusal.Fleet.Errorf(name, "it is a plain table by now, which cannot be undone; finish with %s",
					unshardCommand([]string{name})))
			default:
				errs = append(errs, errNotSharded(name))
			}
		}
		return errors.Join(errs...)
	})
}

// dropCopies makes plain tables of the reference tables in a list, if nothing stands in the way of the whole list.
func dropCopies(ctx context.Context, cluster *sharding.Cluster, tables []string) error {
	f := fleet.Of(cluster.DB())
	cat, err := f.View.Reload(ctx)
	if err != nil {
		return err
	}
	references := slices.DeleteFunc(slices.Clone(cat.References), func(r catalog.Reference) bool { return !named(tables, r.Name) })
	if len(references) == 0 {
		return nil
	}
	plan, err := DryRunUnshard(ctx, cluster, tables...)
	if err == nil && len(plan.Obstacles) > 0 {
		err = joined(plan.Obstacles)
	}
	// Each goes after those that it cascades into.
	slices.SortFunc(references, func(a, b catalog.Reference) int { return len(a.Cascades) - len(b.Cascades) })
	for i := 0; i < len(references) && err == nil; i++ {
		err = ddl.DropCopies(ctx, f, references[i].Name)
	}
	return err
}

func named(tables []string, name string) bool {
	return slices.ContainsFunc(tables, func(table string) bool { return strings.EqualFold(table, name) })
}

func unshardCommand(tables []string) string { return "snowshard unshard " + strings.Join(tables, " ") }

func errNotSharded(table string) error {
	return refusal.NoTable.Errorf(table, "there is no sharded table of this name; snowshard status lists them")
}

// unsharder is the placement that takes all rows of a table to one plain copy at home.
type unsharder struct {
	*move
	cluster *sharding.Cluster
	// asked are the tables as the caller has named them. Some may be plain already.
	asked []string
	plan  Plan
	// inTheWay are those whose adopted tables hold names that their plain copies need.
	inTheWay []string
}

func unsharding(ctx context.Context, cluster *sharding.Cluster, tables []string, work func(context.Context, *unsharder) error) error {
	if len(tables) == 0 {
		return errors.New("reshard: name the tables to unshard")
	}
	return moving(ctx, fleet.Of(cluster.DB()), tables, func(ctx context.Context, m *move) error {
		return work(ctx, &unsharder{move: m, cluster: cluster, asked: tables})
	})
}

func (u *unsharder) bringHome(ctx context.Context) error {
	// No server renames a check or, in SQLite, an index. A copy of the adopted table has other names for them.
	if len(u.inTheWay) > 0 {
		err := moving(ctx, u.fleet, u.inTheWay, func(ctx context.Context, m *move) error { return m.toNextGeneration(ctx, dealing{}) })
		if err != nil {
			return err
		}
	}
	if err := u.Begin(ctx); err != nil {
		return err
	}
	tables, err := u.Tables()
	for i := 0; i < len(tables) && err == nil; i++ {
		_, err = u.CreateHomeCopy(ctx, tables[i])
	}
	if err != nil {
		return err
	}
	return u.run(ctx, u, u.fleet.Databases[:catalog.Home+1])
}

func (u *unsharder) route(_ context.Context, t *catalog.Table, slot int, rows *mover.Table) error {
	rows.Copy, rows.In = t.HomeCopy, []int{catalog.Home}
	// Together the slots cover every ID, so the copy also loses the rows that were pruned between two runs.
	var bounds []string
	lo, hi := t.Range(slot)
	if slot > catalog.Legacy+1 || slot > catalog.Legacy && holders(u.fleet.View.Catalog(), t, catalog.Legacy) != nil {
		bounds = append(bounds, fmt.Sprint(sqltext.Quote(t.ID), " >= ", int64(lo)))
	}
	if slot < t.Slots()-1 {
		bounds = append(bounds, fmt.Sprint(sqltext.Quote(t.ID), " < ", int64(hi)))
	}
	rows.Within = strings.Join(bounds, " AND ")
	return nil
}

func (u *unsharder) ready(ctx context.Context) error {
	tables, err := u.Tables()
	for i := 0; i < len(tables) && err == nil; i++ {
		err = u.ReadyHomeCopy(ctx, tables[i])
	}
	return err
}

func (u *unsharder) last(context.Context) error { return nil }

func (u *unsharder) decide(s *catalog.State) {
	for _, name := range u.Names {
		altering := s.Find(name).Altering
		altering.Unsharded, altering.Switching = true, true
	}
}

// moves reports whether a table is among those that are to be plain.
func (u *unsharder) moves(table string) bool {
	return slices.ContainsFunc(u.Names, func(name string) bool { return strings.EqualFold(name, table) })
}
