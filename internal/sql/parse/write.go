package parse

// modifiers reads the verb and what qualifies it.
func (p *parser) modifiers() Span {
	verb := p.pos
	start := p.next().Start
	p.skipAll("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE")
	if p.accept("OR") {
		p.next()
	}
	for _, modifier := range p.tokens[verb:p.pos] {
		p.stmt.Ignore, p.stmt.Replace = p.stmt.Ignore || modifier.Is("IGNORE"), p.stmt.Replace || modifier.Is("REPLACE")
	}
	return Span{start, p.start()}
}

func (p *parser) insert(block Block) *Insert {
	in := &Insert{Block: block}
	p.modifiers()
	p.accept("INTO")
	table := &Source{}
	start := p.start()
	p.tableName(table)
	if p.accept("AS") {
		table.Alias = p.name()
	}
	table.Span = p.since(start)
	in.Sources = []*Source{table}

	start = p.start()
	if !p.opensQuery(p.pos) && p.accept("(") {
		if !p.peek().Is(")") {
			p.list(func() { in.Columns = append(in.Columns, p.target(&in.Block).Name) })
		}
		p.expect(")")
		in.List = p.since(start)
	}
	switch {
	case p.acceptAny("VALUES", "VALUE"):
		p.list(func() { in.Rows = append(in.Rows, p.row(&in.Block)) })
	case p.accept("SET"):
		start = p.start()
		var row Row
		for _, a := range p.assignments(&in.Block) {
			in.Columns, row.Values = append(in.Columns, a.Column.Name), append(row.Values, a.Value)
		}
		row.Span = p.since(start)
		in.Set, in.Rows = true, []Row{row}
	case p.accept("DEFAULT", "VALUES"):
	default:
		in.Select = p.query()
	}
	p.upsert(in)
	in.Returning = p.returning(&in.Block)
	return in
}

func (p *parser) row(b *Block) (row Row) {
	start := p.start()
	p.accept("ROW")
	p.expect("(")
	if !p.peek().Is(")") {
		p.list(func() { row.Values = append(row.Values, p.exprIn(b)) })
	}
	p.expect(")")
	row.Span = p.since(start)
	return row
}

func (p *parser) upsert(in *Insert) {
	if p.accept("AS") {
		in.RowAlias = p.name()
		if p.peek().Is("(") {
			start := p.start()
			p.names()
			in.RowAlias, in.RowColumns = "", p.since(start)
		}
	}
	end := p.since(0).End
	defer func() { in.Upsert = p.since(end) }()
	if p.accept("ON", "DUPLICATE", "KEY", "UPDATE") {
		in.Updates = p.assignments(&in.Block)
	}
	for p.accept("ON", "CONFLICT") {
		in.RowAlias = "excluded"
		if open := p.pos; p.peek().Is("(") {
			in.Exprs = append(in.Exprs, p.enclosed())
			var columns []string
			for i := open; i+1 < p.pos; i++ {
				if p.at(i).IsAny("(", ",") {
					columns = append(columns, p.at(i+1).Unquoted())
				}
			}
			in.Conflicts = append(in.Conflicts, columns)
		}
		if p.accept("WHERE") {
			p.exprIn(&in.Block)
		}
		if p.accept("DO", "NOTHING") {
			continue
		}
		p.expect("DO", "UPDATE", "SET")
		in.Updates = append(in.Updates, p.assignments(&in.Block)...)
		if p.accept("WHERE") {
			p.exprIn(&in.Block)
		}
	}
}

func (p *parser) update(block Block) *Change {
	c := &Change{Block: block, Head: p.modifiers()}
	p.tables(c)
	p.expect("SET")
	start := p.start()
	c.Set = p.assignments(&c.Block)
	c.Assignments = p.since(start)
	if p.accept("FROM") {
		start = p.start()
		p.sources(&c.Block)
		c.From = p.since(start)
	}
	p.changeTail(c)
	return c
}

func (p *parser) delete(block Block) *Change {
	c := &Change{Block: block, Delete: true, Head: p.modifiers()}
	from := p.accept("FROM")
	// "DELETE a, b FROM …" and "DELETE FROM a, b USING …" list their targets first.
	end := p.pos
	for p.at(end).IsName() && p.at(end+1).IsAny(",", ".") || p.at(end).Is("*") && p.at(end+1).Is(",") {
		end += 2
	}
	if !from || p.at(end+1).Is("USING") {
		p.list(func() {
			c.Targets = append(c.Targets, p.name())
			p.accept(".", "*")
		})
		if !p.acceptAny("FROM", "USING") {
			p.unexpected()
		}
	}
	p.tables(c)
	p.changeTail(c)
	return c
}

func (p *parser) tables(c *Change) {
	start := p.start()
	p.sources(&c.Block)
	if len(c.Sources) == 0 {
		p.unexpected()
	}
	c.Tables = p.since(start)
}

func (p *parser) changeTail(c *Change) {
	end := p.since(0).End
	if p.accept("WHERE") {
		c.Where = p.exprIn(&c.Block)
	}
	c.Filter = p.since(end)
	c.Returning = p.returning(&c.Block)
	start := p.start()
	p.orderBy(&c.Block)
	p.limit(&c.Block)
	c.Ordering = p.since(start)
	if c.Returning.Empty() {
		c.Returning = p.returning(&c.Block)
	}
}

func (p *parser) assignments(b *Block) (list []Assignment) {
	p.list(func() {
		var columns []*Expr
		if p.accept("(") {
			p.list(func() { columns = append(columns, p.target(b)) })
			p.expect(")")
		} else {
			columns = append(columns, p.target(b))
		}
		if !p.acceptAny("=", ":=") {
			p.unexpected()
		}
		value := p.exprIn(b)
		for _, column := range columns {
			list = append(list, Assignment{column, value})
		}
	})
	return list
}

// target reads a column that is written to.
func (p *parser) target(b *Block) *Expr {
	e := p.column()
	b.Exprs = append(b.Exprs, e)
	return e
}

func (p *parser) returning(b *Block) Span {
	start := p.start()
	if p.accept("RETURNING") {
		p.items(b)
	}
	return p.since(start)
}
