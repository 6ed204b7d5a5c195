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
		for i, v := range row {
			if text, ok := v.([]byte); ok {
				row[i] = bytes.Clone(text)
			}
		}
		rows = append(rows, row)
	}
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
