package operator

import (
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// sequel is where a read will go after the operator that is running. The session must know, since the
// statements that go to one database share a snapshot only if the first begins a transaction.
type sequel struct {
	some bool
	only *fleet.Database // nil for any
}

// expect says that later statements will go to a database or, if that is nil, to any. Its result is for restore.
func (env *Env) expect(d *fleet.Database) (was sequel) {
	was = env.sequel
	if was.some && was.only != d {
		d = nil
	}
	env.sequel = sequel{true, d}
	return was
}

func (env *Env) restore(was sequel) { env.sequel = was }

// foretell gives a statement its sequel.
func (env *Env) foretell(st *session.Statement) {
	switch s := env.sequel; {
	case !s.some:
	case s.only == nil, s.only == st.Database:
		st.Sequel = session.Here
	default:
		st.Sequel = session.Elsewhere
	}
}
