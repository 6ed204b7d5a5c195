package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/mattn/go-isatty"
	"github.com/spf13/cobra"

	"github.com/snowshard/snowshard/sharding"
)

func (a *app) sql() *cobra.Command {
	var (
		text, format string
		write        bool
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
		newPrinter, input := printers[cmp.Or(strings.ToLower(format), "table")], a.in
		switch given := cmd.Flags().Changed("execute"); {
		case newPrinter == nil || a.json && !strings.EqualFold(format, "json"):
			return usage("--format is one of table, csv and json, and --json means the last")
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
		return a.onClusterFounding(func([]string) bool { return write }, func(ctx context.Context, c *sharding.Cluster, _ []string) error {
			s, err := openSQLSession(ctx, c, write, a.out, a.errOut, newPrinter)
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
	cmd.Flags().BoolVar(&write, "write", false, "allow statements that change rows or tables")
	return cmd
}

// script runs statements up to the first error. It is silent about short work that only reads.
func (s *sqlSession) script(ctx context.Context, input io.Reader) error {
	// Through a pipe, Ctrl-C also ends a wait for input.
	piped, feed := io.Pipe()
	defer piped.Close()
	defer context.AfterFunc(ctx, func() { feed.CloseWithError(ctx.Err()) })()
	go func() {
		_, err := io.Copy(feed, input)
		feed.CloseWithError(err)
	}()
	done, reported := 0, time.Now()
	for st, err := range statements(s.dialect.Syntax, piped) {
		if err == nil {
			err = s.run(ctx, st.text)
		}
		if err != nil {
			if s.changed > 0 {
				fmt.Fprintf(s.errOut, "Stopped after %d statements and %d changed rows.\n", done, s.changed)
			}
			return fmt.Errorf("line %d: %w", st.line, err)
		}
		if done++; s.changed > 0 && time.Since(reported) >= 2*time.Second {
			reported = time.Now()
			fmt.Fprintf(s.errOut, "line %d: %d statements, %d rows changed\n", st.line, done, s.changed)
		}
	}
	if s.write {
		fmt.Fprintf(s.errOut, "%d statements, %d rows changed\n", done, s.changed)
	}
	return nil
}
