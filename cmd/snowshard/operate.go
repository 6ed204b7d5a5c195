package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

// report prints the names that a command dealt with, after a label.
func (a *app) report(label string, names []string) error {
	return a.print(map[string][]string{strings.ToLower(label): each(names, itself)}, func(w io.Writer) {
		if len(names) == 0 {
			fmt.Fprintln(w, "Nothing to do.")
		} else {
			fmt.Fprintf(w, "%s: %s\n", label, strings.Join(names, ", "))
		}
	})
}

type trimmedTable struct {
	Table  string    `json:"table"`
	Before time.Time `json:"before"`
}

func (t trimmedTable) String() string {
	return "the rows of " + t.Table + " from before " + t.Before.Format(time.DateOnly)
}

func (a *app) prune() *cobra.Command {
	var (
		r      migrations.Retention
		before string
	)
	cmd := &cobra.Command{
		Use:   "prune --before DATE TABLE...",
		Short: "Drop the periods before a date",
		Long: "Drop the named tables' periods that end by a date. Name a parent and its children together.\n" +
			"Without --apply it only shows what it would drop.",
		Example: "  snowshard prune --before 2025-07-01 orders order_items\n  snowshard prune --before 2025-07-01 --apply events",
		Args:    cobra.MinimumNArgs(1),
		RunE: a.onCluster(func(ctx context.Context, cluster *sharding.Cluster, args []string) (err error) {
			r.Before, err = parseTime(before)
			if err != nil {
				return usage("--before %q is not a date such as 2025-07-01, or an RFC 3339 time", before)
			}
			r.Tables = args
			pruned, err := migrations.Prune(ctx, cluster, r)
			if err != nil {
				return err
			}
			if pruned.Blocked {
				err = exitError{errors.New("--apply would be refused, since children would outlive their parents"), exitProblems}
			}
			trimmed := each(pruned.Trimmed, func(t migrations.Trimmed) trimmedTable { return trimmedTable(t) })
			return errors.Join(err, a.print(struct {
				Applied  bool           `json:"applied"`
				Tables   []string       `json:"tables"`
				Trimmed  []trimmedTable `json:"trimmed,omitempty"`
				Warnings []string       `json:"warnings"`
			}{r.Apply, each(pruned.Tables, itself), trimmed, each(pruned.Warnings, itself)}, func(w io.Writer) {
				switch list := strings.Join(append(pruned.Tables, each(trimmed, trimmedTable.String)...), "\n  "); {
				case list == "":
					fmt.Fprintln(w, "Nothing to drop.")
				case r.Apply:
					fmt.Fprintf(w, "Dropped from every database:\n  %s\n", list)
				default:
					fmt.Fprintf(w, "With --apply, this would drop from every database:\n  %s\n", list)
				}
				for _, warning := range pruned.Warnings {
					fmt.Fprintln(w, "Warning:", warning)
				}
			}))
		}),
	}
	cmd.Flags().StringVar(&before, "before", "", "a date in UTC, or an RFC 3339 time")
	cmd.Flags().BoolVar(&r.Apply, "apply", false, "drop the periods, with their rows")
	cobra.CheckErr(cmd.MarkFlagRequired("before"))
	return cmd
}

func (a *app) activate() *cobra.Command {
	return &cobra.Command{
		Use:   "activate DATABASE...",
		Short: "Give new databases their tables and their share of new rows",
		Long: "Give new databases their tables and their share of new rows. No row moves.\n" +
			"First list them in the config, and roll that out to every process.",
		Example: "  snowshard activate db2 db3",
		Args:    cobra.MinimumNArgs(1),
		RunE: a.onCluster(func(ctx context.Context, cluster *sharding.Cluster, args []string) error {
			if err := migrations.Activate(ctx, cluster, args...); err != nil {
				return err
			}
			return a.report("Active", args)
		}),
	}
}

func (a *app) adopt() *cobra.Command {
	var dryRun bool
	founds := func([]string) bool { return !dryRun }
	cmd := &cobra.Command{
		Use:   "adopt TABLE[:OPTION,...]...",
		Short: "Shard plain tables at home, with no row moved",
		Long: "Shard plain auto-increment tables at home, with no row moved. Name a parent and its children together.\n" +
			"A table's rule is the config's, or is given by the options id=COLUMN, key=COLUMN, parent=COLUMN,\n" +
			"period=day|month|year and local_unique. With the option reference, it stays at home and every database gets a copy.",
		Example: "  snowshard adopt orders:key=user_id order_items:parent=order_id\n  snowshard adopt events",
		Args:    cobra.MinimumNArgs(1),
		RunE: a.onClusterFounding(founds, func(ctx context.Context, cluster *sharding.Cluster, args []string) (err error) {
			tables := make([]sharding.Table, len(args))
			for i, arg := range args {
				tables[i], err = parseTable(fleet.Of(cluster.DB()), arg)
				if err != nil {
					return err
				}
			}
			if dryRun {
				defer a.warnOfJSON(cluster.Layout(), tables)
				return a.listObstacles(migrations.CheckAdoption(ctx, cluster, tables...))
			}
			if err := migrations.Adopt(ctx, cluster, tables...); err != nil {
				return err
			}
			return a.report("Adopted", each(tables, func(t sharding.Table) string { return t.Name }))
		}),
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "list every obstacle with its fix, and adopt nothing")
	return cmd
}

