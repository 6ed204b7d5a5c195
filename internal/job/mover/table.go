package mover

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Table is a table of the source, and where its rows go.
type Table struct {
	// Name is its name in the source, and Copy in the targets.
	Name, Copy string
	// In lists the targets that have it.
	In []int
	// Address is an indexed column of integers or strings. The rows with one value of it are copied as one.
	Address string
	// Where, if set, leaves out rows that each database has for itself.
	Where string
	// Place gives the target of a row, from its values of the expressions Placing.
	Placing []string
	Place   func(values []any) (target int, err error)
}

// address is a value of Table.Address: nil, an int64, a uint64 or a string.
type address any

type table struct {
	Table
	readFrom string
	// by is the column Address, and ordinal its position in the log's rows.
	by      dialect.Column
	ordinal int
	// copies, reads and written are for the columns that can be written.
	copies         []dialect.Copy
	reads, written []string
	// hash is a row's part of a checksum.
	hash string

	verified bool
	mu       sync.Mutex // guards stale, while workers run
	stale    map[address]bool
}

func newTable(spec Table, columns []dialect.Column) (*table, error) {
	t := &table{Table: spec, readFrom: spec.Name, stale: map[address]bool{}}
	i := slices.IndexFunc(columns, func(c dialect.Column) bool { return strings.EqualFold(c.Name, spec.Address) })
	if i < 0 {
		return nil, fmt.Errorf("%s, or its column %s, does not exist; see snowshard check", spec.Name, spec.Address)
	}
	t.by = columns[i]
	var hashed []string
	for _, c := range columns {
		copied := dialect.CopyOf(c)
		hashed = append(hashed, copied.Hashed)
		if !c.Computed {
			t.copies, t.reads = append(t.copies, copied), append(t.reads, copied.Read)
			t.written = append(t.written, sqltext.Quote(c.Name))
		}
	}
	// A row that Copy has missed is found by this alone, so it is wider than a CRC.
	t.hash = "CAST(CONV(LEFT(SHA2(CONCAT_WS(',', " + strings.Join(hashed, ", ") + "), 256), 15), 16, 10) AS SIGNED)"
	return t, nil
}

func (t *table) column() string      { return sqltext.Quote(t.by.Name) }
func (t *table) readAddress() string { return dialect.CopyOf(t.by).Read }

// addressOf takes a value of readAddress.
func (t *table) addressOf(v any) address {
	text, isText := v.([]byte)
	switch {
	case !isText:
		return v
	case t.by.Bits == 0:
		return string(text)
	}
	n, _ := strconv.ParseUint(string(text), 10, 64) // the driver's own digits, for what an int64 cannot hold
	return n
}

func (t *table) markStale(addresses ...address) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, a := range addresses {
		t.stale[a] = true
	}
}

// selection is some rows of a table.
type selection struct {
	*table
	condition string
	args      []any
}

// between selects after < address <= last. A nil bound is none, and NULL comes first.
func (t *table) between(after, last address) selection {
	switch column := t.column(); {
	case after == nil && last == nil:
		return selection{t, "TRUE", nil}
	case after == nil:
		return selection{t, column + " <= ? OR " + column + " IS NULL", []any{last}}
	case last == nil:
		return selection{t, column + " > ?", []any{after}}
	default:
		return selection{t, column + " > ? AND " + column + " <= ?", []any{after, last}}
	}
}

// among selects the rows at some addresses.
func (t *table) among(addresses []address) selection {
	s := selection{table: t}
	var conditions []string
	for _, a := range addresses {
		if a == nil {
			conditions = append(conditions, t.column()+" IS NULL")
		} else {
			s.args = append(s.args, a)
		}
	}
	if len(s.args) > 0 {
		conditions = append(conditions, t.column()+" IN (?"+strings.Repeat(", ?", len(s.args)-1)+")")
	}
	s.condition = strings.Join(conditions, " OR ")
	return s
}

func (s selection) inSource() string { return s.from(s.readFrom) }
func (s selection) inTarget() string { return s.from(s.Copy) }

func (s selection) from(name string) string {
	text := " FROM " + sqltext.Quote(name) + " WHERE (" + s.condition + ")"
	if s.Where != "" {
		text += " AND " + s.Where
	}
	return text
}
