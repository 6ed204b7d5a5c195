package dictionary

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// view is a table of information_schema that has rows about users' tables.
type view struct {
	name string
	// summed are the columns that add up over physical tables. Within tells apart the rows of one table.
	summed, within []string
	// checks is set if it names CHECK constraints.
	checks bool
}

var (
	sizes      = []string{"TABLE_ROWS", "DATA_LENGTH", "INDEX_LENGTH", "DATA_FREE"}
	tables     = view{name: "TABLES", summed: sizes}
	statistics = view{name: "STATISTICS", summed: []string{"CARDINALITY"}, within: []string{"INDEX_NAME", "SEQ_IN_INDEX"}}
	views      = []view{
		tables, statistics, {name: "PARTITIONS", summed: sizes, within: []string{"PARTITION_NAME", "SUBPARTITION_NAME"}},
		{name: "TABLE_CONSTRAINTS", checks: true}, {name: "CHECK_CONSTRAINTS", checks: true},
		{name: "COLUMNS"}, {name: "VIEWS"}, {name: "KEY_COLUMN_USAGE"}, {name: "REFERENTIAL_CONSTRAINTS"}, {name: "ST_GEOMETRY_COLUMNS"},
		{name: "TABLES_EXTENSIONS"}, {name: "COLUMNS_EXTENSIONS"}, {name: "TABLE_CONSTRAINTS_EXTENSIONS"},
	}
)

func is(token sqltext.Token, name string) bool {
	return token.IsName() && strings.EqualFold(token.Unquoted(), name)
}

// viewAt returns the view that is named, with its schema, from token i on.
func (t *translation) viewAt(i int) (view, bool) {
	if !is(t.at(i), "information_schema") || !t.at(i+1).Is(".") {
		return view{}, false
	}
	n := slices.IndexFunc(views, func(v view) bool { return is(t.at(i+2), v.name) })
	return views[max(n, 0)], n >= 0
}

// replaceViews puts a derived table in the place of each view.
func (t *translation) replaceViews(ctx context.Context) error {
	var out strings.Builder
	copied, derived, aliases := 0, map[string]string{}, t.aliases()
	for i, token := range t.tokens {
		if alias := aliases[i]; alias != "" {
			out.WriteString(t.SQL[copied:token.End()] + " AS " + sqltext.Quote(alias) + " ")
			copied = token.End()
		}
		v, ok := t.viewAt(i)
		next := t.at(i + 3)
		if !ok || t.at(i-1).Is("TABLE") {
			continue
		}
		out.WriteString(t.SQL[copied:token.Start])
		copied = t.at(i + 2).End()
		if next.Is(".") { // information_schema.tables.table_name
			out.WriteString(t.at(i + 2).Text)
			continue
		}
		if derived[v.name] == "" {
			query, err := t.logicalView(ctx, v, t.readsTotals(v))
			if err != nil {
				return err
			}
			derived[v.name] = "(" + query + ")"
		}
		out.WriteString(derived[v.name])
		if !next.IsName() || next.IsAny(classify.AfterTable...) {
			out.WriteString(" AS " + sqltext.Quote(t.qualifier(t.at(i+2))) + " ")
		}
	}
	t.SQL = out.String() + t.SQL[copied:]
	return nil
}

// maxHeader is where a server cuts the name that it makes of an expression, in bytes.
const maxHeader = 255

// aliases keeps the names of results such as EXISTS (SELECT … FROM information_schema.tables), which
// would show the derived table. It gives each one's text by its last token.
func (t *translation) aliases() map[int]string {
	aliases := map[int]string{}
	depth, first, asks := 0, -1, false // first is the present item's token
	for i := 0; i <= len(t.tokens); i++ {
		token := t.at(i)
		ends := token.Kind == sqltext.End || token.IsAny("FROM", ";") || token.IsAny(classify.AfterTable...) && !t.at(i+1).Is("(")
		_, isView := t.viewAt(i)
		switch {
		case token.Is("("):
			depth++
		case token.Is(")"):
			depth--
		case depth > 0:
			asks = asks || isView && first >= 0
		case first < 0 && token.Is("SELECT"), i == first && token.IsAny("ALL", "DISTINCT"):
			first = i + 1
		case first >= 0 && (ends || token.Is(",")):
			if last := t.at(i - 1); asks && !t.isAlias(i-1) {
				text := t.SQL[t.at(first).Start:last.End()]
				aliases[i-1] = strings.ToValidUTF8(text[:min(len(text), maxHeader)], "")
			}
			first, asks = i+1, false
			if ends {
				return aliases
			}
		}
	}
	return aliases
}

// isAlias reports whether the last token of a select item may be its alias.
func (t *translation) isAlias(i int) bool {
	last, before := t.at(i), t.at(i-1)
	return (last.IsName() || last.Kind == sqltext.String) && (before.Kind != sqltext.Symbol || before.Is(")"))
}

// qualifier spells a view's name as the statement's columns do. An alias has one case, and the view's name any.
func (t *translation) qualifier(name sqltext.Token) string {
	for i, token := range t.tokens {
		if is(token, name.Unquoted()) && t.at(i+1).Is(".") {
			return token.Unquoted()
		}
	}
	return name.Unquoted()
}

