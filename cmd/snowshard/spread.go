package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/snowshard/snowshard/migrations/reshard"
	"github.com/snowshard/snowshard/sharding"
)

func (a *app) spread() *cobra.Command {
	var flags moveFlags
	cmd := &cobra.Command{
		Use:   "spread TABLE...",
		Short: "Deal adopted rows out over the fleet, while the app runs",
		Long: "Deal the adopted rows of some tables, and their children, out over the fleet while the app runs. No ID changes.\n" +
			"It is safe to kill: run it again.",
		Example: "  snowshard spread orders order_items --dry-run\n  snowshard spread orders order_items --rate 20000\n" +
			"  snowshard spread --abort",
		Args: flags.args(1),
		RunE: a.onCluster(func(ctx context.Context, cluster *sharding.Cluster, tables []string) error {
			ctx = reshard.WithProgress(reshard.WithRate(ctx, flags.rate), a.splitProgress())
			switch {
			case flags.abort:
				aborted, err := reshard.AbortSpread(ctx, cluster)
				if err != nil {
					return err
				}
				return a.report("Aborted", aborted)
			case flags.dryRun:
				return a.planSpread(ctx, cluster, tables)
			}
			if err := reshard.Spread(ctx, cluster, tables...); err != nil {
				return err
			}
			return a.report("Spread", tables)
		}),
	}
	flags.add(cmd, "a spread")
	return cmd
}

func (a *app) planSpread(ctx context.Context, cluster *sharding.Cluster, tables []string) error {
	plan, err := reshard.DryRunSpread(ctx, cluster, tables...)
	if err != nil || len(plan.Obstacles) > 0 {
		return a.listObstacles(plan.Obstacles, err)
	}
	return a.print(struct {
		Tables    map[string]string `json:"tables"`
		Rows      int64             `json:"rows"`
		Obstacles []string          `json:"obstacles"`
	}{plan.Tables, plan.Rows, []string{}}, func(w io.Writer) {
		if len(plan.Tables) == 0 {
			fmt.Fprintln(w, "These tables have no rows to spread.")
			return
		}
		fmt.Fprintf(w, "Nothing stands in the way. This would copy about %d rows.\n\nTABLE\tOLD ROWS GO\n", plan.Rows)
		for _, name := range slices.Sorted(maps.Keys(plan.Tables)) {
			fmt.Fprintf(w, "%s\t%s\n", name, plan.Tables[name])
		}
	})
}
