package ddl

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/job"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// drop takes a table out of the catalog first, so that no read sees part of it.
func (c *Coordinator) drop(ctx context.Context, name string, ifExists bool) error {
	cat := c.fleet.View.Catalog()
	if cat.Table(name) != nil {
		// Every database must answer before anything is lost.
		if err := c.EachMember(ctx, func(int, *sql.Conn) error { return nil }); err != nil {
			return fmt.Errorf("sharding: %s: nothing was dropped: %w", name, err)
		}
		if err := c.Update(ctx, func(s *catalog.State) { s.Drop(name) }); err != nil {
			return err
		}
	} else if dropped := cat.FindDropped(name); dropped == nil || dropped.Gone {
		// A table that is declared but not made may still be a plain one.
		existing, err := c.fleet.Dialect.DDL().Tables(ctx, c.Home())
		if err != nil {
			return err
		}
		if plain, err := PlainTable(ctx, c.fleet.Dialect, c.Home(), existing, name); plain != "" {
			return drop(ctx, c.Home(), plain)
		} else if err != nil || ifExists {
			return err
		}
		return fleet.NotCreated(name)
	}
	return c.dropRemains(ctx, name)
}

// dropRemains drops what the databases still have of a table that has left the catalog.
func (c *Coordinator) dropRemains(ctx context.Context, name string) error {
	// A process that is cut off from home must not route a later table of this name by this one's rule.
	if err := c.fleet.Freshness.Publish(ctx); err != nil {
		return err
	}
	t := c.fleet.View.Catalog().FindDropped(name)
	tables := append(t.Periods(t.First-t.Pruning, t.Last), t.Directories()...)
	if t.Legacy != "" {
		tables = append([]string{t.Legacy}, tables...)
	}
	if t.HomeCopy != "" {
		tables = append(tables, t.HomeCopy)
	}
	if t.Unsharded {
		tables = append(tables, t.Altering.Leftovers...)
	}
	if err := DropTables(ctx, c.Lock, name, tables); err != nil {
		return err
	}
	if err := c.Placeholders().Drop(ctx, t.Name); err != nil {
		return err
	}
	if err := c.fleet.Locators.Drop(ctx, t.Old.IDs.Locator, t.Old.Parents.Locator); err != nil {
		return err
	}
	if err := c.Indexes.Sweep(ctx, t.Rule); err != nil {
		return err
	}
	return c.Update(ctx, func(s *catalog.State) { s.FindDropped(name).Gone = true })
}

// awaitDrop deals with an earlier table of the same name: it finishes its DROP, and
// waits out processes that would still place rows by another rule.
func (c *Coordinator) awaitDrop(ctx context.Context, next catalog.TableState) error {
	old := c.fleet.View.Catalog().FindDropped(next.Name)
	if old == nil {
		return nil
	}
	if !old.Gone {
		if err := c.drop(ctx, next.Name, true); err != nil {
			return err
		}
	}
	sameRule := old.Agrees(next.Rule) == nil && old.WithMutable(next.Rule) == old.Rule
	if sameRule && old.KeyType == next.KeyType && old.RingSize == next.RingSize && old.SharesNames(next) {
		return nil
	}
	return c.fleet.Freshness.Propagate(ctx)
}

// DropTables drops from every database tables that the catalog no longer lists.
func DropTables(ctx context.Context, l *job.Lock, logical string, tables []string) error {
	members, err := l.Fleet.View.Members()
	if err != nil {
		return err
	}
	progress := newTally(ctx, len(members)*len(tables))
	return progress.partial(logical, coordinator(l).eachFence(ctx, func(_ int, fence fleet.Fence) error {
		return dropInTurns(ctx, fence, tables, func(table string) { progress.add(fence.Database.Name, table) })
	}))
}

// dropInTurns goes on from the table that kept the last turn waiting.
func dropInTurns(ctx context.Context, fence fleet.Fence, tables []string, done func(table string)) error {
	if len(tables) == 0 {
		return nil
	}
	return fence.Run(ctx, func() error {
		for ; len(tables) > 0; tables = tables[1:] {
			if err := drop(ctx, fence.Conn, tables[0]); err != nil {
				return fmt.Errorf("%s: %w", tables[0], err)
			}
			done(tables[0])
		}
		return nil
	})
}

func drop(ctx context.Context, conn *sql.Conn, table string) error {
	_, err := conn.ExecContext(ctx, "DROP TABLE IF EXISTS "+sqltext.Quote(table))
	return err
}
