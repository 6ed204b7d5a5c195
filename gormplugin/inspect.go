package gormplugin

import (
	"slices"
	"strings"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
)

// The driver answers information_schema for logical tables. This file does the rest for GORM's migrators, above all
// for SQLite's, and knows their queries by the text. If that changes, a sharded table seems absent and its CREATE fails.

// question is the start of a query about one table, and the argument that names it.
type question struct {
	text  string
	table int
}

var (
	hasTable = []question{
		{"SELECT count(*) FROM information_schema.tables WHERE table_schema = ? AND table_name = ? AND table_type = ?", 1},
		{"SELECT count(*) FROM sqlite_master WHERE type='table' AND name=?", 0},
	}
	hasConstraint = question{"SELECT count(*) FROM INFORMATION_SCHEMA.table_constraints " +
		"WHERE constraint_schema = ? AND table_name = ? AND constraint_name = ?", 1}
	indexList = question{"SELECT * FROM PRAGMA_index_list(?)", 0}
	questions = append([]question{
		hasConstraint, indexList,
		{"SELECT count(*) FROM sqlite_master WHERE type = ? AND tbl_name = ? AND ", 1},
		{"SELECT sql FROM sqlite_master WHERE type = ? AND tbl_name = ? AND name = ?", 1},
		{"SELECT sql FROM sqlite_master WHERE type IN (?,?) AND tbl_name = ? AND ", 2},
	}, hasTable...)
)

// inspect is the callback for queries.
func (in *installation) inspect(db *gorm.DB) {
	stmt := db.Statement
	switch text := stmt.SQL.String(); {
	case db.Error != nil, len(stmt.Vars) == 0:
	case text == "SELECT TABLE_NAME FROM information_schema.tables where TABLE_SCHEMA=?":
		stmt.SQL.WriteString(" ORDER BY CAST(TABLE_NAME AS BINARY)")
	case text == "SELECT name FROM sqlite_master where type=?" && stmt.Vars[0] == "table":
		replace(stmt, "SELECT name FROM sqlite_master WHERE type = 'table'")
	case text == "SELECT name FROM PRAGMA_index_info(?)":
		findIndex(in.fleet, stmt)
	default:
		asked := func(q question) bool { return strings.HasPrefix(text, q.text) && q.table < len(stmt.Vars) }
		if i := slices.IndexFunc(questions, asked); i >= 0 {
			_ = db.AddError(in.answer(db, questions[i]))
		}
	}
}

func (in *installation) answer(db *gorm.DB, q question) error {
	stmt, f := db.Statement, in.fleet
	name, _ := stmt.Vars[q.table].(string)
	if stmt.Context.Value(ownStep{}) == nil {
		if answered, err := (unscoped{in, db, name}).answer(q); answered || err != nil {
			return err
		}
	}
	if !f.Dialect.SQLite {
		// MySQL has a long check's name in the form to which it was cut.
		if check, ok := stmt.Vars[len(stmt.Vars)-1].(string); ok && stmt.SQL.String() == hasConstraint.text {
			cut := ddl.CheckName(f, catalog.Rule{Name: name}, name, check)
			replace(stmt, strings.TrimSuffix(q.text, "= ?")+"IN (?, ?)", append(stmt.Vars, cut)...)
		}
		return nil
	}
	cat, err := f.View.Reload(stmt.Context)
	if err != nil || cat.Table(name) == nil {
		return err
	}
	return answerOnSQLite(f, stmt, q, name)
}

// answerOnSQLite stands the logical table's definition in for sqlite_master.
func answerOnSQLite(f *fleet.Fleet, stmt *gorm.Statement, q question, name string) error {
	var (
		def            ddl.Definition
		sample, suffix string
	)
	err := ddl.OnSample(stmt.Context, f, name, func(t *catalog.Table, physical string) (err error) {
		sample = physical
		suffix, _ = ddl.IndexNames(t.Rule, sample, "")
		def, err = ddl.Define(stmt.Context, f.Dialect, f.Databases[catalog.Home].Admin, t.Rule, sample)
		return err
	})
	if err != nil {
		return err
	}
	if q == indexList {
		replace(stmt, `SELECT seq, iif(origin = 'c', substr(name, 1, length(name) - length(?)), name) AS name, "unique", origin, partial `+
			"FROM pragma_index_list(?)", suffix, sample)
		return nil
	}
	var (
		rows []string
		vars []any
	)
	table := stmt.Vars[q.table]
	for index, text := range def.Statements() {
		rows = append(rows, "SELECT ? AS type, ? AS name, ? AS tbl_name, ? AS sql")
		if index == "" {
			vars = append(vars, "table", table, table, text)
		} else {
			vars = append(vars, "index", index, table, text)
		}
	}
	logical := "(" + strings.Join(rows, " UNION ALL ") + ")"
	replace(stmt, strings.Replace(stmt.SQL.String(), "sqlite_master", logical, 1), append(vars, stmt.Vars...)...)
	return nil
}

// findIndex looks for the columns of a SQLite index under each name that a sharded table would give it.
func findIndex(f *fleet.Fleet, stmt *gorm.Statement) {
	name, _ := stmt.Vars[0].(string)
	cat, names := f.View.Catalog(), []any{name}
	for _, t := range cat.Tables {
		_, sample := ddl.Sample(f.Settings, cat.Table(t.Name))
		plain, alternate := ddl.IndexNames(t.Rule, sample, name)
		names = append(names, plain, alternate)
	}
	found := "(SELECT name FROM sqlite_master WHERE type = 'index' AND name IN (?" + strings.Repeat(", ?", len(names)-1) + "))"
	replace(stmt, "SELECT name FROM pragma_index_info("+found+")", names...)
}

func replace(stmt *gorm.Statement, sql string, vars ...any) {
	stmt.SQL.Reset()
	stmt.SQL.WriteString(sql)
	stmt.Vars = vars
}
