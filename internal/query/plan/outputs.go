package plan

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/parse"
)

// outputs expands the stars of a scope's select list.
func (b *binder) outputs(s *Scope) {
	all, known := b.joinedColumns(s), true
	if s.Query == nil {
		return
	}
	for i := range s.Query.Items {
		item := &s.Query.Items[i]
		if item.Expr.Kind != parse.Star {
			s.Outputs = append(s.Outputs, ItemOutput(item))
			continue
		}
		columns, sources := all, s.From
		if item.Expr.Qualifier != "" {
			sources = b.labelled(s.From, item.Expr.Qualifier)
			columns, known = visibleColumns(sources...), known && sources != nil
		}
		known = known && !slices.ContainsFunc(sources, func(f *Source) bool { return f.Fields == nil })
		for _, r := range columns {
			if !s.Exists() {
				r.use()
			}
			o := StarOutput(item, r)
			s.Outputs, b.plan.owners[o.Expr] = append(s.Outputs, o), r.Source
		}
	}
	if !known {
		s.Outputs = nil
	}
}

// ItemOutput is the column that an item other than a star gives.
func ItemOutput(item *parse.Item) Output {
	name := item.Name
	if name == "" {
		name = item.Expr.Bare().Name
	}
	return Output{name, item.Expr, item}
}

// StarOutput is one of the columns that a star gives.
func StarOutput(item *parse.Item, r Ref) Output {
	return Output{r.Name, &parse.Expr{Kind: parse.Column, Qualifier: r.Source.Label(), Name: r.Name}, item}
}

func visibleColumns(sources ...*Source) (columns []Ref) {
	for _, source := range sources {
		for _, f := range source.Fields {
			if !f.Invisible {
				columns = append(columns, Ref{source, f.Name})
			}
		}
	}
	return columns
}

// joinedColumns returns what a bare star stands for. It also notes the equalities of USING and NATURAL joins.
func (b *binder) joinedColumns(s *Scope) []Ref {
	if b.tables == nil {
		return nil
	}
	operands := make([][]Ref, len(s.From)+1) // each join leaves its columns at its first source
	for i, source := range s.From {
		operands[i] = visibleColumns(source)
	}
	for _, j := range s.Joins {
		if j.Start < j.Mid && j.Mid < j.End {
			operands[j.Start], operands[j.Mid] = b.join(s, j, operands[j.Start], operands[j.Mid]), nil
		}
	}
	// Where it is not certain which columns a join merges, any may be needed.
	uncertain := s.Irregular || slices.ContainsFunc(s.From, func(f *Source) bool { return f.Fields == nil })
	if uncertain && s.MergesColumns() {
		for _, r := range visibleColumns(s.From...) {
			r.use()
		}
	}
	return slices.Concat(operands...)
}

// join gives the columns of a join. MySQL puts the merged ones first, and turns a
// RIGHT JOIN into a LEFT JOIN before it does.
func (b *binder) join(s *Scope, j *parse.Join, left, right []Ref) []Ref {
	if !j.Merges() {
		return slices.Concat(left, right)
	}
	for _, name := range j.Using {
		for _, source := range s.From[j.Start:j.End] {
			Ref{source, name}.use() // it may be invisible
		}
	}
	if s.merged == nil {
		s.merged = map[*parse.Join][]term{}
	}
	inPlace := b.planner.Dialect.Grammar().UsingKeepsPlaces
	if j.Kind == parse.RightJoin && !inPlace {
		left, right = right, left
	}
	var merged, rest []Ref
	for _, l := range left {
		named := func(name string) bool { return strings.EqualFold(name, l.Name) }
		i := slices.IndexFunc(right, func(r Ref) bool { return named(r.Name) })
		if i < 0 || !j.Natural && !slices.ContainsFunc(j.Using, named) {
			rest = append(rest, l)
			continue
		}
		l.use()
		right[i].use()
		s.merged[j] = append(s.merged[j], term{left: l, right: right[i]})
		right = slices.Delete(slices.Clone(right), i, i+1)
		if inPlace {
			rest = append(rest, l)
		} else {
			merged = append(merged, l)
		}
	}
	if inPlace && j.Kind > parse.LeftJoin {
		s.Irregular = true // a merged column is then neither operand's
	}
	return slices.Concat(merged, rest, right)
}
