package main

import (
	"context"
	"fmt"
	"io"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/sharding"
)

type located struct {
	ID       idgen.ID `json:"id"`
	Database string   `json:"database"`
	Table    string   `json:"table"`
}

func locateAll(cluster *sharding.Cluster, table string, ids []idgen.ID) ([]located, error) {
	all := make([]located, len(ids))
	for i, id := range ids {
		at, err := cluster.Locate(table, id)
		if err != nil {
			return nil, err
		}
		all[i] = located{id, at.Database, at.Table}
	}
	return all, nil
}

func (a *app) locate() *cobra.Command {
	return &cobra.Command{
		Use:     "locate TABLE [ID...]",
		Short:   "Show the database and physical table of IDs",
		Long:    "Show the database and physical table of IDs. With none, read them from standard input.",
		Example: "  snowshard locate orders 262323698428805120",
		Args:    cobra.MinimumNArgs(1),
		RunE: a.onCluster(func(_ context.Context, cluster *sharding.Cluster, args []string) error {
			ids, err := a.ids(args[1:])
			if err != nil {
				return err
			}
			all, err := locateAll(cluster, args[0], ids)
			if err != nil {
				return err
			}
			return a.print(all, func(w io.Writer) {
				fmt.Fprintln(w, "ID\tDATABASE\tTABLE")
				for _, l := range all {
					fmt.Fprintf(w, "%d\t%s\t%s\n", l.ID, l.Database, l.Table)
				}
			})
		}),
	}
}

const maxNewIDs = 1_000_000

func (a *app) newID() *cobra.Command {
	var (
		count int
		steer string
	)
	cmd := &cobra.Command{
		Use:   "new [TABLE]",
		Short: "Make new IDs",
		Long: "Make new IDs for rows of a sharded table, or with no table for the home database.\n" +
			"They come from the config's redis_counter, or else under a leased worker number.",
		Example: "  snowshard new\n  snowshard new orders --for 42 --count 3",
		Args:    cobra.MaximumNArgs(1),
	}
	cmd.RunE = a.onClusterFounding(always, func(ctx context.Context, cluster *sharding.Cluster, args []string) (err error) {
		if count < 1 || count > maxNewIDs || len(args) == 0 && cmd.Flags().Changed("for") {
			return usage("--count must be from 1 to %d, and --for needs a table", maxNewIDs)
		}
		if !a.counted && cluster.Layout().Equal(idgen.Counter()) {
			return usage("this fleet has the shared counter's layout, and a lease would lock the counter out; add redis_counter to the config")
		}
		ids := make([]idgen.ID, count)
		if len(args) == 0 {
			err = cluster.Fill(ctx, fleet.Of(cluster.DB()).View.Catalog().HomeShard(), ids)
		}
		var value any
		if cmd.Flags().Changed("for") {
			value = steer
		}
		for i := 0; i < count && len(args) == 1 && err == nil; i++ {
			ids[i], err = cluster.NewID(ctx, args[0], value)
		}
		if err != nil {
			return err
		}
		return a.print(ids, func(w io.Writer) {
			for _, id := range ids {
				fmt.Fprintln(w, id)
			}
		})
	})
	cmd.Flags().IntVarP(&count, "count", "n", 1, "how many")
	cmd.Flags().StringVar(&steer, "for", "", "the rows' parent ID if the table has a parent column, and otherwise their key")
	return cmd
}

func (a *app) explain() *cobra.Command {
	type step struct {
		Database string   `json:"database"`
		Tables   []string `json:"tables"`
		SQL      string   `json:"sql"`
	}
	return &cobra.Command{
		Use:   "explain SQL [ARGUMENT...]",
		Short: "Show which SQL would go to which table, without running it",
		Long: "Show which SQL would go to which table, without running it.\n" +
			"An argument that is a whole number is bound as one, and any other as text.",
		Example: "  snowshard explain 'SELECT * FROM orders WHERE user_id = ? ORDER BY id DESC LIMIT 20' 42",
		Args:    cobra.MinimumNArgs(1),
		RunE: a.onCluster(func(ctx context.Context, cluster *sharding.Cluster, args []string) error {
			plan, err := cluster.Explain(ctx, args[0], each(args[1:], func(arg string) any {
				if n, err := strconv.ParseInt(arg, 10, 64); err == nil && strconv.FormatInt(n, 10) == arg {
					return n
				}
				return arg
			})...)
			if err != nil {
				return err
			}
			return a.print(struct {
				Steps []step   `json:"steps"`
				Merge []string `json:"merge"`
			}{each(plan.Steps, func(s sharding.Step) step { return step{s.Database, each(s.Tables, itself), s.SQL} }), each(plan.Merge, itself)},
				func(io.Writer) { fmt.Fprint(a.out, plan) })
		}),
	}
}
