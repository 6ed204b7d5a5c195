// Package dictionary makes the server's data dictionary speak of logical tables. It turns a statement that
// reads information_schema, a SHOW or a DESCRIBE into one for home, in which a table's newest period
// stands for the table and its other physical tables are left out. The server still evaluates all of the user's SQL.
package dictionary

import (
	"context"
	"database/sql/driver"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Ask runs a query on one database as it is written. It gives the rows as text, with NULL as the empty text.
type Ask func(ctx context.Context, d *fleet.Database, query string) (columns []string, rows [][]string, err error)

// Patch puts logical names and totals into a row of a result.
type Patch func(row []driver.Value)

// Translate rewrites the SQL and arguments of a statement that asks about home's tables. The patch for its rows may be nil.
func Translate(ctx context.Context, view *fleet.View, ask Ask, st *session.Statement) (Patch, error) {
	asked := classify.One(view.Dialect.Syntax, st.SQL)
	t := &translation{Statement: st, view: view, ask: ask, tokens: asked.Tokens}
	var err error
	switch listing, lists := asked.Listing(view.Dialect); {
	case lists:
		err = t.listTables(ctx, listing)
	case !view.Dialect.Grammar().HasInformationSchema:
	case t.at(0).Is("SHOW"):
		err = t.show(ctx)
	case t.at(0).IsAny("DESCRIBE", "DESC", "EXPLAIN"):
		err = t.describe(ctx)
	default:
		err = t.replaceViews(ctx)
	}
	return t.patch, err
}

// translation is a statement while it is being rewritten.
type translation struct {
	*session.Statement
	patch   Patch
	view    *fleet.View
	ask     Ask
	tokens  []sqltext.Token
	catalog *catalog.Catalog // nil until load
}

func (t *translation) at(i int) sqltext.Token {
	if i < 0 || i >= len(t.tokens) {
		return sqltext.Token{Start: len(t.SQL)}
	}
	return t.tokens[i]
}

func (t *translation) dialect() dialect.Dialect { return t.view.Dialect }
func (t *translation) home() *fleet.Database    { return t.view.Databases[catalog.Home] }

// load reads the catalog anew, since a migrator must see what another process has just made.
func (t *translation) load(ctx context.Context) (err error) {
	if t.catalog == nil {
		t.catalog, err = t.view.ReloadForStatement(ctx)
	}
	return err
}

// sample is the physical table at home that stands for a logical one.
func (t *translation) sample(table string) string {
	_, name := ddl.Sample(t.view.Settings, t.catalog.Table(table))
	return name
}

// sharded lists the logical tables, and those whose DROP has stopped halfway.
func (t *translation) sharded() []catalog.TableState {
	states := slices.Clone(t.catalog.Tables)
	for _, dropped := range t.catalog.Dropped {
		if !dropped.Gone {
			states = append(states, dropped.TableState)
		}
	}
	return states
}

// physical lists the names at home that belong to sharded tables.
func (t *translation) physical() (names []string) {
	for _, s := range t.sharded() {
		names = slices.Concat(names, withFormer(s, s.Names()...), s.Strays())
		if !t.catalog.Unsharded(s.Name) {
			names = append(names, s.Name)
		}
	}
	return names
}

// withFormer adds the names that physical tables may still have while they are being renamed.
func withFormer(s catalog.TableState, names ...string) []string {
	for _, name := range names {
		if s.Renaming {
			names = append(names, catalog.FormerName(name))
		}
	}
	return names
}

// literal is a string that reads the same under every sql_mode and character set.
func literal(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' || r == '\'' || r == '\\' }) {
		return "_utf8mb4 X'" + hex.EncodeToString([]byte(text)) + "'"
	}
	return "'" + text + "'"
}

// among is the condition that a column holds one of the texts.
func among(column string, texts []string) string {
	if len(texts) == 0 {
		return "FALSE"
	}
	literals := make([]string, len(texts))
	for i, text := range texts {
		literals[i] = literal(text)
	}
	return column + " IN (" + strings.Join(literals, ", ") + ")"
}

// allRows ends a query of our own, which the user's sql_select_limit must not cut short.
const allRows = " LIMIT 9223372036854775807"
