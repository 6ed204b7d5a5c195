package catalog

import (
	"slices"
	"strings"
)

// referenceFeature is listed while there is a reference table, to whose copies a program that did not know it would carry no row.
const referenceFeature Feature = "reference"

// EpochTable has, at home, the Epoch of each reference table. Its name is a stored format.
const EpochTable = ReservedPrefix + "references"

// Reference is a table at home of which every other database has a copy, under the same name.
//
// The counts are of State.Databases, from the first. Each follows the one before it, and a database that joins is in none of them.
type Reference struct {
	Name string `json:"name"`
	// Made counts the databases in which a table of this name is known to be a copy, and so may be dropped.
	Made int `json:"made,omitempty"`
	// Carried counts those to which writers carry their rows. It is 0 while the definition changes.
	Carried int `json:"carried,omitempty"`
	// Filled counts those whose copies have every row. Until that is all of them, reads use home's table.
	Filled int `json:"filled,omitempty"`
	// Epoch rises when Carried changes. A writer compares it with EpochTable, so one that has missed a change cannot commit.
	Epoch int64 `json:"epoch,omitempty"`
	// Announced is set once every process routes the writes to the table and to its Views.
	Announced bool `json:"announced,omitempty"`

	// Views are those through which it may be written.
	Views []string `json:"views,omitempty"`
	// Rekeys is set if a trigger, or a clause of the definition, may change rows that a statement's keys do not name.
	Rekeys bool `json:"rekeys,omitempty"`
	// Cascades are the reference tables whose rows the server changes if one of this table is deleted, or one of Referenced changes.
	Cascades   []string `json:"cascades,omitempty"`
	Referenced []string `json:"referenced,omitempty"`
}

// Reference returns the entry of a reference table, or nil. Names match in any case.
func (s *State) Reference(name string) *Reference {
	if i := slices.IndexFunc(s.References, func(r Reference) bool { return strings.EqualFold(r.Name, name) }); i >= 0 {
		return &s.References[i]
	}
	return nil
}

// Copied reports whether a name is that of a reference table which can be read in any database.
func (s *State) Copied(name string) bool {
	r := s.Reference(name)
	return r != nil && r.Filled == len(s.Databases)
}

// CopiesOf lists the databases to which a write of a reference table must carry its rows.
func (s *State) CopiesOf(r *Reference) (databases []int) {
	for database := Home + 1; database < r.Carried; database++ {
		if s.Owns(database) {
			databases = append(databases, database)
		}
	}
	return databases
}

// HasCopiesOf reports whether every copy that a later catalog lets a statement read was already the same one, and full, under s.
func (s *State) HasCopiesOf(later *State) bool {
	return !slices.ContainsFunc(later.References, func(r Reference) bool {
		return later.Copied(r.Name) && (!s.Copied(r.Name) || s.Reference(r.Name).Epoch != r.Epoch)
	})
}

// AddReference lists a table at home as a reference table that has no copies yet.
func (s *State) AddReference(name string) {
	s.References = append(s.References, Reference{Name: name})
	s.Use(referenceFeature)
}

// RemoveReference undoes AddReference.
func (s *State) RemoveReference(name string) {
	s.References = slices.DeleteFunc(s.References, func(r Reference) bool { return strings.EqualFold(r.Name, name) })
	for i, r := range s.References {
		s.References[i].Cascades = nil
		for _, child := range r.Cascades {
			if !strings.EqualFold(child, name) {
				s.References[i].Cascades = append(s.References[i].Cascades, child)
			}
		}
	}
	if len(s.References) == 0 {
		s.Features = slices.DeleteFunc(s.Features, func(f Feature) bool { return f == referenceFeature })
	}
}

// referenced names the reference tables and their views.
func (s *State) referenced() (names []string) {
	for _, r := range s.References {
		names = append(append(names, r.Name), r.Views...)
	}
	return names
}
