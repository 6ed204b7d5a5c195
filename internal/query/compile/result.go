package compile

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// describeResult finds the columns of the user's result. They may come from the cache where a new one would show.
func (c *compiler) describeResult(w *want) (err error) {
	s := c.plan.Root
	if !c.plan.Resolved && hasStar(s.Query) && (s.Aggregated || s.Query.Distinct || c.locks()) || namedByArgument(s.Query) {
		w.columns, err = c.columns(s)
		return err
	}
	probe, err := c.probe(s, withoutRows(body(s.Query)))
	if err != nil {
		return err
	}
	counts := func(i int) bool {
		items := s.Query.Items
		return s.Query.Arms == nil && !hasStar(s.Query) && i < len(items) && items[i].Expr.Aggregates() && items[i].Expr.Name == "COUNT"
	}
	var ok bool
	w.columns, w.check, ok = c.in.Facts.Result(probe, counts)
	if !ok {
		return ErrUndescribed
	}
	return nil
}

// alignStars keeps a value from going out under another column's name. A resolved star follows its table's fields, the
// result's columns come from a second question, and a physical table may expand the star itself: in a migration they can differ.
func (c *compiler) alignStars(w *want) error {
	outputs := c.plan.Root.Outputs
	uncertain := func(s *plan.Scope) bool { return s.Irregular && s.MergesColumns() }
	if !c.plan.Resolved || !slices.ContainsFunc(outputs, isOfStar) || slices.ContainsFunc(c.plan.Scopes, uncertain) {
		return nil
	}
	retries, cached := c.in.Facts.Star(), w.check
	aligned := func(names []string) error {
		switch {
		case !misaligned(outputs, names):
			return nil
		case retries:
			return describe.ErrChanged
		}
		return operator.DifferingColumns(c.plan.Mention)
	}
	w.check = func(r session.Rows) error {
		if err := aligned(r.Columns()); err != nil || cached == nil {
			return err
		}
		return cached(r)
	}
	return aligned(describe.Names(w.columns))
}

func isOfStar(o plan.Output) bool { return o.Item.Expr.Kind == parse.Star }

// misaligned reports whether some column of a star stands in the place of another.
func misaligned(outputs []plan.Output, names []string) bool {
	for i, name := range names[:min(len(names), len(outputs))] {
		has := func(o plan.Output) bool { return isOfStar(o) && isNamed(name, o) }
		if isOfStar(outputs[i]) && !has(outputs[i]) && slices.ContainsFunc(outputs, has) {
			return true
		}
	}
	return false
}

// isNamed allows for columnsWithAlias, under which the driver puts the table's name before a column's.
func isNamed(name string, o plan.Output) bool {
	prefix, ok := strings.CutSuffix(name, o.Name)
	return ok && (prefix == "" || strings.HasSuffix(prefix, "."))
}

// namedByArgument reports whether a column's name may hold an argument's value, as under interpolateParams.
func namedByArgument(q *parse.Query) bool {
	isParam := func(e *parse.Expr) bool { return e.Kind == parse.Param }
	return slices.ContainsFunc(q.Items, func(item parse.Item) bool { return item.Alias == "" && item.Expr.Contains(isParam) })
}

func hasStar(q *parse.Query) bool {
	return slices.ContainsFunc(q.Items, func(item parse.Item) bool { return item.Expr.Kind == parse.Star })
}

// star is a select list with its stars left in, and the columns that they should stand for.
type star struct {
	items   []splice.Part
	outputs []plan.Output
}

// star returns nil unless the columns of the query's stars are known only from a result that may be cached.
func (s *selection) star() *star {
	c := s.f.c
	if c.plan.Resolved || s.want.check == nil || !hasStar(s.q) || !c.in.Facts.Star() {
		return nil
	}
	kept := &star{outputs: s.outputs}
	for _, item := range s.q.Items {
		kept.items = append(kept.items, copied(item.Span))
	}
	return kept
}

func (s *star) check(r session.Rows, width int) error {
	names := r.Columns()
	if len(names) != width {
		return describe.ErrChanged
	}
	for i, o := range s.outputs {
		if isOfStar(o) && !isNamed(names[i], o) {
			return describe.ErrChanged
		}
	}
	return nil
}
