package compile

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/sharding/internal/describe"
	"github.com/snowshard/snowshard/sharding/internal/parse"
	"github.com/snowshard/snowshard/sharding/internal/plan"
	"github.com/snowshard/snowshard/sharding/internal/session"
	"github.com/snowshard/snowshard/sharding/internal/splice"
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
	if w.columns, w.check, ok = c.in.Facts.Result(probe, counts); !ok {
		return ErrUndescribed
	}
	return nil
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
		// Under columnsWithAlias the driver puts the table's name before each.
		if o.Item.Expr.Kind == parse.Star && names[i] != o.Name && !strings.HasSuffix(names[i], "."+o.Name) {
			return describe.ErrChanged
		}
	}
	return nil
}
