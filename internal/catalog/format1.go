package catalog

import (
	"slices"
	"time"
)

// deriveRing gives a state of format 1 the ring that it does not store: the databases' shards, in their order.
func (s *State) deriveRing() {
	s.Ring, s.RingSizes = nil, nil
	for i, d := range s.Databases {
		s.Ring = append(s.Ring, d.Shards...)
		if slices.Contains(s.Sizes, i+1) {
			s.RingSizes = append(s.RingSizes, len(s.Ring))
		}
	}
}

// LeaveFormat1 is the catalog's part of the migration to format 2.
func (s *State) LeaveFormat1(now time.Time) {
	if s.Format == 1 {
		s.Format, s.SmallParents, s.UpgradeEnds = 2, true, now.Add(s.Trust+s.Trust/4).UTC()
	}
}
