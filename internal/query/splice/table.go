package splice

import (
	"fmt"
	"strings"

	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Projected is a column that a statement needs of a table.
type Projected struct {
	dialect.Carried
	// Native is its expression, unless it is a stored column.
	Native *parse.Expr
}

func nativeName(i int) string { return fmt.Sprint("_native", i) }

// RelevanceName is the column that stands for a MATCH in a scratch table, which has no full-text index.
func RelevanceName(match *parse.Expr) string { return fmt.Sprint("snowshard_match", match.Start) }

// Projection leaves out the columns that the statement does not read, since each row of a derived table is copied.
func Projection(source *plan.Source) (columns []Projected) {
	for _, f := range source.Fields {
		if f.Used {
			columns = append(columns, Projected{Carried: dialect.Carried{Name: f.Name, Type: f.Type}})
		}
	}
	for i, e := range source.Native {
		column := Projected{dialect.Carried{Name: nativeName(i), Type: dialect.Double}, e}
		if f := source.Field(e.Args[0].Name); e.Name == "DEFAULT" && f != nil {
			column.Type = f.Type
		}
		columns = append(columns, column)
	}
	if columns == nil { // only the number of rows matters
		columns = append(columns, Projected{Carried: dialect.Carried{Name: source.Fields[0].Name, Type: source.Fields[0].Type}})
	}
	return columns
}

// Projected writes the expression for a column of a table.
func (w *Writer) Projected(c Projected) {
	if c.Native != nil {
		w.Copy(c.Native.Span)
	} else {
		w.Text(sqltext.Quote(c.Name))
	}
}

func (w *Writer) derivedTable(source *plan.Source) {
	if carried := w.splicer.Router.Inputs.Sources[source]; carried != nil {
		w.narrowed(carried)
	} else {
		w.Text("(")
		w.periods(source)
		w.Text(")")
	}
	w.Text(" AS ", sqltext.Quote(source.StandIn))
}

// periods writes the union of a source's tables in one database. Servers push neither
// conditions nor locks into it, and match its arms' columns by position, so each arm
// gets its own conditions, lock and named columns.
func (w *Writer) periods(source *plan.Source) {
	router, projection := w.splicer.Router, Projection(source)
	columns, anchors := make([]dialect.Carried, len(projection)), make([]string, len(projection))
	for i, c := range projection {
		columns[i], anchors[i] = c.Carried, sqltext.Quote(c.Name)
		if c.Native != nil {
			anchors[i] = router.Plan.Statement.Source(c.Native.Args[0].Span) + " AS " + anchors[i]
			if c.Native.Name == "MATCH" {
				anchors[i] = "0e0"
			}
		}
	}
	arm := func(w *Writer) {
		w.Text("SELECT ")
		w.List(len(projection), func(i int) {
			w.Projected(projection[i])
			if projection[i].Native != nil {
				w.Text(" AS ", projection[i].Name)
			}
		})
		w.From(source)
		w.Lock(source.Scope, source)
	}
	sample := sqltext.Quote(source.Logical.At(router.Present(source.Logical))) + " AS " + sqltext.Quote(source.Label())
	site, slots := w.site, router.Slots(source, w.site.Database)
	retyping := w.splicer.Dialect.Carrier().Retyping(columns, "SELECT "+strings.Join(anchors, ", ")+" FROM "+sample)
	site.Shares = site.Shares && !strings.HasPrefix(retyping.Before, "WITH") // which may hide the outer one
	w.Wrap(retyping, func(w *Writer) {
		w.Union(len(slots), false, func(i int) {
			site.Source, site.Slot = source, slots[i]
			w.At(site, arm)
		})
	})
}

// From writes the FROM and WHERE that read, of the site's table, the rows that can affect the result.
func (w *Writer) From(source *plan.Source) {
	w.Space()
	w.Text("FROM ")
	w.Copy(source.Span)
	if !w.site.Sample {
		w.Conditions(source, " WHERE ")
	}
}

// Conditions writes those of From, with joiner before the first.
func (w *Writer) Conditions(source *plan.Source, joiner string) {
	and := func() { w.Text(joiner); joiner = " AND " }
	for _, e := range source.Pushable {
		if !e.Contains(w.unavailable) {
			and()
			w.Wrap(dialect.Wrap{Before: "(", After: ")"}, func(w *Writer) { w.Copy(e.Span) })
		}
	}
	for _, implied := range source.Implied {
		and()
		w.Text(sqltext.Quote(implied.Column), " ")
		w.Copy(implied.Rest)
	}
	for i, semijoin := range w.splicer.Router.Inputs.Semijoins[source] {
		all, known := semijoin.Values()
		own, short := share(all, w.splicer.Router.SemijoinList(source, i), w.site)
		if !known || !w.site.Shares && len(own) > repeatUpTo {
			continue
		}
		and()
		w.Text(sqltext.Quote(semijoin.Column), " IN (")
		if short && semijoin.Integers {
			w.Integers(own)
		} else {
			w.Text("SELECT ", sqltext.Quote(semijoin.From.Columns[semijoin.Index].Name), " FROM ")
			w.Carried(semijoin.From.Project(semijoin.Index))
			w.Text(" AS _semijoin")
		}
		w.Text(")")
	}
}

// unavailable reports whether e has a subquery whose rows a read of one table cannot be given.
func (w *Writer) unavailable(e *parse.Expr) bool {
	if e.Query == nil {
		return false
	}
	router := w.splicer.Router
	t := router.Inputs.Queries[router.Plan.Scope(e.Query)].Table
	return t == nil || t.Spilled() || !w.site.Shares && t.Len() > repeatUpTo || dialect.NeedsHome(t.Columns)
}
