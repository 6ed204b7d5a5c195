package merge

import (
	"database/sql/driver"
	"errors"
	"io"
	"slices"
)

// Interleave takes a row from each input in turn. Draining them one by one would
// leave the later servers waiting past their write timeout.
func Interleave(inputs []Stream) Stream {
	return &interleave{inputs: inputs, open: slices.Clone(inputs)}
}

type interleave struct {
	inputs, open []Stream
	turn         int
}

func (m *interleave) Next(dest []driver.Value) error {
	for len(m.open) > 0 {
		m.turn %= len(m.open)
		if err := m.open[m.turn].Next(dest); !errors.Is(err, io.EOF) {
			m.turn++
			return err
		}
		m.open = slices.Delete(m.open, m.turn, m.turn+1)
	}
	return io.EOF
}

func (m *interleave) Close() error { return CloseAll(m.inputs) }
