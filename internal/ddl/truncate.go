package ddl

import (
	"context"
	"database/sql"

	"github.com/snowshard/snowshard/internal/catalog"
)

// truncate switches a table to empty copies, so that it loses all of its rows or none. Their entries go afterwards.
func (ch *Change) truncate(ctx context.Context, c *Coordinator, name string) error {
	d := c.fleet.Dialect
	err := beside(ctx, c.fleet, func(ctx context.Context, _ *Coordinator) error {
		t := c.fleet.View.Catalog().Table(name)
		def, err := c.Define(ctx, t)
		if err != nil {
			return err
		}
		// The server judges the statement.
		_, err = c.try(ctx, t.Rule, def.statements[0].questionMarks(), func() error { return def.create(ctx, c.Home(), trialTable) },
			func() error { return editOf(d, ch.statement).apply(ctx, c.Home(), trialTable, def.plainlyNamed()) })
		if err != nil {
			return err
		}
		return c.begin(ctx, name, catalog.Alteration{})
	})
	if err != nil {
		return err
	}
	// Each attempt needs its own, since one that fails moves the table on by a generation.
	makeCopies := func(ctx context.Context) error {
		cat := c.fleet.View.Catalog()
		t := cat.Table(name)
		if err := checkRoom(t.TableState, t.Generation+2); err != nil {
			return err
		}
		if err := c.dropLeftovers(ctx, t); err != nil {
			return err
		}
		return c.EachMember(ctx, func(database int, conn *sql.Conn) error {
			for _, table := range Places(cat, t)[database] {
				def, err := defineEither(ctx, d, conn, t.Rule, table)
				if err == nil {
					err = def.createBeside(ctx, conn, catalog.LaterName(table, 2), def)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	err = c.inPauses(ctx, name, makeCopies, func(ctx context.Context, p *pause) error {
		if err := p.park(ctx); err != nil {
			return err
		}
		return p.switchToCopies(ctx, func(*catalog.State, *catalog.TableState) {})
	})
	if err != nil {
		return err
	}
	return c.Indexes.Sweep(ctx, c.fleet.View.Catalog().Table(name).Rule)
}
