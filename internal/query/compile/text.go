package compile

import (
	"database/sql/driver"

	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

var parentheses = dialect.Wrap{Before: "(", After: ")"}

func text(e *parse.Expr, edits ...splice.Edit) splice.Part {
	return func(w *splice.Writer) { w.Expr(e, edits...) }
}

func copied(span parse.Span) splice.Part { return func(w *splice.Writer) { w.Copy(span) } }

func literal(sql ...string) splice.Part { return func(w *splice.Writer) { w.Text(sql...) } }

func wrapped(around dialect.Wrap, part splice.Part) splice.Part {
	return func(w *splice.Writer) { w.Wrap(around, part) }
}

func called(function string, arg splice.Part) splice.Part {
	return wrapped(dialect.Wrap{Before: function + "(", After: ")"}, arg)
}

// exporting encloses a query of so many columns, if its rows are carried and a driver could change them.
func (c *compiler) exporting(w want, width int) dialect.Wrap {
	for _, t := range w.export {
		if c.dialect.Carrier().Export(t, "c") != "c" {
			return c.dialect.Carrier().Exporting(w.export, width)
		}
	}
	return dialect.Wrap{}
}

func writeLimit(w *splice.Writer, count int64) {
	if count != operator.All {
		w.Text(" LIMIT ")
		w.Int(count)
	}
}

// bindsLimit reports whether a LIMIT has a placeholder. It may be the statement's only one, so it must stay one:
// a driver sends a statement without any as text, which is parsed each time and shows six digits of a FLOAT.
func bindsLimit(limit *parse.Limit) bool {
	return limit != nil && (limit.Count.Bare().Kind == parse.Param || limit.Offset != nil && limit.Offset.Bare().Kind == parse.Param)
}

// writeOrder writes an ORDER BY with the directions of order and other terms.
func writeOrder(w *splice.Writer, order []parse.Order, term func(i int)) {
	if len(order) == 0 {
		return
	}
	w.Space()
	w.Text("ORDER BY ")
	w.List(len(order), func(i int) {
		term(i)
		if order[i].Desc {
			w.Text(" DESC")
		}
		if order[i].Nulls != "" {
			w.Text(" NULLS ", order[i].Nulls)
		}
	})
}

// sizeOf is about what a statement takes on the wire.
func sizeOf(sql string, args []driver.NamedValue) int {
	size := len(sql)
	for _, arg := range args {
		switch v := arg.Value.(type) {
		case string:
			size += len(v)
		case []byte:
			size += len(v)
		}
	}
	return size + 10*len(args)
}
