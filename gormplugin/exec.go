package gormplugin

import (
	"fmt"
	"regexp"
	"strings"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// gormDDL matches DDL as GORM's migrators begin it, and gives the name of any index and that of the table.
var gormDDL = regexp.MustCompile("^(?:CREATE TABLE|ALTER TABLE|CREATE (?:UNIQUE )?INDEX `([^`]+)` ON) [`\"]([^`\"]+)[`\"]")

// copySuffix ends the name of the copy through which SQLite's migrator changes a table.
const copySuffix = "__temp"

// exec is the callback for Exec. It calls send, which is GORM's own, unless the statement's work has been done in another way.
func (in *installation) exec(db *gorm.DB, send func(*gorm.DB)) {
	if db.Error != nil {
		return
	}
	done, err := in.change(db)
	if db.AddError(err) == nil && !done {
		send(db)
	}
}

func (in *installation) change(db *gorm.DB) (done bool, err error) {
	stmt, onSQLite := db.Statement, in.fleet.Dialect.SQLite
	if onSQLite {
		if table, ok := in.rebuilding.Load(db.Config); ok {
			return true, in.skipRestOfCopy(db, table.(string))
		}
		if ddl := stmt.SQL.String(); strings.HasPrefix(ddl, "CREATE ") || strings.HasPrefix(ddl, "DROP ") {
			in.keepKeys(db)
		}
	}
	text := stmt.SQL.String()
	if !strings.HasPrefix(text, "CREATE ") && !strings.HasPrefix(text, "ALTER ") {
		return false, nil
	}
	names := gormDDL.FindStringSubmatch(text)
	if names == nil {
		return false, nil
	}
	index, table, copies := names[1], names[2], false
	if onSQLite && strings.HasPrefix(text, "CREATE TABLE") {
		table, copies = strings.CutSuffix(table, copySuffix)
	}
	if stmt.Context.Value(ownStep{}) == nil {
		if done, err := (unscoped{in, db, table}).change(index, copies); done || err != nil {
			return done, err
		}
	}
	if !copies || db.DryRun || in.fleet.View.Catalog().Table(table) == nil {
		return false, nil
	}
	// SQLite's migrator makes a changed copy, fills it, drops the table and renames the copy. All four are done now, for each physical table.
	if err := commit(stmt.Context, db); err != nil {
		return true, err
	}
	if err := ddl.Rebuild(stmt.Context, in.fleet, table, table+copySuffix, text); err != nil {
		return true, err
	}
	in.rebuilding.Store(db.Config, table)
	return true, nil
}

// skipRestOfCopy lets nothing through until the copy's last step, since its DROP would reach the sharded table.
func (in *installation) skipRestOfCopy(db *gorm.DB, table string) error {
	name, spare := sqltext.Quote(table), sqltext.Quote(table+copySuffix)
	text := db.Statement.SQL.String()
	if strings.HasPrefix(text, "INSERT INTO "+spare) || text == "DROP TABLE "+name {
		return nil
	}
	in.rebuilding.Delete(db.Config)
	if text != "ALTER TABLE "+spare+" RENAME TO "+name {
		return fmt.Errorf("gormplugin: %s has been changed, but this SQLite migrator goes on in an unknown way; "+
			"use the version in Snowshard's go.mod", table)
	}
	return nil
}
