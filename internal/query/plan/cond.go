package plan

import (
	"slices"

	"github.com/snowshard/snowshard/internal/sql/parse"
)

// Op is the form of a Cond.
type Op uint8

// The forms of a Cond.
const (
	AllOf   Op = iota // every one of Children
	AnyOf             // at least one of Children
	OneOf             // Column equals one of Values, or a result of Subquery
	AtLeast           // the ID is at least Values[0], or above it if Strict
	AtMost
)

// Cond is what a condition proves about a source's routing columns. Nil proves
// nothing. Every Cond fails for a row of NULLs, so it also holds across outer joins.
type Cond struct {
	Op       Op
	Children []*Cond
	Column   Column
	Values   []*parse.Expr
	Subquery *Scope
	Strict   bool
	// List is the IN whose entries Values stand for. Each physical table may be
	// sent its own entries only: no NOT lies above, so false and NULL are alike.
	List *parse.Expr
}

// prove returns what all of the terms prove together.
func (p *Plan) prove(terms []term, v prover) *Cond {
	v.plan = p
	var conds []*Cond
	for _, t := range terms {
		if t.Expr != nil {
			conds = append(conds, v.cond(t.Expr))
		}
	}
	return combine(AllOf, conds)
}

func combine(op Op, conds []*Cond) *Cond {
	if op == AnyOf && slices.Contains(conds, nil) {
		return nil
	}
	conds = slices.DeleteFunc(conds, func(c *Cond) bool { return c == nil })
	switch len(conds) {
	case 0:
		return nil
	case 1:
		return conds[0]
	}
	return &Cond{Op: op, Children: conds}
}

// prover describes the rows for which an expression is true or, if negated, false.
type prover struct {
	plan *Plan
	// classify says which routing column of the table a column is, or is equal to.
	classify func(Ref) Column
	implied  bool // the expression is on another table
	negated  bool
	underNot bool
}

func (v prover) cond(e *parse.Expr) *Cond {
	e = e.Bare()
	switch e.Kind {
	case parse.Not:
		v.negated, v.underNot = !v.negated, true
		return v.cond(e.Args[0])
	case parse.And, parse.Or:
		conds := make([]*Cond, len(e.Args))
		for i, arg := range e.Args {
			conds[i] = v.cond(arg)
		}
		if (e.Kind == parse.And) != v.negated {
			return combine(AllOf, conds)
		}
		return combine(AnyOf, conds)
	case parse.Compare:
		if column := v.column(e.Args[0], e.Args[1]); column != NoColumn {
			return v.compare(column, e.Name, e.Args[1])
		}
		return v.compare(v.column(e.Args[1], e.Args[0]), mirrored[e.Name], e.Args[0])
	case parse.Between:
		column := v.column(e.Args[0], e.Args[1:]...)
		v.negated = v.negated != e.Negated
		ends := []*Cond{v.compare(column, ">=", e.Args[1]), v.compare(column, "<=", e.Args[2])}
		if v.negated {
			return combine(AnyOf, ends)
		}
		return combine(AllOf, ends)
	case parse.In:
		return v.in(e)
	}
	return nil
}

var (
	mirrored = map[string]string{"=": "=", "==": "=", "<>": "<>", "!=": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
	opposite = map[string]string{"<>": "=", "!=": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
)

// column classifies e, and notes the placeholders that it is compared with.
func (v prover) column(e *parse.Expr, against ...*parse.Expr) Column {
	column := v.classify(v.plan.filtered(v.plan.Ref(e)))
	if column == NoColumn || v.implied {
		return column
	}
	for _, value := range against {
		value = value.Bare()
		if value.Kind == parse.Param {
			v.plan.Exact = append(v.plan.Exact, value)
		}
	}
	return column
}

func (v prover) compare(column Column, op string, value *parse.Expr) *Cond {
	if v.negated {
		op = opposite[op]
	}
	c := &Cond{Column: column, Values: []*parse.Expr{value.Bare()}, Strict: len(op) == 1}
	switch {
	case column == NoColumn || !IsValue(value):
		return nil
	case op == "=" || op == "==":
		c.Op = OneOf
	case column == ID && (op == ">" || op == ">="):
		c.Op = AtLeast
	case column == ID && (op == "<" || op == "<="):
		c.Op = AtMost
	default:
		return nil
	}
	return c
}

func (v prover) in(e *parse.Expr) *Cond {
	left, entries := e.Args[0].Bare(), e.Args[1:]
	c := &Cond{Op: OneOf, Values: entries, Subquery: v.plan.scopes[e.Query]}
	if left.Kind == parse.Tuple && e.Query == nil {
		c.Column, c.Values = v.component(left, entries)
	} else {
		c.Column = v.column(left, entries...)
	}
	if c.Column == NoColumn || v.negated != e.Negated || slices.ContainsFunc(c.Values, func(e *parse.Expr) bool { return !IsValue(e) }) {
		return nil
	}
	if !v.underNot && !v.implied {
		c.List = e
	}
	return c
}

// component picks the most telling routing column of a tuple IN, and its values.
func (v prover) component(tuple *parse.Expr, entries []*parse.Expr) (best Column, values []*parse.Expr) {
	at := 0
	for i, e := range tuple.Args {
		if column := v.column(e); column != NoColumn && (best == NoColumn || column < best) {
			best, at = column, i
		}
	}
	for _, entry := range entries {
		entry = entry.Bare()
		if entry.Kind != parse.Tuple || len(entry.Args) != len(tuple.Args) {
			return NoColumn, nil
		}
		values = append(values, entry.Args[at])
	}
	return v.column(tuple.Args[at], values...), values
}

// IsValue reports whether e may be known before the statement runs.
func IsValue(e *parse.Expr) bool {
	e = e.Bare()
	switch e.Kind {
	case parse.Integer, parse.Text, parse.Param, parse.Null:
		return true
	}
	return e.Kind == parse.Subquery && e.Name == ""
}

// Point returns the part of c that pins a column to one value, or nil.
func (c *Cond) Point(column Column) *Cond {
	switch {
	case c == nil:
	case c.Op == OneOf && c.Column == column && len(c.Values) == 1:
		return c
	case c.Op == AllOf:
		for _, child := range c.Children {
			if point := child.Point(column); point != nil {
				return point
			}
		}
	}
	return nil
}

// Picks reports whether c names the rows by ID, key or parent, with values that known accepts.
func (c *Cond) Picks(known func(*Cond) bool) bool {
	switch {
	case c == nil:
		return false
	case c.Op == AnyOf:
		return !slices.ContainsFunc(c.Children, func(child *Cond) bool { return !child.Picks(known) })
	}
	return c.Op == OneOf && known(c) || slices.ContainsFunc(c.Children, func(child *Cond) bool { return child.Picks(known) })
}
