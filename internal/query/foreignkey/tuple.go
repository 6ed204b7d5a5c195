package foreignkey

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/merge"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// tuple is the values of some columns of a row.
type tuple = []driver.Value

// fingerprint is equal for tuples of the same bytes. Only a server knows whether others are equal too.
func fingerprint(t tuple) string {
	var key []byte
	for _, v := range t {
		switch v := v.(type) {
		case nil:
			key = append(key, "null"...)
		case int64:
			key = append(strconv.AppendInt(append(key, '"'), v, 10), '"')
		case string:
			key = strconv.AppendQuote(key, v)
		case []byte:
			key = strconv.AppendQuote(key, string(v))
		default:
			key = strconv.AppendQuote(key, fmt.Sprint(v))
		}
	}
	return string(key)
}

// refers reports whether a tuple needs a parent, or can have children. One with a NULL does neither.
func refers(t tuple) bool {
	return !slices.ContainsFunc(t, func(v driver.Value) bool { return v == nil })
}

// project picks the wanted columns from a row that has these.
func project(row tuple, columns, wanted []string) tuple {
	t := make(tuple, len(wanted))
	for i, name := range wanted {
		t[i] = row[position(columns, name)]
	}
	return t
}

// tuplesAtOnce bounds the list of one statement.
const tuplesAtOnce = 500

// conditions together find some rows. Each comes with its arguments.
type conditions = iter.Seq2[string, []driver.Value]

// matching finds the rows whose columns hold one of the tuples.
func matching(columns []string, tuples []tuple) conditions {
	return func(yield func(string, []driver.Value) bool) {
		for some := range slices.Chunk(tuples, max(1, tuplesAtOnce/len(columns))) {
			condition := equals(columns, " AND ")
			if len(some) > 1 && len(columns) == 1 {
				condition = sqltext.Quote(columns[0]) + " IN (?" + strings.Repeat(", ?", len(some)-1) + ")"
			} else if len(some) > 1 {
				condition = "(" + strings.Join(slices.Repeat([]string{condition}, len(some)), ") OR (") + ")"
			}
			if !yield(condition, slices.Concat(some...)) {
				return
			}
		}
	}
}

// equals pairs each column with a placeholder.
func equals(columns []string, separator string) string {
	terms := make([]string, len(columns))
	for i, name := range columns {
		terms[i] = sqltext.Quote(name) + " = ?"
	}
	return strings.Join(terms, separator)
}

// selecting writes a read of some columns of a table.
func (s *Statement) selecting(table string, columns []string, condition, lock string) string {
	items := make([]string, len(columns))
	for i, name := range columns {
		items[i] = s.rules().AsStored + sqltext.Quote(name)
	}
	return "SELECT " + strings.Join(items, ", ") + " FROM " + sqltext.Quote(table) + " WHERE " + condition + " " + lock
}

// read locks the rows of a table whose key columns hold one of the tuples, for a write, and returns the wanted columns.
func (s *Statement) read(ctx context.Context, table string, wanted, key []string, tuples []tuple) ([]tuple, error) {
	return s.readWhere(ctx, table, wanted, matching(key, tuples))
}

func (s *Statement) readWhere(ctx context.Context, table string, wanted []string, where conditions) (all []tuple, err error) {
	for condition, args := range where {
		rows, err := s.query(ctx, table, Request{SQL: s.selecting(table, wanted, condition, s.dialect().Locks().UpdateLock()), Args: args})
		if err != nil {
			return nil, err
		}
		all = append(all, rows...)
	}
	return all, nil
}

// query returns all rows of a read, as values that can be bound.
func (s *Statement) query(ctx context.Context, table string, req Request) ([]tuple, error) {
	req.Rows = true
	r, err := s.Engine.Run(ctx, req)
	if err != nil {
		return nil, err
	}
	bindable := s.binder(r.Rows)
	rows, err := merge.Collect(r.Rows, len(r.Rows.Columns()), s.MaxBytes)
	if errors.Is(err, merge.ErrFull) {
		return nil, refusal.Size.Errorf(table, "the keys of the rows that a foreign key reaches here need more than %d bytes; "+
			"change fewer rows at a time, or raise Config.MaxHeldBytes", s.MaxBytes)
	}
	for i, row := range rows {
		rows[i] = bindable(row)
	}
	return rows, err
}

// binder returns what copies a row of a result so that it means the same when bound. Text as bytes would compare under no collation.
func (s *Statement) binder(rows session.Rows) func(tuple) tuple {
	texts := make([]bool, len(rows.Columns()))
	for i := range texts {
		texts[i] = !s.dialect().SQLite && !dialect.HoldsBytes(rows.ColumnTypeDatabaseTypeName(i))
	}
	return func(row tuple) tuple {
		row = slices.Clone(row)
		for i, v := range row {
			if data, ok := v.([]byte); ok && texts[i] {
				row[i] = string(data)
			} else if ok {
				row[i] = slices.Clone(data)
			}
		}
		return row
	}
}

// hasChildren reports whether a row refers to one of the tuples. The read has no LIMIT, under which the engine
// would first look without a lock, and so miss a child whose process has died between the phases of its commit.
func (s *Statement) hasChildren(ctx context.Context, k catalog.ForeignKey, tuples []tuple) (bool, error) {
	m, err := s.childMatch(ctx, k)
	if err != nil {
		return false, err
	}
	for condition, args := range m.checked(tuples) {
		text := s.selecting(k.Table, k.Columns[:1], condition, s.dialect().Locks().ShareLock())
		r, err := s.Engine.Run(ctx, Request{SQL: text, Args: args, Rows: true})
		if err != nil {
			return false, err
		}
		err = r.Rows.Next(make(tuple, 1))
		if closed := r.Rows.Close(); closed != nil {
			return false, closed
		} else if !errors.Is(err, io.EOF) {
			return err == nil, err
		}
	}
	return false, nil
}

// exists reports whether a table does. One that does not counts as empty.
func (s *Statement) exists(ctx context.Context, table string) (bool, error) {
	if s.Planner.Catalog.Table(table) != nil {
		return true, nil
	}
	def, err := s.Engine.Define(ctx, table)
	return def != nil, err
}
