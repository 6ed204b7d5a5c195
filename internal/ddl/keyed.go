package ddl

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// KeyClient is the user's session, in which DDL that concerns foreign keys does the rest of its work.
type KeyClient interface {
	// Run runs a statement on logical tables. If it is DDL, it takes no heed of their keys. It returns the count of rows stored.
	Run(ctx context.Context, text string) (int64, error)
	// HasRows reports whether a logical query gives any.
	HasRows(ctx context.Context, query string) (bool, error)
	ChecksForeignKeys(context.Context) (bool, error)
	// HasOrphans reports whether a row lacks its parent under a key.
	HasOrphans(context.Context, catalog.ForeignKey) (bool, error)
}

// keyMode says how DDL treats foreign keys.
type keyMode uint8

const (
	strictKeys keyMode = iota
	lenientKeys
	untouchedKeys
)

// Leniently has the DDL of a context add foreign keys as a migration at an app's start must, where earlier releases left them out:
// for new writes only, whatever rows there are. One that cannot be enforced is left out; see Enforceable.
// A parent is dropped whatever refers to it, as GORM has it.
func Leniently(ctx context.Context) context.Context {
	return narrow(ctx, func(s *scope) { s.keys = lenientKeys })
}

// KeepKeys has the DDL of a context leave the catalog's foreign keys alone, as when a table gives way to a copy of itself.
func KeepKeys(ctx context.Context) context.Context {
	return narrow(ctx, func(s *scope) { s.keys = untouchedKeys })
}

// keyed is DDL that adds a foreign key which leads from or to a sharded table, or that names a table which has one. The keys go
// to the catalog, and what is left of the statement runs as it would without them.
type keyed struct {
	statement
	fleet   *fleet.Fleet
	client  KeyClient
	lenient bool
	// name is that of the first table, and added are the keys that it gets.
	name  string
	added []keyClause
	// checks is the session's foreign_key_checks.
	checks bool
}

// ReadKeyed returns nil for any other statement.
func ReadKeyed(ctx context.Context, f *fleet.Fleet, text string, client KeyClient) (*Compound, error) {
	k := keyed{statement: read(f.Dialect, text), fleet: f, client: client, lenient: scopeOf(ctx).keys == lenientKeys}
	definesView := k.verb == otherDDL && k.tokens.Has("VIEW") && f.Dialect.ForeignKeys().WritableViews != ""
	definesTrigger := k.verb == otherDDL && k.tokens.Has("TRIGGER") && f.Dialect.ForeignKeys().InsertTriggers != ""
	if len(k.tables) == 0 && !definesView && !definesTrigger || scopeOf(ctx).keys == untouchedKeys || k.at(0).IsAny("ANALYZE", "OPTIMIZE") {
		return nil, nil
	}
	cat, err := f.View.Reload(ctx)
	if err != nil {
		return nil, err
	}
	if definesTrigger && k.changesNewRows(cat) {
		return storingNothing(k.defineTrigger), nil
	} else if len(k.tables) == 0 && !definesView {
		return nil, nil
	}
	if definesView {
		if !slices.ContainsFunc(k.tokens, func(t sqltext.Token) bool {
			return t.IsName() && (cat.IsKeyedView(t.Unquoted()) || cat.HasKeys(t.Unquoted()) && cat.Table(t.Unquoted()) == nil)
		}) {
			return nil, nil
		}
		return storingNothing(k.defineView), nil
	}
	k.name = k.table(f.Dialect, k.tables[0])
	for _, clause := range k.keyClauses(f.Dialect) {
		if k.name != "" && (k.shards(ctx, k.name) || k.shards(ctx, clause.Parent)) {
			k.added = append(k.added, clause)
		}
	}
	if k.added == nil && !slices.ContainsFunc(k.tables, func(r reference) bool { return cat.HasKeys(k.table(f.Dialect, r)) }) {
		return nil, nil
	}
	if len(classify.Split(f.Dialect.Syntax, text)) > 1 {
		return nil, refusal.Schema.Errorf(k.name, "DDL that concerns a foreign key across databases must come alone; split it")
	}
	if err := MayChange(ctx); err != nil {
		return nil, err
	}
	return &Compound{Apply: k.apply}, nil
}

