package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

func (a *app) reindex() *cobra.Command {
	return &cobra.Command{
		Use:   "reindex TABLE...",
		Short: "Rebuild the directories of indexes, or mend the copies of a reference table",
		Long: "Rebuild the directories of each table's unique and global indexes from its rows, while the app runs.\n" +
			"The rows that lie away from a mutable key or parent are listed again too.\n" +
			"The copies of a reference table are made equal to the table at home.\n" +
			"If the config lists a table without local_unique, its local indexes come to hold over the whole table.",
		Example: "  snowshard reindex users",
		Args:    cobra.MinimumNArgs(1),
		RunE: a.onCluster(func(ctx context.Context, cluster *sharding.Cluster, tables []string) error {
			for _, table := range tables {
				if err := migrations.Reindex(ctx, cluster, table); err != nil {
					return err
				}
			}
			return a.report("Reindexed", tables)
		}),
	}
}
