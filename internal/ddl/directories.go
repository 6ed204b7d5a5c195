package ddl

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/job"
)

// Indexer builds and drops the global indexes of tables: directories, and the list of displaced rows.
type Indexer struct{ *job.Lock }

// A directory comes into being in steps, each of which can be run again: its tables are made; the catalog lists it, behind a fence,
// so that every writer keeps it; the rows that were there are entered; and it is marked ready, for reads to use.

// BuildIndexes gives a table the directories that its unique indexes lack, finishes those that are half built, and drops the rest.
func BuildIndexes(ctx context.Context, f *fleet.Fleet, name string) error {
	if built(ctx, f, name) {
		return nil
	}
	return onTable(ctx, f, name, func(ctx context.Context, c *Coordinator) error {
		rule, _ := declaredRule(ctx, f, name)
		if f.View.Catalog().Table(name) == nil {
			return nil
		}
		return c.Indexes.build(ctx, rule, false)
	})
}

// Reindex is BuildIndexes that trusts no directory: it places each as a new one would be, and compares it with every row.
func Reindex(ctx context.Context, f *fleet.Fleet, name string) error {
	if cat, err := f.View.Reload(ctx); err != nil {
		return err
	} else if cat.Reference(name) != nil {
		return recopy(ctx, f, name)
	}
	return onTable(ctx, f, name, func(ctx context.Context, c *Coordinator) error {
		rule, _ := declaredRule(ctx, f, name)
		if f.View.Catalog().Table(name) == nil {
			return fleet.NotCreated(name)
		}
		if err := c.Indexes.build(ctx, rule, true); err != nil {
			return err
		}
		stored := f.View.Catalog().Table(name).Rule
		if err := c.Indexes.listDisplaced(ctx, stored); err != nil {
			return err
		}
		return c.Indexes.Sweep(ctx, stored)
	})
}

// wanted returns the indexes that a table should have by its sample, placed.
func (x Indexer) wanted(ctx context.Context, rule catalog.Rule) ([]catalog.Index, error) {
	t := x.Fleet.View.Catalog().Table(rule.Name)
	_, sample := Sample(x.Fleet.Settings, t)
	def, err := Define(ctx, x.Fleet.Dialect, x.Home(), rule, sample)
	if err != nil {
		return nil, err
	}
	indexes, err := ReadIndexes(ctx, x.Fleet.Dialect, x.Home(), def, sample)
	if err != nil {
		return nil, err
	}
	return x.place(ctx, t.TableState, indexes)
}

// Unbuilt names the unique indexes, as ReadIndexes gives them, that have no directory that is ready.
func Unbuilt(t *catalog.Table, indexes []catalog.Index) (names []string) {
	for _, index := range indexes {
		if i := serving(t.Indexes, index); index.Ring > 0 && (i < 0 || !t.Indexes[i].Ready) {
			names = append(names, index.Name)
		}
	}
	return names
}

// serving finds among stored indexes the one whose directory would do for another, or gives -1.
func serving(stored []catalog.Index, index catalog.Index) int {
	return slices.IndexFunc(stored, func(old catalog.Index) bool {
		return old.Directory != "" && index.Ring > 0 && signature(old) == signature(index)
	})
}

// keepDirectories gives indexes the directories that serve them already. With anew, only those that are placed alike do.
func keepDirectories(indexes, stored []catalog.Index, anew bool) (merged, unused []catalog.Index) {
	unused = slices.DeleteFunc(slices.Clone(stored), func(old catalog.Index) bool { return old.Directory == "" })
	for _, index := range indexes {
		i := slices.IndexFunc(unused, func(old catalog.Index) bool {
			return old.Directory == index.Directory && signature(old) == signature(index)
		})
		if i < 0 && !anew {
			i = serving(unused, index)
		}
		if i >= 0 {
			old := unused[i]
			index.Inherit(old)
			index.Ready = old.Ready && !anew
			unused = slices.Delete(unused, i, i+1)
		}
		merged = append(merged, index)
	}
	return merged, unused
}