// defineView makes, changes or drops a view that may be one of the catalog's KeyedViews.
func (k keyed) defineView(ctx context.Context) error {
	if !k.at(0).Is("DROP") {
		if err := k.judgeNewView(ctx); err != nil {
			return err
		}
	}
	if _, err := k.client.Run(ctx, k.text); err != nil {
		return err
	}
	return changing(ctx, k.fleet, catalog.ReservedPrefix+"keyed_views", func(ctx context.Context, c *Coordinator) error {
		return c.refreshKeyedViews(ctx)
	})
}

func (k keyed) shards(ctx context.Context, table string) bool {
	_, sharded := ruleOf(ctx, k.fleet, table)
	return sharded
}

func (k keyed) catalog() *catalog.Catalog { return k.fleet.View.Catalog() }

func (k keyed) apply(ctx context.Context) (rows int64, err error) {
	if k.checks, err = k.client.ChecksForeignKeys(ctx); err != nil {
		return 0, err
	}
	var names []string
	for _, r := range append(k.renames(), k.tables...) {
		names = append(names, k.table(k.fleet.Dialect, r))
	}
	err = changingAll(ctx, k.fleet, names, func(ctx context.Context, all map[string]*Coordinator) (err error) {
		if err := k.judgeNewEnds(ctx, all[k.name].Home()); err != nil {
			return err
		}
		switch c := all[k.name]; {
		case k.verb == createTable:
			rows, err = k.create(ctx, c)
		case k.verb == dropTable:
			err = k.drop(ctx, c)
		case k.renames() != nil:
			err = k.rename(ctx, c)
		case k.verb == changeTable:
			err = (&keyedAlter{keyed: k, Coordinator: c}).apply(ctx)
		case k.at(0).Is("TRUNCATE"):
			err = k.truncate(ctx, c)
		default:
			_, err = k.client.Run(ctx, k.text)
		}
		return err
	})
	return rows, err
}

// exists reports whether there is a table of a name: a sharded one if one is declared, and else one at home.
func (k keyed) exists(ctx context.Context, c *Coordinator, table string) (bool, error) {
	if k.shards(ctx, table) {
		return k.catalog().Table(table) != nil, nil
	}
	existing, err := k.fleet.Dialect.DDL().Tables(ctx, c.Home())
	return existing.Find(table) != "", err
}

// creation is the CREATE TABLE with indexes in the place of its keys.
func (k keyed) creation() string {
	d := k.fleet.Dialect
	s := read(d, k.without(k.added))
	all, indexes := items(s), k.lacking(s.indexed())
	if len(all) == 0 || indexes == nil {
		return s.text
	}
	return s.splice(map[int]string{all[len(all)-1].first - 1: ", " + strings.Join(indexes, ", ") + ")"})
}

// lacking lists the indexes that a server would make for the new keys, beside those on some lists of columns.
func (k keyed) lacking(indexed [][]string) (clauses []string) {
	for _, key := range k.added {
		if k.fleet.Dialect.ForeignKeys().MakesIndex && k.honours(key) && !startsAny(indexed, key.Columns) {
			clauses, indexed = append(clauses, key.indexClause()), append(indexed, key.Columns)
		}
	}
	return clauses
}

// honours reports whether a server would make anything of a clause.
func (k keyed) honours(key keyClause) bool { return !key.inline || k.fleet.Dialect.HonoursInlineKeys() }

