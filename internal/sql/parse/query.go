package parse

import (
	"cmp"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// opensQuery reports whether the token at i is a parenthesis around a query,
// rather than around an expression or a join that starts with one.
func (p *parser) opensQuery(i int) bool {
	if !p.at(i).Is("(") {
		return false
	}
	switch next := p.at(i + 1); {
	case next.Is("("):
		return p.at(int(p.index[i+1])+1).IsAny(")", "UNION", "EXCEPT", "INTERSECT", "ORDER", "LIMIT") && p.opensQuery(i+1)
	case next.Is("VALUES"):
		// On MySQL and MariaDB, VALUES(column) is a function.
		return p.syntax.SQLite || !p.at(i+3).IsName() || !p.at(i+4).IsAny(")", ".")
	default:
		return next.IsAny("SELECT", "WITH", "TABLE")
	}
}

func (p *parser) subquery() *Query {
	p.expect("(")
	q := p.query()
	p.expect(")")
	return q
}

func (p *parser) query() *Query {
	p.descend()
	defer p.ascend()
	var block Block
	start := p.start()
	p.with(&block)
	return p.queryAfter(start, block)
}

func (p *parser) with(b *Block) {
	start := p.start()
	if !p.accept("WITH") {
		return
	}
	b.Recursive = p.accept("RECURSIVE") || p.syntax.SQLite
	p.list(func() {
		p.count()
		cte := &CTE{Name: p.name()}
		if p.peek().Is("(") {
			cte.Columns = p.names()
		}
		p.expect("AS")
		p.skipAll("NOT", "MATERIALIZED")
		cte.Query = p.subquery()
		b.With = append(b.With, cte)
	})
	b.WithClause = p.since(start)
}

// queryAfter reads a query whose WITH clause, if any, is in block.
func (p *parser) queryAfter(start int, block Block) *Query {
	enclosed := p.peek().Is("(")
	arms := []*Query{p.arm()}
	for p.acceptAny("UNION", "EXCEPT", "INTERSECT") {
		p.acceptAny("ALL", "DISTINCT")
		arms = append(arms, p.arm())
	}
	q := arms[0]
	switch {
	case len(arms) == 1 && !enclosed:
		q.With, q.Recursive, q.WithClause = block.With, block.Recursive, block.WithClause
	case len(arms) == 1 && block.With == nil && !p.peek().IsAny("ORDER", "LIMIT", "FOR", "LOCK", "INTO"):
		return q
	default:
		q = &Query{Block: block, Arms: arms}
	}
	p.orderBy(&q.Block)
	q.Body = p.since(start)
	p.limit(&q.Block)
	p.ending(q)
	q.Span = p.since(start)
	if last := arms[len(arms)-1]; q.Arms != nil && last.Lock.Empty() {
		// A lock after a set operation is its last SELECT's.
		last.Lock, last.Locks = q.Lock, q.Locks
	}
	return q
}

func (p *parser) arm() *Query {
	if p.peek().Is("(") {
		return p.subquery()
	}
	q := &Query{}
	start := p.start()
	if p.accept("VALUES") {
		q.Whole = "VALUES"
		p.list(func() { p.exprIn(&q.Block) })
	} else {
		p.selectBlock(q)
	}
	q.Span = p.since(start)
	q.Body = q.Span
	return q
}

func (p *parser) selectBlock(q *Query) {
	start := p.start()
	p.expect("SELECT")
	for t := p.peek(); p.acceptAny("ALL", "DISTINCT", "DISTINCTROW", "HIGH_PRIORITY", "STRAIGHT_JOIN", "SQL_SMALL_RESULT",
		"SQL_BIG_RESULT", "SQL_BUFFER_RESULT", "SQL_CACHE", "SQL_NO_CACHE", "SQL_CALC_FOUND_ROWS"); t = p.peek() {
		q.Distinct = q.Distinct || t.IsAny("DISTINCT", "DISTINCTROW")
		q.Buffered = q.Buffered || t.Is("SQL_BUFFER_RESULT")
		if t.IsAny("HIGH_PRIORITY", "SQL_BUFFER_RESULT", "SQL_CACHE", "SQL_NO_CACHE") {
			q.Outermost = append(q.Outermost, Span{t.Start, t.End()})
		}
		if t.Is("SQL_CALC_FOUND_ROWS") {
			p.stmt.Stateful, q.Whole = "SQL_CALC_FOUND_ROWS", "SQL_CALC_FOUND_ROWS"
		}
	}
	q.Head = Span{start, p.start()}
	q.Items = p.items(&q.Block)
	p.into(q)

	start = p.start()
	if p.accept("FROM") {
		p.sources(&q.Block)
	}
	if p.accept("WHERE") {
		q.Where = p.exprIn(&q.Block)
	}
	q.From = p.since(start)

	start = p.start()
	if p.accept("GROUP", "BY") {
		if p.peek().IsAny("ROLLUP", "CUBE") && p.at(p.pos+1).Is("(") {
			q.Whole = "ROLLUP"
		}
		p.list(func() {
			q.GroupBy = append(q.GroupBy, p.exprIn(&q.Block))
			if p.acceptAny("ASC", "DESC") {
				q.Whole = "a direction in GROUP BY"
			}
		})
		if p.accept("WITH", "ROLLUP") {
			q.Whole = "WITH ROLLUP"
		}
	}
	if p.accept("HAVING") {
		q.Having = p.exprIn(&q.Block)
	}
	q.Grouping = p.since(start)

	if p.accept("WINDOW") {
		q.Whole = "a window function"
		p.list(func() {
			p.name()
			p.expect("AS")
			q.Exprs = append(q.Exprs, p.enclosed())
		})
	}
}

func (p *parser) items(b *Block) (items []Item) {
	p.list(func() {
		start := p.start()
		item := Item{Expr: p.exprIn(b), Alias: p.alias()}
		item.Span = p.since(start)
		item.Name = cmp.Or(item.Alias, p.generatedName(item.Expr))
		items = append(items, item)
	})
	return items
}

func (p *parser) generatedName(e *Expr) string {
	switch kind := e.Bare().Kind; {
	case kind == Column, kind == Star:
		return ""
	case kind == Text && !p.syntax.SQLite:
		return e.Bare().Name
	}
	return p.stmt.Source(e.Span)
}

func (p *parser) orderBy(b *Block) {
	if !p.accept("ORDER", "BY") {
		return
	}
	p.list(func() {
		o := Order{Expr: p.exprIn(b), Desc: p.peek().Is("DESC")}
		p.acceptAny("ASC", "DESC")
		if p.accept("NULLS") {
			o.Nulls = strings.ToUpper(p.name())
		}
		b.OrderBy = append(b.OrderBy, o)
	})
}

func (p *parser) limit(b *Block) {
	if !p.accept("LIMIT") {
		return
	}
	b.Limit = &Limit{Count: p.exprIn(b)}
	if p.accept("OFFSET") {
		b.Limit.Offset = p.exprIn(b)
	} else if p.accept(",") {
		b.Limit.Offset, b.Limit.Count = b.Limit.Count, p.exprIn(b)
	}
}

// ending reads what may follow LIMIT.
func (p *parser) ending(q *Query) {
	for p.acceptAny("OFFSET", "FETCH") {
		q.Whole = "OFFSET … FETCH"
		for p.peek().Kind == sqltext.Number || p.peek().Kind == sqltext.Param ||
			p.peek().IsAny("FIRST", "NEXT", "ROW", "ROWS", "ONLY", "WITH", "TIES") {
			p.next()
		}
	}
	p.into(q)
	start := p.start()
	q.Locks = p.locks()
	q.Lock = p.since(start)
	p.into(q)
}

func (p *parser) into(q *Query) {
	if !p.accept("INTO") {
		return
	}
	p.stmt.Stateful, q.Whole = "INTO", "INTO"
	p.list(func() {
		if p.peek().Kind != sqltext.Variable {
			p.unexpected()
		}
		p.next()
	})
}
