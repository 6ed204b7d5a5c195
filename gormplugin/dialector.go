package gormplugin

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"

	"gorm.io/gorm"
	gormmigrator "gorm.io/gorm/migrator"
	"gorm.io/gorm/schema"
)

// GORM takes its migrator from db.Dialector, but code such as gorm.io/datatypes asserts the dialector's type and
// writes other SQL if it is wrapped. So the dialector stays the user's, and a scope on the root DB wraps it for
// db.Migrator(), which runs scopes. A session that has no scopes is served by unscoped.go.

// installation is the plugin on one root DB.
type installation struct {
	*plugin
	root *gorm.Statement
	// running counts the statements that are within their callbacks.
	running atomic.Int64
	// rebuilding holds the *gorm.Config of each transaction whose copy of a SQLite table has been made for it.
	rebuilding sync.Map
	// copying holds that of each one that is copying a table at home which has foreign keys in the catalog.
	copying sync.Map
}

// install makes every statement that starts from db carry the scope.
func (in *installation) install(db *gorm.DB) error {
	scoped := db.Scopes(in.scope).Session(&gorm.Session{})
	scoped.Config = db.Config
	*db = *scoped
	db.Statement.DB, in.root = db, db.Statement

	const first, last = "snowshard:first", "snowshard:last"
	c := db.Callback()
	err := errors.Join(
		c.Create().Before("*").Register(first, in.enter), c.Create().After("*").Register(last, in.leave),
		c.Query().Before("*").Register(first, in.enter), c.Query().After("*").Register(last, in.leave),
		c.Update().Before("*").Register(first, in.enter), c.Update().After("*").Register(last, in.leave),
		c.Delete().Before("*").Register(first, in.enter), c.Delete().After("*").Register(last, in.leave),
		c.Row().Before("*").Register(first, in.enter), c.Row().After("*").Register(last, in.leave),
		c.Raw().Before("*").Register(first, in.enter), c.Raw().After("*").Register(last, in.leave),
	)
	if err != nil || in.fleet == nil {
		return err
	}
	if m, ok := db.Migrator().(migrator); !ok || !m.typesIDs {
		return fmt.Errorf("gormplugin: the migrator of this GORM, or of its %s dialect, cannot be extended; "+
			"use the versions in Snowshard's go.mod", db.Name())
	}
	return nil
}

// scope runs before every statement too, where it makes up for what differs
// between a copy of the root's Statement and the new one that GORM would have made.
func (in *installation) scope(db *gorm.DB) *gorm.DB {
	stmt := db.Statement
	if stmt.Schema != nil && stmt.Schema == in.root.Schema && stmt != in.root {
		// The app has called db.Statement.Parse on the root, which must not choose the table of later statements.
		stmt.Schema = nil
		if stmt.TableExpr == in.root.TableExpr {
			stmt.Table, stmt.TableExpr = "", nil
		}
	}
	if stmt.Dest != nil && stmt.Vars == nil {
		stmt.Vars = make([]any, 0, 8)
	}
	if stmt.Dest != nil || stmt.SQL.Len() > 0 {
		return db
	}
	if _, reads := stmt.Settings.Load("rows"); reads {
		return db
	}
	// A scope that is added now runs after the user's. GORM adds it to a copy if db is shared, which it is only as a group
	// of conditions, as in db.Where(db). That has just cost db its scopes. Putting ours back is a write that others must not see.
	if next := db.Scopes(in.wrap); next != db && in.running.Load() == 0 {
		(&gorm.DB{Statement: stmt}).Scopes(in.scope)
	}
	return db
}

// wrap lends a dialector to what may be a call of db.Migrator(). If it is a statement, such as Delete(nil), enter takes it back.
func (in *installation) wrap(db *gorm.DB) *gorm.DB {
	if _, wrapped := db.Dialector.(*dialector); wrapped {
		return db
	}
	db = db.Scopes() // which is not shared
	config := *db.Config
	config.Dialector = &dialector{Dialector: db.Dialector, in: in, borrower: db, config: db.Config}
	db.Config = &config
	return db
}

func (in *installation) enter(db *gorm.DB) {
	in.running.Add(1)
	if d, wrapped := db.Dialector.(*dialector); wrapped {
		db.Config = d.config
	}
}

func (in *installation) leave(*gorm.DB) { in.running.Add(-1) }

// dialector is the user's, with the plugin's migrator.
type dialector struct {
	gorm.Dialector
	in *installation
	// borrower had config before it got this dialector.
	borrower *gorm.DB
	config   *gorm.Config
}

func (d *dialector) Migrator(db *gorm.DB) gorm.Migrator {
	db.Dialector, d.borrower.Config = d.Dialector, d.config
	m := d.in.migrator(db)
	d.borrower.Scopes(d.in.scope)
	return m
}

// ownStep marks the context of the statements that the plugin's migrator sends.
type ownStep struct{}

// migrator gives db the scope again, since GORM's migrators take each step through db.Migrator().
func (in *installation) migrator(db *gorm.DB) migrator {
	return in.extend(db.WithContext(context.WithValue(db.Statement.Context, ownStep{}, true)).Scopes(in.scope).Session(&gorm.Session{}))
}

// extend returns the plugin's migrator on a session of its own.
func (in *installation) extend(db *gorm.DB) migrator {
	m := migrator{db: db, in: in}
	// Every dialect's migrator is a struct that embeds GORM's, under no common interface.
	stock := db.Dialector.Migrator(db)
	v := reflect.New(reflect.TypeOf(stock)).Elem()
	v.Set(reflect.ValueOf(stock))
	if s := reflect.Indirect(v); s.Kind() == reflect.Struct && s.FieldByName("Migrator").IsValid() {
		var base *gormmigrator.Migrator
		base, m.typesIDs = s.FieldByName("Migrator").Addr().Interface().(*gormmigrator.Migrator)
		if m.typesIDs {
			base.Dialector = idTypes{db.Dialector, in.plugin}
		}
	}
	m.Migrator = v.Interface().(gorm.Migrator)
	return m
}

// idTypes is a dialector that leaves auto-increment out of an ID's type, or that of a key or parent that stands in for one.
type idTypes struct {
	gorm.Dialector
	plugin *plugin
}

func (d idTypes) DataTypeOf(f *schema.Field) string {
	if address, _ := d.plugin.address(f.Schema); f.AutoIncrement && f == address {
		plain := *f
		plain.AutoIncrement = false
		f = &plain
	}
	return d.Dialector.DataTypeOf(f)
}
