package gormplugin

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
)

// readsDictionary reports whether a query may ask the server about its tables.
func readsDictionary(sql string) bool {
	return slices.ContainsFunc([]string{"information_schema.", "INFORMATION_SCHEMA.", "sqlite_master", "PRAGMA_index_"},
		func(name string) bool { return strings.Contains(sql, name) })
}

// inspect turns a question about a logical table into one that home can answer.
func (c stockCall) inspect() error {
	sql := c.stmt.SQL.String()
	switch {
	case c.within("GetTables"):
		return c.listTables()
	case strings.Contains(sql, "PRAGMA_index_info"):
		c.findIndex()
		return nil
	}
	at := c.tableArgument(sql)
	if at < 0 {
		return nil
	}
	name, _ := c.stmt.Vars[at].(string)
	if c.within("AutoMigrate") && c.within("HasConstraint") && c.skipsForeignKey(name) {
		return nil
	}
	cat, err := c.fleet.Reload(c.context())
	if err == nil && c.within("AutoMigrate") && c.within("HasTable") && !c.db.DryRun {
		err = ddl.Maintain(c.context(), c.fleet)
	}
	if err != nil {
		return err
	}
	if t := cat.Table(name); t != nil && c.fleet.Dialect.SQLite {
		return c.inspectSQLite(t, at)
	} else if t != nil {
		c.findCheck(t)
	} else if _, declared := c.fleet.Rule(name); declared || len(c.tagged(name)) > 0 {
		c.stmt.Vars[at] = "" // A plain table of this name is not the sharded one, which is yet to be made.
	}
	return nil
}

// tableArgument returns the index of the argument that names the table, or -1.
func (c stockCall) tableArgument(sql string) int {
	sql = strings.ToLower(sql)
	for _, before := range []string{"table_name = ?", "tbl_name = ?", " name=?", "index_list(?"} {
		if i := strings.Index(sql, before); i >= 0 {
			return strings.Count(sql[:i], "?")
		}
	}
	return -1
}

func (c stockCall) listTables() error {
	names, err := c.GetTables()
	sql, vars := "SELECT '' AS name FROM (SELECT 1) AS one WHERE 0", make([]any, len(names))
	for i, name := range names {
		vars[i] = name
	}
	c.replace(sql+strings.Repeat(" UNION ALL SELECT ?", len(names)), vars...)
	return err
}

// skipsForeignKey tells AutoMigrate that a foreign key which cannot hold is there already.
func (c stockCall) skipsForeignKey(table string) bool {
	for _, fk := range c.leftOut(table) {
		// SQLite's migrator looks for the name in the table's text.
		if slices.Contains(c.stmt.Vars, any(fk.Name)) || slices.Contains(c.stmt.Vars, any("%CONSTRAINT `"+fk.Name+"`%")) {
			c.warnLeftOut(fk)
			c.replace("SELECT 1")
			return true
		}
	}
	return false
}

// findCheck also looks for a constraint under the name to which a long one is cut. The driver does the rest on MySQL.
func (c stockCall) findCheck(t *catalog.Table) {
	vars := c.stmt.Vars
	if name, ok := vars[len(vars)-1].(string); ok && c.within("HasConstraint") {
		sql := strings.Replace(c.stmt.SQL.String(), "constraint_name = ?", "constraint_name IN (?, ?)", 1)
		c.replace(sql, append(vars, ddl.CheckName(c.fleet, t.Rule, t.Name, name))...)
	}
}

// inspectSQLite stands the logical table's definition in for sqlite_master.
func (c stockCall) inspectSQLite(t *catalog.Table, at int) error {
	home, sample := ddl.Sample(c.fleet, t)
	sql := c.stmt.SQL.String()
	if !strings.Contains(sql, "sqlite_master") {
		c.replace(`SELECT seq, iif(origin = 'c', substr(name, 1, length(name) - length(?)), name) AS name, "unique", origin, partial `+
			"FROM pragma_index_list(?)", ddl.IndexName(c.fleet, t.Rule, sample, ""), sample)
		return nil
	}
	def, err := ddl.Define(c.context(), c.fleet.Dialect, home.Admin, t.Rule, sample)
	if err != nil {
		return err
	}
	var (
		rows []string
		vars []any
	)
	table := c.stmt.Vars[at]
	for index, text := range def.Statements() {
		if rows = append(rows, "SELECT ? AS type, ? AS name, ? AS tbl_name, ? AS sql"); index == "" {
			vars = append(vars, "table", table, table, text)
		} else {
			vars = append(vars, "index", index, table, text)
		}
	}
	c.replace(strings.Replace(sql, "sqlite_master", "("+strings.Join(rows, " UNION ALL ")+")", 1), append(vars, c.stmt.Vars...)...)
	return nil
}

// findIndex looks for the columns of a SQLite index under each name that a sharded table would give it.
func (c stockCall) findIndex() {
	name, _ := c.stmt.Vars[0].(string)
	cat, names := c.fleet.Catalog(), []any{name}
	for _, t := range cat.Tables {
		_, sample := ddl.Sample(c.fleet, cat.Table(t.Name))
		names = append(names, ddl.IndexName(c.fleet, t.Rule, sample, name))
	}
	found := "(SELECT name FROM sqlite_master WHERE type = 'index' AND name IN (?" + strings.Repeat(", ?", len(names)-1) + "))"
	c.replace("SELECT name FROM pragma_index_info("+found+")", names...)
}
