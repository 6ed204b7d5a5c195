package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

func (a *app) restorePoint() *cobra.Command {
	type server struct {
		Databases []string `json:"databases"`
		File      string   `json:"file"`
		Offset    int64    `json:"position"`
		GTIDs     string   `json:"gtid_set"`
	}
	return &cobra.Command{
		Use:   "restore-point",
		Short: "Print binary log positions to which all servers can be restored",
		Long: "Print each server's binary log position and GTID set, read in one short pause of the\n" +
			"commits over several databases. Restored to them, the fleet has no half of a transaction.",
		Example: "  snowshard restore-point\n  * * * * *  snowshard -c /etc/snowshard.yaml --json restore-point >> /backups/points",
		Args:    cobra.NoArgs,
		RunE: a.onCluster(func(ctx context.Context, cluster *sharding.Cluster, _ []string) error {
			point, err := migrations.RestorePoint(ctx, cluster)
			if err != nil {
				return err
			}
			servers := each(point, func(at migrations.LogPosition) server { return server(at) })
			return a.print(map[string][]server{"servers": servers}, func(w io.Writer) {
				fmt.Fprintln(w, "DATABASES\tFILE\tPOSITION\tGTID SET")
				for _, s := range servers {
					fmt.Fprintf(w, "%s\t%s\t%d\t%s\n", strings.Join(s.Databases, ","), s.File, s.Offset, s.GTIDs)
				}
			})
		}),
	}
}
