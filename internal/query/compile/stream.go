package compile

import (
	"slices"
	"unicode/utf8"

	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/merge"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/physical"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

// stream is a physical.Stream that is being compiled.
type stream struct {
	*physical.Stream
	c *compiler
}

// sortTerm is a term of an ORDER BY.
type sortTerm struct {
	expr  *parse.Expr
	part  splice.Part
	index int // of the item that it is, or -1
}

// streamed returns nil if the order cannot be merged.
func (s *selection) streamed() (operator.Operator, error) {
	q, w := s.q, s.want
	c, m := s.f.c, stream{c: s.f.c, Stream: &physical.Stream{
		Reach: physical.Reach{Fragment: s.f.physical()}, Outputs: s.outputs, Export: w.export, Order: q.OrderBy,
		Head: copied(parse.Span{Start: q.Start, End: q.Head.End}),
		From: splice.Parts{copied(q.From), splice.Space{}, copied(q.Grouping)},
	}}
	for i, o := range s.outputs {
		item := wrapped(w.widen[i], text(o.Expr))
		if !o.Expr.Empty() {
			item = copied(o.Item.Span, splice.Edit{Span: o.Expr.Span, With: item})
		}
		m.Items = append(m.Items, item)
		s.unclear = s.unclear || o.Expr.Contains(c.bindsBytes)
		if w.shown.Columns != nil && !c.dialect.SQLite && c.exactness().stored(o.Expr).Source == nil {
			// A UNION gives a computed BIT another form, and rounds a float such as PI().
			s.unclear = s.unclear || w.shown.Columns[i].TypeName == "BIT" || w.shown.Columns[i].Type().FixedPoint()
		}
	}
	terms := make([]sortTerm, len(q.OrderBy))
	for i, o := range q.OrderBy {
		index, meant := s.term(o.Expr, true)
		terms[i] = sortTerm{meant, text(meant), index}
		if index < 0 {
			terms[i].part = s.withoutAliases(o.Expr, inOrder)
		}
	}
	if s.unclear {
		return nil, nil
	}
	if ok, err := m.sortBy(terms, w.shown.Columns); !ok || err != nil {
		return nil, err
	}
	if err := m.admit(s.count); err != nil {
		return nil, err
	}
	// The columns of a star are known only from a result that may be cached.
	if !c.plan.Resolved && w.shown.Cached != nil && hasStar(q) && !s.f.scope.Aggregated && !q.Distinct && !c.locks() && c.in.Facts.Star() {
		for _, item := range q.Items {
			m.Written = append(m.Written, copied(item.Span))
		}
	}
	if source := m.lockedFirst(); source != nil && m.SuitsLockFirst(source, physical.Need(s.offset, s.count)) {
		if err := m.nameRows(source); err != nil {
			return nil, err
		}
	}
	return w.project(m.Page(s.offset, s.count), len(m.Hidden)), nil
}

// bindsBytes reports a placeholder for bytes that are no text, which a UNION would replace with question marks.
func (c *compiler) bindsBytes(e *parse.Expr) bool {
	if e.Kind != parse.Param || e.Index >= len(c.args) {
		return false
	}
	data, _ := c.args[e.Index].Value.([]byte)
	return !utf8.Valid(data)
}

func (m stream) admit(count int64) error {
	return m.c.admit(m.Inputs, m.Routing(), m.ByID && count <= physical.MaxBuffered)
}

// sortBy finds the keys for an order. It reports false if the client cannot compare as the server does.
func (m stream) sortBy(terms []sortTerm, columns []describe.Column) (bool, error) {
	c := m.c
	types, err := m.sortTypes(terms, columns)
	if err != nil {
		return false, err
	}
	m.ByUnion = slices.Clone(m.ByTable)
	for i, o := range m.Order {
		key, ok := dialect.SortKey{}, true
		if kind := terms[i].expr.Bare().Kind; c.exactness().stored(terms[i].expr).Routing() != plan.ID {
			key, ok = c.dialect.Types().SortKey(types[i], kind == parse.Column || kind == parse.Subquery)
		}
		// A key is computed beside the value, so both must come out the same.
		if !ok || key.Wrap != (dialect.Wrap{}) && terms[i].index >= 0 && terms[i].expr.Contains(plan.IsRandom) {
			return false, nil
		}
		column := m.ByTable[i]
		if key.Wrap != (dialect.Wrap{}) {
			column = m.Hide(wrapped(key.Wrap, terms[i].part))
		}
		if key.AfterUnion {
			m.ByUnion[i] = column
		}
		nullsLast := o.Nulls == "LAST" || o.Nulls == "" && o.Desc
		m.Keys = append(m.Keys, merge.Key{Column: column, Desc: o.Desc, NullsLast: nullsLast, Comparison: key.Comparison, Pad: key.Pad})
	}
	routing := m.Routing()
	if source := m.Driving(routing); len(terms) > 0 && source != nil {
		first := c.exactness().stored(terms[0].expr)
		m.ByID = first.Source == source && first.Routing() == plan.ID
	}
	// Unless they can be read in turn, a database's periods must share one statement.
	return (m.ByID || len(terms) == 0) && m.Driving(routing) != nil || c.repeatable(routing.Widest), nil
}

// sortTypes gives each term a column, and asks about those whose comparison is not plain from what is known.
func (m stream) sortTypes(terms []sortTerm, columns []describe.Column) ([]dialect.Type, error) {
	c, types := m.c, make([]dialect.Type, len(terms))
	var unknown, wanted []int
	for i, term := range terms {
		if term.index < 0 {
			term.index = m.Hide(term.part)
		}
		m.ByTable = append(m.ByTable, term.index)
		stored := c.exactness().stored(term.expr)
		if field := stored.Field(); field != nil {
			types[i] = field.Type
		} else if term.index < len(columns) {
			types[i] = columns[term.index].Type()
		}
		if stored.Routing() != plan.ID && c.dialect.Types().NeedsDescribing(types[i]) {
			unknown, wanted = append(unknown, i), append(wanted, term.index)
		}
	}
	described, err := c.types(m.Scope, splice.Func(m.Rows), m.Width(), wanted)
	for i, t := range described {
		types[unknown[i]] = t
	}
	return types, err
}
