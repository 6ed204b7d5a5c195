package splice

import (
	"cmp"
	"slices"

	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Splicer writes the statements for one scope of a plan.
type Splicer struct {
	Router  *route.Router
	Dialect dialect.Dialect
	// Lock is taken by reads that have no locking clause of their own.
	Lock string
	// GroupHint is given to each query that groups rows which do not come straight from a table.
	GroupHint string
	// KeepsPlaceholder leaves one in a long list. Without any, the driver would take the text protocol and lose digits of a FLOAT.
	KeepsPlaceholder bool

	rules []rule // by Start, the longer first
	// losesArguments is set if carried values must be literals. MySQL reads the text of a CTE again
	// for each reference, and then gives no value to a placeholder in a CTE within it.
	losesArguments bool
}

// rule replaces a span wherever choose returns a part.
type rule struct {
	parse.Span
	choose func(Site) Func
}

// For readies the splicer for the text of a scope, and returns it.
func (s Splicer) For(scope *plan.Scope) *Splicer {
	s.addScope(scope)
	slices.SortStableFunc(s.rules, func(a, b rule) int { return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(b.End, a.End)) })
	return &s
}

func (s *Splicer) add(span parse.Span, choose func(Site) Func) {
	s.rules = append(s.rules, rule{span, choose})
}

func always(part Func) func(Site) Func { return func(Site) Func { return part } }

func (s *Splicer) addScope(scope *plan.Scope) {
	s.losesArguments = s.losesArguments || s.Dialect.Preparing().LosesNestedArguments && scope.InNestedCTE()
	if result := s.Router.Inputs.Queries[scope]; result.Table != nil {
		s.addResult(scope, result)
		return
	}
	for _, source := range scope.From {
		if source.IsTable() {
			s.addTable(source)
		} else if source.CTE != nil {
			s.addReference(source)
		}
	}
	s.addHints(scope)
	s.addGuards(scope)
	s.addNullGuards(scope)
	s.addStars(scope)
	if len(scope.From) > 0 && scope.Query != nil && !scope.Query.Lock.Empty() && !s.readsInPlace(scope) {
		s.add(scope.Query.Lock, always(func(*Writer) {})) // carried rows were locked where they lie
	} else if len(scope.From) > 0 && scope.Query != nil && !scope.Query.Lock.Empty() {
		s.add(scope.Query.Lock, always(func(w *Writer) { w.Text(s.scopeLock(scope, w.site)) }))
	}
	for _, child := range scope.Children {
		s.addScope(child)
	}
}

// readsInPlace reports whether some table in or below a scope is not carried, and so can be locked.
func (s *Splicer) readsInPlace(scope *plan.Scope) bool {
	return len(s.Router.Inputs.Remaining(scope)) > 0
}

func (s *Splicer) addTable(source *plan.Source) {
	s.add(source.Span, func(site Site) Func {
		if !s.derived(source, site) {
			return nil
		}
		return func(w *Writer) { w.derivedTable(source) }
	})
	scratch := s.Router.Inputs.Scratch[source] != ""
	for i, e := range source.Native {
		s.add(e.Span, func(site Site) Func {
			if scratch && e.Name == "MATCH" {
				return Literal(RelevanceName(e)).Write
			}
			if !s.derived(source, site) {
				return nil
			}
			return func(w *Writer) { w.Text(sqltext.Quote(source.StandIn), ".", nativeName(i)) }
		})
	}
	if source.StandIn != source.Label() {
		for _, qualifier := range source.Qualifiers {
			s.add(qualifier, func(site Site) Func {
				if !s.derived(source, site) {
					return nil
				}
				return func(w *Writer) { w.Text(sqltext.Quote(source.StandIn)) }
			})
		}
	}
	s.addRenames(source, source.Unsharded && !scratch)
	s.splitLists(source, source.Filter)
}

// addRenames leaves a table that keepsName as it was written, wherever it is read in place.
func (s *Splicer) addRenames(source *plan.Source, keepsName bool) {
	renames := source.Renames
	if keepsName {
		renames = source.Requalify
	}
	for _, rename := range renames {
		part := func(w *Writer) { w.rename(source, rename) }
		s.add(rename.Span, func(site Site) Func {
			if keepsName && !s.derived(source, site) {
				return nil
			}
			return part
		})
	}
}

// derived reports whether a table stands as a derived one at a site: as carried rows, or as the union of its periods.
func (s *Splicer) derived(source *plan.Source, site Site) bool {
	switch {
	case site.Sample, site.Logical, site.Source == source, s.Router.Inputs.Scratch[source] != "":
		return false
	case s.Router.Inputs.Sources[source] != nil:
		return true
	}
	return source.Logical != nil && len(s.Router.Slots(source, site.Database)) > 1
}

// usualBytes holds most statements for one table.
const usualBytes = 192

// Write builds the SQL of a part at a site. Once every source is routed, it may
// be called from several goroutines.
func (s *Splicer) Write(site Site, part Func) SQL {
	w := &Writer{splicer: s, site: site}
	w.text.Grow(usualBytes)
	part(w)
	w.sql.Text = w.text.String()
	return w.sql
}

// LockOf is the locking clause for the tables of a scope.
func (s *Splicer) LockOf(scope *plan.Scope) string {
	if scope.Query == nil {
		return s.Dialect.Locks().ShareLock()
	}
	return cmp.Or(s.Router.Plan.Statement.Source(scope.Query.Lock), s.Lock)
}

// Lock ends a read of a scope, or of one table of it, with its locking clause.
func (w *Writer) Lock(scope *plan.Scope, table *plan.Source) {
	var lock string
	if table != nil {
		lock = w.splicer.TableLock(table).String()
	} else {
		lock = w.splicer.scopeLock(scope, w.site)
	}
	if lock != "" {
		w.Text(" ", lock)
	}
}

// TableName writes the name of a table alone.
func (w *Writer) TableName(source *plan.Source) {
	if source.Unsharded {
		w.Copy(source.Table)
	} else {
		w.rename(source, plan.Rename{Span: source.Table, Physical: true})
	}
}

func (w *Writer) rename(source *plan.Source, r plan.Rename) {
	if scratch := w.splicer.Router.Inputs.Scratch[source]; r.Physical && scratch != "" {
		w.Text(scratch)
	} else if r.Physical {
		name := source.Logical.At(w.slot(source))
		sqltext.WriteQuoted(&w.text, name)
		if r.Start == source.Start && !w.site.Sample {
			w.sql.Tables = append(w.sql.Tables, name)
		}
	}
	w.Text(r.Text)
}

// slot is the one table of a source. If none can hold a match any will do,
// since the conditions that ruled them out still apply.
func (w *Writer) slot(source *plan.Source) int {
	router := w.splicer.Router
	switch {
	case w.site.Sample:
	case source == w.site.Source:
		return w.site.Slot
	default:
		if slots := router.Slots(source, w.site.Database); len(slots) == 1 {
			return slots[0]
		}
	}
	return router.Present(source.Logical)
}