// warnOfJSON tells of new IDs that a browser would round. Only the app knows whether it sends any.
func (a *app) warnOfJSON(layout idgen.Layout, tables []sharding.Table) {
	withID := slices.DeleteFunc(slices.Clone(tables), func(t sharding.Table) bool { return t.NoID })
	if layout.FitsJavaScript() || len(withID) == 0 {
		return
	}
	w := a.out
	if a.json {
		w = a.errOut
	}
	fmt.Fprintf(w, "\nNew IDs of %s will be above 2^53. If JSON sends them as numbers, JavaScript rounds them to other rows' IDs.\n"+
		"Before you adopt, do one of these:\n"+
		"  Set layout: compact, or idgen.Compact(), in every process. Its IDs have 53 bits.\n"+
		"  Make the fields an idgen.ID, which is a string in JSON.\n"+
		"  Tag the integer fields json:\",string\".\n", strings.Join(each(withID, func(t sharding.Table) string { return t.Name }), ", "))
}

func (a *app) listObstacles(found []*sharding.UnsupportedError, err error) error {
	type obstacle struct {
		Table   string `json:"table"`
		Problem string `json:"problem"`
		Fix     string `json:"fix"`
	}
	obstacles := each(found, func(o *sharding.UnsupportedError) obstacle {
		problem := strings.TrimPrefix(strings.TrimPrefix(strings.TrimSuffix(o.Error(), "; "+o.Advice), "sharding: "), o.Table+": ")
		return obstacle{o.Table, problem, o.Advice}
	})
	if err == nil && len(found) > 0 {
		err = exitError{fmt.Errorf("found %d obstacles", len(found)), exitProblems}
	}
	return errors.Join(err, a.print(obstacles, func(w io.Writer) {
		for _, o := range obstacles {
			fmt.Fprintf(w, "%s\n  Fix: %s\n", strings.TrimPrefix(o.Table+": "+o.Problem, ": "), o.Fix)
		}
		if err == nil {
			fmt.Fprintln(w, "Nothing stands in the way.")
		}
	}))
}

func parseTable(f *fleet.Fleet, arg string) (sharding.Table, error) {
	name, options, _ := strings.Cut(arg, ":")
	r, known := f.View.Rule(name)
	t := sharding.Table(catalog.Declare[sharding.Period](r))
	t.Name = name
	if options == "reference" || options == "" && slices.Contains(f.References, name) {
		return sharding.Table{Name: name, Reference: true}, nil
	}
	if !known && options == "" {
		// A rule is for good, so it is never guessed.
		return t, usage("the config has no rule for %s; give one, such as %[1]s:key=user_id, or %[1]s:id=id to spread its rows", name)
	}
	for option := range strings.FieldsFuncSeq(options, func(r rune) bool { return r == ',' }) {
		key, value, _ := strings.Cut(option, "=")
		field := map[string]*string{"id": &t.ID, "key": &t.Key, "parent": &t.Parent, "period": (*string)(&t.Period)}[key]
		switch {
		case option == "local_unique":
			t.LocalUnique = true
		case field == nil || value == "":
			return t, usage("%s: unknown option %q; use id=, key=, parent=, period= or local_unique", name, option)
		default:
			*field = value
		}
	}
	return t, nil
}

func (a *app) upgrade() *cobra.Command {
	return &cobra.Command{
		Use:   "upgrade",
		Short: "Move the fleet to the newest stored format",
		Long: "Move the fleet to the newest stored format, and make the library's tables that a database lacks.\n" +
			"An app does the first as it starts, if it may create tables. No row moves, and there is no way back.",
		Example: "  snowshard upgrade",
		Args:    cobra.NoArgs,
		RunE: a.onCluster(func(ctx context.Context, cluster *sharding.Cluster, _ []string) error {
			if err := migrations.Upgrade(ctx, cluster); err != nil {
				return err
			}
			format := fleet.Of(cluster.DB()).View.Catalog().Format
			return a.print(map[string]int{"format": format}, func(w io.Writer) { fmt.Fprintf(w, "The fleet has format %d.\n", format) })
		}),
	}
}

func (a *app) claim() *cobra.Command {
	return &cobra.Command{
		Use:   "claim copy|moved",
		Short: "Say what databases restored under other schema names are",
		Long: "Say what databases restored under other schema names are. A copy becomes a fleet of its own beside\n" +
			"the original. Moved databases take the place of their originals, which nothing may use any more.",
		Example:   "  snowshard claim copy -c staging.yaml\n  snowshard claim moved",
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		ValidArgs: []string{string(migrations.Copy), string(migrations.Moved)},
		RunE: a.onCluster(func(ctx context.Context, cluster *sharding.Cluster, args []string) error {
			if err := migrations.Claim(ctx, cluster, migrations.Restore(args[0])); err != nil {
				return err
			}
			return a.report("Claimed", each(fleet.Of(cluster.DB()).View.Catalog().Databases, func(d catalog.Database) string { return d.Name }))
		}),
	}
}

func (a *app) recover() *cobra.Command {
	return &cobra.Command{
		Use:     "recover",
		Short:   "Finish the transactions that dead processes left prepared",
		Long:    "Finish the transactions that dead processes left prepared.\nEvery running app does so by itself; use this when none runs.",
		Example: "  snowshard recover",
		Args:    cobra.NoArgs,
		RunE: a.onCluster(func(ctx context.Context, cluster *sharding.Cluster, _ []string) error {
			finished, err := cluster.Recover(ctx)
			branches := each(finished, func(b sharding.Branch) branch {
				if b.Committed {
					return branch{b.Database, b.XID, "committed"}
				}
				return branch{b.Database, b.XID, "rolled back"}
			})
			return errors.Join(err, a.print(branches, func(w io.Writer) {
				for _, b := range branches {
					fmt.Fprintf(w, "%s\t%s\t%s\n", b.Outcome, b.Database, b.XID)
				}
				fmt.Fprintf(w, "Finished %d branches; %d are left.\n", len(branches), cluster.Stats().PreparedBranches)
			}))
		}),
	}
}
