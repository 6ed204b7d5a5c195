package catalog

import (
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/idgen"
)

// A table has its rules for old IDs from the start, so that a process with an older catalog finds the first such row.
// Its first use is noted in the catalog all the same. Only where that changes how others must read does the writer wait for them.

// smallBelow bounds the IDs that are as low as a counter's: they would date from the layout's first moments.
func (s *State) smallBelow() int64 {
	return 1 << min(32, 10+s.Layout.ShardBits+s.Layout.WorkerBits+s.Layout.SequenceBits)
}

// timelessBelow bounds the small IDs and the adopted ones.
func (s *State) timelessBelow() int64 { return max(s.smallBelow(), s.LegacyBelow) }

// isSmall reports a small ID that is no adopted row's.
func (s *State) isSmall(id idgen.ID) bool {
	return int64(id) < s.smallBelow() && int64(id) >= max(s.LegacyBelow, 1)
}

// spansEpoch reports whether small IDs lie in one of a table's periods.
func (s *State) spansEpoch(t TableState) bool {
	return !t.NoID && !t.Period.Start(t.StartOf(t.First)).After(s.Layout.Epoch)
}

// hasSmallByBits reports whether a table may have small IDs that their bits have placed, as earlier releases did.
func (s *State) hasSmallByBits(t TableState) bool {
	return !t.Old.HasIDs && !t.NoSmallIDs && s.spansEpoch(t)
}

// HasUnruledIDs reports whether a table may have old IDs that no rule has placed.
func (s *State) HasUnruledIDs(t TableState) bool {
	return !t.Old.IDs.Exists() && (t.Legacy != "" || s.hasSmallByBits(t) || s.LegacyBelow > 0 && s.spansEpoch(t))
}

// takesSmallParents reports whether a parent column with no rule takes small values, and reads them by their bits.
func (s *State) takesSmallParents() bool {
	return s.SmallParents || slices.ContainsFunc(s.Tables, s.hasSmallByBits)
}

// hasUnruledParents reports whether a parent column with no rule may hold old IDs.
func (s *State) hasUnruledParents() bool { return s.LegacyBelow > 0 || s.takesSmallParents() }

// MayHaveOldParents reports whether a table's parent column may hold old IDs.
func (s *State) MayHaveOldParents(t *TableState) bool {
	_, unused := s.rule(IDColumn{t, true})
	return !unused
}

// ParentsMayLeadFromHome reports whether the children of such parents may lie in other shards than HomeShard.
func (s *State) ParentsMayLeadFromHome(t *TableState) bool {
	return t.Old.HasParents || s.takesSmallParents()
}

// NewOldRule returns a rule for a table's IDs, under which no row has been placed.
func (s *State) NewOldRule(t Rule) OldRule {
	r := OldRule{Below: s.timelessBelow(), Ring: s.RingSizes[slices.Index(s.Sizes, s.Writable)]}
	if t.Key != "" || t.Parent != "" {
		r.Locator = 1 + rand.Int64N(1<<53-1)
	}
	return r
}

// AddNew is Add for a table that has no rows. It gives it the rules that it lacks.
func (s *State) AddNew(t TableState) {
	if t.Legacy != "" {
		t.Old = Old{}
	}
	if !t.NoID && t.Legacy == "" && !t.Old.IDs.Exists() {
		t.Old.IDs = s.NewOldRule(t.Rule)
	}
	if t.Parent != "" && t.Legacy == "" && !t.Old.HasParents {
		s.followParent(&t)
	}
	s.Add(t)
}

// InheritOldRules has a new table that is placed like another put that one's rows where they lie now.
func (t *TableState) InheritOldRules(source TableState) {
	if source.Old.HasIDs || source.Old.HasParents {
		if t.NoID == source.NoID && strings.EqualFold(t.Key, source.Key) && strings.EqualFold(t.Parent, source.Parent) {
			t.Old = source.Old
		}
	}
}

// followParent is for a table that has no old parents yet.
func (s *State) followParent(t *TableState) {
	switch parent := s.ParentOf(t); {
	case parent != nil:
		t.Old.Parents, t.Old.Guessed = parent.Old.IDs, false
	case s.hasUnruledParents():
		t.Old.Parents, t.Old.Guessed = OldRule{}, true
	case !t.Old.Guessed || !t.Old.Parents.Exists():
		t.Old.Parents, t.Old.Guessed = s.NewOldRule(Rule{}), true
	}
}

// ParentOf returns the sharded table that a parent column points to, or nil. Without a foreign key it goes by the column's name.
// Order_id, lastOrderId and order_ref name orders, and parent_id names the column's own table.
func (s *State) ParentOf(t *TableState) (parent *TableState) {
	for _, k := range s.ForeignKeys {
		to := s.Find(k.Parent)
		if strings.EqualFold(k.Parent, t.Name) {
			to = t // which may not be listed yet
		}
		if to != nil && strings.EqualFold(k.Table, t.Name) && len(k.Columns) == 1 &&
			strings.EqualFold(k.Columns[0], t.Parent) && strings.EqualFold(k.References[0], to.ID) {
			return to
		}
	}
	plain := func(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }
	column, longest := strings.TrimSuffix(strings.TrimSuffix(plain(t.Parent), "id"), "ref"), 0
	if column == "parent" && !t.NoID {
		parent = t
	}
	for i := range len(s.Tables) + 1 {
		other := t
		if i < len(s.Tables) {
			other = &s.Tables[i]
		}
		name := plain(other.Name)
		stem, _ := strings.CutSuffix(name, "ies")
		for _, singular := range []string{name, strings.TrimSuffix(name, "s"), strings.TrimSuffix(name, "es"), stem + "y"} {
			if !other.NoID && len(singular) > longest && strings.HasSuffix(column, singular) {
				parent, longest = other, len(singular)
			}
		}
	}
	return parent
}

