package compile

import (
	"slices"

	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/refusal"
	"github.com/snowshard/snowshard/internal/sqltext"
	"github.com/snowshard/snowshard/sharding/internal/parse"
	"github.com/snowshard/snowshard/sharding/internal/plan"
	"github.com/snowshard/snowshard/sharding/internal/splice"
)

// lateItems are those of an INSERT … SELECT that the INSERT evaluates, since their values would
// not survive the trip: a JSON document with a decimal in it, b'1', or a quotient under a star.
// Their operands are carried in their place, after the SELECT's own columns.
type lateItems struct {
	c        *compiler // of the SELECT
	width    int
	items    map[int]assembly
	operands []splice.Part
	inJSON   []int // of the columns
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
		if e == nil {
			continue
		}
		star := e.Empty() && sub.hidesDigits(e, list.columns[i].Type) && sub.plan.Ref(e).Source != nil
		if !star && !l.isDocument(e) && (e.Bare().Kind != parse.Constant || !sub.twoFaced(e.Bare())) {
			continue
		}
		if places, err := c.placesRow(i); err != nil {
			return nil, err
		} else if !places {
			l.items[i] = l.split(e, false)
		}
	}
	return l, nil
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
	case l.isDocument(e):
		var args []assembly
		for _, arg := range e.Bare().Args {
			args = append(args, l.split(arg, true))
		}
		return func(w *splice.Writer, columns []splice.Part) {
			w.Text(e.Bare().Name, "(")
			w.List(len(args), func(i int) { args[i](w, columns) })
			w.Text(")")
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
	l.c.statementWith(splice.Edit{Span: parse.At(items[len(items)-1].End), With: func(w *splice.Writer) {
		for i, operand := range l.operands {
			w.Text(", ")
			operand(w)
			w.Text(" AS ", columnName(l.width+i))
		}
	}})(w)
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
