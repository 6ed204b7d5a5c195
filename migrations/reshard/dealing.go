package reshard

import (
	"context"
	"database/sql"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/job/mover"
)

// dealing says in which database each row lies in its table's next generation. A row keeps its slot. Any field may be nil.
type dealing struct {
	// databases lists those that are to have rows in a slot, by default those that do.
	databases func(t *catalog.Table, slot int) []int
	// placing is the select list that place needs. Place sets each row's To, which starts as its From, just before
	// the rows are written. Several goroutines call it, and a row that changes is placed again.
	placing func(t *catalog.Table) []string
	place   func(ctx context.Context, t *catalog.Table, slot int, rows []mover.Row) error
	// parked is called in the pause, once all is copied, and decide with the update that switches.
	parked func(context.Context) error
	decide func(*catalog.State)
}

// toNextGeneration deals the rows into new physical tables, in the order of the move's Names, and switches to those.
func (m *move) toNextGeneration(ctx context.Context, d dealing) error {
	targets, err := m.fleet.View.Owners(m.fleet.View.Catalog())
	if err != nil {
		return err
	}
	if err := m.Begin(ctx); err != nil {
		return err
	}
	return m.run(ctx, &nextGeneration{m, d, map[string]string{}}, targets)
}

// nextGeneration is the placement of a dealing. Its copies are kept two generations ahead of their tables, as a rebuild's are.
type nextGeneration struct {
	move    *move
	dealing dealing
	// copies has the name of each slot's copies, by its key.
	copies map[string]string
}

func (g *nextGeneration) route(ctx context.Context, t *catalog.Table, slot int, rows *mover.Table) error {
	rows.Copy, rows.In = catalog.LaterName(t.At(slot), 2), rows.From
	if g.dealing.databases != nil {
		rows.In = g.dealing.databases(t, slot)
	}
	if g.dealing.placing != nil {
		rows.Placing = g.dealing.placing(t)
	}
	rows.PlaceAll = func(ctx context.Context, batch []mover.Row) error {
		for i := range batch {
			batch[i].To = batch[i].From
		}
		if g.dealing.place == nil {
			return nil
		}
		return g.dealing.place(ctx, t, slot, batch)
	}
	m, former := g.move, g.copies[rows.Name]
	if former == rows.Copy {
		return nil
	}
	g.copies[rows.Name] = rows.Copy
	cat := m.fleet.View.Catalog()
	for database := range cat.Databases {
		standIn := database == catalog.Home && slot != catalog.Legacy
		if !standIn && !slices.Contains(rows.In, database) {
			continue
		}
		model := rows.From[0]
		if standIn || slices.Contains(rows.From, database) {
			model = database
		}
		from, err := m.conn(ctx, model)
		if err != nil {
			return err
		}
		to, err := m.conn(ctx, database)
		switch {
		case err != nil:
		case former == "":
			err = m.CreateCopy(ctx, t, from, m.source(model, t, slot), to, rows.Copy)
		default:
			err = m.fleet.Dialect.DDL().Rename(ctx, to, []string{former}, []string{rows.Copy})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *move) conn(ctx context.Context, database int) (*sql.Conn, error) {
	d, err := m.fleet.View.Member(database)
	if err != nil {
		return nil, err
	}
	return m.Conn(ctx, d)
}

func (g *nextGeneration) ready(context.Context) error { return nil }

func (g *nextGeneration) last(ctx context.Context) error {
	if g.dealing.parked == nil {
		return nil
	}
	return g.dealing.parked(ctx)
}

func (g *nextGeneration) decide(s *catalog.State) {
	if g.dealing.decide != nil {
		g.dealing.decide(s)
	}
}
