package ddl

import (
	"context"
	"database/sql"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// Lost is a physical table that the catalog lists and its database lacks.
type Lost struct{ Database, Table string }

// Remake creates the physical tables that someone has dropped, empty. Without begun it makes only
// those of coming periods, and leaves those that may have held rows. An adopted table is never remade.
func Remake(ctx context.Context, f *fleet.Fleet, begun bool) (made, left []Lost, err error) {
	err = Locked(ctx, f, func(ctx context.Context, c *Coordinator) error {
		cat := f.View.Catalog()
		r := remaking{begun: begun, conns: make([]*sql.Conn, len(cat.Databases)), existing: make([]dialect.Tables, len(cat.Databases))}
		err := c.EachMember(ctx, func(database int, conn *sql.Conn) (err error) {
			r.conns[database] = conn
			r.existing[database], err = f.Dialect.DDL().Tables(ctx, conn)
			return err
		})
		for i := 0; i < len(cat.Tables) && err == nil; i++ {
			err = r.table(ctx, f, cat, cat.Table(cat.Tables[i].Name))
		}
		made, left = r.made, r.left
		return err
	})
	return made, left, err
}

type remaking struct {
	begun      bool
	conns      []*sql.Conn      // by database
	existing   []dialect.Tables // likewise
	made, left []Lost
}

func (r *remaking) table(ctx context.Context, f *fleet.Fleet, cat *catalog.Catalog, t *catalog.Table) error {
	coming := t.After(t.Period.Of(f.Clock.Present().Latest))
	for database, conn := range r.conns {
		for _, table := range t.Periods(t.First, t.Last) {
			lost := Lost{cat.Databases[database].Name, table}
			if conn == nil || r.existing[database].Find(table) != "" {
				continue
			}
			if !r.begun && !slices.Contains(coming, table) {
				r.left = append(r.left, lost)
				continue
			}
			def, err := r.model(ctx, f.Dialect, t)
			if err == nil {
				err = def.create(ctx, conn, table)
			}
			if err != nil {
				return err
			}
			f.Log.WarnContext(ctx, "snowshard: remade a dropped table, empty", "database", lost.Database, "table", table)
			r.made = append(r.made, lost)
		}
	}
	return nil
}

// model is the sample's definition or, if that is lost too, the newest that is left.
func (r *remaking) model(ctx context.Context, d dialect.Dialect, t *catalog.Table) (Definition, error) {
	for _, table := range slices.Backward(t.Periods(t.First, t.Last)) {
		for database, conn := range r.conns {
			if r.existing[database].Find(table) != "" {
				return Define(ctx, d, conn, t.Rule, table)
			}
		}
	}
	return Definition{}, refusal.NoTable.Errorf(t.Name, "none of its physical tables is left to copy; restore one, or run DROP TABLE")
}
