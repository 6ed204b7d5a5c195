package gormplugin

import (
	"reflect"
	"runtime"
	"strings"

	"gorm.io/gorm"
	gormmigrator "gorm.io/gorm/migrator"
	"gorm.io/gorm/schema"
)

// GORM takes its migrator from db.Dialector, but code such as gorm.io/datatypes
// asserts the dialector's type and writes other SQL if it is wrapped. So the
// dialector stays the user's, and a scope on the root DB wraps it for the one
// call that db.Migrator() makes. A session that has lost the scope is served by stock_migrator.go.

// installation is the plugin on one root DB.
type installation struct {
	plugin *plugin
	root   *gorm.Statement
}

// addScope makes every statement that starts from db carry the plugin's scope.
func (p *plugin) addScope(db *gorm.DB) {
	in := &installation{plugin: p}
	scoped := db.Scopes(in.scope).Session(&gorm.Session{})
	scoped.Config = db.Config
	*db = *scoped
	db.Statement.DB, in.root = db, db.Statement
}

// scope runs before every statement too, where it makes up for what differs
// between a copy of the root's Statement and the new one that GORM would have made.
func (in *installation) scope(db *gorm.DB) *gorm.DB {
	stmt := db.Statement
	if stmt.Schema != nil && stmt.Schema == in.root.Schema && stmt != in.root {
		// The app has called db.Statement.Parse on the root, which must not choose the table of later statements.
		if stmt.Schema = nil; stmt.TableExpr == in.root.TableExpr {
			stmt.Table, stmt.TableExpr = "", nil
		}
	}
	if stmt.Dest != nil && stmt.Vars == nil {
		stmt.Vars = make([]any, 0, 8)
	}
	if stmt.Dest != nil || stmt.SQL.Len() > 0 || !calledByMigrator() || stmt.Context.Value(pastRouter{}) != nil {
		return db
	}
	tx := db.Session(&gorm.Session{})
	if _, wrapped := tx.Dialector.(*dialector); !wrapped {
		tx.Dialector = &dialector{Dialector: db.Dialector, plugin: in.plugin, origin: db, scope: in.scope}
	}
	return tx
}

// calledByMigrator reports whether it is db.Migrator() that runs the scopes. GORM gives no other sign.
func calledByMigrator() bool {
	var callers [4]uintptr
	for _, pc := range callers[:runtime.Callers(3, callers[:])] {
		if runtime.FuncForPC(pc-1).Name() == "gorm.io/gorm.(*DB).Migrator" {
			return true
		}
	}
	return false
}

// dialector is the user's, with the plugin's migrator and column types.
type dialector struct {
	gorm.Dialector
	plugin *plugin
	// scope made this dialector, and GORM has taken it off origin.
	scope  func(*gorm.DB) *gorm.DB
	origin *gorm.DB
}

// Migrator is given a session of its own. That gets the user's dialector back, for the models' GormDBDataType,
// and the scope, for the calls of db.Migrator() with which GORM's migrators take each step.
func (d *dialector) Migrator(db *gorm.DB) gorm.Migrator {
	db.Dialector = d.Dialector
	db = db.Scopes(d.scope).Session(&gorm.Session{})
	d.origin.Scopes(d.scope)
	return d.migrator(db)
}

func (d *dialector) migrator(db *gorm.DB) gorm.Migrator {
	m := migrator{Migrator: d.innerMigrator(db), db: db, dialector: d}
	if d.plugin.fleet == nil {
		return m
	}
	return fleetMigrator{m, d.plugin.fleet}
}

// innerMigrator is the dialect's own migrator, made to ask d for column types.
// Every dialect's is a struct that embeds GORM's, under no common interface.
func (d *dialector) innerMigrator(db *gorm.DB) gorm.Migrator {
	inner := d.Dialector.Migrator(db)
	v := reflect.New(reflect.TypeOf(inner)).Elem()
	v.Set(reflect.ValueOf(inner))
	if s := reflect.Indirect(v); s.Kind() == reflect.Struct {
		if f := s.FieldByName("Migrator"); f.IsValid() {
			if base, ok := f.Addr().Interface().(*gormmigrator.Migrator); ok {
				base.Dialector = d
			}
		}
	}
	return v.Interface().(gorm.Migrator)
}

// DataTypeOf leaves auto-increment out of an ID's type, or that of a key or parent that stands in for one.
func (d *dialector) DataTypeOf(f *schema.Field) string {
	if f.AutoIncrement && d.isID(f) {
		plain := *f
		plain.AutoIncrement = false
		f = &plain
	}
	return d.Dialector.DataTypeOf(f)
}

func (d *dialector) isID(f *schema.Field) bool {
	if t, _ := parseTags(f.Schema); d.plugin.fleet == nil {
		return t.id == f
	} else if t.address() != nil {
		return t.address() == f
	}
	rule, ok := d.plugin.fleet.Rule(f.Schema.Table)
	return ok && strings.EqualFold(rule.Address(), f.DBName)
}
