package ddl

import (
	"slices"
	"testing"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// FuzzStatement checks that no text panics, and that a statement moved to a period names that period.
func FuzzStatement(f *testing.F) {
	for _, seed := range []string{
		"CREATE TABLE IF NOT EXISTS shop.orders (id INT(11) AUTO_INCREMENT, CONSTRAINT c CHECK (orders.id > 0)) AUTO_INCREMENT=7",
		"CREATE UNIQUE INDEX i USING BTREE ON orders (a)", "DROP INDEX IF EXISTS i",
		"ALTER TABLE orders DROP CHECK c", "RENAME TABLE a TO b, c TO d", "DROP TABLE a.", "CREATE TABLE orders (",
	} {
		f.Add(seed, false)
		f.Add(seed, true)
	}
	f.Fuzz(func(t *testing.T, text string, sqlite bool) {
		d := dialect.Dialect{Syntax: sqltext.Syntax{SQLite: sqlite, ANSIQuotes: sqlite, NoBackslashEscapes: sqlite}, Schema: "shop"}
		for _, part := range classify.Split(d.Syntax, text) {
			s := read(d, part.Text)
			if len(s.tables) != 1 {
				continue
			}
			_, _, _ = s.unsupportedClause(), s.extensible(d, "orders"), s.removedRoutingColumn(catalog.Rule{ID: "id"})
			s.origin("a", []dialect.Column{{Name: "a"}})
			Definition{dialect: d, statements: []statement{read(d, s.splice(forPeriods(d, s, catalog.Rule{ID: "id"})))}}.normalize()
			moved := s.moved(d, namesOf("orders", "orders"), namesOf("orders", "orders_2026"), nil)
			if !slices.ContainsFunc(sqltext.Tokens(d.Syntax, moved), func(t sqltext.Token) bool { return t.Text == "`orders_2026`" }) {
				t.Errorf("%q became %q", part.Text, moved)
			}
		}
	})
}
