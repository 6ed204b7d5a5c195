package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Rule says how a logical table is sharded.
type Rule struct {
	Name        string `json:"name"`
	ID          string `json:"id"`
	Key         string `json:"key,omitempty"`
	Parent      string `json:"parent,omitempty"`
	Period      Period `json:"period"`
	LocalUnique bool   `json:"local_unique,omitempty"`
	// NoID is set for a table that is placed by its key or its parent alone. ID is then empty.
	NoID bool `json:"no_id,omitempty"`
	// MutableKey and MutableParent let that column take values that belong in another shard.
	MutableKey    bool `json:"mutable_key,omitempty"`
	MutableParent bool `json:"mutable_parent,omitempty"`
	// StoredStem is empty unless a table has been renamed, or has taken the name of one that was; see Stem.
	StoredStem string `json:"stem,omitempty"`
	// Reference is set only in a config, whose rule then declares a reference table.
	Reference bool `json:"-"`
}

// WithDefaults fills in the default ID column. A declared rule may leave the period
// empty, which is Auto for a new table and the catalog's for an existing one.
func (r Rule) WithDefaults() Rule {
	if r.NoID {
		r.Period = cmp.Or(r.Period, None)
	} else {
		r.ID = cmp.Or(r.ID, "id")
	}
	return r
}

// Address is the column whose value alone names a row's physical table: the ID, or else the key or parent.
func (r Rule) Address() string { return cmp.Or(r.ID, r.Key, r.Parent) }

// maxName leaves room for "_20261225" within MySQL's 64 characters.
const maxName = 55

// Validate checks a rule on its own.
func (r Rule) Validate() error {
	same := func(a, b string) bool { return a != "" && strings.EqualFold(a, b) }
	switch {
	case r.Name == "":
		return errors.New("a sharded table has no name")
	case len(r.Name) > maxName:
		return fmt.Errorf("table %s: the name leaves no room for a period; use at most %d bytes", r.Name, maxName)
	case Reserved(r.Name):
		return fmt.Errorf("table %s: names that start with snowshard_ are the library's own; choose another", r.Name)
	case r.NoID && r.ID != "":
		return fmt.Errorf("table %s: it is declared with no ID, and also with the ID column %s; keep one", r.Name, r.ID)
	case r.NoID && (r.Key == "") == (r.Parent == ""):
		return fmt.Errorf("table %s: a table with no ID is placed by one column; name either a key or a parent", r.Name)
	case r.NoID && r.Period != None:
		return fmt.Errorf("table %s: periods are read from the ID, so a table with no ID has none; leave the period out", r.Name)
	case r.MutableKey && r.Key == "", r.MutableParent && r.Parent == "":
		return fmt.Errorf("table %s: it has a mutable key or parent, but no such column is named", r.Name)
	case r.NoID && r.Mutable():
		return fmt.Errorf("table %s: with no ID a row must lie where its %s leads, so that cannot be mutable; "+
			"give the table an ID, or delete a row and create it anew", r.Name, r.Address())
	case r.Address() == "":
		return fmt.Errorf("table %s: no ID column is named", r.Name)
	case same(r.Key, r.ID), same(r.Parent, r.ID), same(r.Key, r.Parent):
		return fmt.Errorf("table %s: the ID, key and parent must be different columns", r.Name)
	case !slices.Contains([]Period{"", Auto, Day, Month, Year, None}, r.Period):
		return fmt.Errorf("table %s: unknown period %q; use auto, day, month, year or none", r.Name, r.Period)
	}
	return nil
}

// Agrees returns an error if a declared rule would route otherwise than the stored rule r.
// Auto and Month agree, since the catalog says which table holds each month.
func (r Rule) Agrees(declared Rule) error {
	if r.Period == "" || declared.Period == "" || r.Period.monthly() && declared.Period.monthly() {
		declared.Period = r.Period
	}
	for _, f := range [...]struct{ what, stored, declared string }{
		{"ID column", r.ID, declared.ID},
		{"key column", r.Key, declared.Key},
		{"parent column", r.Parent, declared.Parent},
		{"period", string(r.Period), string(declared.Period)},
	} {
		if !strings.EqualFold(f.stored, f.declared) {
			return fmt.Errorf("table %s: its %s is %q in the catalog but %q here; rows already lie by the catalog's rule, "+
				"so declare that one",
				r.Name, f.what, f.stored, f.declared)
		}
	}
	return nil
}

// The features that rules use.
const (
	noPeriodFeature Feature = "no_period"
	noIDFeature     Feature = "no_id"
	mutableFeature  Feature = "mutable"
)

func (s *State) useRule(r Rule) {
	if r.Period == None {
		s.Use(noPeriodFeature)
	}
	if r.Period == Auto {
		s.Use(autoFeature)
	}
	if r.NoID {
		s.Use(noIDFeature)
	}
	if r.Mutable() {
		s.Use(mutableFeature)
	}
}

// Declared has the fields of sharding.Table, so that either converts to the other.
type Declared[P ~string] struct {
	Name, ID, Key, Parent     string
	Period                    P
	LocalUnique, NoID         bool
	MutableKey, MutableParent bool
	// Reference is set for a table that has no rule.
	Reference bool
}

// Rule returns the rule, with its defaults.
func (d Declared[P]) Rule() Rule {
	return Rule{
		d.Name, d.ID, d.Key, d.Parent, Period(d.Period), d.LocalUnique, d.NoID, d.MutableKey, d.MutableParent, "", d.Reference,
	}.WithDefaults()
}

// Validate checks the rule, or that a reference table has none.
func (d Declared[P]) Validate() error {
	switch {
	case !d.Reference:
		return d.Rule().Validate()
	case d.Name == "" || Reserved(d.Name):
		return fmt.Errorf("a reference table cannot have the name %q; choose another", d.Name)
	case d != Declared[P]{Name: d.Name, ID: d.ID, Reference: true}:
		return fmt.Errorf("table %s: a reference table is not sharded, so it has no key, parent or period; leave those out", d.Name)
	}
	return nil
}

// Declare undoes Declared.Rule.
func Declare[P ~string](r Rule) Declared[P] {
	return Declared[P]{r.Name, r.ID, r.Key, r.Parent, P(r.Period), r.LocalUnique, r.NoID, r.MutableKey, r.MutableParent, false}
}
