package gormplugin

import (
	"reflect"
	"slices"
	"sort"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/snowshard/snowshard/idgen"
)

// orderChildren sorts by ID the rows that Preload or Association.Find has read from several physical
// tables. GORM asks for no order, and apps rely on the one in which a single table's index gives them.
func (p *plugin) orderChildren(db *gorm.DB) {
	stmt, rows := db.Statement, db.Statement.ReflectValue
	if db.Error != nil || stmt.Schema == nil || rows.Kind() != reflect.Slice || rows.Len() < 2 || !readsAssociation(stmt) {
		return
	}
	cat := p.fleet.View.Catalog()
	t := cat.Table(stmt.Table)
	if t == nil {
		return
	}
	id, element := newColumn(stmt.Schema, t.ID), rows.Type().Elem()
	if id.field == nil || element != stmt.Schema.ModelType && element != reflect.PointerTo(stmt.Schema.ModelType) {
		return
	}
	ids := make([]idgen.ID, rows.Len())
	for i := range ids {
		ids[i], _ = row{value: reflect.Indirect(rows.Index(i))}.id(stmt.Context, id)
	}
	first, _, _ := cat.Locate(t, ids[0])
	elsewhere := func(id idgen.ID) bool {
		place, _, err := cat.Locate(t, id) // which fails for an ID that only a locator can place
		return place != first || err != nil
	}
	if !slices.IsSorted(ids) && slices.ContainsFunc(ids, elsewhere) {
		sort.Sort(byID{ids, reflect.Swapper(rows.Interface())})
	}
}

// readsAssociation reports a query in no order that has a condition of the type which GORM makes for an association's keys.
func readsAssociation(stmt *gorm.Statement) bool {
	_, ordered := stmt.Clauses["ORDER BY"]
	where, _ := stmt.Clauses["WHERE"].Expression.(clause.Where)
	return !ordered && hasKeys(where.Exprs)
}

func hasKeys(conditions []clause.Expression) bool {
	return slices.ContainsFunc(conditions, func(condition clause.Expression) bool {
		_, isList := condition.(clause.IN)
		group, _ := condition.(clause.AndConditions)
		return isList || hasKeys(group.Exprs)
	})
}

// byID sorts rows together with their IDs.
type byID struct {
	ids      []idgen.ID
	swapRows func(i, j int)
}

func (b byID) Len() int           { return len(b.ids) }
func (b byID) Less(i, j int) bool { return b.ids[i] < b.ids[j] }

func (b byID) Swap(i, j int) {
	b.ids[i], b.ids[j] = b.ids[j], b.ids[i]
	b.swapRows(i, j)
}
