// Package ddl makes, changes and drops the physical tables of sharded tables.
//
// A statement is first tried on an empty copy, which shows both whether the result can be sharded and what a changed table looks
// like. One physical table, the sample, stands for the logical one and is the model for new periods. An alteration then changes
// all of them or none. Each definition has a generation of physical names, so a statement never meets two definitions:
//
//	orders_202612      before ALTER TABLE orders ADD note TEXT
//	orders_202612g2    after it. A statement that was planned before misses its table, and is planned again.
package ddl

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// WithRule declares a sharded table for the statements of a context, as the config would.
func WithRule(ctx context.Context, rule catalog.Rule) context.Context {
	return narrow(ctx, func(s *scope) { s.rule = &rule })
}

func declaredRules(ctx context.Context, f *fleet.Fleet) []catalog.Rule {
	if own := scopeOf(ctx).rule; own != nil {
		return append([]catalog.Rule{*own}, f.Rules...)
	}
	return slices.Clone(f.Rules)
}

// ruleOf is declaredRule, except that a table whose unique indexes are local stays so:
// only BuildIndexes and Reindex are meant to change that.
func ruleOf(ctx context.Context, f *fleet.Fleet, name string) (rule catalog.Rule, sharded bool) {
	rule, sharded = declaredRule(ctx, f, name)
	if t := f.View.Catalog().Table(name); t != nil && t.LocalUnique {
		rule.LocalUnique = true
	}
	return rule, sharded
}

// declaredRule prefers the catalog's rule, except that a declared one says whether unique indexes are local.
// Those that hold over the whole table stay so, or a process of an older deployment could weaken them.
func declaredRule(ctx context.Context, f *fleet.Fleet, name string) (rule catalog.Rule, sharded bool) {
	declared := declaredRules(ctx, f)
	if i := slices.IndexFunc(declared, func(r catalog.Rule) bool { return strings.EqualFold(r.Name, name) }); i >= 0 {
		rule, sharded = declared[i], true
	}
	cat := f.View.Catalog()
	if t := cat.Table(name); t != nil {
		stored := t.Rule
		local := slices.ContainsFunc(declared, func(r catalog.Rule) bool { return strings.EqualFold(r.Name, name) && r.LocalUnique })
		stays := !sharded || f.OneDatabase
		stored.LocalUnique = local && (!t.HasGlobalUnique() || stored.LocalUnique) || stored.LocalUnique && stays
		return stored, true
	}
	if cat.Unsharded(name) {
		return catalog.Rule{}, false
	}
	if dropped := cat.FindDropped(name); !sharded && dropped != nil && !dropped.Gone {
		return dropped.Rule, true
	}
	return rule, sharded
}

// Sample returns the physical table that stands for a logical one.
func Sample(s *fleet.Settings, t *catalog.Table) (*fleet.Database, string) {
	return s.Databases[catalog.Home], t.At(t.Slots() - 1)
}

// Change is a statement about a sharded table.
type Change struct {
	statement
	fleet *fleet.Fleet
	table string
	more  []statement // the indexes of a CREATE TABLE
	// settings are the SET statements of the user's connection.
	settings []session.Statement
}

// Read returns the change that a statement makes, or nil if it is not DDL on a sharded table.
func Read(ctx context.Context, f *fleet.Fleet, text string) (*Change, error) {
	s := read(f.Dialect, text)
	if s.verb == other || s.verb == otherDDL {
		return nil, nil
	}
	if err := MayChange(ctx); err != nil {
		return nil, err
	}
	cat, err := f.View.Reload(ctx)
	if err != nil {
		return nil, err
	}
	if s.index > 0 && len(s.tables) == 0 && f.Dialect.DDL().SharesIndexNames() {
		return findIndex(ctx, f, cat, s)
	}
	if err := s.refuseHalfAdopted(ctx, f, cat); err != nil {
		return nil, err
	}
	for _, r := range s.tables {
		rule, sharded := ruleOf(ctx, f, s.table(f.Dialect, r))
		switch {
		case !sharded:
		case s.verb == renameTable:
			return nil, refusal.Schema.Errorf(rule.Name, "%s", cannotRename)
		case len(s.tables) > 1, len(classify.Split(f.Dialect.Syntax, text)) > 1:
			return nil, refusal.Schema.Errorf(rule.Name, "DDL on a sharded table must be one statement about that table alone; split it")
		case s.unsupportedClause() != "":
			return nil, refusal.Schema.Errorf(rule.Name, "%s", s.unsupportedClause())
		case !f.Dialect.DDL().PrintsExactly() && s.roundsDefault():
			return nil, errInexact(rule.Name, "a FLOAT default of more than six digits")
		case s.removedRoutingColumn(rule) != "":
			return nil, refusal.Schema.Errorf(rule.Name, "rows are placed by %s, so it cannot be dropped or renamed; "+
				"copy them to a table with another rule", s.removedRoutingColumn(rule))
		default:
			return &Change{statement: s.markGlobal(f.Dialect, scopeOf(ctx).global), fleet: f, table: rule.Name}, nil
		}
	}
	return nil, nil
}