// create lists the keys first, so that the table is never there without them.
func (k keyed) create(ctx context.Context, c *Coordinator) (int64, error) {
	text := k.creation()
	switch exists, err := k.exists(ctx, c, k.name); {
	case err != nil:
		return 0, err
	case exists && k.at(1).Is("OR"):
		return 0, refusal.Schema.Errorf(k.name, "OR REPLACE would drop a table that has foreign keys across databases; drop it first")
	case exists:
		return k.client.Run(ctx, text)
	}
	keys, err := k.judgeParents(ctx, c)
	if err != nil {
		return 0, err
	}
	own := func(key catalog.ForeignKey) bool { return strings.EqualFold(key.Table, k.name) }
	if err := c.changeKeys(ctx, own, keys); err != nil {
		return 0, err
	}
	if err := k.announce(ctx, c, keys, false); err != nil {
		return 0, cmp.Or(err, c.undoKeys(ctx, own))
	}
	rows, err := k.client.Run(ctx, text)
	if k.lenient && dialect.IsUnfitIndex(err) { // a key holds without an index too, if slowly
		rows, err = k.client.Run(ctx, k.without(k.added))
	}
	if err != nil {
		if exists, failed := k.exists(ctx, c, k.name); failed == nil && !exists {
			_ = c.undoKeys(ctx, own) // the keys of a table that is not there do nothing
		}
		return 0, err
	}
	if err := k.judgeCreated(ctx, c, keys); err != nil {
		_, undone := k.client.Run(ctx, "DROP TABLE "+sqltext.Quote(k.name))
		return 0, cmp.Or(err, undone, c.undoKeys(ctx, own))
	}
	return rows, c.RefreshNativeKeys(ctx)
}

