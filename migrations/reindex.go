package migrations

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/sharding"
)

// Reindex rebuilds the directories of a table's unique and global indexes from its rows, while the app runs.
// It also finishes an index whose build stopped. If Config.Tables lists the table without
// LocalUnique, indexes that held within one physical table come to hold over all of them.
// Rows with duplicate values stop it, and the error names them.
//
// It lists the displaced rows of a mutable key or parent again, too, and gives the locator any entries of old IDs that it has lost.
func Reindex(ctx context.Context, cluster *sharding.Cluster, table string) error {
	if err := ddl.Relocate(ctx, fleetOf(cluster), table); err != nil {
		return err
	}
	return ddl.Reindex(ctx, fleetOf(cluster), table)
}

// indexes compares every table's global indexes with its rows.
func (c checker) indexes(ctx context.Context) (problems []Problem, err error) {
	for _, state := range c.catalog.Tables {
		t := c.catalog.Table(state.Name)
		unbuilt, err := c.unbuilt(ctx, t)
		if problems = append(problems, unbuilt...); err != nil {
			return problems, err
		}
		err = ddl.Scan(c.fleet, index.For(c.fleet.Dialect, c.catalog, t), func(s *index.Scanner) error {
			found, err := c.compare(ctx, s)
			problems = append(problems, found...)
			return err
		})
		if dialect.IsMissingTable(err) || dialect.IsUnknownColumn(err) {
			problems = append(problems, Problem{Directory, "", t.Name,
				fmt.Sprintf("its global indexes cannot be compared with its rows (%v); mend any other problem, and run snowshard reindex", err)})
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
		problem := Problem{Unfinished, "", t.Name, "the index " + name + " is not built; run its change again, or snowshard reindex"}
		if !slices.Contains(problems, problem) {
			problems = append(problems, problem)
		}
	}
	return problems, err
}

// tally counts the entries of one kind of problem, by index, and keeps the first few.
type tally map[index.Index]*tallied

type tallied struct {
	count int
	first []index.Entry
}

func (t tally) add(e index.Entry) {
	if t[e.Index] == nil {
		t[e.Index] = &tallied{}
	}
	t[e.Index].count++
	if len(t[e.Index].first) < 3 {
		t[e.Index].first = append(t[e.Index].first, e)
	}
}

// problems are those of the directories that are ready.
func (t tally) problems(directories []*index.Valued, database, table, format string) (problems []Problem) {
	for _, u := range directories {
		if found := t[u.Kind]; found != nil && u.Ready {
			var values []string
			for _, e := range found.first {
				values = append(values, "'"+u.Show(e)+"'")
			}
			problems = append(problems, Problem{Directory, database, table,
				fmt.Sprintf(format, found.count, strings.Join(values, ", "), u.Name) + "; run snowshard reindex"})
		}
	}
	return problems
}

func (c checker) compare(ctx context.Context, s *index.Scanner) (problems []Problem, err error) {
	for _, at := range s.Places() {
		missing, database, table := tally{}, c.catalog.Databases[at.Database].Name, s.Logical.At(at.Slot)
		err := s.Missing(ctx, at, func(e index.Entry) {
			// A lookup by a mutable column reads all of the entry's own database anyway.
			if e.Index != index.Index(s.Displaced) || e.Database != at.Database {
				missing.add(e)
			}
		})
		if err != nil {
			return problems, err
		}
		problems = append(problems, missing.problems(s.Valued, database, table,
			"%d rows, such as those with %s, have no entry in the directory of %s, so lookups miss them, as does any check for duplicates")...)
		if unlisted := missing[s.Displaced]; unlisted != nil {
			problems = append(problems, Problem{Misplaced, database, table, fmt.Sprintf("%d rows, such as %v, lie away from "+
				"their key or parent and are not listed there; run snowshard reindex %s", unlisted.count, unlisted.first[0].Owner, s.Logical.Name)})
		}
	}
	for _, u := range s.Valued {
		for _, database := range u.Databases() {
			orphans := tally{}
			if err := s.Orphans(ctx, u.Kind, database, orphans.add); err != nil {
				return problems, err
			}
			problems = append(problems, orphans.problems(s.Valued, c.catalog.Databases[database].Name, u.Directory,
				"%d entries, such as %s, of the index %s name no row with their values")...)
		}
	}
	return problems, nil
}
