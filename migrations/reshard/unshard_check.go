package reshard

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/sharding"
)

// note adds a refusal to the obstacles, and returns any other error.
func (p *Plan) note(err error) error {
	var obstacle *sharding.UnsupportedError
	if !errors.As(err, &obstacle) {
		return err
	}
	p.Obstacles = append(p.Obstacles, obstacle)
	return nil
}

// check fills in the plan.
func (u *unsharder) check(ctx context.Context) (err error) {
	cat := u.fleet.View.Catalog()
	atHome, err := u.fleet.Dialect.DDL().Tables(ctx, u.Home())
	if err != nil {
		return err
	}
	for _, name := range u.asked {
		// A reference table that has lost its copies is one at home like any other.
		if cat.Table(name) == nil && !cat.Unsharded(name) && atHome[strings.ToLower(name)] == "" {
			_ = u.plan.note(errNotSharded(name)) // which is a refusal
		}
		u.checkCascades(cat, name)
	}
	if len(u.Names) == 0 {
		return nil
	}
	if cat.Split != nil {
		u.plan.refuse("", "%s is being split; finish that with %s, or abort it", cat.Split.From, cat.Split.Command())
		return nil
	}
	u.checkChildren(cat)
	movable := func(ctx context.Context, t *catalog.Table) error { return u.checkMovable(ctx, &u.plan, t) }
	for _, name := range u.Names {
		for _, check := range []func(context.Context, *catalog.Table) error{movable, u.checkDefinition, u.checkKeys, u.checkDuplicates} {
			if err := check(ctx, cat.Table(name)); err != nil {
				return fmt.Errorf("reshard: %s: %w", name, err)
			}
		}
	}
	u.plan.Rows, err = estimate(ctx, u.Move)
	return err
}

func (u *unsharder) checkChildren(cat *catalog.Catalog) {
	for i := range cat.Tables {
		child := &cat.Tables[i]
		if child.Parent == "" || u.moves(child.Name) {
			continue
		}
		if parent := cat.ParentOf(child); parent != nil && u.moves(parent.Name) {
			u.plan.refuse(parent.Name, "%s is placed by its IDs, in %s, and those that the server numbers name no shard; unshard %s with it",
				child.Name, child.Parent, child.Name)
		}
	}
}

// checkCascades keeps a plain table from becoming the parent of a reference table whose rows the server would change.
func (u *unsharder) checkCascades(cat *catalog.Catalog, parent string) {
	var children []string
	if r := cat.Reference(parent); r != nil {
		children = r.Cascades
	} else if t := cat.Table(parent); t != nil {
		for _, k := range cat.KeysTo(t.Name) {
			if cat.Reference(k.Table) != nil && (k.OnDelete.Changes() || k.OnUpdate.Changes()) {
				children = append(children, k.Table)
			}
		}
	}
	for _, child := range children {
		if !named(u.asked, child) {
			u.plan.refuse(parent, "a foreign key cascades from it into the reference table %s, whose copies would miss that; "+
				"unshard %[1]s with it", child)
		}
	}
}

func (u *unsharder) checkDefinition(ctx context.Context, t *catalog.Table) error {
	obstacles, inTheWay, err := u.TryHomeCopy(ctx, t)
	for _, obstacle := range obstacles {
		err = errors.Join(err, u.plan.note(obstacle))
	}
	if inTheWay {
		u.inTheWay = append(u.inTheWay, t.Name)
	}
	return err
}

// checkMovable looks at each physical table.
func (m *move) checkMovable(ctx context.Context, plan *Plan, t *catalog.Table) error {
	if err := plan.note(ddl.CheckRoomToMove(t)); err != nil {
		return err
	}
	want, err := m.Define(ctx, t)
	if err != nil {
		return err
	}
	cat := m.fleet.View.Catalog()
	for database, tables := range ddl.Places(cat, t) {
		if len(tables) == 0 {
			continue
		}
		conn, err := m.conn(ctx, database)
		if err != nil {
			return err
		}
		for _, table := range tables {
			fault, err := m.faultOf(ctx, conn, t, table, want)
			if err != nil {
				return fmt.Errorf("database %s: %w", cat.Databases[database].Name, err)
			} else if fault != "" {
				plan.refuse(t.Name, "%s.%s %s", cat.Databases[database].Name, table, fault)
			}
		}
	}
	return nil
}

