package main

import (
	"bufio"
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/mattn/go-isatty"
	"github.com/spf13/cobra"

	"github.com/snowshard/snowshard/sharding"
)

func (a *app) sql() *cobra.Command {
	var (
		text, format string
		write, raw   bool
	)
	cmd := &cobra.Command{
		Use:   "sql [FILE]",
		Short: "Run SQL on the fleet, as on one database",
		Long: "Run SQL from -e, a file or standard input, or at a prompt. It only reads, unless given --write.\n" +
			"A script stops at its first error. With --write it loads what mysqldump wrote.",
		Example: "  snowshard sql -e 'SELECT COUNT(*) FROM orders'\n  snowshard sql --format csv export.sql > orders.csv\n" +
			"  snowshard sql --write dump.sql",
		Args: cobra.MaximumNArgs(1),
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if a.json {
			format = cmp.Or(format, "json")
		}
		format = cmp.Or(strings.ToLower(format), "table")
		input := a.in
		switch given := cmd.Flags().Changed("execute"); {
		case printers[format] == nil || a.json && format != "json":
			return usage("--format is one of table, csv and json, and --json means the last")
		case raw && format != "csv":
			return usage("--raw is for --format csv")
		case given && len(args) > 0:
			return usage("give either -e or a file")
		case given:
			input = strings.NewReader(text)
		case len(args) > 0 && args[0] != "-":
			file, err := os.Open(args[0])
			if err != nil {
				return usage("%w; to run SQL from the command line, use -e", err)
			}
			defer file.Close()
			input = file
		}
		output := sqlOutput{out: bufio.NewWriter(a.out), format: format, raw: raw}
		return a.onClusterFounding(func([]string) bool { return write }, func(ctx context.Context, c *sharding.Cluster, _ []string) error {
			s, err := openSQLSession(ctx, c, write, output, a.errOut)
			if err != nil {
				return err
			}
			if input == os.Stdin && isatty.IsTerminal(os.Stdin.Fd()) && isatty.IsTerminal(os.Stdout.Fd()) {
				err = s.interact(ctx)
			} else {
				err = s.script(ctx, input)
			}
			return cmp.Or(err, s.close())
		})(cmd, args)
	}
	cmd.Flags().StringVarP(&text, "execute", "e", "", "the statements to run")
	cmd.Flags().StringVar(&format, "format", "", "table (the default), csv or json")
	cmd.Flags().BoolVar(&raw, "raw", false, "in CSV, put no ' before text that a spreadsheet would run as a formula")
	cmd.Flags().BoolVar(&write, "write", false, "allow statements that change rows or tables")
	return cmd
}
