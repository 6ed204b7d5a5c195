package ddl

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/job"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Splitter makes and drops the tables that a split needs: the copies in its targets, and home's stand-ins.
type Splitter struct{ *job.Lock }

// settle ends the latest attempt to switch, whichever way that has gone.
func (sp Splitter) settle(ctx context.Context) error {
	cat := sp.Fleet.View.Catalog()
	switch split := cat.Split; {
	case split == nil || split.Attempt == 0:
		return nil
	case split.Switched:
		return sp.completeStandIns(ctx, cat)
	}
	// The source's lock waits out the RENAME of a splitter that has died.
	return sp.On(ctx, sp.Fleet.Named(cat.Split.From), func(*sql.Conn) error { return sp.Fleet.View.LiftFence(ctx, cat) })
}

// PrepareTarget gives a target of a split the tables that it will hold, as the source defines them. It keeps
// the rows that an earlier run has copied, unless their table has since been altered, renamed or dropped.
// It leaves alone the tables that this run is filling, even if the target's server prints them otherwise.
func (sp Splitter) PrepareTarget(ctx context.Context, after *catalog.Catalog, target *fleet.Database, filling []string) error {
	cat, d := sp.Fleet.View.Catalog(), sp.Fleet.Dialect
	source, err := sp.Conn(ctx, sp.Fleet.Named(cat.Split.From))
	if err != nil {
		return err
	}
	return sp.On(ctx, target, func(conn *sql.Conn) error {
		if err := sp.Fleet.Membership.Enroll(ctx, target); err != nil {
			return err
		}
		holdings := after.Holdings(after.Index(target.Name))
		err := dropEach(ctx, d, conn, func(name string) bool {
			wanted := slices.ContainsFunc(holdings, func(h catalog.Holding) bool { return strings.EqualFold(h.Name, name) })
			return !wanted && !fleet.IsMemberTable(name) && isCopy(cat, name)
		})
		if err != nil {
			return err
		}
		for _, h := range holdings {
			if slices.Contains(filling, h.Name) {
				continue
			}
			if h.Name == catalog.LocatorTable {
				_, err = conn.ExecContext(ctx, sp.Fleet.Locators.CreateTable())
			} else {
				err = copyDefinition(ctx, d, source, conn, SourceName(cat, h), h)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", h.Name, err)
			}
		}
		return nil
	})
}

// SourceName is what the source of a split calls a table of a target.
func SourceName(before *catalog.Catalog, h catalog.Holding) string {
	if h.Table == nil || h.Directory >= 0 {
		return h.Name
	}
	return before.Table(h.Table.Name).At(h.Slot)
}

func copyDefinition(ctx context.Context, d dialect.Dialect, source, target *sql.Conn, name string, h catalog.Holding) error {
	if h.Table == nil {
		return index.CreateDisplaced(ctx, d, target)
	}
	rule := h.Table.Rule
	if h.Directory >= 0 {
		rule = catalog.Rule{Name: h.Name}
	}
	def, err := Define(ctx, d, source, rule, name)
	if err != nil {
		return err
	}
	switch found, err := Define(ctx, d, target, rule, h.Name); {
	case dialect.IsMissingTable(err):
	case err != nil || found.key() == def.key():
		return err
	default:
		if err := drop(ctx, target, h.Name); err != nil {
			return err
		}
	}
	return def.create(ctx, target, h.Name)
}

// ClearTarget drops all that a split has made in a database. It leaves alone one that the split has never written to.
func (sp Splitter) ClearTarget(ctx context.Context, target *fleet.Database) error {
	if enrolled, err := sp.Fleet.Membership.IsEnrolled(ctx, target); err != nil {
		return fmt.Errorf("database %s: %w", target.Name, err)
	} else if !enrolled {
		return nil
	}
	return sp.On(ctx, target, func(conn *sql.Conn) error {
		copied := func(name string) bool { return isCopy(sp.Fleet.View.Catalog(), name) && !fleet.IsMemberTable(name) }
		if err := dropEach(ctx, sp.Fleet.Dialect, conn, copied); err != nil {
			return err
		}
		return dropEach(ctx, sp.Fleet.Dialect, conn, fleet.IsMemberTable) // last, so that a rerun still knows the database
	})
}

// isCopy reports whether a table in a target, which was empty at the start, is one that a split would make.
func isCopy(cat *catalog.Catalog, name string) bool {
	stem := name[:max(0, strings.LastIndexByte(name, '_'))]
	had := func(old catalog.Dropped) bool { return strings.EqualFold(old.Stem(), stem) }
	return catalog.Reserved(name) || cat.ByStem(stem) != nil || slices.ContainsFunc(cat.Dropped, had)
}

func dropEach(ctx context.Context, d dialect.Dialect, conn *sql.Conn, unwanted func(table string) bool) error {
	existing, err := d.DDL().Tables(ctx, conn)
	for _, name := range existing {
		if err == nil && unwanted(name) {
			err = drop(ctx, conn, name)
		}
	}
	return err
}

// TryPrivileges does to a table of its own what a split does to those of its source and targets.
func (sp Splitter) TryPrivileges(ctx context.Context, d *fleet.Database) error {
	table, renamed := sqltext.Quote(trialTable), sqltext.Quote(trialTable+"2")
	return sp.On(ctx, d, func(conn *sql.Conn) (err error) {
		clean := "DROP TABLE IF EXISTS " + table + ", " + renamed
		for _, statement := range []string{
			clean, "CREATE TABLE " + table + " (id INT PRIMARY KEY)", "REPLACE INTO " + table + " VALUES (1)",
			"UPDATE " + table + " SET id = id + 1", "LOCK TABLES " + table + " WRITE", "UNLOCK TABLES",
			"RENAME TABLE " + table + " TO " + renamed,
		} {
			if _, err = conn.ExecContext(ctx, statement); err != nil {
				break
			}
		}
		if _, failed := conn.ExecContext(ctx, clean); err == nil {
			err = failed
		}
		return err
	})
}
