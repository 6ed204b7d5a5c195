package ddl

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// step changes one physical table.
type step func(ctx context.Context, d *fleet.Database, conn *sql.Conn, table string) error

func (c *Coordinator) running(rule catalog.Rule, s statement, checks []string) step {
	return func(ctx context.Context, _ *fleet.Database, conn *sql.Conn, table string) error {
		_, err := conn.ExecContext(ctx, s.moved(c.fleet.Dialect, naming{rule.Name, rule.Name}, naming{rule.Name, table}, checks))
		return err
	}
}

// variant is one of the definitions that a logical table's physical tables have,
// and what a change makes of it.
type variant struct {
	Definition
	example string
	change  step
	after   outcome
	err     error
}

// alter changes the physical tables that do not have the result yet. The result is
// what the change makes of the sample. If it fails there but makes other tables
// equal to the sample, it undoes a change that stopped halfway, or mends drift.
// The statement, which is nil for a Rebuild, is the one that change runs.
func (c *Coordinator) alter(ctx context.Context, rule catalog.Rule, t *catalog.Table, s *statement, change func(Definition) step) error {
	declarative, marks := true, 0
	if s != nil {
		declarative, marks = s.onlyModifies(), s.questionMarks()
	}
	places := Places(c.fleet.View.Catalog(), t)
	variants, of, err := c.readVariants(ctx, rule, places)
	if err != nil {
		return err
	}
	home, name := Sample(c.fleet.Settings, t)
	sample := of[catalog.Home][catalog.InGeneration(name, 0)]
	for _, v := range variants {
		v.change = change(v.Definition)
		v.after, v.err = c.try(ctx, rule, marks+v.statements[0].questionMarks(),
			func() error { return v.create(ctx, c.Home(), trialTable) },
			func() error { return v.change(ctx, home, c.Home(), trialTable) })
	}
	result := sample
	if sample.err != nil {
		i := slices.IndexFunc(variants, func(v *variant) bool { return v.err == nil && v.after.key() == sample.key() })
		if i < 0 {
			return c.resume(ctx, rule, t, sample.err)
		}
		result = variants[i]
	}
	if err := c.guardKey(ctx, t, result.after.keyType); err != nil {
		return err
	}
	// A change that leaves a definition as it was, such as a rebuild, is for all tables,
	// unless the definition is all that it is about.
	finished := func(v *variant) bool {
		return v.key() == result.after.key() && (declarative && !v.narrow || v.err != nil || sample.key() != v.key())
	}
	for _, v := range variants {
		switch {
		case finished(v):
		case v.err != nil:
			return refusal.Schema.Errorf(t.Name, "%s %s, and there the change fails; finish or undo the earlier change, "+
				"or see migrations.Check: %w", v.example, v.Differences(sample.Definition), v.err)
		case !slices.Equal(sample.columns, result.after.columns) && !slices.Equal(v.after.columns, result.after.columns):
			// The tables would end with their columns in different orders.
			return refusal.Schema.Errorf(t.Name, "%s %s; finish or undo that change before another adds, drops or moves a column",
				v.example, v.Differences(sample.Definition))
		}
	}
	if err := c.Indexes.prepare(ctx, t, sample.Definition, result.after); err != nil {
		return err
	}
	// A new directory may have given the physical tables new names.
	t = c.fleet.View.Catalog().Table(t.Name)
	variantOf := func(database int, table string) *variant { return of[database][catalog.InGeneration(table, 0)] }
	places = Places(c.fleet.View.Catalog(), t)
	for database := range places {
		places[database] = slices.DeleteFunc(places[database], func(table string) bool { return finished(variantOf(database, table)) })
	}
	err = c.apply(ctx, t, places, func(ctx context.Context, d *fleet.Database, conn *sql.Conn, table string) error {
		return variantOf(c.fleet.View.Catalog().Index(d.Name), table).change(ctx, d, conn, table)
	})
	c.fleet.Timestamps.Altered(t.Name)
	if err != nil {
		return err
	}
	return c.record(ctx, rule, t, result.after)
}

