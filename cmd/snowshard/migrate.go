package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/pressly/goose/v3"
	"github.com/spf13/cobra"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

type migration struct {
	Version int64  `json:"version"`
	File    string `json:"file"`
	State   string `json:"state"`
}

func (a *app) migrate() *cobra.Command {
	var dir string
	up := func(args []string) bool { return len(args) == 0 || args[0] == "up" }
	cmd := &cobra.Command{
		Use:   "migrate [up|down|status]",
		Short: "Run goose migrations on the whole fleet",
		Long: "Run goose's SQL migrations on the whole fleet: up applies those that are pending, down undoes\n" +
			"the last, and status lists them. A table is sharded if the config lists it under tables.",
		Example:   "  snowshard migrate --dir db/migrations\n  snowshard migrate down",
		Args:      cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs),
		ValidArgs: []string{"up", "down", "status"},
		// A mistyped folder must not found a fleet.
		PreRunE: func(*cobra.Command, []string) error { return checkFolder(dir) },
		RunE: a.onClusterFounding(up, func(ctx context.Context, cluster *sharding.Cluster, args []string) error {
			f := fleet.Of(cluster.DB())
			files := migrationFiles{os.DirFS(dir), f.Dialect.Syntax}
			provider, err := goose.NewProvider(goose.Dialect(f.Driver), migrations.DB(cluster), files)
			if err != nil {
				return usage("%s: %w; %s", dir, err, nameTheFolder)
			}
			var done []migration
			err = migrations.Lock(ctx, cluster, func(ctx context.Context) (err error) {
				done, err = runGoose(ctx, provider, append(args, "up")[0])
				return files.explain(err)
			})
			if err != nil && up(args) {
				// A file that left its transaction open has been rolled back since.
				if version, failed := provider.GetDBVersion(ctx); failed == nil {
					done = slices.DeleteFunc(done, func(m migration) bool { return m.Version > version })
				}
			}
			return errors.Join(err, a.print(each(done, itself), func(w io.Writer) {
				for _, m := range done {
					fmt.Fprintf(w, "%s\t%s\n", m.State, m.File)
				}
				if len(done) == 0 && err == nil {
					fmt.Fprintln(w, "Nothing to do.")
				}
			}))
		}),
	}
	cmd.Flags().StringVar(&dir, "dir", "migrations", "the folder of migration files")
	return cmd
}

func runGoose(ctx context.Context, provider *goose.Provider, action string) ([]migration, error) {
	switch action {
	case "status":
		all, err := provider.Status(ctx)
		return each(all, func(s *goose.MigrationStatus) migration {
			return migration{s.Source.Version, s.Source.Path, string(s.State)}
		}), err
	case "down":
		r, err := provider.Down(ctx)
		if errors.Is(err, goose.ErrNoNextVersion) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		return []migration{{r.Source.Version, r.Source.Path, "undone"}}, nil
	}
	results, err := provider.Up(ctx)
	var partial *goose.PartialError
	if errors.As(err, &partial) {
		results = partial.Applied
	}
	return each(results, func(r *goose.MigrationResult) migration { return migration{r.Source.Version, r.Source.Path, "applied"} }), err
}
