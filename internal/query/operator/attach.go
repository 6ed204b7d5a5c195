package operator

import (
	"context"
	"database/sql/driver"
	"fmt"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/carry"
	"github.com/snowshard/snowshard/internal/query/describe"
)

// MaxAttached is the most rows that Attach takes of its driver.
const MaxAttached = 1000

// Attach joins a few rows with those that they refer to by an integer primary key:
//
//	SELECT id, customer_id FROM orders ORDER BY id DESC LIMIT 20
//	SELECT id, name FROM customers WHERE id IN (…)
//
// It declines, before any row goes out, if the driver has more rows that the result may need.
type Attach struct {
	// Driver gives the first Most rows of table 0, in the order of the result. Joins give those of tables 1 and on.
	Driver  Operator
	Joins   []Attached
	Outputs []Cell
	// Offset and Count are the statement's.
	Offset, Count int64
}

// Attached is a table that an earlier one refers to.
type Attached struct {
	// Input reads the rows whose column Key is among Keys, which are the values of From.
	Input Operator
	Keys  *carry.Table
	From  Cell
	Key   int
	// Optional keeps a row that has no match, as a LEFT JOIN does.
	Optional bool
	// Excused is the table's witness, if Input does without it.
	Excused *describe.Witness
}

// Cell is a column of one of the tables of an Attach.
type Cell struct{ Table, Column int }

// match has a row of each table so far, or nil for an Optional one that has none.
type match [][]driver.Value

func (m match) at(c Cell) driver.Value {
	if m[c.Table] == nil {
		return nil
	}
	return m[c.Table][c.Column]
}

// Most is how many rows are read of the driver.
func (a Attach) Most() int64 {
	return min(min(a.Offset, MaxAttached)+min(a.Count, MaxAttached), MaxAttached)
}

// Run implements Operator.
func (a Attach) Run(ctx context.Context, env *Env) (Result, error) {
	env.Session.ShareClock()
	was := env.sequel
	defer env.restore(was)
	if env.Whole {
		home, _ := env.Member(catalog.Home) // without it, any database is expected
		env.expect(home)
	}
	own, rows, err := collectOrDecline(ctx, env, a.Driver)
	if err != nil {
		return Result{}, err
	}
	mayHaveMore := int64(len(rows)) == a.Most()
	if mayHaveMore && a.Count > MaxAttached {
		return Result{}, ErrDeclined
	}
	columns, matches := [][]describe.Column{own}, make([]match, len(rows))
	for i := range rows {
		matches[i] = rows[i : i+1 : i+1]
	}
	for i, join := range a.Joins {
		if i == len(a.Joins)-1 {
			env.restore(was)
		}
		if own, matches, err = join.attach(ctx, env, matches); err != nil {
			return Result{}, err
		}
		columns = append(columns, own)
	}
	if mayHaveMore && len(matches) < len(rows) {
		return Result{}, ErrDeclined
	}
	for _, join := range a.Joins {
		if join.Excused != nil {
			join.Excused.Excuse() // only now, since the next strategy would need it
		}
	}
	return a.result(columns, matches[min(a.Offset, int64(len(matches))):]), nil
}

// result keeps the metadata that the servers gave, which shows any change of a column's type.
func (a Attach) result(columns [][]describe.Column, matches []match) Result {
	shown, rows := make([]describe.Column, len(a.Outputs)), make([][]driver.Value, len(matches))
	for i, c := range a.Outputs {
		shown[i] = columns[c.Table][c.Column]
	}
	for n, m := range matches {
		rows[n] = make([]driver.Value, len(a.Outputs))
		for i, c := range a.Outputs {
			rows[n][i] = m.at(c)
		}
	}
	return Result{Rows: Buffered(shown, rows)}
}

func (j Attached) attach(ctx context.Context, env *Env, matches []match) ([]describe.Column, []match, error) {
	keys := make([][]driver.Value, 0, len(matches))
	for _, m := range matches {
		if key, ok := catalog.Integer(m.at(j.From)); ok {
			keys = append(keys, []driver.Value{key})
		} else if m.at(j.From) != nil {
			return nil, nil, ErrDeclined // an unsigned number beyond an int64
		}
	}
	*j.Keys = *j.Keys.With(keys)
	env.Moved += len(keys)
	columns, rows, err := collectOrDecline(ctx, env, j.Input)
	if err != nil {
		return nil, nil, err
	}
	byKey := make(map[int64][]driver.Value, len(rows))
	for _, row := range rows {
		key, ok := catalog.Integer(row[j.Key])
		if !ok {
			return nil, nil, ErrDeclined // a TINYINT(1) may come as a bool
		} else if byKey[key] != nil {
			return nil, nil, describe.ErrChanged // it is no longer the primary key
		}
		byKey[key] = row
	}
	for i, m := range matches {
		matches[i] = append(m, nil)
		if key, ok := catalog.Integer(m.at(j.From)); ok {
			matches[i][len(m)] = byKey[key]
		}
	}
	return columns, slices.DeleteFunc(matches, func(m match) bool { return !j.Optional && m[len(m)-1] == nil }), nil
}

func collectOrDecline(ctx context.Context, env *Env, input Operator) ([]describe.Column, [][]driver.Value, error) {
	r, err := Run(ctx, env, input)
	if err != nil {
		return nil, nil, err
	}
	columns, rows, fits, err := env.collect(r.Rows)
	if !fits {
		return nil, nil, ErrDeclined
	}
	return columns, rows, err
}

// Describe implements Operator.
func (a Attach) Describe() (Description, error) {
	inputs := []Operator{a.Driver}
	for _, join := range a.Joins {
		*join.Keys = *join.Keys.With([][]driver.Value{{int64(0)}})
		inputs = append(inputs, join.Input)
	}
	return describeAll(fmt.Sprintf("Attach by primary key to at most %d rows", a.Most()), inputs...)
}
