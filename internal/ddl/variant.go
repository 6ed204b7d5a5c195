package ddl

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// edit is a change to the definition of one table.
type edit struct {
	// statement is the user's. It is empty for a change that comes as a whole new definition, whose columns keep their names.
	statement
	// apply changes a table that has a definition.
	apply func(ctx context.Context, conn *sql.Conn, table string, def Definition) error
}

func editOf(d dialect.Dialect, s statement) edit {
	return edit{s, func(ctx context.Context, conn *sql.Conn, table string, def Definition) error {
		_, err := conn.ExecContext(ctx, s.on(d, def, table))
		return err
	}}
}

// variant is one of the definitions that a logical table's physical tables have, and what a change makes of it.
// There is only one, unless an earlier release has stopped halfway or someone has altered a physical table.
type variant struct {
	Definition
	example string
	before  []dialect.Column
	after   outcome
	err     error
	// finished is set if it is the result already.
	finished bool
}

// variants are those of a logical table, by variantKey.
type variants map[string]*variant

func variantKey(def Definition) string { return fmt.Sprint(def.narrow, def.key()) }

// of returns the variant that a physical table has.
func (vs variants) of(def Definition) (*variant, error) {
	if v := vs[variantKey(def)]; v != nil {
		return v, nil
	}
	return nil, refusal.Schema.Errorf(def.rule.Name, "a physical table was altered while this change ran; run it again")
}

// readVariants reads the definition of every physical table.
func (a *alteration) readVariants(ctx context.Context) error {
	cat := a.fleet.View.Catalog()
	places := Places(cat, a.table())
	found := make([][]*variant, len(places))
	err := a.EachMember(ctx, func(database int, conn *sql.Conn) error {
		for _, table := range places[database] {
			def, err := Define(ctx, a.fleet.Dialect, conn, a.rule, table)
			if err != nil {
				return err
			}
			found[database] = append(found[database], &variant{Definition: def, example: cat.Databases[database].Name + "." + table})
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("sharding: %s: nothing was changed: %w", a.rule.Name, err)
	}
	a.variants = variants{}
	for _, v := range slices.Concat(found...) {
		a.variants[variantKey(v.Definition)] = v
	}
	a.sample, err = a.variants.of(found[catalog.Home][len(found[catalog.Home])-1].Definition)
	return err
}

// tryVariants makes the change on an empty copy of each variant. The result is what it makes of the sample. If it
// fails there, but makes other tables equal to the sample, then it undoes a change that stopped halfway, or mends drift.
func (a *alteration) tryVariants(ctx context.Context) error {
	for _, v := range a.variants {
		v.after, v.err = a.try(ctx, a.rule, a.edit.questionMarks()+v.statements[0].questionMarks(),
			func() error { return v.create(ctx, a.Home(), trialTable) },
			func() (err error) {
				v.before, err = a.fleet.Dialect.DDL().Columns(ctx, a.Home(), trialTable)
				return err
			},
			func() error { return a.edit.apply(ctx, a.Home(), trialTable, v.plainlyNamed()) })
	}
	result := a.sample
	for _, v := range a.variants {
		if result.err != nil && v.err == nil && v.after.key() == a.sample.key() {
			result = v
		}
	}
	a.result = result.after
	return result.err
}

// judgeVariants finds those that need no change, and refuses a change after which the tables would not fit together.
func (a *alteration) judgeVariants() error {
	sample := a.sample
	for _, v := range a.variants {
		v.finished = v.key() == a.result.key() && (v.err != nil || sample.key() != v.key() || a.restates(v))
		switch {
		case v.finished:
		case v.err != nil:
			return refusal.Schema.Errorf(a.rule.Name, "%s %s, and there the change fails; finish or undo the earlier change, "+
				"or see migrations.Check: %w", v.example, v.Differences(sample.Definition), v.err)
		case !slices.Equal(sample.columns, a.result.columns) && !slices.Equal(v.after.columns, a.result.columns):
			// The tables would end with their columns in different orders.
			return refusal.Schema.Errorf(a.rule.Name, "%s %s; finish or undo that change before another adds, drops or moves a column",
				v.example, v.Differences(sample.Definition))
		}
	}
	return nil
}

// restates reports that a change which leaves a definition as it was does nothing at all.
// GORM sends such a MODIFY at every AutoMigrate for some types, such as decimals.
func (a *alteration) restates(v *variant) bool {
	return !v.narrow && (a.edit.text == "" || !a.edit.rewritesRows()) && !slices.ContainsFunc(v.before, func(c dialect.Column) bool {
		from, _ := a.origin(v, c.Name)
		return from.Name != c.Name
	})
}

// origin returns the column of a variant from which a column of its result takes its values. It is false for a new column.
func (a *alteration) origin(v *variant, name string) (dialect.Column, bool) {
	s := a.edit.statement
	if v.finished {
		s = statement{}
	}
	return s.origin(name, v.before)
}

// unfinished lists the variants that must change.
func (a *alteration) unfinished() (all []*variant) {
	for _, v := range a.variants {
		if !v.finished {
			all = append(all, v)
		}
	}
	return all
}