// refuseHalfAdopted keeps a migration from making an empty table in place of one that seems to be missing.
func (s statement) refuseHalfAdopted(ctx context.Context, f *fleet.Fleet, cat *catalog.Catalog) error {
	rules, err := f.View.HalfAdopted(ctx, cat)
	for _, rule := range rules {
		if slices.ContainsFunc(s.tables, func(r reference) bool { return strings.EqualFold(s.table(f.Dialect, r), rule.Name) }) {
			return refusal.Fleet.Errorf(rule.Name, "%w", fleet.ExplainHalfAdopted(rules))
		}
	}
	return err
}

// findIndex reads SQLite's DROP INDEX, which names no table. Half a CREATE INDEX
// may have left the index in any of the physical tables.
func findIndex(ctx context.Context, f *fleet.Fleet, cat *catalog.Catalog, s statement) (*Change, error) {
	members, err := f.View.Members()
	if err != nil {
		return nil, err
	}
	for _, t := range cat.Tables {
		for database, tables := range Places(cat, cat.Table(t.Name)) {
			for _, table := range tables {
				def, err := defineEither(ctx, f.Dialect, members[database].Admin, t.Rule, table)
				if err != nil {
					return nil, err
				}
				if def.hasIndex(s.at(s.index).Unquoted()) {
					return &Change{statement: s, fleet: f, table: t.Name}, nil
				}
			}
		}
	}
	return nil, nil
}

// Apply makes the change in every physical table.
func (ch *Change) Apply(ctx context.Context) error {
	if ch.putOff(ctx) || ch.verb == createTable && ch.conditional && builtDuringSplit(ctx, ch.fleet, ch.table) {
		return nil
	}
	return changing(ctx, ch.fleet, ch.table, func(ctx context.Context, c *Coordinator) error {
		if err := repeatSettings(ctx, c, ch.table, ch.settings); err != nil {
			return err
		}
		if err := ch.redeclare(ctx); err != nil {
			return err
		}
		t := ch.fleet.View.Catalog().Table(ch.table)
		switch {
		case ch.verb == createTable, ch.verb == dropTable:
			return beside(ctx, ch.fleet, func(ctx context.Context, _ *Coordinator) error { return ch.createOrDrop(ctx, c) })
		case t == nil:
			return fleet.NotCreated(ch.table)
		case ch.verb == changeTable:
			return c.alter(ctx, t.Name, editOf(ch.fleet.Dialect, ch.statement))
		case ch.at(0).Is("TRUNCATE"):
			return ch.truncate(ctx, c, t.Name)
		}
		return c.maintain(ctx, t.Name, ch.statement)
	})
}

func (ch *Change) createOrDrop(ctx context.Context, c *Coordinator) error {
	rule, _ := ruleOf(ctx, ch.fleet, ch.table)
	switch t := ch.fleet.View.Catalog().Table(ch.table); {
	case ch.verb == dropTable:
		return c.drop(ctx, ch.table, ch.conditional)
	case t == nil:
		return c.create(ctx, rule, append([]statement{ch.statement}, ch.more...)...)
	case ch.conditional:
		return errors.Join(c.extend(ctx, t), c.Indexes.build(ctx, rule, false))
	}
	return refusal.Schema.Errorf(rule.Name, "the table already exists; use IF NOT EXISTS, or ALTER TABLE")
}

// maintain runs ANALYZE or OPTIMIZE on each physical table. Its entry in the catalog keeps work on the whole fleet waiting.
func (c *Coordinator) maintain(ctx context.Context, name string, s statement) error {
	err := beside(ctx, c.fleet, func(ctx context.Context, _ *Coordinator) error { return c.begin(ctx, name, catalog.Alteration{}) })
	if err != nil {
		return err
	}
	cat := c.fleet.View.Catalog()
	t := cat.Table(name)
	return c.eachTable(ctx, t, allPlaces(cat, t), func(conn *sql.Conn, table string) error {
		return editOf(c.fleet.Dialect, s).apply(ctx, conn, table, Definition{rule: t.Rule})
	})
}

// Places lists the physical tables of a logical one, by database. Home's stand-ins are among them.
func Places(cat *catalog.Catalog, t *catalog.Table) [][]string {
	places := make([][]string, len(cat.Databases))
	for database := range places {
		if cat.Holds(t, catalog.Place{Database: database, Slot: catalog.Legacy}) {
			places[database] = []string{t.Legacy}
		}
		if cat.Active(database) {
			places[database] = append(places[database], t.Periods(t.First, t.Last)...)
		}
	}
	return places
}
