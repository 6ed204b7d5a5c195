package splice

import (
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/query/carry"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Carried writes carried rows where a table can stand, before its alias.
func (w *Writer) Carried(t *carry.Table) {
	if w.site.Shares {
		w.Text(t.Name)
		if !slices.Contains(w.sql.shared, t) {
			w.sql.shared = append(w.sql.shared, t)
		}
		return
	}
	w.Text("(")
	w.carriedQuery(t)
	w.Text(")")
}

// narrowed is Carried with the digits of its Wide columns hidden again.
func (w *Writer) narrowed(t *carry.Table) {
	if !slices.ContainsFunc(t.Columns, func(c dialect.Carried) bool { return c.Type.Wide }) {
		w.Carried(t)
		return
	}
	w.Text("(SELECT ")
	w.List(len(t.Columns), func(i int) {
		name := sqltext.Quote(t.Columns[i].Name)
		w.Text(t.Columns[i].Type.Narrow(name), " AS ", name)
	})
	w.Text(" FROM ")
	w.Carried(t)
	w.Text(" AS _wide)")
}

func (w *Writer) carriedQuery(t *carry.Table) {
	if d := w.splicer.Dialect; w.splicer.losesArguments && !t.Spilled() {
		w.Text(d.Carrier().Importing(t.Columns, d.Carrier().StoredLiteral(t.Columns, t.Rows())))
		w.sql.Carried, w.sql.Once = w.sql.Carried+len(t.Rows()), true
		return
	}
	query, args := t.Query()
	w.Text(query)
	for _, v := range args {
		w.bound(v)
	}
	w.sql.Carried += len(t.Rows())
	w.sql.Once = w.sql.Once || w.splicer.Dialect.InProcess()
}

// Sharing writes a query whose parts were written at sites that share carried rows, with those rows once before it.
func (w *Writer) Sharing(query SQL) {
	for i, t := range query.shared {
		if i == 0 {
			w.Text("WITH ")
		} else {
			w.Text(", ")
		}
		w.Text(t.Name, " AS (")
		w.carriedQuery(t)
		w.Text(") ")
	}
	query.shared = nil
	query.Write(w)
}

// addResult puts a materialized query's rows in its place.
func (s *Splicer) addResult(scope *plan.Scope, result route.Result) {
	span, in := scope.Query.Span, scope.Use != nil && scope.Use.Kind == parse.In
	if in {
		span = scope.Use.Inner
	}
	s.add(span, always(func(w *Writer) {
		values, known := result.Integers()
		switch {
		case scope.Exists():
			w.Text(fmt.Sprint("SELECT 1 FROM (SELECT 1) AS _one WHERE ", result.Table.Len()))
		case in && known && len(values) > 0 && len(values) <= repeatUpTo:
			w.Integers(values)
			if result.Table.HasNull(0) {
				w.Text(", NULL")
			}
		default:
			w.result(scope, result)
		}
	}))
	if lock := scope.Query.Lock; !lock.Empty() && lock.Start >= span.End {
		s.add(lock, always(func(*Writer) {})) // the last arm of a set operation has taken it
	}
}

func (w *Writer) result(scope *plan.Scope, result route.Result) {
	w.Text("SELECT ", comment(w.splicer.semijoinHint(scope)))
	w.List(len(result.Table.Columns), func(i int) {
		w.Column(result, i)
		if scope.Role != plan.Subquery {
			w.Text(" AS ", sqltext.Quote(w.splicer.columnName(scope.Outputs[i].Name)))
		}
	})
	w.Text(" FROM ")
	w.Carried(result.Table)
	w.Text(" AS _result")
	ranked := func(c dialect.Carried) bool { return c.Type.Ranked() }
	switch columns := result.Table.Columns; {
	case scope.Role == plan.Derived && slices.ContainsFunc(columns, ranked):
		// Merged into its parent, a SET would no longer be a column to FIND_IN_SET, which then counts in its text.
		w.Text(w.splicer.Dialect.NoLimit())
	case scope.Role == plan.Subquery && !scope.Scalar() && (len(columns) > 1 || !w.splicer.looksUpExactly(scope, columns[0].Type)):
		w.Text(w.splicer.Dialect.NoIndexLookup())
	}
}

// Column writes the expression for a column of a result.
func (w *Writer) Column(result route.Result, i int) {
	if constant := result.Constants[i]; constant != nil {
		w.Copy(constant.Span)
	} else {
		w.Text(result.Table.Columns[i].Type.Narrow(result.Table.Columns[i].Name))
	}
}

// addReference writes a CTE out at each reference, if it reads a temporary table that the server can open only once.
func (s *Splicer) addReference(source *plan.Source) {
	cte := source.Derived
	recursive := slices.ContainsFunc(cte.References, func(r *plan.Source) bool { return cte.Encloses(r.Scope) })
	if s.Dialect.Carrier().ReopensTemporary() || recursive || !s.anySpilled() {
		return
	}
	s.add(source.Span, always(func(w *Writer) {
		w.Text("(")
		w.copyQuery(cte.Query.Span, cte.Query)
		w.Text(") AS ", sqltext.Quote(source.Label()))
		if names := slices.Clone(source.CTE.Columns); names != nil {
			for i := range names {
				names[i] = sqltext.Quote(names[i])
			}
			w.Text(" (", strings.Join(names, ", "), ")")
		}
	}))
}

func (s *Splicer) anySpilled() bool {
	for _, t := range s.Router.Inputs.Sources {
		if t.Spilled() {
			return true
		}
	}
	for _, result := range s.Router.Inputs.Queries {
		if result.Table.Spilled() {
			return true
		}
	}
	return false
}
