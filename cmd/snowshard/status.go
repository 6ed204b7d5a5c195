package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/snowshard/snowshard/idgen/sqlstore"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

type (
	status struct {
		Format    int              `json:"format"`
		Layout    string           `json:"layout"`
		IDsEnd    time.Time        `json:"ids_end"`
		Databases []databaseStatus `json:"databases"`
		Tables    []tableStatus    `json:"tables"`
		Leases    []lease          `json:"leases"`
		Prepared  []branch         `json:"prepared"`
		Warnings  []problem        `json:"warnings"`
	}
	databaseStatus struct {
		Name     string `json:"name"`
		Shards   []int  `json:"shards"`
		Active   bool   `json:"active"`
		Retired  bool   `json:"retired"`
		Answered bool   `json:"answered"`
		Rows     int64  `json:"rows"`
	}
	tableStatus struct {
		Name          string         `json:"name"`
		ID            string         `json:"id"`
		Key           string         `json:"key,omitempty"`
		Parent        string         `json:"parent,omitempty"`
		MutableKey    bool           `json:"mutable_key,omitempty"`
		MutableParent bool           `json:"mutable_parent,omitempty"`
		Periods       []periodStatus `json:"periods"`
	}
	periodStatus struct {
		Table     string    `json:"table"`
		Start     time.Time `json:"start,omitzero"`
		Rows      int64     `json:"rows"`
		Estimated bool      `json:"estimated"`
	}
	lease struct {
		Worker       int       `json:"worker"`
		Held         bool      `json:"held"`
		GrantedUntil time.Time `json:"granted_until"`
		Label        string    `json:"holder"`
		Parts        int       `json:"parts,omitempty"`
	}
	problem struct {
		Kind     migrations.ProblemKind `json:"kind"`
		Database string                 `json:"database,omitempty"`
		Table    string                 `json:"table,omitempty"`
		Detail   string                 `json:"detail"`
	}
	branch struct {
		Database string `json:"database"`
		XID      string `json:"xid"`
		Outcome  string `json:"outcome,omitempty"`
	}
)

func (a *app) status() *cobra.Command {
	return &cobra.Command{
		Use:     "status",
		Short:   "Show databases, rows for each period, leases and prepared branches",
		Example: "  snowshard status\n  snowshard status --json | jq .prepared",
		Args:    cobra.NoArgs,
		RunE: a.onCluster(func(ctx context.Context, cluster *sharding.Cluster, _ []string) error {
			r, err := migrations.Status(ctx, cluster)
			if r.Databases == nil {
				return err
			}
			warnings, unread := migrations.Warnings(ctx, cluster)
			err = cmp.Or(err, unread) // which has the same cause, if there are both
			s := status{
				Warnings: each(warnings, asProblem),
				Format:   r.Format, Layout: r.Layout.String(), IDsEnd: r.Layout.End(),
				Databases: each(r.Databases, func(d migrations.DatabaseReport) databaseStatus { return databaseStatus(d) }),
				Tables: each(r.Tables, func(t migrations.TableReport) tableStatus {
					return tableStatus{
						t.Name, t.ID, t.Key, t.Parent, t.MutableKey, t.MutableParent,
						each(t.Periods, func(p migrations.PeriodReport) periodStatus { return periodStatus(p) }),
					}
				}),
				Leases:   each(r.Leases, func(h sqlstore.Holder) lease { return lease(h) }),
				Prepared: each(r.Prepared, func(b sharding.Branch) branch { return branch{Database: b.Database, XID: b.XID} }),
			}
			return errors.Join(err, a.print(s, s.write))
		}),
	}
}

