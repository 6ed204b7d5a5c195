package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

func (a *app) maintain() *cobra.Command {
	var remake bool
	cmd := &cobra.Command{
		Use:   "maintain",
		Short: "Make the coming periods, and remake dropped ones",
		Long: "Make each sharded table's missing periods, through the next one. Apps do so by themselves unless no_rollover is set.\n" +
			"A dropped table of a coming period is remade. One that may have held rows is remade only with --remake.",
		Example: "  snowshard maintain\n  0 3 * * *  snowshard -c /etc/snowshard.yaml maintain > /dev/null",
		Args:    cobra.NoArgs,
		RunE: a.onClusterFounding(always, func(ctx context.Context, cluster *sharding.Cluster, _ []string) error {
			f := fleet.Of(cluster.DB())
			before := f.View.Catalog()
			unguarded, err := ddl.Unguarded(ctx, f, before)
			if err != nil {
				return err
			}
			// First, since a lost table may be the model of the coming periods.
			remade, left, err := ddl.Remake(ctx, f, remake)
			if err == nil {
				err = migrations.Maintain(ctx, cluster)
			}
			name := func(l ddl.Lost) string { return l.Database + "." + l.Table }
			made := each(remade, name)
			if err == nil {
				made = append(made, each(unguarded, func(table string) string { return "the placeholder " + table })...)
			}
			for _, t := range f.View.Catalog().Tables {
				if old := before.Table(t.Name); old != nil {
					made = append(made, t.After(old.Last)...)
				}
			}
			if len(left) > 0 {
				err = errors.Join(err, fmt.Errorf("someone dropped %s; restore from a backup, "+
					"or go on without the rows: snowshard maintain --remake", strings.Join(each(left, name), ", ")))
			}
			if err != nil && len(made) == 0 {
				return err
			}
			return errors.Join(err, a.report("Made", made))
		}),
	}
	cmd.Flags().BoolVar(&remake, "remake", false, "also remake, empty, dropped tables that may have held rows")
	return cmd
}
