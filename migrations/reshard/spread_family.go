package reshard

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/sharding"
)

// family is the tables that a spread concerns.
type family struct {
	// routed is the cluster, and present its catalog when the family was found.
	routed  *sql.DB
	present *catalog.Catalog
	asked   []string
	// parents has the sharded table that each table's parent column points to, if that is known.
	parents map[string]string
	// moving are the asked tables that have rows to be dealt, and their descendants, each after its parent.
	moving []string
}

func findFamily(ctx context.Context, routed *sql.DB, asked []string) (f family, err error) {
	f = family{routed: routed, present: fleet.Of(routed).View.Catalog(), asked: asked, parents: map[string]string{}}
	for _, t := range f.present.Tables {
		if t.Parent != "" {
			if f.parents[t.Name], err = f.parentOf(ctx, t); err != nil {
				return f, fmt.Errorf("find the table that %s.%s points to: %w", t.Name, t.Parent, err)
			}
		}
	}
	var moving []string
	for _, name := range asked {
		if t := f.present.Table(name); t != nil && f.hasRowsToDeal(t) && !slices.Contains(moving, t.Name) {
			moving = append(moving, t.Name)
		}
	}
	f.moving = f.withDescendants(moving)
	slices.SortStableFunc(f.moving, func(a, b string) int { return f.depth(a) - f.depth(b) })
	return f, nil
}

func (f family) withDescendants(names []string) []string {
	for i := 0; i < len(names); i++ {
		for _, child := range f.childrenOf(names[i]) {
			if !slices.Contains(names, child) {
				names = append(names, child)
			}
		}
	}
	return names
}

// unfinished are the descendants after which an earlier run has not cleaned up. Taking their locks does that.
func (f family) unfinished() (names []string) {
	for _, name := range f.asked {
		if t := f.present.Table(name); t != nil {
			names = append(names, t.Name)
		}
	}
	return slices.DeleteFunc(f.withDescendants(names), func(name string) bool { return !f.present.Table(name).Spreading() })
}

func (f family) childrenOf(name string) (children []string) {
	for _, t := range f.present.Tables {
		if f.parents[t.Name] == name {
			children = append(children, t.Name)
		}
	}
	return children
}

// depth counts a table's ancestors, once round any cycle.
func (f family) depth(name string) int {
	var line []string
	for ; name != "" && !slices.Contains(line, name); name = f.parents[name] {
		line = append(line, name)
	}
	return len(line)
}

func (f family) hasRowsToDeal(t *catalog.Table) bool {
	if f.present.HasUnruledIDs(t.TableState) || t.Old.Astray {
		return true
	}
	if t.Parent == "" || !f.present.MayHaveOldParents(&t.TableState) {
		return false
	}
	if parent := f.present.Table(f.parents[t.Name]); parent != nil {
		return t.Old.Parents != parent.Old.IDs || f.present.HasUnruledIDs(parent.TableState)
	}
	return !t.Old.Parents.Exists()
}

// parentOf goes by a foreign key, the column's name, an earlier spread, or else the rows.
// A wrong answer would cost joins their speed, no more.
func (f family) parentOf(ctx context.Context, t catalog.TableState) (string, error) {
	if parent := f.present.ParentOf(&t); parent != nil {
		return parent.Name, nil
	}
	if t.Old.Parents.Exists() && !t.Old.Guessed {
		if i := slices.IndexFunc(f.present.Tables, func(p catalog.TableState) bool { return p.Old.IDs == t.Old.Parents }); i >= 0 {
			return f.present.Tables[i].Name, nil
		}
		return "", nil
	}
	ctx = sharding.AllowUnpruned(ctx)
	values, err := f.someParents(ctx, t)
	if err != nil || len(values) == 0 {
		return "", err
	}
	// Counters overlap, so several tables may have all the values. The one whose own counter has gone least far fits best.
	best, bestScore := "", []int64{int64(len(values) / 2), math.MaxInt64}
	for _, other := range f.present.Tables {
		if other.NoID {
			continue
		}
		var found, last int64
		query := fmt.Sprintf("SELECT (SELECT COUNT(DISTINCT %[1]s) FROM %[2]s WHERE %[1]s IN (%[3]s)), "+
			"COALESCE((SELECT %[1]s FROM %[2]s WHERE %[1]s < %[4]d ORDER BY %[1]s DESC LIMIT 1), 0)",
			sqltext.Quote(other.ID), sqltext.Quote(other.Name), strings.Join(values, ", "), f.present.NewOldRule(other.Rule).Below)
		if err := f.routed.QueryRowContext(ctx, query).Scan(&found, &last); err != nil {
			return "", err
		}
		if other.Name == t.Name {
			last = math.MaxInt64
		}
		if score := []int64{found, -last}; slices.Compare(score, bestScore) > 0 {
			best, bestScore = other.Name, score
		}
	}
	return best, nil
}

// someParents lists the parents of a table's first and last rows, as digits.
func (f family) someParents(ctx context.Context, t catalog.TableState) (values []string, err error) {
	for _, direction := range []string{"ASC", "DESC"} {
		rows, err := dialect.Values(ctx, f.routed, fmt.Sprintf("SELECT %[1]s FROM %[2]s WHERE %[1]s > 0 ORDER BY %[3]s %[4]s LIMIT 200",
			sqltext.Quote(t.Parent), sqltext.Quote(t.Name), sqltext.Quote(t.Address()), direction))
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			if id, ok := catalog.Integer(row[0]); ok {
				values = append(values, fmt.Sprint(id))
			}
		}
	}
	slices.Sort(values)
	return slices.Compact(values), nil
}

// ruled returns a catalog in which the moving tables have new rules. Those cover every ID that may have been made at home for a child.
func (f family) ruled(cat *catalog.Catalog) (*catalog.Catalog, error) {
	state := cat.State
	state.Tables = slices.Clone(state.Tables)
	for _, name := range f.moving {
		t := state.Find(name)
		t.Old = catalog.Old{HasIDs: !t.NoID, HasParents: t.Parent != ""}
		if !t.NoID {
			t.Old.IDs = state.NewOldRule(t.Rule)
		}
	}
	for _, name := range f.moving {
		t, parent := state.Find(name), state.Find(f.parents[name])
		if t.Parent == "" || t.NoID {
			continue
		}
		was := cat.Table(name)
		t.Old.IDs.Until = math.MaxInt64
		t.Old.IDs.AnyShard = cat.ParentsMayLeadFromHome(&was.TableState) || parent != nil && parent.Old.IDs.AnyShard
	}
	for _, name := range f.moving {
		if t, parent := state.Find(name), state.Find(f.parents[name]); parent != nil {
			t.Old.Parents, t.Old.HasParents = parent.Old.IDs, parent.Old.IDs.Exists()
		} else if t.Parent != "" {
			t.Old.Parents = state.NewOldRule(catalog.Rule{})
		}
	}
	return catalog.New(state, cat.Version)
}
