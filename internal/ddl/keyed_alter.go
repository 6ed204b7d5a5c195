package ddl

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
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
	// A key on a column that is yet to come, or of a name that is yet to be free, is listed afterwards.
	early := slices.DeleteFunc(slices.Clone(keys), func(key catalog.ForeignKey) bool { return a.isNew(key) || hasName(a.dropped, key.Name) })
	isEarly := func(key catalog.ForeignKey) bool { return slices.ContainsFunc(early, key.Same) }
	if err = a.changeKeys(ctx, isEarly, early); err == nil {
		err = a.validate(ctx, keys)
	}
	var followed bool
	follow := func(s *catalog.State) {
		s.RemoveKeys(func(key catalog.ForeignKey) bool { return a.drops(key) || slices.ContainsFunc(keys, key.Same) })
		for i, key := range s.ForeignKeys {
			s.ForeignKeys[i] = a.renamed(key)
		}
		s.ForeignKeys, followed = append(s.ForeignKeys, keys...), true
	}
	if err == nil {
		err = a.runRest(narrow(ctx, func(s *scope) { s.atSwitch = follow }))
	}
	if err != nil && len(early) > 0 {
		return cmp.Or(err, a.undoKeys(ctx, isEarly))
	} else if err != nil {
		return err
	}
	if followed {
		graced, cancel := withGrace(ctx)
		defer cancel()
		return a.RefreshNativeKeys(graced)
	}
	return a.follow(ctx, a.Coordinator, follow)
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

// isNew reports whether the statement adds one of the columns of a key.
func (a *keyedAlter) isNew(key catalog.ForeignKey) bool {
	columns := key.Columns
	if strings.EqualFold(key.Parent, a.name) {
		columns = slices.Concat(columns, key.References)
	}
	return slices.ContainsFunc(columns, func(name string) bool {
		from, kept := a.rest.origin(name, a.before.columns)
		return !kept || !strings.EqualFold(from.Name, name)
	})
}

// renamed is a key with the names that its columns have after the statement. That of a column which is dropped is empty.
func (a *keyedAlter) renamed(key catalog.ForeignKey) catalog.ForeignKey {
	rename := func(table string, columns []string) []string {
		renamed := slices.Clone(columns)
		for _, c := range a.rest.clauses() {
			column, newName := c.takesAway()
			if i := slices.IndexFunc(columns, func(name string) bool { return strings.EqualFold(name, column) }); i >= 0 &&
				a.index == 0 && strings.EqualFold(table, a.name) {
				renamed[i] = newName
			}
		}
		return renamed
	}
	key.Columns, key.References = rename(key.Table, key.Columns), rename(key.Parent, key.References)
	return key
}

// judge fails if the statement would leave a key unfit. It returns those of the new keys that are to be listed.
func (a *keyedAlter) judge(ctx context.Context, keys []catalog.ForeignKey) (fit []catalog.ForeignKey, err error) {
	if slices.ContainsFunc(a.rest.clauses(), func(c clause) bool {
		return c.At(0).Is("RENAME") && !c.At(1).IsAny("COLUMN", "INDEX", "KEY") && !c.At(2).Is("TO")
	}) {
		return nil, refusal.Schema.Errorf(a.name, "a table with foreign keys across databases is renamed by a statement that does nothing else; "+
			"send RENAME TABLE a TO b")
	}
	indexed, err := a.try(ctx, len(keys) > 0)
	if err != nil {
		return nil, err
	}
	for _, key := range a.catalog().ForeignKeys {
		if own := strings.EqualFold(key.Table, a.name); !key.Native && !a.drops(key) && (own || strings.EqualFold(key.Parent, a.name)) {
			if err := a.judgeKept(ctx, key, indexed); err != nil {
				return nil, err
			}
		}
	}
	for _, key := range keys {
		if a.isNew(key) && !a.dialect().ForeignKeys().Typed {
			fit = append(fit, key)
		} else if err := a.judgeChild(ctx, a.Coordinator, key, a.after); err == nil {
			fit = append(fit, key)
		} else if !a.leavesOut(err) {
			return nil, err
		}
	}
	return fit, nil
}

