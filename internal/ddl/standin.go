package ddl

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// A home that has given away its shards keeps an empty stand-in for each physical table. They are made under
// other names, and the fence puts them in place. On MySQL no two tables of a database can have checks of one
// name, so a stand-in gets its checks after the switch, when the table that it replaces can give them up.

// StageStandIns makes home's stand-ins anew, if it is the source of a split, and otherwise drops them.
func (sp Splitter) StageStandIns(ctx context.Context) error {
	cat, d, home := sp.Fleet.View.Catalog(), sp.Fleet.Dialect, sp.Home()
	err := dropEach(ctx, d, home, func(name string) bool { return strings.HasPrefix(name, catalog.StagedPrefix) })
	if err != nil || !cat.Split.Copying() || cat.Index(cat.Split.From) != catalog.Home {
		return err
	}
	for _, h := range cat.Holdings(catalog.Home) {
		if !h.IsPeriod() {
			continue
		}
		if err := checkRoom(h.Table.TableState, h.Table.Generation+1); err != nil {
			return err
		}
		def, err := Define(ctx, d, home, h.Table.Rule, h.Name)
		if err != nil {
			return err
		}
		if err := def.withoutSharedChecks().create(ctx, home, catalog.Staged(h.Name)); err != nil {
			return err
		}
	}
	return nil
}

func (def Definition) sharedChecks() []reference {
	create := def.statements[0]
	return slices.DeleteFunc(items(create), func(item reference) bool {
		return !def.dialect.DDL().SharesCheckNames() || !create.at(item.first).Is("CONSTRAINT") || !create.at(item.first+2).Is("CHECK")
	})
}

func (def Definition) withoutSharedChecks() Definition {
	removed := map[int]string{}
	for _, item := range def.sharedChecks() {
		for i := item.first - 1; i <= item.last; i++ { // from its comma
			removed[i] = ""
		}
	}
	def.statements = []statement{read(def.dialect, def.statements[0].splice(removed))}
	return def
}

// completeStandIns gives the stand-ins their checks, after which the fence's names are needed no more.
func (sp Splitter) completeStandIns(ctx context.Context, cat *catalog.Catalog) error {
	if cat.Index(cat.Split.From) == catalog.Home && sp.Fleet.Dialect.DDL().SharesCheckNames() {
		model, err := sp.Fleet.View.Member(cat.HomeShardOwner())
		if err != nil {
			return err
		}
		for _, h := range cat.Holdings(cat.HomeShardOwner()) {
			if !h.IsPeriod() {
				continue
			}
			err := sp.On(ctx, model, func(conn *sql.Conn) error {
				return sp.moveChecks(ctx, conn, h, cat.Split.Parked(catalog.FormerName(h.Name)))
			})
			if err != nil {
				return err
			}
		}
	}
	return sp.Update(ctx, func(s *catalog.State) { s.Split.Attempt = 0 })
}

func (sp Splitter) moveChecks(ctx context.Context, model *sql.Conn, h catalog.Holding, parked string) error {
	d, home, rule := sp.Fleet.Dialect, sp.Home(), h.Table.Rule
	want, err := Define(ctx, d, model, rule, h.Name)
	if err != nil || len(want.checks()) == 0 {
		return err
	}
	if has, err := Define(ctx, d, home, rule, h.Name); err != nil || len(has.checks()) > 0 {
		return err
	}
	taken, err := dialect.Texts(ctx, home, "SELECT constraint_name FROM information_schema.table_constraints "+
		"WHERE table_schema = DATABASE() AND table_name = ? AND constraint_type = 'CHECK'", parked)
	if err != nil {
		return err
	}
	var statements, additions []string
	for _, row := range taken {
		statements = append(statements, "ALTER TABLE "+sqltext.Quote(parked)+" DROP CHECK "+sqltext.Quote(row[0]))
	}
	for _, item := range want.sharedChecks() {
		additions = append(additions, " ADD "+want.statements[0].source(item.first, item.last))
	}
	alter := read(want.dialect, "ALTER TABLE "+sqltext.Quote(rule.Name)+strings.Join(additions, ","))
	statements = append(statements, alter.moved(want.dialect, namesOf(rule.Name, rule.Name), namesOf(rule.Name, h.Name), nil))
	return d.DDL().ExecPrinted(ctx, home, statements)
}