// dropOvertakenRules takes back the unused rules that an earlier release or an adoption may have gone past.
func (s *State) dropOvertakenRules() {
	if slices.Contains(s.Features, oldIDsFeature) {
		return
	}
	overtaken := slices.ContainsFunc(s.Tables, func(t TableState) bool { return t.Old.IDs.Exists() && s.hasSmallByBits(t) })
	for i := range s.Tables {
		if t := &s.Tables[i]; overtaken {
			t.Old = Old{}
		} else if t.Old.Guessed && s.LegacyBelow > 0 {
			t.Old.Parents = OldRule{}
		}
	}
}

// OldUse is a use of old IDs that the catalog must know of.
type OldUse uint8

// The uses.
const (
	OldID OldUse = iota
	OldParent
	AstrayRow
)

// FirstOld is the error for a row that can be written once the catalog has admitted such a use by its table.
type FirstOld struct {
	Table string
	Use   OldUse
}

func (e *FirstOld) Error() string {
	return "sharding: " + e.Table + ": the catalog must first record that the table has small preset IDs or parents; " +
		"try again when all databases answer"
}

func (c *Catalog) admitOld(t *Table, id idgen.ID) error {
	if c.IsOld(t, id) && (t.Old.Settling || !t.Old.HasIDs && !c.HasUnruledIDs(t.TableState)) {
		return &FirstOld{t.Name, OldID}
	}
	return nil
}

// admitOldParent reports a parent that can only be a counter's number: it is small, and no sharded table has such IDs.
func (c *Catalog) admitOldParent(t *Table, id idgen.ID) (serial bool, err error) {
	ruled := c.Covers(t.Old.Parents, id)
	switch {
	case id <= 0:
		return false, nil
	case t.Old.Settling && (ruled || int64(id) < c.timelessBelow()):
	case ruled && t.Old.HasParents, !ruled && (!c.isSmall(id) || c.takesSmallParents()):
		return false, nil
	case !slices.ContainsFunc(c.Tables, func(t TableState) bool { return t.Old.HasIDs }) && c.isSmall(id) && !c.takesSmallParents():
		return true, nil
	case !ruled && c.hasUnruledParents():
		return false, nil
	}
	return false, &FirstOld{t.Name, OldParent}
}

// AdmitOld records a use. The tables that it leaves Settling must wait until every process has seen that.
func (s *State) AdmitOld(use FirstOld) {
	t := s.Find(use.Table)
	if t == nil {
		return
	}
	before := *s
	before.Tables = slices.Clone(s.Tables)
	switch use.Use {
	case OldID:
		if !t.Old.IDs.Exists() {
			s.ruleEarlierTables()
		}
		t.Old.HasIDs = t.Old.IDs.Exists()
	case OldParent:
		if !t.Old.Parents.Exists() {
			s.ruleEarlierTables()
		} else if !t.Old.HasParents {
			s.followParent(t)
		}
		t.Old.HasParents = t.Old.Parents.Exists()
	case AstrayRow:
		t.Old.Astray = true
	}
	s.Use(oldIDsFeature)
	for i := range s.Tables {
		was, now := before.Tables[i].Old, &s.Tables[i].Old
		now.Settling = now.Settling || was.IDs != now.IDs || was.Parents != now.Parents || was.Astray != now.Astray
	}
	t.Old.Settling = t.Old.Settling || s.separates(&before, t.Name)
}

// ruleEarlierTables gives rules to the tables that were made without, so that one wait serves them all.
func (s *State) ruleEarlierTables() {
	for i := range s.Tables {
		if t := &s.Tables[i]; !t.NoID && !t.Old.IDs.Exists() && !s.HasUnruledIDs(*t) {
			t.Old.IDs = s.NewOldRule(t.Rule)
		}
	}
	for i := range s.Tables {
		if t := &s.Tables[i]; t.Parent != "" && !t.Old.Parents.Exists() && !s.hasUnruledParents() {
			s.followParent(t)
		}
	}
}

// NeedsLocators reports whether some locator may have entries.
func (s *State) NeedsLocators() bool {
	return slices.ContainsFunc(s.Tables, func(t TableState) bool {
		return t.Old.HasIDs && t.Old.IDs.Locator != 0 || t.Old.HasParents && t.Old.Parents.Locator != 0
	})
}

// UsesLocator reports whether a rule of some table has this locator.
func (s *State) UsesLocator(locator int64) bool {
	return slices.ContainsFunc(s.Tables, func(t TableState) bool { return t.Old.IDs.Locator == locator || t.Old.Parents.Locator == locator })
}

// Admitting returns the state as it will be once a use has been admitted, and has settled.
func (s State) Admitting(use FirstOld) *State {
	s.Tables, s.Features = slices.Clone(s.Tables), slices.Clone(s.Features)
	s.AdmitOld(use)
	for i := range s.Tables {
		s.Tables[i].Old.Settling = false
	}
	return &s
}
