package operator

import (
	"context"

	"github.com/snowshard/snowshard/sharding/internal/session"
)

// Change runs an UPDATE or a DELETE on every physical table that can match, all or nothing.
type Change struct {
	Pieces func() ([]Piece, error)
}

// Piece is the statement for one physical table.
type Piece struct {
	Statement *session.Statement
	// Guard is set if the table's rows could not take the new ID, key or parent. It is a locking
	// read of one that matches, which means Refusal. Statement then changes nothing.
	Guard   *session.Statement
	Refusal error
}

// Run implements Operator.
func (c Change) Run(ctx context.Context, env *Env) (Result, error) {
	pieces, err := c.Pieces()
	if err != nil {
		return Result{}, err
	}
	if len(pieces) == 1 {
		if err := pieces[0].guard(ctx, env); err != nil {
			return Result{}, err
		}
		return env.send(ctx, pieces[0].Statement)
	}
	var o outcome
	err = env.Session.Atomically(func() error {
		for _, p := range pieces {
			if err := p.guard(ctx, env); err != nil {
				return err
			}
		}
		return o.apply(ctx, env, sent(pieces))
	})
	return o.result(env), err
}

func (p Piece) guard(ctx context.Context, env *Env) error {
	if p.Guard == nil {
		return nil
	}
	rows, err := env.Session.Query(ctx, p.Guard, nil)
	if err != nil {
		return err
	}
	if _, found, _, err := env.collect(rows); err != nil || len(found) == 0 {
		return err
	}
	return p.Refusal
}

// sent leaves out the guarded pieces, but for one that gives the result and the errors if all are.
func sent(pieces []Piece) (statements []*session.Statement) {
	for _, p := range pieces {
		if p.Guard == nil {
			statements = append(statements, p.Statement)
		}
	}
	if statements == nil {
		return []*session.Statement{pieces[0].Statement}
	}
	return statements
}

// Describe implements Operator.
func (c Change) Describe() (d Description, err error) {
	pieces, err := c.Pieces()
	if err != nil {
		return d, err
	}
	for _, p := range pieces {
		if p.Guard != nil {
			d.Statements = append(d.Statements, p.Guard)
		}
	}
	if d.Statements = append(d.Statements, sent(pieces)...); len(pieces) > 1 {
		d.Text = "Change each table, all or nothing"
	}
	return d, nil
}
