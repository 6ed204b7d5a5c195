package physical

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
)

// RowKey is how the rows of a table are named for an operator.LockFirst.
type RowKey struct {
	Source *plan.Source
	// Columns are the ID or, failing one, those of the primary key; qualified.
	Columns []string
	// Hint names their index.
	Hint string
	// Carried declares those columns for carrying. It is nil if the table has an ID.
	Carried *carry.Table
}

// SuitsLockFirst reports whether locks by key would hold fewer rows of a table than a read of its first rows everywhere.
func (s *Stream) SuitsLockFirst(source *plan.Source, need int64) bool {
	if need == 0 || need > MaxBuffered {
		return false
	}
	routing := s.Routing()
	// A walk for one row in one database, such as a user's latest, locks little as it is, and covers the gaps too.
	latest := need == 1 && s.ByID && len(routing.Databases) == 1 && s.Splicer().TableLock(source).Waiting == parse.Waits
	return !latest && routing.Tables > 1
}

// naming is the select list that gives an operator.Candidate.
func (k *RowKey) naming() []splice.Part {
	if k.Carried == nil {
		return []splice.Part{splice.Literal(k.Columns[0], " AS _candidate")}
	}
	items := []splice.Part{databaseIndex{}}
	for i, column := range k.Carried.Columns {
		items = append(items, splice.Literal(k.Carried.Carrier.Export(column.Type, k.Columns[i]), " AS ", column.Name))
	}
	return items
}

// databaseIndex is a column that tells which database a row is from.
type databaseIndex struct{}

func (databaseIndex) Write(w *splice.Writer) { w.Text(fmt.Sprint(w.Place().Database, " AS _database")) }

// lockable implements operator.Lockable for a Stream with a RowKey.
type lockable struct{ *Stream }

// Candidates is the query with no lock, and only what names its rows and what they are sorted by.
func (s lockable) Candidates(limit int64) operator.Operator {
	plain := &Stream{
		Reach: s.Reach, Head: splice.Literal("SELECT"), Items: s.RowKey.naming(), From: s.From, Order: s.Order, ByID: s.ByID, unlocked: true,
	}
	columns, moved := slices.Concat(s.Items, s.Hidden), map[int]int{}
	for i, o := range s.Outputs {
		columns[i] = splice.Expr{Expr: o.Expr} // without its alias
	}
	keep := func(column int) int {
		if _, ok := moved[column]; !ok {
			moved[column] = plain.Hide(columns[column])
		}
		return moved[column]
	}
	for i, key := range s.Keys {
		key.Column = keep(key.Column)
		plain.Keys = append(plain.Keys, key)
		plain.ByTable, plain.ByUnion = append(plain.ByTable, keep(s.ByTable[i])), append(plain.ByUnion, keep(s.ByUnion[i]))
	}
	return plain.page(0, limit)
}

// place also returns the row's ID or, if it has none, the index of its database.
func (s lockable) place(row operator.Candidate) (catalog.Place, int64, error) {
	n, _ := catalog.Integer(row[0])
	if s.RowKey.Carried != nil {
		return catalog.Place{Database: int(n), Slot: catalog.AllSlot}, n, nil
	}
	at, _, err := s.Base.Catalog.Locate(s.RowKey.Source.Logical, idgen.ID(n)) // a misplaced row is then not found
	return at, n, err
}

func (s lockable) InOrder(a, b operator.Candidate) bool {
	here, first, _ := s.place(a) // a failure comes again in Among
	there, second, _ := s.place(b)
	return here == there && first < second
}

// Among goes by the primary key, since any other index would lock the rows' neighbours.
func (s lockable) Among(rows []operator.Candidate, need int64) operator.Operator {
	k := s.RowKey
	only, ids, keys := map[catalog.Place]bool{}, map[catalog.Place][]driver.Value{}, map[catalog.Place]*carry.Table{}
	named := map[int64]bool{} // rows may share an ID
	for _, row := range rows {
		at, id, err := s.place(row)
		if err != nil {
			return nil
		}
		only[at] = true
		if k.Carried == nil {
			if !named[id] {
				ids[at], named[id] = append(ids[at], id), true
			}
			continue
		}
		if keys[at] == nil {
			keys[at] = k.Carried.With(nil)
			keys[at].SQLMode = k.Carried.SQLMode
		}
		if _, err := keys[at].Add(row[1:]); err != nil {
			return nil
		}
	}
	narrowed := *s.Stream
	narrowed.From = among{s.Stream, ids, keys}
	o := narrowed.fanout(need)
	o.only = only
	return operator.Limit{Input: narrowed.merged(o), Count: need}
}

// among is the FROM and WHERE of a stream, for the rows that have these IDs or keys in each table.
type among struct {
	stream *Stream
	ids    map[catalog.Place][]driver.Value
	keys   map[catalog.Place]*carry.Table
}

func (a among) Write(w *splice.Writer) {
	s, k := a.stream, a.stream.RowKey
	w.Text("FROM ")
	if keys := a.keys[w.Place()]; keys != nil {
		k.byKey(w, keys)
	} else {
		k.byID(w, a.ids[w.Place()])
	}
	if s.Table != nil {
		w.Conditions(k.Source, " AND ")
	} else if s.Scope.Where != nil {
		w.Text(" AND (")
		w.Expr(s.Scope.Where)
		w.Text(")")
	}
}

// byID writes the tables and the first condition for some rows of one table. For an IN that names much
// of a table, servers scan and lock all of it, even under FORCE INDEX. A join looks each row up.
func (k *RowKey) byID(w *splice.Writer, ids []driver.Value) {
	if len(ids) < 2 || len(ids) > dialect.MaxArms {
		k.table(w)
		w.Text(" WHERE ", k.Columns[0], " IN (")
		w.Integers(ids)
		w.Text(")")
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
	w.Text(" WHERE ", k.Columns[0], " = _ids._first")
}

// byKey is byID for a table that has none.
func (k *RowKey) byKey(w *splice.Writer, keys *carry.Table) {
	w.Carried(keys)
	w.Text(" AS _keys STRAIGHT_JOIN ")
	k.table(w)
	joiner := " WHERE "
	for i, column := range keys.Columns {
		w.Text(joiner, k.Columns[i], " = _keys.", column.Name)
		joiner = " AND "
	}
}

func (k *RowKey) table(w *splice.Writer) {
	hints := k.Source.Hints
	if hints.Empty() {
		hints = parse.At(k.Source.End)
	}
	w.Copy(k.Source.Span, splice.Edit{Span: hints, With: splice.Literal(k.Hint)})
}
