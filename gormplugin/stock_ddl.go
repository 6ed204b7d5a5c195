package gormplugin

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	gormschema "gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// copySuffix ends the name of the copy through which SQLite's migrator changes a table.
const copySuffix = "__temp"

// changesTable reports whether a statement may be a migrator's DDL, or a step of SQLite's copy.
func changesTable(sql string) bool {
	return slices.ContainsFunc([]string{"CREATE ", "ALTER ", "DROP "}, func(verb string) bool { return strings.HasPrefix(sql, verb) }) ||
		strings.HasPrefix(sql, "INSERT INTO `") && strings.Contains(sql, copySuffix+"`(")
}

// change sends the stock migrator's DDL to all physical tables.
func (c stockCall) change() error {
	table := c.table()
	text, err := c.withoutForeignKeys(table)
	if err != nil {
		return err
	}
	t, err := c.declared(table, text)
	if err != nil {
		return err
	}
	if t.rule.NoID && c.within("CreateTable") {
		text = strings.NewReplacer(" AUTO_INCREMENT", "", " AUTOINCREMENT", "").Replace(text)
	}
	if c.within("AutoMigrate") && (c.within("CreateTable") || c.fleet.Dialect.SQLite) && !c.within("recreateTable") {
		// No lock is held between its steps, so another process may have made the table since it looked.
		for _, verb := range []string{"CREATE TABLE ", "CREATE INDEX ", "CREATE UNIQUE INDEX "} {
			if rest, ok := strings.CutPrefix(text, verb); ok {
				text = verb + "IF NOT EXISTS " + rest
			}
		}
	}
	c.replace(text, c.stmt.Vars...)
	if c.db.DryRun {
		return nil
	}
	pool := c.stmt.ConnPool
	c.stmt.ConnPool = execFunc{pool, func(ctx context.Context, query string, args ...any) (sql.Result, error) {
		c.stmt.ConnPool = pool
		return c.exec(ctx, pool, t, query, args)
	}}
	return nil
}

func (c stockCall) exec(ctx context.Context, pool gorm.ConnPool, t target, query string, args []any) (sql.Result, error) {
	switch copies := c.within("recreateTable"); {
	case copies && t.sharded:
		return driver.RowsAffected(0), c.copyEach(t, query, args)
	case !copies && c.within("AutoMigrate"):
		// An unsharded table, too, must not appear in the middle of another process's AutoMigrate.
		locked, unlock, err := ddl.Lock(ctx, c.fleet)
		if err != nil {
			return nil, err
		}
		defer unlock()
		ctx = locked
	}
	if t.sharded {
		ctx = ddl.WithRule(ctx, t.rule)
	}
	return fanOut{pool, c.fleet}.ExecContext(ctx, query, args...)
}

// execFunc is a pool with another ExecContext.
type execFunc struct {
	gorm.ConnPool
	exec func(ctx context.Context, query string, args ...any) (sql.Result, error)
}

func (e execFunc) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	return e.exec(ctx, query, args...)
}

// table is the one that the statement is about, if it names any.
func (c stockCall) table() string {
	tokens := sqltext.Tokens(c.fleet.Dialect.Syntax, c.stmt.SQL.String())
	for i, t := range tokens[1:] {
		if !tokens[i].IsAny("TABLE", "EXISTS", "ON", "INTO") || t.Is("IF") {
			continue
		}
		if c.within("recreateTable") {
			return strings.TrimSuffix(t.Unquoted(), copySuffix)
		}
		return t.Unquoted()
	}
	return ""
}

