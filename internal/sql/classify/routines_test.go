package classify_test

import (
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

func TestReferencesAreTheCallsAndTheNamesInAFromClause(t *testing.T) {
	for text, want := range map[string]string{
		"SELECT COUNT(*), a, b FROM t WHERE a IN (x, y) ORDER BY a, b":       "t",
		"SELECT f(1), other.g(), `count` (2), other.count(3), 'h(4)'":        "f() other.g() count() other.count()",
		"SELECT 1 FROM (SELECT a, b FROM t WHERE a) AS d, v JOIN o.w ON a":   "t v o.w",
		"SELECT (SELECT 1 FROM t), a FROM (v, w) STRAIGHT_JOIN x LIMIT 1, 2": "t v w x",
		"TABLE v": "v",
	} {
		var got []string
		for _, r := range classify.References(sqltext.Syntax{}, text) {
			name := strings.TrimPrefix(r.Schema+"."+r.Name, ".")
			if r.Call {
				name += "()"
			}
			got = append(got, name)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %s", text, got, want)
		}
	}
}
