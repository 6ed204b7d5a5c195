package compile

import (
	"slices"
	"strconv"

	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/merge"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// stream merges rows that need no regrouping. Each table sorts and limits its
// own, and hidden columns after the items carry what the merge compares.
type stream struct {
	f *fragment
	// table, if set, is all that is read of the fragment.
	table *plan.Source

	head   splice.Part
	items  []splice.Part
	from   splice.Part // up to the ORDER BY
	order  []parse.Order
	export want
	// outputs are what the items stand for, unless table is set.
	outputs []plan.Output
	// star is set if the first table of each database is asked for the items as the user wrote them.
	star *star
	// unlocked leaves out the locking clause.
	unlocked bool

	hidden []splice.Part
	// For each term of the order: the column that a table sorts by, the column that a
	// union of tables sorts by, and the client's key.
	byTable, byUnion []int
	keys             []merge.Key
	byID             bool // the periods are in the order of the rows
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
	m := &stream{f: s.f, head: copied(parse.Span{Start: q.Start, End: q.Head.End}), order: q.OrderBy, export: w, from: func(w *splice.Writer) {
		w.Copy(q.From)
		w.Space()
		w.Copy(q.Grouping)
	}}
	for i, o := range s.outputs {
		item := wrapped(w.widen[i], text(o.Expr))
		if !o.Expr.Empty() {
			item = func(out *splice.Writer) {
				out.Copy(o.Item.Span, splice.Edit{Span: o.Expr.Span, With: wrapped(w.widen[i], text(o.Expr))})
			}
		}
		m.items, m.outputs = append(m.items, item), s.outputs
		if w.columns != nil && !s.f.c.dialect.SQLite && s.f.c.stored(o.Expr).Source == nil {
			// A UNION gives a computed BIT another form, and rounds a float such as PI().
			s.unclear = s.unclear || w.columns[i].TypeName == "BIT" || w.columns[i].Type().FixedPoint()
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
	if ok, err := m.sortBy(terms, w.columns); !ok || err != nil {
		return nil, err
	}
	if err := m.admit(s.count); err != nil {
		return nil, err
	}
	m.star = s.star()
	op, err := m.lockFirst(s.offset, s.count)
	if err != nil {
		return nil, err
	}
	return s.f.c.project(op, w, len(m.hidden)), nil
}

func (m *stream) admit(count int64) error {
	c := m.f.c
	return c.admit(m.f.inputs, m.fanout(count).route(c.router(m.f.inputs)), m.byID && count <= maxBuffered)
}

// sortBy finds the keys for an order. It reports false if the client cannot compare as the server does.
func (m *stream) sortBy(terms []sortTerm, columns []describe.Column) (bool, error) {
	c := m.f.c
	types, err := m.sortTypes(terms, columns)
	if err != nil {
		return false, err
	}
	m.byUnion = slices.Clone(m.byTable)
	for i, o := range m.order {
		key, ok := dialect.SortKey{}, true
		if kind := terms[i].expr.Bare().Kind; c.stored(terms[i].expr).Routing() != plan.ID {
			key, ok = c.dialect.Types().SortKey(types[i], kind == parse.Column || kind == parse.Subquery)
		}
		// A key is computed beside the value, so both must come out the same.
		if !ok || key.Wrap != (dialect.Wrap{}) && terms[i].index >= 0 && terms[i].expr.Contains(plan.IsRandom) {
			return false, nil
		}
		column := m.byTable[i]
		if key.Wrap != (dialect.Wrap{}) {
			column = m.hide(wrapped(key.Wrap, terms[i].part))
		}
		if key.AfterUnion {
			m.byUnion[i] = column
		}
		nullsLast := o.Nulls == "LAST" || o.Nulls == "" && o.Desc
		m.keys = append(m.keys, merge.Key{Column: column, Desc: o.Desc, NullsLast: nullsLast, Comparison: key.Comparison, Pad: key.Pad})
	}
	o := fanout{f: m.f, table: m.table}
	routing := o.route(c.router(m.f.inputs))
	if source := o.byTable(routing); len(terms) > 0 && source != nil {
		first := c.stored(terms[0].expr)
		m.byID = first.Source == source && first.Routing() == plan.ID
	}
	// Unless they can be read in turn, a database's periods must share one statement.
	return (m.byID || len(terms) == 0) && o.byTable(routing) != nil || c.repeatable(routing.Widest), nil
}

// sortTypes gives each term a column, and asks about those whose comparison is not plain from what is known.
func (m *stream) sortTypes(terms []sortTerm, columns []describe.Column) ([]dialect.Type, error) {
	c, types := m.f.c, make([]dialect.Type, len(terms))
	var unknown, wanted []int
	for i, term := range terms {
		if term.index < 0 {
			term.index = m.hide(term.part)
		}
		m.byTable = append(m.byTable, term.index)
		stored := c.stored(term.expr)
		if field := stored.Field(); field != nil {
			types[i] = field.Type
		} else if term.index < len(columns) {
			types[i] = columns[term.index].Type()
		}
		if stored.Routing() != plan.ID && c.dialect.Types().NeedsDescribing(types[i]) {
			unknown, wanted = append(unknown, i), append(wanted, term.index)
		}
	}
	described, err := c.types(m.f.scope, m.rows, m.width(), wanted)
	for i, t := range described {
		types[unknown[i]] = t
	}
	return types, err
}

func (m *stream) width() int { return len(m.items) + len(m.hidden) }

func (m *stream) hide(part splice.Part) int {
	m.hidden = append(m.hidden, part)
	return m.width() - 1
}

// rows writes the query up to its ORDER BY.
func (m *stream) rows(w *splice.Writer) {
	m.head(w)
	w.Space()
	items := m.items
	if m.star != nil && w.Leads() {
		items = m.star.items
	}
	w.List(len(items)+len(m.hidden), func(i int) {
		if i < len(items) {
			items[i](w)
		} else {
			m.hidden[i-len(items)](w)
			w.Text(" AS _hidden", strconv.Itoa(i-len(items)+len(m.items)))
		}
	})
	w.Space()
	m.from(w)
}

// fanout reads the first rows of each database. Any table may hold all of them.
func (m *stream) fanout(need int64) fanout {
	sorted := func(w *splice.Writer, by []int, outermost bool) {
		writeOrder(w, m.order, func(i int) { w.Int(int64(by[i] + 1)) })
		if outermost && bindsLimit(m.f.scope.Limit) {
			w.Text(" LIMIT ")
			w.Bind(need)
		} else {
			writeLimit(w, need)
		}
	}
	table := func(alone bool) splice.Part {
		return func(w *splice.Writer) {
			m.rows(w)
			if alone || need != operator.All {
				sorted(w, m.byTable, alone)
			}
			if !m.unlocked {
				w.Lock(m.f.scope, m.table)
			}
		}
	}
	o := fanout{
		f: m.f, table: m.table, arm: table(false), limited: need != operator.All, single: table(true),
		around:   func(w *splice.Writer, union splice.Part) { union(w); sorted(w, m.byUnion, true) },
		together: len(m.keys) > 0 && !m.byID, backward: m.byID && m.keys[0].Desc, unlocked: m.unlocked,
	}
	if m.star != nil {
		o.check = func(r session.Rows) error { return m.star.check(r, m.width()) }
	}
	if wrap := m.f.c.exporting(m.export, m.width()); wrap != (dialect.Wrap{}) {
		o.outer = func(w *splice.Writer, statement splice.Part) {
			w.Wrap(wrap, statement)
			writeOrder(w, m.order, func(i int) { w.Text("_export.", columnName(m.byUnion[i])) })
		}
	}
	return o
}

// merged yields each database's first rows as one stream.
func (m *stream) merged(o fanout) operator.Operator {
	if len(m.keys) > 0 {
		return operator.MergeSort{Input: o.scatter(), Keys: m.keys}
	}
	return operator.Concatenate{Input: o.scatter()}
}

const (
	// maxBuffered is the largest LIMIT whose rows are kept in memory until an attempt has proved wide enough.
	maxBuffered = 10_000
	// keyedPeriods is a walk's first attempt where a key or parent picks the rows, which are few in each period.
	keyedPeriods = 12
)

func (m *stream) limited(offset, count int64) operator.Operator {
	need := count + min(offset, operator.All-count)
	o := m.fanout(need)
	op := m.merged(o)
	if m.byID {
		picked := m.f.picked(o.byTable(o.route(m.f.c.router(m.f.inputs))))
		if need <= maxBuffered {
			op = m.walk(o, need, picked)
		} else {
			// Where a list picks the rows, one round trip beats stopping early.
			// A lock must reach the rows that the user does not go on to read.
			o.doubling = !picked && !m.f.c.locks() && !o.crossesFence()
			op = m.merged(o)
		}
	}
	if offset == 0 && count == operator.All {
		return op
	}
	return operator.Limit{Input: op, Offset: offset, Count: count}
}

func (m *stream) walk(o fanout, need int64, picked bool) operator.Walk {
	walk := operator.Walk{First: 1, Need: need}
	if picked && !m.f.c.locks() {
		walk.First = keyedPeriods
	}
	walk.Periods = func() int {
		router := m.f.c.router(m.f.inputs)
		return len(o.slots(router, o.route(router)))
	}
	walk.Attempt = func(periods int) operator.Operator {
		o.periods = periods
		return m.merged(o)
	}
	return walk
}
