package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/migrations/reshard"
	"github.com/snowshard/snowshard/sharding"
)

// moveFlags are those of each command that moves rows.
type moveFlags struct {
	dryRun, abort bool
	rate          int
}

func (f *moveFlags) add(cmd *cobra.Command, job string) {
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "show the plan and every obstacle, and move nothing")
	cmd.Flags().BoolVar(&f.abort, "abort", false, "undo "+job+" that has not switched yet")
	cmd.Flags().IntVar(&f.rate, "rate", 0, "the most rows to read each second (default no limit)")
}

// args checks the flags, and that there are enough arguments.
func (f *moveFlags) args(least int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case f.abort && f.dryRun:
			return usage("--abort has no dry run; give one of the two")
		case f.rate < 0:
			return usage("--rate is %d; give the rows for each second, or 0 for no limit", f.rate)
		case f.abort:
			return nil // the job's own words may stay on the line
		}
		return cobra.MinimumNArgs(least)(cmd, args)
	}
}

func (a *app) split() *cobra.Command {
	var flags moveFlags
	cmd := &cobra.Command{
		Use:   "split FROM TO...",
		Short: "Hand a database's shards to new ones, while the app runs",
		Long: "Hand a database's shards to new, empty ones, while the app runs. With one target it is a move.\n" +
			"First list the targets at the end of the config, with no shards, and roll that out to every process.\n" +
			"It is safe to kill: run it again to resume.",
		Example: "  snowshard split db1 db2 db3 --dry-run\n  snowshard split db1 db2 db3 --rate 20000\n  snowshard split --abort",
		Args:    flags.args(2),
		RunE: a.onCluster(func(ctx context.Context, cluster *sharding.Cluster, args []string) error {
			ctx = reshard.WithProgress(reshard.WithRate(ctx, flags.rate), a.splitProgress())
			switch {
			case flags.abort:
				return a.abortSplit(ctx, cluster, args)
			case flags.dryRun:
				return a.planSplit(ctx, cluster, args[0], args[1:])
			}
			if err := reshard.Split(ctx, cluster, args[0], args[1:]...); err != nil {
				return err
			}
			return a.report("Active", args[1:])
		}),
	}
	flags.add(cmd, "a split")
	return cmd
}

func (a *app) abortSplit(ctx context.Context, cluster *sharding.Cluster, args []string) error {
	cat := fleet.Of(cluster.DB()).View.Catalog()
	var aborted []string
	switch {
	case len(args) > 0 && cat.Index(args[0]) >= 0 && !cat.Owns(cat.Index(args[0])):
		return fmt.Errorf("%s has handed over its shards, which cannot be undone", args[0])
	case cat.Split == nil:
	case len(args) > 0 && args[0] != cat.Split.From:
		return usage("the unfinished split is that of %s, not of %s", cat.Split.From, args[0])
	default:
		aborted = []string{cat.Split.From}
	}
	if err := reshard.Abort(ctx, cluster); err != nil {
		return err
	}
	return a.report("Aborted", aborted)
}

func (a *app) planSplit(ctx context.Context, cluster *sharding.Cluster, from string, to []string) error {
	plan, err := reshard.DryRun(ctx, cluster, from, to...)
	if err != nil || len(plan.Obstacles) > 0 {
		return a.listObstacles(plan.Obstacles, err)
	}
	return a.print(struct {
		Shards    map[string][]int `json:"shards"`
		Rows      int64            `json:"rows"`
		Obstacles []string         `json:"obstacles"`
	}{plan.Shards, plan.Rows, []string{}}, func(w io.Writer) {
		if plan.Shards == nil {
			fmt.Fprintf(w, "%s has handed over its shards already.\n", from)
			return
		}
		fmt.Fprintf(w, "Nothing stands in the way. This would copy about %d rows of %s.\n\nDATABASE\tSHARDS\n", plan.Rows, from)
		for _, name := range to {
			fmt.Fprintf(w, "%s\t%s\n", name, strings.Trim(fmt.Sprint(plan.Shards[name]), "[]"))
		}
	})
}

// splitProgress prints each step, and then a line every two seconds.
func (a *app) splitProgress() func(reshard.Progress) {
	var (
		step reshard.Step
		last time.Time
	)
	return func(p reshard.Progress) {
		if p.Step == step && time.Since(last) < 2*time.Second {
			return
		}
		switch step, last = p.Step, time.Now(); {
		case step == reshard.Switched:
			fmt.Fprintf(a.errOut, "switched, after a pause of %v\n", p.Elapsed.Round(time.Millisecond))
		case step == reshard.CatchingUp:
			fmt.Fprintf(a.errOut, "%s: %d changes in the last round\n", step, p.Total)
		case p.Left > 0:
			fmt.Fprintf(a.errOut, "%s: %d of about %d rows, %v left\n", step, p.Done, p.Total, p.Left.Round(time.Second))
		default:
			fmt.Fprintln(a.errOut, step)
		}
	}
}
