package reshard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/sharding"
)

// Spread deals the adopted rows of some tables out over the fleet, while the app runs. No ID changes. Each row goes where its
// key or parent leads, and with neither by a hash of its ID. The tables of their children are spread with them, named or not.
// It also takes back the rows that have gone astray, since their small IDs had been used under another key or parent.
//
// It starts with the checks of [DryRunSpread], and its error then lists every obstacle. At the end statements on the tables pause briefly.
//
// It can be stopped or killed at any point. A second call starts again, or succeeds at once if all is done.
func Spread(ctx context.Context, cluster *sharding.Cluster, tables ...string) error {
	return spreading(ctx, cluster, tables, func(ctx context.Context, s *spreader) error {
		if err := s.check(ctx); err != nil {
			return err
		}
		if len(s.plan.Obstacles) > 0 {
			return joined(s.plan.Obstacles)
		}
		if len(s.Names) == 0 {
			return nil
		}
		if err := s.deal(ctx); err != nil {
			return fmt.Errorf("reshard: the spread has stopped; run snowshard spread %s again: %w", strings.Join(tables, " "), err)
		}
		return nil
	})
}

// DryRunSpread tells which tables [Spread] would copy, and every obstacle with its fix. It moves nothing.
func DryRunSpread(ctx context.Context, cluster *sharding.Cluster, tables ...string) (plan Plan, err error) {
	err = spreading(ctx, cluster, tables, func(ctx context.Context, s *spreader) error {
		defer func() { plan = s.plan }()
		return s.check(ctx)
	})
	return plan, err
}

// AbortSpread removes what a [Spread] that was killed has left, and returns its tables. Unless it had switched, that
// undoes it. It waits for one that is running, so stop that first.
func AbortSpread(ctx context.Context, cluster *sharding.Cluster) (tables []string, err error) {
	f := fleet.Of(cluster.DB())
	cat, err := f.View.Reload(ctx)
	if err != nil {
		return nil, err
	}
	for _, t := range cat.Tables {
		if t.Spreading() {
			tables = append(tables, t.Name)
		}
	}
	if tables == nil {
		return nil, ddl.CleanUp(ctx, f) // after one that was killed as it began
	}
	return tables, moving(ctx, f, tables, func(context.Context, *move) error { return nil })
}

// spreader holds the locks of a family of tables. The move's Names are those of them that have rows to be dealt.
type spreader struct {
	*move
	family
	plan Plan
}

func spreading(ctx context.Context, cluster *sharding.Cluster, asked []string, work func(context.Context, *spreader) error) error {
	if len(asked) == 0 {
		return errors.New("reshard: name the tables to spread")
	}
	f := fleet.Of(cluster.DB())
	// Which tables must be locked is known for sure only once they are.
	for locked, wider := asked, true; wider; {
		err := moving(ctx, f, locked, func(ctx context.Context, m *move) error {
			family, err := findFamily(ctx, cluster.DB(), asked)
			if err != nil {
				return fmt.Errorf("reshard: %w", err)
			}
			held := func(name string) bool { return slices.Contains(m.Names, name) }
			missing := slices.DeleteFunc(slices.Concat(family.moving, family.unfinished()), held)
			if wider = len(missing) > 0; wider {
				locked = slices.Concat(locked, missing)
				return nil
			}
			m.Names = family.moving
			return work(ctx, &spreader{move: m, family: family})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *spreader) deal(ctx context.Context) error {
	if err := s.fleet.Locators.Prepare(ctx); err != nil {
		return err
	}
	targets, err := s.fleet.View.Owners(s.fleet.View.Catalog())
	if err != nil {
		return err
	}
	if err := s.Begin(ctx); err != nil {
		return err
	}
	d, err := s.newDealer()
	if err != nil {
		return err
	}
	// Whoever cleans up drops the locators that are not in use by then: the new ones, or those that they replace.
	err = s.Update(ctx, func(state *catalog.State) {
		for _, name := range s.Names {
			t := state.Find(name)
			t.Altering.Locators = []int64{d.future.Table(name).Old.IDs.Locator, t.Old.IDs.Locator, t.Old.Parents.Locator}
		}
	})
	if err != nil {
		return err
	}
	return s.run(ctx, &nextGeneration{s.move, dealing{
		databases: func(t *catalog.Table, slot int) []int {
			return holders(d.future, d.future.Table(t.Name), min(slot, catalog.AllSlot))
		},
		placing: routing,
		place:   d.place,
		decide:  d.decide,
	}, map[string]string{}}, targets)
}
