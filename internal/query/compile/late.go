package compile

import (
	"slices"

	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// lateItems are those of an INSERT … SELECT that the INSERT evaluates, since their values would
// not survive the trip: a JSON document with a decimal in it, b'1', or a quotient. That has
// hidden digits, and only in a write is a division by zero an error. Their operands are carried
// in their place, after the SELECT's own columns.
type lateItems struct {
	c        *compiler // of the SELECT
	width    int
	items    map[int]assembly
	operands []splice.Part
	inJSON   []int // of the columns
	// blanks take the items out of the SELECT, so that no function is called twice.
	blanks []splice.Edit
}

// assembly writes an item, given what writes each carried column.
type assembly func(w *splice.Writer, columns []splice.Part)

// lateItems leaves out the columns that place a row, whose values the router needs.
func (c *compiler) lateItems(sub *compiler, list *selectList) (*lateItems, error) {
	l := &lateItems{c: sub, width: len(list.columns), items: map[int]assembly{}}
	if insert := c.plan.Statement.Insert; insert == nil || insert.Select == nil || c.dialect.SQLite || list.scope.Query.Distinct {
		return l, nil
	}
	for _, i := range list.computed {
		e := list.exprs[i]
		if e == nil || !l.isLate(e, list.columns[i].Type) {
			continue
		}
		if places, err := c.placesRow(i); err != nil {
			return nil, err
		} else if places {
			continue
		}
		if l.items[i] = l.split(e, false); !e.Empty() && !l.isNamed(i) {
			l.blanks = append(l.blanks, splice.Edit{Span: e.Span, With: literal("NULL")})
		}
	}
	return l, nil
}

func (l *lateItems) isLate(e *parse.Expr, t dialect.Type) bool {
	switch {
	case e.Empty(): // one of a star's columns
		return l.c.hidesDigits(e, t) && l.c.plan.Ref(e).Source != nil
	case e.Bare().Kind == parse.Constant:
		return l.c.twoFaced(e.Bare())
	}
	return l.isDocument(e) || l.isQuotient(e)
}

// isQuotient reports whether e is arithmetic with a division, on plain values. One that
// is grouped by, or stands beside a window, passes through a temporary table and is rounded.
func (l *lateItems) isQuotient(e *parse.Expr) bool {
	root := l.c.plan.Root
	if e = e.Bare(); !e.Arithmetic || root.Whole != "" || root.Aggregated && !e.Contains((*parse.Expr).Aggregates) {
		return false
	}
	twoFaced := func(e *parse.Expr) bool {
		f := l.c.plan.Origin(l.c.plan.Ref(e)).Field()
		return l.c.twoFaced(e) || f != nil && f.Type.Ranked()
	}
	return (e.Divisions > 0 || slices.ContainsFunc(e.Args, l.isQuotient)) && !e.Contains(twoFaced)
}

// isNamed reports whether a later clause may refer to an item, by its position or its alias.
func (l *lateItems) isNamed(index int) bool {
	root := l.c.plan.Root
	output := root.Outputs[index]
	alias := func(e *parse.Expr) bool {
		return root.Aliased(e) == output.Item || e.Query != nil || len(e.Mentions) > 0
	}
	return slices.ContainsFunc(root.Exprs, func(e *parse.Expr) bool {
		n, isPosition := plan.Position(e)
		return e.Start > output.Expr.End && (isPosition && n == index || output.Item.Alias != "" && e.Contains(alias))
	})
}

// placesRow reports whether an INSERT's column is its table's ID, key or parent.
func (c *compiler) placesRow(column int) (bool, error) {
	target, names := c.plan.Root.From[0], c.plan.Statement.Insert.Columns
	if names == nil && target.Logical != nil {
		fields, err := c.fields(target)
		if err != nil {
			return false, err
		}
		for _, f := range fields {
			if !f.Invisible {
				names = append(names, f.Name)
			}
		}
	}
	return column < len(names) && target.Column(names[column]) != plan.NoColumn, nil
}

// isDocument is false on MariaDB, whose documents are text.
func (l *lateItems) isDocument(e *parse.Expr) bool {
	e = e.Bare()
	return e.Kind == parse.Call && (e.Name == "JSON_OBJECT" || e.Name == "JSON_ARRAY") && !e.Modified && !l.c.dialect.MariaDB
}

func (l *lateItems) split(e *parse.Expr, inJSON bool) assembly {
	switch {
	case isConstant(e):
		constant := l.c.written(text(e))
		return func(w *splice.Writer, _ []splice.Part) { constant(w) }
	case l.isDocument(e), l.isQuotient(e):
		e = e.Bare()
		var args []assembly
		for _, arg := range e.Args {
			args = append(args, l.split(arg, l.isDocument(e)))
		}
		return func(w *splice.Writer, columns []splice.Part) {
			edits := make([]splice.Edit, len(args))
			for i, arg := range args {
				edits[i] = splice.Edit{Span: e.Args[i].Span, With: wrapped(parentheses, func(w *splice.Writer) { arg(w, columns) })}
			}
			l.c.written(text(e, edits...))(w)
		}
	}
	column, operand := l.width+len(l.operands), text(e)
	if r := l.c.plan.Ref(e); e.Empty() {
		operand = literal(sqltext.Quote(r.Source.Label()), ".", sqltext.Quote(r.Name))
	}
	if l.operands = append(l.operands, operand); inJSON {
		l.inJSON = append(l.inJSON, column)
	}
	return func(w *splice.Writer, columns []splice.Part) { columns[column](w) }
}

// query writes the SELECT with the operands added.
func (l *lateItems) query(w *splice.Writer) {
	items := l.c.plan.Root.Query.Items
	added := splice.Edit{Span: parse.At(items[len(items)-1].End), With: func(w *splice.Writer) {
		for i, operand := range l.operands {
			w.Text(", ")
			operand(w)
			w.Text(" AS ", columnName(l.width+i))
		}
	}}
	l.c.statementWith(append(slices.Clone(l.blanks), added)...)(w)
}

// omitFrom keeps the items' own values from being carried.
func (l *lateItems) omitFrom(list *selectList) error {
	for _, i := range l.inJSON {
		if t := list.columns[i].Type; t.Collation == "" && !t.Number() && !t.Temporal() && !t.Is("JSON", "NULL") {
			return l.c.plan.Refusef(refusal.Value, "a %s value in a JSON document cannot be carried between databases; cast it to CHAR", t.Name)
		}
	}
	for i := range l.items {
		list.columns[i].Type = dialect.Type{Name: "NULL"}
	}
	list.computed = slices.DeleteFunc(list.computed, func(i int) bool { return l.items[i] != nil })
	return nil
}

// assemble returns the SELECT's own items.
func (l *lateItems) assemble(columns []splice.Part) []splice.Part {
	items := slices.Clone(columns[:l.width])
	for i, item := range l.items {
		items[i] = func(w *splice.Writer) { item(w, columns) }
	}
	return items
}
