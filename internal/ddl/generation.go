package ddl

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// fence changes the catalog, and returns once no process that has missed the change can write to a table.
//
// No wait could promise that, since a process may pause between its check and its statement. So the physical
// tables are renamed, which waits for open transactions, and a stale process then meets a missing table and
// reloads. The catalog gives the new names first, and sessions fall back on the old ones until the renaming
// reaches their database. So the app works throughout, and after a crash; whoever takes the lock next finishes it.
func (c *Coordinator) fence(ctx context.Context, t *catalog.Table, change func(*catalog.State, *catalog.TableState)) error {
	if err := checkRoom(t.TableState, t.Generation+1); err != nil {
		return err
	}
	err := c.Update(ctx, func(s *catalog.State) {
		next := s.Find(t.Name)
		s.NextGeneration(next)
		change(s, next)
		s.SetIndexes(next, next.Indexes)
	})
	if err != nil {
		return err
	}
	return c.finishRenaming(ctx)
}

func checkRoom(t catalog.TableState, generation int) error {
	const longest = 64
	if t.Generation = generation; len([]rune(t.Physical(t.Last))) > longest || len([]rune(t.Legacy))+len("g1") > longest {
		return refusal.Schema.Errorf(t.Name, "this change renames the physical tables, and %s would be too long; "+
			"copy the rows to a table with a shorter name", t.Physical(t.Last))
	}
	return nil
}

func (c *Coordinator) finishRenaming(ctx context.Context) error {
	for _, t := range c.fleet.Catalog().Tables {
		if !t.Renaming {
			continue
		}
		names := append(t.Periods(t.First-t.Retired, t.Last), t.Legacy)
		if err := c.EachMember(ctx, func(_ int, conn *sql.Conn) error { return c.renameFromFormer(ctx, conn, names) }); err != nil {
			return err
		}
		if err := c.Update(ctx, func(s *catalog.State) { s.Find(t.Name).Renaming = false }); err != nil {
			return err
		}
	}
	return nil
}

// renameFromFormer waits for open transactions a second at a time, since new statements queue behind it.
func (c *Coordinator) renameFromFormer(ctx context.Context, conn *sql.Conn, names []string) error {
	d := c.fleet.Dialect
	existing, err := d.Tables(ctx, conn)
	if err != nil {
		return err
	}
	to := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return existing.Find(catalog.FormerName(name)) == "" })
	from := make([]string, len(to))
	for i, name := range to {
		from[i] = catalog.FormerName(name)
	}
	limit, err := d.TableLockWait(ctx, conn)
	if err != nil || len(to) == 0 {
		return err
	}
	if err := d.SetTableLockWait(ctx, conn, 1); err != nil {
		return err
	}
	for waited := 1; ; waited++ {
		if err = d.Rename(ctx, conn, from, to); err == nil {
			return d.SetTableLockWait(ctx, conn, limit)
		} else if !dialect.IsTransient(err) || waited >= limit && !d.SQLite {
			return err
		}
		c.fleet.Log.InfoContext(ctx, "snowshard: a change of table names waits for an open transaction", "table", from[0])
		time.Sleep(250 * time.Millisecond)
	}
}
