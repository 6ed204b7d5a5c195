package parse

import (
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

func (p *parser) call() *Expr {
	return p.arguments(&Expr{Kind: Call, Name: strings.ToUpper(p.name())})
}

// arguments reads what follows the name of a call.
func (p *parser) arguments(e *Expr) *Expr {
	closing := int(p.index[p.pos])
	p.expect("(")
	e.Distinct = p.peek().Is("DISTINCT")
	p.acceptAny("DISTINCT", "ALL")
	switch e.Name {
	case "EXTRACT", "TIMESTAMPADD", "TIMESTAMPDIFF", "GET_FORMAT":
		p.next() // a unit, not a column
		p.acceptAny("FROM", ",")
	case "TRIM":
		p.skipAll("LEADING", "TRAILING", "BOTH", "FROM")
	}
	for p.pos < closing {
		e.Args = append(e.Args, p.expr())
		if e.Name == "CONVERT" || !p.acceptAny(",", "FROM", "FOR") && (e.Name != "POSITION" || !p.accept("IN")) {
			break
		}
	}
	if p.pos < closing {
		e.Modified = true
		p.loosely(e, closing)
	}
	p.expect(")")
	p.callSuffixes(e)
	return e
}

func (p *parser) callSuffixes(e *Expr) {
	for {
		switch {
		case p.at(p.pos+1).Is("(") && p.acceptAny("FILTER", "AGAINST"), p.accept("WITHIN", "GROUP"):
			e.absorb(p.enclosed())
			e.Modified, e.Boolean = true, p.at(p.pos-3).Is("BOOLEAN")
		case p.accept("RESPECT", "NULLS"):
		case p.accept("OVER"):
			e.Window = true
			if p.peek().Is("(") {
				e.absorb(p.enclosed())
			} else {
				p.name()
			}
		default:
			return
		}
	}
}

func (e *Expr) absorb(clause *Expr) {
	e.Args, e.Mentions = append(e.Args, clause.Args...), append(e.Mentions, clause.Mentions...)
}

// enclosed reads parentheses whose grammar does not matter, such as a window's.
func (p *parser) enclosed() *Expr {
	e := &Expr{}
	start, closing := p.start(), int(p.index[p.pos])
	if p.opensQuery(p.pos) {
		e.Args = []*Expr{p.primary()}
	} else {
		p.expect("(")
		p.loosely(e, closing)
		p.expect(")")
	}
	e.Span = p.since(start)
	return e
}

// loosely passes over the tokens before end, picking out the subqueries and
// names, which are all that can refer to a table.
func (p *parser) loosely(e *Expr, end int) {
	for p.pos < end {
		switch t := p.peek(); {
		case p.opensQuery(p.pos):
			e.Args = append(e.Args, p.primary())
		case t.IsName() && p.at(p.pos+1).Is("."):
			e.Args = append(e.Args, p.column())
		case t.Kind == sqltext.Word && (t.IsAny("SELECT", "TABLE") || p.syntax.SQLite && t.Is("IN") && p.at(p.pos+1).IsName()):
			p.unexpected()
		case t.IsName() && !p.at(p.pos+1).Is("(") && e.Name != "CAST" && e.Name != "CONVERT":
			e.Mentions = append(e.Mentions, p.column())
		default:
			p.next()
		}
	}
}

// Aggregates reports whether e is a call of a built-in aggregate function over a group.
func (e *Expr) Aggregates() bool {
	if e.Kind != Call || e.Window {
		return false
	}
	switch e.Name {
	case "MIN", "MAX":
		return len(e.Args) == 1 || e.Modified // with more, SQLite's compare their arguments
	case "COUNT", "SUM", "AVG", "TOTAL", "BIT_AND", "BIT_OR", "BIT_XOR", "GROUP_CONCAT", "STRING_AGG",
		"STD", "STDDEV", "STDDEV_POP", "STDDEV_SAMP", "VARIANCE", "VAR_POP", "VAR_SAMP", "ST_COLLECT",
		"JSON_ARRAYAGG", "JSON_OBJECTAGG", "JSON_GROUP_ARRAY", "JSON_GROUP_OBJECT", "JSONB_GROUP_ARRAY", "JSONB_GROUP_OBJECT",
		"MEDIAN", "PERCENTILE", "PERCENTILE_CONT", "PERCENTILE_DISC":
		return true
	}
	return false
}
