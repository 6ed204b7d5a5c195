package compile

import (
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

var parentheses = dialect.Wrap{Before: "(", After: ")"}

func text(e *parse.Expr, edits ...splice.Edit) splice.Part { return splice.Expr{Expr: e, Edits: edits} }

func copied(span parse.Span, edits ...splice.Edit) splice.Part {
	return splice.Copy{Span: span, Edits: edits}
}

func wrapped(around dialect.Wrap, part splice.Part) splice.Part {
	if around == (dialect.Wrap{}) {
		return part
	}
	return splice.Wrapped{Wrap: around, Inner: part}
}

func called(function string, arg splice.Part) splice.Part {
	return wrapped(dialect.Wrap{Before: function + "(", After: ")"}, arg)
}
