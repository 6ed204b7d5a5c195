package operator

import (
	"context"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Finish brings rows to one database, which runs a statement over them: the user's own
// on the sides of a join, or the one that adds up partial groups. Rows that do not fit
// in memory spill to that database.
type Finish struct {
	// Text names the strategy.
	Text   string
	Inputs []*Materialize
	// Local are tables of Database that the statement reads in place. After a spill it runs
	// outside the session's transaction and snapshot, so if there is one they are carried too.
	Local     []*Materialize
	Database  *fleet.Database
	Statement Template
	// Pinned is set if the statement must run on the session's own connection, and so cannot spill.
	Pinned bool
}

// Run implements Operator.
func (f Finish) Run(ctx context.Context, env *Env) (Result, error) {
	to := &spill{database: f.Database}
	r, err := f.run(ctx, env, to)
	return ThenRelease(r, err, func() error {
		releaseAll(env, f.Inputs, f.Local)
		return to.close(env)
	})
}

func (f Finish) run(ctx context.Context, env *Env, to *spill) (r Result, err error) {
	was := env.sequel
	if f.Local != nil {
		env.expect(f.Database)
	}
	err = f.load(ctx, env, f.Inputs, to)
	if err == nil && to.conn != nil && (env.Whole || env.Session.Engaged()) {
		err = f.load(ctx, env, f.Local, to)
	}
	env.restore(was)
	if err != nil {
		return r, err
	}
	return f.send(ctx, env, to)
}

func (f Finish) send(ctx context.Context, env *Env, to *spill) (r Result, err error) {
	st, err := f.Statement.Write()
	if err != nil {
		return r, err
	}
	if to.conn == nil {
		st.Unchecked = f.Local == nil && !st.Writes
		return env.send(ctx, st)
	}
	for _, inputs := range [...][]*Materialize{f.Inputs, f.Local} {
		for _, m := range inputs {
			if err := to.run(ctx, m.Table.Copies()); err != nil {
				return r, err
			}
		}
	}
	st.Replica, st.Verbatim = false, true
	r.Rows, err = to.conn.Query(ctx, st, nil)
	return r, err
}

func (f Finish) load(ctx context.Context, env *Env, inputs []*Materialize, to *spill) error {
	if f.Pinned {
		to = nil
	}
	for i, m := range inputs {
		if m.Table.Loaded() {
			continue // by a Broadcast that gave way
		}
		load := (*Materialize).load
		if i == len(inputs)-1 {
			load = (*Materialize).loadLast
		}
		if fits, err := load(m, ctx, env, env.MaxHeldBytes, to); err != nil {
			return err
		} else if !fits {
			return env.tooMuchCarried(m.Table.Of)
		}
	}
	return nil
}

// Describe implements Operator.
func (f Finish) Describe() (Description, error) {
	d, err := describeAll(f.Text, f.Inputs...)
	if err != nil {
		return d, err
	}
	st, err := f.Statement.Write()
	d.Statements = []*session.Statement{st}
	return d, err
}
