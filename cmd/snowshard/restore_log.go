package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/snowshard/snowshard/internal/txn/replay"
)

func (a *app) restoreLog() *cobra.Command {
	var point string
	cmd := &cobra.Command{
		Use:   "restore-log DUMP LOG_FOLDER",
		Short: "Write the binary log to replay on a server's dump",
		Long: "Write one binary log with the XA branches that were prepared when a dump was taken, which the dump lacks,\n" +
			"and all that follows it. It fails if the log files lack any of that. It needs no config and no server.",
		Example: "  snowshard restore-log dump.sql logs > replay.bin\n" +
			"  snowshard restore-log dump.sql logs --until binlog.000042:7340211 > replay.bin",
		Args: cobra.ExactArgs(2),
		RunE: func(_ *cobra.Command, args []string) (err error) {
			var until replay.Position
			if point != "end" {
				until, err = replay.ParsePosition(point)
				if err != nil {
					return usage("--until: %w", err)
				}
			}
			dump, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer dump.Close()
			from, err := replay.PositionOf(dump)
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			log, err := replay.Cut(args[1], from, until)
			if err != nil {
				return err
			}
			fmt.Fprintf(a.errOut, "The log leads from %v to %v.\n", from, log.End)
			return log.Write(a.out)
		},
	}
	cmd.Flags().StringVar(&point, "until", "end", "the server's FILE:POSITION in a restore point")
	return cmd
}
