package merge

import (
	"bytes"
	"database/sql/driver"
	"errors"
	"io"
	"math"
)

// ErrFull means that rows did not fit their budget.
var ErrFull = errors.New("the rows exceed their budget")

// valueBytes is what a value costs beside its text.
const valueBytes = 24

// All is Collect for a result that is known to be short.
func All(result driver.Rows) ([][]driver.Value, error) {
	return Collect(result, len(result.Columns()), math.MaxInt)
}

// Collect copies a stream's rows into memory, unless their Size is over the budget, and closes the stream.
func Collect(input Stream, width, budget int) (rows [][]driver.Value, err error) {
	defer func() {
		if closed := input.Close(); err == nil {
			err = closed
		}
	}()
	for {
		row := make([]driver.Value, width)
		if err := input.Next(row); errors.Is(err, io.EOF) {
			return rows, nil
		} else if err != nil {
			return nil, err
		}
		budget -= Size(row)
		if budget < 0 {
			return nil, ErrFull
		}
		rows = append(rows, keep(row))
	}
}

// keep takes a row's values out of the buffer of its driver.
func keep(row []driver.Value) []driver.Value {
	for i, v := range row {
		if text, ok := v.([]byte); ok {
			row[i] = bytes.Clone(text)
		}
	}
	return row
}

// Ahead copies a stream's first rows into memory, until their Size is over the budget, and returns a stream of all its rows.
// It closes the input if that ends or fails before.
func Ahead(input Stream, width, budget int) (Stream, error) {
	var rows [][]driver.Value
	for budget >= 0 {
		row := make([]driver.Value, width)
		if err := input.Next(row); errors.Is(err, io.EOF) {
			return Buffer(rows), input.Close()
		} else if err != nil {
			_ = input.Close() // the first error says more
			return nil, err
		}
		rows, budget = append(rows, keep(row)), budget-Size(row)
	}
	return &resumed{input, buffer{rows}}, nil
}

// resumed is a stream whose first rows have been read.
type resumed struct {
	Stream
	first buffer
}

func (r *resumed) Next(dest []driver.Value) error {
	if len(r.first.rows) > 0 {
		return r.first.Next(dest)
	}
	return r.Stream.Next(dest)
}

// Size is about what rows take in memory.
func Size(rows ...[]driver.Value) (size int) {
	for _, row := range rows {
		for _, v := range row {
			data, _ := v.([]byte)
			text, _ := v.(string)
			size += valueBytes + len(data) + len(text)
		}
	}
	return size
}

// Buffer yields rows that are in memory; dest takes their leading columns.
func Buffer(rows [][]driver.Value) Stream { return &buffer{rows} }

type buffer struct{ rows [][]driver.Value }

func (b *buffer) Next(dest []driver.Value) error {
	if len(b.rows) == 0 {
		return io.EOF
	}
	copy(dest, b.rows[0])
	b.rows = b.rows[1:]
	return nil
}

func (b *buffer) Close() error { return nil }