// judgeCreated judges the keys of a table that has just been made.
func (k keyed) judgeCreated(ctx context.Context, c *Coordinator, keys []catalog.ForeignKey) error {
	if len(keys) == 0 || !k.fleet.Dialect.ForeignKeys().Typed {
		return nil
	}
	child, err := readShape(ctx, k.fleet, c.Home(), k.name)
	if err != nil {
		return err
	}
	for _, key := range keys {
		err := k.judgeChild(ctx, c, key, child)
		if err != nil && k.leavesOut(err) {
			err = c.changeKeys(ctx, func(other catalog.ForeignKey) bool { return other.Same(key) }, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// leavesOut reports whether the statement goes on without a key that has been judged unfit.
func (k keyed) leavesOut(fault error) bool { return k.lenient && isUnfit(fault) }

// announce waits until every process enforces new keys, if there are rows that one which does not could make orphans.
func (k keyed) announce(ctx context.Context, c *Coordinator, keys []catalog.ForeignKey, childExists bool) error {
	for _, key := range keys {
		for _, table := range []string{key.Parent, key.Table} {
			if k.lenient || strings.EqualFold(table, k.name) && !childExists {
				continue
			}
			populated, err := k.exists(ctx, c, table)
			if populated {
				populated, err = k.client.HasRows(ctx, "SELECT 1 FROM "+sqltext.Quote(table)+" LIMIT 1")
			}
			if err != nil {
				return err
			} else if populated {
				return k.fleet.Freshness.Propagate(ctx)
			}
		}
	}
	return nil
}

// changeKeys removes the keys that match, and lists others. It leaves the catalog alone if that changes nothing.
func (c *Coordinator) changeKeys(ctx context.Context, remove func(catalog.ForeignKey) bool, add []catalog.ForeignKey) error {
	if len(add) == 0 && !slices.ContainsFunc(c.fleet.View.Catalog().ForeignKeys, remove) {
		return nil
	}
	return c.Update(ctx, func(s *catalog.State) {
		s.RemoveKeys(remove)
		s.ForeignKeys = append(s.ForeignKeys, add...)
	})
}

// undoKeys removes keys after a failure, which may be that the context has ended.
func (c *Coordinator) undoKeys(ctx context.Context, match func(catalog.ForeignKey) bool) error {
	graced, cancel := withGrace(ctx)
	defer cancel()
	_, err := c.fleet.View.Update(graced, func(s *catalog.State) error {
		s.RemoveKeys(match)
		return nil
	})
	return err
}

// referring lists the keys that lead to a table from others, which exist and are not among some.
func (k keyed) referring(ctx context.Context, c *Coordinator, table string, besides []string) (keys []catalog.ForeignKey, err error) {
	if exists, err := k.exists(ctx, c, table); !exists || !k.checks || k.lenient {
		return nil, err
	}
	for _, key := range k.catalog().KeysTo(table) {
		exists, err := k.exists(ctx, c, key.Table)
		if err != nil {
			return nil, err
		} else if exists && !hasName(besides, key.Table) {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

func (k keyed) drop(ctx context.Context, c *Coordinator) error {
	d := k.fleet.Dialect
	var names []string
	for _, r := range k.tables {
		names = append(names, k.table(d, r))
	}
	for _, name := range names {
		keys, err := k.referring(ctx, c, name, names)
		if keys != nil && d.ForeignKeys().DropDeletes {
			_, err = k.client.Run(ctx, "DELETE FROM "+sqltext.Quote(name))
		} else if keys != nil {
			err = d.KeyFault(dialect.DropsParent, name, keys[0].Name, keys[0].Table)
		}
		if err != nil {
			return err
		}
	}
	_, failure := k.client.Run(ctx, k.text)
	var gone []string
	for _, name := range names {
		if exists, err := k.exists(ctx, c, name); err != nil {
			return cmp.Or(failure, err)
		} else if !exists {
			gone = append(gone, name)
		}
	}
	// The catalog's new version also has every process forget the tables' definitions.
	return cmp.Or(failure, k.follow(ctx, c, func(s *catalog.State) {
		s.RemoveKeys(func(key catalog.ForeignKey) bool { return hasName(gone, key.Table) })
	}))
}

func (k keyed) truncate(ctx context.Context, c *Coordinator) error {
	d := k.fleet.Dialect
	keys, err := k.referring(ctx, c, k.name, []string{k.name})
	if keys != nil && !d.SQLite {
		return d.KeyFault(dialect.TruncatesParent, dialect.QualifiedName(d.Schema, keys[0].Table), keys[0].Clause())
	}
	if err == nil {
		_, err = k.client.Run(ctx, k.text)
	}
	return err
}

// rename has the keys follow tables at home. Those of a sharded table follow it in the catalog.
func (k keyed) rename(ctx context.Context, c *Coordinator) error {
	var pairs []map[string]string
	for pair := range slices.Chunk(k.renames(), 2) {
		from, to := k.table(k.fleet.Dialect, pair[0]), k.table(k.fleet.Dialect, pair[1])
		if k.catalog().Table(from) != nil {
			_, err := k.client.Run(ctx, k.text)
			return err
		} else if to == "" && k.catalog().HasKeys(from) {
			return refusal.Schema.Errorf(from, "it has foreign keys across databases, which hold in home's schema only; drop them first")
		}
		pairs = append(pairs, map[string]string{from: to})
	}
	if _, err := k.client.Run(ctx, k.text); err != nil {
		return err
	}
	err := k.follow(ctx, c, func(s *catalog.State) {
		for _, pair := range pairs {
			s.RenameInKeys(pair)
		}
	})
	if err != nil {
		return err
	}
	return unlessCancelled(ctx, k.fleet.Freshness.Propagate(ctx)) // or another process would not know the new names for those of keys
}

// follow brings the catalog into line with DDL that has run, and so outlasts its context.
func (k keyed) follow(ctx context.Context, c *Coordinator, change func(*catalog.State)) error {
	graced, cancel := withGrace(ctx)
	defer cancel()
	if err := c.Update(graced, change); err != nil {
		return fmt.Errorf("sharding: %s: the table has changed, but its foreign keys have not followed; drop them and add them again: %w",
			k.name, err)
	}
	return c.RefreshNativeKeys(graced)
}
