package ddl

import (
	"context"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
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
		if !t.Renaming || t.Altering != nil { // which does so itself, in a pause
			continue
		}
		err := coordinator(x.Lock).eachFence(ctx, func(_ int, fence fleet.Fence) error {
			from, to, err := stillToRename(ctx, fence, t)
			if err != nil || len(from) == 0 {
				return err
			}
			return fence.Raise(ctx, from, to)
		})
		if err != nil {
			return err
		}
		if err := x.Update(ctx, func(s *catalog.State) { s.Find(t.Name).Renaming = false }); err != nil {
			return err
		}
	}
	return nil
}

// stillToRename lists the physical tables that have the names of the generation before in one database, and their new ones.
func stillToRename(ctx context.Context, fence fleet.Fence, t catalog.TableState) (from, to []string, err error) {
	existing, err := fence.Settings.Dialect.DDL().Tables(ctx, fence.Conn)
	for _, name := range t.Names() {
		if former := catalog.FormerName(name); existing.Find(former) != "" {
			from, to = append(from, former), append(to, name)
		}
	}
	return from, to, err
}

// defineEither is Define for a physical table that may be among those.
func defineEither(ctx context.Context, d dialect.Dialect, q dialect.Querier, rule catalog.Rule, table string) (Definition, error) {
	def, err := Define(ctx, d, q, rule, table)
	if former := catalog.FormerName(table); dialect.IsMissingTable(err) && former != table {
		if def, failed := Define(ctx, d, q, rule, former); failed == nil {
			return def, nil
		}
	}
	return def, err
}
