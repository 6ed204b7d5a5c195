package splice

import (
	"slices"

	"github.com/snowshard/snowshard/internal/query/carry"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

// MariaDB answers an IN by looking its left side up in the subquery's stored rows. If their column could not hold that
// value, it gives false without looking for a NULL among them: 1000 NOT IN (SELECT tiny …) is true though a tiny is NULL.

// membership is an IN with a subquery, or the = ANY or <> ALL that means the same.
type membership struct {
	*parse.Expr
	negated bool
	query   *plan.Scope
	// inner is the subquery's text.
	inner parse.Span
}

func (s *Splicer) addNullGuards(scope *plan.Scope) {
	if p := s.Router.Plan; !s.Dialect.LookupMissesNull() || !p.Resolved || p.Statement.Executable {
		return
	}
	for _, e := range scope.Exprs {
		e.Walk(func(e *parse.Expr) bool {
			if m, ok := s.membership(e); ok && (m.negated || !isConjunct(scope.Where, e)) {
				s.add(e.Span, func(site Site) Func {
					if site.Sample || !s.missesNull(m) {
						return nil
					}
					return m.write
				})
			}
			return true
		})
	}
}

func (s *Splicer) membership(e *parse.Expr) (m membership, ok bool) {
	if e.Kind == parse.In && e.Query != nil {
		return membership{e, e.Negated, s.Router.Plan.Scope(e.Query), e.Inner}, true
	} else if e.Kind != parse.Compare || e.Args[1].Kind != parse.Subquery {
		return m, false
	}
	right := e.Args[1]
	ok = slices.Contains([]string{"= ANY", "= SOME", "<> ALL", "!= ALL"}, e.Name+" "+right.Name)
	return membership{e, right.Name == "ALL", s.Router.Plan.Scope(right.Query), right.Query.Span}, ok
}

// isConjunct reports whether a condition holds only where e does, so that NULL and false are alike to it.
func isConjunct(condition, e *parse.Expr) bool {
	if condition == nil {
		return false
	}
	condition = condition.Bare()
	return condition == e ||
		condition.Kind == parse.And && slices.ContainsFunc(condition.Args, func(arg *parse.Expr) bool { return isConjunct(arg, e) })
}

// missesNull reports whether the server may store the subquery's rows, and meet both such a value and a NULL.
func (s *Splicer) missesNull(m membership) bool {
	p, left := s.Router.Plan, m.Args[:1]
	if tuple := left[0].Bare(); tuple.Kind == parse.Tuple {
		left = tuple.Args
	}
	outer := func(e *parse.Expr) bool {
		return e.Kind == parse.Column && p.Ref(e).Source != nil && !m.query.Encloses(p.Ref(e).Source.Scope)
	}
	rows := s.Router.Inputs.Queries[m.query].Table
	if rows == nil && (m.query.Query.Arms != nil || m.query.HasWithin(outer)) || len(left) != len(m.query.Outputs) {
		return false
	}
	var unfit, null bool
	for i, output := range m.query.Outputs {
		column := s.typeOf(output.Expr)
		if rows != nil {
			column, null = rows.Columns[i].Type, null || mayHoldNull(rows, i)
		} else {
			null = null || s.mayBeNull(m.query, output.Expr)
		}
		text := column.Collation != "" && !column.Ranked()
		unfit = unfit || !text && (column.Declared == "" || column.Declared != s.typeOf(left[i]).Declared)
	}
	return unfit && null
}

func mayHoldNull(t *carry.Table, column int) bool {
	return column < 0 || t.Spilled() || t.HasNull(column)
}

// mayBeNull is false for an output that is a primary key's column, or a carried one without a NULL.
func (s *Splicer) mayBeNull(scope *plan.Scope, output *parse.Expr) bool {
	ref := s.Router.Plan.Ref(output)
	field := ref.Field()
	if field == nil || !ref.Source.IsTable() || ref.Source.Nullable || scope.Aggregated {
		return true
	}
	rows, named := s.Router.Inputs.Sources[ref.Source], func(c dialect.Carried) bool { return c.Name == field.Name }
	return !field.Primary && (rows == nil || mayHoldNull(rows, slices.IndexFunc(rows.Columns, named)))
}

// write adds the search for a NULL. Rows of several columns, and a subquery that cannot be run twice, are
// made a union instead: the server never stores one, but reads it through for each value on the left.
func (m membership) write(w *Writer) {
	result, width := w.splicer.Router.Inputs.Queries[m.query], len(m.query.Outputs)
	whole := func(edits ...Edit) {
		w.Copy(m.Args[0].Span)
		w.Copy(parse.Span{Start: m.Args[0].End, End: m.End}, edits...)
	}
	if width > 1 || result.Table == nil && m.query.HasWithin(plan.MayVary) {
		whole(Edit{m.inner, Func(func(w *Writer) {
			m.arm(w)
			w.Text(" UNION ALL SELECT ")
			w.List(width, func(int) { w.Text("NULL") })
			w.Text(" FROM DUAL WHERE FALSE")
		})})
		return
	}
	w.Text("(")
	whole()
	if m.negated {
		w.Text(" AND NOT (NULL")
	} else {
		w.Text(" OR (NULL")
	}
	if result.Table == nil || result.Table.Spilled() || result.Constants[0] != nil {
		w.Text(" AND EXISTS (SELECT 1 FROM (SELECT NULL AS _value FROM DUAL WHERE FALSE UNION ALL ")
		m.arm(w)
		w.Text(") AS _in WHERE _value IS NULL)")
	}
	w.Text("))")
}

// arm writes the subquery as one of a union. Only a derived table can enclose a WITH, but its columns must have distinct names.
func (m membership) arm(w *Writer) {
	switch result := w.splicer.Router.Inputs.Queries[m.query]; {
	case result.Table != nil:
		w.result(m.query, result)
	case len(m.query.Query.With) > 0:
		w.Wrap(dialect.Wrap{Before: "SELECT * FROM (", After: ") AS _rows"}, func(w *Writer) { w.Copy(m.inner) })
	default:
		w.Wrap(dialect.Wrap{Before: "(", After: ")"}, func(w *Writer) { w.Copy(m.inner) })
	}
}
