package session

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"reflect"

	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// cursor is a driver's rows. It sees the errors that arrive among them, such as
// a deadlock in a locking read, and frees its link at the end.
type cursor struct {
	ctx  context.Context
	rows driver.Rows
	link *link
	stmt statement
	end  func(error) // nil once closed
	kind statementKind
	eof  bool // of the present result set

	first        []driver.Value // a row that has been read, but not given out
	stopWatching func() bool    // nil if the driver watches ctx

	strict bool     // its warnings are still to be looked at
	tables []string // the physical ones, which an error may name
}

func (c *cursor) Columns() []string { return c.rows.Columns() }

func (c *cursor) Next(dest []driver.Value) error {
	if c.end == nil {
		return io.EOF
	}
	if c.first != nil {
		copy(dest, c.first)
		c.first = nil
		return nil
	}
	err := c.check(c.rows.Next(dest))
	if c.eof && c.strict {
		return cmp.Or(c.Close(), err)
	}
	return err
}

// prefetch waits for the first row. After an error the cursor is closed.
func (c *cursor) prefetch() error {
	row := make([]driver.Value, len(c.rows.Columns()))
	err := c.check(c.rows.Next(row))
	if err == nil {
		c.first = row
	} else if c.eof {
		return nil
	}
	return err
}

func (c *cursor) check(err error) error {
	c.eof = errors.Is(err, io.EOF)
	if err == nil || c.eof {
		return err
	}
	return c.finish(err)
}

func (c *cursor) Close() error {
	strict := c.strict && c.end != nil
	if err := c.finish(nil); err != nil || !strict {
		return err
	}
	return c.link.strictError(c.ctx)
}

func (c *cursor) finish(err error) error {
	end := c.end
	if end == nil {
		return nil
	}
	if err == nil && c.ctx.Done() != nil && c.link.busy {
		err = c.discard()
	}
	c.end = nil
	if closed := c.rows.Close(); err == nil {
		err = closed
	}
	err = c.unwatch(err)
	c.link.kept.release(c.stmt, c.rows)
	c.link.busy = false
	err = c.link.failed(c.ctx, c.kind, withLogicalNames(c.link.session.Fleet, err, c.tables))
	end(err)
	if c.kind != controlStatement {
		c.link.session.Tx.rowsClosed(c.ctx)
	}
	return err
}

// discard reads what is left of the result. The driver's Close would too, but it
// first stops watching the context, and so could wait for ever.
func (c *cursor) discard() (err error) {
	if c.eof {
		err = io.EOF
	}
	for {
		if err == nil {
			row := c.link.scratchRow(len(c.rows.Columns()))
			for err == nil {
				err = c.rows.Next(row)
			}
			clear(row)
		}
		sets, ok := c.rows.(driver.RowsNextResultSet)
		if !ok || !errors.Is(err, io.EOF) || !sets.HasNextResultSet() {
			break
		}
		err = sets.NextResultSet()
	}
	if dialect.IsFromServer(err) {
		return err
	}
	return nil // Close reports a broken connection, and nobody wants a row that could not be converted
}

// closeDrained closes rows that were read on for the library's own sake, until err.
func closeDrained(rows Rows, err error) error {
	if !dialect.IsFromServer(err) {
		err = nil // nobody wants a row that could not be converted
	}
	return cmp.Or(err, rows.Close())
}

func (l *link) scratchRow(width int) []driver.Value {
	if cap(l.scratch) < width {
		l.scratch = make([]driver.Value, width)
	}
	return l.scratch[:width]
}

func (c *cursor) HasNextResultSet() bool {
	sets, ok := c.rows.(driver.RowsNextResultSet)
	return ok && c.end != nil && sets.HasNextResultSet()
}

func (c *cursor) NextResultSet() error {
	if sets, ok := c.rows.(driver.RowsNextResultSet); ok && c.end != nil {
		return c.check(sets.NextResultSet())
	}
	return io.EOF
}

// The answers for a driver that lacks a method are those that database/sql would give.

func (c *cursor) ColumnTypeScanType(i int) reflect.Type {
	if r, ok := c.rows.(driver.RowsColumnTypeScanType); ok {
		return r.ColumnTypeScanType(i)
	}
	return reflect.TypeFor[any]()
}

func (c *cursor) ColumnTypeDatabaseTypeName(i int) string {
	if r, ok := c.rows.(driver.RowsColumnTypeDatabaseTypeName); ok {
		return r.ColumnTypeDatabaseTypeName(i)
	}
	return ""
}

func (c *cursor) ColumnTypeLength(i int) (length int64, ok bool) {
	if r, ok := c.rows.(driver.RowsColumnTypeLength); ok {
		return r.ColumnTypeLength(i)
	}
	return 0, false
}

func (c *cursor) ColumnTypeNullable(i int) (nullable, ok bool) {
	if r, ok := c.rows.(driver.RowsColumnTypeNullable); ok {
		return r.ColumnTypeNullable(i)
	}
	return false, false
}

func (c *cursor) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	if r, ok := c.rows.(driver.RowsColumnTypePrecisionScale); ok {
		return r.ColumnTypePrecisionScale(i)
	}
	return 0, 0, false
}

// Rows is a result with all that database/sql asks about its columns.
type Rows interface {
	driver.RowsColumnTypeScanType
	driver.RowsColumnTypeDatabaseTypeName
	driver.RowsColumnTypeLength
	driver.RowsColumnTypeNullable
	driver.RowsColumnTypePrecisionScale
}
