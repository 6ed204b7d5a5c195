package parse

import "github.com/snowshard/snowshard/internal/sql/sqltext"

// sources reads table references into a flat list, and the joins between them.
func (p *parser) sources(b *Block) {
	p.descend()
	defer p.ascend()
	first := len(b.Sources)
	p.joins(b)
	// A comma binds less tightly than JOIN. SQLite takes it for one, in joins.
	for p.accept(",") {
		mid := len(b.Sources)
		p.joins(b)
		b.Joins = append(b.Joins, &Join{Start: first, Mid: mid, End: len(b.Sources)})
	}
}

func (p *parser) joins(b *Block) {
	first, crossed := len(b.Sources), false
	p.factor(b)
	for j := p.joinOperator(); j != nil; j = p.joinOperator() {
		j.Start, j.Mid = first, len(b.Sources)
		p.factor(b)
		j.End = len(b.Sources)
		conditions := p.joinConditions(b, j)
		// "a JOIN b JOIN c ON … ON …" nests without parentheses. Where a join has no
		// condition, servers differ on whose operand the next table is.
		b.Irregular = b.Irregular || conditions > 1 || conditions == 0 && j.Kind != InnerJoin && !j.Natural ||
			crossed && (j.Kind > LeftJoin || j.Merges())
		crossed = crossed || conditions == 0 && !j.Natural
		b.Joins = append(b.Joins, j)
	}
}

// joinOperator returns nil if no join follows.
func (p *parser) joinOperator() *Join {
	before := p.pos
	j := &Join{Natural: p.accept("NATURAL")}
	switch {
	case p.accept("LEFT"):
		j.Kind = LeftJoin
	case p.accept("RIGHT"):
		j.Kind = RightJoin
	case p.syntax.SQLite && p.accept("FULL"):
		j.Kind = FullJoin
	}
	p.acceptAny("INNER", "CROSS", "OUTER")
	if p.acceptAny("JOIN", "STRAIGHT_JOIN") || p.syntax.SQLite && p.accept(",") {
		return j
	}
	if p.pos > before {
		p.unexpected()
	}
	return nil
}

func (p *parser) joinConditions(b *Block, j *Join) (n int) {
	for ; p.peek().IsAny("ON", "USING") && !p.at(p.pos+1).IsAny("DUPLICATE", "CONFLICT"); n++ {
		if p.next().Is("ON") {
			j.On = p.exprIn(b)
		} else {
			j.Using = append(j.Using, p.names()...)
		}
	}
	return n
}

// factor reads one source, or a parenthesized join.
func (p *parser) factor(b *Block) {
	s := &Source{}
	start := p.start()
	s.Lateral = p.opensQuery(p.pos+1) && p.accept("LATERAL")
	switch {
	case p.opensQuery(p.pos):
		s.Query = p.subquery()
		s.Alias = p.alias()
		if p.peek().Is("(") {
			s.Columns = p.names()
		}
	case p.accept("("):
		p.sources(b)
		p.expect(")")
		return
	case !p.syntax.SQLite && p.accept("DUAL"):
		return
	case p.peek().IsName() && p.at(p.pos+1).Is("("):
		p.next()
		b.Exprs = append(b.Exprs, p.enclosed())
		s.Alias = p.alias()
	default:
		p.tableName(s)
		before := p.pos
		s.Alias = p.alias()
		if s.Alias == "" && p.pos > before {
			p.pos = before
			p.unexpected()
		}
		p.indexHints(s)
	}
	s.Span = p.since(start)
	b.Sources = append(b.Sources, s)
	if len(b.Sources) > MaxJoined {
		p.fail(errTooManyJoined)
	}
	p.count()
}

func (p *parser) tableName(s *Source) {
	start := p.start()
	if p.peek().Kind == sqltext.Word && p.endsClause() {
		p.unexpected()
	}
	s.Name = p.name()
	if p.accept(".") {
		s.Schema, s.Name = s.Name, p.name()
	}
	s.Table = p.since(start)
	start = p.start()
	if p.at(p.pos+1).Is("(") && p.accept("PARTITION") {
		p.names()
		s.Partition = p.since(start)
	}
}

func (p *parser) indexHints(s *Source) {
	start := p.start()
	for {
		switch {
		case p.accept("INDEXED", "BY"):
			p.name()
		case p.accept("NOT", "INDEXED"):
		case p.at(p.pos+1).IsAny("INDEX", "KEY") && p.acceptAny("USE", "FORCE", "IGNORE"):
			p.skipAll("INDEX", "KEY", "FOR", "JOIN", "ORDER", "GROUP", "BY")
			p.enclosed()
		default:
			s.Hints = p.since(start)
			return
		}
	}
}
