// Package splice writes the SQL for physical tables. It copies the user's text
// and replaces spans of it, so that all else, hints and comments included,
// stands as written, and each placeholder keeps its argument. It does no I/O.
package splice

import (
	"database/sql/driver"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/carry"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Site says which physical tables stand for the logical ones.
type Site struct {
	Database int
	// Source, if not nil, is the table in Slot. Any other source is all of its
	// tables in Database that may hold a match.
	Source *plan.Source
	Slot   int
	// Sample makes every source one table of the present period, to learn about columns.
	Sample bool
	// Leads is set for the first table of a database's first statement.
	Leads bool
	// Shares names carried rows rather than writing them; see Writer.Sharing.
	Shares bool
	// Logical changes nothing, for text that is to be planned anew.
	Logical bool
}

// SQL is a statement, or a piece of one, with its arguments.
type SQL struct {
	Text   string
	Args   []driver.NamedValue
	Tables []string // physical
	// Once is set if values are written into the text, so that it is not worth keeping prepared.
	Once bool
	// Carried counts the rows and join values from other statements that it holds.
	Carried int

	shared []*carry.Table
}

// Writer builds one SQL.
type Writer struct {
	splicer *Splicer
	site    Site
	text    strings.Builder
	sql     SQL
}

// Leads reports whether the site does.
func (w *Writer) Leads() bool { return w.site.Leads }

// Grow makes room for about this much more text, and so many arguments.
func (w *Writer) Grow(bytes, args int) {
	w.text.Grow(bytes)
	w.sql.Args = slices.Grow(w.sql.Args, args)
}

// Text writes SQL that holds no placeholder.
func (w *Writer) Text(texts ...string) {
	for _, text := range texts {
		w.text.WriteString(text)
	}
}

// Space parts what has been written from what follows.
func (w *Writer) Space() {
	if !strings.HasSuffix(w.text.String(), " ") {
		w.text.WriteByte(' ')
	}
}

// Int writes an integer literal.
func (w *Writer) Int(n int64) {
	var digits [20]byte
	w.text.Write(strconv.AppendInt(digits[:0], n, 10))
}

// Bind writes a placeholder for v.
func (w *Writer) Bind(v driver.Value) {
	w.text.WriteByte('?')
	w.bound(v)
}

func (w *Writer) bound(v driver.Value) {
	w.sql.Args = append(w.sql.Args, driver.NamedValue{Ordinal: len(w.sql.Args) + 1, Value: v})
}

// List writes n entries with commas between.
func (w *Writer) List(n int, entry func(i int)) {
	for i := range n {
		if i > 0 {
			w.Text(", ")
		}
		entry(i)
	}
}

// OrderBy writes an ORDER BY with the directions of order and other terms.
func (w *Writer) OrderBy(order []parse.Order, term func(i int)) {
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

// Wrap writes a part between other text.
func (w *Writer) Wrap(around dialect.Wrap, part Func) {
	w.Text(around.Before)
	part(w)
	w.Text(around.After)
}

// Frame writes a part within a frame.
func (w *Writer) Frame(f Frame, part Func) {
	if f.Before != nil {
		f.Before.Write(w)
	}
	part(w)
	if f.After != nil {
		f.After.Write(w)
	}
}

// Expr writes an expression, which may be a column of a star.
func (w *Writer) Expr(e *parse.Expr, edits ...Edit) {
	if !e.Empty() {
		w.Copy(e.Span, edits...)
		return
	}
	label := e.Qualifier
	if source := w.splicer.Router.Plan.Ref(e).Source; source != nil && source.StandIn != label && w.splicer.derived(source, w.site) {
		label = source.StandIn
	}
	sqltext.WriteQuoted(&w.text, label)
	w.text.WriteByte('.')
	sqltext.WriteQuoted(&w.text, e.Name)
}

// Write implements Part, for SQL that was built apart.
func (sql SQL) Write(w *Writer) {
	w.Grow(len(sql.Text), len(sql.Args))
	w.Text(sql.Text)
	for _, arg := range sql.Args {
		w.bound(arg.Value)
	}
	w.sql.Tables, w.sql.Once = append(w.sql.Tables, sql.Tables...), w.sql.Once || sql.Once
	w.sql.Carried += sql.Carried
	for _, t := range sql.shared {
		if !slices.Contains(w.sql.shared, t) {
			w.sql.shared = append(w.sql.shared, t)
		}
	}
}

// Place is the physical table that is being written for.
func (w *Writer) Place() catalog.Place { return w.site.place() }

// At writes a part for another site.
func (w *Writer) At(site Site, part Func) {
	was := w.site
	w.site = site
	part(w)
	w.site = was
}

// Union writes n queries joined by UNION ALL.
func (w *Writer) Union(n int, limited bool, arm func(i int)) {
	d := w.splicer.Dialect
	var group dialect.Wrap
	if n > dialect.MaxArms && d.InProcess() {
		group = d.Arm(true)
	}
	for i := range n {
		if i > 0 {
			w.Text(" UNION ALL ")
		}
		if i%dialect.MaxArms == 0 {
			w.Text(group.Before)
		}
		w.Wrap(d.Arm(limited), func(*Writer) { arm(i) })
		if (i+1)%dialect.MaxArms == 0 || i+1 == n {
			w.Text(group.After)
		}
	}
}

// Copy writes a span of the user's text, with the site's tables spliced in.
// Edits, which must be in order and apart, replace further spans.
func (w *Writer) Copy(span parse.Span, edits ...Edit) {
	for _, e := range edits {
		w.route(parse.Span{Start: span.Start, End: e.Start})
		e.With.Write(w)
		span.Start = e.End
	}
	w.route(span)
}

// route applies the outermost rules that lie within span.
func (w *Writer) route(span parse.Span) {
	rules := w.splicer.rules
	if w.site.Logical {
		rules = nil
	}
	first := sort.Search(len(rules), func(i int) bool { return rules[i].Start >= span.Start })
	for _, r := range rules[first:] {
		if r.Start >= span.End {
			break
		}
		if r.Start < span.Start || r.End > span.End {
			continue
		}
		if part := r.choose(w.site); part != nil {
			w.verbatim(parse.Span{Start: span.Start, End: r.Start})
			part(w)
			span.Start = r.End
		}
	}
	w.verbatim(span)
}

func (w *Writer) verbatim(span parse.Span) {
	stmt := w.splicer.Router.Plan.Statement
	i := sort.Search(len(stmt.Params), func(i int) bool { return stmt.Params[i].Start >= span.Start })
	for ; i < len(stmt.Params) && stmt.Params[i].End <= span.End; i++ {
		w.Text(stmt.Text[span.Start:stmt.Params[i].Start])
		w.Bind(w.splicer.Router.Args[i].Value)
		span.Start = stmt.Params[i].End
	}
	if !span.Empty() {
		w.Text(stmt.Source(span))
	}
}

// Renamed is the text of a statement whose one sharded table is the physical
// table in a slot. Its arguments are the user's, unchanged.
func Renamed(p *plan.Plan, slot int) string {
	// Most statements go to the present period.
	newest := p.Newest.Load()
	if newest != nil && newest.Slot == slot {
		return newest.SQL
	}
	sql := renamed(p, p.Sharded[0].Logical.At(slot))
	if newest == nil || newest.Slot < slot {
		p.Newest.Store(&plan.Text{Slot: slot, SQL: sql})
	}
	return sql
}

func renamed(p *plan.Plan, physical string) string {
	text, renames := p.Statement.Text, p.Sharded[0].Renames
	var out strings.Builder
	out.Grow(len(text) + len(renames)*(len(physical)+2) + len(renames[0].Text))
	at := 0
	for _, r := range renames {
		out.WriteString(text[at:r.Start])
		if r.Physical {
			sqltext.WriteQuoted(&out, physical)
		}
		out.WriteString(r.Text)
		at = r.End
	}
	out.WriteString(text[at:])
	return out.String()
}
