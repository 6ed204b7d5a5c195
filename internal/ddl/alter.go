package ddl

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// alteration is one change to the definition of a logical table. It runs under the table's lock, and takes the fleet's
// only to plan and to switch. It goes one of three ways:
//
//	ADD INDEX (paid)           in place, table by table: no statement sees it, and it can be undone
//	ADD COLUMN note TEXT       instant: behind the fence, and only forwards once decided
//	MODIFY amount TINYINT      a rebuild: the rows are copied while the app uses them, and one switch ends it
type alteration struct {
	*Coordinator
	rule catalog.Rule
	edit edit

	variants variants
	sample   *variant
	result   outcome
	// indexes are those of the result. Kept are the directories among theirs that are in use, and stay right.
	indexes []catalog.Index
	kept    []string
	// variables are the session's, with one time for all tables.
	variables map[string]string
}

// alter makes a change to every physical table of a logical one, or to none.
func (c *Coordinator) alter(ctx context.Context, name string, e edit) error {
	var run func(context.Context) error
	err := beside(ctx, c.fleet, func(ctx context.Context, _ *Coordinator) (err error) {
		if c.fleet.View.Catalog().Table(name) == nil {
			return fleet.NotCreated(name)
		}
		run, err = (&alteration{Coordinator: c, rule: c.ruleAfter(ctx, name), edit: e}).plan(ctx)
		return err
	})
	if err != nil || run == nil {
		return err
	}
	return run(ctx)
}

// ruleAfter is ruleOf, except that once no local unique index is left, the next one is as declared.
func (c *Coordinator) ruleAfter(ctx context.Context, name string) catalog.Rule {
	rule, _ := ruleOf(ctx, c.fleet, name)
	if declared, _ := declaredRule(ctx, c.fleet, name); declared != rule {
		if indexes, err := c.Indexes.wanted(ctx, declared); err == nil && !(catalog.TableState{Indexes: indexes}).HasGlobalUnique() {
			return declared
		}
	}
	return rule
}

func (a *alteration) table() *catalog.Table { return a.fleet.View.Catalog().Table(a.rule.Name) }

// plan tries the change on empty copies, chooses its way and enters it in the catalog. It returns nil if no table must change.
func (a *alteration) plan(ctx context.Context) (run func(context.Context) error, err error) {
	if err := a.readVariants(ctx); err != nil {
		return nil, err
	}
	if err := a.tryVariants(ctx); err != nil {
		return nil, a.resume(ctx, err)
	}
	if err := a.guardKey(ctx); err != nil {
		return nil, err
	}
	if err := a.judgeVariants(); err != nil {
		return nil, err
	}
	if len(a.unfinished()) == 0 {
		return nil, a.record(ctx)
	}
	if added := a.addedIndexes(); added != nil {
		return a.addInPlace, a.begin(ctx, a.rule.Name, catalog.Alteration{Indexes: added})
	}
	if err := checkRoom(a.table().TableState, a.table().Generation+3); err != nil {
		return nil, err
	}
	if err := a.placeIndexes(ctx); err != nil {
		return nil, err
	}
	if a.variables, err = a.fleet.Dialect.DDL().Variables(ctx, a.Home()); err != nil {
		return nil, err
	}
	instant, err := a.asInstant(ctx)
	if err != nil {
		return nil, err
	}
	leftovers := slices.Concat(a.table().Directories(), catalog.TableState{Indexes: a.indexes}.Directories())
	if instant != nil {
		run = func(ctx context.Context) error { return a.applyInstant(ctx, instant) }
		return run, a.begin(ctx, a.rule.Name, catalog.Alteration{Leftovers: leftovers, Switching: true})
	}
	r, err := newRebuild(a)
	if err != nil {
		return nil, err
	}
	return r.run, a.begin(ctx, a.rule.Name, catalog.Alteration{Leftovers: append(leftovers, r.log, r.stage)})
}

// begin enters an alteration in the catalog, under the fleet's lock.
func (c *Coordinator) begin(ctx context.Context, name string, entry catalog.Alteration) error {
	if c.fleet.View.Catalog().Table(name) == nil {
		return fleet.NotCreated(name)
	}
	return c.Update(ctx, func(s *catalog.State) { s.Find(name).Altering = &entry })
}

// describe gives the catalog's entry what follows from the new definition.
func (a *alteration) describe(s *catalog.State, t *catalog.TableState) {
	t.LocalUnique, t.KeyType = a.rule.LocalUnique, a.result.keyType
	s.SetIndexes(t, a.indexes)
}

