package classify

import (
	"iter"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Statement is one statement with all its tokens, for the questions that Scan leaves open.
type Statement struct {
	Text string
	Tokens
	syntax sqltext.Syntax
}

// Tokens are a statement's, or some of them.
type Tokens []sqltext.Token

// At returns a token, or the End token if there is none at i.
func (t Tokens) At(i int) sqltext.Token {
	if i < 0 || i >= len(t) {
		return sqltext.Token{}
	}
	return t[i]
}

// StartsWith reports whether the first tokens are these words.
func (t Tokens) StartsWith(words ...string) bool {
	return slices.EqualFunc(t[:min(len(words), len(t))], words, sqltext.Token.Is)
}

// Has reports whether any token is one of the words.
func (t Tokens) Has(words ...string) bool {
	return t.Index(words...) >= 0
}

// Joined returns the tokens as SQL on one line, without comments or the markers of executable ones.
func (t Tokens) Joined() string {
	var text strings.Builder
	for i, token := range t {
		if i > 0 && (t[i-1].End() < token.Start || t[i-1].Is("-") && token.Is("-")) { // which a space after them would make a comment
			text.WriteByte(' ')
		}
		text.WriteString(token.Text)
	}
	return text.String()
}

// One takes a whole text for one statement.
func One(syntax sqltext.Syntax, text string) Statement {
	return Statement{Text: text, Tokens: sqltext.Tokens(syntax, text), syntax: syntax}
}

// Split cuts a text into its statements. One that makes a routine, whose body
// may hold semicolons, takes the rest of the text.
func Split(syntax sqltext.Syntax, text string) (statements []Statement) {
	start, begun, head := 0, false, false
	lexer := sqltext.NewLexer(syntax, text)
	for t := lexer.Next(); t.Kind != sqltext.End; t = lexer.Next() {
		switch {
		case t.Is(";"):
			if begun {
				statements = append(statements, One(syntax, text[start:t.Start]))
			}
			start, begun = t.End(), false
		case !begun:
			begun, head = true, t.IsAny("CREATE", "ALTER")
		case head && t.IsAny("TRIGGER", "PROCEDURE", "FUNCTION", "EVENT"):
			return append(statements, One(syntax, text[start:]))
		case t.IsAny("TABLE", "INDEX", "VIEW"):
			head = false
		}
	}
	if begun {
		statements = append(statements, One(syntax, text[start:]))
	}
	return statements
}

// Verb goes by the first words alone, so it takes WITH … UPDATE for a Read.
func (s Statement) Verb() Verb {
	lexer := sqltext.NewLexer(s.syntax, s.Text)
	first := lexer.Next()
	return verb(first, lexer)
}

// IsDDL reports a statement on tables or other objects of a schema, of the kind that commits a MySQL transaction.
func (s Statement) IsDDL() bool {
	return s.Verb() == Define && s.At(0).IsAny("CREATE", "ALTER", "DROP", "RENAME", "TRUNCATE", "ANALYZE", "OPTIMIZE")
}

// ChangesRows reports an INSERT, REPLACE, UPDATE or DELETE, also after WITH.
func (s Statement) ChangesRows() bool {
	if !s.Has("WITH") || s.Verb() != Read {
		return s.Verb() == Write
	}
	for i, t := range s.Tokens {
		if s.At(i-1).Is(")") && t.IsAny("INSERT", "REPLACE", "UPDATE", "DELETE") {
			return true
		}
	}
	return false
}

// OnlyReads reports a statement that changes no table, though it may lock rows or set variables.
func (s Statement) OnlyReads() bool {
	verb := s.Verb()
	return (verb == Read || verb == Set) && !s.ChangesRows() || s.IsPlainQuery() || s.At(0).IsAny("CHECK", "CHECKSUM")
}

// IsPlainQuery reports a query that changes nothing, locks no row for update, and has no INTO.
func (s Statement) IsPlainQuery() bool {
	if s.At(0).Is("EXPLAIN") && !s.Has("ANALYZE") {
		return true
	}
	for i, t := range s.Tokens {
		if t.IsAny("UPDATE", "DELETE", "INTO") && !s.At(i-1).Is(".") {
			return false
		}
	}
	return s.At(0).IsAny("SELECT", "WITH", "(", "SHOW", "DESCRIBE", "DESC", "EXPLAIN", "TABLE", "VALUES")
}

// Boundary is what a statement does to the transaction.
type Boundary uint8

// The boundaries.
const (
	NoBoundary Boundary = iota
	Begin
	Commit
	Rollback
)

var boundaries = map[string]Boundary{
	"BEGIN": Begin, "BEGIN WORK": Begin, "BEGIN TRANSACTION": Begin,
	"COMMIT": Commit, "COMMIT WORK": Commit, "COMMIT TRANSACTION": Commit, "END TRANSACTION": Commit,
	"ROLLBACK": Rollback, "ROLLBACK WORK": Rollback, "ROLLBACK TRANSACTION": Rollback,
}

// Boundary knows the plain forms, and START TRANSACTION with any options. The driver refuses the rest, such as COMMIT AND CHAIN.
func (s Statement) Boundary() Boundary {
	if s.StartsWith("START", "TRANSACTION") {
		return Begin
	}
	return boundaries[strings.ToUpper(s.Tokens[:min(len(s.Tokens), 3)].Joined())]
}

// Databases yields the databases that the statement uses, makes or drops, and for each whether it drops it.
func (s Statement) Databases() iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) {
		for i, t := range s.Tokens {
			drops := s.At(i-1).IsAny("DROP", "REPLACE")
			named := i == 0 && t.Is("USE") || t.IsAny("DATABASE", "SCHEMA") && (drops || s.At(i-1).Is("CREATE"))
			if !named || s.At(i-2).Is("SHOW") {
				continue
			}
			name := i + 1
			for s.At(name).IsAny("IF", "NOT", "EXISTS") {
				name++
			}
			if s.At(name).IsName() && !yield(s.At(name).Unquoted(), drops) {
				return
			}
		}
	}
}
