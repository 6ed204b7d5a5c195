package ddl

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// outcome is what a trial showed.
type outcome struct {
	Definition
	types   []dialect.Column
	keyType catalog.KeyType
	indexes []catalog.Index
}

// try makes the trial table with steps, and returns what it became if that can
// be sharded by the rule. Errors of the server come back bare. Marks is for checkCopy.
func (c *Coordinator) try(ctx context.Context, rule catalog.Rule, marks int, steps ...func() error) (o outcome, err error) {
	d, home := c.fleet.Dialect, c.Home()
	if err := drop(ctx, home, trialTable); err != nil {
		return o, err
	}
	defer func() { err = cmp.Or(err, drop(ctx, home, trialTable)) }()
	for _, step := range steps {
		if err := step(); err != nil {
			return o, namesOf(rule.Name, trialTable).inError(d, err)
		}
	}
	o.Definition, err = Define(ctx, d, home, rule, trialTable)
	if err != nil {
		return o, err
	}
	if slices.ContainsFunc(o.statements, func(s statement) bool { return s.unsupportedClause() != "" }) {
		return o, refusal.Schema.Errorf(rule.Name, "%s", o.statements[0].unsupportedClause())
	}
	if err := o.checkUnnumbered(); err != nil {
		return o, err
	}
	if ok, err := d.DDL().Transactional(ctx, home, trialTable); err != nil || !ok {
		return o, cmp.Or(err, errEngine(rule))
	}
	columns, err := d.DDL().Columns(ctx, home, trialTable)
	if err != nil {
		return o, err
	}
	o.types = columns
	if err := checkColumns(rule, columns); err != nil {
		return o, err
	}
	o.indexes, err = ReadIndexes(ctx, d, home, o.Definition, trialTable)
	if err != nil {
		return o, err
	}
	if err := c.checkCopy(ctx, o.Definition, marks); err != nil || rule.Key == "" {
		return o, err
	}
	key := columns[slices.IndexFunc(columns, named(rule.Key))]
	key.Collation = cmp.Or(key.Collation, o.collation(rule.Key))
	key.Nullable = key.Nullable && !key.Serial // SQLite would store a number for NULL
	o.keyType, err = keyType(d, rule, key)
	return o, err
}

// tryCopy is try for the definition of a plain table.
func (c *Coordinator) tryCopy(ctx context.Context, def Definition) (outcome, error) {
	if clause := def.statements[0].unsupportedClause(); clause != "" {
		return outcome{}, refusal.Schema.Errorf(def.rule.Name, "%s", clause)
	}
	return c.try(ctx, def.rule, 0, func() error { return def.create(ctx, c.Home(), trialTable) })
}

// checkUnnumbered refuses AUTO_INCREMENT on the key or parent of a table with no ID, to which nothing would give a number.
func (def Definition) checkUnnumbered() error {
	if !def.rule.NoID || !def.numbered {
		return nil
	}
	return refusal.Schema.Errorf(def.rule.Name, "the table has no ID, so nothing would number %s; "+
		"leave out AUTO_INCREMENT and give each row its value, or declare the column as the ID", def.rule.Address())
}

func named(name string) func(dialect.Column) bool {
	return func(c dialect.Column) bool { return strings.EqualFold(c.Name, name) }
}

func checkColumns(rule catalog.Rule, columns []dialect.Column) error {
	return cmp.Or(columnFaults(rule, columns)...)
}

func columnFaults(rule catalog.Rule, columns []dialect.Column) (faults []error) {
	refuse := func(format string, args ...any) {
		faults = append(faults, refusal.Schema.Errorf(rule.Name, format, args...))
	}
	for _, name := range []string{rule.ID, rule.Key, rule.Parent} {
		i := slices.IndexFunc(columns, named(name))
		switch {
		case name == "":
		case i < 0:
			refuse("rows are placed by %s, so the table must have a column of that name; correct the rule, "+
				"or keep the column", name)
		case columns[i].Computed:
			refuse("rows are placed by %s, so it must be known before a write; make it an ordinary column",
				name)
		case name != rule.Key && columns[i].Bits != 64:
			refuse("%s is %s, which cannot hold an ID; declare it BIGINT", name, columns[i].Declared)
		case name == rule.Parent && columns[i].HasDefault && strings.Trim(columns[i].Default, "'") != "0":
			refuse("the default of %s would give rows a parent in another database; let it be NULL or 0",
				name)
		}
	}
	for _, c := range columns {
		if c.Serial && !named(rule.Address())(c) {
			refuse("each physical table would number %s on its own; make it the ID column, or an ordinary one",
				c.Name)
		}
	}
	return faults
}

func errEngine(rule catalog.Rule) error {
	return refusal.Schema.Errorf(rule.Name, "its storage engine cannot roll a write back; use InnoDB")
}

func keyType(d dialect.Dialect, rule catalog.Rule, c dialect.Column) (catalog.KeyType, error) {
	k := catalog.KeyType{Nullable: c.Nullable, DefaultNull: c.Nullable && !c.HasDefault, MaxChars: c.MaxChars, MaxBytes: c.MaxBytes,
		Fixed: c.Padded}
	switch equality := d.Types().Equality(c.Collation); {
	case c.Bits > 0 && c.Unsigned:
		k.Kind, k.Max = catalog.IntegerKey, math.MaxUint64>>(64-c.Bits)
	case c.Bits > 0:
		k.Kind, k.Min, k.Max = catalog.IntegerKey, math.MinInt64>>(64-c.Bits), math.MaxInt64>>(64-c.Bits)
	case !c.Text:
		return k, refusal.Schema.Errorf(rule.Name, "the key %s is %s; use an integer, text or binary column", c.Name, c.Declared)
	case equality == dialect.Exact:
		k.Kind = catalog.BytesKey
	case equality == dialect.ExactInASCII:
		k.Kind = catalog.FoldedKey
	default:
		return k, refusal.Schema.Errorf(rule.Name, "under the collation %s, equal values of the key %s could hash apart; "+
			"use a binary collation such as utf8mb4_bin", c.Collation, c.Name)
	}
	return k, nil
}

// checkKeyChange refuses a new type under which a stored key could change, or compare otherwise than it hashes.
func checkKeyChange(rule catalog.Rule, old, next catalog.KeyType) error {
	shorter := func(old, next int) bool { return next != 0 && next < old }
	kind := next.Kind == old.Kind || old.Kind == catalog.FoldedKey && next.Kind == catalog.BytesKey
	if !kind || next.Min > old.Min || next.Max < old.Max || next.Fixed && next.MaxBytes != old.MaxBytes || next.Fixed && !old.Fixed ||
		shorter(old.MaxChars, next.MaxChars) || shorter(cmp.Or(old.MaxChars, old.MaxBytes), next.MaxBytes) {
		return refusal.Schema.Errorf(rule.Name, "rows are placed by %s, and this change could alter its values or how they compare; "+
			"a key can only be widened, or given a binary collation", rule.Key)
	}
	return nil
}
