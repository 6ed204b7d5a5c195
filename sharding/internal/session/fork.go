package session

import "slices"

// Fork returns a new session with the same settings, outside any transaction. The caller closes it.
func (s *Session) Fork() *Session {
	fork := New(s.Shared)
	fork.settings = slices.Clone(s.settings)
	return fork
}
