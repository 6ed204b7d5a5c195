package ddl

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// keyedAlter is an ALTER TABLE, or a CREATE or DROP INDEX, of a table that has or gets foreign keys.
// Whatever can fail for a key comes first. The rest of the statement then runs, and last the catalog follows it.
type keyedAlter struct {
	keyed
	*Coordinator
	// rest is the statement without its clauses for the catalog's keys, and dropped names those that it drops.
	rest    statement
	dropped []string
	// before and after are the table as it is, and as the rest will leave it.
	before, after shape
	// tried is unset if after is only taken to be the same.
	tried bool
}

// droppedKey is the name of the foreign key that a clause may drop, or empty.
func (c clause) droppedKey() string {
	if c.StartsWith("DROP", "FOREIGN", "KEY") || c.StartsWith("DROP", "CONSTRAINT") {
		return c.At(len(c.Tokens) - 1).Unquoted()
	}
	return ""
}

func (a *keyedAlter) dialect() dialect.Dialect { return a.keyed.fleet.Dialect }

func (a *keyedAlter) apply(ctx context.Context) (err error) {
	if a.before, err = readShape(ctx, a.keyed.fleet, a.Home(), a.name); err != nil {
		return err
	}
	a.rest = read(a.dialect(), a.without(a.added))
	if exists, err := a.exists(ctx, a.Coordinator, a.name); err != nil {
		return err
	} else if !exists {
		_, err = a.client.Run(ctx, a.rest.text+a.noChange())
		return err
	}
	a.takeDrops()
	keys, err := a.judgeParents(ctx, a.Coordinator)
	if err == nil {
		keys, err = a.judge(ctx, keys)
	}
	if err != nil {
		return err
	}
	early := a.beforehand(keys)
	isEarly := func(key catalog.ForeignKey) bool { return slices.ContainsFunc(early, key.Same) }
	if err = a.changeKeys(ctx, isEarly, early); err == nil {
		err = a.validate(ctx, early, keys)
	}
	var switched bool
	if err == nil {
		switched, err = a.runAndFollow(ctx, func(s *catalog.State) {
			s.RemoveKeys(func(key catalog.ForeignKey) bool {
				return a.drops(key) || isEarly(key) || slices.ContainsFunc(keys, key.Same)
			})
			for i, key := range s.ForeignKeys {
				s.ForeignKeys[i] = a.renamed(key)
			}
			s.ForeignKeys = append(s.ForeignKeys, keys...)
		})
	}
	switch {
	case err != nil && !switched && len(early) > 0:
		return cmp.Or(err, a.undoKeys(ctx, isEarly))
	case err != nil:
		return err
	}
	return a.announceChanges(ctx, slices.DeleteFunc(keys, func(key catalog.ForeignKey) bool { return !a.isNew(key) }))
}

// beforehand returns the new keys as they are listed until the table has changed: with its present columns, and
// names that are free. It leaves out those on columns that are yet to come.
func (a *keyedAlter) beforehand(keys []catalog.ForeignKey) (early []catalog.ForeignKey) {
	for _, key := range keys {
		if a.isNew(key) {
			continue
		}
		if hasName(a.dropped, key.Name) {
			key.Name = catalog.ReservedPrefix + key.Name
		}
		early = append(early, a.withColumns(key, func(name string) string {
			from, _ := a.rest.origin(name, a.before.columns)
			return from.Name
		}))
	}
	return early
}

// runAndFollow runs the rest and changes the catalog, which for a sharded table is one step.
// Switched reports that the table has changed, even if there is an error.
func (a *keyedAlter) runAndFollow(ctx context.Context, change func(*catalog.State)) (switched bool, err error) {
	var generation int
	err = a.runRest(narrow(ctx, func(s *scope) {
		s.atSwitch = func(s *catalog.State) {
			change(s)
			generation = s.Find(a.name).Generation
		}
	}))
	switch {
	case generation == 0 && err != nil:
		return false, err
	case generation == 0:
		return true, a.follow(ctx, a.Coordinator, change)
	}
	graced, cancel := withGrace(ctx)
	defer cancel()
	if err == nil {
		return true, a.RefreshNativeKeys(graced)
	}
	stored, unknown := a.keyed.fleet.View.Reload(graced)
	return unknown != nil || stored.Table(a.name) != nil && stored.Table(a.name).Generation >= generation, err
}

// announceChanges waits for the other processes if they could pass by a key: one that has come with its column, or
// one whose column at home has another name now. A sharded table's new physical names tell its own writers at once.
func (a *keyedAlter) announceChanges(ctx context.Context, late []catalog.ForeignKey) error {
	renamesKey := func(c clause) bool {
		column, name := c.takesAway()
		has := func(key catalog.ForeignKey) bool { return hasName(a.ownColumns(key), name) }
		return !strings.EqualFold(column, name) && slices.ContainsFunc(a.catalog().ForeignKeys, has)
	}
	if a.catalog().Table(a.name) == nil && slices.ContainsFunc(a.rest.clauses(), renamesKey) {
		return unlessCancelled(ctx, a.keyed.fleet.Freshness.Propagate(ctx))
	}
	return unlessCancelled(ctx, a.announce(ctx, a.Coordinator, late, true))
}

