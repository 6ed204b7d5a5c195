package migrations

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/sharding"
)

// CheckAdoption lists the obstacles to [Adopt], each with its fix, where Adopt stops at the first.
// It tries the definitions on an empty copy, and changes nothing else. An error means that the list may be incomplete.
func CheckAdoption(ctx context.Context, cluster *sharding.Cluster, tables ...sharding.Table) ([]*sharding.UnsupportedError, error) {
	if len(tables) == 0 {
		return nil, errors.New("migrations: name the tables to adopt")
	}
	var r rehearsal
	f := fleetOf(cluster)
	err := ddl.Locked(ctx, f, func(ctx context.Context, c *ddl.Coordinator) error {
		r.adoption = adoption{Coordinator: c, fleet: f, below: f.View.Catalog().LegacyBelow}
		for _, t := range tables {
			r.definition(ctx, catalog.Declared[sharding.Period](t).Rule())
		}
		r.rows(ctx)
		_, faults, err := r.transfer().Keys(ctx)
		r.note(append(faults, err)...)
		return r.failure
	})
	return r.obstacles, err
}

// rehearsal makes an adoption's checks, and goes on after a refusal.
type rehearsal struct {
	adoption
	obstacles []*sharding.UnsupportedError
	failure   error // the first error that is no refusal
}

func (r *rehearsal) note(errs ...error) {
	for _, err := range errs {
		var refused *sharding.UnsupportedError
		switch {
		case errors.As(err, &refused):
			if !slices.ContainsFunc(r.obstacles, func(o *sharding.UnsupportedError) bool { return o.Error() == refused.Error() }) {
				r.obstacles = append(r.obstacles, refused)
			}
		case len(r.obstacles) > 0 && dialect.IsUnknownColumn(err): // listed already
		default:
			r.failure = cmp.Or(r.failure, err)
		}
	}
}

func (r *rehearsal) definition(ctx context.Context, rule catalog.Rule) {
	cat := r.fleet.View.Catalog()
	first := r.add(ctx, rule)
	existing, err := r.fleet.Dialect.DDL().Tables(ctx, r.Home())
	r.note(err)
	name, err := ddl.PlainTable(ctx, r.fleet.Dialect, r.Home(), existing, rule.Name)
	if first == nil || name == "" || rule.NoID || rule.Validate() != nil || cat.Table(rule.Name) != nil {
		r.note(first, err)
		return
	}
	state, found, err := r.Obstacles(ctx, rule, name)
	r.note(first)
	r.note(append(found, err)...)
	r.tables = append(r.tables, &adoptee{TableState: state, name: name, checked: math.MinInt64})
}

// rows checks one table at a time, so that none hides the next.
func (r *rehearsal) rows(ctx context.Context) {
	var bounded []*adoptee
	for _, t := range r.tables {
		alone := r.adoption
		alone.tables = []*adoptee{t}
		err := alone.bound(ctx)
		r.note(err)
		if err == nil {
			r.below, bounded = alone.below, append(bounded, t)
		}
	}
	for _, t := range bounded {
		alone := r.adoption
		alone.tables = []*adoptee{t}
		r.note(alone.checkRows(ctx))
		if t.Parent != "" {
			r.note(alone.checkParents(ctx, t))
		}
	}
	narrow, err := r.narrowReferences(ctx)
	r.note(append(narrow, err, r.checkChildren(ctx), r.checkLowIDs(ctx), r.checkPrivilege(ctx))...)
}
