package migrations

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/sharding"
)

// Orphan is the problem of rows whose foreign key leads to no parent.
const Orphan ProblemKind = "orphan"

// orphanFinder is the driver of Cluster.DB.
type orphanFinder interface {
	Orphans(ctx context.Context, key catalog.ForeignKey, most int) ([][]driver.Value, error)
}

// failsSearch reports a problem under which a table may not be readable as a whole.
func failsSearch(p Problem) bool { return p.Kind == Missing || p.Kind == Drift || p.Kind == Restored }

// checkForeignKeys reads the children of every key in the catalog.
func checkForeignKeys(ctx context.Context, cluster *sharding.Cluster, cat *catalog.Catalog) (problems []Problem, err error) {
	const shown = 10
	for _, k := range cat.ForeignKeys {
		if k.Native {
			continue
		}
		orphans, err := cluster.DB().Driver().(orphanFinder).Orphans(ctx, k, shown+1)
		if err != nil {
			return problems, fmt.Errorf("migrations: %s: check the foreign key %s: %w", k.Table, k.Name, err)
		} else if orphans == nil {
			continue
		}
		var values []string
		for _, row := range dialect.AsTexts(orphans[:min(len(orphans), shown)]) {
			values = append(values, fmt.Sprintf("%q", strings.Join(row, ", ")))
		}
		if len(orphans) > shown {
			values = append(values, "and more")
		}
		problems = append(problems, Problem{Orphan, "", k.Table, fmt.Sprintf("the foreign key %s finds no row of %s for these values of %s: %s; "+
			"delete those rows, or give them parents", k.Name, k.Parent, strings.Join(k.Columns, ", "), strings.Join(values, ", "))})
	}
	return problems, nil
}

// survivors is the rows that a Prune leaves, and that refer by a foreign key to rows which it drops.
type survivors struct {
	key       catalog.ForeignKey
	condition string
}

// prunedKeys does for a Prune what a DELETE of the same rows would do for their foreign keys.
type prunedKeys struct {
	routed *sql.DB
	all    []survivors
}

func newPrunedKeys(ctx context.Context, cluster *sharding.Cluster, cat *catalog.Catalog, firsts map[string]int) (prunedKeys, error) {
	p, f := prunedKeys{routed: cluster.DB()}, fleetOf(cluster)
	if len(cat.ForeignKeys) == 0 {
		return p, nil
	}
	var enforced bool
	if err := p.routed.QueryRowContext(ctx, f.Dialect.ForeignKeys().Setting).Scan(&enforced); err != nil || !enforced {
		return p, err
	}
	existing, err := f.Dialect.DDL().Tables(ctx, f.Databases[catalog.Home].Admin)
	going := func(table, column string) string {
		t := cat.Table(table)
		if t == nil || firsts[t.Name] <= t.First {
			return ""
		}
		lo, _ := t.Range(1)
		hi, _ := cat.Bounds(t.TableState, firsts[t.Name])
		return fmt.Sprintf("%s BETWEEN %d AND %d", sqltext.Quote(column), lo, hi-1)
	}
	for _, k := range cat.ForeignKeys {
		parent, child := cat.Table(k.Parent), cat.Table(k.Table)
		if parent == nil || going(k.Parent, parent.ID) == "" || child == nil && existing.Find(k.Table) == "" {
			continue
		}
		condition := fmt.Sprintf("(%s) IN (SELECT %s FROM %s AS pruned WHERE %s)", catalog.QuoteAll(k.Columns), catalog.QuoteAll(k.References),
			sqltext.Quote(k.Parent), going(k.Parent, parent.ID))
		if len(k.References) == 1 && strings.EqualFold(k.References[0], parent.ID) {
			condition = going(k.Parent, k.Columns[0])
		}
		if child != nil && going(k.Table, child.ID) != "" {
			condition += " AND NOT (" + going(k.Table, child.ID) + ")"
		}
		p.all = append(p.all, survivors{k, condition})
	}
	return p, err
}

// covers reports whether a key decides what becomes of the rows that refer to a parent by a column.
func (p prunedKeys) covers(child, column, parent string) bool {
	for _, s := range p.all {
		if k := s.key; k.Table == child && k.Parent == parent && len(k.Columns) == 1 && strings.EqualFold(k.Columns[0], column) {
			return true
		}
	}
	return false
}

// restricted returns a refusal for each key that does not let its survivors be changed.
func (p prunedKeys) restricted(ctx context.Context) (refusals []error, err error) {
	for _, s := range p.all {
		if s.key.OnDelete.Changes() {
			continue
		}
		var n int64
		count := "SELECT COUNT(*) FROM " + sqltext.Quote(s.key.Table) + " WHERE " + s.condition
		if err := p.routed.QueryRowContext(sharding.AllowUnpruned(ctx), count).Scan(&n); err != nil {
			return nil, fmt.Errorf("migrations: look for children in %s: %w", s.key.Table, err)
		} else if n > 0 {
			refusals = append(refusals, refusal.Fleet.Errorf(s.key.Table, "%d rows would outlive their parents in %s, against the foreign key %s; "+
				"keep those periods, or first prune or delete the rows WHERE %s", n, s.key.Parent, s.key.Name, s.condition))
		}
	}
	return refusals, nil
}

// act deletes the survivors or sets their keys to NULL, for all keys or for none.
func (p prunedKeys) act(ctx context.Context) error {
	tx, err := p.routed.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	for _, s := range p.all {
		statement := "DELETE FROM " + sqltext.Quote(s.key.Table)
		if s.key.OnDelete == catalog.SetNull {
			var nulls []string
			for _, column := range s.key.Columns {
				nulls = append(nulls, sqltext.Quote(column)+" = NULL")
			}
			statement = "UPDATE " + sqltext.Quote(s.key.Table) + " SET " + strings.Join(nulls, ", ")
		} else if s.key.OnDelete != catalog.Cascade {
			continue
		}
		if _, err := tx.ExecContext(sharding.AllowUnpruned(ctx), statement+" WHERE "+s.condition); err != nil {
			return fmt.Errorf("migrations: %s: carry out the foreign key %s: %w", s.key.Table, s.key.Name, err)
		}
	}
	return tx.Commit()
}

// drop runs the drop of the parents between two rounds of actions. The second is for the children that came before the drop.
func (p prunedKeys) drop(ctx context.Context, periods func() error) error {
	if err := p.act(ctx); err != nil {
		return err
	}
	if err := periods(); err != nil {
		return err
	}
	return p.act(ctx)
}

// transfer moves the foreign keys of the adoption's tables into the catalog.
func (a *adoption) transfer() ddl.KeyTransfer {
	names := map[string]string{}
	for _, t := range a.tables {
		names[t.Name], names[t.name], names[t.LegacyName()] = t.Name, t.Name, t.Name
	}
	return ddl.KeyTransfer{Coordinator: a.Coordinator, Names: names}
}

// runWithKeys has both the server and the cluster enforce the keys, until run has renamed the tables and dropped the server's.
func (a *adoption) runWithKeys(ctx context.Context) error {
	keys, faults, err := a.transfer().Keys(ctx)
	if err != nil {
		return err
	} else if faults != nil {
		return faults[0]
	}
	if err := a.transfer().List(ctx, keys); err != nil {
		return err
	}
	if err := a.run(ctx); err != nil {
		// Once a table has its new name, the server's keys may be gone.
		if !a.renamed {
			_ = a.transfer().Unlist(ctx, keys) // a key that is enforced twice does no harm
		}
		return err
	}
	return a.RefreshNativeKeys(ctx)
}
