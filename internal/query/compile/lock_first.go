package compile

import (
	"database/sql/driver"
	"fmt"
	"slices"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/carry"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// firstRows is a locking read of one table with a LIMIT, such as a job queue's. The table may drive a join.
type firstRows struct {
	m      *stream
	source *plan.Source
	key    []string // the ID or, failing one, the columns of the primary key; qualified
	hint   string   // names their index
	// keys declares those columns for carrying. It is nil if the table has an ID.
	keys *carry.Table
}

// lockFirst is limited, but has a locking read lock few rows beside those that it returns.
// It fails only if the table's fields are not yet known.
func (m *stream) lockFirst(offset, count int64) (operator.Operator, error) {
	need, source := count+min(offset, operator.All-count), m.lockedFirst()
	if source == nil || count == 0 || need > maxBuffered {
		return m.limited(offset, count), nil
	}
	waiting, routing := m.lock(source).Waiting, m.fanout(need).route(m.f.c.router(m.f.inputs))
	// A walk for one row in one database, such as a user's latest, locks little as it is, and covers the gaps too.
	if latest := waiting == parse.Waits && need == 1 && m.byID && len(routing.Databases) == 1; latest || routing.Tables <= 1 {
		return m.limited(offset, count), nil
	}
	fields, err := m.f.c.fields(source)
	if err != nil {
		return nil, err
	}
	k, named := newFirstRows(m, source, fields)
	if !named {
		return m.limited(offset, count), nil
	}
	var op operator.Operator = operator.LockFirst{
		Candidates: func(limit int64) operator.Operator { return k.candidates().limited(0, limit) },
		Among:      func(rows []operator.Candidate) operator.Operator { return k.among(rows, need) },
		Everywhere: m.limited(0, need),
		InOrder:    k.inOrder, Width: len(k.naming()),
		Need: need, Waiting: waiting, Ordered: len(m.keys) > 0,
	}
	if offset > 0 {
		op = operator.Limit{Input: op, Offset: offset, Count: count}
	}
	return op, nil
}

// lockedFirst returns the table whose first rows the stream locks, if a plain read can find them beforehand.
func (m *stream) lockedFirst() *plan.Source {
	c, scope, source := m.f.c, m.f.scope, m.table
	if q := scope.Query; q == nil || q.Lock.Empty() || q.Limit == nil {
		return nil
	}
	if source == nil {
		// On the side connection, a subquery's own locks could wait for this very transaction.
		locksToo := func(inner *plan.Scope) bool {
			return inner != scope && scope.Encloses(inner) && (c.lock != "" || !inner.Query.Lock.Empty())
		}
		// Asked twice, RAND() < 0.1 would keep one row in a hundred.
		if len(scope.From) != 1 || scope.With != nil || scope.Aggregated || scope.Query.Having != nil ||
			slices.ContainsFunc(c.plan.Scopes, locksToo) || scope.Where.Contains(plan.IsRandom) {
			return nil
		}
		source = scope.From[0]
	}
	// MATCH needs its own index, so it cannot go by the primary key.
	matches := func(e *parse.Expr) bool { return e.Kind == parse.Call && e.Name == "MATCH" }
	if source.Logical == nil || scope.Has(matches) || m.lock(source).Mode == "" {
		return nil
	}
	return source
}

func (m *stream) lock(source *plan.Source) parse.Lock { return m.f.splicer().TableLock(source) }

// newFirstRows reports false if the table has neither an ID nor a primary key by which to name its rows.
func newFirstRows(m *stream, source *plan.Source, fields []dialect.Field) (k firstRows, named bool) {
	c, primary := m.f.c, slices.DeleteFunc(slices.Clone(fields), func(f dialect.Field) bool { return !f.Primary })
	qualified := func(name string) string { return sqltext.Quote(source.Label()) + "." + sqltext.Quote(name) }
	k = firstRows{m: m, source: source, hint: " FORCE INDEX (PRIMARY)"}
	if !source.Logical.NoID {
		if k.key = []string{qualified(source.Logical.ID)}; len(primary) != 1 || source.Column(primary[0].Name) != plan.ID {
			k.hint = "" // the server must find the ID's own index
		}
		return k, true
	}
	var columns []dialect.Carried
	for i, f := range primary {
		if !c.dialect.Carrier().Carries(f.Type) {
			return k, false
		}
		column, _ := c.storedColumn(plan.Ref{Source: source, Name: f.Name}, f.Type)
		column.Name = fmt.Sprint("_first", i)
		columns, k.key = append(columns, column), append(k.key, qualified(f.Name))
	}
	k.keys = c.newTable(source.Name, columns)
	return k, columns != nil
}

// naming is the select list that gives an operator.Candidate.
func (k firstRows) naming() []splice.Part {
	if k.keys == nil {
		return []splice.Part{literal(k.key[0], " AS _candidate")}
	}
	items := []splice.Part{func(w *splice.Writer) { w.Text(fmt.Sprint(w.Place().Database, " AS _database")) }}
	for i, column := range k.keys.Columns {
		items = append(items, literal(k.keys.Carrier.Export(column.Type, k.key[i]), " AS ", column.Name))
	}
	return items
}

// candidates is the query with no lock, and only what names its rows and what they are sorted by.
func (k firstRows) candidates() *stream {
	m := k.m
	columns := slices.Concat(m.items, m.hidden)
	plain := *m
	plain.unlocked, plain.export, plain.head = true, want{}, literal("SELECT")
	plain.items, plain.hidden, plain.byTable, plain.byUnion, plain.keys = k.naming(), nil, nil, nil, nil
	moved := map[int]int{}
	keep := func(column int) int {
		if _, ok := moved[column]; !ok {
			moved[column] = plain.hide(columns[column])
			if column < len(m.outputs) {
				plain.hidden[len(plain.hidden)-1] = text(m.outputs[column].Expr) // without its alias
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

// place also returns the row's ID or, if it has none, the index of its database.
func (k firstRows) place(row operator.Candidate) (catalog.Place, int64) {
	n, _ := catalog.Integer(row[0])
	if k.keys != nil {
		return catalog.Place{Database: int(n), Slot: catalog.AllSlot}, n
	}
	at, _ := k.m.f.c.in.Planner.Catalog.Locate(k.source.Logical, idgen.ID(n)) // a misplaced row is then not found
	return at, n
}

func (k firstRows) inOrder(a, b operator.Candidate) bool {
	here, first := k.place(a)
	there, second := k.place(b)
	return here == there && first < second
}

// among is the locking read of some rows. It goes by the primary key, since any other index would lock their neighbours.
func (k firstRows) among(rows []operator.Candidate, need int64) operator.Operator {
	ids, keys := map[catalog.Place][]driver.Value{}, map[catalog.Place]*carry.Table{}
	named := map[int64]bool{} // rows may share an ID
	for _, row := range rows {
		at, id := k.place(row)
		if !named[id] || k.keys != nil {
			ids[at], named[id] = append(ids[at], id), true
		}
		if k.keys == nil {
			continue
		}
		if keys[at] == nil {
			keys[at] = k.keys.With(nil)
			keys[at].SQLMode = k.keys.SQLMode
		}
		if _, err := keys[at].Add(row[1:]); err != nil {
			return nil
		}
	}
	narrowed := *k.m
	narrowed.from = func(w *splice.Writer) {
		if w.Text("FROM "); keys[w.Place()] != nil {
			k.byKey(w, keys[w.Place()])
		} else {
			k.byID(w, ids[w.Place()])
		}
		if where := k.m.f.scope.Where; k.m.table != nil {
			w.Conditions(k.source, " AND ")
		} else if where != nil {
			w.Text(" AND ")
			w.Wrap(parentheses, text(where))
		}
	}
	o := narrowed.fanout(need)
	o.only = func(at catalog.Place) bool { return ids[at] != nil }
	return operator.Limit{Input: narrowed.merged(o), Count: need}
}

// byID writes the tables and the first condition for some rows of one table. For an IN that names much
// of a table, servers scan and lock all of it, even under FORCE INDEX. A join looks each row up.
func (k firstRows) byID(w *splice.Writer, ids []driver.Value) {
	if len(ids) < 2 || len(ids) > dialect.MaxArms {
		k.table(w)
		w.Wrap(dialect.Wrap{Before: " WHERE " + k.key[0] + " IN (", After: ")"}, func(w *splice.Writer) { w.Integers(ids) })
		return
	}
	separator := "("
	for i := range ids {
		w.Text(separator, "SELECT CAST(")
		w.Integers(ids[i : i+1])
		w.Text(" AS SIGNED) AS _first")
		separator = " UNION ALL "
	}
	w.Text(") AS _ids STRAIGHT_JOIN ")
	k.table(w)
	w.Text(" WHERE ", k.key[0], " = _ids._first")
}

// byKey is byID for a table that has none.
func (k firstRows) byKey(w *splice.Writer, keys *carry.Table) {
	w.Carried(keys)
	w.Text(" AS _keys STRAIGHT_JOIN ")
	k.table(w)
	joiner := " WHERE "
	for i, column := range keys.Columns {
		w.Text(joiner, k.key[i], " = _keys.", column.Name)
		joiner = " AND "
	}
}

func (k firstRows) table(w *splice.Writer) {
	hints := k.source.Hints
	if hints.Empty() {
		hints = parse.At(k.source.End)
	}
	w.Copy(k.source.Span, splice.Edit{Span: hints, With: literal(k.hint)})
}
