package token_test

import (
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/internal/txn/token"
)

func TestOnlySomeQueriesTakeATally(t *testing.T) {
	for _, c := range []struct {
		query                    string
		unites, inColumn, inRows bool
	}{
		{"SELECT a FROM t ORDER BY a", false, true, false},
		{"SELECT a FROM t LIMIT 3", true, true, true},
		{"WITH w AS (SELECT 1 AS a) SELECT a FROM w", true, true, false},
		{"SELECT SQL_BUFFER_RESULT a FROM t", true, true, false},
		{"(SELECT a FROM t) UNION ALL (SELECT a FROM u)", true, false, true},
		{"(SELECT a FROM t) UNION ALL (SELECT a FROM u)", false, false, false},
		{"(SELECT a FROM t) UNION ALL (SELECT a FROM u) LIMIT 3", true, false, false},
		{"SELECT a FROM t FOR UPDATE", true, false, false},
		{"SELECT a /*!, b */ FROM t", true, false, false},
		{"DELETE FROM t", true, false, false},
		{"SELECT 'a", true, false, false},
	} {
		var inColumn, inRows string
		if host := token.HostOf(sqltext.Syntax{}, c.query, c.unites); host != nil {
			if host.LacksPadding() {
				host.Pad([]string{"NULL"})
			}
			inColumn, _ = host.InColumn(both, nil, nil)
			inRows = host.InRows(both, false)
		}
		if (inColumn != "") != c.inColumn || (inRows != "") != c.inRows {
			t.Errorf("%s becomes %q and %q", c.query, inColumn, inRows)
		}
	}
}

func TestTallyHasTheSumsOfItsTablesAndPeers(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		f := newFleet(t, k)
		f.exec(0, fmt.Sprintf("INSERT INTO snowshard_tokens VALUES (%d, 1, 1, 1), (%[1]d, 1, 2, 2), (%[1]d, 2, 1, 4), (%d, 1, 1, 8)",
			orders, users))
		host := token.HostOf(sqltext.Syntax{}, "SELECT ? + 0 FROM DUAL WHERE 7 = ? -- ends in a comment", true)
		host.Pad([]string{"NULL"})
		tables, own := []token.Key{orders}, []driver.NamedValue{{Ordinal: 1, Value: 5}, {Ordinal: 2, Value: 7}}
		want := func(want, query string, args []driver.NamedValue) {
			t.Helper()
			var values []any
			for _, arg := range args {
				values = append(values, arg.Value)
			}
			rows, err := f.dbs[0].Query(query, values...)
			if err != nil {
				t.Fatal(err)
			}
			defer rows.Close()
			var got []string
			for columns, _ := rows.Columns(); rows.Next(); {
				var row [3][]byte
				f.ok(rows.Scan([]any{&row[0], &row[1], &row[2]}[:len(columns)]...))
				got = append(got, fmt.Sprintf("%s", row[:len(columns)]))
			}
			if f.ok(rows.Err()); strings.Join(slices.Sorted(slices.Values(got)), "") != want {
				t.Errorf("%s gives %s, want %s", query, got, want)
			}
		}
		query, args := host.InColumn(tables, nil, own)
		want("[5 7]", query, args)
		query, args = host.InColumn(tables, []int{0, 1}, own)
		want("[5 3]", query, args)
		want("[ 0 7][5  ]", host.InRows(tables, false), own)
		want("[ 1 3][ 2 4][5  ]", host.InRows(tables, true), own)
	}, testserver.MySQL, testserver.MariaDB)
}
