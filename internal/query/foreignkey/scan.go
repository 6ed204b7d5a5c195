package foreignkey

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// scan is how an UPDATE or a DELETE has found its rows. They were all found before the first action, whereas a
// server acts for each row as it comes to it, and so may judge a later row by what those actions have left.
type scan struct {
	plan   *plan.Plan
	target *plan.Source
}

// scanOf returns no scan for a statement that names one row by its key.
func scanOf(rows operator.ChangedRows) scan {
	for _, column := range rows.Key {
		if !slices.ContainsFunc(rows.Target.Pushable, func(e *parse.Expr) bool {
			e = e.Bare()
			return e.Kind == parse.Compare && e.Name == "=" && plan.IsValue(e.Args[1]) &&
				rows.Plan.Ref(e.Args[0]).Is(plan.Ref{Source: rows.Target, Name: column})
		}) {
			return scan{rows.Plan, rows.Target}
		}
	}
	return scan{}
}

// unaffected fails if the scan could have seen what the last action of a path has done: it has set some columns or, with none, deleted.
func (s scan) unaffected(path []catalog.ForeignKey, set []string) error {
	if s.plan == nil {
		return nil
	}
	k := path[len(path)-1]
	for source := range s.plan.Tables() {
		reads := set == nil || source.Fields == nil || slices.ContainsFunc(source.Fields, func(f *plan.Field) bool {
			return f.Used && (f.Generated || position(set, f.Name) >= 0)
		})
		if reads && source != s.target && strings.EqualFold(nameOf(source), k.Table) && !readOnce(source) && !s.descends(source, path, set) {
			return refusal.Statement.Errorf(nameOf(s.target), "this statement reads %s, which the foreign key %s changes as it goes, "+
				"so its result depends on the order of its rows; select their keys first, and then name the rows by those", k.Table, k.Name)
		}
	}
	return nil
}

// readOnce reports whether a server keeps the result of a query that has the source.
func readOnce(source *plan.Source) bool {
	for s := source.Scope; s.Parent != nil; s = s.Parent {
		if !s.Correlated && (s.Scalar() || s.Exists() || s.Role == plan.Derived && !s.Mergeable()) {
			return true
		}
	}
	return false
}

// descends reports whether the only rows of a source that count for a row of the target are its own descendants along a path.
func (s scan) descends(source *plan.Source, path []catalog.ForeignKey, set []string) bool {
	if len(path) == 0 {
		return source == s.target
	}
	k := path[len(path)-1]
	for parent := range s.plan.Tables() {
		joined := strings.EqualFold(nameOf(parent), k.Parent)
		for i := 0; i < len(k.Columns) && joined; i++ {
			joined = s.equates(plan.Ref{Source: source, Name: k.Columns[i]}, plan.Ref{Source: parent, Name: k.References[i]}, set != nil)
		}
		if joined && s.descends(parent, path[:len(path)-1], nil) {
			return true
		}
	}
	return false
}

// equates reports whether a row counts only where its column equals another. One that gets a NULL counts for every NOT IN.
func (s scan) equates(own, other plan.Ref, getsNull bool) bool {
	if slices.ContainsFunc(own.Source.Equalities, func(e plan.Equality) bool {
		return strings.EqualFold(e.Column, own.Name) && s.plan.Origin(e.Other).Is(other)
	}) {
		return true
	}
	scope := own.Source.Scope
	in := scope.Use
	if in == nil || in.Kind != parse.In || in.Negated && getsNull || scope.Whole != "" {
		return false
	}
	isOwn := func(e *parse.Expr) bool { return s.plan.Ref(e).Is(own) }
	lefts := in.Args[:1]
	if left := in.Args[0].Bare(); left.Kind == parse.Tuple {
		lefts = left.Args
	}
	for i, item := range scope.Query.Items {
		if i < len(lefts) && isOwn(item.Expr) && s.plan.Ref(lefts[i]).Is(other) {
			return !scope.Aggregated || slices.ContainsFunc(scope.Query.GroupBy, isOwn)
		}
	}
	return false
}