// try finds the shape that the table will have, on an empty copy. If its indexes may change, it returns their columns.
func (a *keyedAlter) try(ctx context.Context, adds bool) (indexed [][]string, err error) {
	f, d := a.keyed.fleet, a.dialect()
	var clauses []string
	matters := false
	for _, c := range a.rest.clauses() {
		if !c.At(1).IsAny("FOREIGN", "CHECK", "CONSTRAINT") && !c.Has("REFERENCES") || c.At(0).Is("ADD") && c.Has("UNIQUE", "PRIMARY") {
			clauses = append(clauses, c.text)
			matters = matters || adds || !a.lenient && c.At(0).IsAny("DROP", "MODIFY", "CHANGE", "CONVERT")
		}
	}
	if a.after = a.before; !matters || !d.ForeignKeys().Typed {
		return nil, nil
	}
	err = beside(ctx, f, func(ctx context.Context, _ *Coordinator) (err error) {
		home := a.Home()
		defer func() { err = cmp.Or(err, drop(ctx, home, trialTable)) }()
		for _, text := range []string{
			"DROP TABLE IF EXISTS " + trialTable, "CREATE TABLE " + trialTable + " LIKE " + sqltext.Quote(physicalName(f, a.name)),
			"ALTER TABLE " + trialTable + " " + strings.Join(clauses, ", "),
		} {
			if _, err := home.ExecContext(ctx, text); err != nil {
				return namesOf(a.name, trialTable).inError(d, err)
			}
		}
		if a.after, err = readShapeAs(ctx, f, home, a.name, trialTable); err == nil {
			indexed, err = a.indexesOf(ctx, trialTable)
		}
		return err
	})
	if !adds && dialect.IsFromServer(err) {
		return nil, nil // the statement itself will say what is wrong
	}
	return indexed, err
}

func (a *keyedAlter) indexesOf(ctx context.Context, physical string) ([][]string, error) {
	texts, err := a.dialect().DDL().Definition(ctx, a.Home(), physical)
	if err != nil {
		return nil, err
	}
	return append(read(a.dialect().Printed(), texts[0]).indexed(), nil), nil // never nil
}

// judgeKept judges a key that the table has already, at either end. Indexed is nil unless the statement was tried.
func (a *keyedAlter) judgeKept(ctx context.Context, old catalog.ForeignKey, indexed [][]string) (err error) {
	d, key, own := a.dialect(), a.renamed(old), strings.EqualFold(old.Table, a.name)
	if i := slices.Index(key.Columns, ""); i >= 0 {
		return d.KeyFault(dialect.DropsColumn, old.Columns[i], key.Name)
	} else if i := slices.Index(key.References, ""); i >= 0 {
		return d.KeyFault(dialect.DropsReference, old.References[i], key.Name, key.Table)
	} else if indexed == nil {
		return nil
	}
	child, parent := a.after, a.after
	if !own {
		child, err = readShape(ctx, a.keyed.fleet, a.Home(), key.Table)
	} else if !strings.EqualFold(key.Parent, a.name) {
		parent, err = readShape(ctx, a.keyed.fleet, a.Home(), key.Parent)
	}
	dropped := slices.IndexFunc(a.rest.clauses(), func(c clause) bool {
		return c.At(0).Is("DROP") && c.At(1).IsAny("INDEX", "KEY", "PRIMARY")
	})
	switch {
	case err != nil || child.columns == nil:
		return err
	case dropped >= 0 && (own && !startsAny(indexed, key.Columns) || parent.columns != nil && parent.identifying(key.References) == ""):
		c := a.rest.clauses()[dropped]
		return d.KeyFault(dialect.DropsIndex, strings.Replace(c.At(len(c.Tokens)-1).Unquoted(), "KEY", "PRIMARY", 1))
	case !a.checks:
		return nil // which is how the two ends of a key are changed, one after the other
	}
	return judgeKey(d, key, child, parent, false)
}

// validate fails if a row lacks its parent under a new key, once no process can store such a row any more.
func (a *keyedAlter) validate(ctx context.Context, keys []catalog.ForeignKey) error {
	if err := a.announce(ctx, a.Coordinator, keys, true); err != nil || a.lenient || !a.checks {
		return err
	}
	for _, key := range keys {
		var orphans bool
		var err error
		if !a.isNew(key) {
			orphans, err = a.client.HasOrphans(ctx, key)
		} else if !slices.ContainsFunc(key.Columns, a.startsNull) {
			if orphans, err = a.client.HasRows(ctx, "SELECT 1 FROM "+sqltext.Quote(a.name)+" LIMIT 1"); orphans {
				return refusal.Schema.Errorf(a.name, "the rows that are there would get values for the foreign key %s, which cannot be checked "+
					"beforehand; change the columns first, and add the key with another statement", key.Name)
			}
		}
		if err != nil {
			return err
		} else if orphans {
			return a.dialect().KeyViolation(dialect.NoParent, key.Table, key.Printed(a.dialect()))
		}
	}
	return nil
}

// startsNull reports whether a column is new, and NULL in the rows that are there.
func (a *keyedAlter) startsNull(name string) bool {
	if _, kept := a.rest.origin(name, a.before.columns); kept {
		return false
	}
	if c, tried := a.after.column(name); tried {
		return c.Nullable && !c.HasDefault
	}
	return !a.rest.tokens.Has("DEFAULT")
}

// runRest runs what is left of the statement, with the indexes that the new keys need.
func (a *keyedAlter) runRest(ctx context.Context) error {
	text, clauses := a.rest.text, len(a.rest.clauses())
	if a.added != nil && a.dialect().ForeignKeys().MakesIndex {
		indexed, err := a.indexesOf(ctx, physicalName(a.keyed.fleet, a.name))
		if err != nil {
			return err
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
