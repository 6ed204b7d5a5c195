package parse

import (
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// exprIn reads an outermost expression of a block.
func (p *parser) exprIn(b *Block) *Expr {
	e := p.expr()
	b.Exprs = append(b.Exprs, e)
	return e
}

func (p *parser) expr() *Expr {
	p.descend()
	defer p.ascend()
	return p.chain(Or, (*parser).exclusive, func(p *parser) bool {
		return p.accept("OR") || !p.syntax.PipesAsConcat && p.accept("||")
	})
}

func (p *parser) exclusive() *Expr {
	return p.chain(Operation, (*parser).conjunction, func(p *parser) bool { return !p.syntax.SQLite && p.accept("XOR") })
}

func (p *parser) conjunction() *Expr {
	return p.chain(And, (*parser).negation, func(p *parser) bool { return p.acceptAny("AND", "&&") })
}

// arithmetic needs no precedence, since nothing is proved from its operators.
func (p *parser) arithmetic() *Expr {
	return p.chain(Operation, (*parser).unary, func(p *parser) bool {
		return p.acceptAny("+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>", "->", "->>") ||
			p.syntax.PipesAsConcat && p.accept("||") || !p.syntax.SQLite && p.acceptAny("DIV", "MOD")
	})
}

// chain keeps the operands of one level side by side, so a long OR is no deep tree.
func (p *parser) chain(kind Kind, operand func(*parser) *Expr, operator func(*parser) bool) *Expr {
	first := operand(p)
	if !operator(p) {
		return first
	}
	e := &Expr{Kind: kind, Args: []*Expr{first}, Arithmetic: true}
	for more := true; more; more = operator(p) {
		sign := p.at(p.pos - 1)
		e.Arithmetic = e.Arithmetic && sign.IsAny("+", "-", "*", "/", "%")
		if sign.Is("/") {
			e.Divisions++
		}
		e.Args = append(e.Args, operand(p))
	}
	e.Span = p.since(first.Start)
	return e
}

func (p *parser) negation() *Expr {
	start := p.start()
	if p.syntax.HighNot || !p.accept("NOT") {
		return p.comparison()
	}
	p.descend()
	defer p.ascend()
	args := []*Expr{p.negation()}
	return &Expr{Span: p.since(start), Kind: Not, Args: args}
}

// comparison nests to the left. Servers differ on how a chain such as a = b < c
// groups, but in each reading the outermost operator has no bare column to prune by.
func (p *parser) comparison() *Expr {
	e := p.arithmetic()
	depth := p.depth
	for outer := p.predicate(e); outer != nil; outer = p.predicate(e) {
		outer.Span, e = p.since(e.Start), outer
		p.descend()
	}
	p.depth = depth
	return e
}

// predicate reads an operator that follows left, or returns nil.
func (p *parser) predicate(left *Expr) *Expr {
	t := p.peek()
	if t.Kind == sqltext.Symbol {
		if !p.acceptAny("=", "==", "<>", "!=", "<", "<=", ">", ">=", "<=>") {
			return nil
		}
		return &Expr{Kind: Compare, Name: t.Text, Args: []*Expr{left, p.arithmetic()}}
	}
	before := p.pos
	negated := p.accept("NOT")
	switch {
	case p.at(p.pos+1).Is("(") && p.accept("IN"):
		return p.in(left, negated)
	case p.accept("BETWEEN"):
		low := p.arithmetic()
		p.expect("AND")
		return &Expr{Kind: Between, Negated: negated, Args: []*Expr{left, low, p.arithmetic()}}
	case p.accept("IS"):
		p.skipAll("NOT", "DISTINCT", "FROM")
		if p.acceptAny("NULL", "UNKNOWN") {
			return &Expr{Name: "IS NULL", Args: []*Expr{left}}
		}
		return &Expr{Args: []*Expr{left, p.arithmetic()}}
	case p.syntax.SQLite && (p.acceptAny("ISNULL", "NOTNULL") || negated && p.accept("NULL")):
		return &Expr{Args: []*Expr{left}}
	case p.acceptAny("LIKE", "REGEXP", "RLIKE"), p.accept("SOUNDS", "LIKE"), p.accept("MEMBER", "OF"),
		p.syntax.SQLite && p.acceptAny("GLOB", "MATCH"):
		e := &Expr{Name: "LIKE", Args: []*Expr{left, p.arithmetic()}}
		if p.accept("ESCAPE") {
			e.Args = append(e.Args, p.arithmetic())
		}
		return e
	}
	p.pos = before
	return nil
}

func (p *parser) in(left *Expr, negated bool) *Expr {
	e := &Expr{Kind: In, Negated: negated, Args: []*Expr{left}}
	e.Inner = Span{p.peek().End(), p.at(int(p.index[p.pos])).Start}
	if p.opensQuery(p.pos) {
		e.Query = p.subquery()
		return e
	}
	p.expect("(")
	if !p.peek().Is(")") {
		p.list(func() { e.Args = append(e.Args, p.expr()) })
	}
	p.expect(")")
	return e
}

func (p *parser) unary() *Expr {
	t := p.peek()
	switch {
	case t.Is("NOT") && !p.syntax.HighNot:
		return p.negation()
	case t.IsAny("-", "+", "~", "!", "NOT"), t.Is("BINARY") && !p.syntax.SQLite:
		p.next()
		p.descend()
		defer p.ascend()
		arg := p.unary()
		if t.Is("-") && arg.Kind == Integer && arg.Name[0] != '-' {
			return &Expr{Span: p.since(t.Start), Kind: Integer, Name: "-" + arg.Name}
		}
		return &Expr{Span: p.since(t.Start), Args: []*Expr{arg}}
	}
	e := p.primary()
	if p.peek().Is("COLLATE") {
		for p.accept("COLLATE") {
			p.next()
		}
		e = &Expr{Span: p.since(t.Start), Name: "COLLATE", Args: []*Expr{e}}
	}
	return e
}

func (p *parser) primary() *Expr {
	start := p.start()
	e := p.literal()
	if e == nil {
		e = p.compound()
	}
	e.Span = p.since(start)
	return e
}

func (p *parser) compound() *Expr {
	t, after := p.peek(), p.at(p.pos+1)
	switch {
	case p.opensQuery(p.pos):
		return &Expr{Kind: Subquery, Query: p.subquery()}
	case t.IsAny("EXISTS", "ANY", "ALL", "SOME") && p.opensQuery(p.pos+1):
		p.next()
		return &Expr{Kind: Subquery, Name: strings.ToUpper(t.Text), Query: p.subquery()}
	case p.accept("("), p.accept("ROW", "("):
		e := &Expr{Kind: Paren}
		p.list(func() { e.Args = append(e.Args, p.expr()) })
		p.expect(")")
		if len(e.Args) > 1 {
			e.Kind = Tuple
		}
		return e
	case p.accept("*"):
		return &Expr{Kind: Star}
	case p.accept("CASE"):
		return p.cases()
	case !p.syntax.SQLite && p.accept("INTERVAL"):
		e := &Expr{Kind: Interval, Args: []*Expr{p.expr()}}
		if e.Args[0].Kind != Tuple {
			p.name()
		}
		return e
	case t.IsName() && after.Is("(") && !t.IsAny("SELECT", "FROM", "WHERE", "IN"):
		return p.call()
	case t.Kind == sqltext.Word && !after.Is(".") && p.endsClause():
		p.unexpected()
	}
	e := p.column()
	if e.Kind == Column && p.peek().Is("(") {
		return p.arguments(&Expr{Kind: Call}) // a stored function, with its schema
	}
	return e
}

func (p *parser) cases() *Expr {
	e := &Expr{Name: "CASE"}
	if !p.peek().Is("WHEN") {
		e.Args = append(e.Args, p.expr())
	}
	for p.acceptAny("WHEN", "THEN", "ELSE") {
		e.Args = append(e.Args, p.expr())
	}
	p.expect("END")
	return e
}

// column reads [[schema.]table.]name, or such a prefix and a star.
func (p *parser) column() *Expr {
	start := p.start()
	e := &Expr{Kind: Column, Name: p.name()}
	for e.Kind == Column && p.peek().Is(".") {
		e.Qualifier, e.Inner = e.Name, p.since(start)
		p.next()
		if p.accept("*") {
			e.Kind, e.Name = Star, ""
		} else {
			e.Name = p.name()
		}
	}
	e.Span = p.since(start)
	return e
}
