package operator

import (
	"context"
	"database/sql/driver"

	"github.com/snowshard/snowshard/internal/query/plan"
)

// Guard holds a rule between tables, such as a foreign key, over a write. A write that has one must learn
// which rows it changes before it changes them, and hand each batch over. The guard decides how many go at a time.
type Guard interface {
	// Covers reports whether the rule concerns what the statement does to one of its targets.
	Covers(target *plan.Source) bool
	Change(ChangedRows) Operator
	Insert(InsertedRows) Operator
}

// ChangedRows are locked rows that an UPDATE or a DELETE is about to write.
type ChangedRows struct {
	// Plan is the one that has Target.
	Plan   *plan.Plan
	Target *plan.Source
	// Key lists the columns that identify a row. Before has each row's values of those, and After what an UPDATE leaves there.
	Key           []string
	Before, After [][]driver.Value
	Writer        RowWriter
}

// InsertedRows are those that an INSERT is about to write.
type InsertedRows struct {
	Columns []string
	Values  [][]driver.Value
	Writer  RowWriter
}

// RowWriter plans the write for some of the rows that a Guard was given, by their positions.
type RowWriter interface {
	Write(members []int) (Operator, error)
}

// Picked is a RowWriter for a batch of a read.
type Picked struct {
	Rows   [][]driver.Value
	Writer BatchWriter
}

// Write implements RowWriter.
func (p Picked) Write(members []int) (Operator, error) { return p.Writer.Batch(pick(p.Rows, members)) }

// Total adds up what the parts of a guarded write have done.
type Total struct {
	outcome
	// ids is the result so far of the parts that have inserted a row, and next the ID that would follow theirs.
	ids  Written
	next int64
	// found counts the rows that were matched, and whose writes were undone.
	found int64
}

// Part is a write that has run, and whose result is in memory.
type Part struct{ outcome }

// RunPart runs a part of a write. Parts go to the same physical tables, so the statement pays for the widest only.
func RunPart(ctx context.Context, env *Env, write RowWriter, members []int) (p Part, err error) {
	op, err := write.Write(members)
	if err != nil {
		return p, err
	}
	tables := env.Tables
	env.Tables = 0
	err = p.run(ctx, env, op)
	env.Tables = max(tables, env.Tables)
	return p, err
}

// Rows counts those that the part has affected or returned. Known is false for a Query that returns no column.
func (p Part) Rows() (n int64, known bool) {
	for _, rows := range p.returned {
		n += int64(len(rows))
	}
	return n + p.affected, p.first != nil || len(p.columns) > 0
}

// Add takes in a part. Extra counts rows that the statement has affected besides.
func (t *Total) Add(env *Env, p Part, extra int64) error {
	r := p.result(env)
	if r.Write != nil && p.affected > 0 {
		id, err := r.Write.LastInsertId()
		written, sharded := r.Write.(Written)
		t.ids.Several = t.ids.Several || err != nil || sharded && t.next != 0 && id != t.next
		if t.next == 0 || env.ReportsLastID {
			t.ids.LastID, t.ids.Existing = id, written.Existing
		}
		if id != 0 {
			t.next = id + p.affected
		}
	}
	if extra > 0 {
		t.affected, t.writes = t.affected+extra, t.writes+1
	}
	return t.add(env, r)
}

// Found counts such a row, as clientFoundRows does.
func (t *Total) Found() { t.found++ }

// Result is that of the whole write.
func (t *Total) Result(env *Env) Result {
	if env.WantsRows || t.writes == 1 && t.found == 0 {
		return t.result(env)
	}
	t.ids.Affected = t.affected + t.found
	return Result{Write: t.ids}
}

// Taken reads the rows that a write returns into memory.
func Taken(env *Env, r Result) (Result, error) {
	var o outcome
	err := o.add(env, r)
	return o.result(env), err
}
