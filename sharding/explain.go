package sharding

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"strings"

	"github.com/snowshard/snowshard/sharding/internal/execute"
)

// Plan is what a statement would send, and how the results would be put together.
type Plan struct {
	Steps []Step
	// Merge describes, in words that may change, what is done outside the databases.
	Merge []string
}

// Step is one physical statement.
type Step struct {
	Database string
	// Tables are the physical tables of sharded tables that SQL uses.
	Tables []string
	SQL    string
}

// Explain returns the plan of a statement, or its refusal, without running it.
// It may ask a server about columns, but reads no rows. So a subquery that would
// be run first prunes nothing here, and a walk through periods is shown to its end.
func (c *Cluster) Explain(ctx context.Context, query string, args ...any) (Plan, error) {
	pinned, err := c.db.Conn(ctx)
	if err != nil {
		return Plan{}, err
	}
	defer pinned.Close()
	var explanation execute.Explanation
	err = pinned.Raw(func(raw any) error {
		conn := raw.(*conn)
		values, err := conn.convert(ctx, args)
		if err != nil {
			return err
		}
		response, err := c.engine.Run(ctx, &execute.Request{Session: conn.session, SQL: query, Args: values, Rows: true, Explain: &explanation})
		if err != nil {
			return err
		}
		return response.Rows.Close()
	})
	if err != nil {
		return Plan{}, err
	}
	plan := Plan{Merge: explanation.Merge}
	for _, step := range explanation.Steps {
		plan.Steps = append(plan.Steps, Step(step))
	}
	return plan, nil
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

// String has a line for each step, then one for each merge.
func (p Plan) String() string {
	var text strings.Builder
	for _, step := range p.Steps {
		fmt.Fprintf(&text, "%s: %s\n", step.Database, strings.TrimSpace(step.SQL))
	}
	for _, merge := range p.Merge {
		fmt.Fprintf(&text, "then: %s\n", merge)
	}
	return text.String()
}
