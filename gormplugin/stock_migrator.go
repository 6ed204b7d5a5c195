package gormplugin

import (
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"

	"gorm.io/gorm"
	gormschema "gorm.io/gorm/schema"
)

// A session made with NewDB, such as a hook's, has no scopes, so its Migrator is
// the dialect's stock one. Two callbacks recognise that migrator's SQL and make it
// work on logical tables: stock_inspect.go its questions, and stock_ddl.go its DDL.
// The app's own SQL is never touched.

// stockCall is one statement of the stock migrator.
type stockCall struct {
	// fleetMigrator is on a clean session of the statement's connection.
	fleetMigrator
	stmt *gorm.Statement
	// methods are those of the migrator that led to the statement, innermost first.
	methods []string
}

// onStock returns a callback that has serve deal with the stock migrator's statements.
// Those that suspect passes over are spared the look at the stack.
func (p *plugin) onStock(suspect func(sql string) bool, serve func(stockCall) error) func(*gorm.DB) {
	return func(db *gorm.DB) {
		if db.Error != nil || !suspect(db.Statement.SQL.String()) {
			return
		}
		if methods := stockMethods(); len(methods) > 0 {
			d := &dialector{Dialector: db.Dialector, plugin: p}
			m := d.migrator(db.Session(&gorm.Session{NewDB: true, Initialized: true}).Session(&gorm.Session{})).(fleetMigrator)
			_ = db.AddError(serve(stockCall{m, db.Statement, methods}))
		}
	}
}

// stockMethods lists the migrator's methods on the stack. There are none if the
// app sends the statement, or if the plugin's own migrator is at work.
func stockMethods() (methods []string) {
	var callers [64]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers[:])])
	own := reflect.TypeFor[plugin]().PkgPath() + "."
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		_, method, inMigrator := strings.Cut(frame.Function, ".Migrator.")
		method, _, _ = strings.Cut(method, ".")
		switch {
		case strings.HasPrefix(frame.Function, own):
			return nil
		case inMigrator && strings.HasPrefix(frame.Function, "gorm.io/"):
			methods = append(methods, method)
		case len(methods) == 0 && !strings.HasPrefix(frame.Function, "gorm.io/"):
			return nil
		}
	}
	return methods
}

func (c stockCall) within(method string) bool { return slices.Contains(c.methods, method) }

func (c stockCall) replace(sql string, vars ...any) {
	c.stmt.SQL.Reset()
	c.stmt.SQL.WriteString(sql)
	c.stmt.Vars = vars
}

// models lists the structs that GORM has parsed. The stock migrator's SQL does
// not say which it is about, and GORM does not export its cache.
func (c stockCall) models() (all []*gormschema.Schema) {
	cache := reflect.ValueOf(c.db.Config).Elem().FieldByName("cacheStore")
	if !cache.IsValid() || cache.Type() != reflect.TypeFor[*sync.Map]() {
		return nil
	}
	(*sync.Map)(cache.UnsafePointer()).Range(func(key, value any) bool {
		if s, ok := value.(*gormschema.Schema); ok {
			table := ""
			if _, renamed := key.(string); renamed {
				table = s.Table
			}
			// This waits for a goroutine that is still parsing it.
			if stmt := (&gorm.Statement{DB: c.db}); stmt.ParseWithSpecialTableName(reflect.New(s.ModelType).Interface(), table) == nil {
				all = append(all, stmt.Schema)
			}
		}
		return true
	})
	return all
}

// tagged lists the parsed structs whose tags shard a table.
func (c stockCall) tagged(table string) []*gormschema.Schema {
	return slices.DeleteFunc(c.models(), func(s *gormschema.Schema) bool {
		t, _ := parseTags(s)
		return s.Table != table || !t.sharded()
	})
}

// leftOut lists the foreign keys of a table that cannot hold.
func (c stockCall) leftOut(table string) (keys []*gormschema.Constraint) {
	for _, s := range c.models() {
		if s.Table == table {
			keys = append(keys, target{stmt: &gorm.Statement{DB: c.db, Schema: s}}.foreignKeys()...)
		}
	}
	return slices.DeleteFunc(keys, func(fk *gormschema.Constraint) bool { return !c.cannotHold(fk) })
}