// record brings the catalog and the directories into line with a table's new definition.
func (c *Coordinator) record(ctx context.Context, rule catalog.Rule, t *catalog.Table, after outcome) (err error) {
	stored := rule
	stored.LocalUnique = rule.LocalUnique || t.LocalUnique // until the directories are built
	if t.KeyType != after.keyType || t.Rule != stored {
		err = c.Update(ctx, func(s *catalog.State) { s.Find(t.Name).Rule, s.Find(t.Name).KeyType = stored, after.keyType })
	}
	if err != nil || after.indexes == nil && t.Indexes == nil && rule == stored {
		return err
	}
	return c.Indexes.build(ctx, rule, false)
}

// resume takes a change that fails for having been made already as the wish to finish its directories, if they need it.
func (c *Coordinator) resume(ctx context.Context, rule catalog.Rule, t *catalog.Table, failure error) error {
	if !dialect.IsAlreadyDone(failure) {
		return failure
	}
	indexes, err := c.Indexes.wanted(ctx, rule)
	if _, unused := keepDirectories(indexes, t.Indexes, false); err != nil || len(unused) == 0 && Unbuilt(t, indexes) == nil {
		return failure
	}
	return c.Indexes.build(ctx, rule, false)
}

// readVariants reads every definition, and returns the different ones and each table's, by its name in generation 0.
func (c *Coordinator) readVariants(ctx context.Context, rule catalog.Rule, places [][]string) (
	variants []*variant, of []map[string]*variant, err error,
) {
	definitions := make([][]Definition, len(places))
	err = c.EachMember(ctx, func(database int, conn *sql.Conn) error {
		for _, table := range places[database] {
			def, err := Define(ctx, c.fleet.Dialect, conn, rule, table)
			if err != nil {
				return err
			}
			definitions[database] = append(definitions[database], def)
		}
		return nil
	})
	if err != nil {
		return nil, nil, fmt.Errorf("sharding: %s: nothing was changed: %w", rule.Name, err)
	}
	byKey := map[string]*variant{}
	for database, tables := range places {
		of = append(of, map[string]*variant{})
		for i, table := range tables {
			def := definitions[database][i]
			key := fmt.Sprint(def.narrow, def.key())
			if byKey[key] == nil {
				byKey[key] = &variant{Definition: def, example: c.fleet.View.Catalog().Databases[database].Name + "." + table}
				variants = append(variants, byKey[key])
			}
			of[database][catalog.InGeneration(table, 0)] = byKey[key]
		}
	}
	return variants, of, nil
}

func (c *Coordinator) guardKey(ctx context.Context, t *catalog.Table, next catalog.KeyType) error {
	if err := checkKeyChange(t.Rule, t.KeyType, next); err != nil || next == t.KeyType {
		return err
	}
	// Otherwise NOT NULL would turn a NULL key into 0, which belongs in one database only.
	return c.EachMember(ctx, func(_ int, conn *sql.Conn) error {
		_, err := conn.ExecContext(ctx, c.fleet.Dialect.DDL().Strictly())
		return err
	})
}

// apply goes on in each database until a step fails there. The sample comes last, if none did.
func (c *Coordinator) apply(ctx context.Context, t *catalog.Table, places [][]string, change step) error {
	progress := newTally(ctx, len(slices.Concat(places...)))
	_, sample := Sample(c.fleet.Settings, t)
	for _, last := range []bool{false, true} {
		err := c.EachMember(ctx, func(database int, conn *sql.Conn) error {
			d := c.fleet.Named(c.fleet.View.Catalog().Databases[database].Name)
			tables := slices.DeleteFunc(slices.Clone(places[database]), func(table string) bool {
				return last != (database == catalog.Home && table == sample)
			})
			return progress.each(ctx, d.Name, tables, func(table string) error {
				return change(ctx, d, conn, table)
			})
		})
		if err != nil {
			return progress.partial(t.Name, err)
		}
	}
	return nil
}
