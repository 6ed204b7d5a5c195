package ddl

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// Obstacles lists the refusals that a plain table's definition at home has earned, of which
// Model gives only the first. The state has the periods that the table would get.
func (c *Coordinator) Obstacles(ctx context.Context, rule catalog.Rule, table string) (_ catalog.TableState, found []error, err error) {
	d, home, state := c.fleet.Dialect, c.Home(), c.newState(rule, outcome{})
	def, err := Define(ctx, d, home, rule, table)
	if err != nil {
		return state, nil, err
	}
	dependents, err := dialect.Dependents(ctx, d, home, table)
	if err != nil {
		return state, nil, err
	}
	for _, dependent := range dependents {
		if !dependent.LocalKey {
			found = append(found, errDependent(table, dependent))
		}
	}
	transactional, err := d.DDL().Transactional(ctx, home, table)
	if err != nil {
		return state, nil, err
	} else if !transactional {
		found = append(found, errEngine(rule))
	}
	indexes, err := ReadIndexes(ctx, d, home, def, table)
	if err == nil {
		_, err = c.Indexes.place(ctx, state, indexes)
	}
	if errors.Is(err, refusal.Err) {
		found = append(found, err)
	} else if err != nil {
		return state, nil, err
	}
	columns, err := d.DDL().Columns(ctx, home, table)
	return state, append(found, def.columnObstacles(columns)...), err
}

func (def Definition) columnObstacles(columns []dialect.Column) (found []error) {
	rule := def.rule
	for i, c := range columns {
		if c.Bits > 0 && (named(rule.ID)(c) || named(rule.Parent)(c)) {
			columns[i].Bits = 64 // as it will be in the periods
		}
	}
	if i := slices.IndexFunc(columns, named(rule.Key)); i >= 0 {
		key := columns[i]
		key.Collation = cmp.Or(key.Collation, def.collation(rule.Key))
		if _, err := keyType(def.dialect, rule, key); err != nil {
			found = append(found, err)
		}
	}
	return append(found, columnFaults(rule, columns)...)
}
