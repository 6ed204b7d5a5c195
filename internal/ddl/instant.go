package ddl

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// asInstant returns the change as one that needs no copy and cannot fail on a row, or nil.
func (a *alteration) asInstant(ctx context.Context) (*catalog.InstantChange, error) {
	d := a.fleet.Dialect
	if a.edit.text == "" || len(a.edit.clauses()) == 0 || a.edit.rewritesRows() || len(a.newIndexes()) > 0 {
		return nil, nil
	}
	s := a.edit.extensible(d, a.rule.Name)
	change := &catalog.InstantChange{SQL: []byte(s.text), Settings: a.variables, Result: a.result.digest()}
	for i, v := range a.unfinished() {
		// A table with the result's definition is taken for one that has been changed.
		if v.narrow || v.key() == a.result.key() || a.dependsOnRows(v) {
			return nil, nil
		}
		algorithm, ok, err := a.algorithm(ctx, s, v)
		if !ok || i > 0 && algorithm != change.Algorithm {
			return nil, err
		}
		change.Algorithm = algorithm
	}
	outOfVersions := make([]bool, len(a.fleet.View.Catalog().Databases))
	err := a.EachMember(ctx, func(database int, conn *sql.Conn) (err error) {
		outOfVersions[database], err = d.DDL().OutOfRowVersions(ctx, conn, a.table().Names())
		return err
	})
	if err != nil || slices.Contains(outOfVersions, true) {
		return nil, err
	}
	return change, nil
}

// dependsOnRows reports a change that a server makes at once in an empty table, and may refuse or take long over in another.
func (a *alteration) dependsOnRows(v *variant) bool {
	onSQLite := a.fleet.Dialect.SQLite
	for _, c := range v.after.types {
		if _, old := a.origin(v, c.Name); old {
			continue
		}
		// The zero date, which a column with no default gets, may be forbidden.
		if !c.Nullable && !c.HasDefault && (onSQLite || strings.HasPrefix(c.Declared, "date") || strings.HasPrefix(c.Declared, "timestamp")) {
			return true
		}
		if onSQLite && (a.edit.tokens.Has("CHECK", "AS", "CURRENT_TIME", "CURRENT_DATE", "CURRENT_TIMESTAMP") || a.edit.computesDefault()) {
			return true
		}
	}
	return onSQLite && len(v.after.types) < len(v.before)
}

func (s statement) computesDefault() bool {
	for i, t := range s.tokens {
		if t.Is("DEFAULT") && s.at(i+1).Is("(") {
			return true
		}
	}
	return false
}

// algorithm finds one with which the server changes an empty copy of a variant, and would touch no row of a full one.
func (a *alteration) algorithm(ctx context.Context, s statement, v *variant) (algorithm string, ok bool, err error) {
	d, home := a.fleet.Dialect, a.Home()
	if d.SQLite {
		return "", true, nil
	}
	algorithms := []string{"INSTANT"}
	sameShape := slices.EqualFunc(v.before, v.after.types, func(from, to dialect.Column) bool {
		origin, _ := a.origin(v, to.Name)
		return origin.Name == from.Name && from.Nullable == to.Nullable && from.Collation == to.Collation
	})
	if sameShape && a.edit.every(clause.changesOnlyMetadata) {
		algorithms = append(algorithms, "INPLACE")
	}
	const renamed = trialTable + "2"
	if err := drop(ctx, home, renamed); err != nil {
		return "", false, err
	}
	if err := v.create(ctx, home, trialTable); err != nil {
		return "", false, err
	}
	for _, algorithm := range algorithms {
		err := d.DDL().AlterAndRename(ctx, home, s.on(d, v.plainlyNamed(), trialTable), algorithm, trialTable, renamed)
		if !dialect.IsFromServer(err) {
			return algorithm, err == nil, cmp.Or(err, drop(ctx, home, renamed))
		}
	}
	return "", false, drop(ctx, home, trialTable)
}

func (def Definition) digest() string { return fmt.Sprintf("%x", sha256.Sum256([]byte(def.key()))) }

// applyInstant parks the tables, decides for the change, and alters them while the app waits.
func (a *alteration) applyInstant(ctx context.Context, change *catalog.InstantChange) error {
	if err := a.warnReaders(ctx); err != nil {
		return err
	}
	decided := false
	err := a.inPauses(ctx, a.rule.Name, nil, func(ctx context.Context, p *pause) error {
		if err := p.park(ctx); err != nil {
			return err
		}
		err := p.decide(ctx, func(s *catalog.State, t *catalog.TableState) {
			a.describe(s, t)
			t.Altering.Decided = change
		})
		if decided = err == nil; decided && p.alterParked(ctx) == nil {
			p.last = func(t *catalog.TableState) { t.Altering.Decided = nil }
		}
		return err
	})
	if !decided {
		return err
	}
	// From here on it only goes forwards. If the pause was not enough, the rest is done as any other process would do it.
	ctx, cancel := withGrace(ctx)
	defer cancel()
	for {
		if err := Rescue(ctx, a.fleet); !dialect.IsTransient(err) {
			return err
		}
		if err := fleet.Sleep(ctx, fleet.WatchInterval); err != nil {
			return err
		}
	}
}

func (p *pause) alterParked(ctx context.Context) error {
	ctx, cancel := withGrace(ctx)
	defer cancel()
	places := Places(p.catalog, p.table)
	progress := newTally(ctx, len(slices.Concat(places...)))
	return p.eachFence(ctx, func(database int, fence fleet.Fence) error {
		done := func(table string) { progress.add(fence.Database.Name, table) }
		return fence.Try(ctx, p.patience, func() error { return alterParked(ctx, p.fleet.Dialect, fence.Conn, p.table, places[database], done) })
	})
}

// alterParked makes a decided change in one database, the newest table first. One statement both alters a
// table and gives it its name, so it is done just once however many processes are at work.
func alterParked(ctx context.Context, d dialect.Dialect, conn *sql.Conn, t *catalog.Table, tables []string, done func(string)) error {
	change := t.Altering.Decided
	s := read(d, string(change.SQL))
	return d.DDL().Under(ctx, conn, change.Settings, func() error {
		for _, table := range slices.Backward(tables) {
			parked, text := catalog.FormerName(table), ""
			def, err := Define(ctx, d, conn, t.Rule, parked)
			if err == nil && def.digest() != change.Result {
				text = s.on(d, def, parked)
			}
			if err == nil {
				err = d.DDL().AlterAndRename(ctx, conn, text, change.Algorithm, parked, table)
			}
			if dialect.LacksAlgorithm(err) {
				// This table differs from an empty one in a way that its definition does not show.
				err = d.DDL().AlterAndRename(ctx, conn, text, "", parked, table)
			}
			if err != nil {
				if existing, _ := d.DDL().Tables(ctx, conn); existing.Find(table) == "" {
					return fmt.Errorf("%s: %w", table, err)
				}
			}
			done(table)
		}
		return nil
	})
}
