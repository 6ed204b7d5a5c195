package gormplugin

import (
	"context"
	"errors"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/internal/catalog"
)

// globalIndexes names the plain indexes that start with a field which is tagged global or, if none does, those that have it.
func globalIndexes(s *schema.Schema) (names []string, err error) {
	t, _ := parseTags(s)
	for _, f := range t.global {
		is := func(o schema.IndexOption) bool { return o.Field == f }
		indexes := slices.DeleteFunc(s.ParseIndexes(), func(index *schema.Index) bool {
			return !slices.ContainsFunc(index.Fields, is) || index.Class != "" && index.Class != "UNIQUE"
		})
		if len(indexes) == 0 && !f.Unique {
			return nil, fieldError(f, errors.New(`it is tagged global but has no index; add gorm:"index"`))
		}
		leads := slices.ContainsFunc(indexes, func(index *schema.Index) bool { return is(index.Fields[0]) })
		for _, index := range indexes {
			switch {
			case index.Class == "UNIQUE", leads && !is(index.Fields[0]):
			case index.Comment != "":
				return nil, fieldError(f, errors.New("the comment of a global index says that it is one; remove the other comment"))
			default:
				names = append(names, index.Name)
			}
		}
	}
	return names, nil
}

// makeGlobal replaces the indexes that a table had before their fields were tagged global. GORM sees only that they are there.
func (m migrator) makeGlobal(ctx context.Context, t target) error {
	for _, name := range t.global {
		stored := m.in.fleet.View.Catalog().Table(t.rule.Name)
		global := func(i catalog.Index) bool { return i.NonUnique && i.Name == name }
		places := func(o schema.IndexOption) bool { return o.DBName == t.rule.Address() } // so that the index needs no directory
		if stored == nil || slices.ContainsFunc(stored.Indexes, global) || slices.ContainsFunc(t.stmt.Schema.LookIndex(name).Fields, places) {
			continue
		}
		if err := m.replaceIndex(m.db.WithContext(t.declare(ctx)), t, name); err != nil {
			return err
		}
	}
	return nil
}

// replaceIndex takes one statement where the server has such, so that no query is left without the index.
func (m migrator) replaceIndex(db *gorm.DB, t target, name string) error {
	if m.in.fleet.Dialect.SQLite {
		stock := m.stock(db.Statement.Context)
		if err := stock.DropIndex(t.value, name); err != nil {
			return err
		}
		return stock.CreateIndex(t.value, name)
	}
	index, columns := clause.Column{Name: name}, m.BuildIndexOptions(t.stmt.Schema.LookIndex(name).Fields, t.stmt)
	return db.Exec("ALTER TABLE ? DROP INDEX ?, ADD INDEX ? ?", m.base().CurrentTable(t.stmt), index, index, columns).Error
}
