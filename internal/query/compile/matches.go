package compile

import (
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// minAsked is the fewest tables of a database for which one question saves round trips.
const minAsked = 3

// matches returns operator.Change's Matches, for a change to one table whose condition gives the same answer twice.
func (f *fragment) matches(routing route.Routing) func([]operator.Piece) (*session.Statement, error) {
	c, change, target := f.c, f.c.plan.Statement.Change, f.group[0]
	if c.dialect.InProcess() || routing.Widest < minAsked || len(c.plan.Scopes) > 1 || len(f.scope.From) > 1 ||
		len(c.plan.Write.Moves) > 0 || change.Where == nil || !c.plan.Repeats(change.Where, target) {
		return nil
	}
	return func(pieces []operator.Piece) (*session.Statement, error) {
		if len(pieces) < minAsked || len(pieces) > dialect.MaxArms || !c.repeatable(len(pieces)) {
			return nil, nil
		}
		splicer, database := f.splicer(), pieces[0].Place.Database
		// Counting reads, and so locks, all that the change would.
		arm := func(i int) splice.SQL {
			return splicer.Write(splice.Site{Database: database, Source: target, Slot: pieces[i].Place.Slot}, func(w *splice.Writer) {
				w.Text("SELECT ")
				w.Int(int64(i))
				w.Text(" FROM ")
				w.Copy(change.Tables)
				w.Space()
				w.Copy(change.Filter)
				w.Text(" HAVING COUNT(*) > 0 ", c.dialect.UpdateLock())
			})
		}
		return c.statement(database, splicer.Write(splice.Site{Database: database}, func(w *splice.Writer) {
			w.Union(len(pieces), true, func(i int) { w.Append(arm(i)) })
		}))
	}
}
