package compile

import (
	"database/sql/driver"
	"errors"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// guarded compiles a write that has an operator.Guard. Only the strategies that read their rows first can hand them over.
func (w writing) guarded() (op operator.Operator, err error) {
	stmt, target := w.plan.Statement, w.plan.Write.Targets[0]
	// On the general path, an INSERT meets other rows in a scratch table, or runs at home, where no guard sees that.
	hasGeneral := stmt.Insert == nil || target.Logical != nil && !stmt.Ignore && !stmt.Replace && stmt.Insert.Upsert.Empty()
	switch {
	case w.in.Attempt >= LastResort, w.in.General && hasGeneral:
		err = operator.ErrDeclined
	case stmt.Insert == nil:
		op, err = change{w, stmt.Change}.byKey()
	default:
		op, err = newInsertion(w).compile()
	}
	switch {
	case !errors.Is(err, operator.ErrDeclined):
		return op, err
	case !hasGeneral:
		return nil, w.errUnguarded()
	}
	return (&general{writing: w}).compile()
}

func (w writing) errUnguarded() error {
	return w.plan.Refusef(refusal.Statement, "its foreign keys need the rows of this INSERT … SELECT before they are stored, "+
		"and those cannot be read apart from it; select into a temporary table first, or use VALUES")
}

// covers reports whether a target's rows go through the guard.
func (w writing) covers(target *plan.Source) bool {
	return w.in.Guard != nil && w.in.Guard.Covers(target)
}

// bindable is a column of a row of the read, as an argument would have it.
func (r read) bindable(row []driver.Value, column int) driver.Value {
	if constant := r.Constants[column]; constant != nil {
		if v, known := r.c.router(route.Inputs{}).Value(constant); known {
			return v
		}
		return r.c.plan.Statement.Source(constant.Span)
	}
	if text, ok := row[column].([]byte); ok && !r.c.dialect.SQLite {
		if t := r.Table.Columns[column].Type; t.Collation != "" || t.Number() || t.Temporal() {
			return string(text)
		}
	}
	return row[column]
}

// guardedChange hands the batches of a change by key to the guard.
type guardedChange struct{ *keyedChange }

// writer is k, or else k behind the guard. It declines rows whose keys, before or after, could not be bound.
func (k *keyedChange) writer() (operator.BatchWriter, error) {
	if !k.covers(k.source) {
		return k, nil
	}
	for i, name := range k.key {
		if _, known := k.newValue(name, nil); !known || !k.rows.binds(k.first+i) {
			return nil, operator.ErrDeclined
		}
	}
	return guardedChange{k}, nil
}

// newValue is what the assignments make of a column that has a value.
func (k *keyedChange) newValue(column string, v driver.Value) (_ driver.Value, known bool) {
	known = true
	for _, a := range k.set {
		itself := a.Value.Kind == parse.Column && a.Value.Qualifier == "" && strings.EqualFold(a.Value.Name, column)
		if field := k.source.Field(a.Column.Name); field != nil && field.Invisible && !field.Primary && len(k.primary) == 1 {
			return nil, false // it may be the key under another name
		} else if strings.EqualFold(a.Column.Name, column) && !itself {
			v, known = k.router(route.Inputs{}).Value(a.Value)
		}
	}
	return v, known
}

// Batch implements operator.BatchWriter.
func (g guardedChange) Batch(rows [][]driver.Value) (operator.Operator, error) {
	changed := operator.ChangedRows{Plan: g.plan, Target: g.source, Key: g.key, Writer: operator.Picked{Rows: rows, Writer: g.keyedChange}}
	for _, row := range rows {
		before := make([]driver.Value, len(g.key))
		after := slices.Clone(before)
		for i, name := range g.key {
			before[i] = g.rows.bindable(row, g.first+i)
			after[i], _ = g.newValue(name, before[i])
		}
		changed.Before, changed.After = append(changed.Before, before), append(changed.After, after)
	}
	return g.in.Guard.Change(changed), nil
}

// guardedInsert hands the batches of an INSERT … SELECT to the guard.
type guardedInsert struct{ *insertSelect }

func (s *insertSelect) writer() operator.BatchWriter {
	if s.covers(s.source) {
		return guardedInsert{s}
	}
	return s
}

// Batch implements operator.BatchWriter.
func (g guardedInsert) Batch(rows [][]driver.Value) (operator.Operator, error) {
	inserted := operator.InsertedRows{Columns: g.columns, Writer: operator.Picked{Rows: rows, Writer: g.insertSelect}}
	for _, row := range rows {
		values := make([]driver.Value, len(g.columns))
		for i := range values {
			values[i] = g.selection.bindable(row, i)
		}
		inserted.Values = append(inserted.Values, values)
	}
	return g.in.Guard.Insert(inserted), nil
}

// returnsMarks reports whether a star would show a scratch table's marks, which SQLite cannot hide.
func (d scratchDesign) returnsMarks() bool {
	isStar := func(e *parse.Expr) bool { return e.Kind == parse.Star }
	return d.dialect.SQLite && d.in.WantsRows && slices.ContainsFunc(d.plan.Root.Exprs, isStar)
}
