package ddl

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// An unsharding is a Move to a plain copy at home. Once it is decided it only goes forwards:
//
//	in the pause   the copies take their tables' names, and the tables leave the catalog. Any process may do that; see Rescue.
//	afterwards     the server takes over the foreign keys, which the engine enforces until then, and the physical tables are dropped.

func comingHome(t catalog.TableState) bool { return t.Altering != nil && t.Altering.Unsharded }

// finishUnsharding deals with those of some tables whose unsharding is decided. It can be repeated, and run beside itself.
func finishUnsharding(ctx context.Context, f *fleet.Fleet, tables []catalog.TableState) error {
	tables = slices.DeleteFunc(slices.Clone(tables), func(t catalog.TableState) bool { return !comingHome(t) })
	if len(tables) == 0 {
		return nil
	}
	err := f.Databases[catalog.Home].OnPrimary(ctx, func(conn *sql.Conn) error {
		err := nameHomeCopies(ctx, f.Dialect, conn, tables)
		if err != nil && ctx.Err() == nil {
			err = nameHomeCopies(ctx, f.Dialect, conn, tables) // another process may have been quicker
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("sharding: %s: its unsharding has stopped after it was decided; "+
			"run snowshard unshard again, as a user who may alter tables: %w", tables[0].Name, err)
	}
	return f.View.UpdateInPause(ctx, func(s *catalog.State) error {
		for _, t := range tables {
			if now := s.Find(t.Name); now != nil && comingHome(*now) {
				s.Unshard(t.Name)
			}
		}
		return nil
	})
}

func nameHomeCopies(ctx context.Context, d dialect.Dialect, home *sql.Conn, tables []catalog.TableState) error {
	existing, err := d.DDL().Tables(ctx, home)
	if err != nil {
		return err
	}
	var from, to []string
	for _, t := range tables {
		if existing.Find(t.HomeCopy) == "" {
			if plain, err := PlainTable(ctx, d, home, existing, t.Name); err != nil {
				return err
			} else if plain == "" {
				return dialect.NoSuchTable(d, t.HomeCopy)
			}
			continue
		}
		if err := (dialect.Placeholders{Dialect: d, Querier: home}).Drop(ctx, t.Name); err != nil {
			return err
		}
		from, to = append(from, t.HomeCopy), append(to, t.Name)
	}
	if from == nil {
		return nil
	}
	return d.DDL().Rename(ctx, home, from, to)
}

// AfterUnsharding does what is left once tables are plain. Their locks must be held.
func (m *Move) AfterUnsharding(ctx context.Context, names []string) error {
	return beside(ctx, m.fleet, func(ctx context.Context, _ *Coordinator) error {
		if err := m.handOverKeys(ctx); err != nil {
			return err
		}
		for _, name := range names {
			if old := m.fleet.View.Catalog().FindDropped(name); old != nil && old.Unsharded && !old.Gone {
				if err := m.dropRemains(ctx, name); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// handOverKeys gives home's server the foreign keys that have no sharded end any more.
func (c *Coordinator) handOverKeys(ctx context.Context) error {
	cat := c.fleet.View.Catalog()
	home, err := c.Fence(ctx, c.fleet.Databases[catalog.Home])
	if err != nil {
		return err
	}
	for _, k := range cat.ForeignKeys {
		// Any other key between two tables at home is that of an adoption that has stopped, or has lost a table.
		if k.Native || cat.Table(k.Table) != nil || cat.Table(k.Parent) != nil || !cat.Unsharded(k.Table) && !cat.Unsharded(k.Parent) {
			continue
		}
		if err := home.Run(ctx, func() error { return addKeyUnchecked(ctx, c.fleet.Dialect, home.Conn, k) }); err != nil {
			return fmt.Errorf("%s: add the foreign key %s: %w", k.Table, k.Name, err)
		}
		err := c.Update(ctx, func(s *catalog.State) {
			if i := slices.IndexFunc(s.ForeignKeys, k.Same); i >= 0 {
				s.ForeignKeys[i].Native = true
			}
		})
		if err != nil {
			return err
		}
	}
	return c.RefreshNativeKeys(ctx)
}

// addKeyUnchecked reads no row, and so takes no time: the key has been enforced all along. It does nothing if the table has the key.
func addKeyUnchecked(ctx context.Context, d dialect.Dialect, conn *sql.Conn, k catalog.ForeignKey) error {
	texts, err := d.DDL().Definition(ctx, conn, k.Table)
	if err != nil {
		return err
	}
	keys := read(d.Printed(), texts[0]).keyClauses(d)
	if slices.ContainsFunc(keys, func(has keyClause) bool { return strings.EqualFold(has.Name, k.Name) }) {
		return nil
	}
	if d.SQLite {
		return RewriteSQLiteTable(ctx, conn, k.Table, func(text string) string {
			create := read(d, text)
			all := items(create)
			return create.splice(map[int]string{all[len(all)-1].first - 1: ", " + k.Clause() + ")"})
		})
	}
	if _, err := conn.ExecContext(ctx, "SET foreign_key_checks = 0"); err != nil {
		return err
	}
	err = d.DDL().ExecPrinted(ctx, conn, []string{"ALTER TABLE " + sqltext.Quote(k.Table) + " ADD " + k.Clause()})
	_, unset := conn.ExecContext(ctx, "SET foreign_key_checks = DEFAULT")
	return cmp.Or(err, unset)
}