// build makes the directories agree with the indexes of the sample.
func (x Indexer) build(ctx context.Context, rule catalog.Rule, anew bool) error {
	indexes, err := x.wanted(ctx, rule)
	if err != nil {
		return err
	}
	indexes, unused := keepDirectories(indexes, x.Fleet.View.Catalog().Table(rule.Name).Indexes, anew)
	for i := range indexes {
		indexes[i].Searchable = indexes[i].Directory != "" && !indexes[i].Ready
	}
	if anew {
		// The servers may no longer weigh as it needs. Writers search every table until its successor is ready.
		if err := x.replace(ctx, rule.Name, unused, indexes); err != nil {
			return err
		}
		unused = nil
	}
	if err := x.fill(ctx, rule.Name, append(slices.Clone(indexes), unused...)); err != nil {
		return err
	}
	for i := range indexes {
		indexes[i].Ready, indexes[i].Searchable = indexes[i].Directory != "", false
	}
	if err := x.replace(ctx, rule.Name, unused, indexes); err != nil {
		return err
	}
	if x.Fleet.View.Catalog().Table(rule.Name).LocalUnique == rule.LocalUnique {
		return nil
	}
	return x.Update(ctx, func(s *catalog.State) { s.Find(rule.Name).LocalUnique = rule.LocalUnique })
}

func those(indexes []catalog.Index, match func(catalog.Index) bool) []catalog.Index {
	return slices.DeleteFunc(slices.Clone(indexes), func(index catalog.Index) bool { return !match(index) })
}

func sameDirectory(index catalog.Index) func(catalog.Index) bool {
	return func(other catalog.Index) bool { return other.Directory == index.Directory }
}

// store lists a table's indexes in the catalog, unless it has just these.
func (x Indexer) store(ctx context.Context, name string, indexes []catalog.Index) error {
	var next catalog.TableState
	new(catalog.State).SetIndexes(&next, indexes)
	if reflect.DeepEqual(next.Indexes, x.Fleet.View.Catalog().Table(name).Indexes) {
		return nil
	}
	return x.Update(ctx, func(s *catalog.State) { s.SetIndexes(s.Find(name), indexes) })
}

// enter makes and lists the directories of a table's indexes.
func (x Indexer) enter(ctx context.Context, name string, indexes []catalog.Index) error {
	t := x.Fleet.View.Catalog().Table(name)
	next := t.TableState
	next.Indexes = indexes
	if err := x.createDirectories(ctx, next, t.Directories()); err != nil {
		return err
	}
	if !slices.ContainsFunc(next.Directories(), func(name string) bool { return !slices.Contains(t.Directories(), name) }) {
		return x.store(ctx, name, indexes)
	}
	return x.fence(ctx, t, func(_ *catalog.State, t *catalog.TableState) { t.Indexes = indexes })
}

// fill lists a table's indexes, and enters every row in the directories that are not ready.
func (x Indexer) fill(ctx context.Context, name string, indexes []catalog.Index) error {
	unready := func(index catalog.Index) bool { return index.Directory != "" && !index.Ready }
	if !slices.ContainsFunc(indexes, unready) {
		return nil
	}
	if err := x.enter(ctx, name, indexes); err != nil {
		return err
	}
	duplicates, err := x.backfill(ctx, x.indexesOf(x.Fleet.View.Catalog().Table(name).Rule))
	if err != nil || duplicates == nil {
		return err
	}
	// An index that the physical tables have, and that nobody has called local, stays in force for new rows.
	abandoned := func(index catalog.Index) bool {
		return unready(index) && (!index.Searchable || x.Fleet.View.Catalog().Table(name).LocalUnique)
	}
	gone := those(indexes, abandoned)
	return errors.Join(duplicates, x.replace(ctx, name, gone, slices.DeleteFunc(slices.Clone(indexes), abandoned)))
}

// stopReads returns once no process reads by these directories, which writers go on keeping.
func (x Indexer) stopReads(ctx context.Context, name string, old []catalog.Index) error {
	if !slices.ContainsFunc(old, func(index catalog.Index) bool { return index.Ready }) {
		return nil
	}
	all := slices.Clone(x.Fleet.View.Catalog().Table(name).Indexes)
	for i := range all {
		all[i].Ready = all[i].Ready && !slices.ContainsFunc(old, sameDirectory(all[i]))
	}
	if err := x.store(ctx, name, all); err != nil {
		return err
	}
	return x.Fleet.Freshness.Propagate(ctx)
}

// replace leaves a table with other indexes, and drops the directories of the old ones.
func (x Indexer) replace(ctx context.Context, name string, old, others []catalog.Index) error {
	if err := x.stopReads(ctx, name, old); err != nil {
		return err
	}
	next := catalog.TableState{Indexes: others}
	list := x.store
	isNew := func(d string) bool { return !slices.Contains(x.Fleet.View.Catalog().Table(name).Directories(), d) }
	if slices.ContainsFunc(next.Directories(), isNew) {
		list = x.enter
	}
	if err := list(ctx, name, others); err != nil || len(old) == 0 {
		return err
	}
	return DropTables(ctx, x.Lock, name, catalog.TableState{Indexes: old}.Directories())
}
