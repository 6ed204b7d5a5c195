package operator

import (
	"context"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// variables are the statements that give a connection the values which another had, or which it had itself.
type variables []dialect.Bound

func (env *Env) readVariables(ctx context.Context, d *fleet.Database, names []string) (variables, error) {
	if len(names) == 0 {
		return nil, nil
	}
	// As the user's own SQL would, it has the session bring LAST_INSERT_ID() up to date first.
	result, err := env.Session.Query(ctx, &session.Statement{Database: d, SQL: dialect.VariablesQuery(names), Verbatim: true}, nil)
	if err != nil {
		return nil, err
	}
	columns, rows, fits, err := env.collect(result)
	if err != nil {
		return nil, err
	} else if !fits {
		return nil, env.tooMuchHeld("its variables")
	}
	types := make([]dialect.Type, len(columns))
	for i, c := range columns {
		types[i] = c.Type()
	}
	return dialect.SetVariables(names, types, rows[0]), nil
}

func (env *Env) setVariables(ctx context.Context, d *fleet.Database, values variables) error {
	for _, set := range values {
		if _, err := env.Session.Exec(ctx, &session.Statement{Database: d, SQL: set.SQL, Args: named(set.Args), Verbatim: true}); err != nil {
			return err
		}
	}
	return nil
}
