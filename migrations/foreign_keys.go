package migrations

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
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
	key catalog.ForeignKey
	// condition finds them, and parents the rows that go.
	condition, parents string
}

// prunedKeys does for a Prune what a DELETE of the same rows would do for their foreign keys.
type prunedKeys struct {
	fleet  *fleet.Fleet
	routed *sql.DB
	all    []survivors
}

func newPrunedKeys(ctx context.Context, cluster *sharding.Cluster, cat *catalog.Catalog, firsts map[string]int) (prunedKeys, error) {
	f := fleetOf(cluster)
	p := prunedKeys{fleet: f, routed: cluster.DB()}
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
		lo, hi := cat.PrunedIDs(t.TableState, firsts[t.Name])
		return fmt.Sprintf("%s BETWEEN %d AND %d", sqltext.Quote(column), lo, hi)
	}
	for _, k := range cat.ForeignKeys {
		parent, child := cat.Table(k.Parent), cat.Table(k.Table)
		if parent == nil || going(k.Parent, parent.ID) == "" || child == nil && existing.Find(k.Table) == "" {
			continue
		}
		parents := going(k.Parent, parent.ID)
		condition := f.Dialect.RefersTo(k.Table, k.Columns, k.Parent, k.References, parents)
		if len(k.References) == 1 && strings.EqualFold(k.References[0], parent.ID) {
			condition = going(k.Parent, k.Columns[0])
		}
		if child != nil && going(k.Table, child.ID) != "" {
			condition += " AND NOT (" + going(k.Table, child.ID) + ")"
		}
		p.all = append(p.all, survivors{k, condition, parents})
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
func (p prunedKeys) restricted(ctx context.Context, q dialect.Querier, lock string) (refusals []error, err error) {
	for _, s := range p.all {
		if s.key.OnDelete.Changes() {
			continue
		}
		if n, err := countRows(ctx, q, s.key.Table, s.condition+" "+lock); err != nil {
			return nil, fmt.Errorf("migrations: look for children in %s: %w", s.key.Table, err)
		} else if n != "0" {
			refusals = append(refusals, refusal.Fleet.Errorf(s.key.Table, "%s rows would outlive their parents in %s, against the foreign key %s; "+
				"keep those periods, or first prune or delete the rows WHERE %s", n, s.key.Parent, s.key.Name, s.condition))
		}
	}
	return refusals, nil
}

func countRows(ctx context.Context, q dialect.Querier, table, condition string) (string, error) {
	rows, err := dialect.Texts(sharding.AllowUnpruned(ctx), q, "SELECT COUNT(*) FROM "+sqltext.Quote(table)+" WHERE "+condition)
	if err != nil {
		return "", err
	}
	return rows[0][0], nil
}

// settle has every process refuse new children of the rows that go, and then acts on those that there are.
// The parents are all still there, so a key that restricts can yet stop the prune with nothing lost.
func (p prunedKeys) settle(ctx context.Context, c *ddl.Coordinator, firsts map[string]int) error {
	if p.all == nil {
		return nil
	}
	err := c.Update(ctx, func(state *catalog.State) {
		for _, s := range p.all {
			t := state.Find(s.key.Parent)
			t.Closing = firsts[t.Name]
		}
	})
	if err != nil {
		return err
	}
	if err := p.fleet.Freshness.Propagate(ctx); err != nil {
		return err
	}
	return p.act(ctx)
}

// reopen lets the rows of the named tables take children again, after a prune that has not come to drop them.
func reopen(ctx context.Context, c *ddl.Coordinator, cat *catalog.Catalog, firsts map[string]int) error {
	for name := range firsts {
		if cat.Table(name).Closing == 0 {
			continue
		}
		if err := c.Update(context.WithoutCancel(ctx), func(s *catalog.State) { s.Find(name).Closing = 0 }); err != nil {
			return err
		}
	}
	return nil
}

// awaitWriters locks the rows that go, and so waits for the transactions that have been allowed a child of one.
func (p prunedKeys) awaitWriters(ctx context.Context, tx *sql.Tx) (err error) {
	lock := p.fleet.Dialect.Locks().UpdateLock()
	for i := 0; i < len(p.all) && err == nil; i++ {
		if s := p.all[i]; lock != "" {
			_, err = countRows(ctx, tx, s.key.Parent, s.parents+" "+lock)
		} else { // any delete of parents takes the locks of SQLite's files
			_, err = tx.ExecContext(sharding.AllowUnpruned(ctx), "DELETE FROM "+sqltext.Quote(s.key.Parent)+" WHERE 1 = 0")
		}
	}
	return err
}

// act deletes the survivors or sets their keys to NULL, for all keys or for none.
func (p prunedKeys) act(ctx context.Context) error {
	tx, err := p.routed.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := p.awaitWriters(ctx, tx); err != nil {
		return fmt.Errorf("migrations: wait for the writers of children: %w", err)
	}
	if refusals, err := p.restricted(ctx, tx, p.fleet.Dialect.Locks().ShareLock()); refusals != nil || err != nil {
		return errors.Join(append(refusals, err)...)
	}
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
