package operator_test

import (
	"context"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/merge"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
)

func TestRouteSendsItsStatementWithinMaxTables(t *testing.T) {
	f := newFake(t)
	f.env.MaxTables = 2
	f.gives(send("3 1"), "3 1")
	f.env.WantsRows = false
	f.gives(send("write a b"), "2 affected")
	f.refuses(send("write c"), refusal.Size, "3 physical tables")
	f.sent("3 1", "write a b")
	f.draws(operator.Label{Operator: send("3 1"), Text: "Push down"}, "Push down", "  db: 3 1")
}

func TestConcatenateGivesEveryRowOrClosesWhatItOpened(t *testing.T) {
	f := newFake(t)
	all := operator.Concatenate{Input: scatter(false, "1 4", "none", "3 2 5")}
	got, err := f.run(all)
	if sorted := strings.Join(slices.Sorted(strings.FieldsSeq(got)), " "); err != nil || sorted != upTo(5) || f.env.Tables != 3 {
		t.Errorf("got %q, %v from %d tables", got, err, f.env.Tables)
	}
	f.fails(operator.Concatenate{Input: scatter(false, "1", "fail", "2")}, errServer)
	f.draws(all, "Concatenate in any order", "  db: 1 4", "  db: none", "  db: 3 2 5")
}

func TestScatterLocksInOrderAndStopsAtAnError(t *testing.T) {
	f := newFake(t)
	f.fails(operator.Concatenate{Input: scatter(true, "2", "1", "fail", "3")}, errServer)
	f.sent("2", "1", "fail")
}

func TestScatterDescribesEachDatabasesFurtherStatements(t *testing.T) {
	rest := []*session.Statement{statement("2"), statement("3"), nil}
	next := func() (st *session.Statement, _ error) {
		st, rest = rest[0], rest[1:]
		return st, nil
	}
	reads := fanout{{First: statement("1"), Rest: next}}
	newFake(t).draws(operator.MergeSort{Input: operator.Scatter{Reads: reads}, Keys: []merge.Key{{}}},
		"MergeSort by column 1", "  db: 1", "  db: 2", "  db: 3")
}

func TestMergeSortAndLimitGiveAPageOfTheWholeOrder(t *testing.T) {
	f := newFake(t)
	sorted := operator.MergeSort{
		Input: scatter(false, "9,1 5,2 1,1", "5,1 2,1", "7,1 5,3"),
		Keys:  []merge.Key{{Column: 0, Desc: true, Comparison: dialect.Numeric}, {Column: 1, Comparison: dialect.Numeric}},
	}
	f.gives(sorted, "9,1 7,1 5,1 5,2 5,3 2,1 1,1")
	f.gives(operator.Limit{Input: sorted, Offset: 6, Count: 3}, "1,1")
	f.gives(operator.Limit{Input: sorted, Count: 0}, "")
	f.fails(operator.Limit{Input: send("fail"), Count: 1}, errServer)
	page := operator.Limit{Input: sorted, Offset: 1, Count: 3}
	f.gives(page, "7,1 5,1 5,2")
	f.draws(page, "Limit 3 after 1", "  MergeSort by column 1 descending, column 2",
		"    db: 9,1 5,2 1,1", "    db: 5,1 2,1", "    db: 7,1 5,3")
}

// periods are forty with one row each, of which a read needs so many.
type periods struct{ need int64 }

func (periods) Count() int                      { return 40 }
func (p periods) First(n int) operator.Operator { return send(upTo(min(p.need, int64(n)))) }

func TestWalkWidensUntilItHasEnoughAndPaysForItsLastAttempt(t *testing.T) {
	walk := func(need int64) operator.Walk { return operator.Walk{First: 1, Need: need, Periods: periods{need}} }
	f := newFake(t)
	f.env.MaxHeldBytes = 1 << 20
	f.gives(walk(5), upTo(5))
	f.sent(upTo(1), upTo(3), upTo(5))
	if f.env.Tables != 1 {
		t.Errorf("it was charged %d tables", f.env.Tables)
	}
	f.gives(walk(99), upTo(40))
	f.sent(upTo(1), upTo(3), upTo(9), upTo(27), upTo(40))

	f.env.MaxHeldBytes = 1 // so it streams from every period
	f.gives(walk(5), upTo(5))
	f.sent(upTo(1), upTo(5))
	f.draws(walk(5), "Walk 1 of 40 periods, then 3 times as many until they hold 5 rows", "  db: 1")
}

// given yields rows without a session.
type given struct {
	operator.Route
	rows func() [][]driver.Value
}

func (g given) Run(context.Context, *operator.Env) (operator.Result, error) {
	rows, width := g.rows(), 1
	if len(rows) > 0 {
		width = len(rows[0])
	}
	return operator.Result{Rows: operator.Buffered(make([]describe.Column, width), rows)}, nil
}

func TestProjectDropsHiddenColumnsAndRestoresTypes(t *testing.T) {
	f := newFake(t)
	project := operator.Project{
		Input:   given{rows: func() [][]driver.Value { return [][]driver.Value{{int64(2), 1.23456789, 3.14159, "hidden"}} }},
		Columns: []describe.Column{{TypeName: "BOOLEAN"}, {TypeName: "FLOAT", Scale: 31}, {TypeName: "DOUBLE", Scale: 2}},
		Hidden:  1, Typed: true,
	}
	f.gives(project, fmt.Sprintf("true,%v,3.14159", float32(1.23456789)))
	project.Text = true
	f.gives(project, "true,1.23457,3.14")

	project.Input = send("1,2")
	f.refuses(project, refusal.Schema, "differ in their columns")
	f.draws(project, "db: 1,2")
}

// jobs are 1 to 9, of which others have taken 1 and 3.
type jobs struct{}

func (jobs) InOrder(_, _ operator.Candidate) bool { return true }

func (jobs) Candidates(limit int64) operator.Operator {
	return given{send("candidates"), func() (ids [][]driver.Value) {
		for id := range min(limit, 9) {
			ids = append(ids, []driver.Value{id + 1})
		}
		return ids
	}}
}

func (jobs) Among(ids []operator.Candidate, _ int64) operator.Operator {
	free := slices.DeleteFunc(slices.Concat(ids...), func(id driver.Value) bool { return id == int64(1) || id == int64(3) })
	return send(strings.Trim(fmt.Sprint(free), "[]"))
}

func TestLockFirstLocksFurtherCandidatesOnlyWhileRowsAreLacking(t *testing.T) {
	lock := func(need int64, waiting parse.Waiting) operator.LockFirst {
		return operator.LockFirst{Rows: jobs{}, Width: 1, Everywhere: send("everywhere"), Need: need, Waiting: waiting}
	}
	f := newFake(t)
	f.env.MaxHeldBytes = 1 << 20
	for _, waiting := range []parse.Waiting{parse.SkipLocked, parse.Waits} {
		f.gives(lock(3, waiting), "2 4 5")
		f.sent("2", "2 4 5")
	}
	f.gives(lock(8, parse.SkipLocked), "2 4 5 6 7 8 9")
	f.sent("2 4 5 6 7 8", "2 4 5 6 7 8 9")

	// Only a read of every table locks the gaps.
	f.gives(lock(8, parse.Waits), "")
	f.sent("2 4 5 6 7 8", "2 4 5 6 7 8 9", "everywhere")
	f.gaps = true
	ordered := lock(3, parse.Waits)
	ordered.Ordered = true
	f.gives(ordered, "")
	f.sent("everywhere")
	f.draws(lock(3, parse.Waits), "Lock the first 3 rows: these candidates by ID, and the next ones while too few match", "  db: candidates")
}
