package ddl

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Relocate gives the rows of a table the entries that their locators have lost, as after the restore of one database.
// Its parents' table must have had its turn. Entries that exist stay as they are.
func Relocate(ctx context.Context, f *fleet.Fleet, table string) error {
	cat, err := f.View.Reload(ctx)
	if err != nil || !cat.Locators || cat.Table(table) == nil || !cat.Table(table).Old.HasIDs || cat.Table(table).Old.IDs.Locator == 0 {
		return err
	}
	return Locked(ctx, f, func(ctx context.Context, c *Coordinator) error {
		cat := f.Locators.Writer(ctx, f.View.Catalog())
		t := cat.Table(table)
		if t == nil {
			return fleet.NotCreated(table)
		}
		if err := f.Locators.Create(ctx, cat); err != nil {
			return err
		}
		return c.EachMember(ctx, func(database int, conn *sql.Conn) (err error) {
			for slot := 0; slot < t.Slots() && err == nil; slot++ {
				if at := (catalog.Place{Database: database, Slot: slot}); cat.Holds(t, at) {
					err = relocate(ctx, f.Locators, conn, cat, t, at)
				}
			}
			return err
		})
	})
}

func relocate(ctx context.Context, l *fleet.Locators, conn *sql.Conn, cat *catalog.Catalog, t *catalog.Table, at catalog.Place) error {
	r := t.Old.IDs
	for after := idgen.ID(0); ; {
		rows, err := ReadRouting(ctx, conn, t, t.At(at.Slot),
			fmt.Sprintf("BETWEEN %d AND %d ORDER BY 1 LIMIT 1000", int64(after+1), max(r.Below, r.Until)))
		if err != nil || len(rows) == 0 {
			return err
		}
		if err := cat.Prefetch(t.Old.Parents, len(rows), func(i int) driver.Value { return rows[i].Parent }); err != nil {
			return err
		}
		entries := map[idgen.ID]int{}
		for _, row := range rows {
			shard, steered, _ := cat.Steer(t, row.Key, row.Parent) // where nothing leads to the row, any shard of its database will do
			if !steered {
				shard = cat.Unsteered(r, row.ID)
			}
			if database, _ := cat.Owner(shard); database != at.Database {
				shard = cat.Databases[at.Database].Shards[0]
			}
			if after = row.ID; cat.Covers(r, row.ID) {
				entries[row.ID] = shard
			}
		}
		if _, err := l.Reserve(ctx, cat, r, entries); err != nil {
			return err
		}
	}
}

// ReadRouting reads the ID, key and parent of those rows of a logical or physical table whose IDs meet the rest of a condition.
func ReadRouting(ctx context.Context, q dialect.Querier, t *catalog.Table, from, rest string) (rows []catalog.NewRow, err error) {
	items := []string{"NULL", "NULL", "NULL"}
	for i, column := range []string{t.ID, t.Key, t.Parent} {
		if column != "" {
			items[i] = sqltext.Quote(column)
		}
	}
	found, err := dialect.Values(ctx, q, "SELECT "+strings.Join(items, ", ")+" FROM "+sqltext.Quote(from)+" WHERE "+items[0]+" "+rest)
	for _, values := range found {
		rows = append(rows, catalog.RowOf(values))
	}
	return rows, err
}

// afterSpread removes the entries of whichever placement a spread has not ended with.
func (c *Coordinator) afterSpread(ctx context.Context, t *catalog.Table) error {
	if !t.Spreading() {
		return nil
	}
	if err := c.fleet.Locators.Drop(ctx, t.Altering.Locators...); err != nil || !t.Mutable() {
		return err
	}
	indexes := c.Indexes.indexesOf(t.Rule)
	// Where a parent has moved to another shard of its database, its children's entries still name the former.
	if t.MutableParent && slices.ContainsFunc(indexes.Catalog.Databases, func(d catalog.Database) bool { return len(d.Shards) > 1 }) {
		if _, err := c.Indexes.backfill(ctx, indexes.Only(indexes.Displaced)); err != nil {
			return err
		}
	}
	return Scan(c.fleet, indexes.Only(indexes.Displaced), func(s *index.Scanner) error {
		for _, database := range indexes.Displaced.Databases() {
			if err := s.Sweep(ctx, indexes.Displaced, database); err != nil {
				return err
			}
		}
		return nil
	})
}
