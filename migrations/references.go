package migrations

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/sharding"
)

// references compares the copies of every reference table with the table at home.
func (c checker) references(ctx context.Context) (problems []Problem, _ error) {
	for _, r := range c.catalog.References {
		advice := "; run snowshard reindex " + r.Name
		if !c.catalog.Copied(r.Name) {
			continue // which is an unfinished job
		}
		drifted, err := ddl.Drifted(ctx, c.fleet, c.catalog, r.Name)
		if dialect.IsMissingTable(err) {
			problems = append(problems, Problem{Missing, c.catalog.Databases[0].Name, r.Name,
				"the reference table does not exist; restore it, or drop its copies with DROP TABLE IF EXISTS"})
			continue
		} else if err != nil {
			return problems, err
		}
		for _, database := range slices.Sorted(maps.Keys(drifted)) {
			problems = append(problems, Problem{StaleCopy, c.catalog.Databases[database].Name, r.Name, "the copy " + drifted[database] + advice})
		}
		if len(drifted) > 0 {
			continue
		}
		rows, err := ddl.DifferingRows(ctx, c.fleet, c.catalog, r.Name)
		if err != nil {
			return problems, err
		}
		for _, database := range slices.Sorted(maps.Keys(rows)) {
			problems = append(problems, Problem{StaleCopy, c.catalog.Databases[database].Name, r.Name,
				fmt.Sprintf("the copy differs from the table at home in %d rows", rows[database]) + advice})
		}
	}
	return problems, nil
}

// adoptReferences makes reference tables of those that are declared so, and returns the others.
func adoptReferences(ctx context.Context, f *fleet.Fleet, tables []sharding.Table) (sharded []sharding.Table, _ error) {
	cat, err := f.View.Reload(ctx)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, t := range tables {
		switch err := catalog.Declared[sharding.Period](t).Validate(); {
		case t.Reference && err != nil:
			return nil, refusal.Schema.Errorf(t.Name, "%w", err)
		case t.Reference:
			names = append(names, t.Name)
		case cat.Reference(t.Name) != nil:
			return nil, refusal.Schema.Errorf(t.Name, "it is a reference table; make it a plain one first, with snowshard unshard")
		default:
			sharded = append(sharded, t)
		}
	}
	if names == nil {
		return sharded, nil
	}
	if err := ddl.KeepReferences(ctx, f, names...); err != nil {
		return nil, err
	}
	for _, name := range names {
		if f.View.Catalog().Reference(name) == nil {
			return nil, refusal.NoTable.Errorf(name, "home has no table of this name; create it first")
		}
	}
	return sharded, nil
}
