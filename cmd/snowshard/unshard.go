package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/migrations/reshard"
	"github.com/snowshard/snowshard/sharding"
)

func (a *app) unshard() *cobra.Command {
	var flags moveFlags
	cmd := &cobra.Command{
		Use:   "unshard TABLE...",
		Short: "Make sharded tables plain ones at home, while the app runs",
		Long: "Make sharded tables plain ones at home, while the app runs. Name a parent and its children together.\n" +
			"It is safe to kill: run it again to resume.",
		Example: "  snowshard unshard orders order_items --dry-run\n  snowshard unshard orders order_items --rate 20000\n" +
			"  snowshard unshard --abort",
		Args: flags.args(1),
		RunE: a.onCluster(func(ctx context.Context, cluster *sharding.Cluster, tables []string) error {
			ctx = reshard.WithProgress(reshard.WithRate(ctx, flags.rate), a.splitProgress())
			switch {
			case flags.abort:
				return a.abortUnshard(ctx, cluster, tables)
			case flags.dryRun:
				return a.planUnshard(ctx, cluster, tables)
			}
			if err := reshard.Unshard(ctx, cluster, tables...); err != nil {
				return err
			}
			return a.reportUnsharded(ctx, fleet.Of(cluster.DB()), tables)
		}),
	}
	flags.add(cmd, "an unsharding")
	return cmd
}

func (a *app) abortUnshard(ctx context.Context, cluster *sharding.Cluster, tables []string) error {
	view := fleet.Of(cluster.DB()).View
	before := view.Catalog().Unsharding()
	if err := reshard.AbortUnshard(ctx, cluster, tables...); err != nil {
		return err
	}
	return a.report("Aborted", slices.DeleteFunc(before, func(name string) bool { return slices.Contains(view.Catalog().Unsharding(), name) }))
}

func (a *app) planUnshard(ctx context.Context, cluster *sharding.Cluster, tables []string) error {
	plan, err := reshard.DryRunUnshard(ctx, cluster, tables...)
	if err != nil || len(plan.Obstacles) > 0 {
		return a.listObstacles(plan.Obstacles, err)
	}
	return a.print(struct {
		Rows      int64    `json:"rows"`
		Obstacles []string `json:"obstacles"`
	}{plan.Rows, []string{}}, func(w io.Writer) {
		fmt.Fprintf(w, "Nothing stands in the way. This would copy about %d rows home.\n", plan.Rows)
	})
}

// reportUnsharded also says how to remove the library, once no table needs it.
func (a *app) reportUnsharded(ctx context.Context, f *fleet.Fleet, tables []string) error {
	cat, removal := f.View.Catalog(), []string{}
	if len(cat.Tables) == 0 {
		existing, err := f.Dialect.DDL().Tables(ctx, f.Databases[catalog.Home].Admin)
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Values(existing)) {
			if catalog.Reserved(name) {
				removal = append(removal, "DROP TABLE "+sqltext.Quote(name)+";")
			}
		}
	}
	return a.print(struct {
		Unsharded []string `json:"unsharded"`
		Removal   []string `json:"removal"`
	}{tables, removal}, func(w io.Writer) {
		fmt.Fprintln(w, "Unsharded:", strings.Join(tables, ", "))
		if len(cat.Tables) > 0 {
			return
		}
		fmt.Fprint(w, "\nNo sharded table is left. To remove Snowshard:\n"+
			"1. Deploy a release that connects to home directly, and stop every process that opens the cluster.\n"+
			"   A view that was made over a sharded table must be dropped at home and created again.\n"+
			"2. Run snowshard recover, so that no transaction is left prepared.\n"+
			"3. Drop the other databases.\n")
		if f.CatalogFile != "" {
			fmt.Fprintf(w, "   Delete %s, and the files whose names start so.\n", f.CatalogFile)
		}
		if len(removal) > 0 {
			fmt.Fprintf(w, "4. Run this on a direct connection to %s:\n   %s\n", f.Databases[catalog.Home].Name, strings.Join(removal, "\n   "))
		}
	})
}
