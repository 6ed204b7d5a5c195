package merge

import (
	"bytes"
	"database/sql/driver"
	"errors"
	"io"
)

// ErrFull means that rows did not fit their budget.
var ErrFull = errors.New("the rows exceed their budget")

// valueBytes is what a value costs beside its text.
const valueBytes = 24

// Collect copies at most limit rows of a stream into memory, takes their size
// from budget, and closes the stream.
func Collect(input Stream, width int, limit int64, budget *int) (rows [][]driver.Value, err error) {
	defer func() {
		if closed := input.Close(); err == nil {
			err = closed
		}
	}()
	for int64(len(rows)) < limit {
		row := make([]driver.Value, width)
		if err := input.Next(row); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		for i, v := range row {
			*budget -= valueBytes
			switch v := v.(type) {
			case []byte:
				row[i], *budget = bytes.Clone(v), *budget-len(v)
			case string:
				*budget -= len(v)
			}
		}
		if *budget < 0 {
			return nil, ErrFull
		}
		rows = append(rows, row)
	}
	return rows, nil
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
