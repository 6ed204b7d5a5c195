package operator

import (
	"context"
	"database/sql/driver"
	"encoding/binary"
	"errors"
	"strconv"

	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/merge"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// Project gives rows the columns that one table would report, since a UNION or carried
// rows change their types, and drops the hidden columns that follow the user's.
type Project struct {
	Input   Operator
	Columns []describe.Column
	Hidden  int
	// Text is set if the user's statement would have had the text protocol, whose values differ.
	Text bool
	// Typed is set if the driver's Go type for a value follows from its column, as SQLite's does not.
	Typed bool
	// BitBytes has the lengths of BIT columns, by position. Where no index gives their groups, a server may send them as integers.
	BitBytes map[int]int
	// Cached, if set, must accept the input's metadata, since Columns may have come from a cache.
	Cached *describe.Cached
	// Star is set if a physical table may expand a star itself. Under Retries, one that does so otherwise has the read compiled again.
	Star    describe.Star
	Retries bool
}

// Run implements Operator.
func (p Project) Run(ctx context.Context, env *Env) (Result, error) {
	r, err := Run(ctx, env, p.Input)
	if err != nil {
		return r, err
	}
	if err = p.CheckStar(env.Table, r.Rows.Columns()); err == nil && p.Cached != nil {
		err = p.Cached.Check(r.Rows)
	}
	if err != nil {
		return Result{}, errors.Join(err, r.Rows.Close())
	}
	width := len(r.Rows.Columns())
	if width != len(p.Columns)+p.Hidden {
		return Result{}, errors.Join(differingColumns(env), r.Rows.Close())
	}
	stream := &projected{Stream: r.Rows, row: make([]driver.Value, width), project: p}
	for i, c := range p.Columns {
		if p.Typed && c.Type().Is("FLOAT", "DOUBLE", "BOOLEAN") || c.TypeName == "BIT" && p.BitBytes[i] > 0 {
			stream.converted = append(stream.converted, i)
		}
	}
	return Result{Rows: described{stream, p.Columns}}, nil
}

// CheckStar keeps a value from going out under another column's name.
func (p Project) CheckStar(table string, names []string) error {
	switch {
	case !p.Star.Misaligned(names):
		return nil
	case p.Retries:
		return describe.ErrChanged
	}
	return DifferingColumns(table)
}

func differingColumns(env *Env) error { return DifferingColumns(env.Table) }

// DifferingColumns is the refusal for a star that a migration has reached in only some tables.
func DifferingColumns(table string) error {
	return refusal.Schema.Errorf(table,
		"its physical tables differ in their columns; list the columns, or try again when the migration has finished")
}

// Describe shows only the input.
func (p Project) Describe() (Description, error) { return p.Input.Describe() }

type projected struct {
	merge.Stream
	project   Project
	row       []driver.Value
	converted []int
}

func (p *projected) Next(dest []driver.Value) error {
	if err := p.Stream.Next(p.row); err != nil {
		return err
	}
	copy(dest, p.row)
	for _, i := range p.converted {
		dest[i] = p.project.convert(i, dest[i])
	}
	return nil
}

// convert gives a number the Go type, and the digits, that the driver would have for a column.
func (p Project) convert(column int, value driver.Value) driver.Value {
	c := &p.Columns[column]
	switch v := value.(type) {
	case int64:
		switch c.TypeName {
		case "BOOLEAN":
			return v != 0
		case "BIT":
			return p.convert(column, uint64(v))
		}
	case uint64:
		if c.TypeName == "BIT" {
			return binary.BigEndian.AppendUint64(nil, v)[8-p.BitBytes[column]:]
		}
	case float32:
		return p.float(c, float64(v))
	case float64:
		return p.float(c, v)
	}
	return value
}

func (p Project) float(c *describe.Column, v float64) driver.Value {
	const floatDigits = 6
	switch t := c.Type(); {
	case !p.Text:
	case t.FixedPoint():
		v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'f', t.Scale, 64), 64) // parses what it has just written
	case t.Is("FLOAT"):
		v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'g', floatDigits, 64), 64) // likewise
	}
	if c.TypeName == "FLOAT" {
		return float32(v)
	}
	return v
}
