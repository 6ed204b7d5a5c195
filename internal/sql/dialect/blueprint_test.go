package dialect_test

import (
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/sql/dialect"
)

func TestAScratchTableHasTheStringsOfTheDefinition(t *testing.T) {
	for _, c := range []struct{ mode, printed, want string }{
		{"", `DEFAULT 'a\\b''\n'`, `DEFAULT 'a\\b''\n'`},
		{"NO_BACKSLASH_ESCAPES", `DEFAULT 'a\\b''\n'`, "DEFAULT 'a\\b''\n'"},
		{"NO_BACKSLASH_ESCAPES", `AS (concat(_utf8mb4'\'', _utf8mb4'),'))`, `AS (concat(_utf8mb4'''', _utf8mb4'),'))`},
		{"", "AS (upper(_utf8mb4'\xe9'))", "AS (upper('\xe9'))"}, // as a latin1 connection gets it
	} {
		var d dialect.Dialect
		d.Syntax = d.WithMode(c.mode)
		printed := [][]string{{"t", "CREATE TABLE `t` (`v` varchar(9) " + c.printed + ", `w` int)"}}
		b := dialect.NewBlueprint(d, printed, []dialect.Field{{Name: "v"}, {Name: "w"}}, c.mode)
		if got := b.Create("s", nil, "")[0]; !strings.Contains(got, c.want+",\n`w` int") {
			t.Errorf("under %q, %s became %q", c.mode, c.printed, got)
		}
	}
}
