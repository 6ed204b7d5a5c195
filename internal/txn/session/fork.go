package session

import "slices"

// Fork returns a new session with the same settings and NOW(), outside any transaction. The caller closes it.
func (s *Session) Fork() *Session {
	fork := New(s.Shared)
	fork.parent, fork.settings = s, slices.Clone(s.settings)
	return fork
}
