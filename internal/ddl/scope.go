package ddl

import (
	"context"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/job"
)

// scope is what the callers of a schema change have set up for it. It travels in a context because
// the change reaches this package as SQL text, by way of GORM or goose and database/sql.
type scope struct {
	// locks are those that callers hold, the innermost last.
	locks []heldLock
	// rule declares a sharded table, as the config would.
	rule *catalog.Rule
	// global names indexes that are to be global.
	global []string
	// detached is set within ReferenceChange.Apply.
	detached bool
	// migration is the Migrate that is running, which may hold one more lock.
	migration *migration
	// keys says how foreign keys are treated.
	keys keyMode
	// atSwitch, if set, is part of the catalog's update that gives a sharded table its new definition.
	atSwitch func(*catalog.State)
	// together collects a CREATE TABLE and its indexes.
	together *together
}

type heldLock struct {
	fleet *fleet.Fleet
	kind  job.LockKind
	lock  *job.Lock
}

type scopeKey struct{}

func scopeOf(ctx context.Context) scope {
	s, _ := ctx.Value(scopeKey{}).(scope)
	return s
}

// narrow returns a context whose scope is that of ctx, with a change.
func narrow(ctx context.Context, change func(*scope)) context.Context {
	s := scopeOf(ctx)
	change(&s)
	return context.WithValue(ctx, scopeKey{}, s)
}

// held is the lock of a kind that a caller holds, or nil if none does or it has given it up.
func held(ctx context.Context, f *fleet.Fleet, kind job.LockKind) *job.Lock {
	s := scopeOf(ctx)
	if m := s.migration; m != nil && m.lock != nil {
		s.locks = append(slices.Clip(s.locks), heldLock{m.fleet, job.Table(m.table), m.lock})
	}
	for _, h := range s.locks {
		if h.fleet == f && h.kind == kind && h.lock.Home() != nil {
			return h.lock
		}
	}
	return nil
}