// faultOf says, with the way out, why a physical table's rows cannot be moved to one with the definition want.
func (m *move) faultOf(ctx context.Context, conn *sql.Conn, t *catalog.Table, table string, want ddl.Definition) (string, error) {
	d := m.fleet.Dialect
	def, err := ddl.Define(ctx, d, conn, t.Rule, table)
	if dialect.IsMissingTable(err) {
		return "is missing; see snowshard check", nil
	} else if err != nil {
		return "", err
	}
	if differences := def.Differences(want); differences != "" {
		return differences + "; finish or undo that change, and see snowshard check", nil
	}
	if unlogged, err := d.DDL().Unlogged(ctx, conn, table); err != nil || unlogged != "" {
		return unlogged, err
	}
	rows, _, err := ddl.CountRows(ctx, d, conn, table)
	if err != nil || rows <= chunkRows {
		return "", err
	}
	if indexed, err := d.DDL().HasIndexOn(ctx, conn, table, t.Address()); err != nil || indexed {
		return "", err
	}
	return "is copied in the order of " + t.Address() + "; add an index that starts with that column", nil
}

// checkKeys looks for foreign keys that the engine enforces and the server would refuse.
func (u *unsharder) checkKeys(ctx context.Context, t *catalog.Table) error {
	cat := u.fleet.View.Catalog()
	plain := func(table string) bool { return cat.Table(table) == nil || u.moves(table) }
	incoming := slices.DeleteFunc(cat.KeysTo(t.Name), func(k catalog.ForeignKey) bool { return u.moves(k.Table) })
	for _, k := range slices.Concat(cat.KeysFrom(t.Name), incoming) {
		if !plain(k.Table) || !plain(k.Parent) {
			continue
		}
		from, err := u.columnsAtHome(ctx, k.Table)
		if err != nil {
			return err
		}
		to, err := u.columnsAtHome(ctx, k.Parent)
		if err != nil {
			return err
		}
		for i, name := range k.Columns {
			child, parent := from[strings.ToLower(name)], to[strings.ToLower(k.References[i])]
			if child.Name != "" && parent.Name != "" && !u.fleet.Dialect.DDL().CanRefer(child, parent) {
				u.plan.refuse(k.Table, "its foreign key %s leads from %s %s to %s.%s %s, which the server takes only between equal types; "+
					"MODIFY one of the two", k.Name, name, child.Declared, k.Parent, parent.Name, parent.Declared)
			}
		}
	}
	return nil
}

// columnsAtHome returns those of a plain or logical table, by lower-case name.
func (u *unsharder) columnsAtHome(ctx context.Context, table string) (map[string]dialect.Column, error) {
	if t := u.fleet.View.Catalog().Table(table); t != nil {
		_, table = ddl.Sample(u.fleet.Settings, t)
	}
	columns, err := u.fleet.Dialect.DDL().Columns(ctx, u.Home(), table)
	byName := map[string]dialect.Column{}
	for _, c := range columns {
		byName[strings.ToLower(c.Name)] = c
	}
	return byName, err
}

// checkDuplicates is for unique indexes that have held only within each physical table. What the engine refuses to ask, the copy finds.
func (u *unsharder) checkDuplicates(ctx context.Context, t *catalog.Table) error {
	if !t.LocalUnique && !slices.ContainsFunc(t.Indexes, func(i catalog.Index) bool { return i.Directory != "" && !i.Ready }) {
		return nil
	}
	rule := t.Rule
	rule.LocalUnique = false
	_, sample := ddl.Sample(u.fleet.Settings, t)
	def, err := ddl.Define(ctx, u.fleet.Dialect, u.Home(), rule, sample)
	if err != nil {
		return err
	}
	indexes, err := ddl.ReadIndexes(ctx, u.fleet.Dialect, u.Home(), def, sample)
	for _, index := range indexes {
		if index.NonUnique || slices.ContainsFunc(index.Parts, func(p catalog.Part) bool { return strings.EqualFold(p.Column, t.Address()) }) {
			continue
		}
		found, err := dialect.Texts(sharding.AllowUnpruned(ctx), u.cluster.DB(), duplicatesIn(t, index))
		if err != nil && !errors.Is(err, refusal.Err) {
			return err
		}
		for _, values := range found {
			u.plan.refuse(t.Name, "several rows have the values %q, which the unique index %s will not allow in one table; "+
				"change or delete all but one", values, index.Name)
		}
	}
	if errors.Is(err, refusal.Err) {
		return nil
	}
	return err
}

// duplicatesIn selects a few values that several rows have in an index.
func duplicatesIn(t *catalog.Table, index catalog.Index) string {
	var values, conditions []string
	for _, part := range index.Parts {
		value := sqltext.Quote(part.Column)
		if part.Prefix > 0 {
			value = fmt.Sprintf("LEFT(%s, %d)", value, part.Prefix)
		}
		values, conditions = append(values, value), append(conditions, value+" IS NOT NULL")
	}
	if index.Where != "" {
		conditions = append(conditions, "("+index.Where+")")
	}
	return fmt.Sprintf("SELECT %[1]s FROM %[2]s WHERE %[3]s GROUP BY %[1]s HAVING COUNT(*) > 1 LIMIT 10",
		strings.Join(values, ", "), sqltext.Quote(t.Name), strings.Join(conditions, " AND "))
}
