package operator

import (
	"database/sql/driver"
	"errors"
	"reflect"

	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/merge"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// streamed has the columns of one result, and the rows of a stream that reads it.
type streamed struct {
	session.Rows
	stream merge.Stream
}

func (s streamed) Next(dest []driver.Value) error { return s.stream.Next(dest) }
func (s streamed) Close() error                   { return s.stream.Close() }

func streams(results []session.Rows) []merge.Stream {
	list := make([]merge.Stream, len(results))
	for i, r := range results {
		if r != nil {
			list[i] = r
		}
	}
	return list
}

// releasing frees what its rows depend on when they are closed.
type releasing struct {
	session.Rows
	release func() error // may be called again
}

func (r releasing) Close() error {
	err := r.Rows.Close()
	if released := r.release(); err == nil {
		err = released
	}
	return err
}

// ThenRelease calls release once a result needs nothing more.
func ThenRelease(r Result, err error, release func() error) (Result, error) {
	if err == nil && r.Rows != nil {
		return Result{Rows: releasing{r.Rows, release}}, nil
	}
	if released := release(); err == nil {
		err = released
	}
	return r, err
}

// described is a stream under columns that are known beforehand.
type described struct {
	merge.Stream
	columns []describe.Column
}

// Buffered returns rows that are in memory.
func Buffered(columns []describe.Column, rows [][]driver.Value) session.Rows {
	return described{merge.Buffer(rows), columns}
}

func (d described) Columns() []string                       { return describe.Names(d.columns) }
func (d described) ColumnTypeScanType(i int) reflect.Type   { return d.columns[i].ScanType }
func (d described) ColumnTypeDatabaseTypeName(i int) string { return d.columns[i].TypeName }

func (d described) ColumnTypeLength(i int) (length int64, ok bool) {
	return d.columns[i].Length, d.columns[i].HasLength
}

func (d described) ColumnTypeNullable(i int) (nullable, ok bool) {
	return d.columns[i].Nullable, d.columns[i].HasNullable
}

func (d described) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	return d.columns[i].Precision, d.columns[i].Scale, d.columns[i].HasScale
}

// aheadBytes is enough for most results, and little beside the buffers of their connections.
const aheadBytes = 256 << 10

// Ahead reads the first rows of a result into memory, and closes it if those are all.
func Ahead(r session.Rows) (session.Rows, error) {
	columns := describe.ColumnsOf(r)
	stream, err := merge.Ahead(r, len(columns), aheadBytes)
	if err != nil {
		return nil, err
	}
	return described{stream, columns}, nil
}

// Hold reads all of a result into memory, and closes it.
func (env *Env) Hold(r session.Rows) (session.Rows, error) {
	columns, rows, fits, err := env.collect(r)
	if !fits {
		err = env.tooMuchHeld("a read that asks one database twice, in a transaction at READ COMMITTED,")
	}
	if err != nil {
		return nil, err
	}
	return Buffered(columns, rows), nil
}

// collect reads and closes a result. Fits is false if its rows are more than the statement may hold.
func (env *Env) collect(r session.Rows) (columns []describe.Column, rows [][]driver.Value, fits bool, err error) {
	columns = describe.ColumnsOf(r)
	rows, err = merge.Collect(r, len(columns), env.MaxHeldBytes)
	if errors.Is(err, merge.ErrFull) {
		return columns, nil, false, nil
	}
	return columns, rows, true, err
}
