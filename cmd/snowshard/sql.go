package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/mattn/go-isatty"
	"github.com/peterh/liner"
	"github.com/spf13/cobra"

	"github.com/snowshard/snowshard/internal/sqltext"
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
				editor := liner.NewLiner()
				defer editor.Close()
				editor.SetCtrlCAborts(true)
				editor.SetMultiLineMode(true)
				err = s.prompt(ctx, editor)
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
	done, reported := 0, time.Now()
	for st, err := range statements(s.dialect.Syntax, input) {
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

type lineEditor interface {
	Prompt(string) (string, error)
	AppendHistory(string)
}

// prompt goes on after an error. Its history is not saved, since statements hold customers' data.
func (s *sqlSession) prompt(ctx context.Context, editor lineEditor) error {
	split := splitter{syntax: s.dialect.Syntax}
	for ctx.Err() == nil {
		label := "snowshard> "
		if split.begun() {
			label = "        -> "
		}
		line, err := editor.Prompt(label)
		word := strings.ToLower(strings.Trim(line, " ;"))
		switch {
		case errors.Is(err, liner.ErrPromptAborted):
			split = splitter{syntax: s.dialect.Syntax}
			continue
		case errors.Is(err, io.EOF), !split.begun() && (word == "exit" || word == "quit" || word == `\q`):
			return nil
		case err != nil:
			return err
		}
		for _, st := range split.add(line + "\n") {
			recalled := strings.TrimSpace(st.text)
			if strings.Contains(recalled, "\n") { // the editor holds one line
				recalled = tokens(sqltext.Tokens(s.dialect.Syntax, recalled)).String()
			}
			editor.AppendHistory(recalled + ";")
			before := s.changed
			if err := s.run(ctx, st.text); err != nil {
				fmt.Fprintln(s.errOut, "Error:", err)
				break // what follows on the line may depend on it
			} else if s.changed > before {
				fmt.Fprintf(s.errOut, "%d rows changed\n", s.changed-before)
			}
		}
	}
	return ctx.Err()
}
