package sqltext_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

var (
	mysql   = sqltext.Syntax{Version: 80402}
	mariadb = sqltext.Syntax{MariaDB: true, Version: 101106}
	sqlite  = sqltext.Syntax{SQLite: true, ANSIQuotes: true, NoBackslashEscapes: true, PipesAsConcat: true}
	ansi    = sqltext.Syntax{Version: 80402, ANSIQuotes: true, NoBackslashEscapes: true}
)

// cuts pairs a text with its tokens, each after a letter for its kind.
var cuts = []struct {
	syntax     sqltext.Syntax
	text, want string
}{
	{mysql, "a.b<=>?", "w:a o:. w:b o:<=> p:?"},
	{mysql, `'a\'?' "b""?" ` + "`c``?`", `s:'a\'?' s:"b""?" ` + "n:`c``?`"},
	{ansi, `'a\' "b"`, `s:'a\' n:"b"`},
	{mysql, "1.5e-3 .5 0x1f 0b2 2fa t.1e3", "d:1.5e-3 d:.5 d:0x1f w:0b2 w:2fa w:t o:. w:1e3"},
	{mysql, "1e1FROM", "d:1e1 w:FROM"},
	{mysql, "1--1 -- ?\n2 # ?\n3", "d:1 o:- o:- d:1 d:2 d:3"},
	{sqlite, "1--1\n2", "d:1 d:2"},
	{mysql, "@a.b @@session.x @'?'", "v:@a.b v:@@session.x v:@'?'"},
	{sqlite, "?2 :a @b $c [d?]", "p:?2 p::a p:@b p:$c n:[d?]"},
	{mysql, "a /*! b */ /*!80000 c */ /*!99999 d */ /*M! e */ /*+ f */", "w:a w:b w:c"},
	{mariadb, "/*!50000 a */ /*!80000 b */ /*M!100000 c */ /*M!999999 d */", "w:a w:c"},
	{mysql, "/*!99999 a /* b */ ' */ c", "w:c"},
	{mysql, "/* a /* b */ c", "w:c"},
	{mysql, "/*!800001*/ /*!080000 2*/", "d:1 d:2"},
	{sqlite, "\ufeffa /*! b */ c /* d", "w:a w:c"},
	{mysql, "a /* b", "w:a u:/* b"},
	{mysql, `a 'b\'`, `w:a u:'b\'`},
	{mysql, "a @`b", "w:a u:@`b"},
}

func TestTextIsCutWhereTheServerCutsIt(t *testing.T) {
	for _, c := range cuts {
		var got []string
		for _, token := range sqltext.Tokens(c.syntax, c.text) {
			got = append(got, fmt.Sprintf("%c:%s", "-wnsdpvou"[token.Kind], token.Text))
		}
		if got := strings.Join(got, " "); got != c.want {
			t.Errorf("%q\n got  %s\n want %s", c.text, got, c.want)
		}
	}
}

func TestTheLexerDoesNotAllocate(t *testing.T) {
	allocations := testing.AllocsPerRun(10, func() {
		for _, c := range cuts {
			lexer := sqltext.NewLexer(c.syntax, c.text)
			for token := lexer.Next(); token.Kind != sqltext.End; {
				token = lexer.Next()
			}
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func FuzzLexer(f *testing.F) {
	for _, c := range cuts {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, syntax := range []sqltext.Syntax{mysql, mariadb, sqlite, ansi} {
			tokens, end := sqltext.Tokens(syntax, text), 0
			for _, token := range tokens {
				if token.Text == "" || token.Start < end || text[token.Start:token.End()] != token.Text {
					t.Fatalf("token %+v is not the next piece of the text", token)
				}
				end = token.End()
				if token.Kind == sqltext.Unclosed && end != len(text) {
					t.Fatalf("unclosed token %+v stops short", token)
				}
				token.Unquoted()
			}
			same := func(a, b sqltext.Token) bool { return a.Kind == b.Kind && a.Text == b.Text }
			if !slices.EqualFunc(tokens, sqltext.Tokens(syntax, "/* ' */\n"+text), same) {
				t.Fatal("a leading comment changes the tokens")
			}
			if name := sqltext.Tokens(syntax, sqltext.Quote(text)); len(name) != 1 || name[0].Kind != sqltext.Name || name[0].Unquoted() != text {
				t.Fatalf("quoted, it reads as %+v", name)
			}
		}
	})
}

func ExampleTokens() {
	for _, token := range sqltext.Tokens(sqltext.Syntax{}, "SELECT 'why?' /* or? */ FROM `orders` WHERE id = ?") {
		if token.Kind == sqltext.Param || token.Kind == sqltext.Name {
			fmt.Println(token.Start, token.Unquoted())
		}
	}
	// Output:
	// 29 orders
	// 49 ?
}
