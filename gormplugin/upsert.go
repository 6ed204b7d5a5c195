package gormplugin

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/sharding"
)

// An upsert that meets an existing row through another unique index writes no
// row with the struct's ID. This file finds those structs, and their rows.

// conflict returns the statement's ON CONFLICT clause, or what stands for it.
func (c *creation) conflict() (clause.OnConflict, bool) {
	if on, ok := c.stmt.Clauses["ON CONFLICT"]; ok {
		conflict, _ := on.Expression.(clause.OnConflict)
		return conflict, true
	}
	insert, _ := c.stmt.Clauses["INSERT"].Expression.(clause.Insert)
	ignore := insert.Modifier != "" && strings.Contains(strings.ToUpper(insert.Modifier), "IGNORE")
	return clause.OnConflict{DoNothing: ignore}, ignore
}

// uniques lists the indexes through which the statement can meet a row with another ID.
func (c *creation) uniques(conflict clause.OnConflict) [][]column {
	var target []column
	for _, col := range conflict.Columns {
		target = append(target, newColumn(c.schema, col.Name))
	}
	all := c.model.uniques
	if len(target) > 0 && !hasColumn(target, c.model.id.name) {
		all = append([][]column{target}, all...)
	}
	_, t := c.shardedTable()
	if t == nil {
		return all
	}
	// The catalog knows of those that a SQL migration has made.
	for _, index := range t.Indexes {
		var columns []column
		for _, part := range index.Parts {
			columns = append(columns, newColumn(c.schema, part.Column))
		}
		listed := slices.ContainsFunc(all, func(other []column) bool {
			return slices.EqualFunc(other, columns, func(a, b column) bool { return a.name == b.name })
		})
		if index.Directory != "" && !index.NonUnique && index.Where == "" && !listed {
			all = append(slices.Clip(all), columns)
		}
	}
	return all
}

func (c *creation) isAssociation() bool {
	_, ok := c.stmt.Settings.Load("gorm:saved_association_map")
	return ok
}

// mayHaveMissed reports whether the rows are worth checking. GORM saves every
// association with an upsert, so those are checked only on some sign of a conflict.
func (c *creation) mayHaveMissed() bool {
	conflict, upsert := c.conflict()
	switch {
	case !upsert:
		return false
	case len(c.uniques(conflict)) > 0:
		return true
	case !slices.ContainsFunc(c.minted, func(id idgen.ID) bool { return id != 0 }):
		return false
	}
	countTells := c.plugin.fleet == nil || !c.plugin.fleet.FoundRows
	return !c.isAssociation() || !countTells || c.stmt.RowsAffected != int64(len(c.minted))
}

// reconcile gives each struct whose ID was not written the ID of the row that it met.
func (c *creation) reconcile() error {
	var written []idgen.ID
	id := clause.Column{Name: c.model.id.name}
	byID := c.rowsByID()
	if err := c.query().Where(clause.IN{Column: id, Values: boxed(byID)}).Pluck(id.Name, &written).Error; err != nil {
		return err
	}
	for _, id := range written {
		delete(byID, id)
	}
	byPlace := map[sharding.Location][]int{}
	for id, rows := range byID {
		place := c.localTo(id)
		byPlace[place] = append(byPlace[place], rows...)
	}
	conflict, _ := c.conflict()
	for place, missing := range byPlace {
		for _, unique := range c.uniques(conflict) {
			var err error
			missing, err = c.adopt(place, unique, missing)
			if err != nil {
				return err
			}
		}
		for _, i := range missing {
			if err := c.giveUp(i, conflict); err != nil {
				return err
			}
		}
	}
	return nil
}

// shardedTable returns the catalog and its entry for the statement's table, which is nil unless that is sharded.
func (c *creation) shardedTable() (*catalog.Catalog, *catalog.Table) {
	if c.model.unsharded || c.plugin.fleet == nil {
		return nil, nil
	}
	cat := c.plugin.fleet.View.Catalog()
	return cat, cat.Table(c.stmt.Table)
}

// localTo returns the physical table of an ID, if the table's unique indexes hold only within that.
func (c *creation) localTo(id idgen.ID) sharding.Location {
	if cat, t := c.shardedTable(); t != nil && !t.HasGlobalUnique() {
		if at, ok, _ := c.plugin.fleet.Locators.Reader(c.stmt.Context, cat).Locate(t, id); ok {
			return sharding.Location{Database: cat.Databases[at.Database].Name, Table: t.At(at.Slot)}
		}
	}
	return sharding.Location{}
}

// lookupRows bounds one lookup, whose CASE costs the server the square of its rows.
const lookupRows = 200

// adopt looks rows up by a unique index, gives them the IDs that it finds, and
// returns the rest. The server does the matching, since only it knows the collation.
func (c *creation) adopt(place sharding.Location, unique []column, rows []int) (missing []int, err error) {
	for len(rows) > 0 {
		n := min(len(rows), lookupRows)
		if place == (sharding.Location{}) && !c.model.unsharded && c.plugin.fleet != nil {
			n = 1 // which the directory answers; several would lock in every table
		}
		found, err := c.lookUp(place, unique, rows[:n])
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			missing, rows = append(missing, rows[:n]...), rows[n:]
		}
		// Of rows with equal values only the first is found, so the others go round again.
		rows = slices.DeleteFunc(rows, func(i int) bool { return found[i] != 0 })
		for i, id := range found {
			c.rows.row(i).setID(c.stmt.Context, c.model.id, id)
		}
	}
	return missing, nil
}

