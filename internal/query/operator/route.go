package operator

import (
	"context"

	"github.com/snowshard/snowshard/internal/txn/session"
)

// Template is a statement that is written when it is sent, since it may hold rows that were read just before.
type Template interface {
	Write() (*session.Statement, error)
}

// Route sends one statement to one database.
type Route struct{ Statement Template }

// Run returns the driver's own result.
func (r Route) Run(ctx context.Context, env *Env) (Result, error) {
	st, err := r.Statement.Write()
	if err != nil {
		return Result{}, err
	}
	return env.send(ctx, st)
}

// Describe implements Operator.
func (r Route) Describe() (Description, error) {
	st, err := r.Statement.Write()
	return Description{Statements: []*session.Statement{st}}, err
}
