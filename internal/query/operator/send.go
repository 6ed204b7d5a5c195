package operator

import (
	"context"

	"github.com/snowshard/snowshard/internal/txn/session"
)

// Send runs statements that are written already, in order. Several belong under Atomic.
type Send []*session.Statement

// Run implements Operator.
func (s Send) Run(ctx context.Context, env *Env) (Result, error) {
	if len(s) == 1 {
		return env.send(ctx, s[0])
	}
	var o outcome
	err := o.apply(ctx, env, s)
	return o.result(env), err
}

// Describe implements Operator.
func (s Send) Describe() (Description, error) { return Description{Statements: s}, nil }