// noChange completes a statement that has no clause left, so that it still fails for a table that does not exist.
func (a *keyedAlter) noChange() string {
	if a.index == 0 && a.rest.clauses() == nil {
		return " DROP COLUMN " + sqltext.Quote(catalog.ReservedPrefix+"none")
	}
	return ""
}

// takeDrops takes from the rest the clauses that drop keys of the catalog.
func (a *keyedAlter) takeDrops() {
	removed := map[int]string{}
	for _, c := range a.rest.clauses() {
		name := c.droppedKey()
		if a.index == 0 && slices.ContainsFunc(a.catalog().KeysFrom(a.name), catalog.ForeignKey{Name: name, Table: a.name}.Same) {
			first := slices.Index(a.rest.tokens, c.At(0))
			a.rest.remove(removed, reference{first, first + len(c.Tokens) - 1}, true)
			a.dropped = append(a.dropped, name)
		}
	}
	a.rest = read(a.dialect(), a.rest.splice(removed))
}

func (a *keyedAlter) drops(key catalog.ForeignKey) bool {
	return !key.Native && strings.EqualFold(key.Table, a.name) && hasName(a.dropped, key.Name)
}

// ownColumns lists those columns of a key that are the table's, at either end.
func (a *keyedAlter) ownColumns(key catalog.ForeignKey) (columns []string) {
	a.withColumns(key, func(name string) string {
		columns = append(columns, name)
		return name
	})
	return columns
}

// withColumns is a key with other names for those.
func (a *keyedAlter) withColumns(key catalog.ForeignKey, rename func(string) string) catalog.ForeignKey {
	all := func(table string, columns []string) []string {
		renamed := slices.Clone(columns)
		for i := 0; i < len(columns) && strings.EqualFold(table, a.name); i++ {
			renamed[i] = rename(columns[i])
		}
		return renamed
	}
	key.Columns, key.References = all(key.Table, key.Columns), all(key.Parent, key.References)
	return key
}

// isNew reports whether the statement adds one of the columns of a key, or may change its values.
func (a *keyedAlter) isNew(key catalog.ForeignKey) bool {
	return slices.ContainsFunc(a.ownColumns(key), func(name string) bool { return !a.keepsValues(name) })
}

// keepsValues takes a column by its name after the statement.
func (a *keyedAlter) keepsValues(name string) bool {
	from, kept := a.rest.origin(name, a.before.columns)
	to, known := a.after.column(name)
	return kept && (!a.tried || !known || to.HoldsAllOf(from))
}

// newName is that of a column after the statement, or empty if it is dropped.
func (a *keyedAlter) newName(name string) string {
	for _, c := range a.rest.clauses() {
		if column, newName := c.takesAway(); column != "" && strings.EqualFold(column, name) {
			return newName
		}
	}
	return name
}

// renamed is a key with the new names of its columns.
func (a *keyedAlter) renamed(key catalog.ForeignKey) catalog.ForeignKey {
	return a.withColumns(key, a.newName)
}

// dropsIndex reports a clause that drops an index. DROP CONSTRAINT may name a unique one.
func (a *keyedAlter) dropsIndex(c clause) bool {
	isNamed := func(u dialect.Unique) bool { return strings.EqualFold(u.Name, c.droppedKey()) }
	return c.At(0).Is("DROP") &&
		(c.At(1).IsAny("INDEX", "KEY", "PRIMARY") || c.At(1).Is("CONSTRAINT") && slices.ContainsFunc(a.before.uniques, isNamed))
}

// runRest runs what is left of the statement, with the indexes that the new keys need.
func (a *keyedAlter) runRest(ctx context.Context) error {
	text, clauses := a.rest.text, len(a.rest.clauses())
	if a.added != nil && a.dialect().ForeignKeys().MakesIndex {
		indexed, err := a.indexesOf(ctx, physicalName(a.keyed.fleet, a.name))
		if err != nil {
			return err
		}
		for _, columns := range indexed {
			for i, name := range columns {
				columns[i] = a.newName(name)
			}
		}
		text = a.rest.source(0, a.rest.end()-1)
		for _, index := range a.lacking(append(indexed, a.rest.indexed()...)) {
			if a.rest.end() > a.rest.tables[0].last+1 || clauses > 0 {
				text += ","
			}
			text, clauses = text+" ADD "+index, clauses+1
		}
	}
	if clauses == 0 && a.index == 0 && (a.added != nil || a.dropped != nil) {
		return nil
	}
	_, err := a.client.Run(ctx, text)
	if a.lenient && dialect.IsUnfitIndex(err) && a.added != nil && a.rest.clauses() == nil {
		return nil // a key holds without an index too, if slowly
	}
	return err
}
