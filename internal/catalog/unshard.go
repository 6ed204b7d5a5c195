package catalog

// Unshard takes a table whose HomeCopy now has its name out of the catalog. Its physical tables are parked, and are yet to be dropped.
func (s *State) Unshard(name string) {
	s.Drop(name)
	old := &s.Dropped[len(s.Dropped)-1]
	old.TableState, old.Unsharded = old.Later(-1), true
	old.HomeCopy, old.Altering = "", &Alteration{Leftovers: old.Altering.Leftovers}
}

// Unsharded reports whether a table has been made a plain one at home. It stays so whatever a config or a tag declares.
func (s *State) Unsharded(name string) bool {
	old := s.FindDropped(name)
	return old != nil && old.Unsharded
}

// Unsharding names the tables that have a HomeCopy.
func (s *State) Unsharding() (names []string) {
	for _, t := range s.Tables {
		if t.HomeCopy != "" {
			names = append(names, t.Name)
		}
	}
	return names
}
