package sharding

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"slices"

	"github.com/snowshard/snowshard/internal/query/engine"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Plan is what a statement would send, and how the results would be put together.
type Plan struct {
	Steps []Step
	// Merge describes, in words that may change, what is done outside the databases.
	Merge []string
	// Tree draws the operators that would run, with each statement below the one that sends it.
	Tree string
}

// Step is one physical statement.
type Step struct {
	Database string
	// Tables are the physical tables of sharded tables that SQL uses.
	Tables []string
	SQL    string
	// RowsMoved counts the rows and join values from other statements that this one takes to its database.
	RowsMoved int
	// System is the kind of server: "mysql", "mariadb" or "sqlite".
	System string
}

// Explain returns the plan of a statement, or its refusal, without running it.
// It changes nothing, and reads no row of your tables, so what would be read from them first prunes
// nothing here. It may ask a server about columns and values, and read the library's list of the
// rows whose mutable key has changed. Of a walk or a lookup it shows the first attempt.
func (c *Cluster) Explain(ctx context.Context, query string, args ...any) (Plan, error) {
	pinned, err := c.db.Conn(ctx)
	if err != nil {
		return Plan{}, err
	}
	defer pinned.Close()
	c.fleet.Freshness.Wake(ctx)
	var explanation operator.Description
	err = pinned.Raw(func(raw any) error {
		conn := raw.(*conn)
		values, err := conn.convert(ctx, args)
		if err != nil {
			return err
		}
		response, err := c.engine.Run(ctx, &engine.Request{Session: conn.session, SQL: query, Args: values, Rows: true, Explain: &explanation})
		if err != nil {
			return err
		}
		return response.Rows.Close()
	})
	if err != nil {
		return Plan{}, err
	}
	plan := Plan{Tree: explanation.String()}
	explanation.Walk(func(d operator.Description) {
		for _, st := range d.Statements {
			plan.Steps = append(plan.Steps, stepOf(c.fleet.Dialect, st))
		}
		if d.Text != "" {
			plan.Merge = append(plan.Merge, d.Text)
		}
	})
	return plan, nil
}

func stepOf(d dialect.Dialect, st *session.Statement) Step {
	return Step{Database: st.Database.Name, Tables: slices.Clone(st.Tables), SQL: st.SQL, RowsMoved: st.Carried, System: dialect.System(d)}
}

// convert does with arguments what database/sql does.
func (c *conn) convert(ctx context.Context, args []any) ([]driver.NamedValue, error) {
	values := make([]driver.NamedValue, len(args))
	for i, arg := range args {
		v := &values[i]
		v.Ordinal, v.Value = i+1, arg
		if named, ok := arg.(sql.NamedArg); ok {
			v.Name, v.Value = named.Name, named.Value
		}
		if err := c.convertOne(v); err != nil {
			return nil, fmt.Errorf("sharding: argument %d: %w", i+1, err)
		}
	}
	return c.convertRest(ctx, values)
}

// String returns the Tree.
func (p Plan) String() string { return p.Tree }
