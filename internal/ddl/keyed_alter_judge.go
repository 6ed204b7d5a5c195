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

// judge fails if the statement would leave a key unfit. It returns those of the new keys that are to be listed.
func (a *keyedAlter) judge(ctx context.Context, keys []catalog.ForeignKey) (fit []catalog.ForeignKey, err error) {
	if slices.ContainsFunc(a.rest.clauses(), func(c clause) bool {
		return c.At(0).Is("RENAME") && !c.At(1).IsAny("COLUMN", "INDEX", "KEY") && !c.At(2).Is("TO")
	}) {
		return nil, refusal.Schema.Errorf(a.name, "a table with foreign keys across databases is renamed by a statement that does nothing else; "+
			"send RENAME TABLE a TO b")
	}
	if slices.ContainsFunc(a.rest.clauses(), func(c clause) bool { return !c.At(0).Is("ADD") && c.Has(".") && !c.Has("REFERENCES") }) {
		return nil, refusal.Schema.Errorf(a.name, "a table with foreign keys across databases takes no qualified column names; "+
			"leave the table's name out")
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
		if !a.dialect().ForeignKeys().Typed && slices.ContainsFunc(a.ownColumns(key), func(name string) bool {
			_, untouched := a.before.column(name)
			return !untouched || !a.keepsValues(name)
		}) {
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
		if !c.At(1).IsAny("FOREIGN", "CHECK", "CONSTRAINT") && !c.Has("REFERENCES") || c.At(0).Is("ADD") && c.Has("UNIQUE", "PRIMARY") ||
			a.dropsIndex(c) {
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
			a.tried = true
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
	dropped := slices.IndexFunc(a.rest.clauses(), a.dropsIndex)
	switch {
	case err != nil || child.columns == nil:
		return err
	case dropped >= 0 && (own && !startsAny(indexed, key.Columns) || parent.columns != nil && parent.identifying(key.References) == ""):
		c := a.rest.clauses()[dropped]
		return d.KeyFault(dialect.DropsIndex, strings.Replace(c.At(len(c.Tokens)-1).Unquoted(), "KEY", "PRIMARY", 1))
	case !a.checks:
		return nil // which is how the two ends of a key are changed, one after the other
	}
	if err := judgeKey(d, key, child, parent, false); err != nil {
		return err
	}
	for _, name := range a.ownColumns(key) {
		switch {
		case a.keepsValues(name):
		case own && hasName(key.Columns, name):
			return d.KeyFault(dialect.ChangesColumn, name, key.Name)
		default:
			return d.KeyFault(dialect.ChangesReference, name, key.Name, key.Table)
		}
	}
	return nil
}

// validate fails if a row lacks its parent under a new key, once no process can store such a row any more.
// Early are those of the keys that are listed.
func (a *keyedAlter) validate(ctx context.Context, early, keys []catalog.ForeignKey) error {
	if err := a.announce(ctx, a.Coordinator, early, true); err != nil || a.lenient || !a.checks {
		return err
	}
	for _, key := range early {
		if orphans, err := a.client.HasOrphans(ctx, key); err != nil {
			return err
		} else if orphans {
			key.Name = strings.TrimPrefix(key.Name, catalog.ReservedPrefix)
			return a.dialect().KeyViolation(dialect.NoParent, key.Table, a.renamed(key).Printed(a.dialect()))
		}
	}
	for _, key := range keys {
		if !a.isNew(key) || slices.ContainsFunc(key.Columns, a.startsNull) {
			continue
		}
		if populated, err := a.client.HasRows(ctx, "SELECT 1 FROM "+sqltext.Quote(a.name)+" LIMIT 1"); err != nil {
			return err
		} else if populated {
			return refusal.Schema.Errorf(a.name, "the rows that are there would get values for the foreign key %s, which cannot be checked "+
				"beforehand; change the columns first, and add the key with another statement", key.Name)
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
