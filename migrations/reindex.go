package migrations

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/index/directory"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/sharding"
)

// Reindex rebuilds the directories of a table's unique indexes from its rows, while the app runs.
// It also finishes an index whose build stopped. If Config.Tables lists the table without
// LocalUnique, indexes that held within one physical table come to hold over all of them.
// Rows with duplicate values stop it, and the error names them.
//
// It lists the displaced rows of a mutable key or parent again, too.
func Reindex(ctx context.Context, cluster *sharding.Cluster, table string) error {
	return ddl.Reindex(ctx, fleetOf(cluster), table)
}

// tally counts the entries of one kind of problem, by index.
type tally map[*directory.Index][]string

func (t tally) add(e directory.Entry) { t[e.Index] = append(t[e.Index], "'"+e.String()+"'") }

func (t tally) problems(indexes []*directory.Index, database, table, format string) (problems []Problem) {
	for _, index := range indexes {
		if values := t[index]; values != nil && index.Ready {
			problems = append(problems, Problem{Directory, database, table,
				fmt.Sprintf(format, len(values), strings.Join(values[:min(len(values), 3)], ", "), index.Name) + "; run snowshard reindex"})
		}
	}
	return problems
}

// directories compares every table's directories with its rows.
func (c checker) directories(ctx context.Context) (problems []Problem, err error) {
	for _, state := range c.catalog.Tables {
		t := c.catalog.Table(state.Name)
		unbuilt, err := c.unbuilt(ctx, t)
		if problems = append(problems, unbuilt...); err != nil {
			return problems, err
		}
		err = ddl.Upkeep(c.fleet, c.catalog, t.Name, func(t *directory.Table, u *directory.Upkeep) error {
			found, err := c.compare(ctx, t, u)
			problems = append(problems, found...)
			return err
		})
		if dialect.IsMissingTable(err) || dialect.IsUnknownColumn(err) {
			problems = append(problems, Problem{Directory, "", t.Name,
				fmt.Sprintf("its directories cannot be compared with its rows (%v); mend any other problem, and run snowshard reindex", err)})
		} else if err != nil {
			return problems, err
		}
	}
	return problems, nil
}

func (c checker) unbuilt(ctx context.Context, t *catalog.Table) (problems []Problem, err error) {
	def, ok := c.models[t.Name]
	if t.Renaming || !ok {
		return nil, nil
	}
	home, sample := ddl.Sample(c.fleet.Settings, t)
	indexes, err := ddl.ReadIndexes(ctx, c.fleet.Dialect, home.Admin, def, sample)
	for _, name := range ddl.Unbuilt(t, append(indexes, t.Indexes...)) {
		problem := Problem{Unfinished, "", t.Name, "the unique index " + name + " is not built; run its change again, or snowshard reindex"}
		if !slices.Contains(problems, problem) {
			problems = append(problems, problem)
		}
	}
	return problems, err
}

func (c checker) compare(ctx context.Context, t *directory.Table, u *directory.Upkeep) (problems []Problem, err error) {
	for _, at := range u.Places() {
		missing := tally{}
		if err := u.Missing(ctx, at, missing.add); err != nil {
			return problems, err
		}
		problems = append(problems, missing.problems(t.Directories, c.catalog.Databases[at.Database].Name, t.Logical.At(at.Slot),
			"%d rows, such as those with %s, have no entry in the directory of %s, so lookups miss them and duplicates can get in")...)
	}
	for _, index := range t.Directories {
		for _, database := range c.catalog.EntryDatabases(index.Index) {
			orphans := tally{}
			if err := u.Sweep(ctx, index, database, orphans.add); err != nil {
				return problems, err
			}
			problems = append(problems, orphans.problems(t.Directories, c.catalog.Databases[database].Name, index.Directory,
				"%d entries, such as %s, of the index %s name no row with their values")...)
		}
	}
	return problems, nil
}
