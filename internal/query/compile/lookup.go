package compile

import (
	"slices"

	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/physical"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

// suitsLookup reports whether a query has a limit, and joins tables that would otherwise be read whole.
func suitsLookup(f *fragment, routing route.Routing) bool {
	s := f.scope
	if s.Limit == nil || s.Query.Arms != nil || s.Aggregated || s.Query.Distinct || s.Whole != "" || s.UnknownCalls != nil ||
		f.c.plan.Stateful != "" {
		return false
	}
	// Pushed down, a locking join would lock the first rows of every database, or all rows of a union of periods.
	if len(routing.Databases) > 1 && len(routing.Foreign) > 0 || len(s.From) > 1 && !s.Query.Lock.Empty() && !routing.Simple() {
		return true
	}
	return len(routing.Sources) > 1 && routing.Spans && !slices.ContainsFunc(routing.Sources, (*plan.Source).Picked)
}

// lookup returns nil unless the query suits one, and one table gives the order.
func lookup(pushed *fragment, routing route.Routing, w want) (operator.Operator, error) {
	if !suitsLookup(pushed, routing) {
		return nil, nil
	}
	const most = physical.MaxBuffered
	c, s := pushed.c, pushed.scope
	f := &fragment{c: c, scope: s}
	sel := f.selection(w)
	driver, terms := sel.driver()
	if driver == nil || sel.unclear || sel.count == 0 || sel.count > most || sel.offset > most*most {
		return nil, nil
	}
	finish, driving, err := gathering{f}.compile(driver, w)
	if err != nil {
		return nil, err
	}
	m := driving.stream
	m.Order = s.OrderBy[:len(terms)]
	if ok, err := m.sortBy(terms, nil); !ok || err != nil {
		return nil, err
	}
	if err := m.admit(sel.count); err != nil {
		return nil, err
	}
	if source := m.lockedFirst(); source != nil {
		err = m.nameRows(source)
	}
	load := finish.Inputs[slices.IndexFunc(finish.Inputs, func(m *operator.Materialize) bool { return m.Table == driving.table })]
	op := operator.Lookup{Gather: finish, Driver: load, Rows: m.Stream, Offset: sel.offset, Count: sel.count, Locks: !s.Query.Lock.Empty()}
	return w.project(op, 0), err
}

// driver returns the table that every row of the query comes from, and that all terms of the
// order are on, or those up to its primary key. Its rows then come in the order of the result's.
func (s *selection) driver() (*plan.Source, []sortTerm) {
	for _, source := range s.f.scope.From {
		if !source.IsTable() || source.Nullable {
			continue
		}
		if terms, ok := s.termsOn(source); ok {
			return source, terms
		}
	}
	return nil, nil
}

func (s *selection) termsOn(source *plan.Source) (terms []sortTerm, ok bool) {
	c := s.f.c
	for _, o := range s.q.OrderBy {
		index, meant := s.term(o.Expr, true)
		aliased := func(e *parse.Expr) bool { return index < 0 && s.f.scope.Aliased(e) != nil }
		if meant.Contains(aliased) || !c.plan.DependsOnlyOn(meant, source) {
			return nil, false
		}
		terms = append(terms, sortTerm{meant, text(meant), -1})
		if c.plan.Ref(meant).Identifies() {
			break
		}
	}
	return terms, true
}
