package gormplugin

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"
	"gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// unscoped is a statement about a table, from the migrator of a session that has no scopes: one made
// with NewDB, such as a hook's. That is the dialect's own migrator, which the driver serves as it does any
// other. But it reads no tags, so its CREATE TABLE is handed to the plugin's migrator.
type unscoped struct {
	in    *installation
	db    *gorm.DB
	table string
}

// structs lists those that GORM has parsed for the table. SQL does not say which
// it was written from, and GORM has no way to ask, so this reads its private cache.
func (u unscoped) structs() (all []*schema.Schema, err error) {
	cache := reflect.ValueOf(u.db.Config).Elem().FieldByName("cacheStore")
	if !cache.IsValid() || cache.Type() != reflect.TypeFor[*sync.Map]() {
		return nil, errors.New("gormplugin: with this version of GORM, a session made with NewDB cannot migrate; " +
			"use the DB that gorm.Open returned")
	}
	for key, value := range (*sync.Map)(cache.UnsafePointer()).Range {
		if s, ok := value.(*schema.Schema); ok && s.Table == u.table {
			table := ""
			if _, renamed := key.(string); renamed {
				table = s.Table
			}
			// This waits for a goroutine that is still parsing it.
			if stmt := (&gorm.Statement{DB: u.db}); stmt.ParseWithSpecialTableName(reflect.New(s.ModelType).Interface(), table) == nil {
				all = append(all, stmt.Schema)
			}
		}
	}
	return all, nil
}

// crossing returns a foreign key of the structs that crosses databases and that matches, or nil.
func (u unscoped) crossing(structs []*schema.Schema, matches func(name string) bool) *schema.Constraint {
	for _, s := range structs {
		for _, fk := range foreignKeys(u.db, s) {
			if matches(fk.Name) && u.in.crosses(fk) {
				return fk
			}
		}
	}
	return nil
}

// answer steers AutoMigrate: to CREATE TABLE past a plain table of a sharded one's name, and past the foreign keys of the catalog.
func (u unscoped) answer(q question) (answered bool, err error) {
	stmt, f := u.db.Statement, u.in.fleet
	structs, err := u.structs()
	if err != nil {
		return false, err
	}
	asked := func(name string) bool {
		return q == hasConstraint && slices.Contains(stmt.Vars, any(name)) || slices.Contains(stmt.Vars, any("%CONSTRAINT `"+name+"`%"))
	}
	if fk := u.crossing(structs, asked); fk != nil {
		_, err := f.View.Reload(stmt.Context)
		replace(stmt, "SELECT ?", u.in.lists(keyOf(u.table, fk)))
		return true, err
	}
	if !slices.Contains(hasTable, q) || !slices.ContainsFunc(structs, u.in.shards) {
		return false, nil
	}
	cat, err := f.View.Reload(stmt.Context)
	if err != nil {
		return false, err
	}
	if cat.Table(u.table) == nil {
		replace(stmt, "SELECT 0")
		return true, nil
	}
	if err := ddl.CatchUp(stmt.Context, f); err != nil {
		u.db.Logger.Warn(stmt.Context, "gormplugin: cannot make the coming periods: %v", err)
	}
	return false, nil
}

