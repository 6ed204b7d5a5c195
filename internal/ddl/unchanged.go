package ddl

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/job"
)

// A split holds the fleet's lock for hours. An app that migrates at each start must still start, if it has nothing to change.

var errNeedsLock = errors.New("this changes the schema")

// Migrate runs work, which inspects the schema and changes what differs, in one process at a time. During a split
// it first runs it without, and waits for the lock only if it comes to a change. So work must be repeatable.
func Migrate(ctx context.Context, f *fleet.Fleet, work func(context.Context) error) error {
	if scopeOf(ctx).needsLock != nil {
		return work(ctx)
	}
	if held(ctx, f, job.Migration) == nil {
		cat, err := f.View.Reload(ctx)
		if err != nil {
			return err
		}
		if needed := new(atomic.Bool); cat.Split != nil {
			if err := work(narrow(ctx, func(s *scope) { s.needsLock = needed })); !needed.Load() {
				return err
			}
		}
	}
	ctx, unlock, err := lock(ctx, f, job.Migration, true)
	if err != nil {
		return err
	}
	defer unlock()
	return work(ctx)
}

// builtDuringSplit reports that there is a split, and that a table has all the directories and mutable columns that are declared.
func builtDuringSplit(ctx context.Context, f *fleet.Fleet, name string) bool {
	cat := f.View.Catalog()
	t := cat.Table(name)
	if cat.Split == nil || t == nil {
		return false
	}
	rule, _ := declaredRule(ctx, f, name)
	unready := func(index catalog.Index) bool { return index.Directory != "" && !index.Ready }
	newlyMutable := func(r catalog.Rule) bool { return cat.Table(r.Name) == t && t.WithMutable(r) != t.Rule }
	return rule.LocalUnique == t.LocalUnique && t.Pending == catalog.Pending{} && !slices.ContainsFunc(t.Indexes, unready) &&
		!slices.ContainsFunc(declaredRules(ctx, f), newlyMutable)
}
