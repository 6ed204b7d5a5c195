package operator

import (
	"context"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Precheck has a server judge a write that is about to be cut up, since the pieces would not show what is wrong with the whole.
type Precheck struct {
	// Statement is the user's, on one physical table for each logical one. It is prepared, but not run.
	Statement *session.Statement
	// SafeUpdates is set if it must find its rows by an index, as sql_safe_updates demands.
	SafeUpdates bool
	Input       Operator
}

// Run implements Operator.
func (p Precheck) Run(ctx context.Context, env *Env) (Result, error) {
	st := *p.Statement
	st.Prepared = &session.Prepared{}
	_, err := env.Session.Prepare(ctx, &st)
	if err == nil {
		err = st.Prepared.Close()
	}
	if err == nil && p.SafeUpdates {
		err = p.checkIndexed(ctx, env)
	}
	if err != nil {
		return Result{}, err
	}
	return Run(ctx, env, p.Input)
}

func (p Precheck) checkIndexed(ctx context.Context, env *Env) error {
	st := *p.Statement
	st.SQL = dialect.ExplainTables(env.Dialect) + st.SQL
	result, err := env.Session.QueryAside(ctx, &st)
	if err != nil {
		return err
	}
	names := result.Columns()
	_, rows, _, err := env.collect(result)
	for _, row := range rows {
		if dialect.ScansTable(names, row) {
			return dialect.UnsafeUpdate()
		}
	}
	return err
}

// Describe implements Operator.
func (p Precheck) Describe() (Description, error) {
	return describeAll("Precheck the whole statement at home", p.Input)
}
