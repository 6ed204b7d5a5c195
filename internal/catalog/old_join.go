package catalog

import "github.com/snowshard/snowshard/idgen"

// separates reports whether a join with a table could stay in each database before, and cannot now.
func (s *State) separates(before *State, table string) bool {
	for _, other := range s.Tables {
		for _, parents := range [][2]bool{{false, false}, {false, true}, {true, false}, {true, true}} {
			together := func(s *State) bool {
				return s.Together(IDColumn{s.Find(table), parents[0]}, IDColumn{s.Find(other.Name), parents[1]})
			}
			if together(before) && !together(s) {
				return true
			}
		}
	}
	return false
}

// IDColumn is the ID or the parent of a table.
type IDColumn struct {
	Table  *TableState
	Parent bool
}

// mayPointTo reports whether the column is a parent whose table is not known, and another table is neither its own nor its child.
func (c IDColumn) mayPointTo(other *TableState) bool {
	t := c.Table
	return c.Parent && t.Old.Guessed && other.Name != t.Name && (t.Old.IDs.Locator == 0 || other.Old.Parents != t.Old.IDs)
}

// rule also reports whether the column has no old IDs.
func (s *State) rule(c IDColumn) (r OldRule, unused bool) {
	t := c.Table
	if c.Parent {
		return t.Old.Parents, t.Parent == "" || !t.Old.HasParents && (t.Old.Parents.Exists() || !s.hasUnruledParents())
	}
	return t.Old.IDs, !t.Old.HasIDs && !s.HasUnruledIDs(*t)
}

// Together reports whether equal values of two columns lead to one database.
//
// Columns with different rules do while one has no old IDs. To rely on that makes the first such ID wait for every process.
// So it is done only for a join that is likely to be meant: one with a parent whose table is not known, or with no rule.
func (s *State) Together(a, b IDColumn) bool {
	x, xUnused := s.rule(a)
	y, yUnused := s.rule(b)
	guessed := a.mayPointTo(b.Table) || b.mayPointTo(a.Table)
	return x == y || (xUnused || yUnused) && x.Until == 0 && y.Until == 0 && (guessed || !x.Exists() || !y.Exists())
}

// Settled reports whether a value of a column leads to the same shard under every later catalog.
func (c *Catalog) Settled(column IDColumn, id idgen.ID) bool {
	if id <= 0 || int64(id) >= c.timelessBelow() {
		return true
	}
	_, unused := c.rule(column)
	return !unused
}
