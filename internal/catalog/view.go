package catalog

import (
	"slices"
	"strings"
)

// View is a view that reads sharded tables. The planner puts its query in the place of its name.
type View struct {
	Name string `json:"name"`
	// Query gives the columns that the view had when it was made, under the view's names for them.
	Query string `json:"query"`
}

// FindView returns a view, or nil. Names match in any case.
func (s *State) FindView(name string) *View {
	i := slices.IndexFunc(s.Views, func(v View) bool { return strings.EqualFold(v.Name, name) })
	if i < 0 {
		return nil
	}
	return &s.Views[i]
}

// DropView removes a view, if there is one.
func (s *State) DropView(name string) {
	s.Views = slices.DeleteFunc(s.Views, func(v View) bool { return strings.EqualFold(v.Name, name) })
}
