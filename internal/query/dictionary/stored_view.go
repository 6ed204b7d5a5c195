package dictionary

import (
	"context"
	"database/sql/driver"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// showCreateView puts the query of one of the catalog's views in the place of its stand-in's. Token i starts the name.
func (t *translation) showCreateView(ctx context.Context, i int) error {
	name, in := t.at(i), t.dialect().Schema
	if t.at(i + 1).Is(".") {
		name, in = t.at(i+2), name.Unquoted()
	}
	if !name.IsName() || in != t.dialect().Schema {
		return nil
	}
	if err := t.load(ctx); err != nil {
		return err
	}
	view := t.catalog.FindView(name.Unquoted())
	if view == nil || !t.dialect().SameTable(view.Name, name.Unquoted()) {
		return nil
	}
	t.patch = func(row []driver.Value) {
		head, _, _ := strings.Cut(dialect.AsText(row[1]), " VIEW ")
		row[1] = []byte(head + " VIEW " + sqltext.Quote(view.Name) + " AS " + view.Query)
	}
	return nil
}

// viewDefinitions are the WHEN clauses that do the same for information_schema.VIEWS.
func (t *translation) viewDefinitions(atHome string) string {
	r := renaming{column: "TABLE_NAME"}
	for _, view := range t.catalog.Views {
		r.from, r.to = append(r.from, view.Name), append(r.to, view.Query)
	}
	return r.cases(atHome)
}