func (c *creation) lookUp(place sharding.Location, unique []column, rows []int) (map[int]idgen.ID, error) {
	var matches []clause.Expression
	vars := []any{clause.Column{Name: c.model.id.name}}
	for _, i := range rows {
		var equal []clause.Expression
		for _, col := range unique {
			// Unlike clause.Eq this never matches NULL, and nor does a unique index.
			equal = append(equal, gorm.Expr("? = ?", clause.Column{Name: col.name}, c.rows.row(i).get(c.stmt.Context, col)))
		}
		matches = append(matches, clause.And(equal...))
		vars = append(vars, clause.And(equal...), i)
	}
	query := c.query()
	if place != (sharding.Location{}) {
		// A local unique index holds within one physical table.
		query = query.WithContext(sharding.WithDatabase(c.stmt.Context, place.Database)).Table(place.Table)
	}
	if conflict, _ := c.conflict(); len(conflict.TargetWhere.Exprs) > 0 {
		query = query.Clauses(conflict.TargetWhere)
	}
	var hits []struct {
		ID       idgen.ID
		Position int
	}
	// The row may be newer than the transaction's snapshot, which a locking read ignores.
	err := query.Clauses(
		clause.Select{Expression: gorm.Expr("? AS id, CASE"+strings.Repeat(" WHEN ? THEN ?", len(rows))+" END AS position", vars...)},
		clause.Locking{Strength: clause.LockingStrengthUpdate},
	).Where(clause.And(clause.Or(matches...))).Scan(&hits).Error
	found := map[int]idgen.ID{}
	for _, hit := range hits {
		if found[hit.Position] != 0 {
			return nil, c.errUnknownRow() // The columns are not unique after all.
		}
		found[hit.Position] = hit.ID
	}
	return found, err
}

// giveUp deals with a row that was not written under its ID, and met an unknown one.
func (c *creation) giveUp(i int, conflict clause.OnConflict) error {
	if !c.hasMinted(i) {
		return nil
	}
	// MySQL's dialector writes DoNothing as id = id.
	id := clause.Column{Name: c.model.id.name}
	skipped := conflict.DoNothing || len(conflict.DoUpdates) == 1 && conflict.DoUpdates[0].Column == id && conflict.DoUpdates[0].Value == id
	if !skipped || c.isAssociation() || c.hasChildren() {
		return c.errUnknownRow()
	}
	c.rows.row(i).setID(c.stmt.Context, c.model.id, 0)
	return nil
}

func (c *creation) hasChildren() bool {
	if c.schema == nil {
		return false
	}
	r := &c.schema.Relationships
	return len(r.HasOne)+len(r.HasMany)+len(r.Many2Many) > 0
}

func (c *creation) errUnknownRow() error {
	return refusal.Statement.Errorf(c.stmt.Table, "%s: the upsert met an existing row whose ID cannot be told; "+
		"name the columns of the unique index in OnConflict.Columns, or tag them uniqueIndex",
		c.model.describe(c.model.id))
}

// returnsOutOfStep reports whether RETURNING could skip a row. GORM assigns
// what comes back by position, and so would give later rows' defaults to the wrong structs.
func (c *creation) returnsOutOfStep() bool {
	if len(c.model.generated) == 0 || len(c.minted) < 2 || c.rows.maps != nil {
		return false
	}
	_, own := c.stmt.Clauses["RETURNING"]
	conflict, _ := c.conflict()
	return !own && (conflict.DoNothing || len(conflict.Where.Exprs) > 0) && slices.Contains(c.stmt.BuildClauses, "RETURNING")
}

// loadGenerated does the work of RETURNING, by ID.
func (c *creation) loadGenerated() error {
	ctx, m, byID := c.stmt.Context, c.model, c.rowsByID()
	columns := []string{m.id.name}
	for _, f := range m.generated {
		columns = append(columns, f.DBName)
	}
	stored := reflect.New(reflect.SliceOf(c.schema.ModelType))
	ids := clause.IN{Column: clause.Column{Name: m.id.name}, Values: boxed(byID)}
	if err := c.query().Unscoped().Select(columns).Where(ids).Find(stored.Interface()).Error; err != nil {
		return err
	}
	for _, from := range stored.Elem().Seq2() {
		id, _ := row{value: from}.id(ctx, m.id)
		for _, i := range byID[id] {
			for _, f := range m.generated {
				f.ReflectValueOf(ctx, c.rows.row(i).value).Set(f.ReflectValueOf(ctx, from))
			}
		}
	}
	return nil
}

// query starts a read of the statement's table, in its transaction.
func (c *creation) query() *gorm.DB {
	query := c.stmt.Session(&gorm.Session{NewDB: true, SkipHooks: true, Initialized: true})
	query.Statement.Table, query.Statement.TableExpr = c.stmt.Table, c.stmt.TableExpr
	return query
}

func (c *creation) rowsByID() map[idgen.ID][]int {
	byID := map[idgen.ID][]int{}
	for i := range c.rows.len() {
		r := c.rows.row(i)
		if id, _ := r.id(c.stmt.Context, c.model.id); id != 0 && r.writable() {
			byID[id] = append(byID[id], i)
		}
	}
	return byID
}

func boxed(byID map[idgen.ID][]int) []any {
	var ids []any
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		ids = append(ids, int64(id))
	}
	return ids
}
