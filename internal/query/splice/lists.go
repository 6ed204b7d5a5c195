package splice

import (
	"database/sql/driver"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
)

const (
	// bindUpTo is the length of an IN beyond which its integers are written as
	// literals: repeated for each period, placeholders would soon run out.
	bindUpTo = 32
	// repeatUpTo is the most carried values that are written again for each period.
	repeatUpTo = 1000
)

// splitLists gives each physical table only its own entries of an IN.
func (s *Splicer) splitLists(source *plan.Source, c *plan.Cond) {
	if c == nil {
		return
	}
	for _, child := range c.Children {
		s.splitLists(source, child)
	}
	if c.List == nil || c.Subquery == nil && len(c.Values) < 2 {
		return
	}
	s.add(c.List.Inner, func(site Site) Func {
		if site.Source != source && (!site.Sample || c.Subquery != nil) {
			return nil
		}
		list := s.Router.List(c.List, source)
		switch {
		case list == nil:
			return nil
		case site.Sample:
			return func(w *Writer) { w.entries(c, nil) }
		case c.Subquery == nil:
			return func(w *Writer) { w.entries(c, list.At(site.place())) }
		}
		all, _ := s.Router.Inputs.Queries[c.Subquery].Integers()
		if own, short := share(all, list, site); short {
			return func(w *Writer) { w.Integers(own) }
		}
		return nil
	})
}

func (site Site) place() catalog.Place {
	return catalog.Place{Database: site.Database, Slot: site.Slot}
}

// share returns the values that a site's table needs, and whether they are worth writing out.
func share(all []driver.Value, list *route.List, site Site) (own []driver.Value, short bool) {
	if list == nil {
		return all, len(all) <= repeatUpTo
	}
	for _, i := range list.At(site.place()) {
		own = append(own, all[i])
	}
	return own, list.Disjoint || len(own) <= repeatUpTo
}

func (w *Writer) entries(c *plan.Cond, picked []int) {
	entries := c.List.Args[1:]
	if len(picked) == 0 {
		picked = []int{0} // matches no row here, and has the shape of the left side
	}
	w.List(len(picked), func(i int) {
		entry := entries[picked[i]]
		v, _ := w.splicer.Router.Value(entry)
		if n, ok := v.(int64); ok && len(entries) > bindUpTo && (len(w.sql.Args) > 0 || !w.splicer.KeepsPlaceholder) {
			w.Int(n)
			w.sql.Once = true
			return
		}
		w.Copy(entry.Span)
	})
}

// Integers writes the entries of an IN, each an int64. None gives a list that matches nothing.
func (w *Writer) Integers(list []driver.Value) {
	if len(list) == 0 {
		w.Text("NULL")
	}
	w.sql.Carried += len(list)
	w.Grow(len("?, ")*len(list), min(len(list), bindUpTo))
	w.List(len(list), func(i int) {
		// Where a statement is repeated for many periods, even short lists would use up the placeholders.
		if n, ok := list[i].(int64); ok && (len(list) > bindUpTo || len(w.sql.Args) > repeatUpTo || w.splicer.losesArguments) {
			w.Int(n)
			w.sql.Once = true
		} else {
			w.Bind(list[i])
		}
	})
}
