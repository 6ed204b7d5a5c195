package foreignkey

import (
	"cmp"
	"context"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// childMatch finds the children of some parents. SQLite lets the two ends of a key differ in type, and compares as the parent does.
type childMatch struct {
	key catalog.ForeignKey
	// own and parents are the columns of the two ends, or nil if they compare alike.
	own, parents []column
}

func (s *Statement) childMatch(ctx context.Context, k catalog.ForeignKey) (childMatch, error) {
	alike := childMatch{key: k}
	if s.rules().Typed {
		return alike, nil
	}
	child, err := s.Engine.Define(ctx, k.Table)
	if child == nil {
		return alike, err
	}
	parent, err := s.Engine.Define(ctx, k.Parent)
	if parent == nil {
		return alike, err
	}
	m, differ := alike, false
	for i, name := range k.Columns {
		c, p := child.column(name), parent.column(k.References[i])
		m.own, m.parents = append(m.own, c), append(m.parents, p)
		differ = differ || c.ownCollation != p.ownCollation || c.Text && !p.Text
	}
	if !differ {
		return alike, nil
	}
	return m, nil
}

// checked finds the rows that would be orphans without the parents: the text '02' refers to the number 2.
func (m childMatch) checked(parents []tuple) conditions { return m.where(parents, false) }

// reached finds those that an action changes. It takes text for a number only if the parent's column is the rowid.
func (m childMatch) reached(parents []tuple) conditions { return m.where(parents, true) }

func (m childMatch) where(parents []tuple, action bool) conditions {
	if m.own == nil {
		return matching(m.key.Columns, parents)
	}
	return func(yield func(string, []driver.Value) bool) {
		for some := range slices.Chunk(parents, max(1, tuplesAtOnce/len(m.own))) {
			var rows []string
			for _, t := range some {
				var terms []string
				for i, c := range m.own {
					terms = append(terms, c.equalsParent(m.parents[i], t[i], action))
				}
				rows = append(rows, strings.Join(terms, " AND "))
			}
			if !yield(strings.Join(rows, " OR "), slices.Concat(some...)) {
				return
			}
		}
	}
}

// equalsParent compares a column with a placeholder for a parent's value.
func (c column) equalsParent(parent column, v driver.Value, action bool) string {
	name, value := sqltext.Quote(c.Name), "?"
	if c.ownCollation != parent.ownCollation {
		name += " COLLATE " + sqltext.Quote(cmp.Or(parent.ownCollation, "BINARY"))
	}
	switch v.(type) {
	case int64, float64:
		if c.Text && !parent.Text && (!action || parent.Serial) {
			value = "CAST(? AS NUMERIC)" // which gives the comparison that affinity
		}
	}
	return name + " = " + value
}
