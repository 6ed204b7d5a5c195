package plan

import (
	"slices"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

// Equality says that a table's row affects the result only where its Column equals Other.
type Equality struct {
	Column string
	Other  Ref
}

// Implied is a condition on Column that follows from an equality with another
// column. Rest is its text after that column, such as " IN (1, 2)".
type Implied struct {
	Column string
	Rest   parse.Span
}

// derive works out what the conditions prove of a table's rows.
func (p *Plan) derive(source *Source) {
	terms := source.allTerms()
	for _, t := range source.terms {
		if p.pushable(source, t) {
			source.Pushable = append(source.Pushable, t.Expr)
		}
	}
	for _, t := range terms {
		for _, sides := range [...][2]Ref{{t.left, t.right}, {t.right, t.left}} {
			own := p.filtered(sides[0])
			equality := Equality{own.Name, sides[1]}
			joins := own.Source == source && sides[1].Source != nil && p.Origin(sides[1]).Source != source
			if joins && len(source.Equalities) < maxEqualities && !p.seesAssigned(source, sides[1]) {
				source.Equalities = append(source.Equalities, equality)
			}
		}
	}
	own := func(r Ref) Column {
		if r.Source != source {
			return NoColumn
		}
		return r.Routing()
	}
	conds := []*Cond{p.prove(terms, prover{classify: own})}
	for _, equality := range source.Equalities {
		conds = append(conds, p.imply(source, equality))
	}
	if source.Logical != nil {
		source.Filter, source.Confines = combine(AllOf, conds), p.prove(source.Scope.confines, prover{classify: own})
	}
}

// seesAssigned reports whether a table in one of an UPDATE's assignments is compared with a column that another sets. The stored
// values of that column then say nothing of it:
//
//	UPDATE t SET k = k + 1, v = (SELECT v FROM u WHERE u.k = t.k)
func (p *Plan) seesAssigned(source *Source, column Ref) bool {
	change := p.Statement.Change
	column = p.Origin(column)
	if change == nil || !change.Assignments.Encloses(source.Span) || column.Source == nil || column.Source.Scope != p.Root {
		return false
	}
	return slices.ContainsFunc(change.Set, func(a parse.Assignment) bool {
		return strings.EqualFold(a.Column.Name, column.Name) && !a.Value.Encloses(source.Span)
	})
}

// maxEqualities keeps planning linear in the length of a statement.
const maxEqualities = 16

// imply carries a condition such as orders.id = 7 over an equality of integers.
func (p *Plan) imply(source *Source, equality Equality) *Cond {
	own, other := Ref{source, equality.Column}, p.Origin(equality.Other)
	if !own.integer() || !other.integer() {
		return nil
	}
	terms := other.Source.allTerms()
	for _, t := range terms {
		if t.Expr == nil || !p.rejectsNulls(t.Expr) || !p.filtered(p.Ref(t.Args[0])).Is(other) {
			continue
		}
		if !slices.ContainsFunc(t.Args[1:], func(e *parse.Expr) bool { return !IsValue(e) }) {
			source.Implied = append(source.Implied, Implied{equality.Column, parse.Span{Start: t.Args[0].End, End: t.End}})
		}
	}
	return p.prove(terms, prover{implied: true, classify: func(r Ref) Column {
		if !r.Is(other) {
			return NoColumn
		}
		return own.Routing()
	}})
}

// Anchors returns the sharded tables that a scope can be partitioned by: each of its
// joined rows comes from exactly one row of such a table.
func (s *Scope) Anchors() (anchors []*Source) {
	for _, source := range s.From {
		switch derived := source.Derived; {
		case source.Nullable:
		case source.Logical != nil:
			anchors = append(anchors, source)
		case derived != nil && derived.Parent == s && !source.Lateral && len(derived.References) == 1 && derived.Mergeable():
			anchors = append(anchors, derived.Anchors()...)
		}
	}
	return anchors
}

// Colocated returns anchor, then the tables within a scope whose rows share a
// database with its rows wherever they are joined.
func (p *Plan) Colocated(s *Scope, anchor *Source) []*Source {
	group := []*Source{anchor}
	for size := 0; size < len(group); {
		size = len(group)
		for _, source := range p.Sharded {
			joins := func(e Equality) bool {
				other := p.Origin(e.Other)
				return slices.Contains(group, other.Source) && p.shareDatabase(Ref{source, e.Column}, other)
			}
			if slices.ContainsFunc(source.Equalities, joins) && s.Encloses(source.Scope) && !slices.Contains(group, source) {
				group = append(group, source)
			}
		}
	}
	return group
}

// shareDatabase reports whether rows that are equal in these columns lie in one database.
func (p *Plan) shareDatabase(a, b Ref) bool {
	switch x, y := a.Routing(), b.Routing(); {
	case x == NoColumn || y == NoColumn, a.Source.Mutable(x), b.Source.Mutable(y):
		return false
	case x != ID && a.Source.Logical.Old.Astray, y != ID && b.Source.Logical.Old.Astray:
		return false
	case x == Key || y == Key:
		return x == y && sameKeyPlacement(p.catalog, a.Source.Logical, b.Source.Logical)
	case !p.catalog.Together(a.idColumn(), b.idColumn()):
		return false
	case x == Parent && y == Parent:
		// Rows with a parent of 0 lie anywhere, if they have IDs.
		return a.Source.Logical.NoID && b.Source.Logical.NoID || p.notZero(a) || p.notZero(b)
	}
	return true
}

func (r Ref) idColumn() catalog.IDColumn {
	return catalog.IDColumn{Table: &r.Source.Logical.TableState, Parent: r.Routing() == Parent}
}

// sameKeyPlacement is false between adoption and spread, and after growth unless neither table has an ID: a key's rows may then lie apart.
func sameKeyPlacement(c *catalog.Catalog, a, b *catalog.Table) bool {
	return len(c.Rings(a)) == 1 && slices.Equal(c.Rings(a), c.Rings(b)) &&
		!a.LegacyAtHome() && !b.LegacyAtHome() && a.KeyType.Kind == b.KeyType.Kind
}

// notZero reports whether the conditions rule out 0 in a column: it equals an ID, or is written to differ from 0.
func (p *Plan) notZero(r Ref) bool {
	equalsID := func(e Equality) bool { return strings.EqualFold(e.Column, r.Name) && p.Origin(e.Other).Routing() == ID }
	differs := func(t term) bool {
		if t.Expr == nil || t.Kind != parse.Compare || !p.filtered(p.Ref(t.Args[0])).Is(r) {
			return false
		}
		zero := t.Args[1].Kind == parse.Integer && t.Args[1].Name == "0"
		return zero && (t.Name == ">" || t.Name == "<>" || t.Name == "!=")
	}
	return slices.ContainsFunc(r.Source.Equalities, equalsID) || slices.ContainsFunc(r.Source.allTerms(), differs)
}

// Position reads the 2 of ORDER BY 2 as the index 1.
func Position(e *parse.Expr) (int, bool) {
	e = e.Bare()
	if e.Kind != parse.Integer {
		return 0, false
	}
	n, err := strconv.Atoi(e.Name)
	return n - 1, err == nil && n > 0
}
