package physical

import (
	"strconv"

	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/merge"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

// Stream merges rows that need no regrouping. Each table sorts and limits its
// own, and hidden columns after the items carry what the merge compares.
type Stream struct {
	Reach

	Head          splice.Part
	Items, Hidden []splice.Part
	From          splice.Part // up to the ORDER BY
	// Outputs are what the items stand for, unless Table is set.
	Outputs []plan.Output
	// Export has the types of the items, if the rows are carried.
	Export []dialect.Type
	// Written, if set, is the items with their stars left in. The first table of each database is asked for those.
	Written []splice.Part

	Order []parse.Order
	// For each term of the order: the column that a table sorts by, the column that a
	// union of tables sorts by, and the client's key.
	ByTable, ByUnion []int
	Keys             []merge.Key
	ByID             bool // the periods are in the order of the rows

	// RowKey is set if a locking read may find its rows first, and lock them by key.
	RowKey *RowKey
	// unlocked leaves out the locking clause.
	unlocked bool
}

const (
	// MaxBuffered is the largest LIMIT whose rows are kept in memory until an attempt has proved wide enough.
	MaxBuffered = 10_000
	// keyedPeriods is a walk's first attempt where a key or parent picks the rows, which are few in each period.
	keyedPeriods = 12
)

// Width counts the items and the hidden columns.
func (s *Stream) Width() int { return len(s.Items) + len(s.Hidden) }

// Hide adds a hidden column, and returns its index.
func (s *Stream) Hide(part splice.Part) int {
	s.Hidden = append(s.Hidden, part)
	return s.Width() - 1
}

// Rows writes the query up to its ORDER BY.
func (s *Stream) Rows(w *splice.Writer) {
	s.Head.Write(w)
	w.Space()
	items := s.Items
	if s.Written != nil && w.Leads() {
		items = s.Written
	}
	w.List(len(items)+len(s.Hidden), func(i int) {
		if i < len(items) {
			items[i].Write(w)
		} else {
			s.Hidden[i-len(items)].Write(w)
			w.Text(" AS _hidden", strconv.Itoa(i-len(items)+len(s.Items)))
		}
	})
	w.Space()
	s.From.Write(w)
}

// sorting is the ORDER BY, by these columns, and the LIMIT of a stream's first rows.
type sorting struct {
	stream    *Stream
	by        []int
	need      int64
	outermost bool
}

func (o sorting) Write(w *splice.Writer) {
	w.OrderBy(o.stream.Order, func(i int) { w.Int(int64(o.by[i] + 1)) })
	if o.outermost && o.stream.Scope.Limit.HasParam() {
		w.Text(" LIMIT ")
		w.Bind(o.need)
	} else if o.need != operator.All {
		w.Text(" LIMIT ")
		w.Int(o.need)
	}
}

// exportEnd ends the query that exports a stream's rows, and keeps their order.
type exportEnd struct {
	stream *Stream
	text   string
}

func (e exportEnd) Write(w *splice.Writer) {
	w.Text(e.text)
	w.OrderBy(e.stream.Order, func(i int) { w.Text("_export._c", strconv.Itoa(e.stream.ByUnion[i])) })
}

// arm reads the first rows of one physical table, alone or in a union.
type arm struct {
	stream *Stream
	need   int64
	alone  bool
}

func (a arm) Write(w *splice.Writer) {
	s := a.stream
	s.Rows(w)
	if a.alone || a.need != operator.All {
		sorting{s, s.ByTable, a.need, a.alone}.Write(w)
	}
	if !s.unlocked {
		w.Lock(s.Scope, s.Table)
	}
}

// fanout reads the first rows of each database. Any table may hold all of them.
func (s *Stream) fanout(need int64) Fanout {
	o := Fanout{
		Reach: s.Reach, Arm: arm{s, need, false}, limited: need != operator.All, single: arm{s, need, true},
		Together: len(s.Keys) > 0 && !s.ByID, backward: s.ByID && s.Keys[0].Desc, unlocked: s.unlocked,
		Around: splice.Frame{After: sorting{s, s.ByUnion, need, true}},
	}
	if wrap := s.Splicing.Dialect.Carrier().Exporting(s.Export, s.Width()); wrap != (dialect.Wrap{}) {
		o.Outer = splice.Frame{Before: splice.Text(wrap.Before), After: exportEnd{s, wrap.After}}
	} else if len(s.Keys) == 0 && (s.Table == nil || !s.Table.Unsharded) {
		o.unites = true // as it could be a union of periods
	}
	return o
}

// merged yields each database's first rows as one stream.
func (s *Stream) merged(o Fanout) operator.Operator {
	scatter := operator.Scatter{Reads: o}
	if s.Written != nil {
		scatter.Star = describe.StarOf(s.Outputs, s.Width())
	}
	if len(s.Keys) > 0 {
		return operator.MergeSort{Input: scatter, Keys: s.Keys}
	}
	return operator.Concatenate{Input: scatter}
}

// AtLeast reads all rows or, of a database that has more, at least so many. Outer, if set, encloses each statement.
func (s *Stream) AtLeast(rows int64, outer dialect.Wrap) operator.Operator {
	o := s.fanout(rows)
	o.Outer, o.unites = splice.FrameOf(outer), false
	o.Arm, o.limited = arm{s, operator.All, false}, false
	return s.merged(o)
}

// Page implements operator.Ordered. A locking read locks few rows beside those that it returns.
func (s *Stream) Page(offset, count int64) operator.Operator {
	need := Need(offset, count)
	if s.RowKey == nil || !s.SuitsLockFirst(s.RowKey.Source, need) {
		return s.page(offset, count)
	}
	var op operator.Operator = operator.LockFirst{
		Rows: lockable{s}, Width: len(s.RowKey.naming()), Everywhere: s.page(0, need),
		Need: need, Waiting: s.Splicer().TableLock(s.RowKey.Source).Waiting, Ordered: len(s.Keys) > 0,
	}
	if offset > 0 {
		op = operator.Limit{Input: op, Offset: offset, Count: count}
	}
	return op
}

// Need is how many rows must be read for a page.
func Need(offset, count int64) int64 { return count + min(offset, operator.All-count) }

func (s *Stream) page(offset, count int64) operator.Operator {
	need := Need(offset, count)
	o := s.fanout(need)
	// Where a list picks the rows, one round trip beats stopping early.
	picked := s.ByID && s.Driving(s.Routing()).Picked()
	// A lock must reach the rows that the user does not go on to read.
	o.doubling = s.ByID && need > MaxBuffered && !picked && !s.Flags.Locks && !o.crossesFence() && !s.InOneStep
	op := s.merged(o)
	if s.ByID && need <= MaxBuffered {
		walk := operator.Walk{Periods: periods{s, o}, First: 1, Need: need}
		if picked && !s.Flags.Locks {
			walk.First = keyedPeriods
		}
		op = walk
	}
	if offset == 0 && count == operator.All {
		return op
	}
	return operator.Limit{Input: op, Offset: offset, Count: count}
}

// periods implements operator.Periods.
type periods struct {
	stream *Stream
	all    Fanout
}

func (p periods) Count() int {
	router := p.all.Router()
	return len(p.all.slots(router, p.all.route(router)))
}

func (p periods) First(n int) operator.Operator {
	p.all.periods = n
	return p.stream.merged(p.all)
}
