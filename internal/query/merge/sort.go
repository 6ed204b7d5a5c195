package merge

import (
	"container/heap"
	"database/sql/driver"
	"errors"
	"io"

	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// Sort merges inputs that are each in the order of keys. Their rows are width
// columns wide, and dest takes the leading ones.
//
// An input is advanced only at the call after its row was yielded, so no bytes
// are copied. Each row is compared with the one before: if a server sorts
// otherwise than the keys do, the result is an error and not a wrong order.
func Sort(inputs []Stream, width int, keys []Key) Stream {
	return &sorter{inputs: inputs, width: width, heads: heads{keys: keys}}
}

type sorter struct {
	inputs []Stream
	width  int
	heads  heads
	last   []driver.Value // the keys of the row last yielded; nil before the first
	bytes  [][]byte       // the storage of last's bytes, by key
}

type head struct {
	input Stream
	row   []driver.Value
}

func (m *sorter) Next(dest []driver.Value) error {
	first := m.last == nil
	advance := m.advance
	if first {
		advance = m.start
	}
	if err := advance(); err != nil {
		return err
	}
	if m.heads.Len() == 0 {
		return io.EOF
	}
	row := m.heads.list[0].row
	if !first && compareRows(m.heads.keys, row, m.last) < 0 {
		return refusal.Value.Errorf("", "a server's order differs from its sort keys, "+
			"as with a custom collation or texts longer than max_sort_length; order by another expression")
	}
	for i, key := range m.heads.keys {
		m.last[key.Column] = row[key.Column]
		if b, ok := row[key.Column].([]byte); ok {
			m.bytes[i] = append(m.bytes[i][:0], b...)
			m.last[key.Column] = m.bytes[i]
		}
	}
	copy(dest, row)
	return nil
}

func (m *sorter) start() error {
	m.last, m.bytes = make([]driver.Value, m.width), make([][]byte, len(m.heads.keys))
	for _, input := range m.inputs {
		h := head{input, make([]driver.Value, m.width)}
		if err := input.Next(h.row); err == nil {
			m.heads.list = append(m.heads.list, h)
		} else if !errors.Is(err, io.EOF) {
			return err
		}
	}
	heap.Init(&m.heads)
	return nil
}

func (m *sorter) advance() error {
	if m.heads.Len() == 0 {
		return nil
	}
	top := m.heads.list[0]
	switch err := top.input.Next(top.row); {
	case err == nil:
		heap.Fix(&m.heads, 0)
	case errors.Is(err, io.EOF):
		heap.Pop(&m.heads)
	default:
		return err
	}
	return nil
}

func (m *sorter) Close() error { return CloseAll(m.inputs) }

// heads is a heap of each input's next row.
type heads struct {
	keys []Key
	list []head
}

func (h *heads) Len() int           { return len(h.list) }
func (h *heads) Less(i, j int) bool { return compareRows(h.keys, h.list[i].row, h.list[j].row) < 0 }
func (h *heads) Swap(i, j int)      { h.list[i], h.list[j] = h.list[j], h.list[i] }
func (h *heads) Push(x any)         { h.list = append(h.list, x.(head)) }
func (h *heads) Pop() any           { h.list = h.list[:len(h.list)-1]; return nil }
