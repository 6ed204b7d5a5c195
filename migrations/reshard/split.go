// Package reshard moves rows between databases while the app runs: [Split] hands the shards of a
// database to new ones, and [Unshard] takes tables home again. No ID changes.
//
// It is apart from package migrations so that only its users link a reader of binary logs.
package reshard

import (
	"context"
	"errors"
	"fmt"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/job"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/sharding"
)

// Split deals the shards of the database from among new, empty ones, and copies their rows. With one
// target it is a move. First list the targets at the end of the config, with no Shards, and roll that
// out to every process. Afterwards from can leave the config, unless it is home.
//
// It starts with the checks of [DryRun], and its error then lists every obstacle. It holds the schema
// lock, so migrations and retention wait. At the end the source's statements pause briefly.
//
// It can be stopped or killed at any point. A second call resumes, or succeeds at once if all is done.
func Split(ctx context.Context, cluster *sharding.Cluster, from string, to ...string) error {
	err := locked(ctx, cluster, func(ctx context.Context, s *splitter) error {
		plan, err := s.plan(ctx, from, to)
		if err != nil {
			return err
		}
		if len(plan.Obstacles) > 0 {
			return joined(plan.Obstacles)
		}
		if cat := s.fleet.View.Catalog(); cat.Owns(cat.Index(from)) {
			if err := s.handOver(ctx, from, to); err != nil {
				return fmt.Errorf("reshard: the split of %s has stopped; run it again to resume, or abort it: %w", from, err)
			}
		}
		if err := s.retire(ctx, from); err != nil {
			return fmt.Errorf("reshard: %s has handed over its shards, but must stay in the config until this has run again: %w", from, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return ddl.KeepReferences(ctx, fleet.Of(cluster.DB()))
}

// Abort undoes a split that has not switched yet, and empties its targets. If there is none, it does nothing.
// It waits for a Split that is running, so stop that first.
func Abort(ctx context.Context, cluster *sharding.Cluster) error {
	return locked(ctx, cluster, func(ctx context.Context, s *splitter) error {
		split := s.fleet.View.Catalog().Split
		if split == nil {
			return nil
		}
		if split.Switched {
			return refusal.Fleet.Errorf("", "%s has handed over its shards, which cannot be undone; finish with %s", split.From, split.Command())
		}
		// A target that is lost for good must not keep the split from ending.
		var left []error
		for _, name := range split.Targets() {
			if target := s.fleet.Named(name); target == nil {
				left = append(left, fmt.Errorf("database %s is not in the config", name))
			} else {
				left = append(left, s.ClearTarget(ctx, target))
			}
		}
		if err := s.Update(ctx, func(s *catalog.State) { s.Split = nil }); err != nil {
			return err
		}
		if err := errors.Join(append(left, s.StageStandIns(ctx))...); err != nil {
			return fmt.Errorf("reshard: the split is aborted, but some of its copies are left; drop them by hand: %w", err)
		}
		return nil
	})
}

// splitter holds the schema lock.
type splitter struct {
	ddl.Splitter
	cluster *sharding.Cluster
	fleet   *fleet.Fleet
	meter   *job.Meter
}

func locked(ctx context.Context, cluster *sharding.Cluster, work func(context.Context, *splitter) error) error {
	f := fleet.Of(cluster.DB())
	if f.Dialect.SQLite {
		return refusal.Fleet.Errorf("", "a split follows the binary log, and SQLite has none; found a new fleet and copy the rows")
	}
	return ddl.Locked(ctx, f, func(ctx context.Context, c *ddl.Coordinator) error {
		return work(ctx, &splitter{ddl.Splitter{Lock: c.Lock}, cluster, f, job.NewMeter(ctx, job.Rows, 0)})
	})
}

func joined(obstacles []*sharding.UnsupportedError) error {
	errs := make([]error, len(obstacles))
	for i, obstacle := range obstacles {
		errs[i] = obstacle
	}
	return errors.Join(errs...)
}
