package gormplugin

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// target is the table that an argument of the migrator, a model or a name, stands for.
type target struct {
	value   any
	stmt    *gorm.Statement
	sharded bool
	rule    catalog.Rule
	// global names the plain indexes that the tags make global.
	global []string
	// reference is set if the tags or the config declare a reference table.
	reference bool
}

func (m migrator) target(value any) (t target, err error) {
	t.value = value
	err = m.base().RunWithValue(value, func(stmt *gorm.Statement) error {
		t.stmt = stmt
		return nil
	})
	if err != nil {
		return t, err
	}
	p := m.in.plugin
	var tagged *model
	if t.stmt.Schema != nil {
		tagged = p.tagged(t.stmt)
		if tagged != nil && tagged.err != nil {
			return t, tagged.err
		}
		if t.global, err = globalIndexes(t.stmt.Schema); err != nil {
			return t, err
		}
	}
	if p.fleet == nil {
		return t, nil
	}
	t.rule, t.sharded = p.fleet.View.Rule(t.stmt.Table)
	t.reference = slices.ContainsFunc(p.fleet.References, func(name string) bool { return strings.EqualFold(name, t.stmt.Table) })
	if t.stmt.Schema != nil {
		tags, _ := parseTags(t.stmt.Schema)
		t.reference = t.reference || tags.reference
	}
	switch {
	case tagged == nil:
	case tagged.unsharded && t.sharded:
		return t, errSharded(tagged, t.stmt.Table)
	case !tagged.unsharded:
		if t.sharded {
			err = cmp.Or(checkAgrees(tagged, t.rule), checkConfiguredPeriod(tagged, t.stmt.Table, p.fleet.Rules))
		}
		t.sharded, t.rule = true, tagged.rule.WithMutable(t.rule)
		t.rule.Name = t.stmt.Table
	}
	return t, err
}

// checkConfiguredPeriod keeps the tags and the config from changing a table between auto and month in turn.
func checkConfiguredPeriod(m *model, table string, configured []catalog.Rule) error {
	for _, rule := range configured {
		if strings.EqualFold(rule.Name, table) && rule.Period != "" && m.rule.Period != "" && rule.Period != m.rule.Period {
			return refusal.Schema.Errorf(table, "its period is %q in the config but %q in the tags of %s; give it in one of them",
				rule.Period, m.rule.Period, m.name)
		}
	}
	return nil
}

// targets orders tables as GORM does, those referred to first, and with related
// adds the ones that AutoMigrate brings in through relations.
func (m migrator) targets(values []any, related bool) ([]target, error) {
	// ReorderModels panics on a value that is no model.
	for _, value := range values {
		if _, err := m.target(value); err != nil {
			return nil, err
		}
	}
	var all []target
	for _, value := range m.base().ReorderModels(values, related) {
		t, err := m.target(value)
		if err != nil {
			return nil, err
		}
		all = append(all, t)
	}
	return all, nil
}

// declare gives DDL under the context the table's rule.
func (t target) declare(ctx context.Context) context.Context {
	if !t.sharded {
		return ctx
	}
	return ddl.WithGlobal(ddl.WithRule(ctx, t.rule), t.global)
}
