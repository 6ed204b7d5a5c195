package compile

import (
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

var parentheses = dialect.Wrap{Before: "(", After: ")"}

func text(e *parse.Expr, edits ...splice.Edit) splice.Part {
	return func(w *splice.Writer) { w.Expr(e, edits...) }
}

func copied(span parse.Span) splice.Part { return func(w *splice.Writer) { w.Copy(span) } }

func wrapped(around dialect.Wrap, part splice.Part) splice.Part {
	return func(w *splice.Writer) { w.Wrap(around, part) }
}

func called(function string, arg splice.Part) splice.Part {
	return wrapped(dialect.Wrap{Before: function + "(", After: ")"}, arg)
}
