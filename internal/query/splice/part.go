package splice

import (
	"database/sql/driver"
	"strings"

	"github.com/snowshard/snowshard/internal/query/carry"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

// Part is a piece of a statement that can be written for any site. Parts are values, so a plan
// that holds them can be printed and compared. This one counts the rows of a query:
//
//	Parts{Text("SELECT COUNT(*) "), Copy{Span: query.From}, Lock{Scope: scope}}
type Part interface{ Write(*Writer) }

// Func is text that is written at once. No plan keeps one.
type Func func(*Writer)

// Write implements Part.
func (f Func) Write(w *Writer) { f(w) }

// Text is always the same, and holds no placeholder.
type Text string

// Write implements Part.
func (t Text) Write(w *Writer) { w.Text(string(t)) }

// Literal is the Text of several pieces.
func Literal(sql ...string) Part { return Text(strings.Join(sql, "")) }

// Space is Writer.Space.
type Space struct{}

// Write implements Part.
func (Space) Write(w *Writer) { w.Space() }

// Parts follow each other.
type Parts []Part

// Write implements Part.
func (p Parts) Write(w *Writer) {
	for _, part := range p {
		part.Write(w)
	}
}

// List has commas between its entries.
type List []Part

// Write implements Part.
func (l List) Write(w *Writer) { w.List(len(l), func(i int) { l[i].Write(w) }) }

// Wrapped is a part between fixed text.
type Wrapped struct {
	dialect.Wrap
	Inner Part
}

// Write implements Part.
func (p Wrapped) Write(w *Writer) { w.Wrap(p.Wrap, p.Inner.Write) }

// Frame is what stands before and after a part that is not known yet. Either may be nil.
type Frame struct{ Before, After Part }

// FrameOf returns the frame of fixed text.
func FrameOf(wrap dialect.Wrap) Frame { return Frame{Text(wrap.Before), Text(wrap.After)} }

// Copy is a span of the user's text; see Writer.Copy. If it holds a Query, that keeps the names of its columns.
type Copy struct {
	Span  parse.Span
	Edits []Edit
	Query *parse.Query
}

// Write implements Part.
func (c Copy) Write(w *Writer) {
	if c.Query != nil {
		w.copyQuery(c.Span, c.Query, c.Edits...)
	} else {
		w.Copy(c.Span, c.Edits...)
	}
}

// Edit replaces a span of the user's text.
type Edit struct {
	parse.Span
	With Part
}

// Expr is one of the user's expressions; see Writer.Expr.
type Expr struct {
	Expr  *parse.Expr
	Edits []Edit
}

// Write implements Part.
func (e Expr) Write(w *Writer) { w.Expr(e.Expr, e.Edits...) }

// Arg is a placeholder with its value, after some text.
type Arg struct {
	Before string
	Value  driver.Value
}

// Write implements Part.
func (a Arg) Write(w *Writer) {
	w.Text(a.Before)
	w.Bind(a.Value)
}

// OrderBy is an ORDER BY with the directions of Order and other terms.
type OrderBy struct {
	Order []parse.Order
	Terms []Part
}

// Write implements Part.
func (o OrderBy) Write(w *Writer) { w.OrderBy(o.Order, func(i int) { o.Terms[i].Write(w) }) }

// Carried is the rows that a table holds when the statement is written; see Writer.Carried.
type Carried struct{ Table *carry.Table }

// Write implements Part.
func (c Carried) Write(w *Writer) { w.Carried(c.Table) }

// From reads one table by its own conditions; see Writer.From.
type From struct{ Source *plan.Source }

// Write implements Part.
func (f From) Write(w *Writer) { w.From(f.Source) }

// Lock is the locking clause of a scope, unless all its rows are carried: those were locked where they lie.
type Lock struct{ Scope *plan.Scope }

// Write implements Part.
func (l Lock) Write(w *Writer) {
	if lock := w.splicer.scopeLock(l.Scope, w.site); lock != "" && w.splicer.readsInPlace(l.Scope) {
		w.Text(" ", lock)
	}
}
