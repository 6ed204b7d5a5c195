package migrations

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// orphanSearch finds the rows that a Prune would leave without their parents. The catalog does
// not say to which table a parent or key column points, so it looks the values up as IDs.
type orphanSearch struct {
	coordinator *ddl.Coordinator
	// routed finds the parents, which need not share a database with a child by key or by mutable parent.
	routed  *sql.DB
	catalog *catalog.Catalog
	// firsts is the first period that each pruned table keeps.
	firsts map[string]int
	keys   prunedKeys
}

// run returns a refusal for each column that would be left pointing at pruned rows.
func (o orphanSearch) run(ctx context.Context) (refusals []error, err error) {
	if refusals, err = o.keys.restricted(ctx, o.routed, ""); err != nil {
		return nil, err
	}
	for _, parent := range o.catalog.Tables {
		if o.firsts[parent.Name] <= parent.First {
			continue
		}
		lo, hi := o.catalog.PrunedIDs(parent, o.firsts[parent.Name])
		for _, child := range o.catalog.Tables {
			for _, column := range slices.DeleteFunc(idColumns(child), func(c string) bool { return o.keys.covers(child.Name, c, parent.Name) }) {
				n, err := o.count(ctx, child, reference{column, parent.Rule, lo, hi})
				if err != nil {
					return nil, fmt.Errorf("migrations: look for children in %s: %w", child.Name, err)
				}
				if n > 0 {
					refusals = append(refusals, refusal.Fleet.Errorf(child.Name, "%d rows would outlive their parents in %s; "+
						"keep those periods, or first prune or delete the rows WHERE %s BETWEEN %d AND %d", n, parent.Name, column, lo, hi))
				}
			}
		}
	}
	return refusals, nil
}

// idColumns are the columns of a rule that can hold another row's ID.
func idColumns(t catalog.TableState) (columns []string) {
	if t.Parent != "" {
		columns = append(columns, t.Parent)
	}
	if t.KeyType.Kind == catalog.IntegerKey {
		columns = append(columns, t.Key)
	}
	return columns
}

// reference is a column that may point at the rows of parent with IDs from first through last.
type reference struct {
	column      string
	parent      catalog.Rule
	first, last int64
}

func (o orphanSearch) count(ctx context.Context, child catalog.TableState, ref reference) (int64, error) {
	first := max(o.firsts[child.Name], child.First)
	places, going := ddl.Places(o.catalog, o.catalog.Table(child.Name)), child.Before(first)
	var total atomic.Int64
	err := o.coordinator.EachMember(ctx, func(database int, conn *sql.Conn) error {
		for _, table := range places[database] {
			if slices.Contains(going, table) {
				continue
			}
			staying := "TRUE"
			if kept, _ := o.catalog.Bounds(child, first); slices.Contains(trimmed(child, first), table) {
				staying = fmt.Sprintf("(%[1]s >= %d OR %[1]s < %[3]d)", sqltext.Quote(child.ID), kept, child.Old.IDs.Below)
			}
			n, err := o.countIn(ctx, conn, table, staying, ref)
			if err != nil {
				return err
			}
			total.Add(n)
		}
		return nil
	})
	return total.Load(), err
}

// parentsAtOnce bounds one lookup of parents.
const parentsAtOnce = 500

func (o orphanSearch) countIn(ctx context.Context, conn *sql.Conn, table, staying string, ref reference) (total int64, err error) {
	const byParent = "SELECT %[1]s, COUNT(*) FROM %[2]s WHERE %[1]s BETWEEN ? AND ? AND %[3]s GROUP BY 1 ORDER BY 1"
	rows, err := conn.QueryContext(ctx, fmt.Sprintf(byParent, sqltext.Quote(ref.column), sqltext.Quote(table), staying), ref.first, ref.last)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	for {
		children, ids := map[string]int64{}, []any{}
		for len(ids) < parentsAtOnce && rows.Next() {
			var id, n int64
			if err := rows.Scan(&id, &n); err != nil {
				return 0, err
			}
			children[fmt.Sprint(id)], ids = n, append(ids, id)
		}
		if len(ids) == 0 {
			return total, rows.Err()
		}
		parents, err := dialect.Texts(ctx, o.routed, fmt.Sprintf("SELECT %[1]s FROM %[2]s WHERE %[1]s IN (?%[3]s)",
			sqltext.Quote(ref.parent.ID), sqltext.Quote(ref.parent.Name), strings.Repeat(", ?", len(ids)-1)), ids...)
		if err != nil {
			return 0, err
		}
		for _, parent := range parents {
			total += children[parent[0]]
		}
	}
}
