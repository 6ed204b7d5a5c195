package ddl

import (
	"context"
	"database/sql"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// fence changes the catalog, and returns once no process that has missed the change can write to a table.
//
// The catalog gives the new names before the fleet.Fence does, and sessions fall back on the old ones until the renaming
// reaches their database. So the app works throughout, and after a crash; whoever takes the lock next finishes it.
func (x Indexer) fence(ctx context.Context, t *catalog.Table, change func(*catalog.State, *catalog.TableState)) error {
	if err := checkRoom(t.TableState, t.Generation+1); err != nil {
		return err
	}
	err := x.Update(ctx, func(s *catalog.State) {
		next := s.Find(t.Name)
		s.NextGeneration(next)
		change(s, next)
		s.SetIndexes(next, next.Indexes)
	})
	if err != nil {
		return err
	}
	return x.finishRenaming(ctx)
}

func checkRoom(t catalog.TableState, generation int) error {
	const longest = 64
	t.Generation = generation
	if len([]rune(t.Physical(t.Last))) > longest || len([]rune(t.Legacy))+len("g1") > longest {
		return refusal.Schema.Errorf(t.Name, "this change renames the physical tables, and %s would be too long; "+
			"copy the rows to a table with a shorter name", t.Physical(t.Last))
	}
	return nil
}

func (x Indexer) finishRenaming(ctx context.Context) error {
	for _, t := range x.Fleet.View.Catalog().Tables {
		if !t.Renaming {
			continue
		}
		names := append(t.Periods(t.First-t.Pruning, t.Last), t.Legacy)
		if err := x.EachMember(ctx, func(database int, _ *sql.Conn) error { return x.renameFromFormer(ctx, database, names) }); err != nil {
			return err
		}
		if err := x.Update(ctx, func(s *catalog.State) { s.Find(t.Name).Renaming = false }); err != nil {
			return err
		}
	}
	return nil
}

func (x Indexer) renameFromFormer(ctx context.Context, database int, names []string) error {
	fence, err := x.Fence(ctx, x.Fleet.Named(x.Fleet.View.Catalog().Databases[database].Name))
	if err != nil {
		return err
	}
	existing, err := x.Fleet.Dialect.DDL().Tables(ctx, fence.Conn)
	var from, to []string
	for _, name := range names {
		if former := catalog.FormerName(name); existing.Find(former) != "" {
			from, to = append(from, former), append(to, name)
		}
	}
	if err != nil || len(from) == 0 {
		return err
	}
	return fence.Raise(ctx, from, to)
}
