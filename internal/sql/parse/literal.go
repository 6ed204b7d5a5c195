package parse

import (
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// literal reads a literal, a placeholder or a variable, or returns nil.
func (p *parser) literal() *Expr {
	t, after := p.peek(), p.at(p.pos+1)
	e := Expr{Kind: Constant}
	switch {
	case t.Kind == sqltext.Param:
		e.Kind, e.Index = Param, int(p.index[p.pos])
	case t.Kind == sqltext.Number:
		if strings.Trim(t.Text, "0123456789") == "" {
			e.Kind, e.Name = Integer, t.Text
		}
	case t.Kind == sqltext.String:
		e.Kind, e.Name = Text, p.syntax.Value(t)
		for !p.syntax.SQLite && p.at(p.pos+1).Kind == sqltext.String {
			p.next()
			e.Kind = Constant
		}
	case t.Kind == sqltext.Variable:
		e.Kind = Variable
		if !strings.HasPrefix(t.Text, "@@") {
			e.Name = UserVariable
		}
		if after.Is(":=") {
			p.pos += 2
			return &Expr{Kind: Variable, Name: e.Name, Args: []*Expr{p.expr()}}
		}
	case t.Kind != sqltext.Word, after.IsAny("(", "."):
		return nil
	case t.Is("NULL"):
		e.Kind = Null
	case t.Is("DEFAULT"):
		e.Kind = Default
	case after.Kind == sqltext.String && p.prefixes(t, after), after.Kind == sqltext.Number && t.Text[0] == '_':
		p.next()
	case t.Text[0] == '_' && after.IsAny("X", "B") && p.at(p.pos+2).Kind == sqltext.String && p.prefixes(after, p.at(p.pos+2)):
		p.pos += 2
	case t.IsAny("TRUE", "FALSE", "CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP"):
	case !p.syntax.SQLite && t.IsAny("CURRENT_USER", "LOCALTIME", "LOCALTIMESTAMP", "UTC_DATE", "UTC_TIME", "UTC_TIMESTAMP"):
	default:
		return nil
	}
	p.next()
	found := e
	return &found
}

// prefixes reports whether word and text are one literal, as in x'1f' or DATE '2026-12-25'.
func (p *parser) prefixes(word, text sqltext.Token) bool {
	return word.IsAny("X", "B", "N") && word.End() == text.Start ||
		!p.syntax.SQLite && (word.Text[0] == '_' || word.IsAny("DATE", "TIME", "TIMESTAMP"))
}