// change hands a CREATE TABLE over, and gives other DDL the options of the tags. It reports whether the statement's work is done.
func (u unscoped) change(index string, copies bool) (done bool, err error) {
	stmt, text := u.db.Statement, u.db.Statement.SQL.String()
	if written, ok := stmt.Context.Value(rehearsal{}).(*[]string); ok {
		*written = append(*written, text)
		return true, nil
	}
	structs, err := u.structs()
	if err != nil || u.db.DryRun {
		return false, err
	}
	if strings.HasPrefix(text, "CREATE TABLE") && !copies {
		return u.create(structs)
	}
	if fk := u.crossing(structs, func(name string) bool { return strings.Contains(text, sqltext.Quote(name)+" FOREIGN KEY") }); fk != nil {
		// This may be a step of an AutoMigrate, which must not fail for a key.
		err := u.in.migrator(u.db.Session(&gorm.Session{NewDB: true})).completeKey(keyOf(u.table, fk))
		if copies && err == nil {
			u.in.rebuilding.Store(u.db.Config, u.table)
		}
		return true, err
	}
	if rule, sharded := u.in.fleet.View.Rule(u.table); sharded {
		for _, s := range structs {
			if t, _ := parseTags(s); t.sharded() {
				rule = rule.WithMutable(t.rule(u.table))
				rule.LocalUnique = rule.LocalUnique || t.localUnique
			}
		}
		stmt.Context = ddl.WithRule(stmt.Context, rule)
	}
	declares := func(s *schema.Schema) bool { return s.LookIndex(index) != nil }
	if index == "" || !u.in.fleet.Dialect.SQLite || !slices.ContainsFunc(structs, declares) {
		return false, nil
	}
	// SQLite's migrator sends a new table's indexes after it, and create has made them.
	replace(stmt, strings.Replace(text, "INDEX ", "INDEX IF NOT EXISTS ", 1), stmt.Vars...)
	return false, nil
}

// create has the plugin's migrator make the table, if the statement is what GORM writes for one of the structs.
func (u unscoped) create(structs []*schema.Schema) (done bool, err error) {
	structs = slices.DeleteFunc(structs, func(s *schema.Schema) bool { return !u.writtenFrom(s) })
	if slices.ContainsFunc(structs, func(s *schema.Schema) bool { return !isJoinTable(s) }) {
		structs = slices.DeleteFunc(structs, isJoinTable) // SetupJoinTable has replaced GORM's own
	}
	if len(structs) == 0 {
		return false, nil
	}
	first, _ := parseTags(structs[0])
	for _, s := range structs[1:] {
		if t, _ := parseTags(s); t.sharded() != first.sharded() || t.rule(u.table) != first.rule(u.table) {
			return false, refusal.Schema.Errorf(u.table, "%s and %s have the same columns but other snowflake tags, and a session made "+
				"with NewDB does not tell which is meant; migrate from the DB that gorm.Open returned", structs[0].Name, s.Name)
		}
	}
	// No lock was held when GORM looked, so another process may have made the table since.
	return true, ddl.Migrate(u.db.Statement.Context, u.in.fleet, func(ctx context.Context) error {
		db, value := u.session(ctx, structs[0])
		if u.in.shards(structs[0]) {
			alone := db.Session(&gorm.Session{})
			alone.IgnoreRelationshipsWhenMigrating = true // so that no other table is made
			if err := u.in.migrator(alone).AutoMigrate(value); err != nil {
				return err
			}
			return u.in.migrator(db).completeKeys([]target{{stmt: &gorm.Statement{Table: u.table, Schema: structs[0]}}})
		}
		if m := u.in.migrator(db); !m.HasTable(value) {
			return m.CreateTable(value)
		}
		return nil
	})
}

// rehearsal leads to the list that takes a context's DDL in place of the database.
type rehearsal struct{}

func (u unscoped) writtenFrom(s *schema.Schema) bool {
	var written []string
	db, value := u.session(context.WithValue(u.db.Statement.Context, rehearsal{}, &written), s)
	if db.Session(&gorm.Session{Logger: logger.Discard, DryRun: true}).Migrator().CreateTable(value) != nil || len(written) == 0 {
		return false
	}
	// GORM writes constraints in any order.
	parts := func(text string) []string {
		return slices.Sorted(strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(",() ", r) }))
	}
	return slices.Equal(parts(written[0]), parts(u.db.Statement.SQL.String()))
}

// session returns a new one on the statement's connection, and a value of a struct that names the table in it.
func (u unscoped) session(ctx context.Context, s *schema.Schema) (*gorm.DB, any) {
	db, value := u.db.Session(&gorm.Session{NewDB: true, Context: ctx, Initialized: true}), reflect.New(s.ModelType).Interface()
	if options, ok := u.db.Get("gorm:table_options"); ok {
		db = db.Set("gorm:table_options", options)
	}
	if stmt := (&gorm.Statement{DB: db}); stmt.Parse(value) != nil || stmt.Schema != s {
		db = db.Table(u.table)
	}
	return db.Session(&gorm.Session{}), value
}
