package merge

import (
	"database/sql/driver"
	"io"
)

// Limit passes over offset rows and yields at most count.
func Limit(input Stream, offset, count int64) Stream {
	return &limit{Stream: input, offset: offset, count: count}
}

type limit struct {
	Stream
	offset, count    int64
	skipped, yielded int64
}

func (m *limit) Next(dest []driver.Value) error {
	if m.yielded == m.count {
		return io.EOF
	}
	for ; m.skipped < m.offset; m.skipped++ {
		if err := m.Stream.Next(dest); err != nil {
			return err
		}
	}
	m.yielded++
	return m.Stream.Next(dest)
}
