package dictionary

import (
	"cmp"
	"context"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// listTables answers a list of tables with the user's own: logical tables in place of physical ones, and
// none of the library's. A half-dropped table is listed, so that a tool which drops them all runs its DROP again.
func (t *translation) listTables(ctx context.Context, listing dialect.Listing) error {
	if err := t.load(ctx); err != nil {
		return err
	}
	_, rows, err := t.ask(ctx, t.home(), listing.Unfiltered())
	if err != nil {
		return err
	}
	hidden := map[string]bool{"sqlite_sequence": true}
	for _, name := range t.physical() {
		hidden[strings.ToLower(name)] = true
	}
	rows = slices.DeleteFunc(rows, func(row []string) bool { return hidden[strings.ToLower(row[0])] || catalog.Reserved(row[0]) })
	for _, s := range t.sharded() {
		if !s.Filling() {
			rows = append(rows, []string{s.Name, "BASE TABLE"})
		}
	}
	slices.SortFunc(rows, func(a, b []string) int { return cmp.Compare(a[0], b[0]) })

	query, names := listing.Over(rows)
	args := make([]driver.NamedValue, 0, len(names)+len(t.Args))
	for _, name := range names {
		args = append(args, driver.NamedValue{Ordinal: len(args) + 1, Value: name})
	}
	for _, arg := range t.Args {
		args = append(args, driver.NamedValue{Ordinal: len(args) + 1, Value: arg.Value})
	}
	t.SQL, t.Args = query, args
	return nil
}