// record brings the catalog and the directories into line with a definition that an earlier release has given every table.
func (a *alteration) record(ctx context.Context) error {
	t := a.table()
	if t.KeyType != a.result.keyType {
		if err := a.Update(ctx, func(s *catalog.State) { s.Find(t.Name).KeyType = a.result.keyType }); err != nil {
			return err
		}
	}
	if a.result.indexes == nil && t.Indexes == nil && a.rule.LocalUnique == t.LocalUnique {
		return nil
	}
	return a.Indexes.build(ctx, a.rule, false)
}

// resume takes a change that fails for having been made already as the wish to finish its directories, if they need it.
func (a *alteration) resume(ctx context.Context, failure error) error {
	if !dialect.IsAlreadyDone(failure) {
		return failure
	}
	t := a.table()
	indexes, err := a.Indexes.wanted(ctx, a.rule)
	if _, unused := keepDirectories(indexes, t.Indexes, false); err != nil || len(unused) == 0 && Unbuilt(t, indexes) == nil {
		return failure
	}
	return a.Indexes.build(ctx, a.rule, false)
}

func (a *alteration) guardKey(ctx context.Context) error {
	t := a.table()
	if err := checkKeyChange(t.Rule, t.KeyType, a.result.keyType); err != nil || a.result.keyType == t.KeyType {
		return err
	}
	// Otherwise NOT NULL would turn a NULL key into 0, which belongs in one database only.
	return a.EachMember(ctx, func(_ int, conn *sql.Conn) error {
		_, err := conn.ExecContext(ctx, a.fleet.Dialect.DDL().Strictly())
		return err
	})
}

// placeIndexes gives each unique index of the result a directory: one that is in use, if its entries stay as they are, or a new one.
func (a *alteration) placeIndexes(ctx context.Context) (err error) {
	t := a.table()
	next := t.TableState
	next.KeyType = a.result.keyType
	if a.indexes, err = a.Indexes.place(ctx, next, a.result.indexes); err != nil {
		return err
	}
	for i := range a.indexes {
		index := &a.indexes[i]
		if index.Directory == "" {
			continue
		}
		index.Ready = true
		serves := func(old catalog.Index) bool {
			return !slices.Contains(a.kept, old.Directory) && a.keepsEntries(old, *index)
		}
		if at := slices.IndexFunc(t.Indexes, serves); at >= 0 {
			index.Inherit(t.Indexes[at])
			a.kept = append(a.kept, index.Directory)
		} else if slices.Contains(t.Directories(), index.Directory) {
			index.Directory = directoryName(*index, t.Stem(), index.Directory, t.Generation)
		}
	}
	return nil
}

// keepsEntries reports whether every row has the same entry in an index of the result as in one that is ready now.
func (a *alteration) keepsEntries(old, next catalog.Index) bool {
	if !old.Ready || len(old.Columns) != len(next.Columns) || len(old.Parts) != len(next.Parts) || !a.edit.every(clause.understood) {
		return false
	}
	next.Parts = slices.Clone(next.Parts)
	for _, v := range a.unfinished() {
		for i, c := range next.Columns {
			// Outside strict mode, NOT NULL gives a value to rows that had none.
			from, _ := a.origin(v, c.Name)
			to := v.after.types[slices.IndexFunc(v.after.types, named(c.Name))]
			if !strings.EqualFold(from.Name, old.Columns[i].Name) || from.Declared != to.Declared || from.Collation != to.Collation ||
				from.Nullable && !to.Nullable {
				return false
			}
		}
	}
	for i, p := range next.Parts {
		next.Parts[i].Column = old.Columns[slices.IndexFunc(next.Columns, func(c catalog.Column) bool { return c.Name == p.Column })].Name
	}
	return signature(old) == signature(next)
}

// newIndexes are those of the result whose directories must be filled.
func (a *alteration) newIndexes() []catalog.Index {
	return those(a.indexes, func(index catalog.Index) bool {
		return index.Directory != "" && !slices.Contains(a.kept, index.Directory)
	})
}

// warnReaders returns once no process would take a directory's word that a value is absent, if the change gives one up.
// Such a directory falls behind at the switch, and a reader that asks no physical table would not learn of that.
func (a *alteration) warnReaders(ctx context.Context) error {
	if len(a.kept) == len(a.table().Directories()) {
		return nil
	}
	return a.fleet.Freshness.Propagate(ctx)
}
