package catalog

import (
	"slices"
	"sort"
)

// A physical table holds one period or, under Auto, a run of months, and has the name of its first:
//
//	Starts: January and April; Last: May
//	orders_202601 holds January, February and March
//	orders_202604 holds April and May
//
// Periods are only ever added at the end, so an ID's table never changes.

// autoFeature is listed for Starts, without which a program would look for a table in every month.
const autoFeature Feature = "auto_period"

// PeriodName is the name that a physical table has if it starts in period n.
func (t TableState) PeriodName(n int) string {
	return InGeneration(t.Stem()+"_"+t.Period.Suffix(n), t.Generation)
}

// StartOf is the first period of the physical table that holds period n.
func (t TableState) StartOf(n int) int {
	if i := sort.SearchInts(t.Starts, n+1); i > 0 && n <= t.Last {
		return t.Starts[i-1]
	}
	return n
}

// Physical is the name of the physical table that holds period n.
func (t TableState) Physical(n int) string { return t.PeriodName(t.StartOf(n)) }

// StartsIn lists the first period of each physical table that holds any of the periods first through last.
func (t TableState) StartsIn(first, last int) (starts []int) {
	for n := first; n <= last; n++ {
		if start := t.StartOf(n); n == first || start == n {
			starts = append(starts, start)
		}
	}
	return starts
}

// Periods are the names of the physical tables that hold any of the periods first through last.
func (t TableState) Periods(first, last int) (names []string) {
	for _, start := range t.StartsIn(first, last) {
		names = append(names, t.PeriodName(start))
	}
	return names
}

// After are the names of the physical tables that start after period n.
func (t TableState) After(n int) []string {
	return slices.DeleteFunc(t.Periods(n+1, t.Last), func(name string) bool { return name == t.Physical(n) })
}

// Before are the names of the physical tables that end before period n, with those that are still to be dropped.
func (t TableState) Before(n int) []string {
	t.KeepOldRows(n)
	return slices.DeleteFunc(t.Periods(t.First-t.Pruning, t.StartOf(n)-1), func(name string) bool { return name == t.Legacy })
}

// Extend adds a period after the last, in a new physical table or in the last one.
func (t *TableState) Extend(newTable bool) {
	if !newTable && t.Starts == nil {
		t.Starts = t.StartsIn(t.First-t.Pruning, t.Last)
	}
	t.Last++
	if newTable && t.Starts != nil {
		t.Starts = append(slices.Clip(t.Starts), t.Last)
	}
}

// EndPruning forgets the periods before First, whose rows are gone.
func (t *TableState) EndPruning() {
	t.Pruning = 0
	if t.Starts != nil {
		t.Starts = t.StartsIn(t.First, t.Last)
	}
}

// SharesNames reports whether two tables of one period put each period that both have in a physical table of the same name.
func (t TableState) SharesNames(other TableState) bool {
	first, last := max(t.First, other.First), min(t.Last, other.Last)
	return slices.Equal(t.StartsIn(first, last), other.StartsIn(first, last))
}

// SetPeriod changes a table between Auto and Month, for the months that it does not have yet.
func (s *State) SetPeriod(name string, period Period) {
	t := s.Find(name)
	t.Period = period
	s.useRule(t.Rule)
}

func (t TableState) validStarts() bool {
	n := len(t.Starts)
	return n == 0 || t.Period.monthly() && slices.IsSorted(t.Starts) && t.Starts[0] <= t.First-t.Pruning && t.Starts[n-1] <= t.Last
}

// PrunedIDs bounds the IDs of the rows that go if first is the first period to stay. Adopted and small IDs lie below them.
func (c *Catalog) PrunedIDs(t TableState, first int) (lowest, highest int64) {
	lo, _ := c.Bounds(t, t.StartOf(t.First-t.Pruning))
	hi, _ := c.Bounds(t, first)
	return max(int64(lo), t.Old.IDs.Below), int64(hi) - 1
}

// BeingPruned reports whether a prune has begun and not ended.
func (t TableState) BeingPruned() bool { return t.Closing != 0 || t.Pruning > 0 }