// header is the name that a result gives a view's column: MySQL's own, and on MariaDB as the select list spells it.
func (t *translation) header(column string) string {
	for i := 0; t.dialect().MariaDB && i < len(t.tokens) && !t.at(i).Is("FROM"); i++ {
		if is(t.at(i), column) {
			return t.at(i).Unquoted()
		}
	}
	return column
}

// readsTotals reports whether the statement may read a column that only all databases together can give.
func (t *translation) readsTotals(v view) bool {
	for i, token := range t.tokens {
		if token.Is("*") && !t.at(i-1).Is("(") || is(token, "AVG_ROW_LENGTH") ||
			slices.ContainsFunc(v.summed, func(column string) bool { return is(token, column) }) {
			return v.summed != nil
		}
	}
	return false
}

// renaming is the rows of a view to leave out, and the values to replace, by one of its columns.
type renaming struct {
	column   string
	hidden   []string
	from, to []string
}

// cases are the WHEN clauses that replace the values.
func (r renaming) cases(condition string) (clauses string) {
	for i, from := range r.from {
		clauses += fmt.Sprintf(" WHEN %s AND %s = %s THEN %s", condition, r.column, literal(from), literal(r.to[i]))
	}
	return clauses
}

// logicalView is a query with the columns of a view, and its rows as they would be with each sharded table in one piece.
func (t *translation) logicalView(ctx context.Context, v view, withTotals bool) (string, error) {
	from := " FROM information_schema." + v.name
	if err := t.load(ctx); err != nil {
		return "", err
	}
	columns, _, err := t.ask(ctx, t.home(), "SELECT *"+from+" LIMIT 0")
	if err != nil {
		return "", err
	}
	atHome := "CONSTRAINT_SCHEMA = " + literal(t.dialect().Schema)
	if slices.Contains(columns, "TABLE_SCHEMA") {
		atHome = "TABLE_SCHEMA = " + literal(t.dialect().Schema)
	}
	cases, names := map[string]string{}, t.tableNames()
	if withTotals {
		if cases, err = t.totalCases(ctx, v, atHome); err != nil {
			return "", err
		}
	}
	cases[names.column], cases["VIEW_DEFINITION"] = names.cases(atHome), t.viewDefinitions(atHome)
	hidden := "(" + among(names.column, names.hidden) + " OR " + t.ownTable() + ")"
	if v.checks && t.dialect().DDL().SharesCheckNames() {
		checks, err := t.checkNames(ctx, names)
		if err != nil {
			return "", err
		}
		cases[checks.column] = checks.cases(atHome)
		if !slices.Contains(columns, names.column) {
			hidden = among(checks.column, checks.hidden)
		}
	}
	items := make([]string, len(columns))
	for i, column := range columns {
		items[i] = sqltext.Quote(column)
		if cases[column] != "" {
			items[i] = "CASE" + cases[column] + " ELSE " + items[i] + " END"
		}
		items[i] += " AS " + sqltext.Quote(t.header(column))
	}
	return t.withKeyRows("SELECT "+strings.Join(items, ", ")+from+" WHERE NOT ("+atHome+" AND "+hidden+")", v, columns), nil
}

func (t *translation) tableNames() renaming {
	r, samples := renaming{column: "TABLE_NAME"}, map[string]bool{}
	for _, s := range slices.DeleteFunc(slices.Clone(t.catalog.Tables), catalog.TableState.Filling) {
		for _, name := range withFormer(s, t.sample(s.Name)) {
			r.from, r.to, samples[name] = append(r.from, name), append(r.to, s.Name), true
		}
	}
	r.hidden = slices.DeleteFunc(t.physical(), func(name string) bool { return samples[name] })
	return r
}

// ownTable is the condition that a row is about one of the library's tables. One that the
// statement spells out is shown, since a store of IDs on Cluster.DB looks for its own that way.
func (t *translation) ownTable() string {
	var named []string
	for _, token := range t.tokens {
		if token.Kind == sqltext.String && catalog.Reserved(token.Unquoted()) {
			named = append(named, token.Unquoted())
		}
	}
	for _, arg := range t.Args {
		if name, _ := arg.Value.(string); catalog.Reserved(name) {
			named = append(named, name)
		}
	}
	const prefix = catalog.ReservedPrefix
	return fmt.Sprintf("LEFT(TABLE_NAME, %d) = %s AND NOT (%s)", len(prefix), literal(prefix), among("TABLE_NAME", named))
}

// checkNames is for MySQL, where each period's CHECK constraints have its suffix, and one view does not name their tables.
func (t *translation) checkNames(ctx context.Context, tables renaming) (renaming, error) {
	r := renaming{column: "CONSTRAINT_NAME"}
	_, rows, err := t.ask(ctx, t.home(), "SELECT TABLE_NAME, CONSTRAINT_NAME FROM information_schema.TABLE_CONSTRAINTS "+
		"WHERE CONSTRAINT_TYPE = 'CHECK' AND TABLE_SCHEMA = "+literal(t.dialect().Schema)+allRows)
	hidden := map[string]bool{}
	for _, name := range tables.hidden {
		hidden[name] = true
	}
	for _, row := range rows {
		table, check := row[0], row[1]
		if i := slices.Index(tables.from, table); i >= 0 {
			r.from, r.to = append(r.from, check), append(r.to, ddl.LogicalCheckName(tables.to[i], table, check))
		} else if hidden[table] || catalog.Reserved(table) {
			r.hidden = append(r.hidden, check)
		}
	}
	return r, err
}
