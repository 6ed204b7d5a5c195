package parse_test

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

var (
	mysql   = sqltext.Syntax{Version: 80402}
	mariaDB = sqltext.Syntax{MariaDB: true, Version: 101106}
	sqlite  = sqltext.Syntax{SQLite: true, ANSIQuotes: true, NoBackslashEscapes: true, PipesAsConcat: true}
)

func mustParse(t *testing.T, syntax sqltext.Syntax, text string) *parse.Statement {
	t.Helper()
	stmt, err := parse.Parse(syntax, text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return stmt
}

func TestEachClauseKnowsItsText(t *testing.T) {
	clauses := []string{"WITH c AS (SELECT 1)", "SELECT DISTINCT ", "a + ? AS b", "FROM t /* ? */ WHERE x", "GROUP BY 1 HAVING b", "FOR SHARE"}
	stmt := mustParse(t, mysql, clauses[0]+" "+clauses[1]+strings.Join(clauses[2:5], " ")+" ORDER BY 1 LIMIT ? "+clauses[5]+";")
	q := stmt.Query
	for i, span := range []parse.Span{q.WithClause, q.Head, q.Items[0].Span, q.From, q.Grouping, q.Lock} {
		if got := stmt.Source(span); got != clauses[i] {
			t.Errorf("got %q, want %q", got, clauses[i])
		}
	}
	if !strings.HasSuffix(stmt.Source(q.Body), "ORDER BY 1") || len(stmt.Params) != 2 || q.Limit.Count.Index != 1 {
		t.Errorf("the body is %q, with the placeholders %v", stmt.Source(q.Body), stmt.Params)
	}
}

// bracketed shows how the logical operators and comparisons of an expression nest.
func bracketed(stmt *parse.Statement, e *parse.Expr) string {
	names := map[parse.Kind]string{parse.And: "and", parse.Or: "or", parse.Not: "not", parse.Between: "between", parse.Compare: e.Name}
	if names[e.Kind] == "" {
		return stmt.Source(e.Span)
	}
	parts := []string{names[e.Kind]}
	for _, arg := range e.Args {
		parts = append(parts, bracketed(stmt, arg))
	}
	return fmt.Sprint(parts)
}

func TestConditionsNestAsTheServerReadsThem(t *testing.T) {
	for _, c := range []struct {
		syntax          sqltext.Syntax
		condition, want string
	}{
		{mysql, "a = 1 OR b = 2 AND NOT c < 3", "[or [= a 1] [and [= b 2] [not [< c 3]]]]"},
		{mysql, "a BETWEEN 1 AND 2 AND b", "[and [between a 1 2] b]"},
		{mysql, "a = 1 || b", "[or [= a 1] b]"},
		{sqlite, "a = 1 || b", "[= a 1 || b]"},
		{mysql, "a = 1 AND b XOR c", "a = 1 AND b XOR c"},
		{sqltext.Syntax{HighNot: true}, "NOT a = 1", "[= NOT a 1]"},
	} {
		stmt := mustParse(t, c.syntax, "DELETE FROM t WHERE "+c.condition)
		if got := bracketed(stmt, stmt.Change.Where); got != c.want {
			t.Errorf("%s is %s, want %s", c.condition, got, c.want)
		}
	}
}

func TestJoinsHaveTheirOperands(t *testing.T) {
	for _, c := range []struct {
		syntax     sqltext.Syntax
		from, want string
	}{
		{mysql, "a, b LEFT JOIN c ON 1", "a b c; 1: 1-2-3; 0: 0-1-3"},
		{sqlite, "a, b LEFT JOIN c ON 1", "a b c; 0: 0-1-2; 1: 0-2-3"},
		{mysql, "a RIGHT JOIN (b JOIN s.c AS d USING (k)) ON 1", "a b d; 0: 1-2-3; 2: 0-1-3"},
		{mysql, "a full JOIN b ON 1", "full b; 0: 0-1-2"},
		{sqlite, "a full JOIN b ON 1", "a b; 3: 0-1-2"},
	} {
		q := mustParse(t, c.syntax, "SELECT 1 FROM "+c.from).Query
		var labels []string
		for _, source := range q.Sources {
			labels = append(labels, source.Label())
		}
		got := strings.Join(labels, " ")
		for _, j := range q.Joins {
			got += fmt.Sprintf("; %d: %d-%d-%d", j.Kind, j.Start, j.Mid, j.End)
		}
		if got != c.want {
			t.Errorf("%s is %s, want %s", c.from, got, c.want)
		}
	}
}

func TestLockingClauses(t *testing.T) {
	for clauses, want := range map[string][]parse.Lock{
		"":                           nil,
		"for update":                 {{Mode: parse.ForUpdate}},
		"FOR UPDATE OF skipped_jobs": {{Mode: parse.ForUpdate, Of: []string{"skipped_jobs"}}},
		"FOR UPDATE WAIT 5":          {{Mode: parse.ForUpdate, Waiting: parse.WaitsUpTo, Option: "WAIT 5"}},
		"LOCK IN SHARE MODE NOWAIT":  {{Mode: parse.InShareMode, Waiting: parse.NoWait, Option: "NOWAIT"}},
		"FOR SHARE OF shop.a, `nowait`.* FOR UPDATE OF b SKIP LOCKED": {
			{Mode: parse.ForShare, Of: []string{"a", "nowait"}},
			{Mode: parse.ForUpdate, Of: []string{"b"}, Waiting: parse.SkipLocked, Option: "SKIP LOCKED"},
		},
	} {
		stmt := mustParse(t, mariaDB, "SELECT 1 UNION SELECT 2 FROM t "+clauses)
		if arms := stmt.Query.Arms; arms[0].Locks != nil || !reflect.DeepEqual(arms[1].Locks, want) || !reflect.DeepEqual(stmt.Locks, want) {
			t.Errorf("%s gives %+v, want %+v for the last arm alone", clauses, stmt.Locks, want)
		}
	}
}

func TestErrorsSayWhereAndQuoteNoValue(t *testing.T) {
	for text, want := range map[string]string{
		"SELECT 'secret":                   "quote or comment at byte 7",
		"SELECT (1":                        "parenthesis at byte 7",
		"SELECT 1 FROM t WHERE 1 'secret'": "the text at byte 24",
		"SELECT 1 FROM":                    "the end at byte 13",
		"SELECT 1; SELECT 2":               "several statements",
	} {
		if _, err := parse.Parse(mysql, text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s gave %v, want %q", text, err, want)
		}
	}
}

func TestStatementsPastALimitAreRefused(t *testing.T) {
	nested := func(depth int) string {
		return "SELECT " + strings.Repeat("(", depth) + "1" + strings.Repeat(")", depth)
	}
	joined := func(tables int) string { return "SELECT 1 FROM t" + strings.Repeat(", t", tables-1) }
	mustParse(t, mysql, nested(parse.MaxDepth))
	mustParse(t, mysql, joined(parse.MaxJoined))
	for _, text := range []string{
		nested(parse.MaxDepth + 1), joined(parse.MaxJoined + 1), "SELECT " + strings.Repeat("NOT ", 9*parse.MaxDepth) + "1",
		"SELECT 1" + strings.Repeat(" UNION SELECT 1 FROM t", parse.MaxParts+1), "SELECT 1" + strings.Repeat(" ", parse.MaxBytes),
	} {
		if _, err := parse.Parse(mysql, text); !errors.As(err, new(parse.LimitError)) {
			t.Errorf("%.40s… gave %v", text, err)
		}
	}
}