// withoutForeignKeys leaves out of a CREATE TABLE the foreign keys that cannot hold, and refuses to add one.
func (c stockCall) withoutForeignKeys(table string) (string, error) {
	text := c.stmt.SQL.String()
	for _, fk := range c.leftOut(table) {
		built := &gorm.Statement{DB: c.db}
		template, vars := fk.Build()
		clause.Expr{SQL: template, Vars: vars}.Build(built)
		switch key := built.SQL.String(); {
		case !strings.Contains(text, key):
		case c.within("CreateTable"):
			c.warnLeftOut(fk)
			text = strings.Replace(text, ","+key, "", 1)
		case c.within("CreateConstraint"):
			return "", errForeignKey(table, fk)
		}
	}
	return text, nil
}

// declared returns what the catalog, the config and the tags say of a table.
func (c stockCall) declared(table, text string) (t target, err error) {
	if strings.HasPrefix(text, "CREATE TABLE ") && c.within("CreateTable") {
		return c.created(table, text)
	}
	t.rule, t.sharded = c.fleet.Rule(table)
	for _, s := range c.tagged(table) {
		tags, _ := parseTags(s)
		if !t.sharded {
			t.rule, t.sharded = tags.rule(table), true
		}
		t.rule = t.rule.WithMutable(tags.rule(table))
		t.rule.LocalUnique = t.rule.LocalUnique || tags.localUnique
	}
	return t, nil
}

// created finds the struct that a CREATE TABLE was written from. An app may have several for one table.
func (c stockCall) created(table, text string) (t target, err error) {
	var fitting []*gormschema.Schema
	for _, s := range c.models() {
		absent := func(name string) bool {
			return !s.FieldsByDBName[name].IgnoreMigration && !strings.Contains(text, sqltext.Quote(name)+" ")
		}
		if s.Table == table && !slices.ContainsFunc(s.DBNames, absent) {
			fitting = append(fitting, s)
		}
	}
	if slices.ContainsFunc(fitting, func(s *gormschema.Schema) bool { return !isJoinTable(s) }) {
		fitting = slices.DeleteFunc(fitting, isJoinTable) // SetupJoinTable has replaced GORM's own
	}
	slices.SortFunc(fitting, func(a, b *gormschema.Schema) int { return len(b.DBNames) - len(a.DBNames) })
	t.rule, t.sharded = c.fleet.Rule(table)
	for i, s := range fitting {
		if len(s.DBNames) < len(fitting[0].DBNames) {
			break
		}
		next, err := c.withRule(target{stmt: &gorm.Statement{DB: c.db, Schema: s, Table: table}})
		if err != nil {
			return t, err
		}
		if i > 0 && (next.sharded != t.sharded || next.rule != t.rule) {
			return t, refusal.Schema.Errorf(table,
				"%s and %s have the same columns but other snowflake tags, and a session made with NewDB "+
					"does not tell which is meant; migrate from the DB that gorm.Open returned", fitting[0].Name, s.Name)
		}
		t = next
	}
	if len(fitting) == 0 {
		return t, nil
	}
	return t, c.checkUniques(t)
}

// copyEach does all four steps of SQLite's copy for each physical table when it is given the first, and skips the others.
func (c stockCall) copyEach(t target, create string, args []any) error {
	if !strings.HasPrefix(create, "CREATE TABLE ") {
		return nil
	}
	spare := c.table() + copySuffix
	return c.rewrite(t, func(tx *gorm.DB, table string) error {
		if _, err := tx.Statement.ConnPool.ExecContext(tx.Statement.Context, create, args...); err != nil {
			return err
		}
		columns, err := c.fleet.Dialect.Columns(tx.Statement.Context, tx.Statement.ConnPool, spare)
		if err != nil {
			return err
		}
		var stored []string
		for _, column := range columns {
			if !column.Computed {
				stored = append(stored, sqltext.Quote(column.Name))
			}
		}
		list, from, to := clause.Column{Name: strings.Join(stored, ", "), Raw: true}, clause.Table{Name: table}, clause.Table{Name: spare}
		return tx.Exec("INSERT INTO ? (?) SELECT ? FROM ?; DROP TABLE ?; ALTER TABLE ? RENAME TO ?",
			to, list, list, from, from, to, from).Error
	})
}
