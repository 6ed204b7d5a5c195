package ddl

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
)

// dropAll is DROP TABLE of several tables. Home drops its own first, and so fails the statement for a name that is missing or a table
// that a foreign key needs. Then the sharded ones leave the catalog together.
func (c compound) dropAll(ctx context.Context) error {
	var names []string
	for _, r := range c.tables {
		if c.declares(ctx, r) {
			names = append(names, c.name(r))
		}
	}
	return changingAll(ctx, c.fleet, names, func(ctx context.Context, all map[string]*Coordinator) error {
		return beside(ctx, c.fleet, func(ctx context.Context, _ *Coordinator) error {
			first := all[names[0]]
			if err := first.EachMember(ctx, func(int, *sql.Conn) error { return nil }); err != nil {
				return fmt.Errorf("sharding: %s: nothing was dropped: %w", names[0], err)
			}
			if err := c.dropUnsharded(ctx); err != nil {
				return err
			}
			err := first.Update(ctx, func(s *catalog.State) {
				for _, name := range names {
					if s.Find(name) != nil {
						s.Drop(name)
					}
				}
			})
			for i := 0; i < len(names) && err == nil; i++ {
				err = all[names[i]].drop(ctx, names[i], true)
			}
			return err
		})
	})
}

func (c compound) dropUnsharded(ctx context.Context) error {
	var plain []string
	for _, r := range c.tables {
		dropped := c.fleet.View.Catalog().FindDropped(c.name(r))
		if c.sharded(r) == nil && (dropped == nil || dropped.Gone || dropped.Unsharded) {
			plain = append(plain, c.source(r.first, r.last))
		}
	}
	together := len(c.tables)
	if c.fleet.Dialect.SQLite {
		together = 1
	}
	for some := range slices.Chunk(plain, together) {
		if err := c.client.AtHome(ctx, c.source(0, c.tables[0].first-1)+" "+strings.Join(some, ", ")); err != nil {
			return err
		}
	}
	return nil
}
