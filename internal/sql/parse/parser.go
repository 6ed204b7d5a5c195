package parse

import (
	"errors"
	"fmt"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// The limits of a statement that names a sharded table.
const (
	MaxBytes  = 16 << 20
	MaxTokens = 1 << 20
	MaxDepth  = 200
	MaxParts  = 1000 // table references and CTEs
	MaxJoined = 64   // tables in one FROM, which is also the most that a server joins
)

// parser descends recursively. At its first error it jumps to the end of the
// tokens, where every loop stops, so that no caller need check.
type parser struct {
	syntax sqltext.Syntax
	stmt   *Statement
	tokens []sqltext.Token // the last is End
	// index holds the closing token of each "(" and the number of each placeholder.
	index []int32
	pos   int
	depth int
	parts int
	err   error
}

// Parse reads one SELECT, INSERT, REPLACE, UPDATE or DELETE.
func Parse(syntax sqltext.Syntax, text string) (*Statement, error) {
	p := &parser{syntax: syntax, stmt: &Statement{Text: text}}
	if err := p.read(text); err != nil {
		return nil, err
	}
	p.statement()
	ended := false
	for p.accept(";") {
		ended = true
	}
	if p.peek().Kind != sqltext.End {
		if ended {
			return nil, errors.New("the text holds several statements; send them one at a time")
		}
		p.unexpected()
	}
	return p.stmt, p.err
}

func (p *parser) read(text string) error {
	if len(text) > MaxBytes {
		return tooLarge("the statement is longer than %d MiB; send smaller batches", MaxBytes>>20)
	}
	var open []int
	lexer := sqltext.NewLexer(p.syntax, text)
	for {
		t := lexer.Next()
		n := len(p.tokens)
		p.tokens, p.index = append(p.tokens, t), append(p.index, 0)
		switch {
		case n > MaxTokens:
			return tooLarge("the statement has more than %d tokens; send smaller batches", MaxTokens)
		case t.Kind == sqltext.Unclosed:
			return fmt.Errorf("the quote or comment at byte %d is never closed; close it", t.Start)
		case t.Kind == sqltext.Param:
			p.index[n] = int32(len(p.stmt.Params))
			p.stmt.Params = append(p.stmt.Params, Span{t.Start, t.End()})
		case t.Kind == sqltext.Variable && !strings.HasPrefix(t.Text, "@@"):
			p.stmt.Stateful, p.stmt.Variables = "a user variable", append(p.stmt.Variables, t.Text)
		case t.Is("("):
			open = append(open, n)
			if len(open) > MaxDepth {
				return errTooDeep
			}
		case t.Is(")") && len(open) > 0:
			p.index[open[len(open)-1]], open = int32(n), open[:len(open)-1]
		case t.Kind == sqltext.End && len(open) > 0:
			return fmt.Errorf("the parenthesis at byte %d is never closed; close it", p.tokens[open[0]].Start)
		case t.Kind == sqltext.End:
			p.stmt.Tokens, p.stmt.Executable = n, lexer.Executable
			return nil
		}
	}
}

// LimitError says which limit a statement is past.
type LimitError string

func (e LimitError) Error() string { return string(e) }

func tooLarge(format string, limit int) error { return LimitError(fmt.Sprintf(format, limit)) }

var (
	errTooDeep       = tooLarge("the statement nests deeper than %d levels; flatten it", MaxDepth)
	errTooManyParts  = tooLarge("the statement names more than %d tables; split it", MaxParts)
	errTooManyJoined = tooLarge("the statement joins more than %d tables; split it", MaxJoined)
)

func (p *parser) statement() {
	var block Block
	start := p.start()
	p.with(&block)
	switch t := p.peek(); {
	case t.IsAny("INSERT", "REPLACE"):
		p.stmt.Insert = p.insert(block)
	case t.Is("UPDATE"):
		p.stmt.Change = p.update(block)
	case t.Is("DELETE"):
		p.stmt.Change = p.delete(block)
	default:
		p.stmt.Query = p.queryAfter(start, block)
	}
}

func (p *parser) at(i int) sqltext.Token { return p.tokens[min(i, len(p.tokens)-1)] }
func (p *parser) peek() sqltext.Token    { return p.tokens[p.pos] }
func (p *parser) start() int             { return p.peek().Start }

// since is the span from start through the last token taken.
func (p *parser) since(start int) Span {
	return Span{start, max(start, p.tokens[max(p.pos-1, 0)].End())}
}

func (p *parser) next() sqltext.Token {
	t := p.peek()
	if t.Kind != sqltext.End {
		p.pos++
	}
	return t
}

// accept takes the words if they all come next.
func (p *parser) accept(words ...string) bool {
	for i, word := range words {
		if !p.at(p.pos + i).Is(word) {
			return false
		}
	}
	p.pos += len(words)
	return true
}

// acceptAny takes the next token if it is one of the words.
func (p *parser) acceptAny(words ...string) bool {
	ok := p.peek().IsAny(words...)
	if ok {
		p.pos++
	}
	return ok
}

// skipAll takes tokens while they are among the words.
func (p *parser) skipAll(words ...string) {
	for p.peek().IsAny(words...) {
		p.pos++
	}
}

func (p *parser) expect(words ...string) {
	if !p.accept(words...) {
		p.unexpected()
	}
}

// list calls item for each entry of a comma-separated list.
func (p *parser) list(item func()) {
	for item(); p.accept(","); {
		item()
	}
}

func (p *parser) name() string {
	if !p.peek().IsName() {
		p.unexpected()
	}
	return p.next().Unquoted()
}

// names reads a parenthesized list of names.
func (p *parser) names() (names []string) {
	p.expect("(")
	p.list(func() { names = append(names, p.name()) })
	p.expect(")")
	return names
}

// alias reads [AS] name, if there is one.
func (p *parser) alias() string {
	explicit := p.accept("AS")
	t := p.peek()
	if t.Kind == sqltext.Name || t.Kind == sqltext.String || t.Kind == sqltext.Word && (explicit || !p.endsClause()) {
		return p.next().Unquoted()
	}
	if explicit {
		p.unexpected()
	}
	return ""
}

// endsClause reports whether the next word is a keyword, and so no name.
func (p *parser) endsClause() bool {
	t, after := p.peek(), p.at(p.pos+1)
	switch {
	case t.IsAny("SELECT", "FROM", "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT", "UNION", "EXCEPT", "INTERSECT", "INTO",
		"JOIN", "INNER", "CROSS", "LEFT", "RIGHT", "NATURAL", "ON", "USING", "SET", "VALUES", "TABLE", "AS",
		"AND", "OR", "NOT", "IN", "IS", "BETWEEN", "WHEN", "THEN", "ELSE"):
		return true
	case t.Is("WINDOW"):
		return p.at(p.pos + 2).Is("AS")
	case t.Is("FULL"):
		return p.syntax.SQLite && after.IsAny("JOIN", "OUTER")
	case t.Is("RETURNING"):
		return p.syntax.SQLite || p.syntax.MariaDB
	case p.syntax.SQLite:
		return t.Is("INDEXED")
	}
	return t.IsAny("FOR", "LOCK", "USE", "FORCE", "IGNORE", "STRAIGHT_JOIN", "PARTITION", "PROCEDURE", "FETCH") ||
		p.syntax.MariaDB && t.Is("OFFSET")
}

// count counts one table reference or CTE.
func (p *parser) count() {
	p.parts++
	if p.parts > MaxParts {
		p.fail(errTooManyParts)
	}
}

// descend counts one level of nesting. The caller defers p.ascend.
func (p *parser) descend() {
	p.depth++
	if p.depth > 2*MaxDepth {
		p.fail(errTooDeep)
	}
}

func (p *parser) ascend() { p.depth-- }

// unexpected quotes no literal, since errors end up in logs.
func (p *parser) unexpected() {
	what := "the text"
	switch t := p.peek(); t.Kind {
	case sqltext.End:
		what = "the end"
	case sqltext.Word, sqltext.Symbol:
		what = fmt.Sprintf("%.40q", t.Text)
	}
	p.fail(fmt.Errorf("%s at byte %d is not understood, so the statement cannot be routed; "+
		"check its syntax, or send it to one database with WithDatabase", what, p.start()))
}

func (p *parser) fail(err error) {
	if p.err == nil {
		p.err = err
	}
	p.pos = len(p.tokens) - 1
}
