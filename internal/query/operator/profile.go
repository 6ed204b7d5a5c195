package operator

import (
	"context"
	"database/sql/driver"
	"sync"
	"time"

	"github.com/snowshard/snowshard/internal/txn/session"
)

// Profile is what an operator or a statement did, for EXPLAIN ANALYZE. Its parts may run in parallel, so read it only afterwards.
type Profile struct {
	// Text is an operator's. Statement is set for a leaf.
	Text      string
	Statement *session.Statement
	// Rows counts those that it gave out. Time is how long it took to give them, its inputs' time included.
	Rows int64
	Time time.Duration

	mu     sync.Mutex // guards Inputs
	Inputs []*Profile
}

type profileKey struct{}

// In returns a context under which operators and their statements become inputs of the profile.
func (p *Profile) In(ctx context.Context) context.Context {
	return context.WithValue(ctx, profileKey{}, p)
}

func (p *Profile) add(input *Profile) *Profile {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.Inputs = append(p.Inputs, input)
	return input
}

// Run is how an operator runs one of its inputs, and the engine the root.
func Run(ctx context.Context, env *Env, op Operator) (Result, error) {
	parent, profiled := ctx.Value(profileKey{}).(*Profile)
	if !profiled {
		return op.Run(ctx, env)
	}
	if _, done := env.Session.(profiledSession); !done {
		env.Session = profiledSession{env.Session}
	}
	described, err := op.Describe()
	if err != nil {
		return Result{}, err
	}
	p, start := parent.add(&Profile{Text: described.Text}), time.Now()
	r, err := op.Run(p.In(ctx), env)
	if p.Time = time.Since(start); r.Rows != nil {
		r.Rows = &profiledRows{r.Rows, p}
	}
	return r, err
}

type profiledSession struct{ Session }

func (s profiledSession) Query(ctx context.Context, st *session.Statement, next func() (*session.Statement, error)) (session.Rows, error) {
	parent, profiled := ctx.Value(profileKey{}).(*Profile)
	if !profiled {
		return s.Session.Query(ctx, st, next)
	}
	rows, following := &profiledRows{profile: parent.add(&Profile{Statement: st})}, next
	if next != nil {
		following = func() (*session.Statement, error) {
			st, err := next()
			if st != nil {
				rows.profile = parent.add(&Profile{Statement: st})
			}
			return st, err
		}
	}
	var err error
	start := time.Now()
	if rows.Rows, err = s.Session.Query(ctx, st, following); err != nil {
		return nil, err
	}
	rows.profile.Time = time.Since(start)
	return rows, nil
}

type profiledRows struct {
	session.Rows
	profile *Profile
}

func (r *profiledRows) Next(dest []driver.Value) error {
	start := time.Now()
	err := r.Rows.Next(dest)
	if r.profile.Time += time.Since(start); err == nil {
		r.profile.Rows++
	}
	return err
}
