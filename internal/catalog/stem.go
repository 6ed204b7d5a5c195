package catalog

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// A table's stem starts the names of its physical tables, and is what its directories and displaced rows know it by.
// It is the name that the table was made under, so a RENAME TABLE changes the catalog and moves nothing:
//
//	RENAME TABLE orders TO sales    sales has the stem orders: orders_202612g1
//	CREATE TABLE orders (…)         orders has the stem orders$1: orders$1_202612

// renameFeature is listed for stems, without which a program would look for a table's rows under another's names.
const renameFeature Feature = "rename"

// Stem is the table's stem.
func (r Rule) Stem() string { return cmp.Or(r.StoredStem, r.Name) }

// ByStem returns the logical table with a stem, or nil. Stems match in any case.
func (c *Catalog) ByStem(stem string) *Table { return c.stems[strings.ToLower(stem)] }

// WithFreeStem gives the rule of a new table a stem that no table of another name has had.
func (s *State) WithFreeStem(r Rule) Rule {
	taken := func(t TableState) bool { return strings.EqualFold(t.Stem(), r.Stem()) }
	r.StoredStem = ""
	for n := s.Renamed[strings.ToLower(r.Name)]; ; n++ {
		if n > 0 {
			r.StoredStem = r.Name + "$" + strconv.Itoa(n)
		}
		if !slices.ContainsFunc(s.Tables, taken) {
			return r
		}
	}
}

// Rename gives tables other names, all at once, and lists them under the generation that they were parked in.
// Each is being altered, and no table keeps a name that another gets.
func (s *State) Rename(names map[string]string) {
	if s.Renamed == nil {
		s.Renamed = map[string]int{}
	}
	for i := range s.Tables {
		t := &s.Tables[i]
		name, renamed := names[t.Name]
		if !renamed {
			continue
		}
		s.Renamed[strings.ToLower(t.Name)]++
		if s.FindDropped(name) != nil {
			s.Renamed[strings.ToLower(name)]++ // since the generation that it reached is forgotten
			s.forgetDropped(name)
		}
		*t = t.Later(1)
		t.Altering = &Alteration{FormerName: t.Name}
		t.Name, t.StoredStem = name, t.Stem()
	}
	s.RenameInKeys(names)
	s.Use(generationFeature)
	s.Use(renameFeature)
}

func (s *State) forgetDropped(name string) {
	s.Dropped = slices.DeleteFunc(s.Dropped, func(old Dropped) bool { return strings.EqualFold(old.Name, name) })
}

// StemOf returns the stem that a physical table's name starts with, or nothing if the name is not like one.
func StemOf(physical string) string {
	cut := strings.LastIndexByte(physical, '_')
	suffix := physical[cut+1:]
	if cut > 0 && (suffix >= "0" && suffix < ":" || strings.HasPrefix(suffix, "all") || strings.HasPrefix(suffix, "legacy")) {
		return physical[:cut]
	}
	return ""
}
