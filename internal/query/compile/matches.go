package compile

import (
	"slices"

	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// minAsked is the fewest tables of a database for which one question saves round trips.
const minAsked = 3

// narrows reports whether Matches may be asked: the change is to one table, and its condition gives the same answer twice.
func (p pieces) narrows(routing route.Routing) (bool, error) {
	if p.dialect.InProcess() || routing.Widest < minAsked || len(p.plan.Scopes) > 1 || len(p.f.scope.From) > 1 ||
		len(p.plan.Write.Moves) > 0 || p.stmt.Where == nil || !p.plan.Repeats(p.stmt.Where, p.f.group[0]) {
		return false, nil
	}
	if !p.mayWarn(p.stmt.Where) {
		return true, nil
	}
	return true, p.learnMode() // which makes the read a strict one
}

// mayWarn reports whether a condition may warn of a row. One that compares columns only with text, or an
// ID, key or parent with its values, can warn only of those values, and the change itself shows that.
func (p pieces) mayWarn(e *parse.Expr) bool {
	e = e.Bare()
	switch e.Kind {
	case parse.And, parse.Or, parse.Not:
		return slices.ContainsFunc(e.Args, p.mayWarn)
	case parse.Compare, parse.In, parse.Between:
		column := e.Args[0].Bare()
		return column.Kind != parse.Column || slices.ContainsFunc(e.Args[1:], func(value *parse.Expr) bool {
			v, known := p.router(route.Inputs{}).Value(value)
			_, text := v.(string)
			return !known || !text && v != nil && p.plan.Ref(column).Routing() == plan.NoColumn
		})
	}
	return e.Name != "IS NULL" || e.Args[0].Bare().Kind != parse.Column
}

// Matches implements operator.ChangeWriter.
func (p pieces) Matches(all []operator.Piece) (*session.Statement, error) {
	if len(all) < minAsked || len(all) > dialect.MaxArms || !p.repeatable(len(all)) {
		return nil, nil
	}
	splicer, database := p.f.splicer(), all[0].Place.Database
	// Counting reads, and so locks, all that the change would.
	arm := func(i int) splice.SQL {
		return splicer.Write(splice.Site{Database: database, Source: p.f.group[0], Slot: all[i].Place.Slot}, func(w *splice.Writer) {
			w.Text("SELECT ")
			w.Int(int64(i))
			w.Text(" FROM ")
			w.Copy(p.stmt.Tables)
			w.Space()
			w.Copy(p.stmt.Filter)
			w.Text(" HAVING COUNT(*) > 0 ", p.dialect.Locks().UpdateLock())
		})
	}
	return p.statement(database, splicer.Write(splice.Site{Database: database}, func(w *splice.Writer) {
		w.Union(len(all), true, func(i int) { arm(i).Write(w) })
	}))
}
