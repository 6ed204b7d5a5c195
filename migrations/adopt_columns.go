package migrations

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// narrowReferences refuses each column at home that refers to one of the adoption's tables, and could not hold its new IDs.
func (a *adoption) narrowReferences(ctx context.Context) (refusals []error, err error) {
	cat := a.fleet.View.Catalog()
	columns, err := dialect.NarrowColumns(ctx, a.fleet.Dialect, a.Home())
	if err != nil {
		return nil, err
	}
	existing, err := a.fleet.Dialect.DDL().Tables(ctx, a.Home())
	if err != nil {
		return nil, err
	}
	exists := func(table string) bool { return existing.Find(table) != "" || cat.Table(table) != nil }
	seen := map[dialect.NarrowColumn]bool{}
	for _, c := range columns {
		owner := catalog.Rule{Name: c.Table}
		if t := cat.Logical(c.Table); t != nil {
			owner = t.Rule
		} else if i := slices.IndexFunc(a.tables, func(t *adoptee) bool { return t.name == c.Table }); i >= 0 {
			owner = a.tables[i].Rule
		}
		c.Table = owner.Name
		// Periods get wide ID and parent columns of their own accord.
		if seen[c] || catalog.Reserved(c.Table) || strings.EqualFold(c.Name, owner.ID) || strings.EqualFold(c.Name, owner.Parent) {
			continue
		}
		seen[c] = true
		for _, t := range a.tables {
			if refersTo(c, t.Rule, exists) {
				refusals = append(refusals, refusal.Schema.Errorf(t.Name, "%s.%s seems to refer to it, and as %s cannot hold its new IDs; "+
					"make it BIGINT, with ALTER TABLE %s MODIFY %s and its other attributes. "+
					"If it has a foreign key, drop that first, and add it again through the cluster after the adoption",
					c.Table, c.Name, c.Type, sqltext.Quote(c.Table), sqltext.Quote(c.Name)))
			}
		}
	}
	return refusals, nil
}

// refersTo goes by a column's foreign key or, since many schemas have none, by its name. For the table order_items
// those are order_item_id, orderItemId, last_order_item_id, its own parent_id, and item_id unless there is a table of items.
func refersTo(c dialect.NarrowColumn, table catalog.Rule, exists func(table string) bool) bool {
	if c.Parent != "" {
		return strings.EqualFold(c.Parent, table.Name)
	}
	name, target := words(c.Name), words(table.Name)
	if len(name) < 2 || name[len(name)-1] != "id" {
		return len(table.ID) > len("id") && strings.EqualFold(c.Name, table.ID)
	}
	name = name[:len(name)-1]
	if slices.Equal(name, []string{"parent"}) {
		return strings.EqualFold(c.Table, table.Name)
	}
	// The longest ending of the name that means a table decides.
	for i := range name {
		for _, meant := range plurals(strings.Join(name[i:], "_")) {
			if meant == strings.Join(target, "_") {
				return true
			} else if exists(meant) {
				return false
			}
		}
	}
	return slices.ContainsFunc(plurals(strings.Join(name, "_")), func(meant string) bool {
		return strings.HasSuffix(strings.Join(target, "_"), "_"+meant)
	})
}

var wordStart = regexp.MustCompile(`(\p{Ll})(\p{Lu})`)

// words cuts a name in snake case or camel case.
func words(name string) []string {
	return strings.Split(strings.ToLower(wordStart.ReplaceAllString(name, "${1}_$2")), "_")
}

// plurals are the names that a table of things may have.
func plurals(thing string) []string {
	names := []string{thing, thing + "s", thing + "es"}
	for singular, plural := range map[string]string{"y": "ies", "person": "people", "child": "children", "man": "men"} {
		if stem, ok := strings.CutSuffix(thing, singular); ok {
			names = append(names, stem+plural)
		}
	}
	return names
}
