package classify_test

import (
	"fmt"
	"testing"

	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

var tablesOf = map[string]string{
	"INSERT INTO s.a (x, y) SELECT x, y FROM b, c WHERE x IN (SELECT y FROM d) ON DUPLICATE KEY UPDATE x = 1, y = 2": "[s.a .b .c .d]",
	"UPDATE (a, (b)) JOIN c USING (x) JOIN d ON x = REPLACE(y, 1, 2), e SET x = 1, y = 2":                            "[.a .b .c .d .e]",
	"ALTER TABLE a ADD x INT REFERENCES b (y) ON UPDATE CASCADE, RENAME COLUMN x TO y, RENAME INDEX x TO y":          "[.a .b]",
	"CREATE TABLE a (LIKE `b`)": "[.a .b]",
	"DELETE FROM `set`.where":   "[set.where]",
}

func TestTablesAreToldFromColumns(t *testing.T) {
	for text, want := range tablesOf {
		var got []string
		for schema, name := range classify.One(sqltext.Syntax{}, text).Tables() {
			got = append(got, schema+"."+name)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%s names %v, want %s", text, got, want)
		}
	}
}

// FuzzStatement checks that no text panics, and that no write passes for a read.
func FuzzStatement(f *testing.F) {
	for text := range tablesOf {
		f.Add(text)
	}
	f.Add("SELECT 1; WITH a AS (SELECT 1) DELETE FROM b; EXECUTE IMMEDIATE ) USING; DROP DATABASE IF")
	f.Fuzz(func(t *testing.T, text string) {
		for _, s := range classify.Split(sqltext.Syntax{}, text) {
			for range s.Tables() {
			}
			for range s.Databases() {
			}
			_, _ = s.Dynamic(), s.Boundary()
			if s.At(0).IsAny("INSERT", "UPDATE", "DELETE", "DROP") && s.OnlyReads() {
				t.Errorf("%q passes for a read", s.Text)
			}
		}
	})
}
