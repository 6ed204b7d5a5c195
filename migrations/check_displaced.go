package migrations

import (
	"context"
	"fmt"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/index/displaced"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// displaced looks for rows that lookups by a mutable key or parent would miss.
func (c checker) displaced(ctx context.Context) (problems []Problem, err error) {
	for _, state := range c.catalog.Tables {
		if !state.Mutable() {
			continue
		}
		upkeep, err := ddl.Displaced(c.fleet, c.catalog, c.catalog.Table(state.Name))
		if err != nil {
			return problems, err
		}
		for _, at := range upkeep.Places() {
			database, table := c.catalog.Databases[at.Database].Name, upkeep.Table.At(at.Slot)
			missing, err := c.unlisted(ctx, upkeep, at)
			if err != nil {
				return problems, fmt.Errorf("database %s: %s: %w", database, table, err)
			}
			if len(missing) > 0 {
				problems = append(problems, Problem{Misplaced, database, table, fmt.Sprintf("%d rows, such as %d, lie away from "+
					"their key or parent and are not listed there; run snowshard reindex %s", len(missing), missing[0].ID, state.Name)})
			}
		}
	}
	return problems, nil
}

func (c checker) unlisted(ctx context.Context, upkeep displaced.Upkeep, at catalog.Place) ([]displaced.Entry, error) {
	return upkeep.Missing(ctx, at, func(database int, scan func(dialect.Querier) error) error {
		err := c.snapshot.read(ctx, upkeep.Members[database], scan)
		if dialect.IsMissingTable(err) || dialect.IsUnknownColumn(err) {
			return nil // it has no rows, and a physical table's fault is reported already
		}
		return err
	})
}
