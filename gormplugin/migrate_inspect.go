package gormplugin

import (
	"slices"
	"strings"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
)

// sample is the physical table that answers for a sharded one.
type sample struct {
	gorm.Migrator
	rule  catalog.Rule
	table string
}

func (m fleetMigrator) sample(t target) (sample, error) {
	_, table, err := m.fleet.Table(m.context(), t.rule.Name)
	if err != nil {
		return sample{}, err
	}
	database, physical := ddl.Sample(m.fleet, table)
	db := m.direct(m.context(), database)
	db.DryRun, db.Statement.Table, db.Statement.TableExpr = false, "", nil
	return sample{db.Migrator(), table.Rule, physical}, nil
}

// inspect answers a question about a table, unsharded or sharded.
func inspect[T any](m fleetMigrator, value any,
	unsharded func() (T, error), sharded func(target, sample) (T, error),
) (answer T, err error) {
	t, err := m.target(value)
	if err != nil {
		return answer, err
	}
	if !t.sharded {
		return unsharded()
	}
	s, err := m.sample(t)
	if err != nil {
		return answer, err
	}
	return sharded(t, s)
}

// has is inspect for the questions that GORM gives no way to fail.
func (m fleetMigrator) has(value any, unsharded func() bool, sharded func(target, sample) bool) bool {
	found, _ := inspect(m, value,
		func() (bool, error) { return unsharded(), nil },
		func(t target, s sample) (bool, error) { return sharded(t, s), nil })
	return found
}

func (m fleetMigrator) HasTable(value any) bool {
	return m.has(value,
		func() bool { return m.Migrator.HasTable(value) },
		func(target, sample) bool { return true })
}

func (m fleetMigrator) HasColumn(value any, field string) bool {
	return m.has(value,
		func() bool { return m.Migrator.HasColumn(value, field) },
		func(t target, s sample) bool { return s.HasColumn(s.table, t.column(field)) })
}

func (m fleetMigrator) HasIndex(value any, name string) bool {
	return m.has(value,
		func() bool { return m.Migrator.HasIndex(value, name) },
		func(t target, s sample) bool {
			return s.HasIndex(s.table, ddl.IndexName(m.fleet, s.rule, s.table, t.index(name)))
		})
}

func (m fleetMigrator) HasConstraint(value any, name string) bool {
	return m.has(value,
		func() bool { return m.Migrator.HasConstraint(value, name) },
		func(t target, s sample) bool {
			if constraint, _ := m.base().GuessConstraintInterfaceAndTable(t.stmt, name); constraint != nil {
				name = constraint.GetName()
			}
			return s.HasConstraint(s.table, name) || s.HasConstraint(s.table, ddl.CheckName(m.fleet, s.rule, s.table, name))
		})
}

func (m fleetMigrator) ColumnTypes(value any) ([]gorm.ColumnType, error) {
	return inspect(m, value,
		func() ([]gorm.ColumnType, error) { return m.Migrator.ColumnTypes(value) },
		func(_ target, s sample) ([]gorm.ColumnType, error) { return s.ColumnTypes(s.table) })
}

func (m fleetMigrator) GetIndexes(value any) ([]gorm.Index, error) {
	return inspect(m, value,
		func() ([]gorm.Index, error) { return m.Migrator.GetIndexes(value) },
		func(_ target, s sample) ([]gorm.Index, error) {
			indexes, err := s.GetIndexes(s.table)
			for i, index := range indexes {
				indexes[i] = logicalIndex{index, s.rule.Name, ddl.LogicalIndexName(m.fleet, s.rule, s.table, index.Name())}
			}
			return indexes, err
		})
}

func (m fleetMigrator) TableType(value any) (gorm.TableType, error) {
	return inspect(m, value,
		func() (gorm.TableType, error) { return m.Migrator.TableType(value) },
		func(_ target, s sample) (gorm.TableType, error) {
			physical, err := s.TableType(s.table)
			if err != nil {
				return nil, err
			}
			return logicalTable{physical, s.rule.Name}, nil
		})
}

// GetTables lists each sharded table once, and none of the library's own.
func (m fleetMigrator) GetTables() ([]string, error) {
	cat, err := m.fleet.Reload(m.context())
	if err != nil {
		return nil, err
	}
	names, err := m.Migrator.GetTables()
	if err != nil {
		return nil, err
	}
	physical := map[string]bool{}
	for _, state := range cat.Tables {
		names = append(names, state.Name)
		for table, slot := cat.Table(state.Name), 0; slot < table.Slots(); slot++ {
			physical[table.At(slot)] = table.At(slot) != state.Name
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return physical[name] || strings.HasPrefix(name, "snowshard_") })
	slices.Sort(names)
	return slices.Compact(names), nil
}

type logicalIndex struct {
	gorm.Index
	table, name string
}

func (i logicalIndex) Table() string { return i.table }
func (i logicalIndex) Name() string  { return i.name }

type logicalTable struct {
	gorm.TableType
	name string
}

func (t logicalTable) Name() string { return t.name }
