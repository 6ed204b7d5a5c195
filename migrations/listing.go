package migrations

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/dialect"
)

// QueryContext answers a list of tables with the user's own: logical tables in place of
// physical ones, and none of the library's. A tool that drops them all resets the fleet.
func (c *conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	listing, ok := c.fleet.Dialect.ReadListing(query)
	if !ok || c.Direct(ctx) {
		return c.routed.QueryContext(ctx, query, args)
	}
	cat, err := c.fleet.Reload(ctx)
	if err != nil {
		return nil, err
	}
	physical, err := c.physicalTables(ctx, listing)
	if err != nil {
		return nil, err
	}
	anyCase, err := c.fleet.Dialect.NamesIgnoreCase(ctx, c.fleet.Databases[catalog.Home].Admin)
	if err != nil {
		return nil, err
	}
	query, names := listing.Over(logicalTables(cat, physical), anyCase)
	all := make([]driver.NamedValue, 0, len(names)+len(args))
	for _, name := range names {
		all = append(all, driver.NamedValue{Ordinal: len(all) + 1, Value: name})
	}
	for _, arg := range args {
		all = append(all, driver.NamedValue{Ordinal: len(all) + 1, Value: arg.Value})
	}
	return c.routed.QueryContext(ctx, query, all)
}

// physicalTables asks on this connection, whose transaction may have made tables on SQLite.
func (c *conn) physicalTables(ctx context.Context, listing dialect.Listing) (tables [][]string, err error) {
	rows, err := c.routed.QueryContext(ctx, listing.Unfiltered(), nil)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for row := make([]driver.Value, 2); ; {
		if err := rows.Next(row); errors.Is(err, io.EOF) {
			return tables, nil
		} else if err != nil {
			return nil, err
		}
		tables = append(tables, []string{fmt.Sprintf("%s", row[0]), fmt.Sprintf("%s", row[1])})
	}
}

// logicalTables maps rows of a name and a type. A half-dropped table is listed, so that its DROP is run again.
func logicalTables(cat *catalog.Catalog, physical [][]string) (rows [][]string) {
	states := slices.Clone(cat.Tables)
	for _, t := range cat.Dropped {
		if !t.Gone {
			states = append(states, t.TableState)
		}
	}
	hidden := map[string]bool{"sqlite_sequence": true}
	for _, t := range states {
		rows = append(rows, []string{t.Name, "BASE TABLE"})
		for _, name := range append(t.Periods(t.First-t.Retired, t.Last), t.Legacy, t.Name) {
			hidden[strings.ToLower(name)] = true
		}
	}
	for _, row := range physical {
		if !hidden[strings.ToLower(row[0])] && !catalog.Reserved(row[0]) {
			rows = append(rows, row)
		}
	}
	slices.SortFunc(rows, func(a, b []string) int { return cmp.Compare(a[0], b[0]) })
	return rows
}
