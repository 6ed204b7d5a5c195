package compile

import (
	"database/sql/driver"
	"slices"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/sqltext"
	"github.com/snowshard/snowshard/sharding/internal/operator"
	"github.com/snowshard/snowshard/sharding/internal/parse"
	"github.com/snowshard/snowshard/sharding/internal/plan"
	"github.com/snowshard/snowshard/sharding/internal/splice"
)

// claim is a locking read of one table with a LIMIT, such as a job queue's.
type claim struct {
	s      *selection
	m      *stream
	source *plan.Source
	id     string // the ID column, qualified
}

// limitedOrClaimed is m.limited, but has a locking read lock few rows beside those that it returns.
func (s *selection) limitedOrClaimed(m *stream) operator.Operator {
	need, waiting := s.count+min(s.offset, operator.All-s.count), s.waiting()
	if !s.suitsClaim(m, need, waiting) {
		return m.limited(s.offset, s.count)
	}
	source := s.f.scope.From[0]
	k := claim{s, m, source, sqltext.Quote(source.Label()) + "." + sqltext.Quote(source.Logical.ID)}
	var op operator.Operator = operator.Claim{
		Candidates: func(limit int64) operator.Operator { return k.candidates().limited(0, limit) },
		Among:      func(ids []int64) operator.Operator { return k.among(ids, need) },
		Everywhere: m.limited(0, need),
		SameTable:  func(a, b int64) bool { return k.place(a) == k.place(b) },
		Need:       need, Waiting: waiting, Ordered: len(m.keys) > 0,
	}
	if s.offset > 0 {
		op = operator.Limit{Input: op, Offset: s.offset, Count: s.count}
	}
	return op
}

func (s *selection) waiting() operator.Waiting {
	for _, t := range sqltext.Tokens(s.f.c.dialect.Syntax, s.f.c.plan.Statement.Source(s.q.Lock)) {
		switch {
		case t.Is("NOWAIT"):
			return operator.NoWait
		case t.Is("LOCKED"):
			return operator.SkipLocked
		}
	}
	return operator.Waits
}

func (s *selection) suitsClaim(m *stream, need int64, waiting operator.Waiting) bool {
	c, scope := s.f.c, s.f.scope
	if s.q.Lock.Empty() || s.q.Limit == nil || s.count == 0 || need > maxBuffered || len(scope.From) != 1 ||
		scope.From[0].Logical == nil || scope.From[0].Logical.ID == "" ||
		scope.With != nil || scope.Aggregated || s.q.Having != nil {
		return false
	}
	// On the side connection, a subquery's own locks could wait for this very transaction.
	locksToo := func(inner *plan.Scope) bool {
		return inner != scope && scope.Encloses(inner) && (c.lock != "" || !inner.Query.Lock.Empty())
	}
	routing := s.f.route()
	// A walk for one row in one database, such as a user's latest, locks little as it is, and covers the gaps too.
	latest := waiting == operator.Waits && need == 1 && m.byID && len(routing.Databases) == 1
	return routing.Tables > 1 && !latest && !slices.ContainsFunc(c.plan.Scopes, locksToo)
}

// candidates is the query with no lock, and only its ID and what it is sorted by.
func (k claim) candidates() *stream {
	m := k.m
	columns := slices.Concat(m.items, m.hidden)
	plain := *m
	plain.unlocked, plain.export, plain.head = true, want{}, literal("SELECT")
	plain.items, plain.hidden, plain.byTable, plain.byUnion, plain.keys = []splice.Part{literal(k.id, " AS _candidate")}, nil, nil, nil, nil
	moved := map[int]int{}
	keep := func(column int) int {
		if _, ok := moved[column]; !ok {
			moved[column] = plain.hide(columns[column])
			if column < len(m.items) {
				plain.hidden[len(plain.hidden)-1] = text(k.s.outputs[column].Expr) // without its alias
			}
		}
		return moved[column]
	}
	for i, key := range m.keys {
		key.Column = keep(key.Column)
		plain.keys = append(plain.keys, key)
		plain.byTable, plain.byUnion = append(plain.byTable, keep(m.byTable[i])), append(plain.byUnion, keep(m.byUnion[i]))
	}
	return &plain
}

func (k claim) place(id int64) catalog.Place {
	at, _ := k.s.f.c.in.Planner.Catalog.Locate(k.source.Logical, idgen.ID(id)) // a misplaced row is then not found
	return at
}

// among is the locking read of some rows. It goes by the primary key, since any other index would lock their neighbours.
func (k claim) among(ids []int64, need int64) operator.Operator {
	byPlace := map[catalog.Place][]driver.Value{}
	for _, id := range ids {
		byPlace[k.place(id)] = append(byPlace[k.place(id)], id)
	}
	narrowed := *k.m
	narrowed.from = func(w *splice.Writer) { k.from(w, byPlace[w.Place()]) }
	o := narrowed.fanout(need)
	o.only = func(at catalog.Place) bool { return byPlace[at] != nil }
	return operator.Limit{Input: narrowed.merged(o), Count: need}
}

// from writes the FROM and WHERE for some rows of one table. For an IN that names much of a
// table, servers scan and lock all of it, even under FORCE INDEX. A join looks each row up.
func (k claim) from(w *splice.Writer, ids []driver.Value) {
	joined := len(ids) > 1 && len(ids) <= dialect.MaxArms
	if w.Text("FROM "); joined {
		separator := "("
		for i := range ids {
			w.Text(separator, "SELECT CAST(")
			w.Integers(ids[i : i+1])
			w.Text(" AS SIGNED) AS _claimed")
			separator = " UNION ALL "
		}
		w.Text(") AS _ids STRAIGHT_JOIN ")
	}
	hints := k.source.Hints
	if hints.Empty() {
		hints = parse.At(k.source.End)
	}
	w.Copy(k.source.Span, splice.Edit{Span: hints, With: literal(" FORCE INDEX (PRIMARY)")})
	if w.Text(" WHERE ", k.id); joined {
		w.Text(" = _ids._claimed")
	} else {
		w.Wrap(dialect.Wrap{Before: " IN (", After: ")"}, func(w *splice.Writer) { w.Integers(ids) })
	}
	if where := k.s.q.Where; where != nil {
		w.Text(" AND ")
		w.Wrap(parentheses, text(where))
	}
}