func (s status) write(w io.Writer) {
	fmt.Fprintf(w, "Layout %s. IDs last until %s. Format %d.\n\n", s.Layout, s.IDsEnd.Format(time.DateOnly), s.Format)
	fmt.Fprintln(w, "DATABASE\tSHARDS\tSTATE\tROWS")
	for _, d := range s.Databases {
		state := "active"
		switch {
		case d.Retired:
			state = "retired"
		case !d.Answered:
			state = "failing"
		case !d.Active:
			state = "not activated"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%d\n", d.Name, strings.Trim(fmt.Sprint(d.Shards), "[]"), state, d.Rows)
	}
	for _, t := range s.Tables {
		t.write(w)
	}
	held := slices.DeleteFunc(slices.Clone(s.Leases), func(l lease) bool { return !l.Held })
	fmt.Fprintf(w, "\nWorker numbers held: %d\n", len(held))
	for _, l := range held {
		if l.Parts > 0 {
			l.Label = fmt.Sprintf("divided among %d", l.Parts)
		}
		fmt.Fprintf(w, "  %d\t%s\tuntil %s\n", l.Worker, l.Label, l.GrantedUntil.Format(time.DateTime))
	}
	fmt.Fprintf(w, "Prepared branches: %d\n", len(s.Prepared))
	for _, b := range s.Prepared {
		fmt.Fprintf(w, "  %s\t%s\n", b.Database, b.XID)
	}
	writeWarnings(w, s.Warnings)
}

func asProblem(p migrations.Problem) problem { return problem(p) }

func writeWarnings(w io.Writer, warnings []problem) {
	for _, p := range warnings {
		fmt.Fprintf(w, "Warning: %s: %s\n", p.Database, p.Detail)
	}
}

const barWidth = 30

func (t tableStatus) write(w io.Writer) {
	if t.ID == "" {
		fmt.Fprintf(w, "\n%s (no ID", t.Name)
	} else {
		fmt.Fprintf(w, "\n%s (ID %s", t.Name, t.ID)
	}
	mutable := map[bool]string{true: "mutable "}
	for _, column := range [][2]string{{mutable[t.MutableKey] + "key", t.Key}, {mutable[t.MutableParent] + "parent", t.Parent}} {
		if column[1] != "" {
			fmt.Fprintf(w, ", %s %s", column[0], column[1])
		}
	}
	fmt.Fprintln(w, ")")
	most := max(1, slices.MaxFunc(t.Periods, func(a, b periodStatus) int { return cmp.Compare(a.Rows, b.Rows) }).Rows)
	for _, p := range t.Periods {
		about := ""
		if p.Estimated {
			about = "~"
		}
		fmt.Fprintf(w, "  %s\t%s%d\t%s\n", p.Table, about, p.Rows, strings.Repeat("█", int((p.Rows*barWidth+most-1)/most)))
	}
}

func (a *app) check() *cobra.Command {
	return &cobra.Command{
		Use:   "check",
		Short: "Look for missing tables, schema drift and misplaced rows",
		Long: "Look for missing tables, schema drift and misplaced rows. It reads the ID, key and\n" +
			"parent of every row, changes nothing, and exits with 3 if it finds a problem.\n" +
			"It also warns of servers whose crash could split a commit, which changes no exit code.",
		Example: "  snowshard check",
		Args:    cobra.NoArgs,
		RunE: a.onCluster(func(ctx context.Context, cluster *sharding.Cluster, _ []string) error {
			problems, err := migrations.Check(ctx, cluster)
			if err != nil && len(problems) == 0 {
				return err
			}
			warnings, unread := migrations.Warnings(ctx, cluster)
			warn := func(w io.Writer) {
				writeWarnings(w, each(warnings, asProblem))
			}
			if a.json {
				warn(a.errOut) // the list is of problems alone
			}
			err = errors.Join(cmp.Or(err, unread), a.print(each(problems, asProblem), func(w io.Writer) {
				for _, p := range problems {
					fmt.Fprintf(w, "%s\t%s\t%s\n", p.Kind, strings.Trim(p.Database+"."+p.Table, "."), p.Detail)
				}
				if len(problems) == 0 {
					fmt.Fprintln(w, "No problems.")
				}
				warn(w)
			}))
			if err == nil && len(problems) > 0 {
				return exitError{fmt.Errorf("problems found: %d", len(problems)), exitProblems}
			}
			return err
		}),
	}
}
