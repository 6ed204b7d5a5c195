package ddl

import (
	"context"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
)

// listedAsDeclared reports whether the catalog has a table with every directory ready, and with the mutable columns that are declared.
func listedAsDeclared(ctx context.Context, f *fleet.Fleet, name string) bool {
	cat := f.View.Catalog()
	t := cat.Table(name)
	if t == nil {
		return false
	}
	rule, _ := declaredRule(ctx, f, name)
	unready := func(index catalog.Index) bool { return index.Directory != "" && !index.Ready }
	newlyMutable := func(r catalog.Rule) bool { return cat.Table(r.Name) == t && t.WithMutable(r) != t.Rule }
	return rule.LocalUnique == t.LocalUnique && t.Pending == catalog.Pending{} && !slices.ContainsFunc(t.Indexes, unready) &&
		!slices.ContainsFunc(declaredRules(ctx, f), newlyMutable)
}

// builtDuringSplit is listedAsDeclared during a split, which holds the fleet's lock for hours.
func builtDuringSplit(ctx context.Context, f *fleet.Fleet, name string) bool {
	return f.View.Catalog().Split != nil && listedAsDeclared(ctx, f, name)
}

// built reports, without a lock, that a table has just the directories that its unique indexes need. A change
// that is running sees to those itself. In doubt it says no.
func built(ctx context.Context, f *fleet.Fleet, name string) bool {
	cat := f.View.Catalog()
	if !listedAsDeclared(ctx, f, name) || cat != f.View.Catalog() {
		return false
	}
	t := cat.Table(name)
	if t.Altering != nil || cat.Split != nil {
		return true
	}
	home, sample := Sample(f.Settings, t)
	def, err := Define(ctx, f.Dialect, home.Admin, t.Rule, sample)
	if err != nil {
		return false
	}
	indexes, err := ReadIndexes(ctx, f.Dialect, home.Admin, def, sample)
	_, unused := keepDirectories(indexes, t.Indexes, false)
	return err == nil && len(unused) == 0 && Unbuilt(t, indexes) == nil
}
