// Snowshard looks after a fleet of sharded databases, and takes IDs apart.
// Run it with --help for its commands.
//
// It exits with 0 if all is well, 1 if the work failed, 2 if it was called
// wrongly, and 3 if check or a dry run found problems.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/snowshard/snowshard/configfile"
	"github.com/snowshard/snowshard/configfile/redisconfig"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqlitedriver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	code := run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

// The exit codes.
const (
	exitFailed = 1 + iota
	exitUsage
	exitProblems
)

type exitError struct {
	error
	code int
}

func usage(format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), exitUsage}
}

// app is what the commands share.
type app struct {
	configPath  string
	json        bool
	counted     bool // the config has the shared counter
	in          io.Reader
	out, errOut io.Writer
}

func run(ctx context.Context, args []string, in io.Reader, out, errOut io.Writer) int {
	a := &app{in: in, out: out, errOut: errOut}
	root := &cobra.Command{
		Use:   "snowshard",
		Short: "Look after a fleet of sharded databases, and take IDs apart",
		Long: "Look after a fleet of sharded databases, and take IDs apart.\n\n" +
			"Exit codes: 0 all is well, 1 the work failed, 2 wrong usage, 3 check or a dry run found problems.",
		Example:       "  snowshard decode 262323698428805120\n  snowshard -c fleet.yaml status",
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.PersistentFlags().StringVarP(&a.configPath, "config", "c", "", "the YAML config (default $SNOWSHARD_CONFIG, or snowshard.yaml)")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON")
	root.AddCommand(a.decode(), a.newID(), a.locate(), a.explain(), a.sql(), a.serve(), a.status(), a.check(),
		a.migrate(), a.maintain(), a.prune(), a.activate(), a.split(), a.unshard(), a.adopt(), a.spread(), a.reindex(),
		a.recover(), a.upgrade(), a.claim(), a.restorePoint(), a.restoreLog())
	root.SetArgs(args)
	root.SetOut(out)
	root.SetErr(errOut)

	// Whatever cobra refuses before a command starts is a matter of usage.
	code := exitUsage
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := cmd.ValidateRequiredFlags()
		if err == nil {
			code = exitFailed
		}
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	var coded exitError
	if errors.As(err, &coded) {
		code = coded.code
	}
	fmt.Fprintln(errOut, "snowshard:", err)
	if code == exitUsage {
		fmt.Fprintf(errOut, "Run '%s --help' for usage.\n", cmd.CommandPath())
	}
	return code
}

// version is the module's, which for a build in a checkout names the commit.
func version() string {
	module := ""
	if info, ok := debug.ReadBuildInfo(); ok {
		module = info.Main.Version
	}
	return fmt.Sprintf("%s (%s, stored formats up to %d)", cmp.Or(module, "(devel)"), runtime.Version(), catalog.Format)
}

const configVariable = "SNOWSHARD_CONFIG"

func (a *app) config() (configfile.File, error) {
	path := cmp.Or(a.configPath, os.Getenv(configVariable), "snowshard.yaml")
	file, err := configfile.Read(path)
	if errors.Is(err, os.ErrNotExist) {
		return file, usage("there is no config file %s; name one with --config", path)
	}
	if dialect.OfDriver(file.Config.Driver) == dialect.SQLiteDriver {
		file.Config.Driver = sqlitedriver.Name // both drivers read the same files
	}
	return file, err
}

type work func(ctx context.Context, cluster *sharding.Cluster, args []string) error

// onCluster makes the body of a command for which empty databases mean a mistyped DSN.
func (a *app) onCluster(do work) func(*cobra.Command, []string) error {
	return a.onClusterFounding(func([]string) bool { return false }, do)
}

func always([]string) bool { return true }

// onClusterFounding makes a command's body, which may found a fleet. No command makes periods
// or finishes branches as a side effect, so one that only looks changes nothing.
func (a *app) onClusterFounding(founds func(args []string) bool, do work) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		file, err := a.config()
		if err != nil {
			return err
		}
		cfg := &file.Config
		a.counted = file.RedisCounter != nil
		cfg.NoRollover, cfg.NoRecovery = true, true
		overrideOptions(cfg, dsnOptions[cmd.Name()])
		cfg.Logger = slog.New(slog.NewTextHandler(a.errOut, &slog.HandlerOptions{Level: slog.LevelWarn}))
		opening := cmd.Context()
		if !founds(args) {
			opening = fleet.MustExist(opening)
			if err := checkFiles(opening, *cfg); err != nil {
				return err
			}
		}
		cluster, err := redisconfig.Open(opening, file)
		if err != nil {
			return err
		}
		err = do(migrations.WithCopyProgress(migrations.WithProgress(cmd.Context(), a.progress()), a.copyProgress()), cluster, args)
		return errors.Join(err, cluster.Close())
	}
}

// progress is silent about short work, so that cron has nothing to mail.
func (a *app) progress() func(done, total int) {
	last := time.Now()
	return func(done, total int) {
		if time.Since(last) >= 2*time.Second {
			last = time.Now()
			fmt.Fprintf(a.errOut, "%d of %d tables\n", done, total)
		}
	}
}

// copyProgress does the same for a schema change that copies rows.
func (a *app) copyProgress() func(migrations.CopyProgress) {
	last := time.Now()
	return func(p migrations.CopyProgress) {
		if p.Done > 0 && time.Since(last) >= 2*time.Second {
			last = time.Now()
			fmt.Fprintf(a.errOut, "%s: copied %d of about %d rows, %v left\n", p.Table, p.Done, p.Total, p.Left.Round(time.Second))
		}
	}
}

// print writes a result as JSON, or as text in which tabs make columns.
func (a *app) print(result any, text func(w io.Writer)) error {
	if a.json {
		encoder := json.NewEncoder(a.out)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		return encoder.Encode(result)
	}
	w := tabwriter.NewWriter(a.out, 0, 0, 2, ' ', 0)
	text(w)
	return w.Flush()
}

// each maps a list, and gives JSON [] rather than null for an empty one.
func each[From, To any](list []From, convert func(From) To) []To {
	out := make([]To, len(list))
	for i, entry := range list {
		out[i] = convert(entry)
	}
	return out
}

func itself[T any](v T) T { return v }
