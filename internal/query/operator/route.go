package operator

import (
	"context"

	"github.com/snowshard/snowshard/internal/txn/session"
)

// Route sends one statement to one database.
type Route struct {
	Statement func() (*session.Statement, error)
}

// Run returns the driver's own result.
func (r Route) Run(ctx context.Context, env *Env) (Result, error) {
	st, err := r.Statement()
	if err != nil {
		return Result{}, err
	}
	return env.send(ctx, st)
}

// Describe implements Operator.
func (r Route) Describe() (Description, error) {
	st, err := r.Statement()
	return Description{Statements: []*session.Statement{st}}, err
}
